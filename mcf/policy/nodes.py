"""The nodes of a policy tree. Applying, printing and drawing all read these same fields."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.features import Reader
from mcf.glossary import Glossary
from mcf.policy.cells import Cells
from mcf.policy.cuts import SECOND_DIGITS
from mcf.policy.entries import Entries
from mcf.policy.settings import MAX_DEPTH

MIDNIGHT = " 00:00:00"  # left out of printed dates and durations
LARGEST_WHOLE_NUMBER = 1e15  # a larger float may not hold its last digits exactly


class Answers(NamedTuple):
    """What a tree may ask of some rows. What it does not ask is None, or left out."""

    values: dict[int, Array]  # by feature
    cell: Array | None = None
    draws: Array | None = None  # from 0 to 1


class Lottery(NamedTuple):
    """The arm that a leaf's rows get if they draw a number below `chance`."""

    arm: int
    chance: float


@dataclass(frozen=True, kw_only=True)
class Leaf:
    """An end of the tree, which gives all its rows one arm, but for those who win its lottery."""

    arm: int
    share: float  # of the training rows
    lottery: Lottery | None = None

    def nodes(self) -> list[Node]:
        return [self]

    def allocate(self, answers: Answers) -> Array | int:
        if self.lottery is None or answers.draws is None:
            return self.arm
        return np.where(answers.draws < self.lottery.chance, self.lottery.arm, self.arm)

    def leaves(self, answers: Answers, rows: Array) -> list[Array]:
        return [rows]

    def verdict(self, arms: list[Any]) -> str:
        """Say what the leaf's rows get, and what share of all they are."""
        given = f"{arms[self.arm]}"
        if self.lottery is not None:
            prize = f"{arms[self.lottery.arm]} by lottery with chance {self.lottery.chance:.1%}"
            given = f"{prize}, else {given}"
        return f"{given} ({self.share:.1%})"

    def state(self) -> dict[str, Any]:
        """Return the leaf's entries in a rule's JSON."""
        state: dict[str, Any] = {"arm": self.arm, "share": self.share}
        if self.lottery is not None:
            state["lottery"] = {"arm": self.lottery.arm, "chance": self.lottery.chance}
        return state


@dataclass(frozen=True, kw_only=True)
class Fork:
    """A question about one feature, with a subtree for either answer.

    Attributes:
        feature: The feature's position among those of the rule.
        goes_left: A number sends the values up to it to the left, and a list the levels at these
            positions. None sends every value that is present.
        cell_cuts: Each cell's own threshold, if any. `goes_left` is then for rows in no cell.
        missing_left: Whether missing values, and levels that the rule does not know, go left.
    """

    feature: int
    goes_left: float | list[int] | None
    cell_cuts: list[float] | None = None
    missing_left: bool
    left: Node
    right: Node

    def nodes(self) -> list[Node]:
        """Return this node and all below it."""
        return [self, *self.left.nodes(), *self.right.nodes()]

    def allocate(self, answers: Answers) -> Array | int:
        """Return each row's arm."""
        is_left = self._sends_left(answers.values[self.feature], answers.cell)
        return np.where(is_left, self.left.allocate(answers), self.right.allocate(answers))

    def leaves(self, answers: Answers, rows: Array) -> list[Array]:
        """Return those of the `rows` that end in each leaf."""
        is_left = self._sends_left(answers.values[self.feature], answers.cell)[rows]
        return self.left.leaves(answers, rows[is_left]) + self.right.leaves(answers, rows[~is_left])

    def conditions(
        self, reader: Reader, pools_levels: bool, cells: Cells, glossary: Glossary
    ) -> tuple[str, str]:
        """Return the left and the right side's condition, in the caller's names and units."""
        left, right = self._conditions_if_present(reader, cells, glossary)
        if self.missing_left:
            left = _or_missing(left, pools_levels)
        else:
            right = _or_missing(right, pools_levels)
        name = glossary.caption(reader.name)
        return f"{name} {left}", f"{name} {right}"

    def state(self) -> dict[str, Any]:
        """Return the subtree's entries in a rule's JSON."""
        own_cuts = {} if self.cell_cuts is None else {"cell_cuts": self.cell_cuts}
        return {
            "feature": self.feature,
            "goes_left": self.goes_left,
            **own_cuts,
            "missing_left": self.missing_left,
            "left": self.left.state(),
            "right": self.right.state(),
        }

    def _sends_left(self, values: Array, cell: Array | None = None) -> Array:
        if self.goes_left is None:
            is_left = np.ones(len(values), bool)
        elif isinstance(self.goes_left, list):
            is_left = np.isin(values, self.goes_left)
        elif self.cell_cuts is not None:
            is_left = values <= np.append(self.cell_cuts, self.goes_left)[cell]
        else:
            is_left = values <= self.goes_left
        return np.where(np.isnan(values), self.missing_left, is_left)

    @property
    def _parts_zero_from_one(self) -> bool:
        is_common_cut = self.cell_cuts is None
        return is_common_cut and isinstance(self.goes_left, float) and 0 <= self.goes_left < 1

    def _conditions_if_present(
        self, reader: Reader, cells: Cells, glossary: Glossary
    ) -> tuple[str, str]:
        """Say which values each side takes. The text is empty for a side that takes none."""
        if self.goes_left is None and not reader.levels:
            return "is present", ""
        levels = reader.levels or []
        if not levels and glossary.is_dummy(reader.name) and self._parts_zero_from_one:
            levels = [0, 1]
        if not isinstance(self.goes_left, float) or levels:
            words = np.array([str(glossary.value(reader.name, level)) for level in levels])
            is_left = self._sends_left(np.arange(len(levels), dtype=float))
            return _is_among(words[is_left]), _is_among(words[~is_left])
        threshold = _threshold_text(self.goes_left, reader.time_kind)
        if self.cell_cuts is not None:
            own = [
                f"{_threshold_text(cut, reader.time_kind)} for {name}"
                for cut, name in zip(self.cell_cuts, cells.names(glossary), strict=True)
            ]
            common = [] if cells.is_complete else [f"{threshold} for others"]
            threshold = f"[{'; '.join(own + common)}]"
        return f"<= {threshold}", f"> {threshold}"


Node = Leaf | Fork


def read_node(
    entries: Entries, arms: int, features: list[Reader], cells: int, depth: int = 0
) -> Node:
    """Read the tree that a node's `state` wrote, for so many arms and cells and these features."""
    if "arm" in entries:
        return _read_leaf(entries, arms)
    if depth == MAX_DEPTH:
        raise entries.error(f"a leaf, as no tree is deeper than {MAX_DEPTH}")
    feature = entries["feature"].position(len(features))
    reader = features[feature]
    goes_left = _read_question(entries["goes_left"], reader)
    cell_cuts = None
    if "cell_cuts" in entries:
        if reader.levels is not None or goes_left is None:
            raise entries.error("without 'cell_cuts', as it has no threshold for a number")
        cell_cuts = [_read_threshold(cut, reader) for cut in entries["cell_cuts"].each(cells)]
    return Fork(
        feature=feature,
        goes_left=goes_left,
        cell_cuts=cell_cuts,
        missing_left=entries["missing_left"].flag(),
        left=read_node(entries["left"], arms, features, cells, depth + 1),
        right=read_node(entries["right"], arms, features, cells, depth + 1),
    )


def _read_leaf(entries: Entries, arms: int) -> Leaf:
    lottery = None
    if "lottery" in entries:
        given = entries["lottery"]
        lottery = Lottery(arm=given["arm"].position(arms), chance=given["chance"].share())
    return Leaf(arm=entries["arm"].position(arms), share=entries["share"].share(), lottery=lottery)


def _read_question(entry: Entries, reader: Reader) -> float | list[int] | None:
    """Read a fork's `goes_left`, which must suit the kind of its feature."""
    if not reader.ordered:
        return [level.position(len(reader.levels or [])) for level in entry.each()]
    return None if entry.value is None else _read_threshold(entry, reader)


def _read_threshold(entry: Entries, reader: Reader) -> float:
    threshold = entry.number(-np.inf, np.inf)
    try:
        _threshold_text(threshold, reader.time_kind)
    except OverflowError, ValueError:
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
