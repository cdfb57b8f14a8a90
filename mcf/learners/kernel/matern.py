"""Matérn's kernel of order 3/2, in one compiled pass: most of a kernel's time goes here."""

import numpy as np

from mcf.compiled import helper, kernel
from mcf.data import Array

# Constants are in single precision, or else the loops would be in double.
ONE = np.float32(1)
HALF = np.float32(0.5)
LOG_2 = np.float32(np.log(2))
FARTHEST = np.float32(40)  # Beyond this distance, products of the kernel would underflow.
TAYLOR = tuple(np.float32(1 / np.prod(np.arange(1.0, k + 1))) for k in range(6, -1, -1))


def matern(points: Array, centres: Array) -> tuple[Array, Array]:
    """(rows, centres): the kernel (1 + d) exp(-d) at the distances d, and exp(-d).

    The kernel's gradient in a is -(a - b) exp(-d). A row is rounded alike among any others.
    """
    return _matern(points.astype(np.float32), centres.T.astype(np.float32))


@kernel
def _matern(points: Array, centres: Array) -> tuple[Array, Array]:
    """From (rows, dimensions) and (dimensions, centres)."""
    values = np.zeros((len(points), centres.shape[1]), np.float32)
    decays = np.empty_like(values)
    for row in range(len(points)):
        value = values[row]  # It first holds the squared distances.
        for dimension in range(len(centres)):
            own = points[row, dimension]
            theirs = centres[dimension]
            for j in range(len(value)):
                value[j] += (own - theirs[j]) ** 2
    # One long loop is vectorised better than a short one for each row.
    value = values.ravel()
    decay = decays.ravel()
    for j in range(len(value)):
        distance = min(np.sqrt(value[j]), FARTHEST)
        decayed = _decay(distance)
        decay[j] = decayed
        value[j] = (ONE + distance) * decayed
    return values, decays


@helper
def _decay(distance: np.float32) -> np.float32:
    """exp(-d) = exp(r) / 2^k, with |r| ≤ log(2) / 2. Unlike `np.exp`, numba can vectorise this."""
    halvings = np.int32(distance * (ONE / LOG_2) + HALF)
    rest = np.float32(halvings) * LOG_2 - distance
    series = np.float32(0)
    for coefficient in TAYLOR:
        series = series * rest + coefficient
    # A float's exponent, plus 127, stands above its 23 bits of digits.
    return series * np.int32((127 - halvings) << 23).view(np.float32)
