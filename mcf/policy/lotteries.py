"""Fills one leaf of a tree by lottery, so that the limits are used up."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from mcf.data import Array
from mcf.policy.limited_trees import Findings, leaf_chances
from mcf.policy.limits import Limits
from mcf.policy.nodes import Lottery
from mcf.policy.search import Branch, TreeSearch

GRAFTED_TREES = 5  # a convention
WHOLE = 1 - 1e-6  # a leaf with more than this in one arm is not divided


class Drawn(NamedTuple):
    """A tree in one of whose leaves some rows win another arm."""

    tree: Branch
    arm: Array  # of each row, if it does not win
    rows: Array  # of that leaf
    lottery: Lottery
    reward: float  # in expectation, so that lucky draws count for nothing


def best_lottery(
    found: Findings, search: TreeSearch, depth: int, limits: Limits, draws: Array
) -> Drawn | None:
    """Try a lottery in each leaf of many trees. Return the best, if it beats the tree without one.

    At the shadow prices, a tree within the limits ties with one beyond them. The rows on which
    they differ make the best lottery, so the last trees found are also grafted on each other.
    """
    last = found.trees[-GRAFTED_TREES:]
    grafts = [_grafted(stock, scion, depth, search) for stock, scion in permutations(last, 2)]
    trees = {tree.splits(): tree for tree in found.trees + grafts}.values()

    # No use of a tree's leaves beats its priced value, which rules out most trees at once.
    prices = found.dual.prices
    charged = limits.charged(search.reward, prices)

    def ceiling(tree: Branch) -> float:
        return sum(charged[rows].sum(axis=0).max() for rows in tree.leaves()) + prices @ limits.room

    best = None
    to_beat = found.reward
    for tree in sorted(trees, key=lambda tree: (len(tree.splits()), -ceiling(tree))):
        if ceiling(tree) <= to_beat + search.tolerance:
            continue
        for leaf in range(len(tree.leaves())):
            drawn = _with_lottery_in(leaf, tree, search, limits, draws)
            if drawn is not None and drawn.reward > to_beat + search.tolerance:
                best = drawn
                to_beat = drawn.reward
    return best


def _grafted(stock: Branch, scion: Branch, depth: int, search: TreeSearch) -> Branch:
    """Return `stock`, with the splits of `scion` in its leaves as far as the depth allows."""
    if stock.sides:
        sides = tuple(_grafted(side, scion, depth - 1, search) for side in stock.sides)
        return stock._replace(sides=sides)
    if depth == 0 or not scion.sides:
        return stock
    is_left = search.candidates.goes_left(scion.split, stock.rows)
    parts = (stock.rows[is_left], stock.rows[~is_left])
    if min(map(len, parts)) < search.min_leaf:
        return _grafted(stock, scion.sides[len(parts[1]) > len(parts[0])], depth, search)
    sides = tuple(
        _grafted(Branch(rows=rows), side, depth - 1, search)
        for rows, side in zip(parts, scion.sides, strict=True)
    )
    return Branch(rows=stock.rows, split=scion.split, sides=sides)


def _with_lottery_in(
    leaf: int, tree: Branch, search: TreeSearch, limits: Limits, draws: Array
) -> Drawn | None:
    """Share a leaf between two arms. Rows win in the order of their draws, while the limits hold.

    The chance is so set by these rows' own draws, and the limits hold on them exactly.
    """
    leaves = tree.leaves()
    chances = leaf_chances(leaves, search.reward, limits, divisible=leaf)
    if chances is None or chances[leaf].max() > WHOLE:
        return None
    rows = leaves[leaf][draws[leaves[leaf]].argsort()]
    totals = search.reward[rows].sum(axis=0)
    blank, prize = sorted(chances[leaf].argsort()[-2:].tolist(), key=lambda arm: totals[arm])
    arm = tree.by_row(chances.argmax(axis=1))
    arm[rows] = blank

    uses = (limits.use(limit)[rows] for limit in range(len(limits)))
    further_use = np.column_stack([use[:, prize] - use[:, blank] for use in uses])
    allowed = np.flatnonzero(limits.allow(limits.used(arm) + further_use.cumsum(axis=0))[:-1])
    if len(allowed) == 0:
        return None
    winners = allowed[-1] + 1
    chance = float(draws[rows[winners - 1 : winners + 1]].mean())
    part = limits.weight[rows[:winners]].sum() / limits.weight[rows].sum()
    return Drawn(
        tree=tree,
        arm=arm,
        rows=rows,
        lottery=Lottery(arm=prize, chance=chance),
        reward=search.total(arm) + part * (totals[prize] - totals[blank]),
    )
