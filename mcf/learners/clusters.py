"""How far clusters overstate evidence."""

import numpy as np

from mcf.data import Array, starts


def by_cluster(values: Array, cluster: Array) -> Array:
    """(..., clusters): the sums of `values` (..., rows)."""
    if cluster[-1] + 1 == len(cluster):
        return values
    return np.add.reduceat(values, starts(cluster), axis=-1)


def variance_ratio(scores: Array, cluster: Array) -> Array:
    """The variance of the sum of scores (..., rows) with clusters over that without, at least 1."""
    with_clusters = (by_cluster(scores, cluster) ** 2).sum(axis=-1)
    return np.maximum(with_clusters / ((scores**2).sum(axis=-1) + 1e-300), 1)


class MoultonFactor:
    """The factor by which clusters inflate the variance of a feature's score (Moulton 1986):

        1 + (m − 1) × ρ_feature × ρ_score.

    Here m is the size of the average row's cluster, and ρ an intraclass correlation. The variance
    of a sum is inflated by 1 + (m − 1) ρ, from which both correlations are read.
    """

    def __init__(self, codes: Array, cluster: Array) -> None:
        self._cluster = cluster
        self._clustered = cluster[-1] + 1 < len(cluster)
        self._correlation = np.zeros(len(codes))  # ρ_feature
        if self._clustered:
            cluster_size = (np.bincount(cluster) ** 2).sum() / len(cluster)
            for feature, column in enumerate(codes):
                self._correlation[feature] = (self._inflation(column) - 1) / (cluster_size - 1)

    def of(self, score: Array) -> Array:
        """Return each feature's factor, given the rows' scores."""
        if not self._clustered:
            return np.ones(len(self._correlation))
        return 1 + self._correlation * (self._inflation(score) - 1)

    def _inflation(self, values: Array) -> Array:
        return variance_ratio(values - values.mean(), self._cluster)
