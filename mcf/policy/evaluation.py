"""What a rule, or a budget, is worth: always on rows that did not choose it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mcf.data import Array, Stream, generator
from mcf.data.columns import aligned
from mcf.data.sample import deal
from mcf.effects import Estimates, column_means, gather
from mcf.estimator.moments import with_control
from mcf.parallel import Pool
from mcf.plots.estimates import Layout
from mcf.policy.limits import lowest_price
from mcf.policy.rules import Rule
from mcf.policy.settings import PolicySettings
from mcf.policy.solving import solve_scores
from mcf.policy.task import Task
from mcf.policy.trees import learn_tree
from mcf.problems import check_count
from mcf.validation.refits import Refits, folded_refits

AnyRule: TypeAlias = Rule | pd.Series | Callable[[pd.DataFrame], Any] | None
SPENDING_LEVELS = 20
TIE_BREAK = 0.01  # the share of the ranking's fainter signs that orders rows with equal predictions


def value_of_learning(task: Task, settings: PolicySettings, folds: int, pool: Pool) -> Estimates:
    """Each fold but the first gets a rule that only the earlier folds' outcomes chose."""
    check_count("folds", folds, 2)
    if (units := task.cluster[-1] + 1) < 2 * folds:
        raise ValueError(f"{units} rows or clusters are too few for {folds} folds. Use fewer.")
    arm = np.zeros(len(task), int)
    if settings.gen_method == "policy_tree":
        strata = np.zeros(len(task), int) if task.observed is None else task.observed
        fold = deal(strata, task.cluster, folds, generator(settings.gen_seed, Stream.VALIDATION))
        for k in range(1, folds):
            rule = learn_tree(task.take(np.flatnonzero(fold < k)), settings, pool)
            arm[fold == k] = rule.choose(task.frame[fold == k], warns=False)
    else:
        fold, refits = _refits(task, folds, "best_policy_score", settings.bps_alpha is not None)
        for k in np.unique(fold[fold > 0]):
            rows = np.flatnonzero(fold == k)
            part = task.take(rows)
            inputs = (refits.effects[rows], None if refits.se is None else refits.se[rows])
            arm[rows] = solve_scores(part, settings, *inputs).best(part.frame, *inputs)
    return _gains(task, arm, fold, "Gain from learning the rule, out of sample")


def value_of_rule(task: Task, rule: AnyRule) -> Estimates:
    frame = task.population.frame if task.population else task.frame
    if isinstance(rule, Rule):
        if np.isin(np.array(rule.learnt_on, np.uint64), task.keys).any():
            raise ValueError(
                "This rule was chosen on these very rows, or some of them, so its value here "
                "would be too high. Call evaluate without it."
            )
        rule = rule.allocate
    labels: Any = rule(frame.copy()) if callable(rule) else rule
    if callable(rule) and not isinstance(labels, pd.Series) and np.shape(labels) == (len(frame),):
        labels = pd.Series(labels, frame.index)
    if not isinstance(labels, pd.Series):
        raise ValueError("A rule is a Series of arm labels, or a function from a frame to one.")
    labels = aligned(labels, frame.index)
    arm = task.arms.read(labels.iloc[task.source] if task.population else labels)
    return _gains(task, arm, np.ones(len(task), int), "Gain from the given rule")


def _gains(task: Task, arm: Array, fold: Array, title: str) -> Estimates:
    """The rule's mean outcome less that of other allocations, on the folds from 1."""
    rows, labels, objective = np.arange(len(task)), task.arms.labels, task.objective
    value = objective.sign * objective.reward(task.scores, task.costs)
    weight = task.weight * task.evidence * (fold > 0)
    others = {f"nobody treated ({labels[0]})": value[:, 0]}
    if task.observed is not None and task.observed_outcome is not None:
        observed = objective.reward(task.observed_outcome, task.costs[rows, task.observed])
        others["observed allocation"] = objective.sign * observed
    others |= {f"everyone in {labels[k]}": value[:, k] for k in task.arms.shown if k}
    shares = np.zeros((fold.max() + 1, len(labels)))
    np.add.at(shares, (fold, arm), weight)
    shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
    others["random, same shares"] = (shares[fold] * value).sum(axis=1)

    differences = value[rows, arm][:, None] - np.column_stack(list(others.values()))
    title += ", costs included" * bool(objective.deduct_costs and task.costs.any())
    title += " (lower is better)" * (not objective.maximize)
    layout = Layout("Compared with", value=f"Change in mean {task.outcome_name}")
    means = column_means(differences, weight, task.cluster)
    return gather([means], title, pd.DataFrame({"against": list(others)}), layout)


def qini_curve(task: Task, folds: int) -> Estimates:
    """The mean gain over treating nobody when each budget goes where it is predicted to do most."""
    fold, refits = _refits(task, folds, "A Qini curve", intervals=False)
    one_each = with_control(np.ones_like(task.costs[:, 1:]))
    costs = task.costs - task.costs[:, :1] if task.costs.any() else one_each
    predicted = refits.effects + TIE_BREAK * (refits.priorities - refits.effects)
    predicted, weight = task.objective.sign * predicted, task.weight * task.evidence * (fold > 0)
    best = 1 + predicted[:, 1:].argmax(axis=1)
    everyone = np.average(costs[np.arange(len(task)), best], weights=weight)
    if everyone <= 0:
        raise ValueError("A Qini curve needs arms that cost more than the control.")
    budgets = everyone * np.arange(SPENDING_LEVELS + 1) / SPENDING_LEVELS

    gains = np.zeros((len(task), len(budgets)))
    for k in np.unique(fold[weight > 0]):
        mine = np.flatnonzero((fold == k) & (weight > 0))
        for b, budget in enumerate(budgets):
            arm = _within_budget(predicted[mine], costs[mine], weight[mine], budget)
            gains[mine, b] = task.scores[mine, arm] - task.scores[mine, 0]
    axis = "Budget per row" if task.costs.any() else "Largest share treated"
    layout = Layout(axis, curve=True, value=f"Change in mean {task.outcome_name}")
    title = "Qini curve: gain over treating nobody, out of sample"
    means = column_means(gains, weight, task.cluster)
    return gather([means], title, pd.DataFrame({"group": budgets}), layout)


def _within_budget(predicted: Array, costs: Array, weight: Array, budget: float) -> Array:
    rows, room = np.arange(len(weight)), budget * weight.sum() * (1 + 1e-9)

    def exceeds(price: float) -> bool:
        return weight @ costs[rows, (predicted - price * costs).argmax(axis=1)] > room

    step = np.abs(predicted).mean() / costs.max()
    price = lowest_price(exceeds, 0, step, 16) if exceeds(0) else 0
    return (predicted - price * costs).argmax(axis=1)


def _refits(task: Task, folds: int, method: str, intervals: bool) -> tuple[Array, Refits]:
    if task.population is None:
        raise ValueError(
            f"{method} cannot be judged on a frame of scores: the same numbers would choose each "
            "row's arm and value it. Pass model.predict(), or a rule that other numbers chose."
        )
    refits = folded_refits(task.population.study, folds, task.outcome, True, intervals)
    row = task.population.score_row[task.source]
    se = None if refits.se is None else refits.se[row]
    fold = np.where(row >= 0, refits.split.fold[row], 0)
    return fold, Refits(refits.split, refits.effects[row], refits.priorities[row], se)
