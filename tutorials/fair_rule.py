"""A course with places for three in ten: who gets them, and what does fairness cost?"""

import numpy as np
import pandas as pd

from mcf import ModifiedCausalForest, OptimalPolicy


def applicants(rows: int, seed: int) -> pd.DataFrame:
    """Simulate a trial. The course helps those with more experience, of which women have less."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["female", "male"], rows)
    experience = rng.gamma(4, np.where(sex == "male", 3, 2)).round(1)
    effect = 200 * (experience - 6)
    course = rng.integers(2, size=rows)
    return pd.DataFrame(
        {
            "sex": sex,
            "experience": experience,
            "schooling": rng.integers(9, 17, size=rows),
            "course": course,
            "earnings": 20_000 + 300 * experience + course * effect + rng.normal(0, 1000, rows),
            "true_effect": effect,
        }
    )


features = ["experience", "schooling"]
model = ModifiedCausalForest(
    var_y_name="earnings",
    var_d_name="course",
    var_x_name_ord=features,
    var_x_name_unord=["sex"],
    cf_boot=100,
).train(applicants(3000, seed=0))
results = model.predict()

# The rule never reads sex, and yet most of its places go to men.
policy = OptimalPolicy(
    var_x_name_ord=features,
    var_protected_name=["sex"],
    other_max_shares={1: 0.3},
    pt_depth=1,
)
unequal = policy.solve(results)
print(unequal)
print(policy.evaluate(results, by="sex"))

# With a cut for each sex, their shares can be kept within 2 percentage points of each other.
policy.set_params(fair_max_gap=0.02, fair_type="by_group")
fair = policy.solve(results)
print(fair)

# What does that cost? Each limit is valued on the same rows, which did not choose the rules.
frontier = policy.frontier(results, at=[0.02, 0.1, 0.2, 0.4])
print(frontier)
frontier.plot().figure.savefig("frontier.png")

# The data are simulated, so we can check both rules on new people.
new = applicants(20_000, seed=1)
for name, rule in {"Unequal": unequal, "Fair": fair}.items():
    placed = rule.allocate(new)
    gap = np.ptp(placed.groupby(new.sex).mean())
    print(f"{name} rule: true gain {np.mean(placed * new.true_effect):.0f} a head, gap {gap:.2f}")
