"""Clusters as runs of adjacent rows, and how they are dealt out whole."""

import numpy as np

from mcf.data.grid import Array


def renumber(cluster: Array) -> Array:
    """Count runs of equal values up from 0: (4, 4, 7, 9, 9) becomes (0, 0, 1, 2, 2)."""
    return np.cumsum(np.diff(cluster, prepend=cluster[:1]) != 0)


def starts(cluster: Array) -> Array:
    """The first row of each cluster."""
    return np.flatnonzero(np.diff(cluster, prepend=-1))


def deal(arm: Array, cluster: Array, folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold. Folds are even, stratified by arm, and keep clusters whole."""
    order = _shuffled_clusters(arm, cluster, rng)
    fold = np.empty(len(order), int)
    fold[order] = np.arange(len(order)) % folds
    return fold[cluster]


def draw_share(arm: Array, cluster: Array, share: float, rng: np.random.Generator) -> Array:
    """Whether each row is in a random share, which is stratified and keeps clusters whole."""
    order = _shuffled_clusters(arm, cluster, rng)
    due = np.floor(0.5 + share * np.arange(len(order) + 1))  # how many to have drawn so far
    drawn = np.empty(len(order), bool)
    drawn[order] = np.diff(due) > 0
    return drawn[cluster]


def _shuffled_clusters(arm: Array, cluster: Array, rng: np.random.Generator) -> Array:
    """Clusters in random order within strata; a cluster's stratum is its rarest arm."""
    rank_by_size = np.bincount(arm).argsort(kind="stable").argsort()
    stratum = np.minimum.reduceat(rank_by_size.astype(np.int16)[arm], starts(cluster))
    shuffled = rng.permutation(len(stratum))
    return shuffled[stratum[shuffled].argsort(kind="stable")]
