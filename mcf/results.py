"""The results that users hold: a question for each method."""

import html
import os
import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack, cast, get_args

import numpy as np
import pandas as pd

from mcf.config import as_names
from mcf.data import Array
from mcf.data.foreign import as_pandas
from mcf.designs import Question
from mcf.designs.scores import Among
from mcf.diagnostics.attrition import attrition_bounds
from mcf.diagnostics.balanced import balanced_effects
from mcf.diagnostics.comparability import Balance, balance
from mcf.diagnostics.compliers import complier_means
from mcf.diagnostics.confounding import Sensitivity, sensitivity
from mcf.diagnostics.description import Description, describe
from mcf.diagnostics.drivers import importance
from mcf.diagnostics.explanation import EffectFunction, Explanation
from mcf.diagnostics.features import FeatureSets
from mcf.diagnostics.learners import by_learner
from mcf.diagnostics.omitted_bias import Strength
from mcf.diagnostics.placebos import placebo
from mcf.diagnostics.profiles import Profile, profile
from mcf.effects import Estimates, Population, aggregates, individual, summary
from mcf.effects.curves import curve
from mcf.effects.groups import Column, Columns, Groups, everyone, make_groups
from mcf.effects.labels import glossary_of
from mcf.effects.projections import projection
from mcf.effects.quantiles import effect_quantiles
from mcf.effects.risks import RatioKind, event_counts, risk_ratios
from mcf.effects.row_scores import score_series
from mcf.effects.survival import survival_curves
from mcf.estimator import Study, Which
from mcf.glossary import Glossary
from mcf.keywords import spells_out
from mcf.panel.event_study import EventStudy
from mcf.panel.sensitivity import MULTIPLES, TrendSensitivity
from mcf.plots import Axes
from mcf.policy import OptimalPolicy
from mcf.problems import NotApplicable, check_choice
from mcf.report.sections import Report
from mcf.tables import Labelling
from mcf.validation import HeterogeneityValidator
from mcf.validation.comparison import compare
from mcf.validation.ranking import Weighting

NEEDS_PANEL = "has no meaning here: it needs a panel. Name var_unit_name and var_time_name."


class Breakdown(NamedTuple):
    """How `gate` was asked to break the effects down."""

    z: Columns
    bins: int
    treated: bool
    smooth: bool
    minus_ate: bool

    @property
    def has_options(self) -> bool:
        return self.treated or self.smooth or self.minus_ate


@spells_out(Which)
class Results(Labelling):
    """Effects for the rows given to a model's `predict` or `evaluate`, computed when asked for.

    Wherever they appear, `treatment` picks one arm (by default all), `control` the arm to compare
    with (by default the model's), and `outcome` one outcome or a list (by default all). A method
    that works on a single contrast needs them only where there is a choice.
    """

    def __init__(self, population: Population) -> None:
        self._population = population

    @property
    def population(self) -> Population:
        """The rows, beside the model's. Its layout is internal, and may change."""
        return self._population

    @property
    def _study(self) -> Study:
        return self.population.study

    @property
    def _index(self) -> pd.Index:
        return self.population.frame.index

    @property
    def _glossary(self) -> Glossary:
        return glossary_of(self._study)

    def _groups(self, z: Columns, bins: int) -> Groups:
        if z is None:
            return everyone(self.population)
        return make_groups(self.population, self._own(z), bins)

    def _own(self, columns: Any) -> Any:
        """Columns of other libraries become Series on these rows' index, also within a list."""
        if isinstance(columns, list):
            return [self._own(column) for column in columns]
        return as_pandas(columns, self._index)

    # What did the programme do?

    def ate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Any = None,
        population: str = "all",
    ) -> Estimates:
        """Average effects on the rows with common support; with an instrument, among compliers.

        `population="controls"` averages over the rows in the control. `"overlap"` weights all rows
        by how likely they are to be in either arm, and so needs no common support.
        """
        check_choice("population", population, get_args(Among))
        if population != "all":
            self._study.design.require(Question.TREATED, f"population={population!r}")
        targets = self._study.targets(treatment=treatment, control=control, outcome=outcome)
        targets = [target._replace(population=cast(Among, population)) for target in targets]
        return aggregates.group_effects(self.population, everyone(self.population), targets)

    def atet(self, treatment: Any = None, control: Any = None, outcome: Any = None) -> Estimates:
        """Each arm's average effect on those who received it."""
        targets = self._study.targets(True, treatment=treatment, control=control, outcome=outcome)
        return aggregates.group_effects(self.population, everyone(self.population), targets)

    def average_outcomes(
        self, z: Columns = None, *, bins: int = 5, outcome: Any = None
    ) -> Estimates:
        """The mean outcome if everyone were in each arm, overall or by the groups of `z`."""
        return aggregates.mean_outcomes(self.population, self._groups(z, bins), outcome)

    def lift(self, z: Columns = None, *, bins: int = 5, **which: Unpack[Which]) -> Estimates:
        """Effects in percent of the size of the control's mean, overall or by the groups of `z`."""
        targets = self._study.targets(**which)
        return aggregates.lifts(self.population, self._groups(z, bins), targets)

    def ratio(
        self, kind: RatioKind = "risk", z: Columns = None, *, bins: int = 5, **which: Unpack[Which]
    ) -> Estimates:
        """Each arm's `"risk"` or `"odds"` over the control's, overall or by the groups of `z`."""
        targets = self._study.targets(**which)
        return risk_ratios(self.population, self._groups(z, bins), targets, kind)

    def survival_curves(self, times: Any = None, z: Columns = None, *, bins: int = 5) -> Estimates:
        """Each arm's adjusted chance of lasting beyond each time; see their `differences()`."""
        return survival_curves(self.population, self._groups(z, bins), times)

    def dose_response(
        self, doses: Any = None, z: Columns = None, *, bins: int = 5, outcome: Any = None
    ) -> Estimates:
        """For a dose, the mean outcome at each."""
        if self._study.config.gen_d_type == "continuous":
            raise NotApplicable("dose_response is not built for an instrument, which gives slopes.")
        raise NotApplicable("dose_response has no meaning here: it needs gen_d_type='continuous'.")

    def main_effects(self, z: Columns = None, *, bins: int = 5, outcome: Any = None) -> Estimates:
        """For a treatment in two columns, the programmes' or each treatment's effects."""
        raise NotApplicable("main_effects has no meaning here: var_d_name needs two columns.")

    def interactions(self, z: Columns = None, *, bins: int = 5, outcome: Any = None) -> Estimates:
        """For crossed treatments, what each pair adds to its parts."""
        raise NotApplicable("interactions has no meaning here: it needs gen_d_type='crossed'.")

    def compliers(self) -> Estimates:
        """With an instrument, each feature's mean among all rows and among the compliers."""
        return complier_means(self.population)

    def first_stage(self, z: Columns = None, *, bins: int = 5) -> Estimates:
        """The instrument's effect on the treatment, which is the share of compliers."""
        return aggregates.stage_effects(self.population, self._groups(z, bins), "first_stage")

    def reduced_form(self, z: Columns = None, *, bins: int = 5) -> Estimates:
        """The instrument's effect on the outcomes."""
        return aggregates.stage_effects(self.population, self._groups(z, bins), "reduced_form")

    def event_study(self, outcome: Any = None) -> EventStudy:
        """In a panel, effects by the time since the start."""
        raise NotApplicable(f"event_study {NEEDS_PANEL}")

    def cohort_effects(self, outcome: Any = None, *, by_time: bool = True) -> Estimates:
        """In a panel, effects by the time of the start and by calendar time."""
        raise NotApplicable(f"cohort_effects {NEEDS_PANEL}")

    def trend_sensitivity(
        self,
        multiples: Sequence[float] = MULTIPLES,
        *,
        level: float = 0.95,
        outcome: Any = None,
    ) -> TrendSensitivity:
        """In a panel, bounds on the average effect if trends are not parallel."""
        raise NotApplicable(f"trend_sensitivity {NEEDS_PANEL}")

    # For whom?

    def gate(
        self,
        z: Columns,
        *,
        bins: int = 5,
        treated: bool = False,
        smooth: bool = False,
        minus_ate: bool = False,
        **which: Unpack[Which],
    ) -> Estimates:
        """Average effects by group.

        For a dose they are mean slopes, or effects of one dose against another. With versions they
        are the versions' or, with any of the three options, the programmes'. In a panel they are
        effects on the treated, and units are compared within their group.

        Args:
            z: A column of the predicted frame, a Series aligned by index, or a list of two. It
                must be fixed before treatment. Missing values form a group.
            bins: Numbers with over 20 values are cut into this many quantile groups.
            treated: Only among those who received the arm.
            smooth: A curve over a continuous `z`, in place of groups.
            minus_ate: Each group's effect less the average of all.
        """
        by = Breakdown(
            z=self._own(z), bins=bins, treated=treated, smooth=smooth, minus_ate=minus_ate
        )
        return self._gate(by, which)

    def _gate(self, by: Breakdown, which: Which) -> Estimates:
        targets = self._study.targets(by.treated, **which)
        if by.smooth:
            if by.treated or by.minus_ate or isinstance(by.z, list):
                raise ValueError("smooth=True takes one column, and neither treated nor minus_ate.")
            return curve(self.population, by.z, targets)
        estimator = aggregates.less_average if by.minus_ate else aggregates.group_effects
        groups = make_groups(self.population, by.z, by.bins)
        effects = estimator(self.population, groups, targets)
        return replace(effects, counts=event_counts(self.population, groups, targets))

    def bgate(
        self, z: Column, balance: Sequence[Hashable], *, bins: int = 5, **which: Unpack[Which]
    ) -> Estimates:
        """Group effects if each group had the whole sample's distribution of `balance` columns."""
        targets = self._study.targets(**which)
        return balanced_effects(self.population, self._own(z), as_names(balance), bins, targets)

    def cbgate(self, z: Column, *, bins: int = 5, **which: Unpack[Which]) -> Estimates:
        """`bgate` with all other features held equal."""
        name = self.population.column(z).name
        others = [feature for feature in self._study.config.confounders if feature != name]
        return self.bgate(z, others, bins=bins, **which)

    def projection(self, columns: Sequence[Column], **which: Unpack[Which]) -> Estimates:
        """The best linear projection of the effects on some columns, with robust errors."""
        return projection(self.population, self._own(columns), self._study.targets(**which))

    def iate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each row's effect, on your index: `estimate`, `se`, `lower`, `upper`, `on_support`.

        With an instrument, it is the effect among compliers with that row's features.
        """
        target = self._study.target(treatment=treatment, control=control, outcome=outcome)
        table = individual.individual_effects(self.population, target, level)
        # Held-out rows may have counterparts among each other where the model knows nothing.
        table["on_support"] &= ~self.population.far_outside
        return table

    def scores(self, treatment: Any = None, control: Any = None, outcome: Any = None) -> pd.Series:
        """Each row's doubly robust score, on your index. Their weighted mean is `ate()`.

        Rows that lack common support, or were set aside, have NaN. With an instrument, the scores
        are those of the linearised ratio.
        """
        target = self._study.target(treatment=treatment, control=control, outcome=outcome)
        return score_series(self.population, target)

    def potential_outcomes(self, outcome: Any = None, se: bool = False) -> pd.DataFrame:
        """Each row's expected outcome in each arm (columns); with `se`, its standard error."""
        return individual.outcome_table(self.population, self._study.outcome(outcome), se)

    def qiate(
        self, quantiles: Sequence[float] = (0.1, 0.25, 0.5, 0.75, 0.9), **which: Unpack[Which]
    ) -> Estimates:
        """Quantiles of the predicted effects, which spread less than true effects do."""
        return effect_quantiles(self.population, quantiles, self._study.targets(**which))

    def importance(self, features: FeatureSets | None = None, **which: Unpack[Which]) -> Estimates:
        """The share of the effects' variation that is lost, out of sample, without each feature.

        Pass a dict of names to lists of features to drop related ones together.
        """
        return importance(self.population, features, self._study.targets(**which))

    def analyse(self, groups: int = 4, *, folds: int = 5, **which: Unpack[Which]) -> Profile:
        """Groups of rising predicted effect: who is in each, and its effect out of sample."""
        return profile(self.population, self._study.target(**which), groups, folds)

    def explain(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Any = None,
        *,
        walks: int | None = None,
    ) -> pd.DataFrame:
        """Each row's `base`, and each feature's Shapley share. They add up to the row's `iate()`.

        Shares describe the model's predictions, and not what changing a feature would do. More
        `walks` make them more exact, and take longer in proportion.
        """
        effects = self.iate(treatment, control, outcome)
        return self._explanation(effects, np.arange(len(effects)), walks).to_frame()

    def plot_explanation(
        self,
        row: Hashable = None,
        *,
        walks: int | None = None,
        ax: Axes | None = None,
        **which: Unpack[Which],
    ) -> Axes:
        """The shares of `explain()`, for the `row` with this label in the index, or for all."""
        effects = self.iate(**which)
        positions = np.arange(len(effects))
        if row is not None:
            positions = positions[effects.index.isin([row])]
            if len(positions) != 1:
                raise ValueError(f"{len(positions)} rows of iate() have the label {row!r}, not 1.")
        return self._explanation(effects, positions, walks).plot(row, self._glossary, ax)

    def _explanation(
        self, effects: pd.DataFrame, positions: Array, walks: int | None
    ) -> Explanation:
        return Explanation.of(self.population, effects, positions, walks)

    def effect_function(self, **which: Unpack[Which]) -> EffectFunction:
        """A function from new rows' features to their effects, as the package shap takes it."""
        return EffectFunction.of(self._study, self.iate(**which))

    def plot_iate(
        self,
        treatment: Any = None,
        control: Any = None,
        outcome: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The distribution of individual effects."""
        targets = self._study.outcome_targets(treatment=treatment, control=control, outcome=outcome)
        return individual.plot_individual(self.population, targets, ax)

    # Can it be trusted?

    @property
    def validator(self) -> HeterogeneityValidator:
        """Tests and calibration; for held-out rows, of the trained model's own predictions."""
        self.population.require_training("The validator")
        if not self.population.in_scores.all():
            raise NotApplicable("The validator tests all training rows. Use model.validator.")
        return HeterogeneityValidator(self.population)

    def compare(
        self, predictions: Any, *, target: Weighting = "autoc", **which: Unpack[Which]
    ) -> Estimates:
        """Other predictions' loss and RATE less the model's, on held-out rows, with paired errors.

        Args:
            predictions: Predicted effects as a Series, or a dict or frame of several. Arrays are
                matched by position, and a number stands for a constant effect. They must not
                have been learnt from these rows.
            target: The RATE's weighting, `"autoc"` or `"qini"`.
        """
        return compare(self.population, predictions, self._study.target(**which), target)

    def support(self) -> pd.DataFrame:
        """For each contrast, the rows on common support, and those that lack it in either arm."""
        return summary.support_table(self.population)

    def plot_overlap(self, arm: Any = None, ax: Axes | None = None) -> Axes:
        """An arm's propensity in the training rows of each arm; by default the worst supported."""
        return summary.plot_propensities(self._study, arm, ax)

    def describe(self, **which: Unpack[Which]) -> Description:
        """The sample by arm, before and after weighting, with the `unadjusted` differences."""
        return describe(self.population, self._study.targets(**which))

    def balance(
        self, *, treatment: Any = None, control: Any = None, treated: bool = False
    ) -> Balance:
        """Standardised differences between arms before and after weighting, and effective sizes."""
        targets = self._study.targets(treated, treatment=treatment, control=control)
        return balance(self.population, [target for target in targets if target.outcome == 0])

    def by_learner(self, **which: Unpack[Which]) -> Estimates:
        """The average effect when each learner alone centres the rows, and with the stack."""
        return by_learner(self.population, self._study.targets(**which))

    def sensitivity(
        self,
        outcome_share: float = 0.03,
        treatment_share: float = 0.03,
        *,
        rho: float = 1.0,
        benchmark: FeatureSets = (),
        level: float = 0.95,
        **which: Unpack[Which],
    ) -> Sensitivity:
        """Bounds on the ATE under an omitted confounder, and how strong one would have to be.

        Args:
            outcome_share: The share of the outcome's residual variance that it explains.
            treatment_share: The share of the inverse-propensity weights' variance that it adds.
            rho: How well its two effects line up; 1 is the worst case.
            benchmark: Observed features, or named groups of them, whose strength to report.
            level: Of the one-sided confidence limit on each bound.
        """
        strength = Strength(outcome_share, treatment_share, rho)
        targets = self._study.targets(**which)
        return sensitivity(self.population, targets, strength, benchmark, level)

    def attrition_bounds(self, **which: Unpack[Which]) -> Estimates:
        """Lee's bounds on the effects, for those who doubt that missing outcomes are random."""
        return attrition_bounds(self.population, self._study.targets(**which))

    def placebo(self, column: Column = None) -> Estimates:
        """Effects that must be zero, from a model retrained with the same settings.

        Those on a `column` that the treatment cannot have changed; or, without one, those of
        arms assigned among the controls by their estimated propensities.
        """
        return placebo(self.population, column)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        groups: Sequence[Column] | None = None,
        policy: OptimalPolicy | None = None,
        title: str | None = None,
        sections: Sequence[str] | None = None,
    ) -> None:
        """Write the study as one self-contained HTML page, in which nothing rests on under 10 rows.

        Args:
            path: The file to write.
            groups: Columns to show group effects by; by default the features that matter most.
            policy: A policy to solve and evaluate.
            title: The page's heading.
            sections: The names of those to show after the first page; by default all.
        """
        report = Report(population=self.population, groups=self._own(groups), policy=policy)
        report.write(path, title, sections)

    def _sections(self) -> tuple[list[str], list[Estimates]]:
        rows = self.population
        sentences = [*summary.sample_sentences(rows), *summary.support_sentences(rows)]
        return sentences, aggregates.headline(rows)

    def _tables(self) -> tuple[list[str], list[Estimates]]:
        sentences, tables = self._sections()
        return sentences, [table.labelled(self._glossary) for table in tables]

    def to_latex(self) -> str:
        """The tables that `print` shows, for LaTeX with the packages booktabs and graphicx."""
        _, tables = self._tables()
        return "\n".join(table.to_latex() for table in tables)

    def to_markdown(self) -> str:
        """The tables that `print` shows, as Markdown."""
        _, tables = self._tables()
        return "\n".join(table.to_markdown() for table in tables)

    def __repr__(self) -> str:
        sentences, tables = self._tables()
        lines = (textwrap.fill(sentence, 100, subsequent_indent="  ") for sentence in sentences)
        return "\n\n".join(["\n".join(lines), *map(repr, tables)])

    def _repr_html_(self) -> str:
        sentences, tables = self._tables()
        text = "<br>".join(map(html.escape, sentences))
        return f"<p>{text}</p>{''.join(table._repr_html_() for table in tables)}"
