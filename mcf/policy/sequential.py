"""Allocates each fold but the first by a rule that only the earlier folds' outcomes chose."""

from dataclasses import replace

import numpy as np

from mcf.data import Array, Stream, generator
from mcf.parallel import Pool
from mcf.policy.predictions import predict_sequentially
from mcf.policy.problem import AllocationProblem, Offer
from mcf.policy.settings import PolicySettings
from mcf.policy.sizing import learn_tree
from mcf.policy.solving import learn_prices
from mcf.problems import NotApplicable, check_count


def allocate_sequentially(
    problem: AllocationProblem,
    offers: list[Offer],
    settings: PolicySettings,
    folds: int,
    pool: Pool,
) -> tuple[Array, Array]:
    """Return each row's arm under the limits of each offer, (offers, rows), and its fold."""
    check_count("folds", folds, 2)
    clusters = problem.cluster[-1] + 1
    if clusters < 2 * folds:
        raise NotApplicable(
            f"{clusters} rows or clusters are too few for {folds} folds. Use fewer."
        )
    if settings.gen_method == "policy_tree":
        return _by_trees(problem, offers, settings, folds, pool)
    return _by_refits(problem, offers, settings.bps_alpha, folds)


def _by_trees(
    problem: AllocationProblem,
    offers: list[Offer],
    settings: PolicySettings,
    folds: int,
    pool: Pool,
) -> tuple[Array, Array]:
    fold = problem.deal(folds, generator(settings.gen_seed, Stream.VALIDATION))
    arms = np.zeros((len(offers), len(problem)), int)
    for k in range(1, folds):
        earlier = problem.take(np.flatnonzero(fold < k))
        current = problem.take(np.flatnonzero(fold == k))
        for arm, offer in zip(arms, offers, strict=True):
            rule = learn_tree(replace(earlier, offer=offer), settings, pool)
            # A level that the earlier folds happen to lack is nothing that the caller can mend.
            arm[fold == k] = rule.arms_in(current)
    return arms, fold


def _by_refits(
    problem: AllocationProblem, offers: list[Offer], alpha: float | None, folds: int
) -> tuple[Array, Array]:
    """Give each row its best arm by a model of the earlier folds.

    Prices are set within each fold, so that it keeps to the limits. That uses none of its outcomes.
    """
    with_se = alpha is not None or problem.offer.objective.risk > 0
    predictions = predict_sequentially(problem, folds, with_se, purpose="best_policy_score")
    fold = predictions.fold
    arms = np.zeros((len(offers), len(problem)), int)
    for k in np.unique(fold[fold > 0]):
        rows = np.flatnonzero(fold == k)
        part = problem.take(rows)
        predicted = predictions.effects.take(rows)
        for arm, offer in zip(arms, offers, strict=True):
            rule = learn_prices(replace(part, offer=offer), predicted, alpha)
            arm[rows] = rule.arms_in(part, predicted)
    return arms, fold
