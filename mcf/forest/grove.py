"""Trees that were grown on one half of the sample, and are filled by the other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from typing import Self

import numpy as np

from mcf.checking import ANY, Expected, expect, expect_array, expect_floats, expect_indices
from mcf.data import Array
from mcf.disclosure import FEWEST_ROWS, Pooling
from mcf.forest import kernels
from mcf.forest.kernels import (
    COUNT,
    DEPTHS,
    FEATURE,
    FIELDS,
    HIGH,
    LANES,
    LEFT,
    LOW,
    READS,
    UNORDERED,
)
from mcf.forest.pooling import merge_small_nodes, recoded
from mcf.forest.tuning import TUNING
from mcf.parallel import checkpoint, spread
from mcf.state import Saved, State

FILLED_AT_ONCE = 8  # trees that share a pass over the rows

# What `read` gets for rows that did not fill the trees. Kernels need arrays, even empty ones.
NO_LOADS = np.zeros((0, LANES), np.float32)
NO_CLUSTERS = np.zeros(0, np.int64)
ALL_DEPTHS = np.ones(DEPTHS, bool)


def lanes_for(columns: int) -> int:
    """Return the width of loads that have so many columns beside the count."""
    return ceil((1 + columns) / LANES) * LANES


def pack(*parts: Array) -> Array:
    """Return loads (rows, lanes): the numbers that each row adds to the sums of its nodes.

    They are a 1 that counts the row, the columns of the parts (rows, columns) side by side, and
    zeros up to a multiple of `LANES`.
    """
    columns = sum(part.shape[1] for part in parts)
    loads = np.zeros((len(parts[0]), lanes_for(columns)), np.float32)
    loads[:, COUNT] = 1
    start = COUNT + 1
    for part in parts:
        end = start + part.shape[1]
        loads[:, start:end] = part
        start = end
    return loads


@dataclass(frozen=True)
class Grove(Saved, kind="grove"):
    """The splits of some trees. What fills the trees is kept apart, so that they can be refilled.

    In all methods, `codes` is (features, rows).
    """

    nodes: Array  # (nodes, fields): all trees' nodes, as `kernels` lays them out
    masks: Array  # the bit masks of all splits on unordered features
    starts: Array  # (trees + 1, 2): where each tree's nodes and masks begin

    def __len__(self) -> int:
        return len(self.starts) - 1

    def share(self, one_in: int) -> Self:
        """Return the first trees: one in `one_in` of them, rounded up."""
        return self.between(0, ceil(len(self) / one_in))

    def between(self, first: int, end: int) -> Self:
        """Return the trees from `first` up to, but not including, `end`."""
        starts = self.starts[first : end + 1]
        nodes = self.nodes[starts[0, 0] : starts[-1, 0]]
        return replace(self, nodes=nodes, starts=starts - [starts[0, 0], 0])

    def fill(self, codes: Array, loads: Array) -> Array:
        """Return (nodes, lanes): each node's sum of the loads of the rows that fall in it.

        A node that is never read, or that would give away a row's load, holds zeros.
        """

        def fill_from(first: int) -> Array:
            some = self.between(first, first + FILLED_AT_ONCE)._arrays
            return kernels.fill(some, codes, loads, TUNING.fewest_filling_rows)

        return np.concatenate(spread(fill_from, range(0, len(self), FILLED_AT_ONCE)))

    def read(
        self,
        sums: Array,
        codes: Array,
        loads: Array = NO_LOADS,
        cluster: Array = NO_CLUSTERS,
        depths: Array = ALL_DEPTHS,
    ) -> Array:
        """Return (rows, depths, lanes): the mean load in each row's nodes, summed over the trees.

        `sums` comes from `fill`. For rows that filled the trees, pass their loads and clusters,
        to leave each one's cluster out. Clusters must be side by side and numbered without gaps.
        Only the `depths` that are marked are read, and the others get zeros.
        """
        checkpoint()
        wanted = sum(1 << depth for depth in range(DEPTHS) if depths[depth])
        return kernels.read(self._arrays, sums, codes, loads, cluster, wanted)

    def leaves(self, codes: Array) -> Iterator[Array]:
        """Yield the leaf of each row, tree by tree."""
        for (root, first_mask), (end, _) in pairwise(self.starts):
            yield kernels.leaves(self.nodes[root:end], self.masks[first_mask:], codes)

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.nodes, self.masks, self.starts

    def check(self, expected: Expected) -> None:
        expect_array(self.nodes, [np.int32], (ANY, FIELDS))
        expect_array(self.masks, [np.uint8], (ANY,))
        expect_indices(self.starts, ANY, 2, below=[len(self.nodes) + 1, len(self.masks) + 1])
        roots = self.starts[:, 0]
        lengths = np.diff(roots)
        expect(len(self) > 0 and roots[0] == 0 and roots[-1] == len(self.nodes), "whole trees")
        expect_indices(self.nodes[:, READS], ANY, below=2**DEPTHS)

        # A tree's k-th split has the children 2k + 1 and 2k + 2, which come after it. So every node
        # but the root has exactly one parent, and every walk ends.
        splits = np.flatnonzero(self.nodes[:, LEFT])
        splits_before = splits.searchsorted(roots)
        expect(lengths == 2 * np.diff(splits_before) + 1, "two children for each split")
        tree = np.repeat(np.arange(len(self)), np.diff(splits_before))
        left = self.nodes[splits, LEFT]
        expect(left == 2 * (np.arange(len(splits)) - splits_before[tree]) + 1, "children in order")
        expect(roots[tree] + left > splits, "children after their parents")

        feature, low, high = self.nodes[splits].T[[FEATURE, LOW, HIGH]]
        expect_indices(feature, ANY, below=len(expected.sizes))
        expect((low >= UNORDERED) & (high >= 0), "ranges of codes, or masks")
        last_byte = self.starts[tree, 1] + high + (expected.sizes[feature] - 1) // 8
        expect(last_byte[low == UNORDERED] < len(self.masks), "a bit for each level")

    def check_sums(self, sums: Array | None, columns: int) -> None:
        """Refuse sums that `fill` could not have made, with so many columns and no padding."""
        expect_floats(sums, len(self.nodes), 1 + columns, dtype=np.float32)

    def pooled(self, pooling: Pooling) -> Self:
        return type(self)(*recoded(*self._arrays, pooling.recodings))

    def shareable_sums(self, sums: Array) -> Array:
        """Return the sums with every node of a few rows merged into a neighbour."""
        return merge_small_nodes(self.nodes, self.starts, sums, FEWEST_ROWS)

    def state(self) -> State:
        return {"nodes": self.nodes, "masks": self.masks, "starts": self.starts}
