"""One estimate in the words and units of a sentence."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcf.effects import Estimates
from mcf.glossary import Glossary, Unit
from mcf.tables import p_text, rounded


@dataclass(frozen=True)
class Claim:
    """A row of `Estimates.to_frame()`."""

    row: Any
    unit: Unit
    glossary: Glossary
    grouped_by: str  # the column whose value is the row's group, if it has one

    @property
    def outcome(self) -> str:
        return self.glossary.measure(self.row.outcome)

    @property
    def treatment(self) -> str:
        return self.glossary.arm_in_words(self.row.treatment)

    @property
    def control(self) -> str:
        return self.glossary.arm_in_words(self.row.control)

    @property
    def group(self) -> str:
        group = self.glossary.value(self.grouped_by, self.row.group)
        return (
            group if isinstance(group, str) else f"{self.glossary.name(self.grouped_by)} = {group}"
        )

    @property
    def is_slope(self) -> bool:
        """Whether it compares a dose with one unit more of it."""
        return self.row.treatment == f"{self.row.control} + 1"

    @property
    def effect(self) -> str:
        """Such as "the effect of the course on pay"."""
        return (
            f"the effect of {self.control if self.is_slope else self.treatment} on {self.outcome}"
        )

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return bool(self.row.lower > 0 or self.row.upper < 0)

    @property
    def estimate(self) -> str:
        return self.amount(self.row.estimate)

    @property
    def with_interval(self) -> str:
        return f"{self.estimate} ({self.interval(self.row.lower, self.row.upper)})"

    def amount(self, value: float) -> str:
        """A value in the estimate's unit, and as precise as the estimate is."""
        return self.unit.beside(self._digits(value))

    def interval(self, lower: float, upper: float) -> str:
        if not np.isfinite(upper - lower):
            return "the data cannot bound it"
        write = self.amount if self.unit.is_symbol else self._digits
        return f"95% interval {write(lower)} to {write(upper)}"

    def _digits(self, value: float) -> str:
        return rounded(self.unit.factor * value, self.unit.factor * self.row.se)


def claims_of(estimates: Estimates) -> list[Claim]:
    return [
        Claim(
            row=row,
            unit=estimates.unit(getattr(row, "outcome", None)),
            glossary=estimates.glossary,
            grouped_by=estimates.layout.group,
        )
        for row in estimates.to_frame().itertuples()
    ]


def in_words(names: Iterable[str], last_joint: str = "and") -> str:
    """Join the distinct names, as in "a, b and c"."""
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} {last_joint} {last}" if others else last


def p_in_words(p_value: float) -> str:
    text = p_text(p_value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"
