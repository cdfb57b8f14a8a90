"""What a rule is worth, always on rows that did not choose it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mcf.data import Array, Stream, generator
from mcf.data.clusters import deal
from mcf.effects import Estimates, column_means, gather
from mcf.parallel import Pool
from mcf.plots.estimates import Layout
from mcf.policy.honesty import AnyRule, honest_arms
from mcf.policy.predictions import predict_sequentially
from mcf.policy.problem import AllocationProblem
from mcf.policy.reading import rare_event_sizes
from mcf.policy.rules import TreeRule
from mcf.policy.settings import PolicySettings
from mcf.policy.solving import learn_prices
from mcf.policy.trees import learn_tree
from mcf.problems import NotApplicable, check_count


def value_of_learning(
    problem: AllocationProblem, settings: PolicySettings, folds: int, pool: Pool
) -> Estimates:
    """Value each fold but the first under a rule that only the earlier folds' outcomes chose."""
    check_count("folds", folds, 2)
    clusters = problem.cluster[-1] + 1
    if clusters < 2 * folds:
        raise NotApplicable(
            f"{clusters} rows or clusters are too few for {folds} folds. Use fewer."
        )
    if settings.gen_method == "policy_tree":
        arm, fold = _allocate_by_trees(problem, settings, folds, pool)
    else:
        arm, fold = _allocate_by_refits(problem, settings.bps_alpha, folds)
    if problem.population is None:
        # The scores may be predictions that all rows shaped, which no fold is then free of.
        title = "Gain in the given scores from learning the rule, on sequential folds"
    else:
        title = "Gain from learning the rule, out of sample"
    return _gains(problem, arm, fold, title)


def value_of_rule(
    problem: AllocationProblem, rule: AnyRule, solved: Sequence[TreeRule]
) -> Estimates:
    """Value a rule that the caller brings, on all rows. `solved` are rules that it might copy."""
    arm = honest_arms(rule, problem, solved)
    single_fold = np.ones(len(problem), int)
    gain = "Gain in the given scores" if problem.population is None else "Gain"
    return _gains(problem, arm, single_fold, f"{gain} from the given rule")


def _allocate_by_trees(
    problem: AllocationProblem, settings: PolicySettings, folds: int, pool: Pool
) -> tuple[Array, Array]:
    """Return each row's arm under the tree of the earlier folds, and its fold."""
    strata = problem.observed_arm
    if strata is None:
        strata = np.zeros(len(problem), int)
    fold = deal(strata, problem.cluster, folds, generator(settings.gen_seed, Stream.VALIDATION))

    arm = np.zeros(len(problem), int)
    for k in range(1, folds):
        earlier = problem.take(np.flatnonzero(fold < k))
        rule = learn_tree(earlier, settings, pool)
        # A level that the earlier folds happen to lack is nothing that the caller can mend.
        arm[fold == k] = rule.choose(problem.frame[fold == k], warns=False)
    return arm, fold


def _allocate_by_refits(
    problem: AllocationProblem, alpha: float | None, folds: int
) -> tuple[Array, Array]:
    """Return each row's best arm by a model of the earlier folds, and its fold.

    Prices are set within each fold, so that it keeps to the limits. That uses none of its outcomes.
    """
    predictions = predict_sequentially(
        problem, folds, with_se=alpha is not None, purpose="best_policy_score"
    )
    fold = predictions.fold
    arm = np.zeros(len(problem), int)
    for k in np.unique(fold[fold > 0]):
        rows = np.flatnonzero(fold == k)
        part = problem.take(rows)
        predicted = predictions.effects.take(rows)
        rule = learn_prices(part, predicted, alpha)
        arm[rows] = rule.best_arms(part.frame, predicted)
    return arm, fold


def _gains(problem: AllocationProblem, arm: Array, fold: Array, title: str) -> Estimates:
    """Estimate the mean outcome under `arm` less that under other allocations, outside fold 0.

    The value of an allocation π is the mean of Γ_i[π(i)], where Γ are the scores (Athey and
    Wager, 2021). Differences are taken row by row, so their standard errors are paired.
    """
    objective = problem.offer.objective
    weight = np.where(fold > 0, problem.evidence_weight, 0.0)
    # The second sign undoes that in the reward, so that values are in the outcome's own units.
    values = objective.sign * objective.reward(problem.scores, problem.costs)
    chosen = values[np.arange(len(problem)), arm]

    others = _fixed_allocations(problem, values)
    shares = _shares_by_fold(arm, fold, weight, arms=values.shape[1])
    others["random, same shares"] = (shares[fold] * values).sum(axis=1)
    differences = chosen[:, None] - np.column_stack(list(others.values()))

    if objective.deduct_costs and problem.costs.any():
        title += ", costs included"
    if not objective.maximize:
        title += " (lower is better)"
    means = column_means(differences, weight, problem.cluster, rare_event_sizes(problem))
    labels = pd.DataFrame({"against": list(others)})
    layout = Layout(group="Compared with", value=f"Change in mean {problem.outcome_name}")
    return gather([means], title, labels, layout)


def _fixed_allocations(problem: AllocationProblem, values: Array) -> dict[str, Array]:
    """Return each row's value under allocations that need no rule, from `values` (rows, arms)."""
    arms = problem.offer.arms
    objective = problem.offer.objective
    first = arms.labels[0]
    is_a_dose = problem.population is not None and problem.observed_arm is None
    allocations = {
        f"everyone in {first}" if is_a_dose else f"nobody treated ({first})": values[:, 0]
    }
    if problem.observed_arm is not None and problem.observed_outcome is not None:
        costs = problem.costs[np.arange(len(problem)), problem.observed_arm]
        reward = objective.reward(problem.observed_outcome, costs)
        allocations["observed allocation"] = objective.sign * reward
    for arm in arms.shown:
        if arm != 0:
            allocations[f"everyone in {arms.labels[arm]}"] = values[:, arm]
    return allocations


def _shares_by_fold(arm: Array, fold: Array, weight: Array, arms: int) -> Array:
    """Return each arm's share of each fold, (folds, arms); zeros for a fold without weight."""
    totals = np.zeros((fold.max() + 1, arms))
    np.add.at(totals, (fold, arm), weight)
    fold_weight = totals.sum(axis=1, keepdims=True)
    return np.divide(totals, fold_weight, out=np.zeros_like(totals), where=fold_weight > 0)
