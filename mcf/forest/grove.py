"""Trees that were grown on one half of the sample, and are filled by the other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcf.data import Array
from mcf.forest import kernels
from mcf.forest.kernels import LANES
from mcf.parallel import checkpoint

NO_LOADS, NO_CLUSTERS = np.zeros((0, LANES), np.float32), np.zeros(0, np.int64)


def pack(*parts: Array) -> Array:
    """Loads (rows, lanes): a 1 that counts the row, the parts' columns, and padding."""
    widths = np.cumsum([1] + [part.shape[1] for part in parts])
    loads = np.zeros((len(parts[0]), -(-widths[-1] // LANES) * LANES), np.float32)
    loads[:, 0] = 1
    for part, start, end in zip(parts, widths, widths[1:], strict=False):
        loads[:, start:end] = part
    return loads


@dataclass(frozen=True)
class Grove:
    nodes: Array  # all trees' nodes, as `kernels` lays them out
    masks: Array
    starts: Array  # (trees + 1, 2): where each tree's nodes and masks begin

    def __len__(self) -> int:
        return len(self.starts) - 1

    def share(self, one_in: int) -> Self:
        trees = -(-len(self) // one_in)
        return type(self)(self.nodes[: self.starts[trees, 0]], self.masks, self.starts[: trees + 1])

    def fill(self, codes: Array, loads: Array) -> Array:
        """Each node's sum of the loads of the rows that fall in it."""
        checkpoint()
        return kernels.fill((self.nodes, self.masks, self.starts), codes, loads)

    def read(
        self, sums: Array, codes: Array, loads: Array = NO_LOADS, cluster: Array = NO_CLUSTERS
    ) -> Array:
        """(rows, depths, lanes): the mean load of the rows that share a node, summed over trees.

        Pass the loads and clusters of rows that filled the trees, to leave each one's cluster out.
        """
        checkpoint()
        return kernels.read((self.nodes, self.masks, self.starts), sums, codes, loads, cluster)

    def leaves(self, codes: Array) -> Iterator[Array]:
        """Tree by tree, the leaf of each row."""
        for (root, mask), (end, _) in zip(self.starts, self.starts[1:], strict=False):
            yield kernels.leaves(self.nodes[root:end], self.masks[mask:], codes)
