"""From a study of three arms to a rule within a budget, and an honest figure for its worth."""

import numpy as np

from mcf import ModifiedCausalForest, OptimalPolicy, example_data

df = example_data(8000)
model = ModifiedCausalForest(
    var_y_name="earnings",
    var_d_name="programme",
    var_x_name_ord=["age", "past_earnings", "months_unemployed", "education", "female"],
    var_x_name_unord=["region"],
).train(df)
results = model.predict()
print(results.ate())

# The rule may use fewer features than the model: here, not gender. There is 400 a head to spend.
costs = {"course": 800, "subsidy": 1000}
policy = OptimalPolicy(
    var_x_name_ord=["age", "months_unemployed"],
    var_x_name_unord=["region"],
    pt_depth=2,
    other_costs_of_treat=costs,
    other_budget=400 * len(df),
)
rule = policy.solve(results)
print(rule)

# Its worth net of costs, from rows that had no say in the rules that allocated them.
print(policy.evaluate(results))

# The data are simulated, so we can check the gain over treating nobody on new people.
new = example_data(20_000, seed=1)
arm = rule.allocate(new)
gain = sum(np.mean((arm == a) * (new[f"true_effect_{a}"] - cost)) for a, cost in costs.items())
print(f"True gain a head: {gain:.0f}")

# Would a larger budget pay?
policy.qini(results).plot().figure.savefig("qini.png")
results.report("study.html", policy=policy)
