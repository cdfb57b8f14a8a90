"""The one-feature functions that the additive model is built from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from mcf.data import MISSING, Array, Grid
from mcf.learners.additive.basis import Basis

MAX_FACTORS = 3


class Shape(NamedTuple):
    """A line; a ramp from 0 at code `low` to 1 at `high`; or the indicator of code `low`."""

    feature: int
    kind: Literal["line", "ramp", "level"]
    low: int = 0
    high: int = 0
    form: Literal["plain", "flipped", "centred", "bent"] = "centred"

    def sides(self) -> list["Shape"]:
        """Both ways round, so that a product can pick out either side of a threshold."""
        if self.kind == "line":
            return [self]
        return [self._replace(form="plain"), self._replace(form="flipped")]


Column = tuple[Shape, ...]  # their product


@dataclass
class Term:
    """Columns whose coefficients share a normal prior."""

    role: int
    columns: tuple[Column, ...]
    caution: float  # a lone column stays while its squared z-score is above this
    precision: float = np.nan
    strength: float = 0.0
    coefficients: Array = field(default_factory=lambda: np.zeros(0))


class Shapes:
    """Makes and remembers the tables of shapes for one set of rows."""

    def __init__(self, codes: Array, grid: Grid) -> None:
        self.codes, self.grid = codes, grid
        self.width = max(grid.value.shape[1], grid.size.max(initial=0))
        self._counts: dict[int, Array] = {}
        self._tables: dict[Shape, Array] = {}

    def counts(self, feature: int) -> Array:
        if feature not in self._counts:
            self._counts[feature] = np.bincount(self.codes[feature], minlength=self.width)
        return self._counts[feature]

    def ramps(self, feature: int, count: int) -> list[Shape]:
        """Ramps from each quantile to the next. Their outer ends reach past the tails' bulk."""
        below = self.counts(feature)[1:].cumsum()
        shares = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 4 + np.linspace(0, 0.5, count + 1)
        knots = 1 + below.searchsorted(np.maximum(shares * below[-1] - 1e-6, 1))
        return [Shape(feature, "ramp", *ends) for ends in pairwise(sorted(set(knots.tolist())))]

    def levels(self, feature: int) -> list[Shape]:
        seen = np.flatnonzero(self.counts(feature)).tolist()
        return [Shape(feature, "level", code) for code in seen]

    def table(self, shape: Shape) -> Array:
        if shape not in self._tables:
            self._tables[shape] = self._make_table(shape)
        return self._tables[shape]

    def _make_table(self, shape: Shape) -> Array:
        table, counts = np.zeros(self.width), self.counts(shape.feature)
        if shape.kind == "level":
            table[shape.low] = 1
        else:
            value = self.grid.value[shape.feature]
            if shape.kind == "ramp":
                low, high = value[shape.low], value[shape.high]
                value = np.minimum(np.maximum((value - low) / (high - low), 0), 1)
            table[: len(value)] = value
            table[MISSING] = table[1:] @ counts[1:] / max(counts[1:].sum(), 1)
        if shape.form in ("centred", "bent"):
            table -= table @ counts / self.codes.shape[1]
        if shape.form == "bent":  # what the line does not already give
            line = self.table(Shape(shape.feature, "line"))
            table -= line * (table @ (line * counts)) / (line @ (line * counts))
        return (1 - table if shape.form == "flipped" else table).astype(np.float32)

    def values(self, column: Column) -> Array:
        """A column's value in each row."""
        values = self.table(column[0]).take(self.codes[column[0].feature])
        return values * self.values(column[1:]) if len(column) > 1 else values

    def basis(self, terms: Sequence[Term]) -> Basis:
        position: dict[Shape, int] = {}
        columns = [column for term in terms for column in term.columns]
        factors = [[position.setdefault(shape, len(position)) for shape in c] for c in columns]
        padded = np.array([shapes + [-1] * (MAX_FACTORS - len(shapes)) for shapes in factors])
        tables = np.array([*map(self.table, position)], np.float32).reshape(-1, self.width)
        role = np.array([term.role for term in terms for _ in term.columns])
        return Basis(tables, np.array([shape.feature for shape in position], int), padded, role)
