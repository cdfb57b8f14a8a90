"""A policy tree that keeps to limits which the best free tree breaks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import LinearConstraint, milp

from mcf.data import Array
from mcf.parallel import Pool
from mcf.policy.bounding import BoundedSearch
from mcf.policy.limits import Limits
from mcf.policy.menus import Allocated
from mcf.policy.prices import Dual, minimise_dual
from mcf.policy.search import EXACT_DEPTH, Branch, TreeSearch, with_count_lane

PRICE_ROUNDS = 25  # a convention: the most prices to try, each of which takes a whole search


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a search under limits found. The bounds hold for up to three levels."""

    best: Allocated | None
    reward: float  # of the best tree, or -inf
    bound: float  # on the reward of any tree within the limits
    dual: Dual  # whose value also bounds trees with a lottery
    trees: list[Branch]  # all that came up, within the limits or not, the shallow ones first


def best_within_limits(
    search: TreeSearch, depth: int, limits: Limits, effort: float, pool: Pool
) -> Findings:
    """Search for the best tree within the limits. Under one, up to depth 2, it is always found.

    The best shallower tree comes first, so that a deeper one must be truly better. Then come the
    trees that are best at some prices. Those reach only the convex hull of use and reward, and the
    best tree often lies inside it, so branch and bound has the last word.
    """
    best = None
    trees = []
    if depth > 0:
        shallower = best_within_limits(search, min(depth - 1, EXACT_DEPTH), limits, effort, pool)
        best = shallower.best
        trees = shallower.trees
    dual, priced_trees = _trees_at_prices(search, depth, limits, pool)

    is_exact = depth <= 1 or (depth == 2 and len(limits) == 1)
    if not is_exact:
        for tree in priced_trees:
            rival = _with_best_arms(tree, search.reward, limits)
            if _total(rival, search) > _total(best, search) + search.tolerance:
                best = rival

    bound = np.inf
    if depth <= EXACT_DEPTH:
        bounded = BoundedSearch(search, limits, dual.prices, to_beat=_total(best, search))
        bound = bounded.run(depth, np.inf if is_exact else effort, pool)
        best = bounded.found or best
    return Findings(
        best=best,
        reward=_total(best, search),
        bound=bound,
        dual=dual,
        trees=trees + priced_trees + ([] if best is None else [best.tree]),
    )


def leaf_chances(
    leaves: list[Array], reward: Array, limits: Limits, divisible: int | None = None
) -> Array | None:
    """Return each leaf's part in each arm, in the best use of them; None if the limits allow none.

    This is a multiple-choice knapsack problem, with a 0/1 variable for each leaf and arm. Only the
    `divisible` leaf may be shared between arms.
    """
    arms = reward.shape[1]

    def by_leaf(by_row: Array) -> Array:
        return np.concatenate([by_row[rows].sum(axis=0) for rows in leaves])

    value = by_leaf(reward)
    use = np.array([by_leaf(limits.use(limit)) for limit in range(len(limits))])
    within_limits = LinearConstraint(use, limits.least - limits.slack, limits.most + limits.slack)
    one_arm_a_leaf = LinearConstraint(np.kron(np.eye(len(leaves)), np.ones(arms)), lb=1, ub=1)
    solution = milp(
        -value / (np.abs(value).max() or 1),
        constraints=[within_limits, one_arm_a_leaf],
        integrality=np.repeat(np.arange(len(leaves)) != divisible, arms),
        bounds=(0, 1),
    )
    return solution.x.reshape(len(leaves), arms) if solution.success else None


def _total(allocated: Allocated | None, search: TreeSearch) -> float:
    return -np.inf if allocated is None else search.total(allocated.arm)


def _trees_at_prices(
    search: TreeSearch, depth: int, limits: Limits, pool: Pool
) -> tuple[Dual, list[Branch]]:
    """Return the shadow prices, and the best tree at each price on the way to them."""
    trees = {}

    def choose(charged: Array) -> Array:
        tree = replace(search, loads=with_count_lane(charged)).best_tree(depth, pool)
        trees[tree.splits()] = tree
        return tree.best_arms(charged)

    dual = minimise_dual(search.reward, limits, choose, PRICE_ROUNDS)
    return dual, list(trees.values())


def _with_best_arms(tree: Branch, reward: Array, limits: Limits) -> Allocated | None:
    """Give each leaf the best arm that the limits allow, if they allow any."""
    chances = leaf_chances(tree.leaves(), reward, limits)
    if chances is None:
        return None
    arm = tree.by_row(chances.argmax(axis=1))
    # The solver's own tolerance is looser than ours.
    return Allocated(tree, arm) if limits.hold(arm) else None
