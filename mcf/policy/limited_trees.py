"""A policy tree that keeps to limits which the best free tree breaks."""

from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy.optimize import LinearConstraint, milp

from mcf.data import Array
from mcf.parallel import Pool
from mcf.policy.kernels import COUNT
from mcf.policy.limits import CANNOT_BE_MET, SLACK, Limits
from mcf.policy.prices import minimise_dual
from mcf.policy.search import Branch, TreeSearch, with_count_lane

PRICE_ROUNDS = 25  # a convention: the most prices to try, each of which takes a whole search


def best_within_limits(
    search: TreeSearch, free_tree: Branch, depth: int, limits: Limits, pool: Pool
) -> tuple[Branch, Array]:
    """Return the best tree found within the limits, and each row's arm in it.

    Prices on the limits suggest trees. Each tree's leaves then get the best arms that the limits
    allow, and the tree with the highest reward wins.
    """
    rows = free_tree.rows
    trees = [Branch(rows=rows), free_tree, *_trees_at_prices(search, depth, limits, pool)]
    if depth > 0 and len(search.candidates) > 0:
        single_split = _best_single_split(search, limits)
        if single_split is not None:
            trees.append(single_split)

    best = None
    best_total = -np.inf
    for tree in trees:
        arm = _best_allowed_arms(tree, search.reward, limits)
        if arm is None:
            continue
        total = search.reward[rows, arm].sum()
        if total > best_total:
            best = (tree, arm)
            best_total = total
    if best is None:
        raise ValueError(f"{CANNOT_BE_MET} by any tree found. Loosen one, or raise pt_depth.")
    return best


def _trees_at_prices(search: TreeSearch, depth: int, limits: Limits, pool: Pool) -> list[Branch]:
    """Return the best tree at each of the prices on the way to the shadow prices."""
    trees = []

    def choose(charged: Array) -> Array:
        tree = replace(search, loads=with_count_lane(charged)).best_tree(depth, pool)
        trees.append(tree)
        return tree.best_arms(charged)

    minimise_dual(search.reward, limits, choose, PRICE_ROUNDS)
    return trees


def _best_single_split(search: TreeSearch, limits: Limits) -> Branch | None:
    """Return the best tree of one split that keeps to the limits, by trying all, if there is one.

    Where all rows gain alike, no price splits them, though treating some beats treating none.
    """
    row_count, arms = search.reward.shape
    rows = np.arange(row_count)
    # Further lanes sum what each arm uses of each limit.
    sums = replace(search, loads=np.column_stack([search.loads, *limits.use])).node_sums(rows)
    left_rows = sums[COUNT, :-1]
    is_large_enough = np.minimum(left_rows, row_count - left_rows) >= search.min_leaf

    # The first axis has the reward, and then the use of each limit.
    by_arm = sums[COUNT + 1 :].reshape(1 + len(limits), arms, -1)
    left_sums = by_arm[:, :, :-1]
    node_sums = by_arm[:, :, -1:]
    values = np.full(len(search.candidates), -np.inf)
    for left_arm, right_arm in permutations(range(arms), 2):
        totals = left_sums[:, left_arm] + node_sums[:, right_arm] - left_sums[:, right_arm]
        reward = totals[0]
        use = totals[1:]
        is_allowed = is_large_enough & (use <= limits.room[:, None] + SLACK).all(axis=0)
        values = np.maximum(values, np.where(is_allowed, reward, -np.inf))

    if not np.isfinite(values.max()):
        return None
    split = int(values.argmax())
    is_left = search.candidates.goes_left(split, rows)
    sides = (Branch(rows=rows[is_left]), Branch(rows=rows[~is_left]))
    return Branch(rows=rows, split=split, sides=sides)


def _best_allowed_arms(tree: Branch, reward: Array, limits: Limits) -> Array | None:
    """Return each row's arm in the best use of these leaves; None if the limits allow none.

    This is a multiple-choice knapsack problem, with a 0/1 variable for each leaf and arm.
    """
    leaves = tree.leaves()
    arms = reward.shape[1]
    value = np.concatenate([reward[rows].sum(axis=0) for rows in leaves])
    use = np.hstack([limits.use[:, rows].sum(axis=1) for rows in leaves])

    within_limits = LinearConstraint(use, ub=limits.room + SLACK)
    one_arm_a_leaf = LinearConstraint(np.kron(np.eye(len(leaves)), np.ones(arms)), lb=1, ub=1)
    loss = -value / (np.abs(value).max() or 1)
    solution = milp(loss, constraints=[within_limits, one_arm_a_leaf], integrality=1, bounds=(0, 1))
    if not solution.success:
        return None

    arm = np.zeros(len(reward), int)
    leaf_arms = solution.x.reshape(len(leaves), arms).argmax(axis=1)
    for rows, leaf_arm in zip(leaves, leaf_arms, strict=True):
        arm[rows] = leaf_arm
    # The solver's own tolerance is looser than ours.
    return arm if limits.hold(arm) else None
