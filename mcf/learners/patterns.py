"""What the searches for a pattern in the rows' scores share: ranks, and tests of products."""

import numpy as np

from mcf.data import Array
from mcf.learners.blocks import ROWS_A_BLOCK
from mcf.learners.clusters import by_cluster
from mcf.parallel import sum_over_rows


def ranks(codes: Array) -> Array:
    """(features, rows): each row's mid-rank among the codes, as a share between 0 and 1."""
    shares = np.empty(codes.shape, np.float32)
    for feature, column in enumerate(codes):
        counts = np.bincount(column)
        shares[feature] = ((counts.cumsum() - counts / 2) / len(column))[column]
    return shares


def product_tests(columns: Array, score: Array, cluster: Array) -> Array:
    """(columns, columns): the squared z-score of Σ score × column_a × column_b, for a < b.

    Each sum's variance is the sum of its clusters' squares. The other entries are zero.
    """
    score = score / (np.abs(score).max() or 1)

    def products(weight: Array, power: int) -> Array:
        def of_block(rows: slice) -> Array:
            powers = columns[:, rows] ** power
            return (powers * weight[rows]) @ powers.T

        return sum_over_rows(of_block, len(weight), ROWS_A_BLOCK)

    sums = products(score, power=1)
    if cluster[-1] + 1 == len(cluster):
        variances = products(score**2, power=2)
    else:
        variances = np.zeros_like(sums)
        for a, column in enumerate(columns):
            variances[a, a:] = (by_cluster(score * column * columns[a:], cluster) ** 2).sum(axis=1)
    return np.triu(np.divide(sums**2, variances, out=np.zeros_like(sums), where=variances > 0), 1)
