"""The additive model's columns, and the compiled loops that evaluate them."""

from dataclasses import dataclass

import numpy as np

from mcf.checking import ANY, Expected, expect, expect_floats, expect_indices
from mcf.compiled import helper, kernel
from mcf.data import Array
from mcf.parallel import join_over_rows
from mcf.state import Saved, State

MAX_FACTORS = 3  # shapes in a column
NO_FACTOR = -1  # pads the factors of a column with fewer
BLOCK = 2048  # rows whose design matrix stays in the processor's cache...
BLOCK_COLUMNS = 256  # ...if it has about this many columns
ADDED_AT_ONCE = 8 * BLOCK  # rows that are worth handing to another thread
FEWEST_BLOCKS = 8  # blocks are lengthened only while this many remain


@dataclass(frozen=True)
class Basis(Saved, kind="basis"):
    """Columns, each a product of up to three shapes. A shape is a table over a feature's codes.

    A column with the factors (2, 5, -1) has, in row i, the value
    tables[2, codes[feature[2], i]] × tables[5, codes[feature[5], i]]. One without factors is 1.
    """

    tables: Array  # (shapes, codes)
    feature: Array  # (shapes,)
    factors: Array  # (columns, MAX_FACTORS): shapes, or NO_FACTOR
    role: Array  # (columns,): which of the model's functions the column belongs to

    def block_rows(self, rows: int) -> int:
        """Return how many of so many rows to take at a time."""
        # Many short blocks of a few columns would keep threads queueing for the GIL.
        lengthening = min(rows // (FEWEST_BLOCKS * BLOCK), BLOCK_COLUMNS // len(self.role))
        return BLOCK * max(1, lengthening)

    def design(self, codes: Array, rows: slice, scales: Array | None = None) -> Array:
        """Return the design matrix (columns, rows) of a block of the rows in `codes`.

        Each column is multiplied by its role's row of the block's `scales` (roles, rows).
        """
        if scales is None:
            scales = np.ones((self.role.max() + 1, rows.stop - rows.start), np.float32)
        return _design(codes, rows.start, self._arrays, scales.astype(np.float32, copy=False))

    def combine(self, codes: Array, coefficients: Array) -> Array:
        """Return (rows, roles): each function's sum of its columns times their coefficients."""
        codes = np.ascontiguousarray(codes)

        def add_up(rows: slice) -> Array:
            return _add_up(codes, rows.start, rows.stop, self._arrays, coefficients)

        # Each role stays contiguous: NumPy is slow along an axis of two or three entries.
        return join_over_rows(add_up, codes.shape[1], ADDED_AT_ONCE, axis=1).T

    @property
    def _arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.tables, self.feature, self.factors, self.role

    def check(self, expected: Expected) -> None:
        expect_indices(self.feature, ANY, below=len(expected.sizes))
        shapes = len(self.feature)
        expect_floats(self.tables, shapes, ANY, dtype=np.float32)
        expect(expected.sizes[self.feature] <= self.tables.shape[1], "a value for each code")
        expect_indices(self.factors, ANY, MAX_FACTORS, least=NO_FACTOR, below=shapes)
        expect_indices(self.role, len(self.factors), below=expected.terms)
        expect(expected.terms - 1 in self.role, "columns for the last function")

    def state(self) -> State:
        return {
            "tables": self.tables,
            "feature": self.feature,
            "factors": self.factors,
            "role": self.role,
        }


@kernel
def _design(codes: Array, start: int, basis: tuple, scales: Array) -> Array:
    """Return (columns, rows) from row `start` on, with each column times its role's scales."""
    tables, feature, factors, role = basis
    shapes = _shape_values(codes, start, start + scales.shape[1], tables, feature)
    design = np.empty((len(factors), scales.shape[1]), np.float32)
    for column in range(len(factors)):
        first, second, third = _factors_of(shapes, factors[column])
        scale = scales[role[column]]
        values = design[column]
        for i in range(len(values)):
            values[i] = first[i] * second[i] * third[i] * scale[i]
    return design


@kernel
def _add_up(codes: Array, start: int, stop: int, basis: tuple, coefficients: Array) -> Array:
    """Return the functions (roles, rows). Unlike BLAS, this rounds a row alike among any rows."""
    tables, feature, factors, role = basis
    functions = np.zeros((role.max() + 1, stop - start))
    for row in range(start, stop, BLOCK):
        shapes = _shape_values(codes, row, min(row + BLOCK, stop), tables, feature)
        for column in range(len(factors)):
            first, second, third = _factors_of(shapes, factors[column])
            function = functions[role[column], row - start :]
            coefficient = coefficients[column]
            for i in range(len(first)):
                function[i] += coefficient * (first[i] * second[i] * third[i])
    return functions


@helper
def _shape_values(codes: Array, start: int, stop: int, tables: Array, feature: Array) -> Array:
    """Return (shapes + 1, rows). The last are ones, which `NO_FACTOR` picks."""
    shapes = np.empty((len(tables) + 1, stop - start), np.float32)
    for shape in range(len(tables)):
        table = tables[shape]
        feature_codes = codes[feature[shape], start:]
        values = shapes[shape]
        for i in range(len(values)):
            values[i] = table[feature_codes[i]]
    for i in range(stop - start):
        shapes[NO_FACTOR, i] = 1
    return shapes


@helper
def _factors_of(shapes: Array, factors: Array) -> tuple[Array, Array, Array]:
    return shapes[factors[0]], shapes[factors[1]], shapes[factors[2]]
