"""Does a subsidy shorten the search for a job, when some people drop out of sight?"""

import numpy as np

from mcf import ModifiedCausalForest, example_data

rng = np.random.default_rng(0)
people = example_data(4000).query("programme != 'course'").copy()
subsidised = people.programme == "subsidy"

# The long-term unemployed search longest. With a subsidy, they are also lost sight of soonest.
usual = 100 + 15 * people.months_unemployed
days = rng.exponential(usual * np.where(subsidised, 0.6, 1))
followed = rng.exponential(np.where(subsidised & (people.months_unemployed > 10), 300, 900))
people = people.assign(days=np.minimum(days, followed), found_job=days <= followed)

truth = (np.exp(-180 / usual) - np.exp(-180 / (0.6 * usual))).mean()
print(f"True rise in the share with a job after 180 days: {truth:.3f}\n")

model = ModifiedCausalForest(
    var_y_name="days",
    var_event_name="found_job",
    gen_horizon=180,
    gen_y_type="survival",
    var_d_name="programme",
    var_x_name_ord=["age", "past_earnings", "months_unemployed"],
    var_x_name_unord="region",
).train(people)
results = model.predict()

# "Survival" is still searching, so a fall is good news.
print(results, end="\n\n")
print(results.survival_curves([30, 90, 180]).differences(), end="\n\n")

# The same as a ratio of the chances of a job, and how strong a confounder could explain it.
print(results.ratio(), end="\n\n")
print(results.sensitivity().to_frame()[["e_value", "e_value_limit"]])
