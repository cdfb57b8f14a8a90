"""How large trees grow, and the own and matched outcomes that their splits are chosen on."""

from typing import get_args

import numpy as np
from scipy.spatial import cKDTree

from mcf.config import SplitRule
from mcf.data import Array, Grid
from mcf.forest.grove import Grove, pack
from mcf.forest.kernels import Growth, grow_tree
from mcf.parallel import checkpoint

DIMENSIONS = 3  # for matching; a tree search slows to brute force in many more


def growth_for(
    rows: int, available: int, features: int, arms: int, rule: SplitRule, penalty: float
) -> Growth:
    """Sizes for a sample of `rows`. Trees see, and leaves hold, ever smaller shares of it."""
    drawn = min(available, int(25 * rows**0.5))
    scale = (drawn / 1580) ** 0.5 * (arms / 2) ** 0.5
    tries = max(1.0, min(features / 2, 2 + 1.3 * features**0.5))
    min_leaf, coarse, middle = max(3, round(10 * scale)), round(250 * scale), round(70 * scale)
    code = get_args(SplitRule).index(rule)
    return Growth(arms, code, float(penalty), drawn, tries, min_leaf, coarse, middle)


def match(prognosis: Array, arm: Array, arms: int, rng: np.random.Generator) -> Array:
    """(rows, arms): neighbours by whitened prognostic scores. A row is its own, in its own arm."""
    centred = prognosis - prognosis.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(arm))
    spread = np.sqrt(variances[-DIMENSIONS:].clip(0) + 1e-3 * variances[-1] + 1e-12)
    points = centred @ directions[:, -DIMENSIONS:] / spread
    # Without jitter, rows with equal scores would all share one neighbour.
    points += 1e-3 * rng.random(points.shape)
    neighbours = np.tile(np.arange(len(arm))[:, None], arms)
    for k in np.unique(arm):
        members, others = np.flatnonzero(arm == k), np.flatnonzero(arm != k)
        tree = cKDTree(points[members], balanced_tree=False, compact_nodes=False)
        neighbours[others, k] = members[tree.query(points[others], eps=0.5)[1]]
    return neighbours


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
