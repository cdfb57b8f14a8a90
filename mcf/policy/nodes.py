"""The nodes of a policy tree. Applying, printing and drawing all read these same fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.features import Reader


@dataclass(frozen=True)
class Leaf:
    arm: int
    share: float  # of the training rows


@dataclass(frozen=True)
class Split:
    feature: int
    goes_left: float | list[int] | None  # values up to a threshold, these levels, or any value
    missing_left: bool
    left: Node
    right: Node

    def sends_left(self, values: Array) -> Array:
        if isinstance(self.goes_left, list):
            left = np.isin(values, self.goes_left)
        else:
            left = values <= (np.inf if self.goes_left is None else self.goes_left)
        return np.where(np.isnan(values), self.missing_left, left)

    def conditions(self, reader: Reader) -> list[str]:
        """Each side's condition, in the caller's names and units."""
        levels = np.array([*map(str, reader.levels or [])])
        if isinstance(self.goes_left, list) or (len(levels) and self.goes_left is not None):
            left = self.sends_left(np.arange(len(levels), dtype=float))
            texts = [f"is {' or '.join(levels[side])}" * bool(side.any()) for side in (left, ~left)]
        elif self.goes_left is None:
            texts = ["is present", ""]
        else:
            threshold = _threshold(self.goes_left, reader.time_kind)
            texts = [f"<= {threshold}", f"> {threshold}"]
        gaps = int(not self.missing_left)
        texts[gaps] = f"{texts[gaps]} (or missing)" if texts[gaps] else "is missing"
        return [f"{reader.name} {text}" for text in texts]


Node = Leaf | Split


def _threshold(value: float, time_kind: str) -> str:
    if time_kind == "date":
        return str(pd.Timestamp(round(value, 6), unit="s")).removesuffix(" 00:00:00")
    if time_kind == "duration":
        return str(pd.Timedelta(seconds=value)).removesuffix(" 00:00:00")
    return f"{int(value):,}" if value.is_integer() and abs(value) < 1e15 else f"{value:,}"


def allocate(node: Node, values: dict[int, Array]) -> Array | int:
    if isinstance(node, Leaf):
        return node.arm
    left = node.sends_left(values[node.feature])
    return np.where(left, allocate(node.left, values), allocate(node.right, values))


def features_of(node: Node) -> set[int]:
    if isinstance(node, Leaf):
        return set()
    return {node.feature} | features_of(node.left) | features_of(node.right)


def from_dict(fields: dict[str, Any]) -> Node:
    if "arm" in fields:
        return Leaf(**fields)
    sides: dict[str, Any] = {side: from_dict(fields[side]) for side in ("left", "right")}
    return Split(**(fields | sides))
