"""Individual effects in a panel: of its treated rows, and of new units at some period."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.columns import number_columns
from mcf.data.identity import NEW
from mcf.designs import Target
from mcf.effects.individual import effect_table
from mcf.effects.labels import label_of
from mcf.effects.predictions import Predictions
from mcf.panel.averages import average
from mcf.panel.stacking import PERIOD, with_timing
from mcf.panel.study import PanelStudy
from mcf.problems import NotApplicable, listing


class RowEffects(NamedTuple):
    estimate: Array
    se: Array


def treated_effects(study: PanelStudy, target: Target, level: float) -> pd.DataFrame:
    """A row for each treated row of the panel, by its position in the frame."""
    rows = study.treated_rows
    effects = _of_treated_rows(study, target)
    estimate = effects.estimate + _shift(study, target)
    table = effect_table(
        study.design,
        label_of(study.design, target),
        estimate,
        effects.se,
        rows.on_support,
        level,
    )
    table.insert(0, study.period_name, rows.period)
    return table.set_axis(rows.position)


def new_effects(
    study: PanelStudy, frame: pd.DataFrame, target: Target, level: float
) -> pd.DataFrame:
    """Each new row's effect in its `period`, averaged over the cohorts that are seen so long."""
    estimate, se = np.zeros((2, len(frame)))
    for share, timed in in_each_cohort(study, frame):
        effects = _predict(study, timed, np.full(len(frame), NEW), target)
        estimate += share * effects.estimate
        se += share * effects.se  # the cohorts' errors all but move as one
    inside = ~study.stacked.schema.far_outside(timed)
    table = effect_table(
        study.design,
        label_of(study.design, target),
        estimate + _shift(study, target),
        se,
        inside,
        level,
    )
    table.insert(0, study.period_name, timed[PERIOD].to_numpy(int))
    return table


def in_each_cohort(study: PanelStudy, frame: pd.DataFrame) -> Iterator[tuple[Array, pd.DataFrame]]:
    """Each cohort's share of the treated in the new rows' periods, and the rows with its timing."""
    rows = study.treated_rows
    weight = pd.Series(study.panel.weight[rows.unit] * rows.on_support)
    by_cohort = weight.groupby([rows.period, rows.start]).sum().unstack(fill_value=0)
    by_cohort = by_cohort[by_cohort.sum(axis=1) > 0]
    if study.period_name not in frame:
        raise NotApplicable(
            "These rows are not the panel that trained the model. To predict new units, give "
            f"their features and a column {study.period_name!r}, the time since the start."
        )
    period = number_columns(frame, [study.period_name], "time since the start")[:, 0]
    if not np.isin(period, by_cohort.index).all():
        raise ValueError(f"The panel has effects in the periods {listing(by_cohort.index)} only.")

    shares = by_cohort.div(by_cohort.sum(axis=1), axis=0).loc[period.astype(int)]
    for start, share in shares.loc[:, shares.any()].items():
        tick = study.panel.times.ticks[start]
        yield share.to_numpy(), with_timing(frame, tick + period, tick)


def treated_frame(study: PanelStudy) -> pd.DataFrame:
    """The treated rows' features and timing."""
    rows = study.treated_rows
    start = study.panel.times.ticks[rows.start]
    return with_timing(study.units.iloc[rows.unit], start + rows.period, start)


def _of_treated_rows(study: PanelStudy, target: Target) -> RowEffects:
    """Out of bag, for the rows that the stacked study has."""
    stacked = study.stacked
    key = "treated rows", target
    if key not in stacked.memo:
        rows = study.treated_rows
        is_treated = stacked.scores.sample.arm == 1
        score_row = np.full(len(study.frame), NEW)
        score_row[stacked.frame.index[stacked.position[is_treated]]] = np.flatnonzero(is_treated)
        stacked.memo[key] = _predict(study, treated_frame(study), score_row[rows.position], target)
    return stacked.memo[key]


def _predict(
    study: PanelStudy, frame: pd.DataFrame, score_row: Array, target: Target
) -> RowEffects:
    stacked = study.stacked
    rows = stacked.read_rows(frame)
    predictions = Predictions(stacked.fit, stacked.recipe, score_row, lambda: rows)
    se = np.sqrt(predictions.variance(target))
    return RowEffects(estimate=predictions.estimate(target), se=se)


def _shift(study: PanelStudy, target: Target) -> float:
    """What makes the treated rows' effects average to the panel's own estimate, which uses all."""
    rows = study.treated_rows
    weight = study.panel.weight[rows.unit] * rows.on_support
    mean = np.average(_of_treated_rows(study, target).estimate, weights=weight)
    return float(np.nan_to_num(average(study, [target]).estimate[0] - mean))
