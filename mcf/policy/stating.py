"""Restates a tree over bins and rows in the features' own values, without idle splits."""

from collections.abc import Callable

import numpy as np

from mcf.data import Array
from mcf.policy.candidates import CandidateSplits
from mcf.policy.nodes import Fork, Leaf, Node
from mcf.policy.search import Branch


def as_nodes(
    tree: Branch, verdict: Array, candidates: CandidateSplits, leaf: Callable[[Array], Leaf]
) -> Node:
    """Return nodes that give each training row its `verdict`, without splits that change nothing.

    A verdict is an arm, or another number for a lottery. `leaf` makes the leaf of some rows.
    """
    if (verdict[tree.rows] == verdict[tree.rows[0]]).all():
        return leaf(tree.rows)

    # If one side's subtree does the job for both sides' rows, the split between them is idle.
    for side in tree.sides:
        shorter = _extended(side, tree.rows, verdict, candidates)
        if shorter is not None:
            return as_nodes(shorter, verdict, candidates, leaf)

    left, right = (as_nodes(side, verdict, candidates, leaf) for side in tree.sides)
    return _fork(tree, left, right, candidates)


def _extended(tree: Branch, rows: Array, arm: Array, candidates: CandidateSplits) -> Branch | None:
    """Return the subtree on more rows, or None if it would change the arm of any of them."""
    if not tree.sides:
        leaf_arm = arm[tree.rows[0]]
        return Branch(rows=rows) if (arm[rows] == leaf_arm).all() else None

    is_left = candidates.goes_left(tree.split, rows)
    left = _extended(tree.sides[0], rows[is_left], arm, candidates)
    if left is None:
        return None
    right = _extended(tree.sides[1], rows[~is_left], arm, candidates)
    if right is None:
        return None
    return Branch(rows=rows, split=tree.split, sides=(left, right))


def _fork(tree: Branch, left: Node, right: Node, candidates: CandidateSplits) -> Fork:
    """State the tree's root split as a threshold or a set of levels."""
    number = int(candidates.feature_of[tree.split])
    feature = candidates.features[number]
    bin_is_left = candidates.own_left_bins(tree.split)
    left_value_bins = np.flatnonzero(bin_is_left[: feature.value_bins])

    if feature.is_missing[tree.rows].any():
        missing_left = bool(bin_is_left[feature.missing_bin])
    else:
        # Training says nothing about missing values here, so they follow the majority.
        missing_left = len(tree.sides[0].rows) >= len(tree.sides[1].rows)

    cell_cuts = None
    goes_left: float | list[int] | None
    if not feature.reader.ordered:
        goes_left = left_value_bins.tolist()
    elif len(left_value_bins) == 0:
        # Only missing values go left. A fork says that the other way round.
        return Fork(feature=number, goes_left=None, missing_left=False, left=right, right=left)
    elif len(left_value_bins) == feature.value_bins:
        goes_left = None
    else:
        goes_left = float(feature.cuts[left_value_bins[-1]])
        if feature.cell_cuts is not None:
            cell_cuts = feature.cell_cuts[:, left_value_bins[-1]].tolist()
    return Fork(
        feature=number,
        goes_left=goes_left,
        cell_cuts=cell_cuts,
        missing_left=missing_left,
        left=left,
        right=right,
    )
