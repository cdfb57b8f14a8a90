"""Effects along one column, as a smooth curve through the doubly robust scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

from mcf.data import Array, Sample, starts
from mcf.data.columns import as_numbers
from mcf.designs import Target
from mcf.effects.aggregates import as_effects
from mcf.effects.estimates import CANNOT, Estimates
from mcf.effects.events import df_with_events
from mcf.effects.groups import Column, exogenous
from mcf.effects.inference import Influence, gather
from mcf.effects.labels import target_labels
from mcf.effects.noise import as_sparse, cross_product, degrees_of_freedom
from mcf.effects.obstacles import obstacle
from mcf.effects.population import Population
from mcf.effects.regression import least_squares, regress_scores
from mcf.plots.estimates import Layout

POINTS = 40  # evenly spaced, at which the curve is reported
FEWEST_VALUES = 10  # different values that the column must have
EDGE = 0.025  # the share of rows at either end that a curve is not drawn over
EDGE_CLUSTERS = 3  # nor is it drawn where only so many clusters reach,
LARGEST_EDGE = 0.1  # unless they are more than this share of all
SPLINE_EDGE = 0.005  # the share at either end that is moved to the outer knot, to tame outliers
DEGREE = 3  # a cubic spline
# n rows get n^(1/5) pieces. That is more than the n^(1/9) which is best for a cubic spline's
# squared error, so that the bias is small beside the noise and the intervals cover.
PIECES_EXPONENT = 0.2
ROWS_PER_SUPPORTED = 10  # of the rows nearest to a point, one in so many must have common support
# With clusters, a spline is simplified until each point has this many degrees of freedom, or this
# share of those of a plain mean. With fewer than 3, a t ratio has no variance, and bands explode.
WANTED_DF = 3
WANTED_SHARE_OF_DF = 0.5
POINTS_AT_ONCE = 10  # whose degrees of freedom are worked out together, which bounds the memory


class Spline(NamedTuple):
    """Polynomials of some degree, joined smoothly at the knots."""

    knots: Array  # with the outer two repeated, as B-splines need
    degree: int

    def basis(self, z: Array) -> Array:
        """Return the (values, terms) B-splines, which stay constant beyond the outer knots."""
        # Missing values have no weight in the regression, but must be numbers.
        inside = np.nan_to_num(z, nan=self.knots[0]).clip(self.knots[0], self.knots[-1])
        return BSpline.design_matrix(inside, self.knots, self.degree).toarray()


def curve(population: Population, by: Column, targets: list[Target]) -> Estimates:
    """Regress each target's scores on a spline in the column `by`, and read it at even points."""
    population.require_training("A smooth curve")
    study = population.study
    scores = study.scores
    column = exogenous(population, by)
    name = str(column.name)
    z = population.on_scores(as_numbers(column, ", or leave out smooth=True"), np.nan)
    supported = np.any([scores.supported(target) for target in targets], axis=0)
    rows = np.isfinite(z) & supported

    points = _points(z[rows], scores.sample.cluster[rows])
    if points is None:
        raise ValueError(f"{column.name!r} has values too few for a curve. Leave out smooth=True.")
    shown = pd.to_datetime(points, unit="s") if column.dtype.kind == "M" else points
    spline = _affordable_spline(z[rows], scores.sample.take(rows), points)
    basis = spline.basis(z)

    def notes(target: Target) -> Array:
        unsupported = _lacks_support(points, z[rows], scores.supported(target)[rows])
        return np.where(unsupported, f"{CANNOT}no common support", obstacle(scores, target, rows))

    def estimator(targets: list[Target]) -> Estimates:
        splines = [regress_scores(scores, target, rows, basis) for target in targets]
        labels = target_labels(study.design, targets, {"group": shown})
        curves = _evaluate(splines, spline.basis(points), labels)
        note = np.concatenate([notes(target) for target in targets])
        return replace(
            curves,
            title=f"Effects along {name}",
            estimate=np.where(note == "", curves.estimate, np.nan),
            note=note,
            layout=Layout(group=name, curve=True),
        )

    return as_effects(study.design, targets, estimator)


def _points(z: Array, cluster: Array) -> Array | None:
    """Return even points across the bulk of `z`, or None if it varies too little for a curve."""
    if len(np.unique(z)) < FEWEST_VALUES:
        return None
    first, last = np.quantile(z, [EDGE, 1 - EDGE])
    inner_first, inner_last = np.clip(_reach_of_clusters(z, cluster), first, last)
    if len(starts(cluster)) < len(z) and inner_first < inner_last:
        return np.linspace(inner_first, inner_last, POINTS)
    return np.linspace(first, last, POINTS) if first < last else None


def _reach_of_clusters(z: Array, cluster: Array) -> tuple[float, float]:
    """Return the range of `z` that is left without the few clusters that reach furthest."""
    first_rows = starts(cluster)
    outer = min(EDGE_CLUSTERS, int(LARGEST_EDGE * len(first_rows)))
    lowest = np.sort(np.minimum.reduceat(z, first_rows))
    highest = np.sort(np.maximum.reduceat(z, first_rows))
    return lowest[outer], highest[-1 - outer]


def _affordable_spline(z: Array, sample: Sample, points: Array) -> Spline:
    """Return the most flexible spline whose every point rests on enough clusters.

    Along a column that is constant within clusters, a piece of the spline may rest on one or two.
    So pieces are taken away, and then degrees, down to a straight line. No outcome has a say.
    """
    most_pieces = round(len(z) ** PIECES_EXPONENT)
    if sample.clusters == len(sample):
        return _spline(z, most_pieces, DEGREE)

    of_mean = degrees_of_freedom(as_sparse(sample.weight[:, None]), sample.cluster)[0]
    wanted = min(WANTED_DF, WANTED_SHARE_OF_DF * of_mean)
    shapes = [(pieces, DEGREE) for pieces in range(most_pieces, 0, -1)]
    shapes += [(1, degree) for degree in range(DEGREE - 1, 1, -1)]
    for pieces, degree in shapes:
        spline = _spline(z, pieces, degree)
        sensitivity = least_squares(z, spline.basis(z), sample.weight).sensitivity
        if _df_at_points(sensitivity, spline.basis(points), sample.cluster).min() >= wanted:
            return spline
    return _spline(z, pieces=1, degree=1)


def _spline(z: Array, pieces: int, degree: int) -> Spline:
    """Return the spline with knots at even quantiles of `z`."""
    low, high = np.quantile(z, [SPLINE_EDGE, 1 - SPLINE_EDGE])
    shares = np.linspace(0, 1, pieces + 1)[1:-1]
    inner = np.unique(np.quantile(z, shares))
    inner = inner[(low < inner) & (inner < high)]
    knots = np.concatenate([np.full(degree + 1, low), inner, np.full(degree + 1, high)])
    return Spline(knots=knots, degree=degree)


def _evaluate(splines: list[Influence], basis: Array, labels: pd.DataFrame) -> Estimates:
    """Turn each spline's coefficients into its values, given the (points, terms) basis."""
    # A term without rows is zero. Its note would spread to every point that it touches, so the
    # notes are dropped here, and the caller judges each point by its own support.
    blank = np.full(basis.shape[1], "")
    parts = [spline._replace(note=blank) for spline in splines]
    coefficients = gather(parts, title="", labels=pd.DataFrame(), layout=Layout())
    curves = coefficients.combine(block_diag(*[basis for _ in splines]), labels)
    cluster = splines[0].noise.cluster
    if cluster[-1] + 1 == len(cluster):
        return curves

    # Neighbouring terms rest on the same few clusters, in ways that `combine` only approximates.
    df = []
    added = []
    for spline in splines:
        df.append(_df_at_points(spline.noise.loading, basis, cluster))
        added.append((basis @ cross_product(spline.noise.unseen) * basis).sum(axis=1))
    return replace(curves, df=df_with_events(np.hstack(df), np.hstack(added), curves.se**2))


def _df_at_points(loading: sparse.csc_array | Array, basis: Array, cluster: Array) -> Array:
    """Return each point's degrees of freedom, from the (rows, terms) loadings of the terms."""
    blocks = np.array_split(basis, range(POINTS_AT_ONCE, len(basis), POINTS_AT_ONCE))
    return np.hstack([degrees_of_freedom(as_sparse(loading @ each.T), cluster) for each in blocks])


def _lacks_support(points: Array, z: Array, supported: Array) -> Array:
    """Mark the points at which too few of the nearest rows have common support."""
    position = np.interp(z, points, np.arange(len(points)))
    nearest = np.rint(position).astype(int)
    rows = np.bincount(nearest, minlength=len(points))
    supported_rows = np.bincount(nearest[supported], minlength=len(points))
    return ROWS_PER_SUPPORTED * supported_rows < rows
