"""From the folds' z-scores to one test of a contrast, and from several contrasts to one family.

Each rule takes a table with a row for each fold, and the columns `z`, `p_value` and `n_train`.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.effects import p_values

Alternative = Literal["two-sided", "greater"]

# Out of bag, the rows rank each other, which the RATE's variance leaves out. The true variance is
# between once and twice the formula's, and this is the middle.
OUT_OF_BAG_INFLATION = 1.5


class PooledZ(NamedTuple):
    """What all folds together say about one contrast."""

    statistic: float
    p_value: float


Pooling = Callable[[pd.DataFrame], PooledZ]


def scaled_sum(by_fold: pd.DataFrame, alternative: Alternative, weighted: bool) -> PooledZ:
    """Pool by Stouffer's method, Σ a_k z_k / √(Σ a_k²), which needs uncorrelated z-scores.

    The weight a_k is 1; or, if `weighted`, the root of the number of rows that trained for fold k.
    """
    weight = np.sqrt(by_fold.n_train) if weighted else np.ones(len(by_fold))
    return _standard_normal(weight @ by_fold.z / np.sqrt(weight @ weight), alternative)


def medians(by_fold: pd.DataFrame) -> PooledZ:
    """Take the median z-score and the median p-value. A single fold keeps its own."""
    return PooledZ(statistic=by_fold.z.median(), p_value=by_fold.p_value.median())


def deflated(by_fold: pd.DataFrame) -> PooledZ:
    """Shrink the z-score of the only fold, whose rows were ranked out of bag."""
    return _standard_normal(by_fold.z.iloc[0] / np.sqrt(OUT_OF_BAG_INFLATION), "greater")


def _standard_normal(statistic: Any, alternative: Alternative) -> PooledZ:
    return PooledZ(statistic=statistic, p_value=float(p_values(statistic, np.inf, alternative)))


def holm(unadjusted: Array) -> Array:
    """Adjust m p-values by Holm's step-down method.

    The smallest is multiplied by m, the next by m - 1, and so on, but none may fall below an
    earlier one. So 0.01, 0.03 and 0.04 become 0.03, 0.06 and 0.06.
    """
    order = unadjusted.argsort()
    remaining = np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(unadjusted[order] * remaining)
    return adjusted.clip(max=1)
