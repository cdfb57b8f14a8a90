"""The groups that a rule is to treat alike.

A *cell* holds the rows that share their values of the protected columns, such as sex, and of the
material ones, such as education, which may justify a difference. Cells are compared with those
that have the same material values.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.columns import as_labels, require_columns
from mcf.disclosure import FEWEST_ROWS
from mcf.effects.groups import MAX_DISCRETE
from mcf.glossary import PLAIN, Glossary
from mcf.policy.entries import Entries
from mcf.problems import UnseenLevelWarning, listing, warn

NO_CELL = -1  # so tables by cell have a last line for the rows of rare and unseen combinations


@dataclass(frozen=True, kw_only=True)
class Cells:
    """The combinations of values that enough rows have. A missing value is None."""

    protected: list[Hashable]
    material: list[Hashable]
    values: list[tuple]  # of the protected columns, and then of the material ones
    is_complete: bool  # whether every training row was in a cell

    @classmethod
    def learn(cls, frame: pd.DataFrame, protected: list, material: list) -> Self:
        """Return the cells of the training rows. Without protected columns there are none."""
        if not protected:
            return cls(protected=[], material=[], values=[], is_complete=False)
        combination, values = _combinations(frame, protected + material)
        for name in protected + material:
            if frame[name].nunique() > MAX_DISCRETE:
                raise ValueError(
                    f"{name!r} has over {MAX_DISCRETE} values, which are too many to compare "
                    "groups by. Cut it into bands first, as pandas.qcut does."
                )
        is_common = np.bincount(combination) >= FEWEST_ROWS
        cells = cls(
            protected=protected,
            material=material,
            values=[values[number] for number in np.flatnonzero(is_common)],
            is_complete=bool(is_common.all()),
        )
        if not cells.pairs():
            alike = f" and the same {listing(material)}" if material else ""
            raise ValueError(
                f"No two groups of {listing(protected)} have {FEWEST_ROWS} rows each{alike}, so "
                "there is nothing to compare."
            )
        return cells

    def __len__(self) -> int:
        return len(self.values)

    @property
    def columns(self) -> list[Hashable]:
        return self.protected + self.material

    def pairs(self) -> list[tuple[int, int]]:
        """Return the pairs of cells that differ in protected values alone."""
        material = [values[len(self.protected) :] for values in self.values]
        return [(g, h) for g, h in combinations(range(len(self)), 2) if material[g] == material[h]]

    def of(self, frame: pd.DataFrame, warns: bool = False) -> Array:
        """Return each row's cell. If `warns`, groups that training never saw raise a warning."""
        if not self.values:
            return np.full(len(frame), NO_CELL)
        combination, values = _combinations(frame, self.columns)
        number_of = {each: number for number, each in enumerate(self.values)}
        unknown = [each for each in values if each not in number_of]
        # Where some were rare, an unknown one may well have been seen, but hardly all.
        if warns and unknown and (self.is_complete or unknown == values):
            warn(
                f"The rule has no terms of their own for {listing(map(self._name, unknown))}. "
                "These rows get the common ones, and no gap is kept for them.",
                UnseenLevelWarning,
            )
        return np.array([number_of.get(each, NO_CELL) for each in values])[combination]

    def names(self, glossary: Glossary = PLAIN) -> list[str]:
        """Return each cell in words, such as "sex f, education 2"."""
        return [self._name(values, glossary) for values in self.values]

    def totals(self, cell: Array, arm: Array, weight: Array, arms: int) -> Array:
        """Return the weight that an allocation puts in each cell and arm, (cells + 1, arms)."""
        lines = len(self) + 1
        place = cell % lines * arms + arm
        return np.bincount(place, weight, minlength=lines * arms).reshape(lines, arms)

    def shares(self, cell: Array, arm: Array, weight: Array, arms: int) -> Array:
        """Return each arm's share of each cell, (cells, arms); NaN for a cell without weight."""
        totals = self.totals(cell, arm, weight, arms)[:NO_CELL]
        with np.errstate(invalid="ignore"):
            return totals / totals.sum(axis=1, keepdims=True)

    def largest_gap(self, shares: Array) -> float:
        """Return the largest difference in an arm's `shares` between cells that are compared."""
        gaps = [np.abs(shares[g] - shares[h]) for g, h in self.pairs()]
        return float(np.nan_to_num(gaps).max(initial=0))

    def state(self) -> dict[str, Any]:
        """Return the cells' entries in a rule's JSON."""
        return {
            "protected": self.protected,
            "material": self.material,
            "values": self.values,
            "complete": self.is_complete,
        }

    @classmethod
    def read(cls, entries: Entries) -> Self:
        """Read what `state` wrote."""
        protected = [name.name() for name in entries["protected"].each()]
        material = [name.name() for name in entries["material"].each()]
        width = len(protected) + len(material)
        values = [
            tuple(None if label.value is None else label.name() for label in cell.each(width))
            for cell in entries["values"].each(None if protected else 0)
        ]
        return cls(
            protected=protected,
            material=material,
            values=entries["values"].distinct(values),
            is_complete=entries["complete"].flag(),
        )

    def _name(self, values: tuple, glossary: Glossary = PLAIN) -> str:
        return ", ".join(
            f"{glossary.name(name)} {'missing' if value is None else glossary.value(name, value)}"
            for name, value in zip(self.columns, values, strict=True)
        )


NO_CELLS = Cells.learn(pd.DataFrame(), [], [])


def _combinations(frame: pd.DataFrame, names: list[Hashable]) -> tuple[Array, list[tuple]]:
    """Return each row's position among the combinations of these columns' values, and those."""
    require_columns(frame, names)
    combination = np.zeros(len(frame), int)
    values: list[tuple] = [()]
    for name in names:
        codes, labels = as_labels(frame[name])
        labels = [*labels, None]  # The code of a gap is -1.
        count = len(labels)
        occurring, combination = np.unique(combination * count + codes % count, return_inverse=True)
        values = [(*values[key // count], labels[key % count]) for key in occurring]
    return combination, values
