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
from mcf.policy.search import EXACT_DEPTH, TreeSearch
from mcf.policy.settings import PolicySettings
from mcf.policy.trees import DEFAULTS, Size, TreeLearner, search_seconds


@dataclass(frozen=True)
class SizeTuning:
    """How `pt_depth="auto"` chooses."""

    # These are conventions.
    folds: int = 5
    leaf_shares: tuple[float, ...] = (0.1, 0.02)  # the smallest leaves; depth 3 tries the first
    effort: float = DEFAULTS.effort / 50  # of each trial's search under limits
    most_seconds: float = 0.5  # Depth 3 is not tried if each trial is reckoned to take longer.
    flips: int = 49  # of the scores' signs, which show what a split gains from noise

    # These were set on other seeds of `python -m benchmarks.policy_rules auto`.
    repeats: int = 2  # of the cross-validation
    level: float = 0.1  # the chance that noise passes for a first split
    to_split: float = 2  # standard errors by which a tree must else beat a single leaf
    to_grow: float = 0.5  # those by which the best size must beat a smaller one
    negligible: float = 0.4  # a lead of so many standard errors of the rule's whole value


TUNING = SizeTuning()


def learn_tree(problem: AllocationProblem, settings: PolicySettings, pool: Pool) -> TreeRule:
    """Return the best tree of the size that the keywords ask for, or that the data support."""
    learner = TreeLearner(problem, settings, pool)
    if settings.pt_depth != "auto":
        min_leaf = settings.pt_min_leaf_size or max(
            FEWEST_ROWS, len(problem) // DEFAULTS.most_leaves
        )
        return learner.learn(Size(settings.pt_depth, min_leaf))

    size = _supported_size(learner)
    rule = learner.learn(size)
    if size.depth == 0:
        remark = "No split did clearly better than a single leaf."
    else:
        remark = "Its depth and leaf size were chosen by cross-validation."
    return replace(rule, remarks=[*rule.remarks, remark])


def _supported_size(learner: TreeLearner) -> Size:
    """Return the smallest size that the best one does not clearly beat on rows left out."""
    problem = learner.problem
    rng = generator(learner.settings.gen_seed, Stream.VALIDATION, 1)
    leaf_sizes = [
        learner.settings.pt_min_leaf_size or max(FEWEST_ROWS, int(share * len(problem)))
        for share in TUNING.leaf_shares
    ]
    rewards = _cross_validate(learner, list(dict.fromkeys(leaf_sizes)), rng)
    if not rewards:
        return Size(EXACT_DEPTH, leaf_sizes[-1])

    single_leaf = Size(0, leaf_sizes[0])
    if single_leaf in rewards:
        if not _has_reason_to_split(learner, single_leaf, rewards[_best(rewards)], rng):
            return single_leaf
        # Limits may leave nothing to gain from a split, however real.
        if len(problem.limits) == 0:
            del rewards[single_leaf]
    best = rewards[_best(rewards)]
    return next(size for size in rewards if not _is_worth_growing(best, rewards[size]))


def _has_reason_to_split(
    learner: TreeLearner, single_leaf: Size, best: Array, rng: np.random.Generator
) -> bool:
    """Say whether anything clearly beats the best single leaf. `best` is the best size's reward."""
    problem = learner.problem
    rivals = [best]
    if not learner.settings.pt_lottery:
        # If an arm has too few places for everyone, only a split can give it to some.
        best_arm = problem.reward.sum(axis=0).argmax()
        rivals.append(_by_cluster(np.full(len(problem), best_arm), problem))

    leaf = _by_cluster(learner.allocate(single_leaf, problem.reward, TUNING.effort), problem)
    leads = [rival - leaf for rival in rivals]
    if any(lead.sum() > TUNING.to_split * _standard_error(lead) for lead in leads):
        return True
    return _split_beats_noise(learner, single_leaf._replace(depth=1), rng)


def _cross_validate(
    learner: TreeLearner, leaf_sizes: list[int], rng: np.random.Generator
) -> dict[Size, Array]:
    """Return each cluster's reward when it is left out, from the smallest size to the largest."""
    deals = [learner.problem.deal(TUNING.folds, rng) for _ in range(TUNING.repeats)]
    rewards: dict[Size, Array] = {}
    for depth in range(EXACT_DEPTH + 1):
        sizes = [Size(depth, min_leaf) for min_leaf in leaf_sizes]
        if depth == EXACT_DEPTH and rewards and not _may_go_deeper(rewards, learner, sizes[0]):
            break
        for size in sizes if 0 < depth < EXACT_DEPTH else sizes[:1]:
            with suppress(LimitsNotMet):  # A larger tree may yet keep to them.
                rewards[size] = np.mean([_left_out(size, learner, fold) for fold in deals], axis=0)
    return rewards


def _best(rewards: dict[Size, Array]) -> Size:
    return max(rewards, key=lambda size: rewards[size].sum())


def _may_go_deeper(rewards: dict[Size, Array], learner: TreeLearner, size: Size) -> bool:
    """Say whether the last level helped, and a further one can be afforded."""
    if _best(rewards).depth < size.depth - 1:
        return False
    has_limits = len(learner.problem.limits) > 0
    return search_seconds(learner.search(size), size.depth, has_limits) <= TUNING.most_seconds


def _left_out(size: Size, learner: TreeLearner, fold: Array) -> Array:
    """Return each cluster's reward under the tree that the other folds' scores chose.

    The rows left out still count against the limits, so that no size wins by passing them.
    """
    problem = learner.problem
    arm = np.zeros(len(problem), int)
    for k in np.unique(fold):
        hidden = fold == k
        known = np.where(hidden[:, None], 0, problem.reward)
        arm[hidden] = learner.allocate(size, known, TUNING.effort)[hidden]
    return _by_cluster(arm, problem)


def _by_cluster(arm: Array, problem: AllocationProblem) -> Array:
    return np.bincount(problem.cluster, problem.reward[np.arange(len(problem)), arm])


def _standard_error(by_cluster: Array) -> float:
    return float(np.sqrt(len(by_cluster)) * by_cluster.std())


def _is_worth_growing(best: Array, smaller: Array) -> bool:
    """Say whether the best size's lead over a smaller one is both clear and not negligible.

    Trees that differ on a handful of rows have a tiny paired error, which luck often exceeds.
    """
    lead = best - smaller
    is_clear = lead.sum() > TUNING.to_grow * _standard_error(lead)
    return is_clear and lead.sum() > TUNING.negligible * _standard_error(best)


def _split_beats_noise(learner: TreeLearner, size: Size, rng: np.random.Generator) -> bool:
    """Say whether the best split gains more than it would if all rows had the mean effects.

    Flipping the signs of the clusters' departures from that mean leaves their noise and nothing
    else. For a faint split, this test has far more power than cross-validation.
    """
    problem = learner.problem
    search = learner.search(size)
    weight = problem.evidence_weight
    common = np.outer(weight, problem.reward.sum(axis=0)) / (weight.sum() or 1)
    departure = problem.reward - common

    observed = _gain_of_split(search, problem.reward, learner.pool)
    as_large = 0
    for _ in range(TUNING.flips):
        sign = rng.choice([-1, 1], problem.cluster[-1] + 1)[problem.cluster]
        flipped = common + sign[:, None] * departure
        as_large += _gain_of_split(search, flipped, learner.pool) >= observed
    return (1 + as_large) / (1 + TUNING.flips) <= TUNING.level


def _gain_of_split(search: TreeSearch, reward: Array, pool: Pool) -> float:
    """Return what the best single split adds to the best single leaf."""
    search = search.for_reward(reward)
    tree = search.best_tree(1, pool)
    return search.total(tree.best_arms(reward)) - reward.sum(axis=0).max() if tree.sides else 0.0
