"""What the report of a panel says, section by section."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcf.designs import Target
from mcf.disclosure import FEWEST_ROWS
from mcf.effects import Population
from mcf.effects.groups import Column, listed
from mcf.panel import PanelStudy, averages
from mcf.panel.event_study import event_study
from mcf.panel.population import PanelRows
from mcf.panel.sensitivity import MULTIPLES, trend_sensitivity
from mcf.panel.summary import ASSUMPTION, panel_sentences
from mcf.problems import NotApplicable
from mcf.report import findings
from mcf.report.page import Page, Section, render
from mcf.report.sections import (
    BINS,
    DETAILED_OUTCOMES,
    LEVEL,
    Report,
    large_enough,
    settings_section,
    show_groups,
)


@dataclass(frozen=True)
class PanelReport(Page):
    """What to report on. Nothing is computed until `html` is called."""

    rows: PanelRows
    groups: Sequence[Column] | None = None  # by default, the features that matter most

    def html(self, title: str | None = None) -> str:
        study = self._study
        sample = Section(heading="The panel")
        sample.say(*panel_sentences(study))
        sections = [sample, self._averages(), self._over_time(), self._sensitivity()]
        if study.config.features:
            within = Report(population=Population(study.for_tests, None), groups=self.groups)
            drivers_section, drivers = within.drivers(study.config.features)
            columns = within.grouping_columns(drivers, among=study.config.features)
            sections += [self._group_effects(columns), within.tests(), drivers_section]
        elif self.groups is not None:
            sections.append(self._group_effects(listed(self.groups)))
        sections.append(settings_section(study.config))
        title = title or f"Effects of {study.design.arms.name}"
        return render(title, sections, ASSUMPTION, counted="the treated units behind an average")

    @property
    def _study(self) -> PanelStudy:
        return self.rows.study

    @property
    def _detailed(self) -> list[Target]:
        return self._study.stacked.targets()[:DETAILED_OUTCOMES]

    def _averages(self) -> Section:
        study = self._study
        overall = averages.average(study, study.stacked.targets())
        if min(overall.n.min(), study.panel.compares.sum()) < FEWEST_ROWS:
            raise NotApplicable(
                f"A report holds nothing that rests on fewer than {FEWEST_ROWS} units, but the "
                "treated or their comparisons are fewer. Print the results."
            )
        section = Section(heading="Average effects on the treated")
        section.findings += findings.average_effects(overall, "among the treated")
        section.table(overall.to_frame(), overall.title)
        for target in self._detailed:
            by_cohort = averages.cohort_effects(study, [target], by_time=False)
            shown = large_enough(section, by_cohort, by_cohort.n >= FEWEST_ROWS)
            if len(shown) > 1:
                section.show(shown)
        return section

    def _over_time(self) -> Section:
        section = Section(heading="Effects over time, and the trends before")
        section.say(
            "Period 0 is a unit's first treated one. Each effect is a change since the last "
            "untreated period. Early and late periods are seen in only some of the cohorts."
        )
        for target in self._detailed:
            periods = event_study(self._study, [target])
            outcome = self._study.design.outcomes[target.outcome]
            section.findings.append(f"For {outcome}: {periods.conclusion}")
            section.say(periods.conclusion)
            section.show(large_enough(section, periods, periods.n >= FEWEST_ROWS))
        return section

    def _sensitivity(self) -> Section:
        section = Section(heading="What if the trends are not parallel?")
        for target in self._detailed:
            bounds = section.attempt(trend_sensitivity, self._study, target, MULTIPLES, LEVEL)
            if bounds is None:
                break
            section.findings.append(bounds.conclusion)
            section.say(bounds.conclusion)
            section.show(bounds)
        return section

    def _group_effects(self, columns: Sequence[Column]) -> Section:
        section = Section(heading="Effects by group")
        for column in columns:
            groups = self.rows.groups(column, BINS, shareable=True)
            for target in self._detailed:
                show_groups(section, averages.group_effects(self._study, groups, [target]))
        return section
