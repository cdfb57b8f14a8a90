"""How the rows' noise enters estimates, which tells how far their covariance can be trusted.

A few clusters' residuals say little about their own spread. So degrees of freedom come from a
working model, which needs only the weights that the estimates put on each row's noise.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from mcf.data import Array
from mcf.effects.sources import DENSE_SHARE, Sources, is_dense, reciprocal

JITTER = 1e-10  # on the diagonal, which lets a singular correlation be factored
DEPENDENT = 1e-8  # an estimate is no source if earlier ones leave less than this of its variance
ROUNDING = 1e-7  # a smaller weight of an estimate in a source is zero, which keeps sources sparse


class Noise(NamedTuple):
    """The weights of the rows' noise in some estimates."""

    loading: sparse.csc_array  # (rows, estimates) the weight times the noise's typical size
    unseen: sparse.csc_array  # (rows, estimates) the influence of events that might have been
    cluster: Array  # (rows,)
    response: int | None  # whose noise it is; with None, each estimate has noise of its own


def cluster_shares(loading: sparse.csc_array, cluster: Array) -> tuple[sparse.csc_array, Array]:
    """Return each cluster's share (clusters, columns) in the working variances, and those.

    A cluster whose rows have the loadings l brings Σl² if they are independent, and (Σ|l|)² if
    they move as one. Which holds cannot be told from few clusters, so it gets the geometric mean.
    """
    if (np.diff(cluster) > 0).all():  # each row is its own cluster
        variance = loading.power(2)
    else:
        independent = sum_by_cluster(loading.power(2), cluster)
        absolute = sum_by_cluster(abs(loading), cluster)
        variance = absolute.multiply(independent.sqrt())
    total = variance.sum(axis=0)
    return scale_columns(variance, reciprocal(total)), total


def degrees_of_freedom(loading: sparse.csc_array, cluster: Array) -> Array:
    """Return each column's degrees of freedom.

    If the clusters have the shares v in its variance, Satterthwaite's effective number of clusters
    is 1 / Σv², and the estimate itself uses up one. So G equal clusters give G − 1.
    """
    shares, _ = cluster_shares(loading, cluster)
    return np.maximum(reciprocal(shares.power(2).sum(axis=0)) - 1, 1)


def unseen_covariance(noises: list[Noise]) -> Array:
    """Return the covariance that the events which might have been would add."""
    unseen = sparse.hstack([noise.unseen for noise in noises], format="csc")
    response = _responses(noises)
    return cross_product(unseen) * (response[:, None] == response)


def sources_of(noises: list[Noise], se: Array, df: Array) -> Sources:
    """Split the estimates' noise into uncorrelated sources, by Gram and Schmidt's method.

    An estimate's source is the part of its noise that the earlier estimates do not have. So
    separate groups are their own sources, and an average that follows them adds none.
    """
    loading = sparse.hstack([noise.loading for noise in noises], format="csc")
    response = _responses(noises)
    related = (response[:, None] == response) & (response >= 0)
    np.fill_diagonal(related, True)
    covariance = cross_product(loading) * related
    spread = np.sqrt(covariance.diagonal())
    per_spread = reciprocal(spread)
    correlation = covariance * np.outer(per_spread, per_spread)

    kept, weights = _orthogonalise(correlation)
    by_row = _product(loading[:, kept], per_spread[kept, None] * weights)
    shares, variance = cluster_shares(by_row, noises[0].cluster)
    on_sources = correlation[:, kept] @ weights * np.sqrt(variance)
    overlap = cross_product(shares)

    # An estimate's own degrees of freedom also allow for its mean and for rare events. Its source
    # takes that over, and passes it on to every combination.
    own = Sources(loading=sparse.csr_array(on_sources[kept]), overlap=sparse.csr_array(overlap))
    correction = np.sqrt(own.degrees_of_freedom() / df[kept])
    return Sources(
        loading=sparse.csr_array(on_sources * (spread * reciprocal(se))[:, None]),
        overlap=sparse.csr_array(overlap * np.outer(correction, correction)),
    )


def _responses(noises: list[Noise]) -> Array:
    """Return whose noise each estimate has, with -1 for its own."""
    each = [-1 if noise.response is None else noise.response for noise in noises]
    return np.repeat(each, [noise.loading.shape[1] for noise in noises])


def _orthogonalise(correlation: Array) -> tuple[Array, Array]:
    """Return the columns that are independent of earlier ones, and weights that decorrelate them.

    The weights (kept, kept) are the transposed inverse of Cholesky's factor.
    """
    regular = correlation + JITTER * np.eye(len(correlation))
    kept = np.flatnonzero(np.linalg.cholesky(regular).diagonal() ** 2 > DEPENDENT)
    if not len(kept):
        return kept, np.eye(0)
    factor = np.linalg.cholesky(regular[np.ix_(kept, kept)])
    weights = linalg.solve_triangular(factor, np.eye(len(kept)), lower=True).T
    return kept, np.where(np.abs(weights) > ROUNDING, weights, 0)


def sum_by_cluster(by_row: sparse.csc_array, cluster: Array) -> sparse.csc_array:
    """Sum a (rows, columns) matrix into one that is (clusters, columns)."""
    shape = (cluster.max() + 1, by_row.shape[1])
    entries = (by_row.data, cluster[by_row.indices], by_row.indptr)
    sums = sparse.csc_array(entries, shape=shape, copy=True)
    sums.sum_duplicates()
    return sums


def scale_columns(matrix: sparse.csc_array, factor: Array) -> sparse.csc_array:
    scaled = matrix.data * factor.repeat(np.diff(matrix.indptr))
    return sparse.csc_array((scaled, matrix.indices, matrix.indptr), shape=matrix.shape)


def as_sparse(matrix: Array) -> sparse.csc_array:
    """Store every entry unless nearly all are zero: that is far quicker than looking for zeros."""
    if np.count_nonzero(matrix) < DENSE_SHARE * matrix.size:
        return sparse.csc_array(matrix)
    rows, columns = matrix.shape
    index = np.int32 if matrix.size <= np.iinfo(np.int32).max else np.int64
    row = np.tile(np.arange(rows, dtype=index), columns)
    start = rows * np.arange(columns + 1, dtype=index)
    return sparse.csc_array((matrix.ravel("F"), row, start), shape=matrix.shape)


def cross_product(matrix: sparse.csc_array) -> Array:
    """Return M'M as a dense array."""
    if is_dense(matrix):
        dense = matrix.toarray()
        return dense.T @ dense
    return (matrix.T @ matrix).toarray()


def _product(matrix: sparse.csc_array, weights: Array) -> sparse.csc_array:
    if is_dense(matrix):
        return as_sparse((weights.T @ matrix.toarray().T).T)
    return matrix @ sparse.csc_array(weights)
