"""How effects vary: along a curve, linearly in some columns, and by quantile of the predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

from mcf.config import as_names, check_share
from mcf.data.columns import as_numbers
from mcf.data.expansion import expand
from mcf.data.grid import Array
from mcf.effects.aggregates import among_compliers, effect_labels, target_labels
from mcf.effects.estimates import Estimates
from mcf.effects.groups import Column, exogenous
from mcf.effects.individual import individual_effects
from mcf.effects.inference import gather
from mcf.effects.means import CANNOT, obstacle
from mcf.effects.population import Population
from mcf.effects.regression import Design, regress_scores
from mcf.estimator.scores import Target
from mcf.plots.estimates import Layout

POINTS = 40
EDGE = 0.025  # the share of rows at either end that a curve is not drawn over
MAX_TERMS = 500


def curve(population: Population, by: Column, targets: list[Target]) -> Estimates:
    """A cubic spline of the scores, with enough knots for its bias to be small beside its noise."""
    population.require_training("A smooth curve")
    column, study = exogenous(population, by), population.study
    z = population.on_scores(as_numbers(column, ", or leave out smooth=True"), np.nan)
    rows = np.isfinite(z) & np.any([study.scores.supported(target) for target in targets], axis=0)
    if len(np.unique(z[rows])) < 10 or not np.ptp(np.quantile(z[rows], [EDGE, 1 - EDGE])):
        raise ValueError(f"{column.name!r} has values too few for a curve. Leave out smooth=True.")
    first, last = np.quantile(z[rows], [EDGE, 1 - EDGE])
    points, basis = np.linspace(first, last, POINTS), _spline(z[rows])
    nearest = np.rint(np.interp(z[rows], points, np.arange(POINTS))).astype(int)
    shown = pd.to_datetime(points, unit="s") if column.dtype.kind == "M" else points

    def notes(target: Target) -> Array:
        supported = np.bincount(nearest, study.scores.supported(target)[rows], POINTS)
        thin = supported < np.bincount(nearest, minlength=POINTS) / 10
        return np.where(thin, f"{CANNOT}no common support", obstacle(study, target, rows))

    def estimator(targets: list[Target]) -> Estimates:
        design = Design(rows, basis(z))
        terms = pd.DataFrame({"term": range(design.columns.shape[1])})
        # A spline term without rows is zero, and the points that rest on it get a note.
        parts = [
            regress_scores(study, target, design)._replace(note=np.full(len(terms), ""))
            for target in targets
        ]
        found = gather(parts, "", target_labels(study, targets, terms)).combine(
            block_diag(*[basis(points)] * len(targets)),
            target_labels(study, targets, pd.DataFrame({"group": shown})),
        )
        note = np.concatenate([*map(notes, targets)])
        return replace(
            found,
            title=f"Effects along {column.name}",
            estimate=np.where(note == "", found.estimate, np.nan),
            note=note,
            layout=Layout(str(column.name), curve=True),
        )

    return among_compliers(study, targets, estimator)


def _spline(z: Array) -> Callable[[Array], Array]:
    low, high = np.quantile(z, [EDGE / 5, 1 - EDGE / 5])
    inner = np.unique(np.quantile(z, np.linspace(0, 1, round(len(z) ** 0.2) + 1)[1:-1]))
    knots = np.concatenate([[low] * 4, inner[(low < inner) & (inner < high)], [high] * 4])

    def basis(values: Array) -> Array:
        inside = np.nan_to_num(values, nan=low).clip(low, high)
        return BSpline.design_matrix(inside, knots, 3).toarray()

    return basis


def projection(
    population: Population, columns: Sequence[Column], targets: list[Target]
) -> Estimates:
    population.require_training("projection")
    study = population.study
    study.refuse_instrument("projection")
    terms = {"intercept": np.ones(len(population.frame))}
    for by in [columns] if isinstance(columns, pd.Series) else as_names(columns):
        column = exogenous(population, by)
        unordered = not isinstance(by, pd.Series) and by in study.config.var_x_name_unord
        added = expand(column, unordered, reference=True, most=MAX_TERMS)
        if added.keys() & terms.keys():
            raise ValueError(
                f"Two terms are named {column.name!r}. Rename one: series.rename(...)."
            )
        terms |= added
    values = population.on_scores(np.column_stack(list(terms.values())), 0)
    # A missing value adds its own term, and nothing to the line. Centring keeps dates solvable.
    inside = population.in_scores
    centre = np.append(0, np.nanmean(values[inside, 1:], axis=0))
    design = Design(inside, np.nan_to_num(values - centre))
    parts = [regress_scores(study, target, design) for target in targets]
    labels = target_labels(study, targets, pd.DataFrame({"term": list(terms)}))
    centred = gather(
        parts, "Best linear projection of the effects", labels, Layout(value="Coefficient")
    )
    uncentre = np.eye(len(centred))
    for first in range(0, len(centred), len(terms)):
        uncentre[first, first : first + len(terms)] -= centre * (
            centred.note[first : first + len(terms)] == ""
        )
    found = centred.combine(uncentre)
    return replace(centred, estimate=found.estimate, covariance=found.covariance)


def quantiles(population: Population, shares: Sequence[float], targets: list[Target]) -> Estimates:
    """A quantile's standard error is that of the predictions around it, which is cautious."""
    shares = np.atleast_1d(shares).tolist()
    for share in shares:
        check_share("Each quantile", share)
    estimate, se, n = [], [], []
    for target in targets:
        table = individual_effects(population, target).assign(weight=population.weight)
        table = table[
            population.counted & table.on_support.fillna(True).to_numpy(bool)
        ].sort_values("estimate")
        if table.empty:
            raise ValueError("No rows have common support, so there are no quantiles.")
        rank = ((table.weight.cumsum() - table.weight / 2) / table.weight.sum()).to_numpy()
        for share in shares:
            distance = np.abs(rank - share)
            estimate.append(np.interp(share, rank, table.estimate))
            se.append(np.sqrt(np.mean(table.se[distance <= distance.min() + 0.02] ** 2)))
            n.append(len(table))
    labels = effect_labels(population.study, targets).merge(
        pd.DataFrame({"quantile": shares}), how="cross"
    )
    title = "Quantiles of predicted effects (true effects spread more)"
    title += ", among compliers" * (population.study.schema.treatment is not None)
    df, note = np.full(len(n), np.inf), np.full(len(n), "")
    return Estimates(
        title,
        labels,
        np.array(estimate),
        np.diag(np.square(se)),
        df,
        np.array(n),
        note,
        Layout("Quantile"),
    )
