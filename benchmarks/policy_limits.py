"""The share of new rows that a 20% limit by best score treats: python -m benchmarks.policy_limits

The effect is 1 + slope × x1. Without a slope, the predictions differ only by their noise.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

from mcf import ModifiedCausalForest, OptimalPolicy

LIMIT = 0.2
TRAINING_ROWS = 1500
NEW_ROWS = 10_000
FEATURES = [f"x{k}" for k in range(5)]


def draw(rows: int, slope: float, rng: np.random.Generator) -> pd.DataFrame:
    frame = pd.DataFrame(rng.normal(size=(rows, len(FEATURES))), columns=FEATURES)
    frame["d"] = (rng.random(rows) < expit(frame.x0 / 2)).astype(int)
    return frame.assign(y=frame.x0 + frame.d * (1 + slope * frame.x1) + rng.normal(size=rows))


def share_of_new_rows(slope: float, rng: np.random.Generator) -> float:
    """Train, solve under the limit, and return the share of fresh rows that the rule treats."""
    model = ModifiedCausalForest(
        var_y_name="y",
        var_d_name="d",
        var_x_name_ord=FEATURES,
        cf_boot=100,
        gen_mp_parallel=1,
        gen_progress=False,
    ).train(draw(TRAINING_ROWS, slope, rng))
    policy = OptimalPolicy(gen_method="best_policy_score", other_max_shares={1: LIMIT})
    return policy.solve(model.predict()).allocate(draw(NEW_ROWS, slope, rng)).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    runs = parser.parse_args().runs
    sampling_error = np.sqrt(LIMIT * (1 - LIMIT) * (1 / TRAINING_ROWS + 1 / NEW_ROWS))
    print(f"Sampling alone gives a standard deviation of {sampling_error:.1%}.")
    for slope in (0, 1):
        rng = np.random.default_rng([2000, slope])
        shares = pd.Series([share_of_new_rows(slope, rng) for _ in range(runs)])
        print(
            f"Slope {slope}: {shares.mean():.1%} ± {shares.sem():.1%}, standard deviation "
            f"{shares.std():.1%}, from {shares.min():.1%} to {shares.max():.1%}"
        )


if __name__ == "__main__":
    main()
