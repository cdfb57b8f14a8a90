"""The caller's words for columns and their values, and the units of outcomes.

Everything is computed under the columns' own names. A `Glossary` translates them only where a
table, a sentence or a plot is shown.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

Labels = dict[str, dict[str, Any]]  # by column: any of its `label`, `unit` and `values`

ENTRIES = ("label", "unit", "values")
POINTS = "percentage points"
# How the package derives names from a column's, as in "region: east" and "start (days)"
LEVEL_JOINTS = (": ", " = ", "=")
SUFFIXES = (" + 1", " (days)", " (as learnt)")


def read_labels(given: Any) -> Labels:
    """Check `gen_labels`, and return it with text for all keys, as a saved file needs them."""
    if not isinstance(given, Mapping):
        raise ValueError(f"gen_labels must be a dict from columns to labels, not {given!r}.")
    return {str(column): _read_entry(column, entry) for column, entry in given.items()}


def _read_entry(column: Hashable, given: Any) -> dict[str, Any]:
    entry = dict(given) if isinstance(given, Mapping) else {"label": given}
    values = entry.pop("values", {})
    is_valid = (
        entry.keys() <= set(ENTRIES)
        and isinstance(values, Mapping)
        and all(isinstance(text, str) for text in [*entry.values(), *values.values()])
    )
    if not is_valid:
        raise ValueError(
            f"gen_labels[{column!r}] must be text, or a dict with any of 'label' (text), 'unit' "
            f"(text) and 'values' (a dict from values to text), not {given!r}."
        )
    if values:
        entry["values"] = {key_of(value): text for value, text in values.items()}
    return {name: each for name, each in entry.items() if each}


def key_of(value: Any) -> str:
    """A value as text, which is the same for 1, 1.0 and True."""
    text = str(value)
    return {"True": "1", "False": "0"}.get(text, text.removesuffix(".0"))


def overlaid(below: Labels | None, above: Labels | None) -> Labels | None:
    """Both sets of labels; where both give the same thing, those `above`."""
    if not below or not above:
        return above or below
    return {name: below.get(name, {}) | above.get(name, {}) for name in below | above}


class Unit(NamedTuple):
    """What a number is shown in, and the factor that takes it there."""

    name: str = ""
    factor: int = 1

    @property
    def is_symbol(self) -> bool:
        """Whether it is written right beside the digits, as "$" and "%" are."""
        return self.name == "%" or self._is_currency

    @property
    def _is_currency(self) -> bool:
        return bool(self.name) and unicodedata.category(self.name[-1]) == "Sc"

    def after(self, label: str) -> str:
        """A caption, such as "pay ($)"."""
        return f"{label} ({self.name})" if self.name else label

    def beside(self, digits: str) -> str:
        """An amount, such as "-$3", "3%" or "3 days"."""
        if self._is_currency:
            sign = "-" if digits.startswith("-") else ""
            return f"{sign}{self.name}{digits.removeprefix('-')}"
        return f"{digits}{self.name}" if self.is_symbol else f"{digits} {self.name}".strip()


PERCENT = Unit("%", 100)
PERCENTAGE_POINTS = Unit(POINTS, 100)


@dataclass(frozen=True, kw_only=True)
class Glossary:
    """A study's labels. Whatever has none is called by its own name."""

    names: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    treatment: tuple = ()  # the columns whose values are the arms
    risks: frozenset[str] = frozenset()  # the outcomes whose means are chances
    measures: dict[str, str] = field(default_factory=dict)  # what is averaged, if not the column
    is_path: bool = False  # whether the outcomes are one quantity at successive times

    @classmethod
    def of(cls, labels: Labels | None) -> Self:
        def entries(kind: str) -> dict[str, Any]:
            return {name: entry[kind] for name, entry in (labels or {}).items() if kind in entry}

        return cls(
            names=_distinct(entries("label")),
            units=entries("unit"),
            values={name: _distinct(texts) for name, texts in entries("values").items()},
        )

    def with_arms_of(self, columns: Any) -> Self:
        """For arms that are the values of another column, such as an instrument, or of a pair."""
        is_same = columns == self.treatment
        return self if is_same else replace(self, treatment=(columns,))

    def name(self, column: Any) -> str:
        """What a column is called, or a term that was derived from columns."""
        text = str(column)
        if text in self.names:
            return self.names[text]
        for joint in LEVEL_JOINTS:
            head, found, level = text.partition(joint)
            if found and (head in self.names or head in self.values):
                return f"{self.name(head)}{joint}{self.value(head, level)}"
        for suffix in SUFFIXES:
            if text.endswith(suffix):
                return self.name(text.removesuffix(suffix)) + suffix
        return " × ".join(self.names.get(part, part) for part in text.split(" × "))

    def is_dummy(self, column: Any) -> bool:
        """Whether a column has labels for the values 0 and 1, and for no others."""
        return self.values.get(str(column), {}).keys() == {"0", "1"}

    def averaged(self, term: Any) -> str:
        """What a term's mean is of. That of a column of 0 and 1 is the share of its 1s."""
        if self.is_dummy(term):
            return self.name(f"{term}: 1")
        if str(term) in self.measures:
            unit = Unit() if str(term) in self.risks else self.unit(term, of_change=False)
            return unit.after(self.measure(term))
        return self.caption(term)

    def caption(self, column: Any) -> str:
        """A column's label with its unit."""
        return Unit(self.units.get(str(column), "")).after(self.name(column))

    def measure(self, outcome: Any) -> str:
        """What the effects on an outcome are effects on."""
        return self.measures.get(str(outcome), self.name(outcome))

    def mean_of(self, outcome: Any) -> str:
        """What an outcome's mean is called, such as "mean pay" or "the chance that ..."."""
        is_chance = str(outcome) in self.risks and str(outcome) in self.measures
        return self.measure(outcome) if is_chance else f"mean {self.measure(outcome)}"

    def value(self, column: Any, value: Any) -> Any:
        """What a column's value is called."""
        return self.values.get(str(column), {}).get(key_of(value), value)

    def arm(self, label: Any) -> Any:
        """What an arm is called in a table or a plot."""
        if isinstance(label, tuple) and len(label) == len(self.treatment) > 1:
            return " / ".join(map(str, map(self.value, self.treatment, label, strict=True)))
        for column in self.treatment[:1]:
            if key_of(label) in self.values.get(str(column), {}):
                return self.value(column, label)
        # Slopes and main effects are named after their columns, as in "hours + 1".
        derived = tuple(f"{column} " for column in self.treatment)
        return self.name(label) if f"{label} ".startswith(derived) else label

    def arm_in_words(self, label: Any) -> str:
        """What an arm is called in a sentence, where a bare number would say nothing."""
        if isinstance(label, tuple) and len(label) == len(self.treatment) > 1:
            sides = zip(self.treatment, label, strict=True)
            words = [self.with_arms_of(name).arm_in_words(each) for name, each in sides]
            return f"({', '.join(words)})"
        arm = self.arm(label)
        if isinstance(arm, str) or not self.treatment:
            return str(arm)
        return f"{self.name(self.treatment[0])} = {arm}"

    def unit(self, outcome: Any, of_change: bool = True) -> Unit:
        """The unit of an effect on an outcome; or, unless `of_change`, that of its mean."""
        if str(outcome) in self.risks:
            return PERCENTAGE_POINTS if of_change else PERCENT
        name = self.units.get(str(outcome), "")
        return Unit(POINTS if name == "%" and of_change else name)

    def title(self, title: str) -> str:
        """A title in which the columns that follow a word such as "by" have their labels."""
        if not self.names:
            return title
        columns = "|".join(map(re.escape, sorted(self.names, key=len, reverse=True)))
        after_word = "|".join(f"(?<= {word} )" for word in ("by", "of", "and", "along"))
        pattern = rf"(?:{after_word})(?:{columns})(?=$|[,:]| \(| and | by )"
        return re.sub(pattern, lambda match: self.names[match[0]], title)


PLAIN = Glossary()


def _distinct(texts: dict[str, str]) -> dict[str, str]:
    """Add its own name to each thing that shares a label, or plots would draw the two as one."""
    uses = Counter(texts.values())
    return {key: text if uses[text] == 1 else f"{text} ({key})" for key, text in texts.items()}
