"""Reads a rule's JSON, checking each entry as it is taken, so that a rule that loads also works."""

import json
import math
import reprlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

NOT_A_RULE = "This is not the JSON that rule.to_json() writes"
LARGEST_AMOUNT = 1e100  # The products of a few such amounts do not overflow.
MOST_NAME_PARTS = 32  # A column's name may be a tuple, of a part for each level of the header.


def as_json(state: Any, indent: int | None = None) -> str:
    """Write the text that `Entries.parse` reads."""
    return json.dumps(state, indent=indent, default=_as_python)


def _as_python(value: Any) -> Any:
    """Turn a numpy scalar, as a column's name may be, into one that JSON knows."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise ValueError(f"JSON cannot hold the name {value!r}. Name the columns by text or numbers.")


@dataclass(frozen=True)
class Entries:
    """A value in the text, with the path to it, such as `rule.tree.left.arm`.

    Each method returns the value as one kind of thing, or raises a `ValueError` with that path.
    """

    value: Any
    path: str

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        """Return the whole text's value."""
        try:
            return cls(json.loads(text), "rule")
        except RecursionError:
            raise ValueError(f"{NOT_A_RULE}: it is nested too deeply.") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"{NOT_A_RULE}: {error}.") from None

    def error(self, wanted: str) -> ValueError:
        """Return the error that says what this entry should be."""
        shown = reprlib.Repr()
        shown.maxlevel = 1
        return ValueError(
            f"{NOT_A_RULE}: {self.path} must be {wanted}, not {shown.repr(self.value)}."
        )

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __getitem__(self, key: str) -> Self:
        if key not in self:
            raise self.error(f"an object with the entry {key!r}")
        return type(self)(self.value[key], f"{self.path}.{key}")

    def each(self, count: int | None = None) -> list[Self]:
        """Return the items of a list, which must have this `count` if one is given."""
        if not isinstance(self.value, list):
            raise self.error("a list")
        if count is not None and len(self.value) != count:
            raise self.error(f"a list of {count}")
        return [type(self)(item, f"{self.path}[{k}]") for k, item in enumerate(self.value)]

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            raise self.error("true or false")
        return self.value

    def choice(self, choices: tuple[str, ...]) -> str:
        if self.value not in choices:
            raise self.error(f"one of {list(choices)}")
        return self.value

    def whole_number(self, least: int, most: int) -> int:
        if type(self.value) is not int or not least <= self.value <= most:
            raise self.error(f"a whole number from {least} to {most}")
        return self.value

    def position(self, count: int) -> int:
        """Return a position in a list of this length."""
        return self.whole_number(0, count - 1)

    def number(self, least: float, most: float) -> float:
        # A whole number of hundreds of digits would overflow a float. NaN fails the comparison.
        fits = type(self.value) is int and abs(self.value) <= LARGEST_AMOUNT
        if not (fits or isinstance(self.value, float)) or not least <= self.value <= most:
            raise self.error(f"a number from {least:g} to {most:g}")
        return float(self.value)

    def amount(self) -> float:
        return self.number(0, LARGEST_AMOUNT)

    def share(self) -> float:
        return self.number(0, 1)

    def text(self) -> str:
        """Return text that can be printed: JSON also allows half of a character's code."""
        if not isinstance(self.value, str) or any("\ud800" <= c <= "\udfff" for c in self.value):
            raise self.error("text")
        return self.value

    def label(self) -> Any:
        """Return the label of an arm or a level."""
        if isinstance(self.value, str):
            return self.text()
        is_whole = isinstance(self.value, int) and abs(self.value) <= LARGEST_AMOUNT
        is_fraction = isinstance(self.value, float) and not math.isnan(self.value)
        if not (is_whole or is_fraction):
            raise self.error("text or a number")
        return self.value

    def name(self) -> Hashable:
        """Return a column's name. JSON holds a tuple as a list."""
        if isinstance(self.value, list) and 0 < len(self.value) <= MOST_NAME_PARTS:
            return tuple(None if part.value is None else part.label() for part in self.each())
        return self.label()

    def distinct(self, values: list[Any]) -> list[Any]:
        """Return the `values` that were read from this list, if no two are the same."""
        if len(set(values)) < len(values):
            raise self.error("a list without repeats")
        return values
