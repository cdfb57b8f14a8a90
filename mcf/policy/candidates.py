"""The splits that a policy tree may use, as the walks over bins that its kernels read."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.features import Reader
from mcf.policy.kernels import BIN, RESTART, SIGN

FULL_SEARCH_LEVELS = 10  # missing counts as one


@dataclass(frozen=True)
class Binned:
    """One feature. Its last bin holds missing values, if there are any."""

    reader: Reader
    cuts: Array  # a value's bin is the number of cuts below it
    bins: Array
    has_gaps: bool

    @classmethod
    def of(cls, column: pd.Series, ordered: bool, points: int) -> Self:
        reader = Reader.learn(column, ordered)
        values, _ = reader.read(column)
        gaps = np.isnan(values)
        distinct, counts = np.unique(values[~gaps], return_counts=True)
        after = np.arange(len(distinct) - 1)
        if ordered and len(after) > points:
            # Each quantile cuts on the nearer side of its value, so even a rare dummy keeps a cut.
            below = counts.cumsum()[:-1]
            wanted = counts.sum() * np.arange(1, points + 1) / (points + 1)
            after = np.unique(((below[:-1] + below[1:]) / 2).searchsorted(wanted))
        cuts = distinct[after]
        if reader.levels is None and not reader.time_kind:
            cuts = np.array([_roundest(*distinct[k : k + 2]) for k in after])
        bins = np.where(gaps, len(cuts) + 1, cuts.searchsorted(values))
        return cls(reader, cuts, bins, bool(gaps.any()))

    @property
    def size(self) -> int:
        return len(self.cuts) + 1 + self.has_gaps

    @property
    def is_thinned(self) -> bool:
        return not self.reader.ordered and self.size > FULL_SEARCH_LEVELS

    def walk(self, reward: Array) -> list[tuple[int, int, bool]]:
        """For each split: a bin, +1 if it moves left or -1, and whether the left starts empty."""
        if self.reader.ordered:
            orders = [list(range(self.size - 1))]
            orders += [[self.size - 1, *range(self.size - 2)]] * self.has_gaps
        elif self.is_thinned:
            # Cuts of the levels, ranked by each arm's gain over the best other.
            means = np.column_stack([np.bincount(self.bins, arm, self.size) for arm in reward.T])
            means = means / np.bincount(self.bins, minlength=self.size).clip(1)[:, None]
            arms = range(1 if reward.shape[1] == 2 else reward.shape[1])
            losses = (np.delete(means, k, 1).max(axis=1) - means[:, k] for k in arms)
            orders = [np.argsort(loss, kind="stable")[:-1].tolist() for loss in losses]
        else:  # every subset, in Gray's order
            flips = {s: (s & -s).bit_length() - 1 for s in range(1, 2 ** (self.size - 1))}
            return [(b, 1 if (s ^ s >> 1) >> b & 1 else -1, s == 1) for s, b in flips.items()]
        return [(b, 1, j == 0) for order in orders for j, b in enumerate(order)]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to, but not including, `high`."""
    if not np.isfinite(high - low) or (low.is_integer() and high.is_integer()):
        return float(low)
    middle, first = low / 2 + high / 2, -int(np.ceil(np.log10(high - low)))
    rounded = (round(float(middle), digits) for digits in range(first - 1, first + 3))
    return next((value for value in rounded if low <= value < high), float(low))


class Candidates:
    def __init__(self, frame: pd.DataFrame, ordered: dict, points: int, reward: Array) -> None:
        binned = (Binned.of(frame[name], ordered[name], points) for name in ordered)
        self.features = [feature for feature in binned if np.ptp(feature.bins)]
        self.offsets = np.cumsum([0] + [feature.size for feature in self.features])
        self.bins, walks = np.zeros((len(frame), len(self.features)), np.uint32), []
        for f, feature in enumerate(self.features):
            self.bins[:, f] = self.offsets[f] + feature.bins
            walks += [(self.offsets[f] + b, *move, f) for b, *move in feature.walk(reward)]
        table = np.array(walks, np.int64).reshape(-1, 4)
        self.walk, self.feature = np.ascontiguousarray(table[:, :3]), table[:, 3]

    def left_bins(self, split: int) -> Array:
        """Whether each bin goes left; bins of other features do not."""
        moves = self.walk[np.flatnonzero(self.walk[: split + 1, RESTART])[-1] : split + 1]
        return np.bincount(moves[:, BIN], moves[:, SIGN], self.offsets[-1]) > 0

    def goes_left(self, split: int, rows: Array) -> Array:
        return self.left_bins(split)[self.bins[rows, self.feature[split]]]
