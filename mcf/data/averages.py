"""Means of groups, and means that are exact where results depend on it."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import sparse

from mcf.data.grid import Array


def standardise(values: Array, weight: Array) -> tuple[float, float]:
    """The weighted mean and standard deviation; a constant gets exactly itself, and 1."""
    centre = values[0] + np.average(values - values[0], weights=weight)
    spread = np.sqrt(np.average((values - centre) ** 2, weights=weight))
    return float(centre), float(spread) or 1.0


def effective_size(weight: Array) -> float:
    """Kish's effective sample size, (Σ w)² / Σ w²."""
    sum_of_squares = weight @ weight
    return float(weight.sum() ** 2 / sum_of_squares) if sum_of_squares > 0 else 0.0


def mean_of(arrays: Sequence[Array] | Array) -> Array:
    """Adds them in order, so that a row's mean is rounded alike among any other rows."""
    return reduce(np.add, arrays) / len(arrays)


def averaging(member: Array, weight: Array, groups: int) -> sparse.csr_array:
    """(groups, rows): each row's share of its group, so that a product gives the groups' means.

    A row whose `member` is negative is in no group. A group without weight gets zeros.
    """
    rows = np.flatnonzero((member >= 0) & (weight != 0))
    group = member[rows]
    share = weight[rows] / np.bincount(group, weight[rows])[group]
    return sparse.csr_array((share, (group, rows)), shape=(groups, len(member)))
