"""The shapes that a curve is made of: a line, and rounded kinks that are orthogonal to it."""

import numpy as np

from mcf.compiled import kernel
from mcf.data import Array
from mcf.learners.pursuit.tuning import TUNING

SHAPES = 1 + len(TUNING.knots)


def _kink_table() -> Array:
    """(knots, 4): a kink's knot and squared rounding, and its best line for a normal index."""
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    weights = weights / weights.sum()
    knots = np.array(TUNING.knots)
    rounding = np.full(len(knots), TUNING.rounding**2)
    values = np.sqrt((points - knots[:, None]) ** 2 + rounding[:, None])
    return np.column_stack([knots, rounding, values @ weights, values @ (weights * points)])


KINKS = _kink_table().astype(np.float32)


def shapes(index: Array) -> Array:
    """(directions, shapes, rows), from the indices (directions, rows)."""
    return _shapes(index.astype(np.float32, copy=False), KINKS)


def slopes(index: Array, curves: Array, w: Array) -> Array:
    """(directions, rows): the derivative of w'f by each index, for w (terms, rows)."""
    return _slopes(index, curves.astype(np.float32), w, KINKS)


@kernel
def _shapes(index: Array, kinks: Array) -> Array:
    values = np.empty((len(index), 1 + len(kinks), index.shape[1]), np.float32)
    for direction in range(len(index)):
        u = index[direction]
        for row in range(len(u)):
            values[direction, 0, row] = u[row]
        for k in range(len(kinks)):
            knot, rounding, intercept, slope = kinks[k]
            kink = values[direction, 1 + k]
            for row in range(len(u)):
                kink[row] = np.sqrt((u[row] - knot) ** 2 + rounding) - intercept - slope * u[row]
    return values


@kernel
def _slopes(index: Array, curves: Array, w: Array, kinks: Array) -> Array:
    total = np.zeros(index.shape, np.float32)
    gradient = np.empty(index.shape[1], np.float32)
    for direction in range(len(index)):
        u = index[direction]
        own = total[direction]
        for shape in range(1 + len(kinks)):
            if shape == 0:
                gradient.fill(1)
            else:
                knot, rounding, _, slope = kinks[shape - 1]
                for row in range(len(u)):
                    past = u[row] - knot
                    gradient[row] = past / np.sqrt(past**2 + rounding) - slope
            for term in range(len(w)):
                coefficient = curves[direction, term, shape]
                multiplier = w[term]
                for row in range(len(u)):
                    own[row] += coefficient * gradient[row] * multiplier[row]
    return total
