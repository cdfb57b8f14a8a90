"""Learns a policy tree, and says how far it is proven to be the best."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcf.data import Array
from mcf.disclosure import FEWEST_ROWS
from mcf.estimator import require_memory
from mcf.parallel import Pool
from mcf.policy.candidates import FULL_SEARCH_LEVELS, CandidateSplits
from mcf.policy.limited_trees import PRICE_ROUNDS, best_within_limits
from mcf.policy.limits import CANNOT_BE_MET, Limits, LimitsNotMet
from mcf.policy.lotteries import Drawn, best_lottery
from mcf.policy.menus import Allocated
from mcf.policy.nodes import Leaf, Node
from mcf.policy.prices import gap_to, minimise_dual
from mcf.policy.problem import AllocationProblem
from mcf.policy.rules import TreeRule, leaf_draws
from mcf.policy.search import EXACT_DEPTH, TreeSearch, with_count_lane
from mcf.policy.settings import PolicySettings
from mcf.policy.stating import as_nodes
from mcf.problems import SearchWarning, listing, warn

BY_LOTTERY = -1  # in place of the arm of a row in a leaf with a lottery
BYTES_A_SUM = 8
TABLES_A_WORKER = 4  # the copies of the tables of sums that a worker may hold at once
SECONDS_A_STEP = 1.2e-9  # for one lane of one combination of splits, on one core
ROUNDING_IN_BOUNDS = 100  # in the tolerances of a search
LONG_MINUTES = 5  # a search that may take longer is announced
HOW_TO_SHORTEN = "Lower pt_depth or pt_no_of_evalupoints, or use fewer features."


@dataclass(frozen=True)
class PolicyTreeDefaults:
    """What applies where the caller's keywords are silent. All are conventions."""

    # The most cuts of an ordered feature. Time grows as splits^depth, so deep trees get fewer.
    shallow_cuts: int = 100
    deep_cuts: int = 24
    # A leaf holds at least the number of rows divided by this.
    most_leaves: int = 100
    # What a search under limits may spend where it need not be exact: several seconds.
    effort: float = 5e9
    # Groups' own cuts use up a gap from this width on, but for a margin that rounding may take.
    wide_gap: float = 0.04
    gap_margin: float = 0.01


DEFAULTS = PolicyTreeDefaults()


class Size(NamedTuple):
    """How large a tree may be."""

    depth: int
    min_leaf: int


class Solution(NamedTuple):
    """A tree within the limits, its reward, and a reward that no tree of its size exceeds."""

    tree: Allocated | Drawn
    reward: float
    bound: float


@dataclass(frozen=True)
class TreeLearner:
    """Learns trees of any size for one problem. They share their candidate splits."""

    problem: AllocationProblem
    settings: PolicySettings
    pool: Pool
    _candidates: dict[tuple[int, int], CandidateSplits] = field(default_factory=dict)

    def learn(self, size: Size, effort: float = DEFAULTS.effort) -> TreeRule:
        """Return the tree with the highest total reward that is found within the limits."""
        search = self.search(size)
        candidates = search.candidates
        limits = self.problem.limits
        depth = size.depth if candidates.features else 0
        _warn_if_long(search, depth, self.pool.workers, has_limits=len(limits) > 0)

        tree, reward, bound = self._solve(search, depth, effort)
        caveats = _untried(candidates, depth)
        if caveats:
            bound = _bound_for_any_tree(search, limits)
        # Bounds and rewards are sums in different orders, at prices that may be large.
        gap = gap_to(bound, reward, ROUNDING_IN_BOUNDS * search.tolerance)
        return TreeRule(
            arms=self.problem.offer.arms.labels,
            gap=gap,
            cells=self.problem.offer.cells,
            remarks=[_remark_on_optimality(self._rivals(search, size), gap, caveats)],
            tree=self._nodes(tree, candidates),
            features=[feature.reader for feature in candidates.features],
            pooled=[k for k, feature in enumerate(candidates.features) if feature.pools_levels],
        )

    def allocate(self, size: Size, reward: Array, effort: float) -> Array:
        """Return each row's arm under the tree that is best for another reward."""
        search = self.search(size).for_reward(reward)
        solved = self._solve(search, size.depth if search.feature_count else 0, effort).tree
        arm = solved.arm.copy()
        if isinstance(solved, Drawn):
            wins = self._draws[solved.rows] < solved.lottery.chance
            arm[solved.rows[wins]] = solved.lottery.arm
        return arm

    def search(self, size: Size) -> TreeSearch:
        """Return the search among the splits that trees of this size may use."""
        problem = self.problem
        default_cuts = DEFAULTS.shallow_cuts if size.depth < EXACT_DEPTH else DEFAULTS.deep_cuts
        most_cuts = self.settings.pt_no_of_evalupoints or default_cuts
        # A caller who asks for smaller leaves gets every level, and cuts between any two values.
        fewest_rows = FEWEST_ROWS if size.min_leaf >= FEWEST_ROWS else 1

        reward = problem.reward
        if (most_cuts, fewest_rows) not in self._candidates:
            members = [problem.cell == cell for cell in range(len(problem.offer.cells))]
            self._candidates[most_cuts, fewest_rows] = CandidateSplits.of(
                problem.frame,
                self.settings.is_ordered,
                most_cuts,
                fewest_rows,
                reward,
                members,
                self._leeways(),
            )
        return TreeSearch(
            candidates=self._candidates[most_cuts, fewest_rows],
            loads=with_count_lane(reward),
            min_leaf=size.min_leaf,
        )

    def _leeways(self) -> list[float]:
        """Return how far a group's own cuts may leave its share from that of all rows.

        Cuts at equal ranks leave no gap. Where a wide one is allowed, further cuts use it up.
        """
        if self.settings.fair_type != "by_group":
            return []
        gap = self.problem.offer.max_gap
        return [0.0, (gap - DEFAULTS.gap_margin) / 2] if DEFAULTS.wide_gap <= gap < 1 else [0.0]

    @cached_property
    def _draws(self) -> Array:
        return leaf_draws(self.problem.tickets)

    def _solve(self, search: TreeSearch, depth: int, effort: float) -> Solution:
        limits = self.problem.limits
        _require_memory(search, depth, len(limits), self.pool.workers)
        free_tree = search.best_tree(depth, self.pool)
        arm = free_tree.best_arms(search.reward)
        if limits.hold(arm):
            return Solution(Allocated(free_tree, arm), search.total(arm), search.total(arm))

        found = best_within_limits(search, depth, limits, effort, self.pool)
        bound = found.bound
        if self.settings.pt_lottery:
            bound = found.dual.value
            drawn = best_lottery(found, search, depth, limits, self._draws)
            if drawn is not None:
                return Solution(drawn, drawn.reward, bound)
        if found.best is None:
            raise LimitsNotMet(f"{CANNOT_BE_MET} by any tree found. Loosen one, or raise pt_depth.")
        return Solution(found.best, found.reward, bound)

    def _rivals(self, search: TreeSearch, size: Size) -> str:
        """Say which trees a rule's gap compares it with."""
        within = ""
        if len(self.problem.limits) > 0:
            within = " within the limits" + (
                ", lottery allowed," if self.settings.pt_lottery else ""
            )
        return (
            f"trees of depth {size.depth}{within} with at least {size.min_leaf:,} rows a leaf, "
            f"over {len(search.candidates):,} candidate splits"
        )

    def _nodes(self, solved: Allocated | Drawn, candidates: CandidateSplits) -> Node:
        weight = self.problem.weight
        verdict = solved.arm.copy()
        lottery = None
        if isinstance(solved, Drawn):
            verdict[solved.rows] = BY_LOTTERY
            lottery = solved.lottery

        def leaf(rows: Array) -> Leaf:
            return Leaf(
                arm=int(solved.arm[rows[0]]),
                share=min(1.0, float(weight[rows].sum() / weight.sum())),
                lottery=lottery if verdict[rows[0]] == BY_LOTTERY else None,
            )

        return as_nodes(solved.tree, verdict, candidates, leaf)


def search_seconds(search: TreeSearch, depth: int, has_limits: bool) -> float:
    """Return about how long one core takes to find the best tree."""
    exact_depth = min(depth, EXACT_DEPTH)
    # Every node with at least `exact_depth` levels below it starts a full search.
    searches = 2 ** (depth - exact_depth + 1) - 1
    if has_limits:
        searches *= PRICE_ROUNDS
    over_splits = float(len(search.candidates)) ** exact_depth
    over_rows = len(search.loads) * float(search.feature_count) ** exact_depth
    return searches * SECONDS_A_STEP * search.loads.shape[1] * (over_splits + over_rows)


def _bound_for_any_tree(search: TreeSearch, limits: Limits) -> float:
    """Return a loose bound: the reward if all rows that a split can part chose for themselves."""
    _, alike = np.unique(search.candidates.bins, axis=0, return_inverse=True)
    alike = alike.ravel()

    def choose(charged: Array) -> Array:
        return np.argmax([np.bincount(alike, column) for column in charged.T], axis=0)[alike]

    if len(limits) == 0:
        return search.total(choose(search.reward))
    return minimise_dual(search.reward, limits, choose, PRICE_ROUNDS).value


def _require_memory(search: TreeSearch, depth: int, limits: int, workers: int) -> None:
    """Refuse a search whose tables of sums would not fit in memory."""
    bins_by_feature = np.diff(search.candidates.offsets)
    if depth >= EXACT_DEPTH:
        tables = bins_by_feature.sum()
    elif depth == 2:
        tables = bins_by_feature.max(initial=0)
    else:
        tables = 0
    lanes = search.loads.shape[1]
    splits = len(search.candidates)
    copies = 1 + TABLES_A_WORKER * workers
    needed = BYTES_A_SUM * float(tables) * lanes * splits * copies
    # Each limit adds lanes to the rows' loads, and to the tables of one feature at a time.
    lines = len(search.loads) + float(bins_by_feature.max(initial=0)) * splits
    needed += BYTES_A_SUM * TABLES_A_WORKER * lines * lanes * limits
    require_memory(needed, f"A search over {splits:,} splits", HOW_TO_SHORTEN)


def _warn_if_long(search: TreeSearch, depth: int, workers: int, has_limits: bool) -> None:
    """Warn of a long search before it starts."""
    splits = len(search.candidates)
    minutes = search_seconds(search, depth, has_limits) / workers / 60
    if minutes > LONG_MINUTES:
        warn(
            f"A depth of {depth} over {splits:,} splits may take about {minutes:,.0f} minutes. "
            f"{HOW_TO_SHORTEN}",
            SearchWarning,
        )


def _untried(candidates: CandidateSplits, depth: int) -> list[str]:
    """Say which trees the search does not see, so that its own bound does not hold for them."""
    caveats = []
    if depth > EXACT_DEPTH:
        caveats.append(f"each split looks only {EXACT_DEPTH} levels ahead")
    thinned = [feature.reader.name for feature in candidates.features if feature.is_thinned]
    if thinned and depth > 0:
        caveats.append(
            f"of features with over {FULL_SEARCH_LEVELS} levels ({listing(thinned)}), "
            "only some groupings were tried"
        )
    return caveats


def _remark_on_optimality(trees: str, gap: float, caveats: list[str]) -> str:
    """Say that a rule is the best among these trees, or how far from the best it may be."""
    reasons = "; ".join(caveats)
    if gap == 0:
        return f"Optimal on these rows among {trees}{f', though {reasons}' if reasons else ''}."
    verdict = f"Not proven optimal{f': {reasons}' if reasons else ''}."
    if np.isinf(gap):
        return verdict
    percent = np.ceil(1000 * gap) / 10  # A bound is rounded up.
    return (
        f"{verdict} On these rows it gains at most {percent:.1f}% less than the best among {trees}."
    )
