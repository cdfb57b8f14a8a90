"""What the report says, section by section."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from itertools import combinations
from platform import python_version
from typing import Any

import numpy as np

from mcf.config import Config, Names, as_names
from mcf.designs import Question, Target
from mcf.diagnostics.comparability import balance
from mcf.diagnostics.confounding import sensitivity
from mcf.diagnostics.learners import learner_table
from mcf.diagnostics.omitted_bias import Strength
from mcf.disclosure import FEWEST_ROWS, too_few
from mcf.effects import Estimates, Population, aggregates, individual, summary
from mcf.effects.groups import Column, everyone, make_groups
from mcf.effects.labels import glossary_of, named_arms
from mcf.estimator import Study
from mcf.glossary import Glossary
from mcf.learners.sharing.learner import SHARED
from mcf.policy import OptimalPolicy
from mcf.problems import NotApplicable
from mcf.report import findings
from mcf.report.claims import in_words
from mcf.report.designs import design_sections
from mcf.report.page import Page, Section, Topic
from mcf.report.variation import Variation, large_enough
from mcf.tables import ARMS, heading, sheet_of, translated
from mcf.validation.pooling import holm
from mcf.version import __version__

# Further outcomes appear among the average effects only.
DETAILED_OUTCOMES = 3
# With more arms than this beside the control, their pairs are too many to show.
MOST_COMPARED_ARMS = 10

# A continuous column is cut into quintiles.
BINS = 5

OUTER_BARS = f"The outer bars are open-ended: each holds at least the {FEWEST_ROWS} outermost rows."
BY_LOTTERY = "If the treatment was assigned by lottery, no hidden factor can have steered it."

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

    def sections(self) -> list[Section]:
        self._require_enough_rows()
        config = self._study.config
        variation = Variation(
            population=self.population,
            features=config.features,
            outcomes=self._outcomes,
            glossary=self._glossary,
            groups=self.groups,
            group_effects=self._group_effects,
        )
        self.population.require_averages()
        of_design = list(design_sections(self.population, self._outcomes))
        sections = [
            self._averages(has_other_effect=any(each.has_effect for each in of_design)),
            self._arms(),
            *of_design,
            variation.by_group(),
            self._individual_effects(),
            variation.tests(),
            variation.drivers(),
        ]
        if self.policy is not None:
            sections.append(self._allocation(self.policy))
        return [
            *sections,
            self._sample(),
            self._balance(),
            self._sensitivity(),
            self._learners(),
            settings_section(config, self.policy, self._study.is_held_out),
        ]

    @property
    def subject(self) -> str:
        return in_words(map(self._glossary.name, self._study.design.treatment_columns))

    @property
    def _study(self) -> Study:
        return self.population.study

    @property
    def _outcomes(self) -> Names:
        return self._study.design.outcomes[:DETAILED_OUTCOMES]

    @cached_property
    def _glossary(self) -> Glossary:
        return glossary_of(self._study)

    @cached_property
    def _headline(self) -> list[Estimates]:
        """The average effects, and then any stages that they are made of."""
        return [each.labelled(self._glossary) for each in aggregates.headline(self.population)]

    def _section(self, name: str, heading: str) -> Section:
        return Section(name=name, heading=heading, glossary=self._glossary)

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
        section = self._section("sample", "Sample and common support")
        section.say(*summary.sample_sentences(self.population))
        section.say(*summary.support_sentences(self.population))
        section.figure(summary.plot_propensities, self._study, None)
        section.say(OUTER_BARS)
        section.find(Topic.SURE, " ".join(summary.recording_sentences(self._study)))
        return section

    def _balance(self) -> Section:
        """Compare the arms' features, which is the same for every outcome."""
        section = self._section("balance", "Were the arms comparable?")
        if not self._study.schema.features.names:
            section.say("There are no features to compare them in.")
            return section
        targets = self._study.targets(outcome=self._outcomes[0])
        comparison = section.attempt(balance, self.population, targets)
        if comparison is not None:
            section.say(comparison.conclusion)
            section.figure(comparison.plot)
            sizes = translated(comparison.sizes, dict.fromkeys(ARMS, comparison.glossary.arm))
            section.table(sheet_of(sizes, "Effective sample sizes"))
            section.find(Topic.SURE, findings.comparability(comparison))
        return section

    def _learners(self) -> Section:
        """Name the learners that adjust for the features."""
        section = self._section(
            "learners", "What adjusts for the features, and learns the effects?"
        )
        table = learner_table(self._study).dropna(subset="loss")
        if table.empty:
            section.say("This model was saved without a record of its learners.")
            return section
        section.say(
            "Each learner is weighed by its loss on rows that it never saw; the stack is all of "
            "them together. Those that added nothing in a trial are not listed."
        )
        if (table.learner == SHARED).any():
            section.say(
                "The outcomes share models, whose learners are not listed. For an effect, the "
                "weight is the shared models' part in it, and its own model has the rest."
            )
        section.table(sheet_of(translated(table, {"target": self._learnt_target}), "Learners"))
        return section

    def _learnt_target(self, target: Any) -> str:
        """Label a column's name, which may follow the words "effect on"."""
        before, joint, name = str(target).rpartition("effect on ")
        return f"{before}{joint}{self._glossary.name(name)}"

    def _averages(self, has_other_effect: bool) -> Section:
        """Show the average effects on all outcomes, and the tables that go with them."""
        section = self._section("averages", "Average effects")
        design = self._study.design
        averages, *stages = self._headline
        section.find(Topic.FOUND, *findings.average_effects(averages, design.whom))
        section.find(Topic.WHOM, " ".join(self._scope(averages)))
        section.find(Topic.WHOM, findings.first_stage(stages[0]) if stages else design.remark)
        section.find(Topic.SURE, findings.chance(averages))
        section.find(Topic.OVERTURN, replace(design, arms=named_arms(self._study)).assumption)
        section.find(Topic.ACTION, findings.advice(averages, has_other_effect))

        section.show(averages)
        if design.remark:
            section.say(design.remark)
        for stage in stages:
            section.table(stage)
        groups = everyone(self.population)
        if design.answers(Question.LEVELS):
            means = section.attempt(aggregates.mean_outcomes, self.population, groups, None)
            if means := _show_large_enough(section, means):
                section.find(Topic.FOUND, findings.baseline(means, design.treatment.labels[0]))
        if design.answers(Question.TREATED):
            targets = self._study.targets(True)
            effects = section.attempt(aggregates.group_effects, self.population, groups, targets)
            _show_large_enough(section, effects)
        return section

    def _scope(self, averages: Estimates) -> Iterator[str]:
        """Say whom the averages describe."""
        cases = self.population.counted.sum()
        if self.population.is_training:
            yield f"The results describe the {cases:,} cases studied, and need not hold elsewhere."
        else:
            yield f"The results are a prediction for {cases:,} cases, from a study of others."
        if count := len(self._study.config.confounders):
            yield f"They adjust for what was measured of each case, its features ({count} in all)."
        if lost := cases - averages.n.min():
            yield (
                f"A comparison leaves out up to {lost:,.0f} of them, who have no counterparts to "
                "be compared with."
            )

    def _arms(self) -> Section:
        """Compare the arms other than the control with each other."""
        section = self._section("arms", "The arms against each other")
        study = self._study
        arms = [target.arm for target in study.targets(outcome=self._outcomes[0])]
        if len(arms) > MOST_COMPARED_ARMS:
            section.say("The pairs are too many to show. results.ate(control=...) gives any.")
        if not 1 < len(arms) <= MOST_COMPARED_ARMS:
            return section
        for outcome in study.outcomes(list(self._outcomes)):
            targets = [Target(outcome, arm, control) for control, arm in combinations(arms, 2)]
            pairs = aggregates.group_effects(self.population, everyone(self.population), targets)
            pairs = replace(pairs, title=study.design.title("Differences"), glossary=self._glossary)
            shown = large_enough(section, pairs, ~too_few(pairs.n))
            if len(shown):
                p_values = holm(shown.to_frame().p_value.fillna(1).to_numpy())
                finding = findings.arms_compared(shown, p_values)
                section.find(Topic.FOUND, finding)
                section.say(finding, "This allows for all pairs; the table takes each by itself.")
                section.show(shown)
        return section

    def _group_effects(self, column: Column, outcome: Hashable) -> Estimates:
        groups = make_groups(self.population, column, BINS, shareable=True)
        targets = self._study.targets(outcome=outcome)
        return aggregates.group_effects(self.population, groups, targets)

    def _individual_effects(self) -> Section:
        """Draw the distribution of the predicted effects."""
        section = self._section("individual", "Individual effects")
        section.say(
            "These are predictions. They spread less than true effects do, and they differ "
            "between rows even if true effects do not.",
            OUTER_BARS,
        )
        for outcome in self._outcomes:
            targets = self._study.targets(outcome=outcome)
            section.figure(individual.plot_individual, self.population, targets)
        return section

    def _sensitivity(self) -> Section:
        """Bound the average effects under an omitted confounder."""
        section = self._section("sensitivity", "What if a confounder is missing?")
        section.say("In a randomised trial none is, and this section can be skipped.")
        sentences = []
        for outcome in self._outcomes:
            targets = self._study.targets(outcome=outcome)
            bounds = section.attempt(
                sensitivity, self.population, targets, CONFOUNDER, benchmark=(), level=LEVEL
            )
            if bounds is None:
                break
            section.show(bounds)
            sentences.append(findings.confounding(bounds, self._headline[0]))
        if any(sentences):
            section.find(Topic.OVERTURN, *sentences, BY_LOTTERY)
        return section

    def _allocation(self, policy: OptimalPolicy) -> Section:
        """Show the policy's rule, and what learning it is worth."""
        section = self._section("policy", "Who should get which programme?")
        # A policy reads its rows from anything that has a `population`.
        rule = section.attempt(policy.solve, self)
        gains = None if rule is None else section.attempt(policy.evaluate, self)
        if rule is None or gains is None:
            return section
        section.find(Topic.ACTION, findings.policy_value(gains))
        section.say(
            "Each fifth of the rows but the first was given a rule learnt on the earlier ones. The "
            "allocations that it is compared with need not keep to the rule's limits."
        )
        section.figure(rule.plot)
        section.code(str(rule))
        section.show(gains)
        for name in as_names(policy.get_params()["var_protected_name"]):
            self._by_protected_group(section, policy, name)
        return section

    def _by_protected_group(self, section: Section, policy: OptimalPolicy, name: Hashable) -> None:
        """Show who is given what, and what each group gains against nobody being treated."""
        gains = section.attempt(policy.evaluate, self, by=name)
        if gains is None or gains.shares is None:
            return
        column = self._glossary.name(name)
        shares = large_enough(section, gains.shares, gains.shares.n >= FEWEST_ROWS)
        sheet = shares.labelled(self._glossary).sheet()
        cells = sheet.cells.drop(columns=list(map(heading, ("se", "lower", "upper", "p_value"))))
        section.table(replace(sheet, caption=f"{sheet.caption}, by {column}", cells=cells, note=""))

        # The gain of all rows, less the other groups', would give any one group's away.
        if gains.fewest_treated < FEWEST_ROWS:
            section.say(f"Gains by {column} are not shown: one rests on under {FEWEST_ROWS} rows.")
            return
        is_shown = (gains.labels.against == gains.baseline) & (gains.n >= FEWEST_ROWS)
        section.table(replace(gains.select(is_shown), title=f"{gains.title}, by {column}"))
        section.find(Topic.ACTION, *gains.conclusion.splitlines())


def settings_section(
    config: Config, policy: OptimalPolicy | None = None, is_held_out: bool = False
) -> Section:
    """List the keywords and versions that would give the same numbers again."""
    section = Section(name="settings", heading="To reproduce this study")
    keywords = config.changed() | {"gen_seed": config.gen_seed}
    keywords.pop("gen_labels", None)  # They change no number, and may name rare values.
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


def _show_large_enough(section: Section, estimates: Estimates | None) -> Estimates | None:
    """Add a table of those estimates that rest on enough rows, and return them."""
    if estimates is None:
        return None
    shown = large_enough(section, estimates, ~too_few(estimates.n))
    if len(shown):
        section.table(shown)
    return shown


def _call_lines(name: str, keywords: dict[str, Any]) -> list[str]:
    """Write a call as Python source, with a line for each keyword."""
    arguments = [f"    {keyword}={value!r}," for keyword, value in keywords.items()]
    return [f"{name}(", *arguments, ")"]
