"""Trees that were grown on one half of the sample, and are filled by the other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from typing import Self

import numpy as np

from mcf.data import Array
from mcf.forest import kernels
from mcf.forest.kernels import COUNT, LANES
from mcf.forest.tuning import TUNING
from mcf.parallel import checkpoint
from mcf.state import Saved, State

# What `read` gets for rows that did not fill the trees. Kernels need arrays, even empty ones.
NO_LOADS = np.zeros((0, LANES), np.float32)
NO_CLUSTERS = np.zeros(0, np.int64)


def pack(*parts: Array) -> Array:
    """Return loads (rows, lanes): the numbers that each row adds to the sums of its nodes.

    They are a 1 that counts the row, the columns of the parts (rows, columns) side by side, and
    zeros up to a multiple of `LANES`.
    """
    columns = 1 + sum(part.shape[1] for part in parts)
    loads = np.zeros((len(parts[0]), ceil(columns / LANES) * LANES), np.float32)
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
        trees = ceil(len(self) / one_in)
        node_end = self.starts[trees, 0]
        return replace(self, nodes=self.nodes[:node_end], starts=self.starts[: trees + 1])

    def fill(self, codes: Array, loads: Array) -> Array:
        """Return (nodes, lanes): each node's sum of the loads of the rows that fall in it.

        A node that is never read, or that would give away a row's load, holds zeros.
        """
        checkpoint()
        return kernels.fill(self._arrays, codes, loads, TUNING.fewest_filling_rows)

    def read(
        self, sums: Array, codes: Array, loads: Array = NO_LOADS, cluster: Array = NO_CLUSTERS
    ) -> Array:
        """Return (rows, depths, lanes): the mean load in each row's nodes, summed over the trees.

        `sums` comes from `fill`. For rows that filled the trees, pass their loads and clusters,
        to leave each one's cluster out. Clusters must be side by side and numbered without gaps.
        """
        checkpoint()
        return kernels.read(self._arrays, sums, codes, loads, cluster)

    def leaves(self, codes: Array) -> Iterator[Array]:
        """Yield the leaf of each row, tree by tree."""
        for (root, first_mask), (end, _) in pairwise(self.starts):
            yield kernels.leaves(self.nodes[root:end], self.masks[first_mask:], codes)

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.nodes, self.masks, self.starts

    def state(self) -> State:
        return {"nodes": self.nodes, "masks": self.masks, "starts": self.starts}
