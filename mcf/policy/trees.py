"""Learns a policy tree within its limits, and states it in the caller's terms."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy.optimize import LinearConstraint, milp

from mcf.data import Array
from mcf.estimator import require_memory
from mcf.parallel import Pool
from mcf.policy.candidates import FULL_SEARCH_LEVELS, Candidates
from mcf.policy.limits import CANNOT_BE_MET, SLACK, Limits, price_search
from mcf.policy.nodes import Leaf, Node, Split
from mcf.policy.rules import TreeRule
from mcf.policy.search import EXACT_DEPTH, Branch, Search
from mcf.policy.settings import PolicySettings
from mcf.policy.task import Task
from mcf.problems import SearchWarning, listing, warn

PRICE_ROUNDS = 25
LONG_MINUTES = 5
SECONDS_A_STEP = 1.2e-9  # for one lane of one combination of splits, on one core
SHORTER = "Lower pt_depth or pt_no_of_evalupoints, or use fewer features."


def learn_tree(task: Task, settings: PolicySettings, pool: Pool) -> TreeRule:
    depth, reward, limits = settings.pt_depth, task.reward, task.limits
    points = settings.pt_no_of_evalupoints or (100 if depth <= 2 else 24)
    candidates = Candidates(task.frame, settings.ordered, points, reward)
    _check_size(candidates, depth, task, pool.workers)
    min_leaf = settings.pt_min_leaf_size or max(1, len(task) // 100)
    search = Search(candidates, np.insert(reward, 0, 1, axis=1), min_leaf)

    tree = search.tree(depth, pool)
    arm, caveats = _best_arms(tree, reward), []
    if not limits.hold(arm):
        tree, arm = _within_limits(search, tree, depth, limits, pool)
        caveats.append("the limits bind, and are met through shadow prices")
    if depth > EXACT_DEPTH:
        caveats.append(f"each split looks only {EXACT_DEPTH} levels ahead")
    if depth and (thinned := [f.reader.name for f in candidates.features if f.is_thinned]):
        features = f"features with over {FULL_SEARCH_LEVELS} levels ({listing(thinned)})"
        caveats.append(f"of {features}, only some groupings were tried")
    among = f"trees of depth {depth}, over {len(candidates.walk):,} candidate splits"
    verdict = f"Not proven optimal: {'; '.join(caveats)}."
    remarks = [verdict if caveats else f"Optimal on these rows among {among}."]
    root, readers = _described(tree, arm, candidates, task), [f.reader for f in candidates.features]
    return TreeRule(arms=task.arms.labels, remarks=remarks, tree=root, features=readers)


def _check_size(candidates: Candidates, depth: int, task: Task, workers: int) -> None:
    arms, splits, bins = len(task.arms.labels), len(candidates.walk), np.diff(candidates.offsets)
    firsts = bins.sum() if depth >= 3 else bins.max(initial=0) * (depth == 2)
    needed = 8.0 * (arms + 1) * firsts * splits * (1 + 4 * workers)
    require_memory(needed, f"A search over {splits:,} splits", SHORTER)
    exact = min(depth, EXACT_DEPTH)
    searches = (2 ** (depth - exact + 1) - 1) * (PRICE_ROUNDS if len(task.limits.room) else 1)
    minutes = searches * SECONDS_A_STEP * (arms + 1) * float(splits) ** exact / workers / 60
    if minutes > LONG_MINUTES:
        search = f"A depth of {depth} over {splits:,} splits"
        warn(f"{search} may take about {minutes:,.0f} minutes. {SHORTER}", SearchWarning)


def _best_arms(tree: Branch, reward: Array) -> Array:
    arm = np.zeros(len(reward), int)
    for rows in tree.leaves():
        arm[rows] = reward[rows].sum(axis=0).argmax()
    return arm


def _within_limits(
    search: Search, free: Branch, depth: int, limits: Limits, pool: Pool
) -> tuple[Branch, Array]:
    """Prices suggest trees. Each one's leaves then get the best arms that the limits allow."""
    reward, trees = search.loads[:, 1:], [Branch(free.rows), free]

    def choose(charged: Array) -> Array:
        trees.append(replace(search, loads=np.insert(charged, 0, 1, axis=1)).tree(depth, pool))
        return _best_arms(trees[-1], charged)

    price_search(reward, limits, choose, PRICE_ROUNDS)
    trees += _best_single_split(search, limits) if depth and len(search.candidates.walk) else []
    allowed = [(t, arm) for t in trees if (arm := _allowed_arms(t, reward, limits)) is not None]
    if not allowed:
        raise ValueError(f"{CANNOT_BE_MET} by any tree found. Loosen one, or raise pt_depth.")
    return max(allowed, key=lambda pair: reward[free.rows, pair[1]].sum())


def _best_single_split(search: Search, limits: Limits) -> Iterator[Branch]:
    """Where all rows gain alike no price splits them, though treating some beats none."""
    rows, arms = np.arange(len(search.loads)), search.loads.shape[1] - 1
    sums = replace(search, loads=np.column_stack([search.loads, *limits.use])).whole(rows)
    large = np.minimum(sums[0], len(rows) - sums[0])[:-1] >= search.min_leaf
    sums, values = sums[1:].reshape(-1, arms, sums.shape[1]), np.full(len(large), -np.inf)
    for left, right in permutations(range(arms), 2):
        totals = sums[:, left, :-1] + sums[:, right, -1:] - sums[:, right, :-1]
        allowed = large & (totals[1:] <= limits.room[:, None] + SLACK).all(axis=0)
        values = np.maximum(values, np.where(allowed, totals[0], -np.inf))
    if np.isfinite(values.max()):
        goes_left = search.candidates.goes_left(split := int(values.argmax()), rows)
        yield Branch(rows, split, (Branch(rows[goes_left]), Branch(rows[~goes_left])))


def _allowed_arms(tree: Branch, reward: Array, limits: Limits) -> Array | None:
    leaves, arms = tree.leaves(), reward.shape[1]
    value = np.concatenate([reward[rows].sum(axis=0) for rows in leaves])
    use = np.hstack([limits.use[:, rows].sum(axis=1) for rows in leaves])
    one_each = LinearConstraint(np.kron(np.eye(len(leaves)), np.ones(arms)), 1, 1)
    constraints = [LinearConstraint(use, ub=limits.room + SLACK), one_each]
    loss = -value / (np.abs(value).max() or 1)
    found = milp(loss, constraints=constraints, integrality=1, bounds=(0, 1))
    if not found.success:
        return None
    arm = np.zeros(len(reward), int)
    for rows, chosen in zip(leaves, found.x.reshape(-1, arms).argmax(axis=1), strict=True):
        arm[rows] = chosen
    return arm if limits.hold(arm) else None


def _applied(tree: Branch, rows: Array, arm: Array, candidates: Candidates) -> Branch | None:
    """The subtree on more rows, if it gives all of them the arms that they have."""
    if not tree.sides:
        return Branch(rows) if (arm[rows] == arm[tree.rows[0]]).all() else None
    goes_left = candidates.goes_left(tree.split, rows)
    left = _applied(tree.sides[0], rows[goes_left], arm, candidates)
    right = left and _applied(tree.sides[1], rows[~goes_left], arm, candidates)
    return Branch(rows, tree.split, (left, right)) if left and right else None


def _described(tree: Branch, arm: Array, candidates: Candidates, task: Task) -> Node:
    """Subtrees that give everyone the same arm become one leaf."""
    if (arm[tree.rows] == arm[tree.rows[0]]).all():
        return Leaf(int(arm[tree.rows[0]]), float(task.weight[tree.rows].sum() / task.weight.sum()))
    for side in tree.sides:
        if shorter := _applied(side, tree.rows, arm, candidates):  # this split changes nothing
            return _described(shorter, arm, candidates, task)
    f = int(candidates.feature[tree.split])
    feature, cuts = candidates.features[f], candidates.features[f].cuts
    left = candidates.left_bins(tree.split)[candidates.offsets[f] : candidates.offsets[f + 1]]
    present = np.flatnonzero(left[: len(cuts) + 1])
    saw_gaps = feature.has_gaps and (feature.bins[tree.rows] == feature.size - 1).any()
    missing_left = bool(left[-1] if saw_gaps else 2 * len(tree.sides[0].rows) >= len(tree.rows))
    sides = [_described(side, arm, candidates, task) for side in tree.sides]
    if not feature.reader.ordered:
        return Split(f, present.tolist(), missing_left, *sides)
    if not len(present):  # only the missing go left
        return Split(f, None, False, *sides[::-1])
    threshold = float(cuts[present[-1]]) if present[-1] < len(cuts) else None
    return Split(f, threshold, missing_left, *sides)
