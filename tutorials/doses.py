"""How many hours of training are worth their cost, and for whom?"""

import numpy as np

from mcf import ModifiedCausalForest, OptimalPolicy, example_data

# The young train longer and gain more from each hour. The first hours do the most.
people = example_data(8000).query("programme == 'none'").copy()
people["hours"] = np.random.default_rng(0).normal(500 - 8 * people.age, 200).clip(0)
response = 260 - 4 * people.age
people["earnings"] += response * np.sqrt(people.hours)
print(f"True effect of 400 hours against none: {20 * response.mean():,.0f}\n")

model = ModifiedCausalForest(
    var_y_name="earnings",
    var_d_name="hours",
    gen_d_type="continuous",
    var_x_name_ord=["age", "past_earnings", "months_unemployed", "female"],
    var_x_name_unord="region",
).train(people)
results = model.predict()

# The mean slope is one number, but it hides that the curve flattens.
print(results.ate(), end="\n\n")
print(results.ate(treatment=[100, 200, 400], control=0), end="\n\n")

# Few of the oldest train for 400 hours, so their estimate is the least precise.
print(results.gate("age", bins=3, treatment=400, control=0), end="\n\n")

# An hour costs 4. The rule is valued on rows that did not choose it.
policy = OptimalPolicy(
    var_x_name_ord="age", pt_depth=1, other_doses=[0, 300], other_cost_per_dose=4
)
print(policy.solve(results), end="\n\n")
print(policy.evaluate(results))
