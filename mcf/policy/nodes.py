"""The nodes of a policy tree. Applying, printing and drawing all read these same fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.features import Reader
from mcf.policy.cuts import SECOND_DIGITS
from mcf.policy.entries import Entries
from mcf.policy.settings import MAX_DEPTH

MIDNIGHT = " 00:00:00"  # left out of printed dates and durations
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

    def leaves(self, values: dict[int, Array], rows: Array) -> list[Array]:
        return [rows]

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
        missing_left: Whether missing values, and levels that the rule does not know, go left.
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

    def leaves(self, values: dict[int, Array], rows: Array) -> list[Array]:
        """Return those of the `rows` that end in each leaf."""
        is_left = self._sends_left(values[self.feature][rows])
        return self.left.leaves(values, rows[is_left]) + self.right.leaves(values, rows[~is_left])

    def conditions(self, reader: Reader, pools_levels: bool) -> tuple[str, str]:
        """Return the left and the right side's condition, in the caller's names and units."""
        left, right = self._conditions_if_present(reader)
        if self.missing_left:
            left = _or_missing(left, pools_levels)
        else:
            right = _or_missing(right, pools_levels)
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
        if self.goes_left is None and not reader.levels:
            return "is present", ""
        if not isinstance(self.goes_left, float) or reader.levels:
            levels = np.array([str(level) for level in reader.levels or []])
            is_left = self._sends_left(np.arange(len(levels), dtype=float))
            return _is_among(levels[is_left]), _is_among(levels[~is_left])
        threshold = _threshold_text(self.goes_left, reader.time_kind)
        return f"<= {threshold}", f"> {threshold}"


Node = Leaf | Fork


def read_node(entries: Entries, arms: int, features: list[Reader], depth: int = 0) -> Node:
    """Read the tree that a node's `state` wrote, for so many arms and these features."""
    if "arm" in entries:
        return Leaf(arm=entries["arm"].position(arms), share=entries["share"].share())
    if depth == MAX_DEPTH:
        raise entries.error(f"a leaf, as no tree is deeper than {MAX_DEPTH}")
    feature = entries["feature"].position(len(features))
    return Fork(
        feature=feature,
        goes_left=_read_question(entries["goes_left"], features[feature]),
        missing_left=entries["missing_left"].flag(),
        left=read_node(entries["left"], arms, features, depth + 1),
        right=read_node(entries["right"], arms, features, depth + 1),
    )


def _read_question(entry: Entries, reader: Reader) -> float | list[int] | None:
    """Read a fork's `goes_left`, which must suit the kind of its feature."""
    if not reader.ordered:
        return [level.position(len(reader.levels or [])) for level in entry.each()]
    if entry.value is None:
        return None
    threshold = entry.number(-np.inf, np.inf)
    try:
        _threshold_text(threshold, reader.time_kind)
    except (OverflowError, ValueError):
        raise entry.error(f"a {reader.time_kind} in seconds") from None
    return threshold


def _is_among(levels: Array) -> str:
    return f"is {' or '.join(levels)}" if len(levels) else ""


def _or_missing(condition: str, pools_levels: bool) -> str:
    others = "rare or missing" if pools_levels else "missing"
    return f"{condition} (or {others})" if condition else f"is {others}"


def _threshold_text(value: float, time_kind: str) -> str:
    """Write a threshold in full. Dates and durations are held as seconds."""
    if time_kind == "date":
        return str(pd.Timestamp(round(value, SECOND_DIGITS), unit="s")).removesuffix(MIDNIGHT)
    if time_kind == "duration":
        return str(pd.Timedelta(seconds=value)).removesuffix(MIDNIGHT)
    if value.is_integer() and abs(value) < LARGEST_WHOLE_NUMBER:
        return f"{int(value):,}"
    return f"{value:,}"
