"""Each row's nearest neighbour in every arm, which stands in for its unseen outcomes."""

import numpy as np
from scipy.spatial import cKDTree

from mcf.data import Array

DIMENSIONS = 3  # a tree search slows to brute force in many more


def match(prognosis: Array, arm: Array, arms: int, rng: np.random.Generator) -> Array:
    """(rows, arms): neighbours by whitened prognostic scores. A row is its own, in its own arm."""
    centred = prognosis - prognosis.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(arm))
    spread = np.sqrt(variances[-DIMENSIONS:].clip(0) + 1e-3 * variances[-1] + 1e-12)
    points = centred @ directions[:, -DIMENSIONS:] / spread
    # Without jitter, rows with equal scores would all share one neighbour.
    points += 1e-3 * rng.random(points.shape)
    neighbours = np.tile(np.arange(len(arm))[:, None], arms)
    for k in np.unique(arm):
        members, others = np.flatnonzero(arm == k), np.flatnonzero(arm != k)
        tree = cKDTree(points[members], balanced_tree=False, compact_nodes=False)
        neighbours[others, k] = members[tree.query(points[others], eps=0.5)[1]]
    return neighbours
