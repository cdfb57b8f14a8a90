"""The additive model's columns, and the compiled loops that evaluate them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcf.checking import ANY, Expected, expect, expect_floats, expect_indices
from mcf.compiled import helper, kernel
from mcf.data import Array
from mcf.parallel import checkpoint
from mcf.state import Saved, State

MAX_FACTORS = 3  # shapes in a column
NO_FACTOR = -1  # pads the factors of a column with fewer
BLOCK = 2048  # rows whose design matrix stays in the processor's cache...
BLOCK_COLUMNS = 256  # ...if it has about this many columns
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

    def blocks(self, codes: Array, scales: Array) -> Iterator[tuple[slice, Array]]:
        """Yield a few rows at a time, with their design matrix (columns, rows).

        Each column is multiplied by its role's row of `scales` (roles, rows).
        """
        codes = np.ascontiguousarray(codes)
        scales = np.ascontiguousarray(scales, np.float32)
        count = codes.shape[1]
        # Many short blocks of a few columns would keep threads queueing for the GIL.
        lengthening = min(count // (FEWEST_BLOCKS * BLOCK), BLOCK_COLUMNS // len(self.role))
        length = BLOCK * max(1, lengthening)
        for start in range(0, count, length):
            checkpoint()
            stop = min(start + length, count)
            yield slice(start, stop), _scaled_design(codes, start, stop, self._arrays, scales)

    def combine(self, codes: Array, coefficients: Array) -> Array:
        """Return (rows, roles): each function's sum of its columns times their coefficients."""
        return np.ascontiguousarray(_add_up(codes, self._arrays, coefficients).T)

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
def _scaled_design(codes: Array, start: int, stop: int, basis: tuple, scales: Array) -> Array:
    """Return (columns, rows): the design matrix, with each column times its role's scales."""
    tables, feature, factors, role = basis
    design = _design(codes, start, stop, tables, feature, factors)
    for column in range(len(design)):
        _multiply(design[column], scales[role[column], start:])
    return design


@kernel
def _add_up(codes: Array, basis: tuple, coefficients: Array) -> Array:
    """Return the functions (roles, rows). Unlike BLAS, this rounds a row alike among any rows."""
    tables, feature, factors, role = basis
    count = codes.shape[1]
    functions = np.zeros((role.max() + 1, count))
    for start in range(0, count, BLOCK):
        design = _design(codes, start, min(start + BLOCK, count), tables, feature, factors)
        for column in range(len(design)):
            function = functions[role[column], start:]
            values = design[column]
            coefficient = coefficients[column]
            for i in range(len(values)):
                function[i] += coefficient * values[i]
    return functions


@helper
def _design(
    codes: Array, start: int, stop: int, tables: Array, feature: Array, factors: Array
) -> Array:
    """Return the design matrix (columns, rows) of the rows from `start` to `stop`."""
    # Columns share shapes, so each shape is looked up once.
    shape_values = np.empty((len(tables), stop - start), np.float32)
    for shape in range(len(tables)):
        table = tables[shape]
        feature_codes = codes[feature[shape], start:]
        values = shape_values[shape]
        for i in range(len(values)):
            values[i] = table[feature_codes[i]]

    design = np.ones((len(factors), stop - start), np.float32)
    for column in range(len(factors)):
        for shape in factors[column]:
            if shape != NO_FACTOR:
                _multiply(design[column], shape_values[shape])
    return design


@helper
def _multiply(values: Array, multipliers: Array) -> None:
    for i in range(len(values)):
        values[i] *= multipliers[i]
