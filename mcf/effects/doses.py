"""The mean outcome along a dose, overall and by group."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from mcf.centering.support import DEFAULT_FLOOR
from mcf.data import Array
from mcf.designs import DoseDesign
from mcf.designs.curves import mean_curve
from mcf.designs.slopes import DOSE
from mcf.effects.estimates import CANNOT, Estimates
from mcf.effects.groups import Groups
from mcf.effects.inference import Influence, dense_influence, gather
from mcf.effects.population import Population
from mcf.estimator import Study, require_memory
from mcf.plots.estimates import Layout

MOST_DOSES = 30  # at which a curve is given, unless the caller names them
EDGE = 0.025  # the share of the rows at either end that it then leaves out
FEWEST_ROWS = 30  # of a group
MOST_UNSUPPORTED = 0.5  # the share of a group that may lack counterparts at a dose
NO_SUPPORT = f"{CANNOT}most of these rows hardly ever get such a dose"


def dose_design(study: Study) -> DoseDesign:
    assert isinstance(study.design, DoseDesign)
    return study.design


def usual_doses(study: Study) -> Array:
    """Round doses across the bulk of the rows, or all doses if there are few."""
    dose = dose_design(study).dose
    if not study.has_rows:
        return dose.knots
    doses = study.scores.sample.columns[DOSE]
    low, high = np.quantile(doses, [EDGE, 1 - EDGE])
    if low == high:  # Nearly all rows have one dose.
        return dose.knots
    if np.isin(doses, dose.knots).mean() > 1 - EDGE:
        return dose.knots[(dose.knots >= low) & (dose.knots <= high)]
    least_step = (high - low) / MOST_DOSES
    steps = 10.0 ** np.floor(np.log10(least_step)) * np.array([1, 2, 5, 10])
    step = steps[steps >= least_step][0]
    ticks = (step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)).round(12) + 0
    return np.union1d(ticks, dose.knots[: int(dose.has_mass)])


def dose_response(
    population: Population, groups: Groups, doses: Any, outcome: Hashable
) -> Estimates:
    """Each group's mean outcome if all its rows got each dose."""
    population.require_training("A mean along the dose")
    study = population.study
    design = dose_design(study)
    values = usual_doses(study) if doses is None else design.dose.checked(doses)
    outcomes = study.outcomes(outcome)
    count = len(outcomes) * len(groups) * len(values)
    remedy = "Pass fewer doses, or outcome=, or merge groups."
    require_memory(80 * count * len(study.position), f"{count:,} points of curves", remedy)

    member = population.on_scores(groups.member, -1)
    curves = [_curves(study, j, member, len(groups), values) for j in outcomes]
    parts, doubts = zip(*(each for of_outcome in curves for each in of_outcome), strict=True)
    labels = pd.DataFrame({"outcome": [design.outcomes[j] for j in outcomes]})
    if groups.name:
        labels = labels.merge(groups.labels, how="cross")
    labels = labels.merge(pd.DataFrame({"dose": values}), how="cross")

    title = design.recording.title(f"Mean outcome at each dose of {design.dose.name}")
    if groups.name:
        title += f", by {groups.name}"
    layout = Layout(str(design.dose.name), curve=True, value="Mean", zero=False, along="dose")
    means = gather(list(parts), title, labels, layout)
    estimable = np.outer(means.note == "", means.note == "")
    return replace(means, covariance=means.covariance + block_diag(*doubts) * estimable)


def _curves(
    study: Study, outcome: int, member: Array, groups: int, doses: Array
) -> list[tuple[Influence, Array]]:
    """For each group, its curve and what smoothing may have missed of it."""
    design = dose_design(study)
    scores, curves, residual = design.scored_curves(study.scores, outcome, study.absorbed_cells)
    sample = scores.sample
    parts = []
    for group in range(groups):
        rows = np.flatnonzero(member == group)
        own = sample.columns[DOSE][rows]
        estimate = np.zeros(len(doses))
        doubt = np.zeros((len(doses), len(doses)))
        influence, leverage = np.zeros((2, len(sample), len(doses)))
        if len(rows) < FEWEST_ROWS or not np.ptp(own):
            note = np.full(len(doses), f"{CANNOT}too few rows with different doses")
        else:
            curve = mean_curve(scores, outcome, curves, residual, rows, doses)
            estimate = curve.estimate
            doubt = curve.doubt
            influence[rows] = curve.influence
            leverage[rows] = curve.leverage
            is_beyond = (doses < own.min()) | (doses > own.max())
            lacks = (curve.unsupported > MOST_UNSUPPORTED) & (study.config.cs_type != "off")
            note = np.where(is_beyond | lacks, NO_SUPPORT, "")
        part = dense_influence(estimate, influence, leverage, sample.cluster)
        parts.append((part._replace(note=note, n=np.full(len(doses), len(rows))), doubt))
    return parts


def dose_effects(
    population: Population, groups: Groups, treatment: Any, control: Any, outcome: Hashable
) -> Estimates:
    """Each group's effect of one dose, or of several, against another."""
    design = dose_design(population.study)
    doses = np.append(control, treatment)
    means = dose_response(population, groups, [control, *np.atleast_1d(treatment)], outcome)
    by_dose = np.arange(len(means)).reshape(-1, len(doses))
    rows = by_dose[:, 1:].ravel()
    controls = by_dose[:, 0].repeat(len(doses) - 1)
    labels = means.labels.iloc[rows].reset_index(drop=True)
    labels.insert(1, "treatment", np.resize(doses[1:], len(rows)))
    labels.insert(2, "control", control)
    identity = np.eye(len(means))
    effects = means.combine(identity[rows] - identity[controls], labels.drop(columns="dose"))
    title = design.recording.title(f"Average effects of {design.dose.name}")
    return replace(
        effects,
        title=f"{title}, by {groups.name}" if groups.name else title,
        note=np.where(means.note[rows] != "", means.note[rows], means.note[controls]),
        layout=Layout(groups.name),
    )


def has_counterparts(population: Population, doses: Array) -> Array:
    """(rows, doses): whether rows like each one get each dose often enough."""
    study = population.study
    design = dose_design(study)
    distribution = population.predictions.propensity
    assert distribution is not None
    floor = 0 if study.config.cs_type == "off" else DEFAULT_FLOOR
    relative = distribution / design.shares @ design.dose.memberships(doses).T
    return (relative >= floor) & ~population.far_outside[:, None]


def support_by_dose(population: Population, doses: Array) -> pd.DataFrame:
    """For each dose, the rows that have counterparts there, and the rest."""
    on_support = has_counterparts(population, doses)[population.counted].sum(axis=0)
    off_support = population.counted.sum() - on_support
    return pd.DataFrame({"dose": doses, "on_support": on_support, "off_support": off_support})
