"""What the report says, section by section."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np

from mcf.config import Config, Names
from mcf.data import Array
from mcf.designs import Question
from mcf.diagnostics.comparability import balance
from mcf.diagnostics.confounding import sensitivity
from mcf.diagnostics.drivers import importance
from mcf.diagnostics.learners import learner_table
from mcf.diagnostics.omitted_bias import Strength
from mcf.disclosure import FEWEST_ROWS, too_few
from mcf.effects import Estimates, Population, aggregates, individual, summary
from mcf.effects.groups import Column, everyone, listed, make_groups
from mcf.estimator import Study
from mcf.policy import OptimalPolicy
from mcf.problems import NotApplicable
from mcf.report import findings
from mcf.report.designs import design_sections
from mcf.report.page import Page, Section, render
from mcf.tables import p_text
from mcf.validation import HeterogeneityValidator
from mcf.version import __version__

# Further outcomes appear among the average effects only.
DETAILED_OUTCOMES = 3

# Unless the caller names columns, effects are shown by this many features at most.
MOST_GROUPINGS = 3
# An unordered feature with more levels than this is not picked to form groups.
MOST_GROUPS = 20
# A continuous column is cut into quintiles.
BINS = 5

# A ranking's curve moves in steps of a twentieth of the four fifths of the rows that are tested.
FEWEST_RANKED_ROWS = 25 * FEWEST_ROWS
OUTER_BARS = f"The outer bars are open-ended: each holds at least the {FEWEST_ROWS} outermost rows."

# The findings name this many features as the drivers of an effect, and its table shows this many.
DRIVERS_NAMED = 3
DRIVERS_SHOWN = 8

# The omitted confounder and the level of its limits are the defaults of `results.sensitivity`.
CONFOUNDER = Strength(outcome_share=0.03, treatment_share=0.03, rho=1.0)
LEVEL = 0.95

# The libraries whose versions can change the numbers.
LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "numba")


@dataclass(frozen=True)
class Report(Page):
    """What to report on. Nothing is computed until `html` is called."""

    population: Population
    groups: Sequence[Column] | None = None  # by default, the features that matter most
    policy: OptimalPolicy | None = None

    def html(self, title: str | None = None) -> str:
        self._require_enough_rows()
        design = self._study.design
        opening = [self._sample(), self._balance(), self._learners(), self._averages()]
        opening += design_sections(self.population, self._outcomes)
        # The drivers come later on the page, but they pick the groups.
        drivers_section, drivers = self.drivers(self._study.config.features)
        sections = [
            *opening,
            self._group_effects(drivers),
            self._individual_effects(),
            self.tests(),
            drivers_section,
            self._sensitivity(),
        ]
        if self.policy is not None:
            sections.append(self._allocation(self.policy))
        sections.append(settings_section(self._study.config, self.policy, self._study.is_held_out))
        return render(
            title or f"Effects of {' and '.join(map(str, design.treatment_columns))}",
            sections,
            design.assumption,
        )

    @property
    def _study(self) -> Study:
        return self.population.study

    @property
    def _outcomes(self) -> Names:
        return self._study.design.outcomes[:DETAILED_OUTCOMES]

    def _require_enough_rows(self) -> None:
        """Refuse a report whose headline, an average effect, would rest on a few rows."""
        population = self.population
        self._study.require_rows()
        self._study.require_shareable("A report")
        on_support = summary.support_table(population).on_support.to_numpy()
        fewest = min([population.counted.sum(), *on_support[on_support > 0]])
        if population.is_training:
            by_arm = np.bincount(population.arm[population.counted])
            fewest = min(fewest, by_arm[by_arm > 0].min())
        if fewest < FEWEST_ROWS:
            raise NotApplicable(
                f"A report holds nothing that rests on fewer than {FEWEST_ROWS} rows, but an "
                f"average effect here, or one of its arms, has {fewest:.0f}. Report on more rows, "
                "or print the results."
            )

    def _sample(self) -> Section:
        """Say which rows there are, and which of them have common support."""
        section = Section(heading="Sample and common support")
        section.say(*summary.sample_sentences(self.population))
        section.say(*summary.support_sentences(self.population))
        section.figure(summary.plot_propensities, self._study, None)
        section.say(OUTER_BARS)
        return section

    def _balance(self) -> Section:
        """Compare the arms' features, which is the same for every outcome."""
        section = Section(heading="Were the arms comparable?")
        if not self._study.schema.features.names:
            section.say("There are no features to compare them in.")
            return section
        targets = self._study.targets(outcome=self._outcomes[0])
        comparison = section.attempt(balance, self.population, targets)
        if comparison is not None:
            section.say(comparison.conclusion)
            section.figure(comparison.plot)
            section.table(comparison.sizes, "Effective sample sizes")
        return section

    def _learners(self) -> Section:
        """Name the learners that adjust for the features."""
        section = Section(heading="What adjusts for the features, and learns the effects?")
        table = learner_table(self._study).dropna(subset="loss")
        if table.empty:
            section.say("This model was saved without a record of its learners.")
            return section
        section.say(
            "Each learner is weighed by its loss on rows that it never saw; the stack is all of "
            "them together. Those that added nothing in a trial are not listed."
        )
        section.table(table, "Learners")
        return section

    def _averages(self) -> Section:
        """Show the average effects on all outcomes, and the tables that go with them."""
        section = Section(heading="Average effects")
        averages, *stages = aggregates.headline(self.population)
        section.findings += findings.average_effects(averages, self._study.design.whom)
        some_rows_left_out = (averages.n < self.population.counted.sum()).any()
        if some_rows_left_out:
            section.findings += summary.support_sentences(self.population)

        if len(self._study.design.outcomes) > DETAILED_OUTCOMES:
            section.figure(averages.plot)
        else:  # a few outcomes seldom share a scale
            for outcome in self._outcomes:
                section.figure(averages.select(averages.labels.outcome == outcome).plot)
        section.table(averages.to_frame(), averages.title)

        if self._study.design.remark:
            section.say(self._study.design.remark)
        for stage in stages:
            section.table(stage.to_frame(), stage.title)
        for question, compute in (
            (Question.LEVELS, self._mean_outcomes),
            (Question.TREATED, self._effects_on_the_treated),
        ):
            estimates = section.attempt(compute) if self._study.design.answers(question) else None
            if estimates is not None:
                shown = large_enough(section, estimates, ~too_few(estimates.n))
                if len(shown):
                    section.table(shown.to_frame(), shown.title)
        return section

    def _mean_outcomes(self) -> Estimates:
        return aggregates.mean_outcomes(self.population, everyone(self.population), None)

    def _effects_on_the_treated(self) -> Estimates:
        on_the_treated = self._study.targets(True)
        return aggregates.group_effects(self.population, everyone(self.population), on_the_treated)

    def _group_effects(self, drivers: list[Hashable]) -> Section:
        """Show effects by the caller's columns, or else by the features that drive them."""
        section = Section(heading="Effects by group")
        if self.groups is None and drivers:
            section.say(
                "These features were picked because effects seem to vary with them, so the "
                "gaps may be somewhat overstated."
            )
        for column in self.grouping_columns(drivers, among=self._study.config.features):
            groups = make_groups(self.population, column, BINS, shareable=True)
            for outcome in self._outcomes:
                targets = self._study.targets(outcome=outcome)
                show_groups(section, aggregates.group_effects(self.population, groups, targets))
        return section

    def grouping_columns(self, drivers: list[Hashable], among: Names) -> Sequence[Column]:
        """Return the caller's columns; or the first drivers; or else the first features."""
        if self.groups is not None:
            return listed(self.groups)
        suitable = [
            reader.name
            for reader in self._study.schema.modifier_readers
            if reader.name in among and (reader.ordered or len(reader.levels or []) <= MOST_GROUPS)
        ]
        if drivers:
            suitable = [name for name in drivers if name in suitable]
        return suitable[:MOST_GROUPINGS]

    def _individual_effects(self) -> Section:
        """Draw the distribution of the predicted effects."""
        section = Section(heading="Individual effects")
        section.say(
            "These are predictions. They spread less than true effects do, and they differ "
            "between rows even if true effects do not; the next section tests that.",
            OUTER_BARS,
        )
        for outcome in self._outcomes:
            targets = self._study.targets(outcome=outcome)
            section.figure(individual.plot_individual, self.population, targets)
        return section

    def tests(self) -> Section:
        """Run the tests for heterogeneity."""
        section = Section(heading="Do the effects really vary?")
        validator = section.attempt(HeterogeneityValidator, self.population)
        if validator is None:
            return section
        fewest_ranked = min(self._study.scores.supported(t).sum() for t in self._study.targets())
        for outcome in self._outcomes:
            tests = section.attempt(validator.summary, outcome=outcome)
            if tests is not None:
                section.findings.append(tests.conclusion)
                section.say(tests.conclusion)
                if fewest_ranked >= FEWEST_RANKED_ROWS:
                    section.figure(tests.plot)
                section.table(tests.to_frame(), tests.title)
        return section

    def drivers(self, features: Names) -> tuple[Section, list[Hashable]]:
        """Return the section on the features' importance, and the features that it names."""
        section = Section(heading="What do the effects vary with?")
        drivers: list[Hashable] = []
        for outcome in self._outcomes:
            targets = self._study.targets(outcome=outcome)
            shares = section.attempt(importance, self.population, features, targets)
            if shares is None:
                break
            for arm, table in shares.to_frame().groupby("treatment", sort=False):
                effect = f"the effect of {arm} on {outcome}"
                clear = table.feature[table.lower > 0].tolist()[:DRIVERS_NAMED]
                if not clear:
                    section.say(f"No feature was found to drive {effect}.")
                    continue
                section.show(shares.select(table.index[table.estimate > 0][:DRIVERS_SHOWN]))
                names = ", ".join(str(name) for name in clear)
                section.findings.append(f"What drives {effect}: {names}.")
                drivers += [name for name in clear if name not in drivers]
        return section, drivers

    def _sensitivity(self) -> Section:
        """Bound the average effects under an omitted confounder."""
        section = Section(heading="What if a confounder is missing?")
        section.say("In a randomised trial none is, and this section can be skipped.")
        for outcome in self._outcomes:
            targets = self._study.targets(outcome=outcome)
            bounds = section.attempt(
                sensitivity, self.population, targets, CONFOUNDER, benchmark=(), level=LEVEL
            )
            if bounds is None:
                return section
            section.show(bounds)
            how_to_read = bounds.conclusion.replace("`", "")
        section.say(how_to_read)
        return section

    def _allocation(self, policy: OptimalPolicy) -> Section:
        """Show the policy's rule, and what learning it is worth."""
        section = Section(heading="Who should get which programme?")
        # A policy reads its rows from anything that has a `population`.
        rule = section.attempt(policy.solve, self)
        gains = None if rule is None else section.attempt(policy.evaluate, self)
        if rule is None or gains is None:
            return section
        section.findings.append(findings.policy_value(gains))
        section.say(
            "Each fifth of the rows but the first was given a rule learnt on the earlier ones. The "
            "allocations that it is compared with need not keep to the rule's limits."
        )
        section.figure(rule.plot)
        section.code(str(rule))
        section.show(gains)
        return section


def settings_section(
    config: Config, policy: OptimalPolicy | None = None, is_held_out: bool = False
) -> Section:
    """List the keywords and versions that would give the same numbers again."""
    section = Section(heading="To reproduce this study")
    keywords = config.changed() | {"gen_seed": config.gen_seed}
    section.code(*_call_lines("ModifiedCausalForest", keywords))
    if is_held_out:
        section.say("Train it, and pass the held-out rows to model.evaluate.")
    if policy is not None:
        section.code(*_call_lines("OptimalPolicy", policy.changed_keywords()))
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    section.say(
        f"Other keywords have their defaults. Versions: modified-causal-forest {__version__}, "
        f"Python {python_version()}, {versions}."
    )
    return section


def show_groups(section: Section, effects: Estimates) -> None:
    """Add the effects of the groups that are large enough to show, and test that they are equal."""
    shown = large_enough(section, effects, _shareable_groups(effects))
    if len(shown):
        section.show(shown)
    if shown.labels.group[shown.se > 0].nunique() > 1:
        test = shown.differences(by="group").joint_test()
        section.say(f"Test of equal effects in all groups: p {p_text(test.p_value)}.")


def _shareable_groups(effects: Estimates) -> Array:
    """Say of each effect whether it may be shown. Common support can leave a group few rows.

    If those left out of a contrast are few in all, the next smallest group goes with them.
    Otherwise the average effect, less the groups that are shown, would give them away.
    """
    shareable = effects.n >= FEWEST_ROWS
    for rows in effects.labels.groupby("treatment", sort=False).indices.values():
        shown = rows[shareable[rows]]
        if len(shown) and too_few(effects.n[rows].sum() - effects.n[shown].sum()):
            shareable[shown[effects.n[shown].argmin()]] = False
    return shareable


def large_enough(section: Section, estimates: Estimates, shareable: Array) -> Estimates:
    """Return the shareable estimates, and say so if there are others."""
    if not shareable.all():
        section.say(
            f"{estimates.title}: estimates that rest on under {FEWEST_ROWS} rows, or would give "
            "such an estimate away, are not shown."
        )
    return estimates.select(shareable)


def _call_lines(name: str, keywords: dict[str, Any]) -> list[str]:
    """Write a call as Python source, with a line for each keyword."""
    arguments = [f"    {keyword}={value!r}," for keyword, value in keywords.items()]
    return [f"{name}(", *arguments, ")"]
