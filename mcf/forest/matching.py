"""Matching: each row's nearest neighbour in every arm, whose outcomes the MCE compares."""

import numpy as np
from scipy.spatial import cKDTree

from mcf.data import Array
from mcf.forest.tuning import TUNING

TINY_VARIANCE = 1e-12  # keeps the whitening finite when all rows have the same prognosis


def match(prognosis: Array, arm: Array, arms: int, rng: np.random.Generator) -> Array:
    """Return (rows, arms): the row of each arm whose prognosis is nearest to each row's.

    `prognosis` (rows, arms) holds the predicted outcomes. In its own arm, and in an arm without
    rows, a row is its own neighbour.
    """
    points = _whitened(prognosis)
    # Without jitter, rows with equal prognoses would all share one neighbour.
    points += TUNING.match_jitter * rng.random(points.shape)

    neighbours = np.tile(np.arange(len(arm))[:, None], arms)
    for k in np.unique(arm):
        members = np.flatnonzero(arm == k)
        others = np.flatnonzero(arm != k)
        tree = cKDTree(points[members], balanced_tree=False, compact_nodes=False)
        _, nearest = tree.query(points[others], eps=TUNING.match_slack)
        neighbours[others, k] = members[nearest]
    return neighbours


def _whitened(prognosis: Array) -> Array:
    """Return the leading principal components, scaled so that distances are Mahalanobis's."""
    centred = prognosis - prognosis.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    leading = slice(-TUNING.match_dimensions, None)  # the eigenvalues ascend
    ridge = TUNING.match_ridge * variances[-1]
    spread = np.sqrt(variances[leading].clip(0) + ridge + TINY_VARIANCE)
    return centred @ directions[:, leading] / spread
