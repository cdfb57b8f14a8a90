"""How far clusters overstate the evidence for a feature."""

import numpy as np

from mcf.data import Array, starts


class MoultonFactor:
    """The factor by which clusters inflate the variance of a feature's score (Moulton 1986):

        1 + (m − 1) × ρ_feature × ρ_score.

    Here m is the size of the average row's cluster, and ρ an intraclass correlation. The variance
    of a sum is inflated by 1 + (m − 1) ρ, from which both correlations are read.
    """

    def __init__(self, codes: Array, cluster: Array) -> None:
        self._starts = starts(cluster)
        self._clustered = len(self._starts) < len(cluster)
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

    def _inflation(self, values: Array) -> float:
        """Return the variance of the values' sum with clusters over that without, or at least 1."""
        centred = values - values.mean()
        by_row = centred @ centred
        if by_row == 0:
            return 1.0
        by_cluster = (np.add.reduceat(centred, self._starts) ** 2).sum()
        return max(by_cluster / by_row, 1.0)
