"""Rows grouped into cells by the values of a few features, and tests of whether cells differ."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from mcf.checking import Expected, expect
from mcf.data.grid import Array
from mcf.data.identity import mix
from mcf.data.sample import Rows, Sample
from mcf.state import Saved, State


@dataclass(frozen=True)
class Grouping(Saved, kind="grouping"):
    """Rows that agree exactly in these features share a cell, or for one feature a level."""

    features: tuple[int, ...]

    def keys(self, rows: Rows) -> Array:
        """(rows,): a hash of each row's cell."""
        features = list(self.features)
        return mix([*rows.codes[features], *(rows.values[features] + 0).view(np.uint32)])

    def cells(self, sample: Sample) -> Cells:
        return Cells.of(self.keys(sample.rows), sample)

    def check(self, expected: Expected) -> None:
        known = range(len(expected.sizes))
        expect(self.features and all(each in known for each in self.features), "known features")

    def state(self) -> State:
        return {"features": self.features}


@dataclass(frozen=True, kw_only=True)
class Cells:
    """A sample's rows by cell. Within a cell, the rows of one cluster form a unit.

    Units are independent, so a product of two units' sums is zero on average unless their cell has
    an effect. Where most cells stay within one cluster and arms vary within clusters, the cells'
    effects are part of the clusters' own, and each row is a unit.
    """

    cell: Array  # (rows,) counts up from 0
    unit: Array | None  # (rows,) likewise; None where each row is one
    nested: bool  # whether most rows' cells lie within one cluster of several rows

    @classmethod
    def of(cls, keys: Array, sample: Sample) -> Self:
        cell, _ = pd.factorize(keys)
        if sample.clusters == len(sample):
            return cls(cell=cell, unit=None, nested=False)
        unit, units = pd.factorize(cell * sample.clusters + sample.cluster)
        same_cluster = np.diff(sample.cluster) == 0
        in_one_cluster = np.bincount(units // sample.clusters)[cell] == 1
        nested = bool(in_one_cluster.mean() > 0.5 and np.diff(sample.arm)[same_cluster].any())
        return cls(cell=cell, unit=None if nested else unit, nested=nested)

    @cached_property
    def sizes(self) -> Array:
        """(cells,): their rows."""
        return np.bincount(self.cell)

    def total(self, values: Array) -> Array:
        """(cells,): the sums of the rows' values."""
        return np.bincount(self.cell, values)

    def of_others(self, values: Array) -> Array:
        """(rows,): the sum over the other units of each row's cell."""
        own = values if self.unit is None else np.bincount(self.unit, values)[self.unit]
        return self.total(values)[self.cell] - own

    def _by_unit(self, values: Array) -> Array:
        return values if self.unit is None else np.bincount(self.unit, values)

    @cached_property
    def _cell_of_unit(self) -> Array:
        if self.unit is None:
            return self.cell
        cell = np.zeros(self.unit.max() + 1, int)
        cell[self.unit] = self.cell
        return cell

    def _pairs(self, a: Array, b: Array) -> Array:
        """(cells,): Σ a_i b_j over the pairs of different units i and j, from the units' values."""
        cell = self._cell_of_unit
        return np.bincount(cell, a) * np.bincount(cell, b) - np.bincount(cell, a * b)

    def covariation(self, first: Array, second: Array) -> float:
        """The z-score of Σ first_i × second_j over pairs in a cell; both have a mean of zero.

        Each cell's sum is divided by its size. The variance is that under random signs.
        """
        a = self._by_unit(first)
        b = self._by_unit(second)
        total = self._pairs(a, b) @ (1 / self.sizes)
        variance = (self._pairs(a**2, b**2) + self._pairs(a * b, a * b)) @ (1 / self.sizes**2)
        return (
            float(total / np.sqrt(variance))
            if variance > 1e-12 * (a @ a) * (b @ b) / len(a) ** 2
            else 0.0
        )

    def spread(self, residual: Array) -> float:
        """A z-score for whether the cells differ in their mean residual.

        With few cells the covariation is skewed like a χ², so it is made normal by Wilson and
        Hilferty's cube root.
        """
        squares = self.total(residual**2) / self.sizes * (self.sizes > 1)
        if not squares.any():
            return 0.0
        freedom = squares.sum() ** 2 / (squares @ squares)
        ratio = 1 + self.covariation(residual, residual) * np.sqrt(2 / freedom)
        variance = 2 / (9 * freedom)
        return float((np.cbrt(ratio) - 1 + variance) / np.sqrt(variance))

    def variances(self, residual: Array, weight: Array) -> tuple[float, float]:
        """The variance of the cells' effects, and that of the noise within them, by moments."""
        a = self._by_unit(weight * residual)
        w = self._by_unit(weight)
        mass = self.total(weight).clip(1e-300)
        pairs = self._pairs(w, w) @ (1 / mass)
        between = max(self._pairs(a, a) @ (1 / mass) / pairs, 0) if pairs > 0 else 0.0
        total = np.average(residual**2, weights=weight)
        deviation = residual - (self.total(weight * residual) / mass)[self.cell]
        freedom = weight.sum() - self.total(weight**2) @ (1 / mass)
        within = weight @ deviation**2 / freedom if freedom > 1e-9 * weight.sum() else total
        return float(between), float(max(within, 1e-12 * total, 1e-300))
