"""The nodes of a policy tree. Applying, printing and drawing all read these same fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.features import Reader

MIDNIGHT = " 00:00:00"  # left out of printed dates and durations
SECOND_DIGITS = 6  # a date, held as seconds in a float, is exact to about a microsecond
LARGEST_WHOLE_NUMBER = 1e15  # a larger float may not hold its last digits exactly


@dataclass(frozen=True, kw_only=True)
class Leaf:
    """An end of the tree, which gives all its rows one arm."""

    arm: int
    share: float  # of the training rows

    def features_used(self) -> set[int]:
        return set()

    def allocate(self, values: dict[int, Array]) -> Array | int:
        return self.arm

    def state(self) -> dict[str, Any]:
        """Return the leaf's entries in a rule's JSON."""
        return {"arm": self.arm, "share": self.share}


@dataclass(frozen=True, kw_only=True)
class Fork:
    """A question about one feature, with a subtree for either answer.

    Attributes:
        feature: The feature's position among those of the rule.
        goes_left: A number sends the values up to it to the left, and a list the levels at these
            positions. None sends every value that is present.
        missing_left: Whether missing values, and levels not seen in training, go left.
    """

    feature: int
    goes_left: float | list[int] | None
    missing_left: bool
    left: Node
    right: Node

    def features_used(self) -> set[int]:
        """Return the features that this subtree asks about."""
        return {self.feature} | self.left.features_used() | self.right.features_used()

    def allocate(self, values: dict[int, Array]) -> Array | int:
        """Return each row's arm, from the rows' values of each feature that is used."""
        is_left = self._sends_left(values[self.feature])
        return np.where(is_left, self.left.allocate(values), self.right.allocate(values))

    def conditions(self, reader: Reader) -> tuple[str, str]:
        """Return the left and the right side's condition, in the caller's names and units."""
        left, right = self._conditions_if_present(reader)
        if self.missing_left:
            left = _or_missing(left)
        else:
            right = _or_missing(right)
        return f"{reader.name} {left}", f"{reader.name} {right}"

    def state(self) -> dict[str, Any]:
        """Return the subtree's entries in a rule's JSON."""
        return {
            "feature": self.feature,
            "goes_left": self.goes_left,
            "missing_left": self.missing_left,
            "left": self.left.state(),
            "right": self.right.state(),
        }

    def _sends_left(self, values: Array) -> Array:
        if self.goes_left is None:
            is_left = np.ones(len(values), bool)
        elif isinstance(self.goes_left, list):
            is_left = np.isin(values, self.goes_left)
        else:
            is_left = values <= self.goes_left
        return np.where(np.isnan(values), self.missing_left, is_left)

    def _conditions_if_present(self, reader: Reader) -> tuple[str, str]:
        """Say which values each side takes. The text is empty for a side that takes none."""
        if self.goes_left is None:
            return "is present", ""
        if isinstance(self.goes_left, list) or reader.levels:
            levels = np.array([str(level) for level in reader.levels or []])
            is_left = self._sends_left(np.arange(len(levels), dtype=float))
            return _is_among(levels[is_left]), _is_among(levels[~is_left])
        threshold = _threshold_text(self.goes_left, reader.time_kind)
        return f"<= {threshold}", f"> {threshold}"


Node = Leaf | Fork


def node_from_state(state: dict[str, Any]) -> Node:
    """Read the tree that a node's `state` wrote."""
    if "arm" in state:
        return Leaf(arm=state["arm"], share=state["share"])
    return Fork(
        feature=state["feature"],
        goes_left=state["goes_left"],
        missing_left=state["missing_left"],
        left=node_from_state(state["left"]),
        right=node_from_state(state["right"]),
    )


def _is_among(levels: Array) -> str:
    return f"is {' or '.join(levels)}" if len(levels) else ""


def _or_missing(condition: str) -> str:
    return f"{condition} (or missing)" if condition else "is missing"


def _threshold_text(value: float, time_kind: str) -> str:
    """Write a threshold in full. Dates and durations are held as seconds."""
    if time_kind == "date":
        return str(pd.Timestamp(round(value, SECOND_DIGITS), unit="s")).removesuffix(MIDNIGHT)
    if time_kind == "duration":
        return str(pd.Timedelta(seconds=value)).removesuffix(MIDNIGHT)
    if value.is_integer() and abs(value) < LARGEST_WHOLE_NUMBER:
        return f"{int(value):,}"
    return f"{value:,}"
