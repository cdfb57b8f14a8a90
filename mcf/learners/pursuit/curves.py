"""The shapes that a curve is made of: a line, and kinks that are orthogonal to it."""

import numpy as np

from mcf.data import Array
from mcf.learners.pursuit.tuning import TUNING

KNOTS = np.array(TUNING.knots, np.float32)[:, None]
SHAPES = 1 + len(KNOTS)


def _kinks(index: Array) -> tuple[Array, Array]:
    """(directions, knots, rows): their values, and the distances from their knots."""
    distance = index[:, None] - KNOTS
    return np.sqrt(distance**2 + TUNING.rounding**2), distance


def _lines_in_kinks() -> tuple[Array, Array]:
    """(knots, 1) each: the intercept and slope of each kink's best line, for a normal index."""
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    (values,), _ = _kinks(points[None])
    weights = weights / weights.sum()
    return tuple(
        (values @ each)[:, None].astype(np.float32) for each in (weights, weights * points)
    )


INTERCEPTS, SLOPES = _lines_in_kinks()


def shapes(index: Array) -> Array:
    """(directions, shapes, rows), from the indices (directions, rows)."""
    line = index[:, None]
    values, _ = _kinks(index)
    return np.concatenate([line, values - INTERCEPTS - SLOPES * line], axis=1)


def gradients(index: Array) -> Array:
    """(directions, shapes, rows): the shapes' derivatives by the index."""
    values, distance = _kinks(index)
    return np.concatenate([np.ones_like(index)[:, None], distance / values - SLOPES], axis=1)
