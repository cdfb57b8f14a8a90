"""The policy tree's compiled loops.

Every feature's values fall in bins, numbered across features. A feature's candidate splits form a
walk: each moves one bin to the left side, or back. So sums for all splits take one pass over the
bins, whether the feature is ordered, has gaps, or has its subsets visited in Gray's order.
Lane 0 of a sum counts rows; the others hold the arms' rewards.
"""

import numpy as np

from mcf.compiled import helper, kernel
from mcf.data import Array

BIN, SIGN, RESTART = range(3)  # a move's fields
NOT_ALLOWED = -1e300


@kernel
def pair_sums(
    firsts: Array, count: int, bins: Array, loads: Array, walk: Array, offsets: Array
) -> Array:
    """(count, lanes, splits + 1): by first bin, the sums left of each split and, last, of all rows.

    `firsts` (rows, any) holds each row's first bins, below `count`; `bins` (rows, features) all.
    `offsets` says where each feature's bins begin, and where the last one's end.
    """
    lanes = loads.shape[1]
    cells = np.zeros((count, offsets[-1], lanes))
    for i in range(len(loads)):
        for first in firsts[i]:
            for second in bins[i]:
                for lane in range(lanes):
                    cells[first, second, lane] += loads[i, lane]
    sums = np.zeros((count, lanes, len(walk) + 1))
    for first in range(count):
        for lane in range(lanes):
            running = 0.0
            for s in range(len(walk)):
                moved = walk[s, SIGN] * cells[first, walk[s, BIN], lane]
                running = running * (1 - walk[s, RESTART]) + moved
                sums[first, lane, s] = running
            for second in range(offsets[1]):
                sums[first, lane, len(walk)] += cells[first, second, lane]
    return sums


@helper
def _one_level(sums: Array, min_leaf: int, values: Array, right: Array) -> float:
    """Fill `values` with each split's best value; return the best of all, or of no split."""
    splits = len(values)
    best = NOT_ALLOWED
    for s in range(splits):
        values[s], right[s] = NOT_ALLOWED, NOT_ALLOWED
    for lane in range(1, len(sums)):
        left, total = sums[lane], sums[lane, splits]
        best = max(best, total)
        for s in range(splits):
            values[s] = left[s] if left[s] > values[s] else values[s]
            right[s] = total - left[s] if total - left[s] > right[s] else right[s]
    counts, most = sums[0], sums[0, splits] - min_leaf
    for s in range(splits):
        allowed = (counts[s] >= min_leaf) & (counts[s] <= most)
        values[s] = values[s] + right[s] if allowed else NOT_ALLOWED
    for s in range(splits):
        if values[s] > best:
            best = values[s]
    return best


@kernel
def split_values(sums: Array, min_leaf: int) -> Array:
    """The value of each split of one node, from its sums (lanes, splits + 1)."""
    values = np.empty(sums.shape[1] - 1)
    _one_level(sums.copy(), min_leaf, values, np.empty(len(values)))
    return values


@kernel
def two_level_values(pairs: Array, whole: Array, moves: Array, min_leaf: int) -> Array:
    """The value of each of `moves` as a split, with the best further split on either side."""
    lanes, width = whole.shape
    left, right = np.zeros((lanes, width)), np.zeros((lanes, width))
    found, scratch = np.full(len(moves), NOT_ALLOWED), np.empty((2, width - 1))
    for m in range(len(moves)):
        moved, sign, keep = pairs[moves[m, BIN]], moves[m, SIGN], 1 - moves[m, RESTART]
        if keep and moved[0, width - 1] == 0:
            continue  # no row moved, so this is the last split again
        for lane in range(lanes):
            ours, theirs, step, everything = left[lane], right[lane], moved[lane], whole[lane]
            for s in range(width):
                ours[s] = keep * ours[s] + sign * step[s]
                theirs[s] = everything[s] - ours[s]
        if min(left[0, width - 1], right[0, width - 1]) >= min_leaf:
            found[m] = _one_level(left, min_leaf, scratch[0], scratch[1])
            found[m] += _one_level(right, min_leaf, scratch[0], scratch[1])
    return found
