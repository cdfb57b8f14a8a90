"""A model that was trained on a panel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mcf.checking import expect
from mcf.config import Config
from mcf.data import Array, Sample
from mcf.data.arms import Arms
from mcf.data.columns import require_columns
from mcf.data.leaks import refuse_features_of_arm
from mcf.data.outcomes import learn_outcomes
from mcf.data.outliers import refuse_wild_values
from mcf.data.schema import LEAST_ROWS, Schema
from mcf.designs import ArmsDesign, Design
from mcf.estimator import Recipe, Study
from mcf.learners import Learners, learners_for
from mcf.panel.comparisons import Cells
from mcf.panel.layout import ABSENT, Panel
from mcf.panel.stacking import stacked_config, stacked_study, within_cells
from mcf.panel.trends import Trends
from mcf.parallel import open_pool
from mcf.problems import NotApplicable
from mcf.state import Saved, State


class TreatedRows(NamedTuple):
    """The rows of treated units from their start on, in the frame's order."""

    position: Array  # in the frame
    unit: Array
    start: Array
    period: Array
    on_support: Array  # whether the row has comparisons, and so counts in averages


@dataclass(frozen=True, kw_only=True)
class PanelStudy(Saved, kind="panel_study"):
    """Averages come from the panel and its trends; individual effects from the stacked study."""

    recipe: Recipe
    frame: pd.DataFrame  # the columns that have a role
    panel: Panel
    trends: Trends
    stacked: Study

    @classmethod
    def train(cls, frame: pd.DataFrame, config: Config, learners: Learners) -> Self:
        require_columns(frame, config.columns)
        frame = frame[list(config.columns)].copy()
        design = _design_of(frame, config)
        panel = Panel.read(frame, design.read(frame), config)
        units = panel.units(frame, config.confounders)
        recipe = Recipe(design=design, learners=learners, config=config)
        with open_pool(config) as pool:
            trends = Trends.learn(panel, _checked_sample(panel, units, recipe), recipe, pool)
            cells = list(_cells(panel, trends, np.zeros(len(panel), int), config))
            if not any(each.treated[:, each.start :].any() for each in cells):
                raise ValueError(
                    "There are no comparison units: no treated row has untreated ones like it in "
                    "two or more clusters, at its own time and just before its start."
                )
            stacked = stacked_study(panel, units, trends, cells, recipe)
        return cls(recipe=recipe, frame=frame, panel=panel, trends=trends, stacked=stacked)

    def with_recipe(self, config: Config, learners: Learners) -> Self:
        """The same fit, whose later work has these keywords and learners."""
        of_stacked = stacked_config(config, self.design.outcomes, self.design.arms.labels[0])
        return replace(
            self,
            recipe=replace(self.recipe, config=config, learners=learners),
            stacked=self.stacked.with_recipe(of_stacked, learners),
        )

    def without_rows(self) -> Self:
        raise NotApplicable(
            "include_data=False is not built for a panel: one unit has many rows, so a part that "
            "rests on ten rows could still give a unit away. Save the model with its data."
        )

    @property
    def config(self) -> Config:
        return self.recipe.config

    @property
    def design(self) -> Design:
        """It has the labels. The methods of a panel do not ask it for more."""
        return self.recipe.design

    @property
    def period_name(self) -> str:
        """What a column of the time since the start is called, beside the caller's own."""
        return "period_since_start" if "period" in self.config.columns else "period"

    @cached_property
    def units(self) -> pd.DataFrame:
        """Each unit's features at the baseline."""
        return self.panel.units(self.frame, self.config.confounders)

    @cached_property
    def for_tests(self) -> Study:
        """The study whose effects vary only if they do with the features."""
        if not self.config.features:
            raise NotApplicable("There are no features for the effects to vary with.")
        return within_cells(self.stacked)

    def cells(self, member: Array) -> Iterator[Cells]:
        """Each cohort's, with units compared within the groups of `member` (units,)."""
        return _cells(self.panel, self.trends, member, self.config)

    @cached_property
    def _counted(self) -> Array:
        """(units, times): whether the row is on the treated side of its cohort's cell."""
        by_cohort = (cells.treated for cells in self.cells(np.zeros(len(self.panel), int)))
        return sum(by_cohort, np.zeros(self.panel.row.shape)) > 0

    @cached_property
    def filled_cells(self) -> Array:
        """(cells, 2): the start and the time of each cell that has rows and comparisons."""
        start = self.panel.start
        filled = [self._counted[start == each].any(axis=0) for each in self.panel.cohorts]
        cohort, time = np.nonzero(filled)
        return np.column_stack([self.panel.cohorts[cohort], time])

    @cached_property
    def treated_rows(self) -> TreatedRows:
        panel = self.panel
        has_started = np.arange(len(panel.times)) >= panel.start[:, None]
        unit, time = np.nonzero(has_started & (panel.row != ABSENT))
        order = panel.row[unit, time].argsort()
        unit = unit[order]
        time = time[order]
        return TreatedRows(
            position=panel.row[unit, time],
            unit=unit,
            start=panel.start[unit],
            period=panel.times.ticks[time] - panel.times.ticks[panel.start[unit]],
            on_support=self._counted[unit, time],
        )

    # Saving

    def check_parts(self) -> None:
        self.stacked.check_parts()
        self.trends.check_for(self.panel)
        expect(self.stacked.design.outcomes == self.design.outcomes, "the panel's outcomes")
        expect(self.stacked.arms.labels == self.design.arms.labels, "the panel's arms")
        expect(self.stacked.frame.index.isin(self.panel.row.ravel()), "the panel's rows")

    def state(self) -> State:
        return {
            "keywords": self.recipe.saved_keywords(),
            "frame": self.frame,
            "trends": self.trends,
            "stacked": self.stacked,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        entries = dict(state)
        config = Config.parse(entries.pop("keywords"))
        frame = entries["frame"]
        design = _design_of(frame, config)
        recipe = Recipe(design=design, learners=learners_for(config), config=config)
        return cls(recipe=recipe, panel=Panel.read(frame, design.read(frame), config), **entries)


def _design_of(frame: pd.DataFrame, config: Config) -> ArmsDesign:
    arms = Arms.learn(frame[config.var_d_name], config.gen_control, "treatment", most=2)
    outcomes, classes = learn_outcomes(frame, config.var_y_name)
    return ArmsDesign(arms=arms, outcomes=outcomes, classes=classes)


def _cells(panel: Panel, trends: Trends, member: Array, config: Config) -> Iterator[Cells]:
    return (Cells.of(panel, trends, start, member, config) for start in panel.cohorts)


def _checked_sample(panel: Panel, units: pd.DataFrame, recipe: Recipe) -> Sample:
    """A row for each unit, whose arm says whether it is treated, or else is so first."""
    config = recipe.config
    arms = recipe.design.arms
    for side, members in {"treated": panel.is_treated, "comparison": panel.compares}.items():
        count = len(np.unique(panel.cluster[members]))
        if count < config.least_units:
            raise ValueError(
                f"The panel has {count} {side} units or clusters, too few for {config.lc_cs_cv_k} "
                f"folds: it needs {config.least_units}. Lower lc_cs_cv_k."
            )
    has_never_treated = np.count_nonzero(~panel.is_treated) >= LEAST_ROWS
    schema = Schema.learn(units, config)
    rows = schema.rows(units, arms, config)
    sample = Sample(
        codes=rows.codes,
        values=rows.values,
        grid=schema.features.grid,
        modifiers=schema.modifiers,
        arms=2,
        arm=(panel.is_treated if has_never_treated else ~panel.compares).astype(int),
        outcome=np.zeros((len(panel), 0)),
        weight=panel.weight,
        cluster=panel.cluster,
        frames=rows.frames,
    )
    refuse_features_of_arm(units, sample, schema.features, arms, sample.arm)
    if not config.gen_keep_outliers:
        unit, time = np.nonzero(panel.row != ABSENT)
        of_rows = replace(sample, arm=sample.arm[unit], weight=sample.weight[unit])
        for name, outcome in zip(recipe.design.outcomes, panel.outcome, strict=True):
            refuse_wild_values(outcome[unit, time], of_rows, name, "outcome")
    return sample
