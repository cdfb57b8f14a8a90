"""How large trees grow, and the own and matched outcomes that their splits are chosen on."""

from typing import get_args

import numpy as np

from mcf.config import SplitRule
from mcf.data import Array, Grid
from mcf.forest.grove import Grove, pack
from mcf.forest.kernels import Growth, grow_tree
from mcf.forest.tuning import TUNING
from mcf.parallel import spread


def growth_for(
    rows: int, available: int, features: int, arms: int, rule: SplitRule, penalty: float
) -> Growth:
    """Return the settings of trees for a sample of `rows`, of which `available` may grow them.

    As the sample grows, a tree sees more rows and a leaf holds more, but both are ever smaller
    shares of the sample.
    """
    drawn = min(available, int(TUNING.rows_per_root * rows**0.5))
    scale = (drawn / TUNING.reference_rows) ** 0.5 * (arms / 2) ** 0.5
    tries = min(features / 2, TUNING.base_tries + TUNING.tries_per_root * features**0.5)
    return Growth(
        arms=arms,
        rule=get_args(SplitRule).index(rule),
        penalty=float(penalty),
        rows=drawn,
        tries=max(1.0, tries),
        min_leaf=max(TUNING.smallest_min_leaf, round(TUNING.min_leaf * scale)),
        coarse=round(TUNING.coarse_node * scale),
        middle=round(TUNING.middle_node * scale),
        extra_tries=TUNING.extra_tries,
        min_child_share=TUNING.min_child_share,
        min_buckets=TUNING.min_buckets,
        rows_per_bucket=TUNING.rows_per_bucket,
        max_buckets=TUNING.max_buckets,
        level_shrinkage=TUNING.level_shrinkage,
        few_levels=TUNING.few_levels,
    )


def has_large_trees(rows: int) -> bool:
    """Say whether half of so many rows are enough for trees that are much larger than usual."""
    return rows / 2 >= TUNING.least_large_factor * TUNING.rows_per_root * rows**0.5


def large_rows(rows: int, available: int) -> int:
    """Return how many rows grow a large tree. Its nodes hold as many as a usual tree's."""
    return min(available, int(TUNING.large_rows_per_root * rows**0.5))


def split_statistics(outcome: Array, arm: Array, weight: Array, neighbours: Array) -> Array:
    """Return (rows, lanes): what each row adds to the sums from which a split's gain follows.

    After the count come three blocks with a lane for each arm: the row's weight, its weighted
    outcome, and the weighted outcomes of its `neighbours` (rows, arms). With two arms, a treated
    row of weight w and outcome y, whose match among the controls has outcome m, adds
    (1,  0, w,  0, wy,  wm, wy).
    """
    arms = neighbours.shape[1]
    weight = (weight / weight.mean())[:, None]
    in_arm = arm[:, None] == np.arange(arms)
    arm_weights = weight * in_arm
    own_outcomes = arm_weights * outcome[:, None]
    matched_outcomes = weight * outcome[neighbours]
    return pack(arm_weights, own_outcomes, matched_outcomes)


def grow(codes: Array, grid: Grid, statistics: Array, growth: Growth, seeds: Array) -> Grove:
    """Grow an unfilled tree for each seed, from `codes` (features, rows) and their `statistics`."""

    def grow_one(seed: int) -> tuple[Array, Array]:
        return grow_tree(codes, grid.ordered, grid.size, statistics, growth, seed)

    trees = spread(grow_one, [int(seed) for seed in seeds])
    lengths = [(len(nodes), len(masks)) for nodes, masks in trees]
    return Grove(
        nodes=np.concatenate([nodes for nodes, _ in trees]),
        masks=np.concatenate([masks for _, masks in trees]),
        starts=np.cumsum([(0, 0), *lengths], axis=0),
    )
