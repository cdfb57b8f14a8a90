"""How exact `explain` is on six features, and how long it takes on twenty.

python -m benchmarks.explaining
"""

import time
from collections.abc import Callable
from itertools import product
from math import comb

import numpy as np
import pandas as pd
from scipy.special import expit

from mcf import ModifiedCausalForest

ROWS = 1000
CHECKED_ROWS = 20
MOST_EXACT = 6  # With more features, a walk from every row stands in for the exact shares.
ACTIVE = 4  # The further features are idle.


def draw(features: int, rows: int = ROWS) -> pd.DataFrame:
    """The effect has a slope, a step, and a product of two features."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, features))).add_prefix("x")
    effect = 1 + frame.x0 + 1.5 * (frame.x1 > 0) + frame.x2 * frame.x3
    treated = 1 * (rng.random(rows) < expit(frame.x0 / 2))
    return frame.assign(d=treated, y=frame.x0 + treated * effect + rng.normal(size=rows))


def exact_shares(function: Callable, row: pd.Series, population: pd.DataFrame) -> np.ndarray:
    """Shapley's formula, over every set of features and every row of the population."""
    count = len(row)
    sets = list(product([False, True], repeat=count))
    mixed = [np.where(is_own, row, population) for is_own in sets]
    worths = function(np.concatenate(mixed)).reshape(len(sets), -1).mean(axis=1)
    worth = dict(zip(sets, worths, strict=True))

    shares = np.zeros(count)
    for others, feature in product(sets, range(count)):
        if not others[feature]:
            joined = (*others[:feature], True, *others[feature + 1 :])
            weight = 1 / (count * comb(count - 1, sum(others)))
            shares[feature] += weight * (worth[joined] - worth[others])
    return shares


def run(features: int) -> None:
    frame = draw(features)
    names = list(frame)[:features]
    model = ModifiedCausalForest(
        var_y_name="y", var_d_name="d", var_x_name_ord=names, gen_mp_parallel=1, gen_progress=False
    )
    start = time.process_time()
    results = model.train(frame).predict()
    trained = time.process_time()
    shares = results.explain()[names]
    explained = time.process_time()

    spread = results.iate().estimate.std()
    idle = shares.iloc[:, ACTIVE:].abs().mean().max() / spread
    print(f"{features} features: training takes {trained - start:.1f} s")
    print(f"  explaining all rows takes {explained - trained:.1f} s")
    print(f"  largest mean size of an idle feature's share: {idle:.1%} of the effects' s.d.")
    rows = frame.head(CHECKED_ROWS)
    if features <= MOST_EXACT:
        function = results.effect_function()
        exact = [exact_shares(function, row, frame[names]) for _, row in rows[names].iterrows()]
    else:
        exact = model.predict(rows).explain(walks=ROWS)[names].to_numpy()
    error = np.abs(shares.head(CHECKED_ROWS).to_numpy() - exact) / spread
    print(f"  error: {error.mean():.2%} on average, {error.max():.2%} at most")


if __name__ == "__main__":
    warm_up = ModifiedCausalForest(var_y_name="y", var_d_name="d", var_x_name_ord=["x0", "x1"])
    warm_up.set_params(cf_boot=8, gen_mp_parallel=1).train(draw(4, 300)).predict().explain(walks=1)
    run(6)
    run(20)
