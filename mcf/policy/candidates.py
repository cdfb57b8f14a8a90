"""The splits that a policy tree may use, as the walk over bins that `kernels` explains."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.features import Reader
from mcf.policy.cuts import choose_cuts, cuts_near_ranks, shares_below
from mcf.policy.kernels import BIN, RESTART, SIGN

# Up to this many levels, with missing as one, all 2^9 - 1 = 511 ways to part them are tried.
FULL_SEARCH_LEVELS = 10


class BinMove(NamedTuple):
    """A step of a walk. The fields are in the order of the kernels' columns."""

    bin: int
    sign: int  # +1 if the bin joins the left side, and -1 if it leaves
    restart: bool  # whether the left side is emptied first


@dataclass(frozen=True, kw_only=True)
class BinnedFeature:
    """One feature, cut into bins.

    Rare levels count as missing. Missing values have the last bin to themselves if they are
    enough to say where they should go, and else join a typical row's bin.
    """

    reader: Reader
    pools_levels: bool  # whether it had rare levels
    cuts: Array  # a value's bin is the number of cuts below it
    bins: Array  # of each row
    is_missing: Array  # for each row
    missing_bin: int
    cell_cuts: Array | None = None  # (cells, cuts), if each cell has its own in place of `cuts`

    @classmethod
    def of(cls, column: pd.Series, ordered: bool, most_cuts: int, fewest_rows: int) -> Self:
        """Bin a column, so that no level, cut or choice rests on fewer than `fewest_rows`."""
        full_reader = Reader.learn(column, ordered)
        reader = _without_rare_levels(full_reader, column, fewest_rows)
        values, rare_levels = reader.read(column)
        is_missing = np.isnan(values)
        present = values[~is_missing]

        if ordered:
            cuts = choose_cuts(present, reader, most_cuts, fewest_rows)
        else:
            cuts = np.unique(present)[:-1]
        bins = cuts.searchsorted(values)

        if is_missing.sum() >= fewest_rows or len(present) == 0:
            missing_bin = len(cuts) + 1
        elif ordered:
            missing_bin = int(np.median(bins[~is_missing]))
        else:
            missing_bin = int(np.bincount(bins[~is_missing]).argmax())
        return cls(
            reader=reader,
            pools_levels=bool(rare_levels),
            cuts=cuts,
            bins=np.where(is_missing, missing_bin, bins),
            is_missing=is_missing,
            missing_bin=missing_bin,
        )

    def ranked_within(
        self, members: list[Array], leeway: float, column: pd.Series, fewest_rows: int
    ) -> Self | None:
        """Return the feature with each cut moved to the same rank in every cell, if that is new.

        A split then sends the same share of each cell to the left, give or take the `leeway`, as
        in Bearth, Lechner, Mareckova and Muny (2025). Rows in no cell keep the common cuts.
        """
        if self.reader.levels is not None or len(self.cuts) == 0:
            return None
        values, _ = self.reader.read(column)
        ranks = shares_below(self.cuts, values[~self.is_missing])
        bins = self.bins.copy()
        cell_cuts = []
        for is_member in members:
            rows = is_member & ~self.is_missing
            cuts = cuts_near_ranks(self.cuts, ranks, leeway, values[rows], self.reader, fewest_rows)
            bins[rows] = cuts.searchsorted(values[rows])
            cell_cuts.append(cuts)
        if (bins == self.bins).all():
            return None
        return replace(self, bins=bins, cell_cuts=np.array(cell_cuts))

    @property
    def has_missing_bin(self) -> bool:
        """Whether missing values have a bin to themselves."""
        return self.missing_bin == self.value_bins

    @property
    def value_bins(self) -> int:
        """The number of bins for values that are present."""
        return len(self.cuts) + 1

    @property
    def size(self) -> int:
        """The number of all bins."""
        return self.value_bins + 1 if self.has_missing_bin else self.value_bins

    @property
    def is_thinned(self) -> bool:
        """Whether the feature has too many levels to try every grouping of them."""
        return not self.reader.ordered and self.size > FULL_SEARCH_LEVELS

    def walk(self, reward: Array) -> list[BinMove]:
        """Return a move for each of the feature's splits. `reward` is (rows, arms)."""
        if self.reader.ordered:
            orders = self._natural_orders()
        elif self.is_thinned:
            orders = self._orders_by_gain(reward)
        else:
            return _walk_all_subsets(self.size)
        return [move for order in orders for move in _walk_in_order(order)]

    def _natural_orders(self) -> list[list[int]]:
        """Order the bins by value: once with the missing values last, and once with them first."""
        by_value = list(range(self.value_bins))
        if not self.has_missing_bin:
            return [by_value]
        return [[*by_value, self.missing_bin], [self.missing_bin, *by_value]]

    def _orders_by_gain(self, reward: Array) -> list[list[int]]:
        """Order the levels, for each arm, by its mean gain over the best other arm."""
        totals = [np.bincount(self.bins, column, minlength=self.size) for column in reward.T]
        counts = np.bincount(self.bins, minlength=self.size)
        means = np.column_stack(totals) / counts.clip(1)[:, None]

        # With two arms, the second order would mirror the first and give the same splits.
        arms = reward.shape[1]
        ranking_arms = [0] if arms == 2 else range(arms)
        orders = []
        for arm in ranking_arms:
            best_other = np.delete(means, arm, axis=1).max(axis=1)
            shortfall = best_other - means[:, arm]
            orders.append(np.argsort(shortfall, kind="stable").tolist())
        return orders


@dataclass(frozen=True, kw_only=True)
class CandidateSplits:
    """The splits of all features that vary. A split is known by its position in the walk."""

    features: list[BinnedFeature]
    offsets: Array  # where each feature's bins begin, and where those of the last one end
    bins: Array  # (rows, features), numbered across features
    walk: Array  # (splits, 3)
    feature_of: Array  # (splits,)

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        is_ordered: dict[Hashable, bool],
        most_cuts: int,
        fewest_rows: int,
        reward: Array,
        members: list[Array],
        leeways: list[float],
    ) -> Self:
        """Bin the named features, and join their walks into one.

        `members` says for each cell which rows are in it. A number is offered with common cuts,
        and again with the cells' own for each of the `leeways`.
        """
        features = []
        for name, ordered in is_ordered.items():
            feature = BinnedFeature.of(frame[name], ordered, most_cuts, fewest_rows)
            if feature.bins.min() < feature.bins.max():
                features.append(feature)
        ranked = [
            feature.ranked_within(members, leeway, frame[feature.reader.name], fewest_rows)
            for leeway in leeways
            for feature in features
        ]
        features += [feature for feature in ranked if feature is not None]

        offsets = np.cumsum([0] + [feature.size for feature in features])
        bins = np.zeros((len(frame), len(features)), np.uint32)
        for number, feature in enumerate(features):
            bins[:, number] = offsets[number] + feature.bins
        walk, feature_of = _joint_walk(features, offsets, reward)
        return cls(features=features, offsets=offsets, bins=bins, walk=walk, feature_of=feature_of)

    def ranked_by(self, reward: Array) -> Self:
        """Return the splits that another reward gives. Only features of many levels differ."""
        if not any(feature.is_thinned for feature in self.features):
            return self
        walk, feature_of = _joint_walk(self.features, self.offsets, reward)
        return replace(self, walk=walk, feature_of=feature_of)

    def __len__(self) -> int:
        return len(self.walk)

    def left_bins(self, split: int) -> Array:
        """Return whether each bin goes left at a split. The bins of other features do not."""
        last_restart = np.flatnonzero(self.walk[: split + 1, RESTART])[-1]
        moves = self.walk[last_restart : split + 1]
        return np.bincount(moves[:, BIN], moves[:, SIGN], minlength=self.offsets[-1]) > 0

    def own_left_bins(self, split: int) -> Array:
        """Return whether each bin of a split's own feature goes left."""
        feature = self.feature_of[split]
        return self.left_bins(split)[self.offsets[feature] : self.offsets[feature + 1]]

    def goes_left(self, split: int, rows: Array) -> Array:
        """Return whether each of these rows goes left at a split."""
        return self.left_bins(split)[self.bins[rows, self.feature_of[split]]]


def _joint_walk(
    features: list[BinnedFeature], offsets: Array, reward: Array
) -> tuple[Array, Array]:
    """Return the walk over all features' splits, and the feature of each."""
    moves = []
    feature_of = []
    for number, feature in enumerate(features):
        for move in feature.walk(reward):
            moves.append(move._replace(bin=offsets[number] + move.bin))
            feature_of.append(number)
    walk = np.array(moves, np.int64).reshape(-1, len(BinMove._fields))
    return walk, np.array(feature_of, np.int64)


def _without_rare_levels(reader: Reader, column: pd.Series, fewest_rows: int) -> Reader:
    """Return a reader that knows only the common levels, and so takes the others for missing."""
    if reader.levels is None:
        return reader
    positions, _ = reader.read(column)
    counts = np.bincount(positions[~np.isnan(positions)].astype(int), minlength=len(reader.levels))
    return replace(reader, levels=list(compress(reader.levels, counts >= fewest_rows)))


def _walk_in_order(order: list[int]) -> list[BinMove]:
    """Move the bins to the left one by one. The last stays, or the right side would be empty."""
    return [BinMove(bin=moved, sign=1, restart=step == 0) for step, moved in enumerate(order[:-1])]


def _walk_all_subsets(bins: int) -> list[BinMove]:
    """Visit every way to part the bins in two, with one move each, by a Gray code.

    The last bin stays on the right. Step s moves the bin at the lowest set bit of s, so with four
    bins the left side is {0}, {0, 1}, {1}, {1, 2}, {0, 1, 2}, {0, 2} and then {2}.
    """
    is_left = [False] * bins
    moves = []
    for step in range(1, 2 ** (bins - 1)):
        lowest_bit = step & -step
        moved = lowest_bit.bit_length() - 1
        is_left[moved] = not is_left[moved]
        moves.append(BinMove(bin=moved, sign=1 if is_left[moved] else -1, restart=step == 1))
    return moves
