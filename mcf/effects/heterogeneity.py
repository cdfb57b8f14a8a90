"""How effects vary: along a curve, linearly in some columns, and by quantile of the predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

from mcf.config import as_names
from mcf.data import Array
from mcf.data.columns import as_numbers
from mcf.data.expansion import expand
from mcf.effects.aggregates import among_compliers
from mcf.effects.estimates import CANNOT, Estimates
from mcf.effects.groups import Column, exogenous, is_named
from mcf.effects.individual import individual_effects
from mcf.effects.inference import gather
from mcf.effects.labels import as_taken, target_labels
from mcf.effects.means import obstacle
from mcf.effects.population import Population
from mcf.effects.regression import regress_scores
from mcf.estimator import Target
from mcf.plots.estimates import Layout
from mcf.problems import check_share

POINTS = 40
EDGE = 0.025  # the share of rows at either end that a curve is not drawn over
MAX_TERMS = 500


def curve(population: Population, by: Column, targets: list[Target]) -> Estimates:
    """A cubic spline of the scores, with enough knots for its bias to be small beside its noise."""
    population.require_training("A smooth curve", instruments=True)
    column, study = exogenous(population, by), population.study
    z = population.on_scores(as_numbers(column, ", or leave out smooth=True"), np.nan)
    rows = np.isfinite(z) & np.any([study.scores.supported(target) for target in targets], axis=0)
    if len(np.unique(z[rows])) < 10 or not np.ptp(np.quantile(z[rows], [EDGE, 1 - EDGE])):
        raise ValueError(f"{column.name!r} has values too few for a curve. Leave out smooth=True.")
    first, last = np.quantile(z[rows], [EDGE, 1 - EDGE])
    points, basis = np.linspace(first, last, POINTS), _spline(z[rows])
    nearest = np.rint(np.interp(z[rows], points, np.arange(POINTS))).astype(int)
    shown = pd.to_datetime(points, unit="s") if column.dtype.kind == "M" else points
    by_name = str(column.name)

    def notes(target: Target) -> Array:
        supported = np.bincount(nearest, study.scores.supported(target)[rows], POINTS)
        thin = supported < np.bincount(nearest, minlength=POINTS) / 10
        return np.where(thin, f"{CANNOT}no common support", obstacle(study, target, rows))

    def estimator(targets: list[Target]) -> Estimates:
        design, at_points = basis(z), block_diag(*[basis(points)] * len(targets))
        # A spline term without rows is zero, and the points that rest on it get a note.
        blank = np.full(design.shape[1], "")
        parts = [regress_scores(study, t, rows, design)._replace(note=blank) for t in targets]
        labels = target_labels(study, targets, {"group": shown})
        found = gather(parts, "", pd.DataFrame(), Layout()).combine(at_points, labels)
        note, layout = np.concatenate([*map(notes, targets)]), Layout(by_name, curve=True)
        title, estimate = f"Effects along {by_name}", np.where(note == "", found.estimate, np.nan)
        return replace(found, title=title, estimate=estimate, note=note, layout=layout)

    return among_compliers(study, targets, estimator)


def _spline(z: Array) -> Callable[[Array], Array]:
    low, high = np.quantile(z, [EDGE / 5, 1 - EDGE / 5])
    inner = np.unique(np.quantile(z, np.linspace(0, 1, round(len(z) ** 0.2) + 1)[1:-1]))
    knots = np.concatenate([[low] * 4, inner[(low < inner) & (inner < high)], [high] * 4])

    def basis(values: Array) -> Array:
        inside = np.nan_to_num(values, nan=low).clip(low, high)
        return BSpline.design_matrix(inside, knots, 3).toarray()

    return basis


def projection(population: Population, columns: Any, targets: list[Target]) -> Estimates:
    population.require_training("projection")
    study, inside = population.study, population.in_scores
    terms = {"intercept": np.ones(len(population.frame))}
    for by in [columns] if isinstance(columns, pd.Series) else as_names(columns):
        column, unordered = exogenous(population, by), is_named(by, study.config.var_x_name_unord)
        added = expand(column, unordered, reference=True, most=MAX_TERMS)
        if added.keys() & terms.keys():
            raise ValueError(f"Two terms are named {column.name!r}. Use series.rename(...).")
        terms |= added
    values = population.on_scores(np.column_stack(list(terms.values())), 0)
    # A missing value adds its own term, and nothing to the line. Centring keeps dates solvable.
    centre = np.append(0, np.nanmean(values[inside, 1:], axis=0))
    parts = [regress_scores(study, t, inside, np.nan_to_num(values - centre)) for t in targets]
    labels, layout = target_labels(study, targets, {"term": [*terms]}), Layout(value="Coefficient")
    centred = gather(parts, "Best linear projection of the effects", labels, layout)
    shifts = [np.outer(np.eye(len(terms))[0], centre * (part.note == "")) for part in parts]
    found = centred.combine(np.eye(len(centred)) - block_diag(*shifts))
    return replace(centred, estimate=found.estimate, covariance=found.covariance)


def quantiles(population: Population, shares: Sequence[float], targets: list[Target]) -> Estimates:
    """A quantile's standard error is that of the predictions around it, which is cautious."""
    study, shares, found = population.study, np.atleast_1d(shares).tolist(), []
    for share in shares:
        check_share("Each quantile", share)
    for target in targets:
        table = individual_effects(population, target).assign(weight=population.weight)
        supported = population.counted & table.on_support.fillna(True).to_numpy(bool)
        if not supported.any():
            raise ValueError("No rows have common support, so there are no quantiles.")
        table = table[supported].sort_values("estimate")
        rank = ((table.weight.cumsum() - table.weight / 2) / table.weight.sum()).to_numpy()
        for share in shares:
            distance = np.abs(rank - share)
            variance = np.mean(table.se[distance <= distance.min() + 0.02] ** 2)
            found.append((np.interp(share, rank, table.estimate), variance, len(table)))
    estimate, variances, n = np.reshape(found, (-1, 3)).T
    labels = as_taken(study, target_labels(study, targets, {"quantile": shares}))
    title = "Quantiles of predicted effects (true effects spread more)"
    title += ", among compliers" * study.instrumented
    df, n, note = np.full(len(n), np.inf), n.astype(int), np.full(len(n), "")
    return Estimates(title, labels, estimate, np.diag(variances), df, n, note, Layout("Quantile"))
