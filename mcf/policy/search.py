"""The exactly optimal tree over the candidate splits, to depth 3; beyond, by look-ahead."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcf.data import Array
from mcf.parallel import Pool, checkpoint
from mcf.policy.candidates import Candidates
from mcf.policy.kernels import BIN, NOT_ALLOWED, pair_sums, split_values, two_level_values

EXACT_DEPTH = 3
ROOTS_A_TASK = 32


class Branch(NamedTuple):
    """A subtree: its training rows and, unless it is a leaf, its split and two sides."""

    rows: Array
    split: int = -1
    sides: tuple["Branch", ...] = ()

    def leaves(self) -> list[Array]:
        return [rows for side in self.sides for rows in side.leaves()] or [self.rows]


@dataclass(frozen=True)
class Search:
    candidates: Candidates
    loads: Array  # (rows, 1 + arms): ones, then rewards
    min_leaf: int

    def tree(self, depth: int, pool: Pool, rows: Array | None = None) -> Branch:
        rows = np.arange(len(self.loads)) if rows is None else rows
        rewards = self.loads[rows, 1:]
        best, split, needed = rewards.sum(axis=0).max(), -1, 0
        # No tree beats giving each row its own best arm, so reaching that ends the search.
        bound, tolerance = rewards.max(axis=1).sum(), 1e-11 * np.abs(rewards).sum()
        deepest = min(depth, EXACT_DEPTH, len(rows) // self.min_leaf - 1)
        # A deeper tree must be truly better, which keeps idle splits out.
        for levels in range(1, deepest + 1):
            if best >= bound - tolerance or not self.candidates.features:
                break
            values = self._values(levels, rows, pool)
            if values.max() > best + tolerance:
                best, needed = values.max(), levels
                split = int((values >= best - tolerance / 2).argmax())
        if split < 0:
            return Branch(rows)
        left = self.candidates.goes_left(split, rows)
        rest = depth - 1 if depth > EXACT_DEPTH else needed - 1
        sides = self.tree(rest, pool, rows[left]), self.tree(rest, pool, rows[~left])
        return Branch(rows, split, sides)

    def _values(self, levels: int, rows: Array, pool: Pool) -> Array:
        """The best value of a tree of so many levels under each root split."""
        if levels == 1:
            return split_values(self.whole(rows), self.min_leaf)
        feature, label = self.candidates.feature, "Policy tree"
        roots = [np.flatnonzero(feature == f) for f in range(len(self.candidates.features))]
        if levels == 2:
            return np.concatenate(pool.map(_two_levels, roots, self, rows, label=label))
        roots = [part for r in roots for part in np.array_split(r, -(-len(r) // ROOTS_A_TASK))]
        found = pool.map(_three_levels, roots, self, rows, self.pairs(rows), label=label)
        return np.concatenate(found)

    def sums(self, rows: Array, firsts: Array, count: int) -> Array:
        bins, walk, offsets = self.candidates.bins, self.candidates.walk, self.candidates.offsets
        return pair_sums(firsts, int(count), bins[rows], self.loads[rows], walk, offsets)

    def whole(self, rows: Array) -> Array:
        return self.sums(rows, np.zeros((len(rows), 1), np.uint32), 1)[0]

    def pairs(self, rows: Array) -> Array:
        return self.sums(rows, self.candidates.bins[rows], self.candidates.offsets[-1])

    def best_two_levels(self, pairs: Array) -> float:
        whole = pairs[: self.candidates.offsets[1]].sum(axis=0)
        deeper = two_level_values(pairs, whole, self.candidates.walk, self.min_leaf)
        return max(deeper.max(), whole[1:, -1].max())


def _two_levels(roots: Array, search: Search, rows: Array) -> Array:
    candidates, f = search.candidates, search.candidates.feature[roots[0]]
    first, moves = candidates.offsets[f], candidates.walk[roots]
    moves[:, BIN] -= first
    own_bins = candidates.bins[rows, f : f + 1] - np.uint32(first)
    pairs = search.sums(rows, own_bins, candidates.features[f].size)
    return two_level_values(pairs, pairs.sum(axis=0), moves, search.min_leaf)


def _three_levels(roots: Array, search: Search, rows: Array, everything: Array) -> Array:
    """From one root split to the next few rows change sides, so the tables are only updated."""
    values, pairs = np.full(len(roots), NOT_ALLOWED), np.zeros_like(everything)
    left = np.zeros(len(rows), bool)
    for j, split in enumerate(roots):
        checkpoint()
        now = search.candidates.goes_left(split, rows)
        if min(now.sum(), (~now).sum()) < search.min_leaf or (now == left).all():
            continue
        for moved, update in ((now & ~left, np.add), (left & ~now, np.subtract)):
            if moved.any():
                update(pairs, search.pairs(rows[moved]), out=pairs)
        values[j] = search.best_two_levels(pairs) + search.best_two_levels(everything - pairs)
        left = now
    return values
