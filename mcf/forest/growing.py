"""How large trees grow, and what their splits are chosen on."""

from typing import get_args

import numpy as np

from mcf.config import SplitRule
from mcf.data import Array, Grid
from mcf.forest.grove import Grove, pack
from mcf.forest.kernels import Growth, grow_tree
from mcf.parallel import checkpoint


def growth_for(
    rows: int, available: int, features: int, arms: int, rule: SplitRule, penalty: float
) -> Growth:
    """Sizes for a sample of `rows`. Trees see, and leaves hold, ever smaller shares of it."""
    drawn = min(available, int(25 * rows**0.5))
    scale = (drawn / 1580) ** 0.5 * (arms / 2) ** 0.5
    return Growth(
        arms=arms,
        rule=get_args(SplitRule).index(rule),
        penalty=float(penalty),
        rows=drawn,
        tries=max(1.0, min(features / 2, 2 + 1.3 * features**0.5)),
        min_leaf=max(3, round(10 * scale)),
        coarse=round(250 * scale),
        middle=round(70 * scale),
    )


def split_statistics(outcome: Array, arm: Array, weight: Array, neighbours: Array) -> Array:
    """What each row adds to a node's sums, laid out as the split rules read it."""
    weight = (weight / weight.mean())[:, None]
    own = weight * (arm[:, None] == np.arange(neighbours.shape[1]))
    return pack(own, own * outcome[:, None], weight * outcome[neighbours])


def grow(codes: Array, grid: Grid, statistics: Array, growth: Growth, seeds: Array) -> Grove:
    """An unfilled tree for each seed."""
    trees = []
    for seed in map(int, seeds):
        checkpoint()
        trees.append(grow_tree(codes, grid.ordered, grid.size, statistics, growth, seed))
    nodes, masks = zip(*trees, strict=True)
    starts = np.cumsum([(0, 0)] + [(len(tree), len(mask)) for tree, mask in trees], axis=0)
    return Grove(np.concatenate(nodes), np.concatenate(masks), starts)
