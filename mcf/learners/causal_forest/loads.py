"""How trees solve the moment equation: near x, mean(w w') τ(x) = mean(w y).

Each row that fills a tree adds its load, (1, w w', w y), to its nodes. The mean loads of the nodes
that x falls in are summed over the trees, and then solved. So no node needs every arm, and an
estimate is a weighted sum of outcomes.
"""

import numpy as np

from mcf.data import Array
from mcf.forest import TUNING, pack
from mcf.learners.moments import Moments


def loads(moments: Moments, outcomes: Array) -> Array:
    """(rows, lanes): 1, the upper half of w w', and w × each of `outcomes` (rows, columns)."""
    w = moments.w.astype(np.float32)
    weighted = w * moments.weight[:, None].astype(np.float32)
    first, second = np.triu_indices(w.shape[1])
    by_term = (term[:, None] * outcomes.astype(np.float32) for term in weighted.T)
    return pack(weighted[:, first] * w[:, second], *by_term)


def mean_of_columns(sums: Array, terms: int, columns: int) -> Array:
    """The sums (nodes, lanes) that the mean of so many columns of outcomes would have given."""
    if columns == 1:
        return sums
    start = 1 + terms * (terms + 1) // 2
    moments = sums[:, start : start + terms * columns].reshape(-1, terms, columns)
    narrow = pack(sums[:, 1:start], moments.mean(axis=2))
    narrow[:, 0] = sums[:, 0]
    return narrow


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
