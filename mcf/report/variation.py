"""Whether effects vary, and with what: three sections that come to one conclusion.

Group effects, the tests and the features' importance ask the same question with different power.
An effect is said to vary if a comparison of groups or the pooled test shows it, each allowing for
all that it looked at. Importance only names features once that is settled.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcf.config import Names
from mcf.data import Array
from mcf.diagnostics.drivers import importance
from mcf.disclosure import FEWEST_ROWS, too_few
from mcf.effects import Estimates, Population
from mcf.effects.groups import Column, listed
from mcf.glossary import Glossary
from mcf.report.claims import Claim, claims_of, in_words
from mcf.report.page import Section, Topic
from mcf.tables import sheet_of
from mcf.validation import HeterogeneityValidator
from mcf.validation.pooled import PooledTest
from mcf.validation.pooling import holm
from mcf.validation.verdicts import SIGNIFICANCE_LEVEL, HeterogeneitySummary

# Unless the caller names columns, effects are shown by this many features at most.
MOST_GROUPINGS = 3
# An unordered feature with more levels than this is not picked to form groups.
MOST_GROUPS = 20
# The first page spells out this many differences between groups, and only names the others.
DIFFERENCES_STATED = 3

# A ranking's curve moves in steps of a twentieth of the four fifths of the rows that are tested.
FEWEST_RANKED_ROWS = 25 * FEWEST_ROWS

# The findings name this many features as the drivers of an effect, and its table shows this many.
DRIVERS_NAMED = 3
DRIVERS_SHOWN = 8

COMPARISONS_TITLE = "Is the effect the same in all groups?"
COMPARISONS_NOTE = "The last column allows for all comparisons. Below 0.05, the groups differ."


class Comparison(NamedTuple):
    """One effect in the groups of one column, and the test that it is the same in all."""

    column: str
    claims: list[Claim]  # one for each group
    p_alone: float
    p_value: float = np.nan  # allowing for all comparisons

    @property
    def outcome(self) -> Hashable:
        return self.claims[0].row.outcome

    @property
    def is_clear(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL


@dataclass(frozen=True, kw_only=True)
class Variation:
    """The evidence that effects vary. Each part is computed once, when it is first needed."""

    population: Population  # the rows that tests read
    features: Names
    outcomes: Names
    glossary: Glossary
    groups: Sequence[Column] | None  # by default, the features that matter most
    group_effects: Callable[[Column, Hashable], Estimates]  # by a column, on an outcome
    _tests_section: Section = field(
        default_factory=lambda: Section(name="tests", heading="Do the effects really vary?")
    )
    _drivers_section: Section = field(
        default_factory=lambda: Section(name="drivers", heading="What do the effects vary with?")
    )

    # The evidence

    @cached_property
    def _tests(self) -> dict[Hashable, HeterogeneitySummary]:
        section = self._tests_section
        if not self.features:
            section.say("There are no features for the effects to vary with.")
            return {}
        validator = section.attempt(HeterogeneityValidator, self.population)
        if validator is None:
            return {}
        tests = {name: section.attempt(validator.summary, outcome=name) for name in self.outcomes}
        return {name: each for name, each in tests.items() if each is not None}

    @cached_property
    def _shares(self) -> list[Estimates]:
        """For each outcome and contrast, the features' importance."""
        by_contrast = []
        for outcome in self.outcomes if self.features else ():
            targets = self.population.study.targets(outcome=outcome)
            shares = self._drivers_section.attempt(
                importance, self.population, self.features, targets
            )
            if shares is None:
                break
            shares = shares.labelled(self.glossary)
            by_contrast += [shares.select(rows) for rows in _by_treatment(shares)]
        return by_contrast

    @cached_property
    def _effects(self) -> list[Estimates]:
        """For each column and outcome, the effects in all its groups."""
        return [
            self.group_effects(column, outcome).labelled(self.glossary)
            for column in self._columns
            for outcome in self.outcomes
        ]

    @cached_property
    def _comparisons(self) -> list[Comparison]:
        comparisons = [each for effects in self._effects for each in _compared(effects)]
        p_alone = np.array([each.p_alone for each in comparisons])
        p_values = holm(np.append(p_alone, np.ones(self._passed_over)))
        return [c._replace(p_value=p) for c, p in zip(comparisons, p_values, strict=False)]

    @property
    def _passed_over(self) -> int:
        """The comparisons that were not made. Columns picked for their gaps answer for them."""
        if self.groups is not None or not self._leads:
            return 0
        contrasts = len(self.population.study.targets(outcome=list(self.outcomes)))
        return contrasts * (len(self.features) - len(self._columns))

    @cached_property
    def _leads(self) -> list[Hashable]:
        """The features that effects seem to vary with."""
        leads = [name for shares in self._shares for name in _drivers(shares)]
        leads += [name for outcome in self._tests for name in self._in_patterns(outcome)]
        return list(dict.fromkeys(leads))

    @cached_property
    def _columns(self) -> Sequence[Column]:
        """The caller's columns; or the first leads; or else the first features."""
        if self.groups is not None:
            return listed(self.groups)
        suitable = [
            reader.name
            for reader in self.population.study.schema.modifier_readers
            if reader.name in self.features
            and (reader.ordered or len(reader.levels or []) <= MOST_GROUPS)
        ]
        if self._leads:
            suitable = [name for name in self._leads if name in suitable]
        return suitable[:MOST_GROUPINGS]

    def _pooled(self, outcome: Hashable) -> PooledTest:
        test = self._tests[outcome].tests["pooled"]
        assert isinstance(test, PooledTest)
        return test

    def _in_patterns(self, outcome: Hashable) -> list[Hashable]:
        """The features in which the pooled test finds a pattern, with the clearest first."""
        if not self._is_found_by_test(outcome):
            return []
        patterns = self._pooled(outcome).by_pattern.sort_values("p_value")
        clear = patterns.features[patterns.p_value < SIGNIFICANCE_LEVEL]
        return [name for features in clear for name in features if name in self.features]

    def _is_found_by_test(self, outcome: Hashable) -> bool:
        """By the pooled test, allowing for the number of outcomes."""
        p_values = holm(np.array([self._pooled(name).p_value for name in self._tests]))
        return dict(zip(self._tests, p_values, strict=True)).get(outcome, 1) < SIGNIFICANCE_LEVEL

    def _differs_by(self, outcome: Hashable) -> list[str]:
        return [c.column for c in self._comparisons if c.is_clear and c.outcome == outcome]

    def _varies(self, outcome: Hashable) -> bool:
        return self._is_found_by_test(outcome) or bool(self._differs_by(outcome))

    # The sections

    def by_group(self) -> Section:
        """Show effects by the caller's columns, or else by the features that drive them."""
        section = Section(name="groups", heading="Effects by group")
        if self.groups is None and self._leads:
            section.say(
                "These features were picked because effects seem to vary with them, so the gaps "
                "may be somewhat overstated. The p-values allow for all features."
            )
        if self._comparisons:
            section.table(sheet_of(self._comparison_table(), COMPARISONS_TITLE, COMPARISONS_NOTE))
            section.find(Topic.WHOM, *self._group_findings())
        for effects in self._effects:
            shown = large_enough(section, effects, _shareable_groups(effects))
            if len(shown):
                section.show(shown)
        return section

    def _comparison_table(self) -> pd.DataFrame:
        rows = [
            {
                "groups_by": comparison.column,
                "outcome": self.glossary.name(comparison.outcome),
                "treatment": self.glossary.arm(comparison.claims[0].row.treatment),
                "p_alone": comparison.p_alone,
                "p_value": comparison.p_value,
            }
            for comparison in self._comparisons
        ]
        return pd.DataFrame(rows)

    def _group_findings(self) -> list[str]:
        clear = sorted((c for c in self._comparisons if c.is_clear), key=lambda c: c.p_value)
        findings = list(map(_difference_in_words, clear[:DIFFERENCES_STATED]))
        if further := clear[DIFFERENCES_STATED:]:
            columns = in_words(each.column for each in further)
            findings.append(f"There are further clear differences by {columns}.")

        # Groups are coarse, and may miss what the other sections find in the same column.
        differing = {each.column for each in clear}
        if any(map(self._varies, self.outcomes)):
            differing |= set(map(self.glossary.name, self._leads))
        if alike := [each.column for each in self._comparisons if each.column not in differing]:
            findings.append(f"No clear difference was found by {in_words(alike, 'or')}.")

        made = len(self._comparisons) + self._passed_over
        if findings and made > 1:
            findings[-1] += f" These findings allow for having made {made} comparisons of groups."
        return findings

    def tests(self) -> Section:
        """Show the tests for heterogeneity, and say how they bear on the groups' differences."""
        section = self._tests_section
        study = self.population.study
        for outcome, tests in self._tests.items():
            section.say(self._test_conclusion(outcome))
            ranked = min(study.scores.supported(target).sum() for target in study.targets())
            if ranked >= FEWEST_RANKED_ROWS:
                section.figure(tests.plot)
            section.table(replace(tests.sheet(), note=""))

        if self._tests:
            section.find(Topic.WHOM, " ".join(self._search_findings()))
            section.find(Topic.ACTION, self._targeting())
        return section

    def _search_findings(self) -> Iterator[str]:
        """Say what the pooled test adds to the groups' differences."""
        measure = self.glossary.measure
        for outcome in filter(self._is_found_by_test, self.outcomes):
            names = list(map(self.glossary.name, self._in_patterns(outcome)))
            found = f"A search through all features shows that effects on {measure(outcome)} vary"
            if not set(names) <= set(self._differs_by(outcome)):
                yield f"{found}, most clearly with {in_words(names)}."
            elif not self._differs_by(outcome):
                yield f"{found}, but it does not single out one feature."
        if alike := [measure(outcome) for outcome in self._tests if not self._varies(outcome)]:
            yield (
                f"Effects on {in_words(alike)} are not shown to vary with any feature. That is no "
                "proof that they are equal: the study may be too small to tell."
            )

    def _test_conclusion(self, outcome: Hashable) -> str:
        columns = self._differs_by(outcome)
        name = self.glossary.measure(outcome)
        if columns and not self._is_found_by_test(outcome):
            return (
                f"The effect on {name} differs by {in_words(columns)}, as the groups show. The "
                "pooled test searches many more patterns, and so needs stronger evidence for any "
                "one of them. It finds nothing further."
            )
        if self._pooled(outcome).p_value < SIGNIFICANCE_LEVEL and not self._varies(outcome):
            return (
                f"Taken alone, the pooled test suggests that the effect on {name} varies. With "
                f"{len(self._tests)} outcomes tested, that could be chance."
            )
        return self._tests[outcome].conclusion

    def _targeting(self) -> str:
        found = filter(self._is_found_by_test, self.outcomes)
        ranked = [outcome for outcome in found if self._tests[outcome].can_rank]
        if ranked:
            outcomes = in_words(map(self.glossary.measure, ranked))
            return (
                f"Targeting is worth a look: the model can tell whose effect on {outcomes} is "
                "larger. Test any rule for that before it is used."
            )
        if any(map(self._varies, self.outcomes)):
            return (
                "Expect the effects to differ, but do not select individuals by their predicted "
                "effects: the model is not shown to rank them."
            )
        return "The study gives no ground for targeting some rather than others."

    def drivers(self) -> Section:
        """Show the features' importance."""
        section = self._drivers_section
        for shares in self._shares:
            claim = claims_of(shares)[0]
            outcome = claim.row.outcome
            names = [self.glossary.name(name) for name in _drivers(shares)]
            if not names:
                section.say(self._without_drivers(claim))
                continue
            if not self._varies(outcome):
                section.say(f"As {claim.effect} is not shown to vary, these shares are only hints.")
            elif not set(names) <= set(self._differs_by(outcome)):
                section.find(Topic.WHOM, f"What drives {claim.effect}: {in_words(names)}.")
            section.show(shares.select(np.flatnonzero(shares.estimate > 0)[:DRIVERS_SHOWN]))
        return section

    def _without_drivers(self, claim: Claim) -> str:
        if not self._varies(claim.row.outcome):
            return f"No feature was found to drive {claim.effect}."
        return (
            f"Effects on {claim.outcome} vary, but the data are too noisy to say what share of "
            f"the variation in {claim.effect} each feature accounts for."
        )


def _drivers(shares: Estimates) -> list[Hashable]:
    table = shares.to_frame()
    return table.feature[table.lower > 0].tolist()[:DRIVERS_NAMED]


def _by_treatment(estimates: Estimates) -> list[Array]:
    """The positions of each contrast's estimates."""
    codes, treatments = pd.factorize(estimates.labels.treatment)
    return [np.flatnonzero(codes == code) for code in range(len(treatments))]


def _compared(effects: Estimates) -> Iterator[Comparison]:
    """Test each contrast, in those of its groups that may be shown."""
    shown = effects.select(_shareable_groups(effects) & (effects.se > 0))
    for rows in _by_treatment(shown):
        if len(rows) > 1:
            of_contrast = shown.select(rows)
            test = of_contrast.differences(by="group").joint_test()
            column = effects.glossary.name(effects.layout.group)
            claims = claims_of(of_contrast)
            yield Comparison(column=column, claims=claims, p_alone=test.p_value)


def _difference_in_words(comparison: Comparison) -> str:
    least, *others, most = sorted(comparison.claims, key=lambda claim: claim.row.estimate)
    low, high = (f"{claim.estimate} ({claim.group})" for claim in (least, most))
    sizes = f"runs from {low} to {high}" if others else f"is {high} against {low}"
    effect = most.effect.removeprefix("the ")
    return f"The {effect} differs by {comparison.column}: it {sizes}."


def _shareable_groups(effects: Estimates) -> Array:
    """Say of each effect whether it may be shown. Common support can leave a group few rows.

    If those left out of a contrast are few in all, the next smallest group goes with them.
    Otherwise the average effect, less the groups that are shown, would give them away.
    """
    shareable = effects.n >= FEWEST_ROWS
    for rows in _by_treatment(effects):
        shown = rows[shareable[rows]]
        if len(shown) and too_few(effects.n[rows].sum() - effects.n[shown].sum()):
            shareable[shown[effects.n[shown].argmin()]] = False
    return shareable


def large_enough(section: Section, estimates: Estimates, shareable: Array) -> Estimates:
    """Return the shareable estimates, and say so if there are others."""
    if not shareable.all():
        section.say(
            f"{estimates.glossary.title(estimates.title)}: estimates that rest on under "
            f"{FEWEST_ROWS} rows, or would give such an estimate away, are not shown."
        )
    return estimates.select(shareable)
