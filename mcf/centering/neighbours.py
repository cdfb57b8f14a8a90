"""The error in m̂ that is too fine for any learner's columns, from each row's nearest neighbours.

A ratio of two features whose denominator passes zero is such a case: a few rows get large errors,
in the outcome and the propensity alike. Those rows show by the size of their residuals, which names
the features in which to look for neighbours.
"""

import numpy as np
from scipy.spatial import cKDTree

from mcf.data import Array, Sample
from mcf.learners.patterns import ranks

BINS = 32  # of a feature, between which the residuals' size is compared
SIZE_Z = 8  # that a feature needs in that comparison
MOST_FEATURES = 3  # in more, no row has near neighbours
NEIGHBOURS = 3  # their noise raises an average's variance by a third
CANDIDATES = 12  # among which those of other clusters are sought
AGREEMENT_Z = 4  # that the products of neighbours' residuals need


def neighbours_error(sample: Sample, residual: Array) -> Array:
    """(rows,): the mean residual of each row's neighbours if they clearly agree, or else zero."""
    features = _features_of_size(sample, residual)
    # Rows that tie lie in the order of their arms, which must not make them neighbours.
    shuffled = np.random.default_rng(0).permutation(len(sample))
    positions = np.empty((len(sample), len(features)))
    for column, values in zip(positions.T, sample.values[features], strict=True):
        column[np.lexsort([shuffled, values])] = np.arange(len(sample))

    best = np.zeros(len(sample))
    best_z = float(AGREEMENT_Z)
    for count in range(1, len(features) + 1):
        nearby = _mean_of_neighbours(positions[:, :count], sample.cluster, residual)
        products = np.bincount(sample.cluster, nearby * residual)
        # Most pairs count twice, once from either side.
        z = products.sum() / (np.sqrt(2 * products @ products) or 1)
        if z > best_z:
            best = nearby
            best_z = z
    return best


def _features_of_size(sample: Sample, residual: Array) -> Array:
    """The ordered features that the size of the residuals clearly varies with, clearest first."""
    ordered = np.flatnonzero(sample.grid.ordered)
    size = np.abs(residual)
    size = (size - size.mean()) / (size.std() or 1)
    z = np.zeros(len(ordered))
    for j, position in enumerate(ranks(sample.codes[ordered])):
        bins = (position * BINS).astype(int)
        chi_square = (np.bincount(bins, size) ** 2 / np.bincount(bins).clip(1)).sum()
        z[j] = (chi_square - BINS) / np.sqrt(2 * BINS)
    clearest = np.argsort(-z, kind="stable")[:MOST_FEATURES]
    return ordered[clearest[z[clearest] > SIZE_Z]]


def _mean_of_neighbours(points: Array, cluster: Array, residual: Array) -> Array:
    """(rows,): over the nearest few rows of other clusters."""
    has_clusters = cluster[-1] + 1 < len(cluster)
    _, nearest = cKDTree(points).query(points, CANDIDATES if has_clusters else 1 + NEIGHBOURS)
    is_other = cluster[nearest] != cluster[:, None]
    counts = is_other & (is_other.cumsum(axis=1) <= NEIGHBOURS)
    return (residual[nearest] * counts).sum(axis=1) / NEIGHBOURS
