"""How trees solve the moment equation: near x, mean(w w') τ(x) = mean(w y).

Each row that fills a tree adds its load, (1, w w', w y), to its nodes. The mean loads of the nodes
that x falls in are summed over the trees, and then solved. So no node needs every arm, and an
estimate is a weighted sum of outcomes.
"""

import numpy as np

from mcf.data import Array
from mcf.forest import TUNING, pack
from mcf.learners.moments import Moments

STEPS = 64  # between zero and a power of two, in coarsened sums


def loads(moments: Moments, outcomes: Array) -> Array:
    """(rows, lanes): 1, the upper half of w w', and w × each of `outcomes` (rows, columns)."""
    w = moments.w.astype(np.float32)
    weighted = w * moments.weight[:, None].astype(np.float32)
    first, second = np.triu_indices(w.shape[1])
    by_term = (term[:, None] * outcomes.astype(np.float32, copy=False) for term in weighted.T)
    return pack(weighted[:, first] * w[:, second], *by_term)


def mean_of_columns(sums: Array, terms: int, columns: int) -> Array:
    """The sums, without padding, that the mean of so many columns of outcomes would have given."""
    of_gram, moments = _parted(sums, terms, columns)
    return np.hstack([of_gram, moments.reshape(-1, terms, columns).mean(axis=2)])


def coarsened(sums: Array, terms: int, columns: int) -> Array:
    """The sums without padding, and with those of the outcomes rounded so that files shrink.

    That suits noise, whose variance the rounding raises by less than a ten-thousandth.
    """
    of_gram, moments = _parted(sums, terms, columns)
    fraction, exponent = np.frexp(moments)
    return np.hstack([of_gram, np.ldexp(np.rint(fraction * STEPS) / STEPS, exponent)])


def _parted(sums: Array, terms: int, columns: int) -> tuple[Array, Array]:
    """The count with the sums of w w', and the sums of w × each outcome."""
    start = 1 + terms * (terms + 1) // 2
    return sums[:, :start], sums[:, start : start + terms * columns]


def solve(means: Array, gram: Array, columns: int) -> Array:
    """Effects (..., terms, columns) from the trees' summed mean loads (..., lanes).

    A ridge, in proportion to all rows' `gram`, steadies nodes in which an arm is all but absent.
    """
    terms = len(gram)
    first, second = np.triu_indices(terms)
    lane = np.zeros((terms, terms), int)
    lane[first, second] = lane[second, first] = 1 + np.arange(len(first))
    trees = np.maximum(means[..., :1, None], 1)
    local_gram = means[..., lane] + TUNING.ridge * trees * gram

    start = 1 + len(first)
    moment = means[..., start : start + terms * columns].reshape(*local_gram.shape[:-1], -1)
    if terms == 1:  # many times faster
        return moment / local_gram
    return np.linalg.solve(local_gram, moment)
