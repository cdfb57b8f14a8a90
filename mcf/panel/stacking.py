"""The study that individual effects are learnt from: the treated cells, one below another.

Its arms are each cell's treated and comparisons, with known propensities. The time since the start
and the cohort are features, so that cells borrow from each other.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data import Array, Stream, generator
from mcf.designs import ArmsDesign, Question, Target
from mcf.estimator import Recipe, Study
from mcf.panel.comparisons import Cells
from mcf.panel.layout import Panel
from mcf.panel.trends import AMPLE_ROWS, Trends

# The columns that stacking adds
PERIOD = "the time since the start"
COHORT = "the time of the start"
CHANCE = "the chance of being treated"
CLUSTER = "the cluster"
ROW = "the row of the panel"


class Stacked(NamedTuple):
    """Rows of cells."""

    unit: Array
    time: Array
    start: Array  # of the cell's cohort
    odds: Array
    change: Array  # (rows, outcomes)

    @classmethod
    def of(cls, cells: Cells, panel: Panel, trends: Trends) -> Self:
        counts = (cells.treated + cells.others > 0) & (panel.periods(cells.start) >= 0)
        unit, time = counts.nonzero()
        changes = [cells.changes(path)[counts] for path in panel.outcome - trends.path]
        start = np.full(len(unit), cells.start)
        return cls(unit, time, start, cells.odds[counts], np.column_stack(changes))


def stacked_study(
    panel: Panel,
    units: pd.DataFrame,
    trends: Trends,
    by_cohort: Iterable[Cells],
    recipe: Recipe,
) -> Study:
    """Train on all rows of the cells, or on a random few of each side if they are very many."""
    config = recipe.config
    parts = [Stacked.of(cells, panel, trends) for cells in by_cohort]
    rows = Stacked(*map(np.concatenate, zip(*parts, strict=True)))
    arm = (panel.start[rows.unit] == rows.start).astype(int)
    chance_to_stay = _chances_to_stay(np.bincount(arm), most=max(AMPLE_ROWS, len(panel)))
    stays = generator(config.gen_seed, Stream.PANEL, 1).random(len(arm)) < chance_to_stay[arm]
    rows = Stacked(*(values[stays] for values in rows))
    odds = rows.odds * chance_to_stay[1] / chance_to_stay[0]

    design = recipe.design
    ticks = panel.times.ticks
    frame = with_timing(units.iloc[rows.unit], ticks[rows.time], ticks[rows.start])
    frame[list(design.outcomes)] = rows.change
    frame[config.var_d_name] = np.array(design.arms.labels, object)[arm[stays]]
    frame[CHANCE] = odds / (1 + odds)
    frame[CLUSTER] = panel.cluster[rows.unit]
    if config.var_w_name is not None:
        frame[config.var_w_name] = panel.weight[rows.unit]
    frame.index = pd.Index(panel.row[rows.unit, rows.time], name=ROW)
    settings = stacked_config(config, design.outcomes, design.arms.labels[0])
    return Study.train(frame, settings, ArmsDesign, recipe.learners, is_checked=True)


def _chances_to_stay(rows_by_arm: Array, most: int) -> Array:
    """(2,): the smaller arm may fill half of the rows, and the larger one has the rest."""
    smaller = min(rows_by_arm.min(), most / 2)
    return np.minimum(
        1, np.where(rows_by_arm == rows_by_arm.min(), smaller, most - smaller) / rows_by_arm
    )


def with_timing(features: pd.DataFrame, time: Array | int, start: Array | int) -> pd.DataFrame:
    """The features, with those of a time and a start that are given in ticks."""
    return features.assign(**{PERIOD: np.subtract(time, start), COHORT: start})


def stacked_config(config: Config, outcomes: tuple, control: object) -> Config:
    return replace(
        config,
        var_y_name=outcomes,
        var_x_name_ord=(*config.var_x_name_ord, PERIOD, COHORT),
        var_cluster_name=CLUSTER,
        var_propensity_name=(CHANCE,),
        var_unit_name=None,
        var_time_name=None,
        gen_comparison=Config.gen_comparison,
        gen_control=control,
        lc_propensity_estimator=None,
    )


@dataclass(frozen=True, kw_only=True)
class WithinCells(ArmsDesign):
    """Effects less the mean of their cell. They vary only if they do with the features."""

    def refusal(self, question: Question) -> str:
        if question is Question.SIZES:
            return "is not built for a panel. Use gate, or event_study."
        return super().refusal(question)


def within_cells(study: Study) -> Study:
    """The stacked study, as if no cell had an effect on average. Tests and importance read it."""
    scores = study.scores
    sample = scores.sample
    cell = study.frame.iloc[study.position].groupby([PERIOD, COHORT]).ngroup().to_numpy()
    weight = sample.weight * scores.supported(Target(0, 1))
    total = np.bincount(cell, weight).clip(np.finfo(float).tiny)
    effects = [scores.of(Target(j, 1)) for j in range(len(study.design.outcomes))]
    means = np.column_stack([(np.bincount(cell, weight * each) / total)[cell] for each in effects])

    outcome = sample.outcome - sample.arm[:, None] * means
    # Each fold's cell means now run against the other folds', so no refit may see the cells.
    is_timing = np.array([[name in (PERIOD, COHORT)] for name in study.schema.features.names])
    codes = np.where(is_timing, 1, sample.codes).astype(sample.codes.dtype)
    blind = replace(sample, outcome=outcome, codes=codes, values=sample.values * ~is_timing)
    within = replace(
        scores,
        sample=blind,
        response=outcome,
        mean=scores.mean - scores.propensity[:, [1]] * means,
        effects=scores.effects - means[:, :, None] * [0, 1],
    )
    fit = replace(study.fit, kept_training=replace(study.fit.training, scores=within))
    design = WithinCells(arms=study.design.arms, outcomes=study.design.outcomes)
    return replace(study, fit=fit, recipe=replace(study.recipe, design=design))
