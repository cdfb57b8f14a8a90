"""What may leave with a report, or with a model that is saved without its rows.

Nothing there rests on fewer than `FEWEST_ROWS` rows. Training knows nothing of this: it keeps every
level, however rare, and the pooling happens as the file is written.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

FEWEST_ROWS = 10  # a convention of statistical offices
LEAST_STEPS = 10  # a range is rounded to the largest power of ten that fits into it so often
DOUBLE_DIGITS = 17  # so many significant digits tell any two floats apart


def too_few(rows: np.ndarray | np.integer | int) -> np.ndarray:
    """Say of each count whether it is too small to show. No rows at all give nobody away."""
    return np.logical_and(rows > 0, rows < FEWEST_ROWS)


def tails_drawn_in(values: np.ndarray) -> np.ndarray:
    """Move the few most extreme values to the next one, so that enough rows share each end."""
    if len(values) < FEWEST_ROWS:  # nothing that leaves has so few
        return values
    ranked = np.sort(values)
    tail = min(FEWEST_ROWS, len(values) // 2)
    return values.clip(ranked[tail - 1], ranked[-tail])


def nearby_means(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move each point to the mean of the block of ten or more sorted values in which it lies."""
    ranked = np.sort(values).astype(float)
    firsts = np.arange(max(len(ranked) // FEWEST_ROWS, 1)) * FEWEST_ROWS
    means = np.add.reduceat(ranked, firsts) / np.diff(firsts, append=len(ranked))
    return means[ranked[firsts[1:]].searchsorted(points, side="right")]


def rounded_outwards(low: float, high: float) -> tuple[float, float]:
    """Widen a range to round ends: 0.137 to 0.712 becomes 0.13 to 0.72."""
    if not 0 < high - low < math.inf:
        return low, high
    step = 10.0 ** math.floor(math.log10((high - low) / LEAST_STEPS))
    return step * math.floor(low / step), step * math.ceil(high / step)


def shareable_cuts(ranked: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Round rising cut points, and keep those that leave enough rows between them and beyond.

    `ranked` holds the rows' sorted values, and a value at a cut lies below it. Each cut moves to a
    round number within the span of the ten rows around it, so it is no one's value.
    """
    reach = FEWEST_ROWS // 2
    kept = []
    rows_before = 0
    for cut, rank in zip(cuts, ranked.searchsorted(cuts, side="right"), strict=True):
        if not reach <= rank <= len(ranked) - reach:
            continue
        rounded = _roundest(
            float(cut), float(ranked[rank - reach]), float(ranked[rank + reach - 1])
        )
        rows_below = int(ranked.searchsorted(rounded, side="right"))
        if min(rows_below - rows_before, len(ranked) - rows_below) >= FEWEST_ROWS:
            kept.append(rounded)
            rows_before = rows_below
    return np.array(kept, float)


def _roundest(value: float, low: float, high: float) -> float:
    """Round a value to the fewest digits that keep it strictly between `low` and `high`."""
    if low < 0 < high:
        return 0.0
    for decimals in range(DOUBLE_DIGITS):
        rounded = float(f"{value:.{decimals}e}")
        if low < rounded < high and math.isfinite(rounded):
            return rounded
    return value


@dataclass(frozen=True)
class Recoding:
    """How one feature's codes are pooled. Code 0 stands for a missing value, before and after.

    Attributes:
        shares: (pooled codes, codes) The weight of each code in each pooled one. Rows sum to one.
    """

    shares: sparse.csr_array

    @classmethod
    def of(cls, codes: np.ndarray, pooled: np.ndarray, size: int, pooled_size: int) -> Self:
        """From each training row's code and pooled code, and the number of each.

        A pooled code that contains a common code stands for that alone, so that the rare codes
        beside it cannot be had by subtraction. One made of rare codes only stands for their mean.
        Rare levels are read as missing. Unless gaps are common, both stand for the average row.
        """
        cells, rows = np.unique(pooled.astype(int) * size + codes, return_counts=True)
        new, old = np.divmod(cells, size)
        common = rows >= FEWEST_ROWS
        has_common = np.bincount(new, common, pooled_size) > 0
        pools_rare = (new > 0) & ~has_common[new]
        rows = rows * (common | pools_rare)

        weights = sparse.lil_array((pooled_size, size))
        weights[new, old] = rows
        if not (new == 0).any():
            weights[0, 0] = 1  # what the model says of gaps rests on no row
        average_row = np.bincount(old, rows, size) if rows.any() else np.bincount(codes, None, size)
        for code in np.flatnonzero(weights.sum(axis=1) == 0):
            weights[[code]] = average_row
        return cls(sparse.csr_array(weights / weights.sum(axis=1)[:, None]))

    @property
    def size(self) -> int:
        """The number of codes before pooling."""
        return self.shares.shape[1]

    @property
    def pooled_size(self) -> int:
        return self.shares.shape[0]

    @property
    def keeps_gaps(self) -> bool:
        """Whether the code of a missing value means what it did, rather than the average row."""
        return bool(self.shares[0, 0] > 0)

    def table(self, values: np.ndarray) -> np.ndarray:
        """Turn a table over the codes (codes or more, ...) into one over the pooled codes."""
        return self.shares @ values[: self.size]

    def threshold(self, last_code: np.ndarray) -> np.ndarray:
        """Turn the last code on the left of each split into the last pooled code, or 0 if none."""
        centres = self.table(np.arange(self.size))[1:]
        return centres.searchsorted(last_code + 0.5)


@dataclass(frozen=True, kw_only=True)
class Pooling:
    """What `Saved.pooled` is told: the training rows, and how their features' codes change.

    A part that makes further features, such as an `Index`, counts on after these. They keep their
    codes.
    """

    recodings: list[Recoding]  # by feature
    codes: np.ndarray  # (features, rows) as the full model reads the rows
    pooled_codes: np.ndarray  # (features, rows) as the pooled model will
    values: np.ndarray  # likewise, not rounded to bins
    pooled_values: np.ndarray

    def take(self, features: np.ndarray) -> Self:
        """Return that of these features only."""
        return type(self)(
            recodings=[self.recodings[feature] for feature in features],
            codes=self.codes[features],
            pooled_codes=self.pooled_codes[features],
            values=self.values[features],
            pooled_values=self.pooled_values[features],
        )

    def with_indices(self, codes: np.ndarray, values: np.ndarray) -> Self:
        """Return it with further features (indices, rows), which are not pooled."""
        return replace(
            self,
            codes=np.vstack([self.codes, codes]),
            pooled_codes=np.vstack([self.pooled_codes, codes]),
            values=np.vstack([self.values, values]),
            pooled_values=np.vstack([self.pooled_values, values]),
        )
