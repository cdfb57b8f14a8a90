"""Size and power of the heterogeneity tests: python -m benchmarks.heterogeneity

A design whose name ends in /20 gets the one-sided Qini test with 20 folds instead.
"""

import numpy as np
from scipy.special import ndtr

from benchmarks.designs import draw
from benchmarks.simulation import covers, main, train

NULLS = {"no_effect": 500, "weak_null": 500}
WEAK = dict.fromkeys(["weak", "weak_reversed", "weak_trial"], 200)
RUNS = NULLS | WEAK | {"setup_b": 40} | {f"{name}/20": 200 for name in [*WEAK, "weak_null"]}


def run(design, seed):
    name, _, many_folds = design.partition("/")
    frame = draw(name, 1500 if name == "no_effect" else 2500, seed, p=5)
    model = train(frame)
    validator = model.validator
    if many_folds:
        options = {"folds": 20, "target": "qini", "alternative": "greater"}
        tests = {
            "sequential": validator.sequential(**options),
            "weighted": validator.sequential(**options, weighted=True),
        }
    else:
        tests = {
            "sequential": validator.sequential(),
            "one-sided": validator.sequential(alternative="greater"),
            "weighted": validator.sequential(weighted=True),
            "oob": validator.oob(),
        }
        if name not in WEAK or name == "weak":
            tests |= {"median": validator.median()}
        if name in ("weak", "setup_b"):
            tests |= {"holdout": validator.holdout()}
    for measure, test in tests.items():
        yield {"measure": measure, "hit": test.p_value < 0.05, "z": test.statistic}
    if "median" in tests and name in NULLS:
        # Not offered by the library: ordinary folds' statistics are correlated.
        z = tests["median"].by_fold.z
        yield {
            "measure": "summed K-fold (invalid)",
            "hit": 2 * ndtr(-abs(z.sum()) / np.sqrt(len(z))) < 0.05,
        }
        yield from covers("ATE covered", model.predict().ate(), frame.tau1.iloc[0])


if __name__ == "__main__":
    main("heterogeneity", run, RUNS)
