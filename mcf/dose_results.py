"""The results that users hold for a dose."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from mcf.designs.options import needed
from mcf.effects import Estimates, individual
from mcf.effects import doses as curves
from mcf.effects.groups import Columns
from mcf.estimator import Which
from mcf.keywords import spells_out
from mcf.plots import Axes
from mcf.plots.curves import plot_support
from mcf.problems import NotApplicable
from mcf.results import Breakdown, Results


@spells_out(Which)
class DoseResults(Results):
    """Effects of a dose. Without `treatment` and `control`, an effect is a slope for each unit."""

    def _control(self, treatment: Any, control: Any) -> Any:
        """The dose to compare with: by default the lowest, if many rows have just that."""
        dose = curves.dose_design(self._study).dose
        if treatment is None or (control is None and not dose.has_mass):
            raise ValueError(
                "Name two doses in treatment= and control=, or neither of them for the slope."
            )
        if np.ndim(control):
            raise ValueError("control= takes one dose.")
        return float(dose.knots[0]) if control is None else control

    def dose_response(
        self, doses: Any = None, z: Columns = None, *, bins: int = 5, outcome: Hashable = None
    ) -> Estimates:
        """The mean outcome if all rows got each dose, overall or by the groups of `z`."""
        return curves.dose_response(self.population, self._groups(z, bins), doses, outcome)

    def ate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
        population: str = "all",
    ) -> Estimates:
        """The mean slope; or the average effect of the dose `treatment` against `control`."""
        if (treatment is None and control is None) or population != "all":
            return super().ate(None, None, outcome, population)
        control = self._control(treatment, control)
        return curves.dose_effects(
            self.population, self._groups(None, 2), treatment, control, outcome
        )

    def _gate(self, by: Breakdown, which: Which) -> Estimates:
        """Each group's mean slope, or its effect of one dose against another."""
        treatment = which.get("treatment")
        control = which.get("control")
        if treatment is None and control is None:
            return super()._gate(by, which)
        if by.has_options:
            raise NotApplicable("treated, smooth and minus_ate are not built for two doses.")
        control = self._control(treatment, control)
        groups = self._groups(by.z, by.bins)
        return curves.dose_effects(
            self.population, groups, treatment, control, which.get("outcome")
        )

    def iate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each row's slope, or its effect of one dose against another."""
        if treatment is None and control is None:
            return super().iate(outcome=outcome, level=level)
        labels = [self._control(treatment, control), treatment]
        both = curves.dose_design(self._study).dose.checked(labels)
        needed(self.population.predictions.propensity)
        supported = np.logical_and(*curves.has_counterparts(self.population, both).T)
        number = self._study.outcome(outcome)
        return individual.option_table(self.population, number, labels, supported, level)

    def potential_outcomes(
        self, outcome: Hashable = None, se: bool = False, *, doses: Any = None
    ) -> pd.DataFrame:
        """Each row's curve: its expected outcome at each dose (columns), or with `se` its error."""
        design = curves.dose_design(self._study)
        number = self._study.outcome(outcome)
        values = curves.usual_doses(self._study) if doses is None else design.dose.checked(doses)
        predictions = self.population.predictions
        if se:
            usual = needed(predictions.propensity)
            apart = (each - usual for each in design.dose.memberships(values))
            variances = [design.departure_variance(each, number, predictions) for each in apart]
            table = np.sqrt(needed(predictions.mean_variance(number)) + variances).T
        else:
            departures = design.departures(values, number, predictions)
            table = needed(predictions.mean(number))[:, None] + departures
        return pd.DataFrame(table, self._index, pd.Index(values, name="dose"))

    def support(self) -> pd.DataFrame:
        """For each dose, the rows that have counterparts there, and those that have none."""
        needed(self.population.predictions.propensity)
        return curves.support_by_dose(self.population, curves.usual_doses(self._study))

    def plot_overlap(self, arm: Any = None, ax: Axes | None = None) -> Axes:
        """The share of the rows that have counterparts at each dose."""
        return plot_support(self.support(), self._glossary.caption(self._study.arms.name), ax)
