"""The tables that say what rules are worth, and their verdicts in words."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from mcf.effects import Estimates
from mcf.glossary import Unit
from mcf.plots import Axes
from mcf.policy.problem import AllocationProblem
from mcf.sheets import Sheet
from mcf.tables import AMOUNTS, JOINT_AMOUNTS, number, translated

# The labels of allocations, and the name of a column, that hold an arm's label
NOBODY = "nobody treated ({})"
EVERYONE = "everyone in {}"
SHARE = "share_{}"


@dataclass(frozen=True, repr=False, eq=False)
class Changes(Estimates):
    """Changes in the mean of one outcome, which readers get in its unit.

    Attributes:
        outcome: Its name.
        sign: 1 if a higher outcome is better, and else -1.
        arms: The labels of the arms on offer.
    """

    outcome: Hashable = None
    sign: int = 1
    arms: tuple = ()

    @classmethod
    def in_problem(cls, estimates: Estimates, problem: AllocationProblem) -> Self:
        """Return the estimates as changes in a problem's outcome, with its labels."""
        return replace(
            cls.of(estimates),
            outcome=problem.outcome_name,
            sign=problem.offer.objective.sign,
            arms=tuple(problem.offer.arms.labels),
            glossary=problem.glossary,
        )

    def combine(self, weights: Any, labels: pd.DataFrame | None = None) -> Changes:
        """Return linear combinations, which are changes in the same outcome."""
        combined = Changes.of(super().combine(weights, labels))
        return replace(combined, outcome=self.outcome, sign=self.sign, arms=self.arms)

    def in_words(self, label: str) -> str:
        """Return a label such as "everyone in 1" with the caller's word for its arm."""
        for arm in self.arms:
            for phrase in (NOBODY, EVERYONE, SHARE):
                if label == phrase.format(arm):
                    return phrase.format(self.glossary.arm(arm))
        return label

    def _named(self, frame: pd.DataFrame) -> pd.DataFrame:
        named = translated(super()._named(frame), {"against": self.in_words})
        return named.rename(columns=self.in_words)

    def unit(self, outcome: Any = None) -> Unit:
        return self.glossary.unit(self.outcome)

    def in_units(self, frame: pd.DataFrame) -> pd.DataFrame:
        factor = self.unit().factor
        amounts = {name: factor * frame[name] for name in AMOUNTS + JOINT_AMOUNTS if name in frame}
        return self._named(frame).assign(**amounts)

    def sheet(self) -> Sheet:
        sheet = super().sheet()
        if not self.unit().name:
            return sheet
        measure = self.unit().after(self.glossary.measure(self.outcome))
        return replace(sheet, caption=f"{sheet.caption}; {measure}")

    def _draw(self, ax: Axes | None, level: float) -> Axes:
        value = self.unit().after(f"Change in {self.glossary.mean_of(self.outcome)}")
        return Estimates._draw(replace(self, layout=self.layout._replace(value=value)), ax, level)

    def _amount(self, value: float) -> str:
        return self.unit().beside(number(self.unit().factor * value))


@dataclass(frozen=True, repr=False, eq=False)
class RuleValue(Changes):
    """The change in mean outcome under a rule, against other allocations.

    Attributes:
        shares: Each arm's share of the rows that were valued, by group if groups were asked for.
            Their `differences(by="group")` are the gaps between groups.
        baseline: The label of the allocation that gives everyone the control.
        fewest_treated: The fewest valued rows that the rule treats in a group where it treats any.
    """

    shares: Estimates | None = None
    baseline: str = ""
    fewest_treated: int = 0

    @property
    def conclusion(self) -> str:
        """A sentence for all rows, or for each group, that the rule leaves worse off."""
        table = self.to_frame()
        is_harm = (table.against == self.baseline) & (self.sign * table.estimate < 0)
        return "\n".join(map(self._harm, self._named(table[is_harm]).to_dict("records")))

    def _harm(self, row: dict[Any, Any]) -> str:
        groups = [str(row[name]) for name in ("group", "subgroup") if name in row]
        columns = " and ".join(map(self.glossary.name, self._grouped_by))
        whom = f" for {columns} {', '.join(groups)}" if groups else ""
        size = f"it does worse than {row['against']} by {self._amount(abs(row['estimate']))} a row"
        if row["lower"] <= 0 <= row["upper"]:
            return f"The rule looks harmful{whom}: {size}, though that is within sampling error."
        return f"The rule is harmful{whom}: {size}."


@dataclass(frozen=True, repr=False, eq=False)
class Frontier(Changes):
    """The value of learning a rule under each of several limits, against treating nobody."""

    @property
    def conclusion(self) -> str:
        """What the tightest limit costs against the loosest, and where the rules do harm."""
        limits = self.labels.group
        sentences = []
        if len(self) > 1:
            tightest, loosest = limits.idxmin(), limits.idxmax()
            weights = pd.Series(0.0, index=limits.index)
            weights[[loosest, tightest]] = [self.sign, -self.sign]
            cost = self.combine(weights).to_frame().iloc[0]
            sentences.append(
                f"A limit of {limits[tightest]:,g} in place of {limits[loosest]:,g} costs "
                f"{self._amount(cost.estimate)} a row (95% interval {self._amount(cost.lower)} to "
                f"{self._amount(cost.upper)})."
            )
        harmful = [f"{limit:,g}" for limit in limits[self.sign * self.estimate < 0]]
        if harmful:
            sentences.append(f"The rule looks harmful under a limit of {' or '.join(harmful)}.")
        return " ".join(sentences)
