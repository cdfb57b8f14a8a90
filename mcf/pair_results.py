"""The results that users hold for a treatment in two columns."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from mcf.designs import NestedDesign, Target
from mcf.designs.nested import VERSION
from mcf.designs.options import needed
from mcf.effects import Estimates, aggregates, individual, pairs
from mcf.effects.groups import Columns
from mcf.estimator import Which
from mcf.keywords import spells_out
from mcf.problems import NotApplicable
from mcf.results import Breakdown, Results


class CrossedResults(Results):
    """Effects of two crossed treatments. An arm is a pair of labels."""

    def main_effects(
        self, z: Columns = None, *, bins: int = 5, outcome: Hashable = None
    ) -> Estimates:
        """Each treatment's effects, averaged evenly over the levels of the other."""
        return pairs.main_effects(self.population, self._groups(z, bins), outcome)

    def interactions(
        self, z: Columns = None, *, bins: int = 5, outcome: Hashable = None
    ) -> Estimates:
        """By how much each pair's effect exceeds the sum of its two parts' effects alone."""
        return pairs.interactions(self.population, self._groups(z, bins), outcome)


@spells_out(Which)
class NestedResults(Results):
    """Effects of programmes with versions. A label is a pair, or a programme as a whole.

    `ate`, `gate`, `average_outcomes`, `iate` and `potential_outcomes` are of the versions. The
    other methods work on the programmes.
    """

    @property
    def _design(self) -> NestedDesign:
        assert isinstance(self._study.design, NestedDesign)
        return self._study.design

    def _labels(self, treatment: Any, control: Any) -> tuple[list[Any], Any]:
        """The labels to compare, and their control: `gen_control` or the control's programme."""
        design = self._design
        if control is None:
            is_alone = np.count_nonzero(design.programme == 0) == 1
            is_pair = isinstance(self._study.config.gen_control, tuple)
            control = design.versions.labels[0] if is_alone or is_pair else design.control
        if treatment is not None and treatment == control:
            raise ValueError(f"{treatment!r} is the control here. Name another in control=.")
        others = [pair for pair in design.versions.shown_labels if control not in (pair, pair[0])]
        return (others if treatment is None else [treatment]), control

    def _is_of_programmes(self, treatment: Any, control: Any) -> bool:
        is_pair = isinstance(control or self._study.config.gen_control, tuple)
        return treatment is not None and not isinstance(treatment, tuple) and not is_pair

    def main_effects(
        self, z: Columns = None, *, bins: int = 5, outcome: Hashable = None
    ) -> Estimates:
        """Each programme's effect, with its versions as they were dealt out."""
        targets = self._study.targets(outcome=outcome)
        return aggregates.group_effects(self.population, self._groups(z, bins), targets)

    def ate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
        population: str = "all",
    ) -> Estimates:
        """Each version's average effect, on the rows that could have got it."""
        if self._is_of_programmes(treatment, control) or population != "all":
            return super().ate(treatment, control, outcome, population)
        labels = self._labels(treatment, control)
        return pairs.version_means(self.population, self._groups(None, 2), *labels, outcome)

    def _gate(self, by: Breakdown, which: Which) -> Estimates:
        """The versions' effects by group. With any of the three options, the programmes'."""
        compared = which.get("treatment"), which.get("control")
        if self._is_of_programmes(*compared) or by.has_options:
            return super()._gate(by, which)
        self._study.targets(**(which | {"treatment": None, "control": None}))  # checks the keywords
        labels = self._labels(*compared)
        groups = self._groups(by.z, by.bins)
        return pairs.version_means(self.population, groups, *labels, which.get("outcome"))

    def average_outcomes(
        self, z: Columns = None, *, bins: int = 5, outcome: Hashable = None
    ) -> Estimates:
        """The mean outcome under each version, of the rows that could have got it."""
        labels = self._design.versions.shown_labels
        return pairs.version_means(self.population, self._groups(z, bins), labels, None, outcome)

    def iate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each row's effect of a version, or of a programme."""
        if self._is_of_programmes(treatment, control):
            return super().iate(treatment, control, outcome, level)
        if treatment is None:
            raise ValueError("Say which: treatment= a pair, or a programme.")
        (treatment,), control = self._labels(treatment, control)
        design = self._design
        (arm, version), (other, other_version) = map(design.locate, (treatment, control))
        shares = needed(self.population.predictions.nuisance(VERSION, 0))
        versions = [each for each in (version, other_version) if each is not None]
        supported = needed(self.population.supported(Target(0, arm, other)))
        supported = supported & design.has_version(shares, self._study.floors)[:, versions].all(
            axis=1
        )
        number = self._study.outcome(outcome)
        labels = [control, treatment]
        return individual.option_table(self.population, number, labels, supported, level)

    def potential_outcomes(self, outcome: Hashable = None, se: bool = False) -> pd.DataFrame:
        """Each row's expected outcome under each version (columns)."""
        if se:
            raise NotApplicable("se is not built for versions' outcomes. iate() has intervals.")
        design = self._design
        labels = design.versions.shown_labels
        of_programmes = super().potential_outcomes(outcome)[[label for label, _ in labels]]
        shares = needed(self.population.predictions.nuisance(VERSION, 0))
        deviations = design.row_deviations(labels, self._study.outcome(outcome), shares)
        columns = pd.Index(labels, dtype=object, tupleize_cols=False)
        return (of_programmes + deviations).set_axis(columns, axis=1)

    def _sections(self) -> tuple[list[str], list[Estimates]]:
        sentences, tables = super()._sections()
        count = np.count_nonzero(self._design.programme)
        versions = f"Beside the control, they come in {count} versions, whose effects ate() gives."
        return [*sentences, f"The tables are of the programmes. {versions}"], tables
