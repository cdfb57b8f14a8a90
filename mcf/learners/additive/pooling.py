"""The additive model for a file without data: no column, table or bound of a few rows."""

from dataclasses import replace

import numpy as np

from mcf.data import MISSING, Array
from mcf.data.grid import BINS
from mcf.disclosure import FEWEST_ROWS, Pooling, Recoding
from mcf.learners.additive.basis import BLOCK, MAX_FACTORS, NO_FACTOR, Basis
from mcf.learners.ranges import MARGIN
from mcf.parallel import sum_over_rows

# Columns are collinear where their correlations have an eigenvalue below this. Derived: tables are
# in single precision, and the square of its rounding is about 1e-14.
COLLINEAR = 1e-12


def pooled_basis(
    basis: Basis, coefficients: Array, codes: Array, pooling: Pooling
) -> tuple[Basis, Array]:
    """Return a basis on the pooled codes, and the matrix that turns coefficients into its own.

    `codes` are the rows' before pooling, with the model's own indices. A column that sets apart
    only a few rows becomes the constant that it is for all others.
    """
    is_rare_column, usual_value = _set_few_apart(basis, codes)
    factors = np.where(is_rare_column[:, None], NO_FACTOR, basis.factors)
    folding = np.where(is_rare_column, usual_value, 1)

    tables = basis.tables.copy()
    if len(tables):
        # Within a product, a rare shape is 0 or 1 for the other rows, or all but 0 if centred.
        is_rare_shape, usual_factor = _set_few_apart(_shapes_alone(basis), codes)
        tables[is_rare_shape] = np.rint(usual_factor[is_rare_shape, None])
        tables = _recoded(tables, basis.feature, pooling.recodings)

    # A column without a coefficient holds the spread of random effects. A level that has lost its
    # own effect is as uncertain as a new one, which has the largest spread.
    spreads = basis.factors[coefficients == 0, 0]
    for feature, recoding in enumerate(pooling.recodings):
        if not recoding.keeps_gaps:
            shapes = np.intersect1d(spreads, np.flatnonzero(basis.feature == feature))
            tables[shapes, MISSING] = basis.tables[shapes].max(axis=1)

    pooled = replace(basis, tables=tables, factors=factors)
    return pooled, _without_collinearity(pooled, pooling.recodings) * folding


def _set_few_apart(basis: Basis, codes: Array) -> tuple[Array, Array]:
    """Say of each column whether all but a few rows have one value, and return that value."""
    count = codes.shape[1]
    usual = np.median(basis.design(codes, slice(0, min(BLOCK, count))), axis=1)

    def unusual(rows: slice) -> Array:
        return np.count_nonzero(basis.design(codes, rows) != usual[:, None], axis=1)

    return sum_over_rows(unusual, count, BLOCK) < FEWEST_ROWS, usual


def _shapes_alone(basis: Basis) -> Basis:
    """Return a basis with a column for each shape."""
    shapes = len(basis.tables)
    factors = np.full((shapes, MAX_FACTORS), NO_FACTOR)
    factors[:, 0] = np.arange(shapes)
    return replace(basis, factors=factors, role=np.zeros(shapes, int))


def _recoded(tables: Array, features: Array, recodings: list[Recoding]) -> Array:
    """Return the tables over the pooled codes. Those of indices stay as they are."""
    width = max([BINS + 1, *(recoding.pooled_size for recoding in recodings)])
    recoded = np.zeros((len(tables), width), np.float32)
    for shape, feature in enumerate(features):
        table = tables[shape]
        values = recodings[feature].table(table) if feature < len(recodings) else table[: BINS + 1]
        recoded[shape, : len(values)] = values
    return recoded


def _without_collinearity(basis: Basis, recodings: list[Recoding]) -> Array:
    """Return the projection (columns, columns) onto the smallest coefficients of a function.

    Coefficients can say more than the function does. Those of a feature's levels sum to zero, for
    example, so the common levels' would give away that of a rare one. After the projection they
    depend on the function alone.

    Collinearity is read from the columns' Gram matrix over all combinations of codes, which is the
    product of a Gram matrix for each feature.
    """
    gram = (basis.role[:, None] == basis.role).astype(float)
    for feature in np.unique(basis.feature):
        size = recodings[feature].pooled_size if feature < len(recodings) else BINS + 1
        values = np.ones((len(basis.role), size))
        for shapes in basis.factors.T:
            applies = (shapes != NO_FACTOR) & (basis.feature[shapes] == feature)
            values[applies] *= basis.tables[shapes[applies], :size]
        gram *= values @ values.T / size

    norm = np.sqrt(gram.diagonal())
    norm[norm == 0] = 1
    eigenvalues, vectors = np.linalg.eigh(gram / np.outer(norm, norm))
    spanning = vectors[:, eigenvalues > COLLINEAR]
    return (spanning / norm[:, None]) @ (spanning.T * norm)


def pooled_bounds(functions: Array, bounds: Array) -> Array:
    """Return `bounds` (2, roles), drawn in to what enough rows' `functions` (rows, roles) reach."""
    ranked = np.sort(functions, axis=0)
    lowest = ranked[FEWEST_ROWS - 1]
    highest = ranked[-FEWEST_ROWS]
    margin = (highest - lowest) * MARGIN
    return np.array([lowest - margin, highest + margin]).clip(*bounds)
