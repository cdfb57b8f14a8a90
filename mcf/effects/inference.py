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
from mcf.effects.events import df_with_events, unseen_in_tails, unseen_of_size
from mcf.effects.noise import (
    Noise,
    as_sparse,
    cross_product,
    degrees_of_freedom,
    scale_columns,
    sources_of,
    sum_by_cluster,
    unseen_covariance,
)
from mcf.effects.sources import reciprocal
from mcf.plots.estimates import Layout

LARGEST_HAT = 0.99  # keeps the correction finite for a cluster that alone decides its fitted value
# The bias that is left after a correction is taken to be of about this share of it, in either
# direction. Set by simulation on the rough designs.
DOUBT = 0.4


class Influence(NamedTuple):
    """Estimates, each of whose errors is about the sum of a column of `by_cluster`.

    `estimate`, `df`, `n` and `note` are as in `Estimates`, with an entry for each estimate.
    """

    estimate: Array
    by_cluster: sparse.csc_array  # (clusters, estimates), corrected by `inflation`
    df: Array
    n: Array
    note: Array
    noise: Noise
    correction: Array | float = 0.0  # what removing the centering's remainder added to each


def by_cluster(values: Array, cluster: Array, column: Array, shape: tuple) -> sparse.csc_array:
    """Sum `values` into a (clusters, columns) matrix, given each value's cluster and column."""
    return sparse.csc_array((values, (cluster, column)), shape=shape)


def inflation(hat: Array) -> Array:
    """Return 1 / √(1 − h), by which Bell and McCaffrey's CR2 multiplies a cluster's residuals.

    A cluster pulls the estimate towards itself by its hat value h, so that they understate its
    noise. In a mean, h is its share of the weight, and G equal clusters give the usual G / (G − 1).
    """
    return 1 / np.sqrt(1 - hat.clip(0, LARGEST_HAT))


def dense_influence(
    estimate: Array, by_row: Array, leverage: Array, cluster: Array, is_corrected: bool = False
) -> Influence:
    """Sum the rows' influences `by_row`, which is (rows, estimates), within each cluster.

    `leverage` is each row's weight in the estimates: (rows, estimates) too, or (rows,) if they
    share it. Rows without any leverage are not counted in `n`. The influences get their
    `inflation` here, unless they are corrected already.
    """
    rows, count = by_row.shape
    leverage = np.abs(leverage.reshape(rows, -1))
    share = leverage * reciprocal(leverage.sum(axis=0))
    hat = sum_by_cluster(as_sparse(share), cluster).toarray()
    corrected = by_row if is_corrected else by_row * inflation(hat)[cluster]
    sums = sum_by_cluster(as_sparse(corrected), cluster)

    size = np.sqrt(sums.power(2).sum(axis=0)) * reciprocal(np.linalg.norm(share, axis=0))
    noise = Noise(
        loading=scale_columns(as_sparse(np.broadcast_to(share, by_row.shape)), size),
        unseen=as_sparse(unseen_in_tails(by_row)),
        cluster=cluster,
        response=None,
    )
    return Influence(
        estimate=estimate,
        by_cluster=sums,
        df=np.full(count, degrees_of_freedom(as_sparse(share), cluster)),
        n=np.full(count, np.count_nonzero(leverage.any(axis=1))),
        note=np.full(count, ""),
        noise=noise,
    )


def column_means(
    values: Array, weight: Array, cluster: Array, event_size: Array | None = None
) -> Influence:
    """Estimate the weighted mean of each column of `values`, which is (rows, columns).

    Values that are differences of scores should come with the rows' `event_sizes`. They cannot
    show by themselves what an event would weigh in an arm that had none.
    """
    share = weight / weight.sum()
    mean = share @ values
    by_row = share[:, None] * (values - mean)
    means = dense_influence(mean, by_row, leverage=share, cluster=cluster)
    if event_size is None or not event_size.any():
        return means
    unseen = unseen_of_size((share * event_size)[:, None] * (values != 0))
    return means._replace(noise=means.noise._replace(unseen=as_sparse(unseen)))


def gather(parts: list[Influence], title: str, labels: pd.DataFrame, layout: Layout) -> Estimates:
    """Join estimates that rest on the same rows, and work out their covariance.

    An estimate with a note becomes NaN, and has no covariance with others.
    """
    estimate = np.concatenate([part.estimate for part in parts])
    note = np.concatenate([part.note for part in parts])
    noises = [part.noise for part in parts]
    estimable = note == ""

    unseen = unseen_covariance(noises)
    covariance = cross_product(sparse.hstack([part.by_cluster for part in parts], format="csc"))
    corrections = [np.broadcast_to(part.correction, part.n.shape) for part in parts]
    doubt = DOUBT * np.concatenate(corrections)
    covariance += unseen + np.outer(doubt, doubt)
    covariance *= np.outer(estimable, estimable)

    design_df = np.concatenate([part.df for part in parts])
    df = df_with_events(design_df, unseen.diagonal(), covariance.diagonal())
    return Estimates(
        title=title,
        labels=labels,
        estimate=np.where(estimable, estimate, np.nan),
        covariance=covariance,
        df=df,
        n=np.concatenate([part.n for part in parts]),
        note=note,
        layout=layout,
        sources=sources_of(noises, np.sqrt(covariance.diagonal()), df),
    )
