"""Learns a policy tree, and says how far it is proven to be the best."""

from dataclasses import dataclass

import numpy as np

from mcf.disclosure import FEWEST_ROWS
from mcf.estimator import require_memory
from mcf.parallel import Pool
from mcf.policy.candidates import FULL_SEARCH_LEVELS, CandidateSplits
from mcf.policy.limited_trees import PRICE_ROUNDS, best_within_limits
from mcf.policy.problem import AllocationProblem
from mcf.policy.rules import TreeRule
from mcf.policy.search import EXACT_DEPTH, TreeSearch, with_count_lane
from mcf.policy.settings import PolicySettings
from mcf.policy.stating import as_nodes
from mcf.problems import SearchWarning, listing, warn

BYTES_A_SUM = 8
TABLES_A_WORKER = 4  # the copies of the tables of sums that a worker may hold at once
SECONDS_A_STEP = 1.2e-9  # for one lane of one combination of splits, on one core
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


DEFAULTS = PolicyTreeDefaults()


def learn_tree(problem: AllocationProblem, settings: PolicySettings, pool: Pool) -> TreeRule:
    """Return the tree with the highest total reward that is found within the limits."""
    depth = settings.pt_depth
    default_cuts = DEFAULTS.shallow_cuts if depth < EXACT_DEPTH else DEFAULTS.deep_cuts
    most_cuts = settings.pt_no_of_evalupoints or default_cuts
    min_leaf = settings.pt_min_leaf_size or max(FEWEST_ROWS, len(problem) // DEFAULTS.most_leaves)
    # A caller who asks for smaller leaves gets every level, and cuts between any two values.
    fewest_rows = FEWEST_ROWS if min_leaf >= FEWEST_ROWS else 1

    reward = problem.reward
    limits = problem.limits
    candidates = CandidateSplits.of(
        problem.frame, settings.is_ordered, most_cuts, fewest_rows, reward
    )
    search = TreeSearch(candidates=candidates, loads=with_count_lane(reward), min_leaf=min_leaf)
    _require_memory(search, depth, pool.workers)
    _warn_if_long(search, depth, pool.workers, has_limits=len(limits) > 0)

    tree = search.best_tree(depth, pool)
    arm = tree.best_arms(reward)
    limits_bind = not limits.hold(arm)
    if limits_bind:
        tree, arm = best_within_limits(search, tree, depth, limits, pool)
    return TreeRule(
        arms=problem.offer.arms.labels,
        remarks=[_remark_on_optimality(search, depth, limits_bind)],
        tree=as_nodes(tree, arm, candidates, problem.weight),
        features=[feature.reader for feature in candidates.features],
        pooled=[k for k, feature in enumerate(candidates.features) if feature.pools_levels],
    )


def _require_memory(search: TreeSearch, depth: int, workers: int) -> None:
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
    require_memory(needed, f"A search over {splits:,} splits", HOW_TO_SHORTEN)


def _warn_if_long(search: TreeSearch, depth: int, workers: int, has_limits: bool) -> None:
    """Warn of a long search before it starts."""
    exact_depth = min(depth, EXACT_DEPTH)
    # Every node with at least `exact_depth` levels below it starts a full search.
    searches = 2 ** (depth - exact_depth + 1) - 1
    if has_limits:
        searches *= PRICE_ROUNDS
    lanes = search.loads.shape[1]
    splits = len(search.candidates)
    minutes = searches * SECONDS_A_STEP * lanes * float(splits) ** exact_depth / workers / 60
    if minutes > LONG_MINUTES:
        warn(
            f"A depth of {depth} over {splits:,} splits may take about {minutes:,.0f} minutes. "
            f"{HOW_TO_SHORTEN}",
            SearchWarning,
        )


def _remark_on_optimality(search: TreeSearch, depth: int, limits_bind: bool) -> str:
    """Say among which trees this one is the best, or why that is not proven."""
    candidates = search.candidates
    caveats = []
    if limits_bind:
        caveats.append("the limits bind, and are met through shadow prices")
    if depth > EXACT_DEPTH:
        caveats.append(f"each split looks only {EXACT_DEPTH} levels ahead")
    thinned = [feature.reader.name for feature in candidates.features if feature.is_thinned]
    if thinned and depth > 0:
        caveats.append(
            f"of features with over {FULL_SEARCH_LEVELS} levels ({listing(thinned)}), "
            "only some groupings were tried"
        )
    if caveats:
        return f"Not proven optimal: {'; '.join(caveats)}."
    return (
        f"Optimal on these rows among trees of depth {depth} with at least "
        f"{search.min_leaf:,} rows a leaf, over {len(candidates):,} candidate splits."
    )
