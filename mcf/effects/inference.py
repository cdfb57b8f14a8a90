"""From rows' influence on some estimates to their covariance, by cluster.

An estimate's error is about the sum of its rows' influences. Clusters are independent, so the
covariance is the cross product of the clusters' sums: the cluster-robust sandwich.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mcf.data import Array
from mcf.effects.estimates import Estimates
from mcf.plots.estimates import Layout

DENSE_SHARE = 0.1  # a matrix with a larger share of non-zero entries is multiplied as a dense one
TINY = 1e-300  # turns 0 / 0 into 0


class Influence(NamedTuple):
    """Estimates, each of whose errors is about the sum of a column of `by_cluster`.

    `estimate`, `df`, `n` and `note` are as in `Estimates`, with an entry for each estimate.
    """

    estimate: Array
    by_cluster: sparse.csc_array  # (clusters, estimates)
    df: Array
    n: Array
    note: Array
    unseen: Array | float = 0  # variance that the rows do not show


def by_cluster(values: Array, cluster: Array, column: Array, shape: tuple) -> sparse.csc_array:
    """Sum `values` into a (clusters, columns) matrix, given each value's cluster and column."""
    return sparse.csc_array((values, (cluster, column)), shape=shape)


def degrees_of_freedom(leverage: sparse.csc_array) -> Array:
    """Return each estimate's degrees of freedom from the (clusters, estimates) leverages.

    A cluster's leverage is the weight that the estimate puts on its noise, so its variance v is
    taken to be the squared leverage. Satterthwaite's effective number of clusters is (Σv)² / Σv²,
    and the estimate itself uses up one. So G equal clusters give G − 1.
    """
    variance = leverage.power(2)
    sum_of_squares = variance.power(2).sum(axis=0)
    effective_clusters = variance.sum(axis=0) ** 2 / np.maximum(sum_of_squares, TINY)
    return np.maximum(effective_clusters - 1, 1)


def dense_influence(estimate: Array, by_row: Array, leverage: Array, cluster: Array) -> Influence:
    """Sum the rows' influences `by_row`, which is (rows, estimates), within each cluster.

    `leverage` is (rows, estimates) too, or (rows,) if the estimates share it. Rows without any
    leverage are not counted in `n`.
    """
    rows, count = by_row.shape
    membership = sparse.csr_array((np.ones(rows), (cluster, np.arange(rows))))  # (clusters, rows)
    leverage = np.abs(leverage.reshape(rows, -1))
    df = degrees_of_freedom(sparse.csc_array(membership @ leverage))
    return Influence(
        estimate=estimate,
        by_cluster=sparse.csc_array(membership @ by_row),
        df=np.full(count, df),
        n=np.full(count, np.count_nonzero(leverage.any(axis=1))),
        note=np.full(count, ""),
    )


def column_means(values: Array, weight: Array, cluster: Array) -> Influence:
    """Estimate the weighted mean of each column of `values`, which is (rows, columns)."""
    share = weight / weight.sum()
    mean = share @ values
    by_row = share[:, None] * (values - mean)
    return dense_influence(mean, by_row, leverage=share, cluster=cluster)


def gather(parts: list[Influence], title: str, labels: pd.DataFrame, layout: Layout) -> Estimates:
    """Join estimates that rest on the same clusters, and work out their covariance.

    Each variance is multiplied by the small-sample factor 1 + 1/df, which for G equal clusters is
    the usual G / (G − 1). An estimate with a note becomes NaN, and has no covariance with others.
    """
    estimate = np.concatenate([part.estimate for part in parts])
    df = np.concatenate([part.df for part in parts])
    note = np.concatenate([part.note for part in parts])
    unseen = np.concatenate([np.full(len(part.n), part.unseen) for part in parts])
    influence = sparse.hstack([part.by_cluster for part in parts], format="csc")

    estimable = note == ""
    small_sample = np.where(estimable, np.sqrt(1 + 1 / df), 0)
    covariance = _cross_product(influence)
    covariance += np.diag(unseen)
    covariance *= np.outer(small_sample, small_sample)
    return Estimates(
        title=title,
        labels=labels,
        estimate=np.where(estimable, estimate, np.nan),
        covariance=covariance,
        df=df,
        n=np.concatenate([part.n for part in parts]),
        note=note,
        layout=layout,
    )


def _cross_product(matrix: sparse.csc_array) -> Array:
    """Return M'M as a dense array."""
    if matrix.nnz > DENSE_SHARE * np.prod(matrix.shape):
        dense = matrix.toarray()
        return dense.T @ dense
    return (matrix.T @ matrix).toarray()
