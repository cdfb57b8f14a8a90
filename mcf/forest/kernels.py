"""The forest's compiled loops. They call each other, so they share a file.

A tree is a run of nodes, parents before children. While rows descend it, each node owns a slice
of one array of row numbers; splitting the node partitions that slice, keeping the order.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mcf.compiled import helper, kernel
from mcf.data import MISSING, Array

# A node's fields. Codes from LOW to HIGH go left. For an unordered feature LOW is -1, and HIGH is
# where its bit mask starts. RIGHT is LEFT + 1, counted from the root; a leaf has LEFT = 0.
# Bit d of READS says that depth d is read at this node.
FEATURE, LOW, HIGH, LEFT, READS = range(5)
DEPTHS = 3
MSE, MSE_MCE, EFFECT_VARIANCE, SWITCHING, PENALTY_ONLY = range(5)
LANES = 8  # floats added in one instruction; every row of sums is padded to a multiple
MAX_BUCKETS = 32
MIN_CHILD_SHARE = 0.05
FEW_LEVELS = 8
FILL_BLOCK = 16_384  # rows that pass through all trees while they are in the cache
FEWEST_ROWS = 3  # a node with fewer filling rows is ignored, so none reveals one row's outcome


class Growth(NamedTuple):
    arms: int
    rule: int
    penalty: float
    rows: int  # drawn for each tree
    tries: float  # features tried at a node, on average
    min_leaf: int
    coarse: int  # the first depth is read at nodes of at most this many rows
    middle: int


class Scratch(NamedTuple):
    """What the search for splits writes in, made once for a tree."""

    state: Array  # of the random numbers
    cells: Array  # (buckets, lanes) a histogram
    order: Array  # of its buckets
    keys: Array
    left: Array
    total: Array
    mask: Array  # the levels that the last unordered feature would send left
    stats: Array  # (rows, lanes) what each row adds to a histogram; only read


def _emit_add_lanes(_: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """target.flat[at : at + LANES] += factor * source.flat[start : start + LANES].

    numba does not vectorise so short a loop, and this one is most of the work.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def pointer(k: int) -> Any:
            data = context.make_array(signature.args[k])(context, builder, arguments[k]).data
            return builder.bitcast(builder.gep(data, [arguments[k + 1]]), vector.as_pointer())

        factors = ir.Constant(vector, ir.Undefined)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
        added = builder.fmul(factors, builder.load(pointer(2), align=4, typ=vector))
        total = builder.fadd(builder.load(pointer(0), align=4, typ=vector), added)
        builder.store(total, pointer(0), align=4)

    if target.dtype == source.dtype == types.float32 and target.layout == source.layout == "C":
        return types.void(target, types.intp, source, types.intp, types.float32), generate
    return None


_add_lanes: Any = intrinsic(_emit_add_lanes)


@helper
def _random(state: Array, below: int) -> int:
    """A whole number from 0 up to `below`, by SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(((z >> np.uint64(32)) * np.uint64(below)) >> np.uint64(32)))


@helper
def _gain(left: Array, total: Array, arms: int, rule: int, penalty: float) -> float:
    """The fall in the splitting objective per unit of weight; -1 if a side has under two arms.

    Sums hold a count, then by arm: weights, own outcomes, and all rows' matched outcomes.
    """
    all_left, all_rows = 0.0, 0.0
    for k in range(arms):
        all_left += left[1 + k]
        all_rows += total[1 + k]
    per_left, per_right = 1 / all_left, 1 / (all_rows - all_left)
    mse = imbalance = own_sum = own_squares = matched_sum = matched_squares = 0.0
    arms_left = arms_right = 0
    for k in range(arms):
        weight_left, weight = left[1 + k], total[1 + k]
        weight_right, least = weight - weight_left, 1e-4 * weight
        arms_left += weight_left > least
        arms_right += weight_right > least
        if weight_left > least and weight_right > least:
            own_left, own = left[1 + arms + k], total[1 + arms + k]
            gap = own_left / weight_left - (own - own_left) / weight_right
            mse += weight_left * weight_right / (weight * weight) * gap * gap
            own_sum += gap
            own_squares += gap * gap
            matched_left, matched = left[1 + 2 * arms + k], total[1 + 2 * arms + k]
            gap = matched_left * per_left - (matched - matched_left) * per_right
            matched_sum += gap
            matched_squares += gap * gap
        imbalance += (weight_left * per_left - weight_right * per_right) ** 2
    if arms_left < 2 or arms_right < 2:
        return -1.0
    balance = all_left * (all_rows - all_left) / (all_rows * all_rows)
    gain = (arms - 1) * penalty * balance * imbalance
    if rule == EFFECT_VARIANCE:
        return gain + balance * (arms * own_squares - own_sum**2)
    if rule != PENALTY_ONLY:
        gain += (arms - 1) * mse
    if rule == MSE_MCE:
        gain -= balance * (matched_sum**2 - matched_squares)
    return max(gain, 0.0)


@helper
def _histogram(
    column: Array, rows: Array, offset: int, shift: int, buckets: int, scratch: Scratch
) -> None:
    """Sum the rows' statistics by bucket; bucket 0 is for missing values."""
    cells, stats, width = scratch.cells, scratch.stats, scratch.stats.shape[1]
    for bucket in range(buckets):
        for lane in range(width):
            cells[bucket, lane] = 0
    for lane in range(0, width, LANES):
        for row in rows:
            code = column[row]
            bucket = 0 if code == MISSING else (code + offset) >> shift
            _add_lanes(cells, bucket * width + lane, stats, row * width + lane, 1)


@helper
def _beats(gain: float, best: float) -> bool:
    return gain >= 0 and gain > best * (1 + 1e-4)  # rounding must not decide ties


@helper
def _best_cut(scratch: Scratch, count: int, growth: Growth, rule: int) -> tuple[float, int, bool]:
    """The best gain from sending the first buckets left; how many; whether that is most rows."""
    cells, order, left, total = scratch.cells, scratch.order, scratch.left, scratch.total
    width = cells.shape[1]
    for lane in range(width):
        left[lane], total[lane] = 0, 0
    for j in range(count):
        for lane in range(0, width, LANES):
            _add_lanes(total, lane, cells, order[j] * width + lane, 1)
    least = max(growth.min_leaf, MIN_CHILD_SHARE * total[0])
    best, cut, most_left = -1.0, 0, False
    for j in range(count - 1):
        if cells[order[j], 0] == 0:
            continue
        for lane in range(0, width, LANES):
            _add_lanes(left, lane, cells, order[j] * width + lane, 1)
        if total[0] - left[0] < least:
            break
        if left[0] >= least:
            gain = _gain(left, total, growth.arms, rule, growth.penalty)
            if _beats(gain, best):
                best, cut, most_left = gain, j + 1, 2 * left[0] > total[0]
    return best, cut, most_left


@helper
def _rank_levels(scratch: Scratch, levels: int, arms: int) -> int:
    """Order the levels that have rows by their shrunken effect for a random pair of arms."""
    cells, order, keys, state = scratch.cells, scratch.order, scratch.keys, scratch.state
    a = _random(state, arms)
    b = (a + 1 + _random(state, arms - 1)) % arms
    count = 0
    for level in range(levels):
        cell = cells[level]
        if cell[0] > 0:
            key = cell[1 + arms + a] / (cell[1 + a] + 2) - cell[1 + arms + b] / (cell[1 + b] + 2)
            keys[count], order[count] = key, level
            count += 1
    for gap in (57, 10, 1):  # Shell's sort: numba's own takes seconds to compile
        for i in range(gap, count):
            key, level, j = keys[i], order[i], i
            while j >= gap and keys[j - gap] > key:
                keys[j], order[j] = keys[j - gap], order[j - gap]
                j -= gap
            keys[j], order[j] = key, level
    return count


@helper
def _codes_left(nodes: Array, parent: Array, node: int, feature: int, last: int) -> tuple[int, int]:
    """The range of an ordered feature's codes that the splits above a node let through."""
    first = 1
    while node:
        above = nodes[parent[node]]
        if above[FEATURE] == feature and above[LEFT] == node:
            last = min(last, above[HIGH])
        elif above[FEATURE] == feature:
            first = max(first, above[HIGH] + 1)
        node = parent[node]
    return first, last


@helper
def _split_ordered(
    column: Array, span: tuple[int, int], rows: Array, growth: Growth, rule: int, scratch: Scratch
) -> tuple[float, int, int]:
    """The gain, LOW and HIGH of the best cut among a few buckets at a random offset."""
    (first, last), order, shift = span, scratch.order, 0
    while (last - first) >> shift >= min(MAX_BUCKETS, 8 + len(rows) // 16):
        shift += 1
    offset = (1 << shift) + _random(scratch.state, 1 << shift) - first
    buckets = max(0, (last + offset) >> shift)
    _histogram(column, rows, offset, shift, buckets + 1, scratch)

    best, low, high, gaps = -1.0, 0, 0, int(scratch.cells[MISSING, 0] > 0)
    for gaps_left in range(1 + gaps):
        for j in range(buckets + 1):
            order[j] = j if gaps_left else (j + 1) % (buckets + 1)
        gain, cut, most_left = _best_cut(scratch, buckets + gaps, growth, rule)
        if _beats(gain, best):
            top = order[cut - 1]
            high = 0 if top == MISSING else min(((top + 1) << shift) - offset - 1, last)
            # Missing values that were not seen here follow the majority.
            best, low = gain, 0 if (gaps_left if gaps else most_left) else 1
    return best, low, high


@helper
def _split_unordered(
    column: Array, size: int, rows: Array, growth: Growth, rule: int, scratch: Scratch
) -> float:
    """The gain of the best cut through the ranked levels, which is left in `scratch.mask`."""
    # Many levels would win by chance, so they are ranked on half the rows and judged on the rest.
    halved = size - 1 > FEW_LEVELS
    _histogram(column, rows[: len(rows) // 2] if halved else rows, 0, 0, size, scratch)
    levels = _rank_levels(scratch, size, growth.arms)
    if halved:
        _histogram(column, rows[len(rows) // 2 :], 0, 0, size, scratch)
    gain, cut, most_left = _best_cut(scratch, levels, growth, rule)
    for byte in range(size // 8 + 1):  # levels not seen here follow the majority
        scratch.mask[byte] = 255 * most_left
    for j in range(levels):
        if (j < cut) != most_left:
            scratch.mask[scratch.order[j] >> 3] ^= 1 << (scratch.order[j] & 7)
    return gain / 2 if halved else gain


@kernel
def grow_tree(
    codes: Array, ordered: Array, size: Array, stats: Array, growth: Growth, seed: int
) -> tuple[Array, Array]:
    """One tree's nodes and bit masks, grown on a random subset of the rows."""
    state, (features, available) = np.full(1, seed, np.uint64), codes.shape
    rows, spare = np.empty(growth.rows + 1, np.uint32), np.empty(growth.rows + 1, np.uint32)
    drawn = 0
    for row in range(available):
        rows[drawn] = row
        drawn += _random(state, available - row) < growth.rows - drawn

    most_nodes, most_levels = 2 * (drawn // growth.min_leaf) + 1, 0
    candidates = np.empty(features, np.int64)
    for f in range(features):
        candidates[f], most_levels = f, max(most_levels, 0 if ordered[f] else size[f])
    buckets, lanes = max(most_levels, 2 * MAX_BUCKETS), stats.shape[1]
    cells, mask = np.zeros((buckets, lanes), np.float32), np.zeros(buckets, np.uint8)
    left, total = np.zeros(lanes, np.float32), np.zeros(lanes, np.float32)
    order, keys = np.empty(buckets, np.int64), np.empty(buckets)
    scratch = Scratch(state, cells, order, keys, left, total, mask, stats)
    nodes, bounds = np.zeros((most_nodes, 5), np.int32), np.zeros((most_nodes, 2), np.int64)
    masks = np.zeros((most_nodes // 2 + 1) * (most_levels // 8 + 1), np.uint8)
    parent = np.zeros(most_nodes, np.int64)

    bounds[0, 1], node, count, mask_end = drawn, 0, 1, 0
    while node < count:
        here, rule = rows[bounds[node, 0] : bounds[node, 1]], growth.rule
        if rule == SWITCHING:
            rule = PENALTY_ONLY if growth.penalty > 0 and _random(state, 2) else MSE_MCE
        best, feature, low, high = -1.0, 0, 0, 0
        tries = 1 + _random(state, max(1, int(2 * growth.tries - 1)))
        for attempt in range(features if len(here) >= 2 * growth.min_leaf else 0):
            if attempt >= tries and (best >= 0 or attempt >= tries + 4):
                break
            pick = attempt + _random(state, features - attempt)
            candidates[attempt], candidates[pick] = candidates[pick], candidates[attempt]
            f = candidates[attempt]
            if ordered[f]:
                span = _codes_left(nodes, parent, node, f, size[f] - 1)
                gain, first, last = _split_ordered(codes[f], span, here, growth, rule, scratch)
                if _beats(gain, best):
                    best, feature, low, high = gain, f, first, last
            else:
                gain = _split_unordered(codes[f], size[f], here, growth, rule, scratch)
                if _beats(gain, best):
                    best, feature, low, high = gain, f, -1, mask_end
                    for byte in range(size[f] // 8 + 1):
                        masks[mask_end + byte] = scratch.mask[byte]

        if best >= 0:
            nodes[node, FEATURE], nodes[node, LOW] = feature, low
            nodes[node, HIGH], nodes[node, LEFT] = high, count
            _descend(nodes, node, masks, codes, rows, spare, bounds)
            parent[count], parent[count + 1] = node, node
            count += 2
            mask_end += size[feature] // 8 + 1 if low < 0 else 0
        rows_above = bounds[parent[node], 1] - bounds[parent[node], 0] if node else 1 << 62
        for depth, limit in enumerate((growth.coarse, growth.middle, 0)):
            if rows_above > limit and (len(here) <= limit or best < 0):
                nodes[node, READS] |= 1 << depth
        node += 1
    return nodes[:count].copy(), masks[:mask_end].copy()


@helper
def _descend(
    nodes: Array, node: int, masks: Array, codes: Array, rows: Array, spare: Array, bounds: Array
) -> None:
    """Hand a node's rows to its children: those that go left move to the front, branch-free."""
    column, low, high = codes[nodes[node, FEATURE]], np.int64(nodes[node, LOW]), nodes[node, HIGH]
    child, start, end = nodes[node, LEFT], bounds[node, 0], bounds[node, 1]
    left, right, one = np.uint64(start), np.uint64(0), np.uint64(1)
    for i in range(np.uint64(start), np.uint64(end)):
        row = rows[i]
        code = column[row]
        if low >= 0:
            goes_left = np.uint64(np.uint64(code - low) <= np.uint64(high - low))
        else:
            goes_left = np.uint64(masks[np.uint64(high + (code >> 3))] >> (code & 7)) & one
        rows[left], spare[right] = row, row
        left += goes_left
        right += one - goes_left
    for i in range(right):
        rows[left + i] = spare[i]
    bounds[child, 0], bounds[child, 1] = start, left
    bounds[child + 1, 0], bounds[child + 1, 1] = left, end


@helper
def _enter(first: int, count: int, rows: Array, bounds: Array) -> None:
    """Put `count` rows, from `first` on, at the root."""
    for i in range(count):
        rows[i] = first + i
    bounds[0, 0], bounds[0, 1] = 0, count


@kernel
def fill(grove: tuple, codes: Array, loads: Array) -> Array:
    """(nodes, lanes): the sum of the rows' loads in every node. Lane 0 of a load is 1."""
    (nodes, masks, starts), (count, width) = grove, loads.shape
    sums = np.zeros((len(nodes), width), np.float32)
    rows, spare = np.empty(FILL_BLOCK + 1, np.uint32), np.empty(FILL_BLOCK + 1, np.uint32)
    bounds = np.empty((len(nodes), 2), np.int64)
    for first in range(0, count, FILL_BLOCK):
        for t in range(len(starts) - 1):
            root = starts[t, 0]
            tree, tree_masks = nodes[root : starts[t + 1, 0]], masks[starts[t, 1] :]
            _enter(first, min(FILL_BLOCK, count - first), rows, bounds)
            for node in range(len(tree)):
                if tree[node, LEFT]:
                    _descend(tree, node, tree_masks, codes, rows, spare, bounds)
                    continue
                for row in rows[bounds[node, 0] : bounds[node, 1]]:
                    for lane in range(0, width, LANES):
                        _add_lanes(sums, (root + node) * width + lane, loads, row * width + lane, 1)
    for t in range(len(starts) - 1):
        root, tree = starts[t, 0], nodes[starts[t, 0] : starts[t + 1, 0]]
        for node in range(len(tree) - 1, -1, -1):
            for side in range(2 if tree[node, LEFT] else 0):
                below = root + tree[node, LEFT] + side
                for lane in range(0, width, LANES):
                    _add_lanes(sums, (root + node) * width + lane, sums, below * width + lane, 1)
        # A tiny node's sibling is blanked too, or their parent less the sibling would give it away.
        blank = np.zeros(len(tree), np.bool_)
        for node in range(len(tree)):
            child = tree[node, LEFT]
            if child:
                fewest = min(sums[root + child, 0], sums[root + child + 1, 0])
                blank[child] = blank[node] | ((fewest > 0) & (fewest < FEWEST_ROWS))
                blank[child + 1] = blank[child]
            if blank[node] or not tree[node, READS]:
                for lane in range(width):
                    sums[root + node, lane] = 0
    return sums


@kernel
def read(grove: tuple, sums: Array, codes: Array, loads: Array, cluster: Array) -> Array:
    """(rows, DEPTHS, lanes): the mean load in each row's nodes, summed over the trees.

    Rows that filled these trees come with their `loads`, and their own cluster's are left out.
    """
    (nodes, masks, starts), count, width = grove, codes.shape[1], sums.shape[1]
    means = np.zeros((count, DEPTHS, width), np.float32)
    rows, spare = np.empty(count + 1, np.uint32), np.empty(count + 1, np.uint32)
    bounds, waiting = np.empty((len(nodes), 2), np.int64), np.empty(len(nodes), np.int64)
    others = np.zeros(width, np.float32)
    alone = len(loads) > 0 and cluster[count - 1] - cluster[0] == count - 1
    for t in range(len(starts) - 1):
        root = starts[t, 0]
        tree, tree_masks = nodes[root : starts[t + 1, 0]], masks[starts[t, 1] :]
        _enter(0, count, rows, bounds)
        waiting[0], reached = 0, int(count > 0)  # only nodes with rows are visited
        while reached:
            reached -= 1
            node = waiting[reached]
            first, end = bounds[node, 0], bounds[node, 1]
            while tree[node, READS] and first < end:
                # Each pass serves a run of rows that share what is left out.
                last, size = end, sums[root + node, 0] - alone
                for lane in range(width):
                    others[lane] = sums[root + node, lane]
                if len(loads) and not alone:
                    last = first
                    while last < end and cluster[rows[last]] == cluster[rows[first]]:
                        for lane in range(0, width, LANES):
                            _add_lanes(others, lane, loads, rows[last] * width + lane, -1)
                        last += 1
                    size = others[0]
                for depth in range(DEPTHS):
                    if size > 0 and tree[node, READS] >> depth & 1:
                        share = 1 / size
                        for row in rows[first:last]:
                            for lane in range(0, width, LANES):
                                at = (row * DEPTHS + depth) * width + lane
                                _add_lanes(means, at, others, lane, share)
                                if alone:
                                    _add_lanes(means, at, loads, row * width + lane, -share)
                first = last
            if tree[node, LEFT]:
                _descend(tree, node, tree_masks, codes, rows, spare, bounds)
                for child in range(tree[node, LEFT], tree[node, LEFT] + 2):
                    waiting[reached] = child
                    reached += bounds[child, 0] < bounds[child, 1]
    return means


@kernel
def leaves(nodes: Array, masks: Array, codes: Array) -> Array:
    """Each row's leaf in one tree."""
    count = codes.shape[1]
    rows, spare = np.empty(count + 1, np.uint32), np.empty(count + 1, np.uint32)
    leaf, bounds = np.zeros(count, np.int32), np.empty((len(nodes), 2), np.int64)
    _enter(0, count, rows, bounds)
    for node in range(len(nodes)):
        if nodes[node, LEFT]:
            _descend(nodes, node, masks, codes, rows, spare, bounds)
        else:
            for row in rows[bounds[node, 0] : bounds[node, 1]]:
                leaf[row] = node
    return leaf
