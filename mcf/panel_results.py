"""The results that users hold for a panel."""

import os
from collections.abc import Sequence
from typing import Any, NoReturn, Unpack

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.designs import Target
from mcf.diagnostics.description import Description
from mcf.diagnostics.drivers import importance
from mcf.diagnostics.explanation import Explanation
from mcf.diagnostics.features import FeatureSets
from mcf.effects import Estimates, Population
from mcf.effects.groups import Column
from mcf.effects.individual import plot_in_units
from mcf.effects.labels import glossary_of
from mcf.effects.projections import expand_terms
from mcf.estimator import Which
from mcf.glossary import Glossary
from mcf.keywords import spells_out
from mcf.panel import averages, individual
from mcf.panel.description import describe
from mcf.panel.event_study import EventStudy, event_study
from mcf.panel.explanation import explanation
from mcf.panel.population import PanelRows
from mcf.panel.sensitivity import MULTIPLES, TrendSensitivity, trend_sensitivity
from mcf.panel.summary import panel_sentences
from mcf.plots import Axes
from mcf.policy import OptimalPolicy
from mcf.problems import NotApplicable
from mcf.report.panel import PanelReport
from mcf.results import Breakdown, Results
from mcf.validation import HeterogeneityValidator

OFFERED = (
    "atet, event_study, cohort_effects, trend_sensitivity, gate, projection, importance, iate, "
    "plot_iate, explain, describe, validator and report"
)


@spells_out(Which)
class PanelResults(Results):
    """Effects on the treated units of a panel. A column describes a unit as it was at the baseline.

    Of the methods of `Results` that are not listed here, all but `gate`, `explain` and
    `plot_explanation` are refused.
    """

    def __init__(self, rows: PanelRows) -> None:
        self._rows = rows
        self._panel_study = rows.study

    @property
    def population(self) -> NoReturn:
        raise NotApplicable(f"This is not built for a panel, whose results offer {OFFERED}.")

    @property
    def _index(self) -> pd.Index:
        return self._rows.frame.index

    @property
    def _glossary(self) -> Glossary:
        return glossary_of(self._panel_study)

    def _targets(self, **which: Unpack[Which]) -> list[Target]:
        """Those of an average."""
        self._rows.require_panel()
        targets = self._panel_study.stacked.targets(**which)
        _refuse_reversed(targets[0])
        averages.warn_of_lost_rows(self._panel_study)
        return targets

    def ate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Any = None,
        population: str = "all",
    ) -> NoReturn:
        """Refused: nothing is known of the effect on units that are never treated."""
        raise NotApplicable(
            "ate has no meaning in a panel, which shows effects on the treated only. Use atet()."
        )

    def atet(self, treatment: Any = None, control: Any = None, outcome: Any = None) -> Estimates:
        """The mean effect over the treated units' rows from their start on."""
        targets = self._targets(treatment=treatment, control=control, outcome=outcome)
        return averages.average(self._panel_study, targets)

    def event_study(self, outcome: Any = None) -> EventStudy:
        """Effects by `period`, the time since the start, with a joint test of those before it."""
        return event_study(self._panel_study, self._targets(outcome=outcome))

    def cohort_effects(self, outcome: Any = None, *, by_time: bool = True) -> Estimates:
        """Effects by `cohort` and `time`; without `by_time`, each cohort's mean from its start."""
        return averages.cohort_effects(self._panel_study, self._targets(outcome=outcome), by_time)

    def trend_sensitivity(
        self,
        multiples: Sequence[float] = MULTIPLES,
        *,
        level: float = 0.95,
        outcome: Any = None,
    ) -> TrendSensitivity:
        """Bounds on `atet()` if trends part by `multiples` of the most that they did before."""
        self._panel_study.stacked.outcome(outcome)
        (target,) = self._targets(outcome=outcome)
        return trend_sensitivity(self._panel_study, target, multiples, level)

    def _gate(self, by: Breakdown, which: Which) -> Estimates:
        """Average effects on the treated by group. Units are compared within their group."""
        if by.smooth or by.minus_ate:
            raise NotApplicable(
                "smooth and minus_ate are not built for a panel. Use differences()."
            )
        groups = self._rows.groups(by.z, by.bins)
        return averages.group_effects(self._panel_study, groups, self._targets(**which))

    def projection(self, columns: Sequence[Column], **which: Unpack[Which]) -> Estimates:
        """The best linear projection of the treated rows' effects on some columns."""
        study = self._panel_study
        unordered = study.config.var_x_name_unord
        terms = expand_terms(self._own(columns), self._rows.baseline, unordered, len(study.panel))
        return averages.projection(study, terms, self._targets(**which))

    def importance(self, features: FeatureSets | None = None, **which: Unpack[Which]) -> Estimates:
        """Each feature's share of the effects' variation within cohorts and times."""
        study = self._panel_study
        named = study.config.features if features is None else features
        return importance(Population(study.for_tests, None), named, self._targets(**which))

    def iate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The effect in each treated row, on your index, after its unit, time and `period`.

        For new units, the effect in the frame's column `period`.
        """
        study = self._panel_study
        frame = self._rows.frame
        target = study.stacked.target(treatment=treatment, control=control, outcome=outcome)
        _refuse_reversed(target)
        if self._rows.position is None:
            return individual.new_effects(study, frame, target, level).set_axis(frame.index)
        table = individual.treated_effects(study, target, level)
        table = table.set_axis(self._rows.position[table.index]).sort_index()
        for name in (study.config.var_time_name, study.config.var_unit_name):
            table.insert(0, name, frame[name].array[table.index], allow_duplicates=True)
        return table.set_axis(frame.index[table.index])

    def _explanation(
        self, effects: pd.DataFrame, positions: Array, walks: int | None
    ) -> Explanation:
        return explanation(self._rows, effects, positions, walks)

    def describe(self, **which: Unpack[Which]) -> Description:
        """Treated and comparison units at the baseline, and the `unadjusted` effect."""
        return describe(self._panel_study, self._targets(**which))

    def plot_iate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The distribution of the effects in all rows of `iate()`."""
        table = self.iate(treatment, control, outcome)
        effects = {"treated rows": table.estimate.to_numpy()}
        alike = np.ones(len(table))
        outcome = table.attrs["outcome"]
        return plot_in_units(effects, alike, "Individual effects", outcome, self._glossary, ax)

    @property
    def validator(self) -> HeterogeneityValidator:
        """Tests of whether the effects vary with the features, within cohorts and times."""
        self._rows.require_panel()
        return HeterogeneityValidator(Population(self._panel_study.for_tests, None))

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        groups: Sequence[Column] | None = None,
        policy: OptimalPolicy | None = None,
        title: str | None = None,
        sections: Sequence[str] | None = None,
    ) -> None:
        """Write the study as one HTML page, in which no average rests on under 10 treated units."""
        if policy is not None:
            raise NotApplicable("A policy is not built for a panel.")
        self._rows.require_panel()
        PanelReport(rows=self._rows, groups=self._own(groups)).write(path, title, sections)

    def _sections(self) -> tuple[list[str], list[Estimates]]:
        study = self._panel_study
        if self._rows.position is None:
            return [f"Rows: {len(self._rows.frame):,} new units, which have iate() only."], []
        targets = study.stacked.targets()
        tables = [averages.average(study, targets), event_study(study, targets)]
        return list(panel_sentences(study)), tables


def _refuse_reversed(target: Target) -> None:
    if target.arm == 0:
        raise NotApplicable("A panel gives the effect of starting; leave out control.")
