"""Average effects on the treated: overall, by group, by time since the start, and by cell."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mcf.data import Array
from mcf.designs import Target
from mcf.effects import CANNOT, Estimates, dense_influence, gather, target_labels
from mcf.effects.aggregates import NOTABLE_LOSS
from mcf.effects.groups import Groups
from mcf.effects.inference import Influence, inflation
from mcf.effects.projections import project_terms
from mcf.effects.regression import UNIDENTIFIED, least_squares
from mcf.effects.sources import reciprocal
from mcf.estimator import require_memory
from mcf.panel.comparisons import ALONE, Sides, totals
from mcf.panel.layout import Panel
from mcf.panel.study import PanelStudy
from mcf.plots.estimates import Layout
from mcf.problems import SupportWarning, listing, warn

TITLE = "Average effects on the treated"
BYTES_AN_ENTRY = 200  # of a table of units by estimates, with all the tables that follow from it

Counts = Callable[[int], Array]  # from a cohort's start to `Sides.of`'s counts


def treated_times(study: PanelStudy) -> Counts:
    """A single estimate, of all cells from each cohort's start on."""
    return lambda start: study.panel.periods(start)[:, None] >= 0


def sides_of(study: PanelStudy, outcome: int, counts: Counts, member: Array | None = None) -> Sides:
    """Summed over the cohorts. Units are compared within the groups of `member`."""
    panel = study.panel
    member = np.zeros(len(panel), int) if member is None else member
    estimates = counts(panel.cohorts[0]).shape[1] * (member.max() + 1)
    needed = BYTES_AN_ENTRY * estimates * max(len(panel), estimates)
    require_memory(needed, f"A table of {estimates:,} estimates", "Merge groups or times.")
    by_cohort = (
        Sides.of(cells, panel, study.trends, outcome, counts(cells.start))
        for cells in study.cells(member)
    )
    return reduce(Sides.plus, by_cohort)


def difference_of_sides(sides: Sides, panel: Panel, outcome: int) -> Influence:
    """θ = Σ treated weight × change / Σ treated weight, as the comparisons' changes average zero.

    The treated units' influence is their deviation from θ, and so includes that of the cohorts'
    shares. The comparisons' influence is their own change.
    """
    per_total = reciprocal(sides.treated.sum(axis=0))
    estimate = sides.treated_sum.sum(axis=0) * per_total
    hat = totals(sides.treated, panel.cluster) * per_total
    of_treated = (sides.treated_sum - estimate * sides.treated) * inflation(hat)
    by_unit = (of_treated - sides.others_noise) * per_total
    leverage = np.hypot(sides.treated, sides.others)

    note = np.full(len(estimate), "", object)
    note[hat.max(axis=0) > ALONE] = f"{CANNOT}its treated are a single unit or cluster"
    note[per_total == 0] = f"{CANNOT}no treated unit has comparison units"
    return _influence(estimate, by_unit, leverage, panel, outcome)._replace(
        n=np.count_nonzero(sides.treated, axis=0),
        note=note,
        correction=sides.correction.sum(axis=0) * per_total,
    )


def _influence(
    estimate: Array, by_unit: Array, leverage: Array, panel: Panel, outcome: int
) -> Influence:
    """From corrected influences. Only an outcome that seldom changes gets the added events."""
    influence = dense_influence(estimate, by_unit, leverage, panel.cluster, is_corrected=True)
    steps = np.diff(panel.outcome[outcome])
    if np.count_nonzero(steps == 0) > np.count_nonzero(np.abs(steps) > 0):
        return influence
    return influence._replace(
        noise=influence.noise._replace(unseen=sparse.csc_array(by_unit.shape))
    )


def cell_means(
    study: PanelStudy, targets: list[Target], counts: Counts, rows: Any, title: str
) -> Estimates:
    """For each target, the mean effects of the cells that `counts` picks; `rows` labels them."""
    outcomes = [target.outcome for target in targets]
    parts = [difference_of_sides(sides_of(study, j, counts), study.panel, j) for j in outcomes]
    return gather(parts, title, target_labels(study.design, targets, rows), Layout())


def average(study: PanelStudy, targets: list[Target]) -> Estimates:
    """The mean over all treated rows."""
    return cell_means(study, targets, treated_times(study), None, TITLE)


def warn_of_lost_rows(study: PanelStudy) -> None:
    share = 1 - study.treated_rows.on_support.mean()
    if share > NOTABLE_LOSS:
        warn(
            f"{share:.0%} of the treated rows have no comparison units like them and are left "
            "out, so the estimates are for the rest.",
            SupportWarning,
        )


def group_effects(study: PanelStudy, groups: Groups, targets: list[Target]) -> Estimates:
    """Each group's treated units are compared with untreated ones of the same group."""
    parts = []
    for target in targets:
        sides = sides_of(study, target.outcome, treated_times(study), groups.member)
        by_group = sides.by_group(groups.member, len(groups))
        parts.append(difference_of_sides(by_group, study.panel, target.outcome))
    _warn_of_lonely_groups(study, groups, by_group.treated.sum(axis=0))
    labels = target_labels(study.design, targets, groups.labels)
    return gather(parts, f"{TITLE} by {groups.name}", labels, Layout(groups.name))


def _warn_of_lonely_groups(study: PanelStudy, groups: Groups, counted: Array) -> None:
    """`counted` is each group's treated weight that has comparisons within the group."""
    rows = study.treated_rows
    weight = study.panel.weight[rows.unit] * rows.on_support
    wanted = np.bincount(groups.member[rows.unit], weight, len(groups))
    is_lonely = (counted > 0) & (counted < (1 - NOTABLE_LOSS) * wanted)
    if is_lonely.any():
        warn(
            f"In the groups {listing(groups.labels.group[is_lonely])} of {groups.name}, many "
            "treated rows have no comparison units within the group, and are left out. Those are "
            "mostly late periods, so the groups' effects may differ for that reason alone.",
            SupportWarning,
        )


def cohort_effects(study: PanelStudy, targets: list[Target], by_time: bool) -> Estimates:
    """Each cell that has rows and comparisons; or each cohort's mean over its treated times."""
    panel = study.panel
    labels = pd.Series(panel.times.labels, dtype=object).to_numpy()
    if not by_time:
        is_treated = treated_times(study)
        return cell_means(
            study,
            targets,
            lambda start: is_treated(start) & (panel.cohorts == start),
            {"cohort": labels[panel.cohorts]},
            f"{TITLE}, by cohort",
        )
    cohort, time = study.filled_cells.T
    times = np.arange(len(panel.times))[:, None]
    return cell_means(
        study,
        targets,
        lambda start: (times == time) & (cohort == start),
        {"cohort": labels[cohort], "time": labels[time]},
        f"{TITLE}, by cohort and time",
    )


def projection(study: PanelStudy, terms: dict[str, Array], targets: list[Target]) -> Estimates:
    """Regress the treated's changes on the terms, less what their cell's comparisons predict."""
    values = np.column_stack(list(terms.values()))
    regress = partial(_regress, study)
    return project_terms(study.design, targets, list(terms), values, slice(None), regress)


def _regress(study: PanelStudy, target: Target, regressors: Array) -> Influence:
    panel = study.panel
    outcome = target.outcome
    path = panel.outcome[outcome] - study.trends.path[outcome] - study.trends.remainder[outcome]
    weight, total = np.zeros((2, len(panel)))
    # The comparisons' influence on Σ weight × regressors × change among the treated, and its scale
    pull, leverage = np.zeros((2, *regressors.shape))
    for cells in study.cells(np.zeros(len(panel), int)):
        changes = cells.changes(path)
        for time in cells.start + np.flatnonzero(cells.treated[:, cells.start :].any(axis=0)):
            treated = cells.treated[:, time]
            others = least_squares(
                changes[:, time], regressors, cells.others[:, time], panel.cluster
            )
            weight += treated
            total += treated * (changes[:, time] - regressors @ others.coefficients)
            gram = (regressors.T * treated) @ regressors
            pull += others.influence @ gram
            leverage += others.sensitivity @ gram

    fit = least_squares(total * reciprocal(weight), regressors, weight, panel.cluster)
    inverse_gram = (fit.sensitivity.T * reciprocal(weight)) @ fit.sensitivity
    by_unit = fit.influence - pull @ inverse_gram
    leverage = np.hypot(fit.sensitivity, leverage @ inverse_gram)
    return _influence(fit.coefficients, by_unit, leverage, panel, outcome)._replace(
        n=np.full(regressors.shape[1], np.count_nonzero(weight)),
        note=np.where(fit.identified, "", UNIDENTIFIED),
    )
