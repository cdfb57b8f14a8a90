"""What the report says, section by section."""

from __future__ import annotations

from importlib.metadata import version
from itertools import product
from platform import python_version
from typing import TYPE_CHECKING, Any

import pandas as pd

from mcf.effects import aggregates, summary
from mcf.policy import OptimalPolicy
from mcf.report import findings
from mcf.report.page import Section, render
from mcf.tables import p_text
from mcf.validation import HeterogeneityValidator
from mcf.version import __version__

if TYPE_CHECKING:
    from mcf.results import Results

DETAILED_OUTCOMES = 3  # further ones appear among the average effects only
GROUPINGS = 3
SMALLEST_GROUP = 10  # a smaller one would come close to showing individuals
MOST_GROUPS = 20
SHOWN = 8  # drivers
LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "numba")


class Report:
    def __init__(self, results: Results, groups: Any, policy: OptimalPolicy | None) -> None:
        self.results, self.population = results, results.population
        self.study, self.config = self.population.study, self.population.study.config
        self.study.require_rows()
        self.outcomes = self.config.var_y_name[:DETAILED_OUTCOMES]
        self.findings: list[str] = []
        self.drivers: list[Any] = []
        first = [self._sample(), self._balance(), self._averages()]
        later = [self._individual(), self._tests(), self._drivers(), self._sensitivity()]
        last = [*([self._policy(policy)] if policy else []), self._settings(policy)]
        self.sections = [*first, self._groups(groups), *later, *last]  # groups follow the drivers

    def html(self, title: str | None) -> str:
        title, instrument = title or f"Effects of {self.config.var_d_name}", self.config.var_iv_name
        return render(title=title, instrument=instrument, report=self)

    def _sample(self) -> Section:
        section = Section("Sample and common support")
        section.say(*summary.sample_sentences(self.population))
        section.say(*summary.support_sentences(self.population))
        section.figure(self.results.plot_overlap)
        return section

    def _balance(self) -> Section:
        section = Section("Were the arms comparable?")
        if balance := section.attempt(self.results.balance):
            section.say(balance.conclusion)
            section.figure(balance.plot)
            section.table(balance.sizes, "Effective sample sizes")
        return section

    def _averages(self) -> Section:
        section = Section("Average effects")
        averages, *further = aggregates.headline(self.population)
        self.findings += findings.average_effects(averages, self.study.instrumented)
        if (averages.n < self.population.counted.sum()).any():
            self.findings += summary.support_sentences(self.population)
        if len(self.config.var_y_name) > DETAILED_OUTCOMES:
            section.figure(averages.plot)
        else:  # a few outcomes seldom share a scale
            for outcome in self.outcomes:
                section.figure(averages.select(averages.labels.outcome == outcome).plot)
        section.table(averages.to_frame(), averages.title)
        if self.study.instrumented:
            section.say(
                "Compliers are those who take the treatment because of the instrument. The "
                "intervals are Anderson and Rubin's, which hold even if it is weak."
            )
        methods: list[Any] = [self.results.average_outcomes, self.results.atet]
        for table in further or filter(None, map(section.attempt, methods)):
            section.table(table.to_frame(), table.title)
        return section

    def _groups(self, groups: Any) -> Section:
        section, schema = Section("Effects by group"), self.study.schema
        if groups is None:
            readers = schema.features.readers[: schema.modifiers]
            coarse = [r.name for r in readers if r.ordered or len(r.levels or []) <= MOST_GROUPS]
            groups = [name for name in self.drivers or coarse if name in coarse][:GROUPINGS]
            if self.drivers:
                section.say(
                    "These features were picked because effects seem to vary with them, so the "
                    "gaps may be somewhat overstated."
                )
        columns = [groups] if isinstance(groups, str | pd.Series) else groups
        for column, outcome in product(columns, self.outcomes):
            gate = self.results.gate(column, outcome=outcome)
            large = gate.n >= SMALLEST_GROUP
            if large.any():
                section.show(gate.select(large))
            if gate.labels.group[large & (gate.se > 0)].nunique() > 1:
                test = gate.select(large).differences(by="group").joint_test()
                section.say(f"Test of equal effects in all groups: p {p_text(test.p_value)}.")
            if not large.all():
                section.say(f"{gate.title}: groups of under {SMALLEST_GROUP} rows are not shown.")
        return section

    def _individual(self) -> Section:
        section = Section("Individual effects")
        section.say(
            "These are predictions. They spread less than true effects do, and they differ "
            "between rows even if true effects do not; the next section tests that."
        )
        for outcome in self.outcomes:
            section.figure(self.results.plot_iate, outcome=outcome)
        return section

    def _tests(self) -> Section:
        section = Section("Do the effects really vary?")
        validator = section.attempt(HeterogeneityValidator, model=self.population)
        for outcome in self.outcomes if validator else ():
            if tests := section.attempt(validator.summary, outcome=outcome):
                self.findings.append(tests.conclusion)
                section.say(tests.conclusion)
                section.show(tests)
        return section

    def _drivers(self) -> Section:
        section = Section("What do the effects vary with?")
        for outcome in self.outcomes:
            if not (importance := section.attempt(self.results.importance, outcome=outcome)):
                break
            for arm, table in importance.to_frame().groupby("treatment", sort=False):
                effect = f"the effect of {arm} on {outcome}"
                if clear := table.feature[table.lower > 0].tolist()[:GROUPINGS]:
                    section.show(importance.select(table.query("estimate > 0").index[:SHOWN]))
                    self.findings.append(f"What drives {effect}: {', '.join(map(str, clear))}.")
                    self.drivers += [name for name in clear if name not in self.drivers]
                else:
                    section.say(f"No feature was found to drive {effect}.")
        return section

    def _sensitivity(self) -> Section:
        section = Section("What if a confounder is missing?")
        section.say("In a randomised trial none is, and this section can be skipped.")
        for outcome in self.outcomes:
            if not (bounds := section.attempt(self.results.sensitivity, outcome=outcome)):
                return section
            section.show(bounds)
        section.say(bounds.conclusion.replace("`", ""))
        return section

    def _policy(self, policy: OptimalPolicy) -> Section:
        section = Section("Who should get which programme?")
        rule, gains = policy.solve(self.results), policy.evaluate(self.results)
        self.findings.append(findings.policy_value(gains))
        section.say(
            "Each fifth of the rows but the first was given a rule learnt on the earlier ones. The "
            "allocations that it is compared with need not keep to the rule's limits."
        )
        section.figure(rule.plot)
        section.code(str(rule))
        section.show(gains)
        return section

    def _settings(self, policy: OptimalPolicy | None) -> Section:
        section = Section("To reproduce this study")
        calls = {"ModifiedCausalForest": self.config.changed() | {"gen_seed": self.config.gen_seed}}
        calls |= {"OptimalPolicy": policy.changed_keywords()} if policy else {}
        for name, keywords in calls.items():
            section.code(f"{name}(", *(f"    {k}={value!r}," for k, value in keywords.items()), ")")
        versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
        section.say(
            f"Other keywords have their defaults. Versions: modified-causal-forest {__version__}, "
            f"Python {python_version()}, {versions}."
        )
        return section
