"""Compiled loops for boosting. They share the search for a split, and so a file.

A split sends left the rows whose code is at most a cut. Gaps have the lowest code. A condition is
a row of (feature, cut, side), where a side of 1 is left; a feature of -1 pads a shorter rule.
"""

import numpy as np

from mcf.compiled import helper, kernel
from mcf.data import Array

NO_FEATURE = -1


@helper
def _best_split(
    codes: Array,
    size: Array,
    features: Array,
    rows: Array,
    residual: Array,
    weight: Array,
    fewest: int,
    histogram: Array,
) -> tuple[float, int, int, float, float]:
    """The largest fall in Σ weight × residual², its feature and cut, and each side's change."""
    weights = np.empty(len(rows))
    moments = np.empty(len(rows))
    mass = 0.0
    total = 0.0
    for i, row in enumerate(rows):
        weights[i] = weight[row]
        moments[i] = weight[row] * residual[row]
        mass += weights[i]
        total += moments[i]

    best = (0.0, NO_FEATURE, 0, 0.0, 0.0)
    for feature in features:
        column = codes[feature]
        for code in range(size[feature]):
            histogram[code, 0] = histogram[code, 1] = histogram[code, 2] = 0
        for i, row in enumerate(rows):
            code = column[row]
            histogram[code, 0] += moments[i]
            histogram[code, 1] += weights[i]
            histogram[code, 2] += 1
        left_total = left_mass = left_rows = 0.0
        for cut in range(size[feature] - 1):
            left_total += histogram[cut, 0]
            left_mass += histogram[cut, 1]
            left_rows += histogram[cut, 2]
            if histogram[cut, 2] == 0 or left_rows < fewest:
                continue
            if len(rows) - left_rows < fewest:
                break
            excess = left_total - total * left_mass / mass
            gain = excess**2 * mass / (left_mass * (mass - left_mass))
            if gain > best[0] * (1 + 1e-9):  # rounding must not decide ties
                best = (gain, feature, cut, excess / left_mass, -excess / (mass - left_mass))
    return best


@helper
def _rows_of(codes: Array, conditions: Array, rows: Array) -> int:
    """Put the rows that meet all the conditions at the front of `rows`, and count them."""
    count = len(rows)
    for i in range(count):
        rows[i] = i
    for c in range(len(conditions)):
        if conditions[c, 0] == NO_FEATURE:
            break
        column = codes[conditions[c, 0]]
        cut = conditions[c, 1]
        wants_left = conditions[c, 2] == 1
        kept = 0
        for i in range(count):
            row = rows[i]
            rows[kept] = row
            kept += (column[row] <= cut) == wants_left
        count = kept
    return count


@kernel
def indicators(codes: Array, rules: Array) -> Array:
    """(rules, rows): 1 where a row meets all of a rule's conditions (rules, conditions, 3)."""
    rows = np.empty(codes.shape[1], np.uint32)
    meets = np.zeros((len(rules), len(rows)), np.float32)
    for rule in range(len(rules)):
        for row in rows[: _rows_of(codes, rules[rule], rows)]:
            meets[rule, row] = 1
    return meets


@kernel
def best_splits(
    codes: Array,
    size: Array,
    features: Array,
    parents: Array,
    residual: Array,
    weight: Array,
    fewest: int,
) -> Array:
    """(parents, 3): the gain, feature and cut of the best split of the rows in each parent rule."""
    rows = np.empty(codes.shape[1], np.uint32)
    histogram = np.empty((size.max(), 3))
    splits = np.zeros((len(parents), 3))
    for parent in range(len(parents)):
        inside = rows[: _rows_of(codes, parents[parent], rows)]
        split = _best_split(codes, size, features, inside, residual, weight, fewest, histogram)
        splits[parent, 0] = split[0]
        splits[parent, 1] = split[1]
        splits[parent, 2] = split[2]
    return splits


@kernel
def grow_tree(
    codes: Array,
    size: Array,
    features: Array,
    residual: Array,
    weight: Array,
    fewest: int,
    depth: int,
    rate: float,
    sure: float,
) -> tuple[Array, Array]:
    """A tree's nodes, laid out as `RandomForest` reads them, and their values.

    `sure` is the gain from which a split is taken by more than the `rate`.
    """
    most = 2 ** (depth + 1)
    nodes = np.full((most, 5), NO_FEATURE, np.int32)
    values = np.zeros(most)
    spans = np.zeros((most, 3), np.int64)  # a node's first row, its end, and its depth
    spans[0, 1] = len(residual)
    rows = np.empty(len(residual), np.uint32)
    for row in range(len(rows)):
        rows[row] = row
    histogram = np.empty((size.max(), 3))
    node = 0
    count = 1
    while node < count:
        start, end, level = spans[node, 0], spans[node, 1], spans[node, 2]
        if level < depth and end - start >= 2 * fewest:
            inside = rows[start:end]
            split = _best_split(codes, size, features, inside, residual, weight, fewest, histogram)
            gain, feature, cut, left_gap, right_gap = split
            if feature != NO_FEATURE:
                middle = start + _partition(inside, codes[feature], cut)
                share = rate + (1 - rate) * max(0.0, 1 - sure / gain)
                for field, entry in enumerate((feature, cut, 1, count, count + 1)):
                    nodes[node, field] = entry
                values[count] = values[node] + share * left_gap
                values[count + 1] = values[node] + share * right_gap
                spans[count, 0], spans[count, 1] = start, middle
                spans[count + 1, 0], spans[count + 1, 1] = middle, end
                spans[count, 2] = spans[count + 1, 2] = level + 1
                count += 2
        node += 1
    return nodes[:count].copy(), values[:count].copy()


@helper
def _partition(rows: Array, column: Array, cut: int) -> int:
    """Move the rows that go left to the front, keeping each side's order, and count them."""
    spare = np.empty(len(rows), np.uint32)
    left = right = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[left] = spare[right] = row
        goes_left = column[row] <= cut
        left += goes_left
        right += 1 - goes_left
    for i in range(right):
        rows[left + i] = spare[i]
    return left
