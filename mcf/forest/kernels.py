"""The forest's compiled loops, in five parts.

1. The split rule: MSE + MCE, its penalty and its alternatives.
2. What all loops use: adding sums, random numbers, and sending rows down a tree.
3. The best split on one feature.
4. Growing a tree.
5. Filling and reading trees.

The parts call each other, so they share a file: numba's cache notices changes only in a kernel's
own file. For the same reason the constants here are structural, and tuned numbers are arguments.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcf.compiled import helper, kernel
from mcf.data import MISSING, Array

# A tree is a run of nodes, parents before children, and a node is a row of these fields.
# - An ordered FEATURE sends the codes from LOW to HIGH left. LOW is 0 if missing values go left,
#   and 1 if they go right.
# - For an unordered FEATURE, LOW is UNORDERED, and HIGH is where its bit mask starts among the
#   tree's masks. A code goes left if its bit is set.
# - LEFT is the left child, counted from the root, and the right child follows it. A leaf has 0.
# - Bit d of READS says that depth d is read at this node.
FIELDS = 5
FEATURE, LOW, HIGH, LEFT, READS = range(FIELDS)
UNORDERED = -1
DEPTHS = 3  # coarse, middle, and the leaves

LANES = 8  # floats added in one instruction; every row of sums is padded to a multiple
COUNT = 0  # the lane that counts rows

# The split rules, in the order of `SplitRule`, and the one that SWITCHING switches to.
MSE, MSE_MCE, EFFECT_VARIANCE, SWITCHING, PENALTY_ONLY = range(5)
NO_SPLIT = -1.0  # the gain of a split that is not allowed; real gains are never negative

# Sums are kept in single precision, and its rounding must decide nothing. Gains within this share
# of each other are tied, and a child with less than this share of an arm's weight has none of it.
ROUNDING = 1e-4
FILL_BLOCK = 16_384  # rows that pass through all trees while they are in the processor's cache

# A plain 0 has a type of its own in numba, so a helper that got one would be compiled twice.
ZERO: Any = np.int64(0)


class Growth(NamedTuple):
    """How a tree grows. `TreeTuning` explains the fields that have no comment here."""

    arms: int
    rule: int
    penalty: float  # λ in the split rule
    rows: int  # drawn for each tree
    tries: float  # features tried at a node, on average
    min_leaf: int
    coarse: int  # the first depth is read at nodes of at most this many rows
    middle: int  # and the second at nodes of at most this many
    extra_tries: int
    min_child_share: float
    min_buckets: int
    rows_per_bucket: int
    max_buckets: int
    level_shrinkage: float
    few_levels: int


# --------------------------------------------------------------------------------------------------
# 1. The split rule
# --------------------------------------------------------------------------------------------------
#
# The objective (Lechner 2018). With K arms, a split minimises, within its two children,
#
#     Σ_(k<l) [MSE_k + MSE_l − 2 MCE_kl]  +  (K − 1) λ Σ_k MSE(1{D = k}).
#
# The bracket is the mean squared error of the effect of arm l against arm k. MSE_k is the variance
# of the outcomes of arm k. MCE_kl, the mean correlated error, is the covariance of the outcomes
# under arms k and l: an error that both arms share cancels in their difference. No row shows both
# outcomes, so those of its matches stand in. The last sum is the penalty. It is small when the
# children differ in their shares of the arms, so it favours splits on confounders.
#
# The gain. Let a node of weight n have children of weights n_L and n_R, and let Δa be the mean of a
# on the left less its mean on the right. By the law of total covariance,
#
#     Cov(a, b) in the node − Cov(a, b) within the children = balance × Δa × Δb,
#
# with balance = n_L n_R / n². Every term of the objective is such a covariance, so its fall needs
# only the children's means, and no sums of squares.
#
# The sums. `total` holds the node's sums of `split_statistics`, and `left` the left child's:
#
#     lane 0            the number of rows
#     lane 1 + k        the weight of the rows in arm k
#     lane 1 + K + k    the weighted outcomes of the rows in arm k
#     lane 1 + 2K + k   the weighted outcomes of all rows' matches in arm k


@helper
def _gain(left: Array, total: Array, arms: int, rule: int, penalty: float) -> float:
    """Return the fall in the objective, or NO_SPLIT if a child could compare no two arms.

    There is no early return, with which numba would count references to the arrays on every call.
    """
    weight_left = 0.0
    weight = 0.0
    arms_left = 0
    arms_right = 0
    for k in range(arms):
        weight_left += left[1 + k]
        weight += total[1 + k]
        arms_left += _is_present(left[1 + k], total[1 + k])
        arms_right += _is_present(total[1 + k] - left[1 + k], total[1 + k])

    reward = 0.0
    mce_fall = 0.0
    if rule in (MSE, MSE_MCE):
        reward = _mse_fall(left, total, arms)
    if rule == MSE_MCE:
        mce_fall = _mce_fall(left, total, arms, weight_left, weight)
    if rule == EFFECT_VARIANCE:
        reward = _effect_variance(left, total, arms, weight_left, weight)
    gain = _penalty_fall(left, total, arms, weight_left, weight, penalty) + reward - mce_fall

    # The MSE and the MCE are estimated from different rows, so their difference can be negative.
    return max(gain, 0.0) if min(arms_left, arms_right) >= 2 else NO_SPLIT


@helper
def _mse_fall(left: Array, total: Array, arms: int) -> float:
    """Return the fall in Σ_(k<l) [MSE_k + MSE_l].

    Each arm is in K − 1 pairs, so this is (K − 1) Σ_k balance_k Δ_k², with the balance and the
    gap Δ_k in mean outcomes taken among the rows of arm k.
    """
    fall = 0.0
    for k in range(arms):
        if _is_divided(left[1 + k], total[1 + k]):
            gap = _outcome_gap(left, total, arms, k)
            fall += _balance(left[1 + k], total[1 + k]) * gap * gap
    return (arms - 1) * fall


@helper
def _mce_fall(left: Array, total: Array, arms: int, weight_left: float, weight: float) -> float:
    """Return the fall in Σ_(k<l) 2 MCE_kl.

    With M_k the gap in the mean outcome of all rows' matches in arm k, this is
    balance × Σ_(k<l) 2 M_k M_l = balance × [(Σ_k M_k)² − Σ_k M_k²].
    """
    gaps = 0.0
    squared_gaps = 0.0
    for k in range(arms):
        if _is_divided(left[1 + k], total[1 + k]):
            lane = 1 + 2 * arms + k
            gap = _gap(left[lane], total[lane], weight_left, weight)
            gaps += gap
            squared_gaps += gap * gap
    return _balance(weight_left, weight) * (gaps**2 - squared_gaps)


@helper
def _penalty_fall(
    left: Array, total: Array, arms: int, weight_left: float, weight: float, penalty: float
) -> float:
    """Return the fall in (K − 1) λ Σ_k MSE(1{D = k}).

    With P_k the gap in the share of arm k, this is (K − 1) λ × balance × Σ_k P_k².
    """
    squared_gaps = 0.0
    for k in range(arms):
        squared_gaps += _gap(left[1 + k], total[1 + k], weight_left, weight) ** 2
    return (arms - 1) * penalty * _balance(weight_left, weight) * squared_gaps


@helper
def _effect_variance(
    left: Array, total: Array, arms: int, weight_left: float, weight: float
) -> float:
    """Return the variance of the effects between the children, summed over the pairs of arms.

    The rule EFFECT_VARIANCE maximises this in place of the fall in MSE + MCE. It is
    balance × Σ_(k<l) (Δ_k − Δ_l)² = balance × [K Σ_k Δ_k² − (Σ_k Δ_k)²].
    """
    gaps = 0.0
    squared_gaps = 0.0
    for k in range(arms):
        if _is_divided(left[1 + k], total[1 + k]):
            gap = _outcome_gap(left, total, arms, k)
            gaps += gap
            squared_gaps += gap * gap
    return _balance(weight_left, weight) * (arms * squared_gaps - gaps**2)


@helper
def _balance(weight_left: float, weight: float) -> float:
    """Return n_L n_R / n²."""
    return weight_left * (weight - weight_left) / (weight * weight)


@helper
def _gap(sum_left: float, sum_total: float, weight_left: float, weight: float) -> float:
    """Return Δ of a mean over all rows. The reciprocals are the same for all arms, so are cheap."""
    return sum_left * (1 / weight_left) - (sum_total - sum_left) * (1 / (weight - weight_left))


@helper
def _outcome_gap(left: Array, total: Array, arms: int, k: int) -> float:
    """Return Δ_k: the mean outcome of arm k in the left child, less that in the right."""
    lane = 1 + arms + k
    mean_left = left[lane] / left[1 + k]
    mean_right = (total[lane] - left[lane]) / (total[1 + k] - left[1 + k])
    return mean_left - mean_right


@helper
def _is_present(weight_in_child: float, weight: float) -> bool:
    return weight_in_child > ROUNDING * weight


@helper
def _is_divided(weight_left: float, weight: float) -> bool:
    """Say whether an arm has rows in both children. If not, its gaps count as zero."""
    return _is_present(weight_left, weight) and _is_present(weight - weight_left, weight)


# --------------------------------------------------------------------------------------------------
# 2. What all loops use
# --------------------------------------------------------------------------------------------------


def _emit_add_lanes(_: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """Emit target.flat[at : at + LANES] += factor * source.flat[start : start + LANES].

    numba does not vectorise so short a loop, and this one is most of the work. The arguments
    here are numba's types; `generate` gets the values. Like any indexing in a kernel, this is
    checked only if NUMBA_BOUNDSCHECK is set.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def lanes_of(position: int) -> Any:
            """Point into the array that is this argument, at the index that is the next one."""
            array_type = signature.args[position]
            array = context.make_array(array_type)(context, builder, arguments[position])
            first = arguments[position + 1]
            if context.enable_boundscheck:
                last = builder.add(first, first.type(LANES - 1))
                cgutils.do_boundscheck(context, builder, first, array.nitems)
                cgutils.do_boundscheck(context, builder, last, array.nitems)
            return builder.bitcast(builder.gep(array.data, [first]), vector.as_pointer())

        target_lanes = lanes_of(0)
        source_lanes = lanes_of(2)
        factors = ir.Constant(vector, ir.Undefined)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
        # The arrays are aligned to one float, not to a whole vector.
        added = builder.fmul(factors, builder.load(source_lanes, align=4, typ=vector))
        total = builder.fadd(builder.load(target_lanes, align=4, typ=vector), added)
        builder.store(total, target_lanes, align=4)

    if target.dtype == source.dtype == types.float32 and target.layout == source.layout == "C":
        return types.void(target, types.intp, source, types.intp, types.float32), generate
    return None


_add_lanes: Any = intrinsic(_emit_add_lanes)


@helper
def _random(state: Array, below: int) -> int:
    """Draw a whole number from 0 up to, but not including, `below`.

    The constants are those of SplitMix64 (Steele, Lea and Flood 2014). The upper 32 bits of a draw
    are read as a fraction of `below`.
    """
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    fraction = bits >> np.uint64(32)
    return int(np.int64((fraction * np.uint64(below)) >> np.uint64(32)))


class Descent(NamedTuple):
    """Rows on their way down a tree. Each node owns a slice of `rows`.

    Splitting a node partitions its slice and keeps the order. If the root owns [0 1 2 3 4] and
    sends 1 and 4 left, `rows` becomes [1 4 0 2 3], and its children own 0:2 and 2:5.
    """

    rows: Array
    spare: Array  # holds the rows that go right while a slice is partitioned
    bounds: Array  # (nodes, 2): where each node's slice starts and ends


@helper
def _new_descent(rows: int, nodes: int) -> Descent:
    """Make room for a descent, with one more row: loops write a row before they choose it."""
    return Descent(
        rows=np.empty(rows + 1, np.uint32),
        spare=np.empty(rows + 1, np.uint32),
        bounds=np.empty((nodes, 2), np.int64),
    )


@helper
def _enter(descent: Descent, first: int, count: int) -> None:
    """Put `count` rows, from `first` on, at the root."""
    for i in range(count):
        descent.rows[i] = first + i
    descent.bounds[0, 0] = 0
    descent.bounds[0, 1] = count


@helper
def _descend(descent: Descent, tree: Array, node: int, masks: Array, codes: Array) -> None:
    """Hand a node's rows to its children.

    A row's side cannot be predicted, so a branch on it would be slow. Each row is written to both
    sides, and only the side that it belongs to advances. Indices are unsigned, which spares
    numba's check for negative ones.
    """
    rows, spare, bounds = descent
    column = codes[tree[node, FEATURE]]
    low = np.int64(tree[node, LOW])
    high = tree[node, HIGH]
    start = bounds[node, 0]
    end = bounds[node, 1]

    one = np.uint64(1)
    left_end = np.uint64(start)
    right_count = np.uint64(0)
    for i in range(np.uint64(start), np.uint64(end)):
        row = rows[i]
        code = column[row]
        if low >= 0:
            # This is low <= code <= high: a code below `low` wraps round to a huge number.
            goes_left = np.uint64(np.uint64(code - low) <= np.uint64(high - low))
        else:
            # The bit of code 19 is bit 3 of byte 2.
            byte = masks[np.uint64(high + (code >> 3))]
            goes_left = np.uint64(byte >> (code & 7)) & one
        rows[left_end] = row
        spare[right_count] = row
        left_end += goes_left
        right_count += one - goes_left
    for i in range(right_count):
        rows[left_end + i] = spare[i]

    child = tree[node, LEFT]
    bounds[child, 0] = start
    bounds[child, 1] = left_end
    bounds[child + 1, 0] = left_end
    bounds[child + 1, 1] = end


# --------------------------------------------------------------------------------------------------
# 3. The best split on one feature
# --------------------------------------------------------------------------------------------------
#
# The rows' statistics are summed in buckets of codes, the buckets are put in an order, and every
# cut through that order is tried.


class Scratch(NamedTuple):
    """What the search for splits works with. It is made once for a tree."""

    statistics: Array  # (rows, lanes): what each row adds to a histogram; only read
    state: Array  # of the random numbers
    histogram: Array  # (buckets, lanes)
    order: Array  # (buckets,): the order in which buckets are sent left
    effects: Array  # (buckets,): what levels are ranked by
    left: Array  # (lanes,): the sums of the left child
    total: Array  # (lanes,): the sums of the node
    mask: Array  # the levels that the last unordered feature would send left


@helper
def _beats(gain: float, best: float) -> bool:
    return gain >= 0 and gain > best * (1 + ROUNDING)


@helper
def _mask_bytes(size: int) -> int:
    """Return the length of the bit mask of a feature with `size` codes."""
    return size // 8 + 1


@helper
def _sum_by_bucket(
    column: Array, rows: Array, offset: int, shift: int, buckets: int, scratch: Scratch
) -> None:
    """Fill the histogram. A code's bucket is (code + offset) >> shift, and 0 if it is missing."""
    histogram = scratch.histogram
    statistics = scratch.statistics
    width = statistics.shape[1]
    for bucket in range(buckets):
        for lane in range(width):
            histogram[bucket, lane] = 0
    for lane in range(0, width, LANES):
        for row in rows:
            code = column[row]
            bucket = 0 if code == MISSING else (code + offset) >> shift
            _add_lanes(histogram, bucket * width + lane, statistics, row * width + lane, 1)


@helper
def _best_cut(scratch: Scratch, buckets: int, growth: Growth, rule: int) -> tuple[float, int, bool]:
    """Try each cut through the first `buckets` of `scratch.order`.

    Return the best gain, the number of buckets that it sends left, and whether they hold most rows.
    """
    histogram = scratch.histogram
    order = scratch.order
    left = scratch.left
    total = scratch.total
    width = histogram.shape[1]
    for lane in range(width):
        left[lane] = 0
        total[lane] = 0
    for lane in range(0, width, LANES):
        for j in range(buckets):
            _add_lanes(total, lane, histogram, order[j] * width + lane, 1)

    fewest = max(growth.min_leaf, growth.min_child_share * total[COUNT])
    best = NO_SPLIT
    cut = 0
    most_go_left = False
    for j in range(buckets - 1):
        if histogram[order[j], COUNT] == 0:
            continue
        for lane in range(0, width, LANES):
            _add_lanes(left, lane, histogram, order[j] * width + lane, 1)
        if total[COUNT] - left[COUNT] < fewest:
            break
        if left[COUNT] >= fewest:
            gain = _gain(left, total, growth.arms, rule, growth.penalty)
            if _beats(gain, best):
                best = gain
                cut = j + 1
                most_go_left = 2 * left[COUNT] > total[COUNT]
    return best, cut, most_go_left


@helper
def _split_ordered(
    column: Array, first: int, last: int, rows: Array, growth: Growth, rule: int, scratch: Scratch
) -> tuple[float, int, int]:
    """Return the gain, LOW and HIGH of the best split of the codes from `first` to `last`.

    Buckets hold 2^shift codes each, and start at a random code so that trees differ in their
    cuts. With codes from 10, buckets of 4 and a draw of 1, the offset is 4 + 1 − 10. Bucket 1 then
    holds the codes 10 to 12, bucket 2 those from 13 to 16, and so on.
    """
    most_buckets = min(growth.max_buckets, growth.min_buckets + len(rows) // growth.rows_per_bucket)
    shift = ZERO
    while (last - first) >> shift >= most_buckets:
        shift += 1
    offset = (1 << shift) + _random(scratch.state, 1 << shift) - first
    buckets = max(0, (last + offset) >> shift)  # beside that of the missing values
    _sum_by_bucket(column, rows, offset, shift, buckets + 1, scratch)

    has_missing = scratch.histogram[MISSING, COUNT] > 0
    order = scratch.order
    best = NO_SPLIT
    low = 0
    high = 0
    # Missing values are tried on the right, in the order 1 2 3 0, and on the left, as 0 1 2 3.
    for missing_first in range(2 if has_missing else 1):
        for j in range(buckets + 1):
            order[j] = j if missing_first else (j + 1) % (buckets + 1)
        in_use = buckets + 1 if has_missing else buckets
        gain, cut, most_go_left = _best_cut(scratch, in_use, growth, rule)
        if _beats(gain, best):
            best = gain
            # Missing values that were not seen here follow the majority.
            missing_go_left = missing_first == 1 if has_missing else most_go_left
            low = MISSING if missing_go_left else MISSING + 1
            top_bucket = order[cut - 1]
            top_code = ((top_bucket + 1) << shift) - offset - 1
            high = MISSING if top_bucket == 0 else min(top_code, last)
    return best, low, high


@helper
def _split_unordered(
    column: Array, size: int, rows: Array, growth: Growth, rule: int, scratch: Scratch
) -> float:
    """Return the gain of the best cut through the ranked levels, and leave it in `scratch.mask`.

    A feature with many levels would win by chance. Its levels are therefore ranked on half the
    rows and judged on the rest, and its gain counts half.
    """
    halved = size - 1 > growth.few_levels
    ranking_rows = rows[: len(rows) // 2] if halved else rows
    _sum_by_bucket(column, ranking_rows, ZERO, ZERO, size, scratch)
    levels = _rank_levels(scratch, size, growth)
    if halved:
        _sum_by_bucket(column, rows[len(rows) // 2 :], ZERO, ZERO, size, scratch)
    gain, cut, most_go_left = _best_cut(scratch, levels, growth, rule)

    # All levels start with the majority, where those that were not seen here stay.
    for byte in range(_mask_bytes(size)):
        scratch.mask[byte] = 0xFF if most_go_left else 0
    for j in range(levels):
        goes_left = j < cut
        if goes_left != most_go_left:
            level = scratch.order[j]
            scratch.mask[level >> 3] ^= 1 << (level & 7)
    return gain / 2 if halved else gain


@helper
def _rank_levels(scratch: Scratch, size: int, growth: Growth) -> int:
    """Order the levels that have rows by their shrunken effect, and return their number.

    The effect is that between a random pair of arms.
    """
    arms = growth.arms
    arm = _random(scratch.state, arms)
    other = (arm + 1 + _random(scratch.state, arms - 1)) % arms
    levels = ZERO
    for level in range(size):
        sums = scratch.histogram[level]
        if sums[COUNT] > 0:
            mean = sums[1 + arms + arm] / (sums[1 + arm] + growth.level_shrinkage)
            other_mean = sums[1 + arms + other] / (sums[1 + other] + growth.level_shrinkage)
            scratch.effects[levels] = mean - other_mean
            scratch.order[levels] = level
            levels += 1
    _sort_together(scratch.effects, scratch.order, levels)
    return levels


@helper
def _sort_together(keys: Array, items: Array, count: int) -> None:
    """Sort the first `count` keys and their items in place.

    This is Shell's sort with three of Ciura's strides, as numba's own takes seconds to compile.
    """
    for stride in (57, 10, 1):
        for i in range(stride, count):
            key = keys[i]
            item = items[i]
            j = i
            while j >= stride and keys[j - stride] > key:
                keys[j] = keys[j - stride]
                items[j] = items[j - stride]
                j -= stride
            keys[j] = key
            items[j] = item


# --------------------------------------------------------------------------------------------------
# 4. Growing a tree
# --------------------------------------------------------------------------------------------------


class Sapling(NamedTuple):
    """A tree while it grows, with room for as many nodes as it could get."""

    nodes: Array  # (nodes, FIELDS)
    parent: Array  # (nodes,)
    masks: Array
    features: Array  # all of them, shuffled in place to draw some for each node


@kernel
def grow_tree(
    codes: Array, ordered: Array, size: Array, statistics: Array, growth: Growth, seed: int
) -> tuple[Array, Array]:
    """Grow one tree on a random subset of the rows, and return its nodes and bit masks.

    `codes` is (features, rows), `ordered` and `size` are the grid's, and `statistics` is
    (rows, lanes). Nodes are split in the order in which they were made.
    """
    features, available = codes.shape
    most_nodes = 2 * (growth.rows // growth.min_leaf) + 1
    most_levels = ZERO
    for feature in range(features):
        if not ordered[feature]:
            most_levels = max(most_levels, size[feature])
    sapling = _new_sapling(most_nodes, most_levels, features)
    scratch = _new_scratch(statistics, max(most_levels, 2 * growth.max_buckets), seed)
    descent = _new_descent(growth.rows, most_nodes)
    _enter_at_random(descent, available, growth.rows, scratch.state)

    nodes = sapling.nodes
    bounds = descent.bounds
    node = ZERO
    node_count = 1
    mask_end = ZERO
    while node < node_count:
        rows = descent.rows[bounds[node, 0] : bounds[node, 1]]
        if _choose_split(sapling, node, mask_end, rows, codes, ordered, size, growth, scratch):
            nodes[node, LEFT] = node_count
            sapling.parent[node_count] = node
            sapling.parent[node_count + 1] = node
            node_count += 2
            if nodes[node, LOW] == UNORDERED:
                mask_end += _mask_bytes(size[nodes[node, FEATURE]])
            _descend(descent, nodes, node, sapling.masks, codes)
        _mark_depths(nodes, node, sapling.parent[node], bounds, growth)
        node += 1
    return nodes[:node_count].copy(), sapling.masks[:mask_end].copy()


@helper
def _new_sapling(nodes: int, levels: int, features: int) -> Sapling:
    """Make room for a tree of `nodes`, whose unordered features have at most `levels` codes."""
    all_features = np.empty(features, np.int64)
    for feature in range(features):
        all_features[feature] = feature
    return Sapling(
        nodes=np.zeros((nodes, FIELDS), np.int32),
        parent=np.zeros(nodes, np.int64),
        masks=np.zeros((nodes // 2 + 1) * _mask_bytes(levels), np.uint8),
        features=all_features,
    )


@helper
def _new_scratch(statistics: Array, buckets: int, seed: int) -> Scratch:
    """Make room for histograms of up to `buckets`, and start the random numbers."""
    width = statistics.shape[1]
    return Scratch(
        statistics=statistics,
        state=np.full(1, seed, np.uint64),
        histogram=np.zeros((buckets, width), np.float32),
        order=np.empty(buckets, np.int64),
        effects=np.empty(buckets),
        left=np.zeros(width, np.float32),
        total=np.zeros(width, np.float32),
        mask=np.zeros(buckets, np.uint8),
    )


@helper
def _enter_at_random(descent: Descent, available: int, wanted: int, state: Array) -> None:
    """Put `wanted` of the rows at the root, by selection sampling (Knuth's Algorithm S)."""
    drawn = 0
    for row in range(available):
        # As in `_descend`, the row is written first and kept by advancing, without a branch.
        descent.rows[drawn] = row
        drawn += _random(state, available - row) < wanted - drawn
    descent.bounds[0, 0] = 0
    descent.bounds[0, 1] = drawn


@helper
def _choose_split(
    sapling: Sapling,
    node: int,
    mask_start: int,
    rows: Array,
    codes: Array,
    ordered: Array,
    size: Array,
    growth: Growth,
    scratch: Scratch,
) -> bool:
    """Try a random number of random features, and say whether any allows a split.

    The best split is written into the node, and its mask, if it has one, from `mask_start` on.
    """
    nodes, parent, masks, features = sapling
    rule = growth.rule
    if rule == SWITCHING:
        rule = PENALTY_ONLY if growth.penalty > 0 and _random(scratch.state, 2) else MSE_MCE
    tries = 1 + _random(scratch.state, max(1, int(2 * growth.tries - 1)))
    if len(rows) < 2 * growth.min_leaf:
        return False

    best = NO_SPLIT
    for attempt in range(min(len(features), tries + growth.extra_tries)):
        if attempt >= tries and best != NO_SPLIT:
            break
        # One step of Fisher and Yates's shuffle draws a feature that this node has not tried.
        pick = attempt + _random(scratch.state, len(features) - attempt)
        feature = features[pick]
        features[pick] = features[attempt]
        features[attempt] = feature

        if ordered[feature]:
            first, last = _codes_that_reach(nodes, parent, node, feature, size[feature])
            gain, low, high = _split_ordered(
                codes[feature], first, last, rows, growth, rule, scratch
            )
        else:
            gain = _split_unordered(codes[feature], size[feature], rows, growth, rule, scratch)
            low = UNORDERED
            high = mask_start
        if _beats(gain, best):
            best = gain
            nodes[node, FEATURE] = feature
            nodes[node, LOW] = low
            nodes[node, HIGH] = high
            if low == UNORDERED:
                for byte in range(_mask_bytes(size[feature])):
                    masks[mask_start + byte] = scratch.mask[byte]
    return best != NO_SPLIT


@helper
def _codes_that_reach(
    nodes: Array, parent: Array, node: int, feature: int, size: int
) -> tuple[int, int]:
    """Return the first and last code of an ordered feature that the splits above let through."""
    first = MISSING + 1
    last = size - 1
    while node > 0:
        above = parent[node]
        if nodes[above, FEATURE] == feature:
            if nodes[above, LEFT] == node:
                last = min(last, nodes[above, HIGH])
            else:
                first = max(first, nodes[above, HIGH] + 1)
        node = above
    return first, last


@helper
def _mark_depths(nodes: Array, node: int, parent: int, bounds: Array, growth: Growth) -> None:
    """Set READS. A depth is read at the first node of a path that is small enough, or a leaf.

    With limits of 250 and 70, a path through nodes of 900, 240, 110, 60 and 15 rows is read at
    those of 240, 60 and 15.
    """
    rows = bounds[node, 1] - bounds[node, 0]
    parent_rows = bounds[parent, 1] - bounds[parent, 0]
    is_leaf = nodes[node, LEFT] == 0
    for depth, limit in enumerate((growth.coarse, growth.middle, 0)):
        read_above = node > 0 and parent_rows <= limit
        if not read_above and (rows <= limit or is_leaf):
            nodes[node, READS] |= 1 << depth


# --------------------------------------------------------------------------------------------------
# 5. Filling and reading trees
# --------------------------------------------------------------------------------------------------
#
# `grove` is a `Grove`'s (nodes, masks, starts), `codes` is (features, rows), and `loads` is
# (rows, lanes), as `pack` makes them.


@kernel
def fill(grove: tuple, codes: Array, loads: Array, fewest_rows: int) -> Array:
    """Return (nodes, lanes): the sum of the rows' loads in every node that may be read."""
    nodes, masks, starts = grove
    count, width = loads.shape
    trees = len(starts) - 1
    sums = np.zeros((len(nodes), width), np.float32)
    descent = _new_descent(FILL_BLOCK, len(nodes))
    for first in range(0, count, FILL_BLOCK):
        for t in range(trees):
            span = slice(starts[t, 0], starts[t + 1, 0])
            _enter(descent, first, min(FILL_BLOCK, count - first))
            _fill_leaves(descent, nodes[span], masks[starts[t, 1] :], codes, loads, sums[span])
    for t in range(trees):
        span = slice(starts[t, 0], starts[t + 1, 0])
        _sum_upwards(nodes[span], sums[span])
        _blank(nodes[span], sums[span], fewest_rows)
    return sums


@helper
def _fill_leaves(
    descent: Descent, tree: Array, masks: Array, codes: Array, loads: Array, sums: Array
) -> None:
    """Send the rows at the root down one tree, and add their loads to the sums of their leaves."""
    rows, _, bounds = descent
    width = loads.shape[1]
    for node in range(len(tree)):
        if tree[node, LEFT]:
            _descend(descent, tree, node, masks, codes)
            continue
        for row in rows[bounds[node, 0] : bounds[node, 1]]:
            for lane in range(0, width, LANES):
                _add_lanes(sums, node * width + lane, loads, row * width + lane, 1)


@helper
def _sum_upwards(tree: Array, sums: Array) -> None:
    """Give each parent the sum of its children. Going backwards, children are complete first."""
    width = sums.shape[1]
    for node in range(len(tree) - 1, -1, -1):
        left = tree[node, LEFT]
        if left:
            for child in range(left, left + 2):
                for lane in range(0, width, LANES):
                    _add_lanes(sums, node * width + lane, sums, child * width + lane, 1)


@helper
def _blank(tree: Array, sums: Array, fewest_rows: int) -> None:
    """Zero the sums of tiny nodes, which would reveal rows' outcomes, and those never read.

    A tiny node's sibling is blanked too, with all below it. Otherwise their parent less the
    sibling would give the tiny node away.
    """
    hidden = np.zeros(len(tree), np.bool_)
    for node in range(len(tree)):
        left = tree[node, LEFT]
        if left:
            smaller = min(sums[left, COUNT], sums[left + 1, COUNT])
            hidden[left] = hidden[node] or 0 < smaller < fewest_rows
            hidden[left + 1] = hidden[left]
        if hidden[node] or not tree[node, READS]:
            for lane in range(sums.shape[1]):
                sums[node, lane] = 0


@kernel
def read(
    grove: tuple, sums: Array, codes: Array, loads: Array, cluster: Array, wanted: int
) -> Array:
    """Return (rows, DEPTHS, lanes): the mean load in each row's nodes, summed over the trees.

    Rows that filled these trees come with their `loads`, and their own cluster's are left out.
    For other rows, `loads` and `cluster` are empty. The `sums` need not be padded to whole lanes.
    Bit d of `wanted` says whether depth d is to be read.
    """
    nodes, masks, starts = grove
    count = codes.shape[1]
    width = -(-sums.shape[1] // LANES) * LANES
    are_fillers = len(loads) > 0
    are_clustered = are_fillers and cluster[count - 1] - cluster[0] != count - 1

    means = np.zeros((count, DEPTHS, width), np.float32)
    node_sums = np.zeros(width, np.float32)
    others = np.zeros(width, np.float32)
    descent = _new_descent(count, len(nodes))
    bounds = descent.bounds
    stack = np.empty(len(nodes), np.int64)  # of the nodes that have rows and await their visit
    for t in range(len(starts) - 1):
        root = starts[t, 0]
        tree = nodes[root : starts[t + 1, 0]]
        tree_masks = masks[starts[t, 1] :]
        _enter(descent, ZERO, count)
        stack[0] = 0
        waiting = 1 if count > 0 else 0
        while waiting:
            waiting -= 1
            node = stack[waiting]
            reads = tree[node, READS] & wanted
            if reads:
                rows = descent.rows[bounds[node, 0] : bounds[node, 1]]
                for lane in range(sums.shape[1]):
                    node_sums[lane] = sums[root + node, lane]
                if are_clustered:
                    _read_by_cluster(means, rows, reads, node_sums, loads, cluster, others)
                else:
                    _add_mean(means, rows, ZERO, len(rows), reads, node_sums, loads, are_fillers)
            left = tree[node, LEFT]
            is_deepest = 2 * reads > wanted  # It has the highest of the wanted bits.
            if left and not is_deepest:
                _descend(descent, tree, node, tree_masks, codes)
                for child in range(left, left + 2):
                    stack[waiting] = child
                    waiting += bounds[child, 0] < bounds[child, 1]
    return means


@helper
def _add_mean(
    means: Array,
    rows: Array,
    first: int,
    end: int,
    reads: int,
    sums: Array,
    loads: Array,
    without_own: bool,
) -> None:
    """Add the mean load in `sums` (lanes,) to rows[first:end], at each depth that `reads` names.

    If `without_own`, each row's own load is left out. Blank and empty nodes add nothing.
    """
    width = len(sums)
    count = sums[COUNT] - 1 if without_own else sums[COUNT]
    for depth in range(DEPTHS):
        if count > 0 and reads >> depth & 1:
            share = 1 / count
            for i in range(first, end):
                row = rows[i]
                at = (row * DEPTHS + depth) * width
                for lane in range(0, width, LANES):
                    _add_lanes(means, at + lane, sums, lane, share)
                    if without_own:
                        _add_lanes(means, at + lane, loads, row * width + lane, -share)


@helper
def _read_by_cluster(
    means: Array, rows: Array, reads: int, sums: Array, loads: Array, cluster: Array, others: Array
) -> None:
    """Give each of a node's rows the mean load of the other clusters, whose sums go in `others`.

    Descents keep the rows' order, so those of a cluster are still side by side.
    """
    width = len(sums)
    first = ZERO
    while first < len(rows):
        for lane in range(width):
            others[lane] = sums[lane]
        end = first
        while end < len(rows) and cluster[rows[end]] == cluster[rows[first]]:
            for lane in range(0, width, LANES):
                _add_lanes(others, lane, loads, rows[end] * width + lane, -1)
            end += 1
        _add_mean(means, rows, first, end, reads, others, loads, False)
        first = end


@kernel
def leaves(tree: Array, masks: Array, codes: Array) -> Array:
    """Return (rows,): each row's leaf in one tree."""
    count = codes.shape[1]
    leaf = np.zeros(count, np.int32)
    descent = _new_descent(count, len(tree))
    rows, _, bounds = descent
    _enter(descent, ZERO, count)
    for node in range(len(tree)):
        if tree[node, LEFT]:
            _descend(descent, tree, node, masks, codes)
        else:
            for row in rows[bounds[node, 0] : bounds[node, 1]]:
                leaf[row] = node
    return leaf
