"""Size and power of the heterogeneity tests: python -m benchmarks.heterogeneity

A design whose name ends in /20 gets the one-sided Qini test with 20 folds instead.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtr

from benchmarks.designs import draw
from benchmarks.simulation import TEST_LEVEL, Record, covers, main, rejects, train
from mcf import ModifiedCausalForest

RUNS = {
    "no_effect": 500,
    "weak_null": 500,
    "weak": 200,
    "weak_reversed": 200,
    "weak_trial": 200,
    "setup_b": 40,
    "weak/20": 200,
    "weak_reversed/20": 200,
    "weak_trial/20": 200,
    "weak_null/20": 200,
}
NULLS = ("no_effect", "weak_null")  # The effect is constant in these.

# These tests need refits of their own, so only some designs get them.
WITH_MEDIAN = (*NULLS, "weak", "setup_b")
WITH_HOLDOUT = ("weak", "setup_b")


def run(design: str, seed: int) -> Iterator[Record]:
    """Train once, and say which tests reject."""
    name, _, folds = design.partition("/")
    rows = 1500 if name == "no_effect" else 2500  # These sizes are those of grf's article.
    frame = draw(name, rows, seed, p=5)
    model = train(frame)
    if folds:
        yield from _qini_tests(model, int(folds))
    else:
        yield from _usual_tests(model, name, frame)


def _qini_tests(model: ModifiedCausalForest, folds: int) -> Iterator[Record]:
    options = {"folds": folds, "target": "qini", "alternative": "greater"}
    yield rejects("sequential", model.validator.sequential(**options))
    yield rejects("weighted", model.validator.sequential(**options, weighted=True))


def _usual_tests(model: ModifiedCausalForest, design: str, frame: pd.DataFrame) -> Iterator[Record]:
    validator = model.validator
    yield rejects("sequential", validator.sequential())
    yield rejects("one-sided", validator.sequential(alternative="greater"))
    yield rejects("weighted", validator.sequential(weighted=True))
    yield rejects("oob", validator.oob())
    if design in WITH_MEDIAN:
        median_test = validator.median()
        yield rejects("median", median_test)
    if design in WITH_HOLDOUT:
        yield rejects("holdout", validator.holdout())
    if design in NULLS:
        yield _summed_folds(median_test.by_fold.z)
        yield from covers("ATE covered", model.predict().ate(), frame.tau1.iloc[0])


def _summed_folds(z_by_fold: pd.Series) -> Record:
    """Combine ordinary folds by Stouffer's rule, z = Σz / √folds.

    The library does not offer this test, because those folds' statistics are correlated.
    """
    z = z_by_fold.sum() / np.sqrt(len(z_by_fold))
    p_value = 2 * ndtr(-abs(z))
    return {"measure": "summed K-fold (invalid)", "hit": p_value < TEST_LEVEL}


if __name__ == "__main__":
    main("heterogeneity", run, RUNS)
