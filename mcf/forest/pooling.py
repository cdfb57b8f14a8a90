"""Trees for a file without data: splits on pooled codes, and no sums of a few rows."""

import numpy as np

from mcf.compiled import helper, kernel
from mcf.data import MISSING, Array
from mcf.disclosure import Recoding
from mcf.forest.kernels import COUNT, FEATURE, HIGH, LEFT, LOW, READS, UNORDERED


def recoded(
    nodes: Array, masks: Array, starts: Array, recodings: list[Recoding]
) -> tuple[Array, Array, Array]:
    """Return a grove's nodes, masks and starts, for features whose codes have been pooled.

    The new masks are laid out feature by feature, so every tree counts them from 0.
    """
    nodes = nodes.copy()
    first_mask = np.repeat(starts[:-1, 1], np.diff(starts[:, 0]))
    new_masks = [masks[:0]]
    mask_end = 0
    for feature, recoding in enumerate(recodings):
        on_feature = (nodes[:, LEFT] > 0) & (nodes[:, FEATURE] == feature)
        by_mask = on_feature & (nodes[:, LOW] == UNORDERED)
        by_range = on_feature & ~by_mask

        nodes[by_range, HIGH] = recoding.threshold(nodes[by_range, HIGH])
        # A range cannot be empty, so one that has lost all its codes gets a code that no row has.
        emptied = by_range & (nodes[:, LOW] > MISSING) & (nodes[:, HIGH] == MISSING)
        nodes[emptied, LOW] = recoding.pooled_size
        nodes[emptied, HIGH] = recoding.pooled_size

        if by_mask.any():
            pooled = _pooled_masks(masks, first_mask[by_mask] + nodes[by_mask, HIGH], recoding)
            nodes[by_mask, HIGH] = mask_end + pooled.shape[1] * np.arange(len(pooled))
            new_masks.append(pooled.ravel())
            mask_end += pooled.size
    return nodes, np.concatenate(new_masks), starts * [1, 0]


def _pooled_masks(masks: Array, firsts: Array, recoding: Recoding) -> Array:
    """Return (splits, bytes): a pooled code goes left if most of its rows did."""
    width = (recoding.size + 7) // 8
    bits = np.unpackbits(masks[firsts[:, None] + np.arange(width)], axis=1, bitorder="little")
    goes_left = recoding.table(bits.T).T > 0.5
    return np.packbits(goes_left, axis=1, bitorder="little")


@kernel
def merge_small_nodes(nodes: Array, starts: Array, sums: Array, fewest_rows: int) -> Array:
    """Return sums (nodes, lanes) in which every node, and every difference, has enough rows.

    The rows of a small node move to a leaf below its sibling, and it then shows its sibling's sums.
    All nodes are added up again from the leaves, so subtracting some from others leaves whole
    leaves only.
    """
    merged = sums.copy()
    for t in range(len(starts) - 1):
        tree = nodes[starts[t, 0] : starts[t + 1, 0]]
        tree_sums = merged[starts[t, 0] : starts[t + 1, 0]]
        stand_in = _move_small_nodes(tree, tree_sums, fewest_rows)
        is_too_small = tree_sums[0, COUNT] < fewest_rows
        for node in range(len(tree)):
            left = tree[node, LEFT]
            if stand_in[node] != node:
                _add(tree_sums, node, stand_in[node])
                if left:
                    stand_in[left] = node
                    stand_in[left + 1] = node
        for node in range(len(tree)):
            if is_too_small or not tree[node, READS]:
                _clear(tree_sums, node)
    return merged


@helper
def _move_small_nodes(tree: Array, sums: Array, fewest_rows: int) -> Array:
    """Empty the small nodes, from the leaves up, and return the node whose sums each one shows."""
    stand_in = np.arange(len(tree))
    for node in range(len(tree) - 1, -1, -1):
        left = tree[node, LEFT]
        if not left:
            continue
        _clear(sums, node)
        _add(sums, node, left)
        _add(sums, node, left + 1)
        small = _smaller_child(sums, left)
        sibling = 2 * left + 1 - small
        if sums[small, COUNT] >= fewest_rows or sums[sibling, COUNT] == 0:
            continue

        # Below a small node, one path holds all its rows: its own small nodes have moved already.
        below = sibling
        while below:
            _add(sums, below, small)
            below = _smaller_child(sums, tree[below, LEFT])
        below = small
        while below:
            _clear(sums, below)
            below = _smaller_child(sums, tree[below, LEFT])
        stand_in[small] = sibling
    return stand_in


@helper
def _smaller_child(sums: Array, left: int) -> int:
    """Return the child with fewer rows, unless it has none; or 0 if there are no children."""
    if not left:
        return 0
    right_is_smaller = 0 < sums[left + 1, COUNT] < sums[left, COUNT]
    return left + 1 if right_is_smaller or sums[left, COUNT] == 0 else left


@helper
def _add(sums: Array, node: int, source: int) -> None:
    for lane in range(sums.shape[1]):
        sums[node, lane] += sums[source, lane]


@helper
def _clear(sums: Array, node: int) -> None:
    for lane in range(sums.shape[1]):
        sums[node, lane] = 0
