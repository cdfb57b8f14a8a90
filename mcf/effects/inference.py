"""From rows' influence on some estimates to their covariance, by cluster."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mcf.data import Array
from mcf.effects.estimates import Estimates
from mcf.plots.estimates import Layout


class Influence(NamedTuple):
    """Estimates, each of whose errors is about the sum of a column of `by_cluster`."""

    estimate: Array
    by_cluster: sparse.csc_array  # (clusters, estimates)
    df: Array
    n: Array
    note: Array
    unseen: Array | float = 0  # variance that the rows do not show


def by_cluster(values: Array, cluster: Array, column: Array, shape: tuple) -> sparse.csc_array:
    """Sums of `values` by cluster and column."""
    return sparse.csc_array((values, (cluster, column)), shape=shape)


def degrees_of_freedom(leverage: sparse.csc_array) -> Array:
    """Satterthwaite's, if each cluster's variance is its squared leverage: G - 1 for equal ones."""
    squares = leverage.power(2)
    effective = squares.sum(axis=0) ** 2 / np.maximum(squares.power(2).sum(axis=0), 1e-300)
    return np.maximum(effective - 1, 1)


def dense_influence(estimate: Array, by_row: Array, leverage: Array, cluster: Array) -> Influence:
    """From each row's influence (rows, estimates), and its leverage, which may be one column."""
    rows, count = by_row.shape
    summing = sparse.csr_array((np.ones(rows), (cluster, np.arange(rows))))
    leverage = np.abs(leverage.reshape(rows, -1))
    df = degrees_of_freedom(sparse.csc_array(summing @ leverage)) + np.zeros(count)
    n = np.full(count, np.count_nonzero(leverage.any(axis=1)))
    return Influence(estimate, sparse.csc_array(summing @ by_row), df, n, np.full(count, ""))


def column_means(values: Array, weight: Array, cluster: Array) -> Influence:
    weight = weight / weight.sum()
    mean = weight @ values
    return dense_influence(mean, weight[:, None] * (values - mean), weight, cluster)


def gather(parts: list[Influence], title: str, labels: pd.DataFrame, layout: Layout) -> Estimates:
    """Join estimates that rest on the same clusters."""
    estimates, columns, *others, _ = zip(*parts, strict=True)
    influence, (df, n, note) = sparse.hstack(columns, format="csc"), map(np.concatenate, others)
    if influence.nnz > 0.1 * np.prod(influence.shape):
        influence = influence.toarray()
    small_sample = np.sqrt(1 + 1 / df) * (note == "")
    covariance = sparse.csc_array(influence.T @ influence).toarray()
    covariance += np.diag(np.concatenate([part.unseen + np.zeros(len(part.n)) for part in parts]))
    covariance *= np.outer(small_sample, small_sample)
    estimate = np.where(note == "", np.concatenate(estimates), np.nan)
    return Estimates(title, labels, estimate, covariance, df, n, note, layout)
