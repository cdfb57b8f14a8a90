"""The search for a policy tree: exact to depth 3, and by looking that far ahead beyond it.

The value of the best tree of depth d on some rows follows the recursion of Zhou, Athey and Wager
(2023),

    V_0(rows) = max_arm Σ reward,
    V_d(rows) = max(V_0(rows), max_split [V_{d-1}(left rows) + V_{d-1}(right rows)]).

The last two levels are read from tables of sums, which `kernels` explains, and need no rows.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mcf.data import Array
from mcf.parallel import Pool, checkpoint
from mcf.policy.candidates import CandidateSplits
from mcf.policy.kernels import (
    BIN,
    COUNT,
    NOT_ALLOWED,
    one_level_values,
    sums_by_group,
    two_level_values,
)

EXACT_DEPTH = 3
ROOTS_A_TASK = 32  # root splits that one task tries in a search of three levels
TIE = 1e-11  # values that differ by less than this share of Σ|reward| differ only by rounding
NO_SPLIT = -1
PROGRESS_LABEL = "Policy tree"


class Branch(NamedTuple):
    """A subtree: its training rows and, unless it is a leaf, its split and two sides."""

    rows: Array
    split: int = NO_SPLIT
    sides: tuple[Branch, ...] = ()

    def leaves(self) -> list[Array]:
        """Return the rows of each leaf, from left to right."""
        if not self.sides:
            return [self.rows]
        return [rows for side in self.sides for rows in side.leaves()]

    def splits(self) -> tuple[int, ...]:
        """Return every node's split, from the top and the left. They tell trees apart."""
        return (self.split, *(split for side in self.sides for split in side.splits()))

    def by_row(self, leaf_arms: Array) -> Array:
        """Return each row's arm, from that of each leaf of this whole tree."""
        arm = np.zeros(len(self.rows), int)
        for rows, leaf_arm in zip(self.leaves(), leaf_arms, strict=True):
            arm[rows] = leaf_arm
        return arm

    def best_arms(self, reward: Array) -> Array:
        """Return each row's arm, if every leaf of this whole tree takes its most rewarding one."""
        return self.by_row(np.array([reward[rows].sum(axis=0).argmax() for rows in self.leaves()]))


def with_count_lane(reward: Array) -> Array:
    """Return the loads that the kernels sum: a column of ones, and then the rewards."""
    return np.insert(reward, COUNT, 1, axis=1)


@dataclass(frozen=True, kw_only=True)
class TreeSearch:
    """Finds the tree with the highest total reward among those that the candidates allow."""

    candidates: CandidateSplits
    loads: Array  # (rows, 1 + arms), from `with_count_lane`
    min_leaf: int  # the fewest rows in a leaf

    @property
    def reward(self) -> Array:
        return self.loads[:, COUNT + 1 :]

    @property
    def feature_count(self) -> int:
        return len(self.candidates.features)

    @cached_property
    def tolerance(self) -> float:
        """The difference between two trees' rewards that rounding alone may make."""
        return TIE * (np.abs(self.reward).sum() or 1.0)

    def for_reward(self, reward: Array) -> Self:
        """Return the search for another reward, of which the candidates know nothing further."""
        candidates = self.candidates.ranked_by(reward)
        return replace(self, candidates=candidates, loads=with_count_lane(reward))

    def total(self, arm: Array) -> float:
        """Return the reward of an allocation."""
        return float(self.reward[np.arange(len(arm)), arm].sum())

    def best_tree(self, depth: int, pool: Pool) -> Branch:
        """Return the best tree of at most this depth on all rows."""
        return self._grow(np.arange(len(self.loads)), depth, pool)

    def node_sums(self, rows: Array) -> Array:
        """Return the table of sums of these rows, (lanes, splits + 1)."""
        one_group = np.zeros((len(rows), 1), np.uint32)
        return self.sums_by(one_group, 1, rows)[0]

    def sums_by_bin(self, rows: Array) -> Array:
        """Return a table of sums for these rows in each bin, (bins, lanes, splits + 1)."""
        return self.sums_by(self.candidates.bins[rows], self.candidates.offsets[-1], rows)

    def sums_by_bin_of(self, feature: int, rows: Array) -> Array:
        """Return those tables for the bins of one feature only, which are numbered from 0."""
        first_bin = np.uint32(self.candidates.offsets[feature])
        own_bins = self.candidates.bins[rows, feature : feature + 1] - first_bin
        return self.sums_by(own_bins, self.candidates.features[feature].size, rows)

    def sums_by(self, groups: Array, group_count: int, rows: Array) -> Array:
        """Return a table of sums for each group. `groups` has a line for each of these rows."""
        return sums_by_group(
            groups,
            int(group_count),
            self.candidates.bins[rows],
            self.loads[rows],
            self.candidates.walk,
            self.candidates.offsets,
        )

    def two_level_values(self, sums_by_bin: Array) -> Array:
        """Return the value of two levels under each root split, on the rows of these tables."""
        node_sums = sums_by_bin[: self.candidates.offsets[1]].sum(axis=0)
        return two_level_values(sums_by_bin, node_sums, self.candidates.walk, self.min_leaf)

    def best_two_levels(self, sums_by_bin: Array) -> float:
        """Return V_2 of the rows that these tables sum."""
        without_split = sums_by_bin[: self.candidates.offsets[1], COUNT + 1 :, -1].sum(axis=0)
        return max(self.two_level_values(sums_by_bin).max(), without_split.max())

    def _grow(self, rows: Array, depth: int, pool: Pool) -> Branch:
        """Find the best root split of these rows, and then grow either side in the same way."""
        split, levels = self._best_root(rows, min(depth, EXACT_DEPTH), pool)
        if split == NO_SPLIT:
            return Branch(rows=rows)
        # An exact search has shown how many levels are of use; a look-ahead has not.
        levels_below = depth - 1 if depth > EXACT_DEPTH else levels - 1
        is_left = self.candidates.goes_left(split, rows)
        left = self._grow(rows[is_left], levels_below, pool)
        right = self._grow(rows[~is_left], levels_below, pool)
        return Branch(rows=rows, split=split, sides=(left, right))

    def _best_root(self, rows: Array, depth: int, pool: Pool) -> tuple[int, int]:
        """Return the best tree's root split, or NO_SPLIT, and the levels that this tree needs."""
        reward = self.reward[rows]
        tolerance = TIE * np.abs(reward).sum()
        # No tree beats giving each row its own best arm, so reaching that ends the search.
        ceiling = reward.max(axis=1).sum()
        most_leaves = len(rows) // self.min_leaf

        best_value = reward.sum(axis=0).max()
        best_split = NO_SPLIT
        best_levels = 0
        for levels in range(1, min(depth, most_leaves - 1) + 1):
            if best_value >= ceiling - tolerance or not self.candidates.features:
                break
            values = self.root_values(rows, levels, pool)
            # A deeper tree must be truly better, which keeps idle splits out.
            if values.max() > best_value + tolerance:
                best_value = values.max()
                ties_with_best = values >= best_value - tolerance / 2
                best_split = int(ties_with_best.argmax())
                best_levels = levels
        return best_split, best_levels

    def root_values(self, rows: Array, levels: int, pool: Pool) -> Array:
        """Return, for each root split, the value of the best tree of so many levels."""
        if levels == 1:
            return one_level_values(self.node_sums(rows), self.min_leaf)

        by_feature = [
            np.flatnonzero(self.candidates.feature_of == feature)
            for feature in range(len(self.candidates.features))
        ]
        if levels == 2:
            values = pool.map(_two_levels, by_feature, self, rows, label=PROGRESS_LABEL)
            return np.concatenate(values)

        batches = []
        for roots in by_feature:
            batches += np.array_split(roots, math.ceil(len(roots) / ROOTS_A_TASK))
        node_tables = self.sums_by_bin(rows)
        values = pool.map(_three_levels, batches, self, rows, node_tables, label=PROGRESS_LABEL)
        return np.concatenate(values)


def _two_levels(roots: Array, search: TreeSearch, rows: Array) -> Array:
    """Return the value of two levels under each of the `roots`, which are one feature's splits."""
    candidates = search.candidates
    feature = candidates.feature_of[roots[0]]
    # Only this feature's bins need tables, so they are numbered from 0.
    moves = candidates.walk[roots]
    moves[:, BIN] -= candidates.offsets[feature]
    sums_by_bin = search.sums_by_bin_of(feature, rows)
    return two_level_values(sums_by_bin, sums_by_bin.sum(axis=0), moves, search.min_leaf)


def _three_levels(roots: Array, search: TreeSearch, rows: Array, node_tables: Array) -> Array:
    """Return the value of three levels under each of the `roots`.

    `node_tables` is `sums_by_bin(rows)`. From one root split to the next few rows change sides, so
    the left side's tables are only updated, and those of the right side are what remains.
    """
    values = np.full(len(roots), NOT_ALLOWED)
    left_tables = np.zeros_like(node_tables)
    was_left = np.zeros(len(rows), bool)
    for position, split in enumerate(roots):
        checkpoint()
        is_left = search.candidates.goes_left(split, rows)
        smaller_side = min(is_left.sum(), (~is_left).sum())
        if smaller_side < search.min_leaf or (is_left == was_left).all():
            continue

        joining = rows[is_left & ~was_left]
        if len(joining):
            left_tables += search.sums_by_bin(joining)
        leaving = rows[was_left & ~is_left]
        if len(leaving):
            left_tables -= search.sums_by_bin(leaving)
        was_left = is_left

        left_value = search.best_two_levels(left_tables)
        right_value = search.best_two_levels(node_tables - left_tables)
        values[position] = left_value + right_value
    return values
