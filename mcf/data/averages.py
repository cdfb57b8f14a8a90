"""Means that are exact where results depend on it."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from mcf.data.grid import Array


def standardise(values: Array, weight: Array) -> tuple[float, float]:
    """The weighted mean and standard deviation; a constant gets exactly itself, and 1."""
    centre = values[0] + np.average(values - values[0], weights=weight)
    spread = np.sqrt(np.average((values - centre) ** 2, weights=weight))
    return float(centre), float(spread) or 1.0


def mean_of(arrays: Sequence[Array] | Array) -> Array:
    """Adds them in order, so that a row's mean is rounded alike among any other rows."""
    return reduce(np.add, arrays) / len(arrays)
