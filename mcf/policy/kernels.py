"""The policy tree's compiled loops.

Every feature's values fall in *bins*, which are numbered across features. The candidate splits form
a *walk*: each split follows from the one before by a *move*, which takes one bin to the left side
or back. A move that restarts the walk empties the left side first. For an ordered feature with
bins 0 to 2 and an unordered one with bins 3 to 5, the walk is:

    split   bin   sign   restart   left side
      0      0     +1      yes     {0}
      1      1     +1      no      {0, 1}
      2      3     +1      yes     {3}
      3      4     +1      no      {3, 4}
      4      3     -1      no      {4}

So the sums for all splits take one pass over the walk, whatever kind of feature they cut.

What is summed are the rows' *loads*, in several *lanes*: lane 0 holds 1, and so counts rows, and
each further lane holds an arm's reward. A table of *sums* has the shape (lanes, splits + 1). It
holds the sums to the left of each split and, in its last column, those of all rows.
"""

import numpy as np

from mcf.compiled import helper, kernel
from mcf.data import Array

BIN, SIGN, RESTART = range(3)  # the columns of a walk
COUNT = 0  # the lane that counts rows
NOT_ALLOWED = -1e300  # the value of a split that leaves a side with too few rows


@kernel
def sums_by_group(
    groups: Array, group_count: int, bins: Array, loads: Array, walk: Array, offsets: Array
) -> Array:
    """Return a table of sums for each group of rows, (groups, lanes, splits + 1).

    Args:
        groups: The groups that each row is in, (rows, any number), each below `group_count`.
        bins: Each row's bin of each feature, (rows, features).
        loads: (rows, lanes).
        walk: (splits, 3).
        offsets: Where each feature's bins begin, and where those of the last one end.
    """
    lanes = loads.shape[1]
    splits = len(walk)
    histogram = np.zeros((group_count, offsets[-1], lanes))
    for row in range(len(loads)):
        for group in groups[row]:
            for row_bin in bins[row]:
                for lane in range(lanes):
                    histogram[group, row_bin, lane] += loads[row, lane]

    sums = np.zeros((group_count, lanes, splits + 1))
    for group in range(group_count):
        for lane in range(lanes):
            left = 0.0
            for split in range(splits):
                if walk[split, RESTART]:
                    left = 0.0
                left += walk[split, SIGN] * histogram[group, walk[split, BIN], lane]
                sums[group, lane, split] = left
            # Every row is in exactly one bin of the first feature.
            for first_bin in range(offsets[1]):
                sums[group, lane, splits] += histogram[group, first_bin, lane]
    return sums


@helper
def _best_one_level(sums: Array, min_leaf: int, values: Array, best_right: Array) -> float:
    """Return the value of the best tree with at most one split, from a node's table of sums.

    A split's value is max_arm Σ_left reward + max_arm Σ_right reward. It is written to `values`;
    `best_right` is scratch space. The loops over splits are kept simple so that they vectorise.
    """
    splits = len(values)
    for split in range(splits):
        values[split] = NOT_ALLOWED
        best_right[split] = NOT_ALLOWED

    best = NOT_ALLOWED
    for lane in range(COUNT + 1, len(sums)):
        left_sums = sums[lane]
        total = sums[lane, splits]
        best = max(best, total)
        for split in range(splits):
            left = left_sums[split]
            values[split] = left if left > values[split] else values[split]
            right = total - left
            best_right[split] = right if right > best_right[split] else best_right[split]

    left_rows = sums[COUNT]
    most_rows = sums[COUNT, splits] - min_leaf
    for split in range(splits):
        allowed = (left_rows[split] >= min_leaf) & (left_rows[split] <= most_rows)
        values[split] = values[split] + best_right[split] if allowed else NOT_ALLOWED
    for split in range(splits):
        if values[split] > best:
            best = values[split]
    return best


@kernel
def one_level_values(sums: Array, min_leaf: int) -> Array:
    """Return the value of each split of a node, from its table of sums."""
    splits = sums.shape[1] - 1
    values = np.empty(splits)
    # A read-only array is another type to numba, so the copy saves compiling the helper twice.
    _best_one_level(sums.copy(), min_leaf, values, np.empty(splits))
    return values


@kernel
def two_level_values(sums_by_bin: Array, node_sums: Array, moves: Array, min_leaf: int) -> Array:
    """Return the value of each root split, with the best further split, or none, on either side.

    Args:
        sums_by_bin: A table of sums for the node's rows in each bin, (bins, lanes, splits + 1).
        node_sums: The table of all the node's rows.
        moves: The walk of the root splits, whose bins index `sums_by_bin`.
    """
    lanes, columns = node_sums.shape
    splits = columns - 1
    left = np.zeros((lanes, columns))
    right = np.zeros((lanes, columns))
    split_values = np.empty(splits)
    scratch = np.empty(splits)

    values = np.full(len(moves), NOT_ALLOWED)
    for root in range(len(moves)):
        moved = sums_by_bin[moves[root, BIN]]
        sign = moves[root, SIGN]
        if moves[root, RESTART]:
            left[:] = 0.0
        elif moved[COUNT, splits] == 0:
            continue  # no row moved, so this is the last split again

        for lane in range(lanes):
            left_lane = left[lane]
            right_lane = right[lane]
            moved_lane = moved[lane]
            node_lane = node_sums[lane]
            for column in range(columns):
                left_lane[column] += sign * moved_lane[column]
                right_lane[column] = node_lane[column] - left_lane[column]

        if min(left[COUNT, splits], right[COUNT, splits]) >= min_leaf:
            values[root] = _best_one_level(left, min_leaf, split_values, scratch)
            values[root] += _best_one_level(right, min_leaf, split_values, scratch)
    return values
