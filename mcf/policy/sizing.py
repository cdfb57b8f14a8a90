"""Chooses a tree's depth and leaf size: as the caller says, or by cross-validation."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mcf.data import Array, Stream, generator
from mcf.disclosure import FEWEST_ROWS
from mcf.parallel import Pool
from mcf.policy.limits import LimitsNotMet
from mcf.policy.problem import AllocationProblem
from mcf.policy.rules import TreeRule
from mcf.policy.search import EXACT_DEPTH
from mcf.policy.settings import PolicySettings
from mcf.policy.trees import DEFAULTS, Size, TreeLearner, search_seconds
from mcf.problems import NotApplicable


@dataclass(frozen=True)
class SizeTuning:
    """How `pt_depth="auto"` chooses."""

    # These are conventions.
    folds: int = 5
    leaf_shares: tuple[float, ...] = (0.1, 0.02)  # the smallest leaves that are tried
    effort: float = DEFAULTS.effort / 25  # of each trial's search under limits
    most_seconds: float = 5  # Depth 3 is not tried if one free search would take longer.

    # These are in standard errors, and were set on other seeds of `benchmarks.policy_rules auto`.
    to_split: float = 1.0  # by which the best size must beat a single leaf
    to_grow: float = 0.5  # by which it must beat a smaller tree


TUNING = SizeTuning()


def learn_tree(problem: AllocationProblem, settings: PolicySettings, pool: Pool) -> TreeRule:
    """Return the best tree of the size that the keywords ask for, or that the data support."""
    learner = TreeLearner(problem, settings, pool)
    if settings.pt_depth != "auto":
        min_leaf = _min_leaf(problem, settings, 1 / DEFAULTS.most_leaves)
        return learner.learn(Size(settings.pt_depth, min_leaf))

    size = _supported_size(problem, settings, pool)
    rule = learner.learn(size)
    if size.depth == 0:
        remark = "In cross-validation, no split clearly did better than a single leaf."
    else:
        remark = "Its depth and leaf size were chosen by cross-validation."
    return replace(rule, remarks=[*rule.remarks, remark])


def _min_leaf(problem: AllocationProblem, settings: PolicySettings, share: float) -> int:
    return settings.pt_min_leaf_size or max(FEWEST_ROWS, int(share * len(problem)))


def _supported_size(problem: AllocationProblem, settings: PolicySettings, pool: Pool) -> Size:
    """Return the smallest size that the best one does not clearly beat on rows left out."""
    clusters = problem.cluster[-1] + 1
    if clusters < 2:
        raise NotApplicable("pt_depth='auto' needs two or more rows or clusters. Name a depth.")
    rng = generator(settings.gen_seed, Stream.VALIDATION, 1)
    fold = problem.deal(min(TUNING.folds, clusters), rng)
    learners = [
        TreeLearner(problem.take(np.flatnonzero(fold != k)), settings, pool)
        for k in range(fold.max() + 1)
    ]

    leaf_sizes = [_min_leaf(problem, settings, share) for share in TUNING.leaf_shares]
    rewards: dict[Size, Array] = {}  # from the smallest size to the largest
    for depth in range(EXACT_DEPTH + 1):
        sizes = [Size(depth, min_leaf) for min_leaf in dict.fromkeys(leaf_sizes)]
        if depth == EXACT_DEPTH and rewards and not _may_go_deeper(rewards, learners[0], sizes[0]):
            break
        for size in sizes if depth > 0 else sizes[:1]:
            with suppress(LimitsNotMet):  # A larger tree may yet keep to them.
                rewards[size] = _left_out_reward(size, problem, learners, fold)
    if not rewards:
        return Size(EXACT_DEPTH, leaf_sizes[-1])

    best = rewards[_best(rewards)]
    return next(size for size, reward in rewards.items() if not _beats(best, reward, size))


def _best(rewards: dict[Size, Array]) -> Size:
    return max(rewards, key=lambda size: rewards[size].sum())


def _may_go_deeper(rewards: dict[Size, Array], learner: TreeLearner, size: Size) -> bool:
    """Say whether the last level helped, and a further one can be afforded."""
    if _best(rewards).depth < size.depth - 1:
        return False
    return search_seconds(learner.search(size), size.depth) <= TUNING.most_seconds


def _left_out_reward(
    size: Size, problem: AllocationProblem, learners: list[TreeLearner], fold: Array
) -> Array:
    """Return each cluster's reward under the tree that the other folds chose."""
    arm = np.zeros(len(problem), int)
    for k, learner in enumerate(learners):
        # Leaves shrink with the rows, though not below the size that keeps rare levels pooled.
        in_proportion = size.min_leaf * len(learner.problem) // len(problem)
        min_leaf = max(in_proportion, min(size.min_leaf, FEWEST_ROWS))
        rule = learner.learn(Size(size.depth, min_leaf), TUNING.effort)
        arm[fold == k] = rule.choose(problem.frame[fold == k], warns=False)
    return np.bincount(problem.cluster, problem.reward[np.arange(len(problem)), arm])


def _beats(best: Array, reward: Array, size: Size) -> bool:
    """Say whether the clusters' `best` rewards clearly beat those of a smaller size."""
    lead = best - reward
    standard_error = np.sqrt(len(lead)) * lead.std()
    return lead.sum() > (TUNING.to_grow if size.depth else TUNING.to_split) * standard_error
