"""The additive model's columns, and the compiled loops that evaluate them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcf.compiled import helper, kernel
from mcf.data import Array
from mcf.parallel import checkpoint

BLOCK = 2048  # rows whose design matrix stays in the cache


@dataclass(frozen=True)
class Basis:
    """Columns, each a product of up to three shapes. A shape is a table over a feature's codes."""

    tables: Array  # (shapes, codes)
    feature: Array  # (shapes,)
    factors: Array  # (columns, 3) shapes, or -1
    role: Array  # (columns,) which of the model's functions the column belongs to

    def blocks(self, codes: Array, scales: Array) -> Iterator[tuple[slice, Array]]:
        """The design matrix (columns, rows) times its roles' `scales`, a few rows at a time."""
        codes, scales = np.ascontiguousarray(codes), np.ascontiguousarray(scales, np.float32)
        columns, count = (self.tables, self.feature, self.factors, self.role), codes.shape[1]
        # Many short blocks of a few columns would keep threads queueing for the GIL.
        size = BLOCK * max(1, min(count // (8 * BLOCK), 256 // len(self.role)))
        for start in range(0, count, size):
            checkpoint()
            rows = slice(start, min(start + size, count))
            yield rows, _scaled_design(codes, start, rows.stop, columns, scales)

    def combine(self, codes: Array, coefficients: Array) -> Array:
        """(rows, roles): the value of each function."""
        columns = self.tables, self.feature, self.factors, self.role
        return np.ascontiguousarray(_add_up(codes, columns, coefficients).T)


@helper
def _multiply(values: Array, factors: Array) -> None:
    for i in range(len(values)):
        values[i] *= factors[i]


@helper
def _design(codes: Array, start: int, stop: int, columns: tuple) -> Array:
    tables, feature, factors, _ = columns
    looked_up = np.empty((len(tables), stop - start), np.float32)
    for shape in range(len(tables)):
        table, column, out = tables[shape], codes[feature[shape], start:], looked_up[shape]
        for i in range(len(out)):
            out[i] = table[column[i]]
    design = np.ones((len(factors), stop - start), np.float32)
    for c in range(len(factors)):
        for shape in factors[c]:
            if shape >= 0:
                _multiply(design[c], looked_up[shape])
    return design


@kernel
def _scaled_design(codes: Array, start: int, stop: int, columns: tuple, scales: Array) -> Array:
    design = _design(codes, start, stop, columns)
    for c, role in enumerate(columns[3]):
        _multiply(design[c], scales[role, start:])
    return design


@kernel
def _add_up(codes: Array, columns: tuple, coefficients: Array) -> Array:
    """(roles, rows). Unlike BLAS, this rounds a row's sum alike among any other rows."""
    role, count = columns[3], codes.shape[1]
    sums = np.zeros((role.max() + 1, count))
    for start in range(0, count, BLOCK):
        design = _design(codes, start, min(start + BLOCK, count), columns)
        for c in range(len(design)):
            out, values, coefficient = sums[role[c], start:], design[c], coefficients[c]
            for i in range(len(values)):
                out[i] += coefficient * values[i]
    return sums
