"""The tables that say what rules are worth, and their verdicts in words."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mcf.effects import Estimates
from mcf.tables import number


@dataclass(frozen=True, repr=False, eq=False)
class RuleValue(Estimates):
    """The change in mean outcome under a rule, against other allocations.

    Attributes:
        shares: Each arm's share of the rows that were valued, by group if groups were asked for.
            Their `differences(by="group")` are the gaps between groups.
        sign: 1 if a higher outcome is better, and else -1.
        baseline: The label of the allocation that gives everyone the control.
    """

    shares: Estimates | None = None
    sign: int = 1
    baseline: str = ""

    @property
    def conclusion(self) -> str:
        """A sentence for all rows, or for each group, that the rule leaves worse off."""
        table = self.to_frame()
        is_harm = (table.against == self.baseline) & (self.sign * table.estimate < 0)
        return "\n".join(self._harm(row) for row in table[is_harm].to_dict("records"))

    def _harm(self, row: dict[Any, Any]) -> str:
        groups = [str(row[name]) for name in ("group", "subgroup") if name in row]
        whom = f" for {self.layout.group} {', '.join(groups)}" if groups else ""
        size = f"it does worse than {self.baseline} by {number(abs(row['estimate']))} a row"
        if row["lower"] <= 0 <= row["upper"]:
            return f"The rule looks harmful{whom}: {size}, though that is within sampling error."
        return f"The rule is harmful{whom}: {size}."


@dataclass(frozen=True, repr=False, eq=False)
class Frontier(Estimates):
    """The value of learning a rule under each of several limits, against treating nobody.

    Attributes:
        sign: 1 if a higher outcome is better, and else -1.
    """

    sign: int = 1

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
                f"{number(cost.estimate)} a row (95% interval {number(cost.lower)} to "
                f"{number(cost.upper)})."
            )
        harmful = [f"{limit:,g}" for limit in limits[self.sign * self.estimate < 0]]
        if harmful:
            sentences.append(f"The rule looks harmful under a limit of {' or '.join(harmful)}.")
        return " ".join(sentences)
