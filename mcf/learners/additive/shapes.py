"""What the additive model is built from.

A shape is a function of one feature, a column is a product of shapes, and a term is a group of
columns that enter and leave the model together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from mcf.data import MISSING, Array, Grid
from mcf.learners.additive.basis import MAX_FACTORS, NO_FACTOR, Basis

ROUNDING = 1e-6  # of a row: a quantile that falls on the edge of a code stays in that code


class Shape(NamedTuple):
    """A line; a ramp from 0 at code `low` to 1 at code `high`; or the indicator of code `low`.

    Its form is "plain" as just described, "flipped" for one less that, "centred" for that less its
    mean, or "bent" for what the constant and the feature's line leave of it.
    """

    feature: int
    kind: Literal["line", "ramp", "level"]
    low: int = 0
    high: int = 0
    form: Literal["plain", "flipped", "centred", "bent"] = "centred"

    def sides(self) -> list[Shape]:
        """Return it both ways round, so that a product can pick out either side of a threshold."""
        if self.kind == "line":
            return [self]
        return [self._replace(form="plain"), self._replace(form="flipped")]


Column = tuple[Shape, ...]  # their product
CONSTANT: Column = ()


def as_columns(shapes: Sequence[Shape]) -> tuple[Column, ...]:
    """Give each shape a column of its own."""
    return tuple((shape,) for shape in shapes)


@dataclass
class Term:
    """Columns whose coefficients share a normal prior. Each step updates the last three fields."""

    role: int
    columns: tuple[Column, ...]
    caution: float  # a lone column stays while its squared z-score is above this; 0 fixes the prior
    precision: float = np.nan  # of the prior; NaN until it is learnt
    strength: float = 0.0  # the sum of the coefficients' squared z-scores
    coefficients: Array = field(default_factory=lambda: np.zeros(0))


class ShapeTables:
    """Makes and remembers each shape's value at every code, for one set of rows."""

    def __init__(self, codes: Array, grid: Grid) -> None:
        self.codes = codes
        self.grid = grid
        self.width = max(grid.value.shape[1], grid.size.max(initial=0))  # of every table
        self._counts: dict[int, Array] = {}
        self._tables: dict[Shape, Array] = {}

    def counts(self, feature: int) -> Array:
        """Return the number of rows with each code."""
        if feature not in self._counts:
            self._counts[feature] = np.bincount(self.codes[feature], minlength=self.width)
        return self._counts[feature]

    def ramps(self, feature: int, count: int) -> list[Shape]:
        """Return up to `count` ramps, from each knot to the next, which add up to any broken line.

        The knots are quantiles. Their shares lie midway between even ones and Chebyshev's, which
        crowd into the tails: four ramps have knots at 0, 20, 50, 80 and 100%.
        """
        chebyshev = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2
        shares = chebyshev / 2 + np.linspace(0, 0.5, count + 1)
        rows_up_to = self.counts(feature)[1:].cumsum()  # from code 1, without missing values
        ranks = np.maximum(shares * rows_up_to[-1] - ROUNDING, 1)
        knots = np.unique(1 + rows_up_to.searchsorted(ranks)).tolist()
        return [Shape(feature, "ramp", low=low, high=high) for low, high in pairwise(knots)]

    def levels(self, feature: int) -> list[Shape]:
        """Return the indicator of each code that has rows."""
        seen = np.flatnonzero(self.counts(feature)).tolist()
        return [Shape(feature, "level", low=code) for code in seen]

    def table(self, shape: Shape) -> Array:
        """Return the shape's value at each code."""
        if shape not in self._tables:
            self._tables[shape] = self._formed_table(shape).astype(np.float32)
        return self._tables[shape]

    def values(self, column: Column) -> Array:
        """Return a column's value in each row."""
        first = column[0]
        values = self.table(first).take(self.codes[first.feature])
        if len(column) == 1:
            return values
        return values * self.values(column[1:])

    def basis(self, terms: Sequence[Term]) -> Basis:
        """Return the terms' columns, in order, with one table for each distinct shape."""
        position: dict[Shape, int] = {}
        factors = []
        roles = []
        for term in terms:
            for column in term.columns:
                shapes = [position.setdefault(shape, len(position)) for shape in column]
                factors.append(shapes + [NO_FACTOR] * (MAX_FACTORS - len(shapes)))
                roles.append(term.role)
        tables = np.array([self.table(shape) for shape in position], np.float32)
        return Basis(
            tables=tables.reshape(-1, self.width),
            feature=np.array([shape.feature for shape in position], int),
            factors=np.array(factors),
            role=np.array(roles),
        )

    def _formed_table(self, shape: Shape) -> Array:
        """Return the shape's table in its form."""
        table = self._plain_table(shape)
        if shape.form == "plain":
            return table
        if shape.form == "flipped":
            return 1 - table
        counts = self.counts(shape.feature)
        table -= table @ counts / self.codes.shape[1]
        if shape.form == "bent":
            line = self.table(Shape(shape.feature, "line"))
            weighted_line = line * counts
            table -= line * (table @ weighted_line) / (line @ weighted_line)
        return table

    def _plain_table(self, shape: Shape) -> Array:
        """Return the shape's plain table. In lines and ramps, a missing value gets the mean."""
        table = np.zeros(self.width)
        if shape.kind == "level":
            table[shape.low] = 1
            return table
        value = self.grid.value[shape.feature]
        if shape.kind == "ramp":
            rise = (value - value[shape.low]) / (value[shape.high] - value[shape.low])
            value = np.minimum(np.maximum(rise, 0), 1)
        table[: len(value)] = value
        present = self.counts(shape.feature)[1:]
        table[MISSING] = table[1:] @ present / max(present.sum(), 1)
        return table
