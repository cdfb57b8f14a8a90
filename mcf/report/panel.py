"""What the report of a panel says, section by section."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mcf.designs import Target
from mcf.disclosure import FEWEST_ROWS
from mcf.effects import Estimates, Population
from mcf.effects.groups import Column
from mcf.effects.labels import glossary_of
from mcf.glossary import Glossary
from mcf.panel import PanelStudy, averages
from mcf.panel.event_study import EventStudy, event_study
from mcf.panel.population import PanelRows
from mcf.panel.sensitivity import MULTIPLES, trend_sensitivity
from mcf.panel.summary import ASSUMPTION, panel_sentences
from mcf.problems import NotApplicable
from mcf.report import findings
from mcf.report.claims import claims_of, in_words
from mcf.report.page import Page, Section, Topic
from mcf.report.sections import BINS, DETAILED_OUTCOMES, LEVEL, settings_section
from mcf.report.variation import Variation, large_enough

FRAGILE = " So the result is fragile: less drift than was seen before the start would undo it."


@dataclass(frozen=True)
class PanelReport(Page):
    """What to report on. Nothing is computed until `html` is called."""

    rows: PanelRows
    groups: Sequence[Column] | None = None  # by default, the features that matter most

    def sections(self) -> list[Section]:
        study = self._study
        features = study.config.features
        variation = Variation(
            population=Population(study.for_tests if features else study.stacked, None),
            features=features,
            outcomes=study.design.outcomes[:DETAILED_OUTCOMES],
            glossary=self._glossary,
            groups=self.groups,
            group_effects=self._group_effects,
        )
        sample = self._section("sample", "The panel")
        sample.say(*panel_sentences(study), "In the tables, n counts the treated units.")
        return [
            self._averages(),
            self._over_time(),
            variation.by_group(),
            variation.tests(),
            variation.drivers(),
            sample,
            self._sensitivity(),
            settings_section(study.config),
        ]

    @property
    def subject(self) -> str:
        return self._glossary.name(self._study.design.arms.name)

    @property
    def _study(self) -> PanelStudy:
        return self.rows.study

    @property
    def _detailed(self) -> list[Target]:
        return self._study.stacked.targets()[:DETAILED_OUTCOMES]

    @cached_property
    def _glossary(self) -> Glossary:
        return glossary_of(self._study)

    @cached_property
    def _event_studies(self) -> list[EventStudy]:
        return [event_study(self._study, [t]).labelled(self._glossary) for t in self._detailed]

    def _section(self, name: str, heading: str) -> Section:
        return Section(name=name, heading=heading, glossary=self._glossary)

    def _outcome_of(self, periods: EventStudy) -> str:
        return self._glossary.name(periods.labels.outcome[0])

    def _averages(self) -> Section:
        study = self._study
        overall = averages.average(study, study.stacked.targets()).labelled(self._glossary)
        if min(overall.n.min(), study.panel.compares.sum()) < FEWEST_ROWS:
            raise NotApplicable(
                f"A report holds nothing that rests on fewer than {FEWEST_ROWS} units, but the "
                "treated or their comparisons are fewer. Print the results."
            )
        section = self._section("averages", "Average effects on the treated")
        section.find(Topic.FOUND, *findings.average_effects(overall, "among the treated"))
        section.find(
            Topic.WHOM,
            f"The results describe the {overall.n.max():,} treated units, of {len(study.panel):,} "
            "in all, from their start on. They do not say what would happen to the others.",
        )
        section.find(Topic.SURE, findings.chance(overall))
        section.find(Topic.OVERTURN, ASSUMPTION)
        if doubtful := [self._outcome_of(each) for each in self._event_studies if each.is_in_doubt]:
            outcomes = in_words(doubtful)
            section.find(Topic.FOUND, f"But {outcomes} moved apart even before the start.")
            section.find(
                Topic.ACTION,
                f"Do not act on the effect on {outcomes} until you know why the trends differed.",
            )
        else:
            section.find(Topic.ACTION, findings.advice(overall))

        section.table(overall)
        for target in self._detailed:
            by_cohort = averages.cohort_effects(study, [target], by_time=False)
            shown = large_enough(section, by_cohort, by_cohort.n >= FEWEST_ROWS)
            if len(shown) > 1:
                section.show(shown)
        return section

    def _over_time(self) -> Section:
        section = self._section("design", "Effects over time, and the trends before")
        section.say(
            "Period 0 is a unit's first treated one. Each effect is a change since the last "
            "untreated period. Early and late periods are seen in only some of the cohorts."
        )
        for periods in self._event_studies:
            shown = large_enough(section, periods, periods.n >= FEWEST_ROWS)
            section.say(periods.conclusion)
            section.figure(shown.plot)
            section.table(Estimates.of(shown))  # The test above is of all periods.
            section.find(Topic.FOUND, _course(shown))
            section.find(Topic.SURE, f"For {self._outcome_of(periods)}: {periods.conclusion}")
        return section

    def _sensitivity(self) -> Section:
        section = self._section("sensitivity", "What if the trends are not parallel?")
        for target in self._detailed:
            bounds = section.attempt(trend_sensitivity, self._study, target, MULTIPLES, LEVEL)
            if bounds is None:
                break
            is_fragile = 0 < bounds.breakdown < 1
            section.find(Topic.OVERTURN, bounds.conclusion + (FRAGILE if is_fragile else ""))
            section.show(bounds)
        return section

    def _group_effects(self, column: Column, outcome: Hashable) -> Estimates:
        groups = self.rows.groups(column, BINS, shareable=True)
        targets = self._study.stacked.targets(outcome=outcome)
        return averages.group_effects(self._study, groups, targets)


def _course(periods: Estimates) -> str:
    """Give the effect in the first and the last period from the start on."""
    after = [each for each in claims_of(periods) if each.row.period >= 0 and each.row.se > 0]
    if len(after) < 2:
        return ""
    first, *_, last = after
    return (
        f"The effect on {first.outcome} is {first.with_interval} in period {first.row.period:g}, "
        f"and {last.with_interval} in period {last.row.period:g}, where 0 is the start. The later "
        f"figure is for the {last.row.n:,} units that were followed so long."
    )
