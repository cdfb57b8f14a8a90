"""From rows' influence on some estimates to their covariance, by cluster."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mcf.data.grid import Array
from mcf.effects.estimates import Estimates
from mcf.plots.estimates import Layout


class Influence(NamedTuple):
    """Estimates, each of whose errors is about the sum of a column of `by_cluster`."""

    estimate: Array
    by_cluster: sparse.csc_array  # (clusters, estimates)
    df: Array
    n: Array
    note: Array


def by_cluster(
    values: Array, cluster: Array, column: Array, shape: tuple[int, int]
) -> sparse.csc_array:
    """Sums of `values` by cluster and column."""
    return sparse.csc_array((values, (cluster, column)), shape=shape)


def degrees_of_freedom(leverage: sparse.csc_array) -> Array:
    """Satterthwaite's, if each cluster's variance is its squared leverage: G - 1 for equal ones."""
    squares = leverage.power(2)
    effective = squares.sum(axis=0) ** 2 / np.maximum(squares.power(2).sum(axis=0), 1e-300)
    return np.maximum(effective - 1, 1)


def dense_influence(
    estimate: Array, influence: Array, leverage: Array, cluster: Array
) -> Influence:
    """From each row's influence (rows, estimates), and its leverage, which may be one column."""
    rows, count = influence.shape
    summing = sparse.csr_array((np.ones(rows), (cluster, np.arange(rows))))
    df = degrees_of_freedom(sparse.csc_array(summing @ np.abs(leverage.reshape(rows, -1))))
    n = np.full(count, np.count_nonzero(leverage.reshape(rows, -1).any(axis=1)))
    return Influence(
        estimate, sparse.csc_array(summing @ influence), df + np.zeros(count), n, np.full(count, "")
    )


def gather(
    parts: list[Influence], title: str, labels: pd.DataFrame, layout: Layout = Layout()
) -> Estimates:
    """Join estimates that rest on the same clusters."""
    estimate, columns, df, n, note = (list(field) for field in zip(*parts, strict=True))
    influence = sparse.hstack(columns, format="csc")
    freedom = np.concatenate(df)
    notes = np.concatenate(note)
    if influence.nnz > 0.1 * np.prod(influence.shape):
        influence = influence.toarray()
    product = influence.T @ influence
    small_sample = np.sqrt(1 + 1 / freedom) * (notes == "")
    covariance = (product.toarray() if sparse.issparse(product) else product) * np.outer(
        small_sample, small_sample
    )
    values = np.where(notes == "", np.concatenate(estimate), np.nan)
    return Estimates(title, labels, values, covariance, freedom, np.concatenate(n), notes, layout)
