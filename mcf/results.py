"""The results that users hold: a question for each method."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from mcf import diagnostics
from mcf.effects import Estimates, Population, aggregates, heterogeneity, summary, views
from mcf.effects.aggregates import effect_targets, one_target
from mcf.effects.groups import Column, Groups, everyone, make_groups
from mcf.effects.individual import individual_effects

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mcf.policy import OptimalPolicy


class Results:
    """Effects for the rows given to `ModifiedCausalForest.predict`, computed when asked for.

    Wherever they appear, `treatment` picks one arm (by default all), `control` the arm to compare
    with (by default the model's), and `outcome` one outcome (by default all). A method that works
    on a single contrast needs them only where there is a choice.
    """

    def __init__(self, population: Population) -> None:
        self.population = population
        self._study = population.study

    def _groups(self, z: Column | list[Column], bins: int) -> Groups:
        return everyone(self.population) if z is None else make_groups(self.population, z, bins)

    # What did the programme do?

    def ate(
        self, treatment: Any = None, control: Any = None, outcome: Hashable = None
    ) -> Estimates:
        """Average effects on the rows with common support; with an instrument, among compliers."""
        targets = effect_targets(self._study, treatment, control, outcome)
        return aggregates.group_effects(self.population, everyone(self.population), targets)

    def atet(
        self, treatment: Any = None, control: Any = None, outcome: Hashable = None
    ) -> Estimates:
        """Each arm's average effect on those who received it."""
        targets = effect_targets(self._study, treatment, control, outcome, treated=True)
        return aggregates.group_effects(self.population, everyone(self.population), targets)

    def average_outcomes(
        self, z: Column | list[Column] = None, *, bins: int = 5, outcome: Hashable = None
    ) -> Estimates:
        """The mean outcome if everyone were in each arm, overall or by the groups of `z`."""
        self._study.refuse_instrument("average_outcomes")
        return aggregates.mean_outcomes(self.population, self._groups(z, bins), outcome)

    def lift(
        self,
        z: Column | list[Column] = None,
        *,
        bins: int = 5,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> Estimates:
        """Effects in percent of the control's mean outcome, overall or by the groups of `z`."""
        self._study.refuse_instrument("lift")
        targets = effect_targets(self._study, treatment, control, outcome)
        return aggregates.lifts(self.population, self._groups(z, bins), targets)

    def first_stage(self, z: Column | list[Column] = None, *, bins: int = 5) -> Estimates:
        """The instrument's effect on the treatment, which is the share of compliers."""
        return aggregates.instrument_effects(
            self.population, self._groups(z, bins), on_treatment=True
        )

    def reduced_form(self, z: Column | list[Column] = None, *, bins: int = 5) -> Estimates:
        """The instrument's effect on the outcomes."""
        return aggregates.instrument_effects(
            self.population, self._groups(z, bins), on_treatment=False
        )

    # For whom?

    def gate(
        self,
        z: Column | list[Column],
        *,
        bins: int = 5,
        treated: bool = False,
        smooth: bool = False,
        minus_ate: bool = False,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> Estimates:
        """Average effects by group.

        Args:
            z: A column of the predicted frame, a Series aligned by index, or a list of two. It
                must be fixed before treatment. Missing values form a group.
            bins: Numbers with over 20 values are cut into this many quantile groups.
            treated: Only among those who received the arm.
            smooth: A curve over a continuous `z`, in place of groups.
            minus_ate: Each group's effect less the average of all.
        """
        targets = effect_targets(self._study, treatment, control, outcome, treated)
        if smooth:
            if treated or minus_ate or isinstance(z, list):
                raise ValueError("smooth=True takes one column, and neither treated nor minus_ate.")
            return heterogeneity.curve(self.population, z, targets)
        estimator = aggregates.effects_less_average if minus_ate else aggregates.group_effects
        return estimator(self.population, make_groups(self.population, z, bins), targets)

    def bgate(
        self,
        z: Column,
        balance: Sequence[Hashable],
        *,
        bins: int = 5,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> Estimates:
        """Group effects if each group had the whole sample's distribution of `balance` columns."""
        targets = effect_targets(self._study, treatment, control, outcome)
        return diagnostics.balanced_effects(self.population, z, balance, bins, targets)

    def cbgate(
        self,
        z: Column,
        *,
        bins: int = 5,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> Estimates:
        """`bgate` with all other features held equal."""
        name = self.population.column(z).name
        others = [feature for feature in self._study.config.confounders if feature != name]
        return self.bgate(
            z, others, bins=bins, treatment=treatment, control=control, outcome=outcome
        )

    def projection(
        self,
        columns: Sequence[Column],
        *,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> Estimates:
        """The best linear projection of the effects on some columns, with robust errors."""
        targets = effect_targets(self._study, treatment, control, outcome)
        return heterogeneity.projection(self.population, columns, targets)

    def iate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each row's effect, on your index: `estimate`, `se`, `lower`, `upper`, `on_support`.

        With an instrument, it is the effect among compliers with that row's features.
        """
        return individual_effects(
            self.population, one_target(self._study, treatment, control, outcome), level
        )

    def potential_outcomes(self, outcome: Hashable = None, se: bool = False) -> pd.DataFrame:
        """Each row's expected outcome in each arm (columns); with `se`, its standard error."""
        self._study.refuse_instrument("potential_outcomes")
        return views.potential_outcomes(self.population, self._study.outcome(outcome), se)

    def qiate(
        self,
        quantiles: Sequence[float] = (0.1, 0.25, 0.5, 0.75, 0.9),
        *,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> Estimates:
        """Quantiles of the predicted effects, which spread less than true effects do."""
        targets = effect_targets(self._study, treatment, control, outcome)
        return heterogeneity.quantiles(self.population, quantiles, targets)

    def importance(
        self,
        features: Sequence[Hashable] | dict[Any, Sequence[Hashable]] | None = None,
        *,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> Estimates:
        """The share of the effects' variation that is lost, out of sample, without each feature.

        Pass a dict of names to lists of features to drop related ones together.
        """
        return diagnostics.importance(
            self.population, features, effect_targets(self._study, treatment, control, outcome)
        )

    def analyse(
        self,
        groups: int = 4,
        *,
        folds: int = 5,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> diagnostics.Profile:
        """Groups of rising predicted effect: who is in each, and its effect out of sample."""
        return diagnostics.profile(
            self.population, one_target(self._study, treatment, control, outcome), groups, folds
        )

    def plot_iate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The distribution of individual effects."""
        targets = effect_targets(
            self._study,
            treatment,
            control,
            self._study.config.var_y_name[self._study.outcome(outcome)],
        )
        return views.plot_individual(self.population, targets, ax)

    # Can it be trusted?

    def support(self) -> pd.DataFrame:
        """For each contrast, the rows on common support, and those that lack it in either arm."""
        return summary.support_table(self.population)

    def plot_overlap(self, arm: Any = None, ax: Axes | None = None) -> Axes:
        """An arm's propensity in the training rows of each arm; by default the worst supported."""
        return views.plot_propensities(self._study, arm, ax)

    def balance(
        self, *, treatment: Any = None, control: Any = None, treated: bool = False
    ) -> diagnostics.Balance:
        """Standardised differences between arms before and after weighting, and effective sizes."""
        first = self._study.config.var_y_name[0]
        return diagnostics.balance(
            self.population, effect_targets(self._study, treatment, control, first, treated)
        )

    def sensitivity(
        self,
        outcome_share: float = 0.03,
        treatment_share: float = 0.03,
        *,
        rho: float = 1.0,
        benchmark: Sequence[Hashable] | dict[Any, Sequence[Hashable]] = (),
        level: float = 0.95,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> diagnostics.Sensitivity:
        """Bounds on the ATE under an omitted confounder, and how strong one would have to be.

        Args:
            outcome_share: The share of the outcome's residual variance that it explains.
            treatment_share: The share of the inverse-propensity weights' variance that it adds.
            rho: How well its two effects line up; 1 is the worst case.
            benchmark: Observed features, or named groups of them, whose strength to report.
            level: Of the one-sided confidence limit on each bound.
        """
        targets = effect_targets(self._study, treatment, control, outcome)
        strength = diagnostics.Strength(outcome_share, treatment_share, rho)
        return diagnostics.sensitivity(self.population, targets, strength, benchmark, level)

    def placebo(self, column: Column = None) -> Estimates:
        """Effects that must be zero, from a model retrained with the same settings.

        Those on a `column` that the treatment cannot have changed; or, without one, those of
        arms assigned among the controls by their estimated propensities.
        """
        return diagnostics.placebo(self.population, column)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        groups: Sequence[Column] | None = None,
        policy: OptimalPolicy | None = None,
        title: str | None = None,
    ) -> None:
        """Write the study as one self-contained HTML page, which holds no individual's row.

        Args:
            path: The file to write.
            groups: Columns to show group effects by; by default the features that matter most.
            policy: A policy to solve and evaluate.
            title: The page's heading.
        """
        from mcf.report import write_report

        write_report(self, path, groups, policy, title)

    def _sections(self) -> tuple[list[str], list[Estimates]]:
        sentences = [
            *summary.sample_sentences(self.population),
            *summary.support_sentences(self.population),
        ]
        return sentences, aggregates.headline(self.population)

    def __repr__(self) -> str:
        sentences, tables = self._sections()
        lines = "\n".join(
            textwrap.fill(sentence, 100, subsequent_indent="  ") for sentence in sentences
        )
        return "\n\n".join([lines, *map(repr, tables)])

    def _repr_html_(self) -> str:
        sentences, tables = self._sections()
        return f"<p>{'<br>'.join(map(html.escape, sentences))}</p>" + "".join(
            t._repr_html_() for t in tables
        )
