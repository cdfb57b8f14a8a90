"""What a budget is worth: the Qini curve for several arms (Sverdrup, Wu, Athey and Wager)."""

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.effects import Estimates, column_means, gather
from mcf.plots.estimates import Layout
from mcf.policy.limits import ROUNDING
from mcf.policy.predictions import predict_sequentially
from mcf.policy.prices import lowest_price
from mcf.policy.problem import AllocationProblem
from mcf.policy.reading import rare_event_sizes
from mcf.policy.values import Changes

SPENDING_STEPS = 20  # from no budget to one that treats everyone
PRICE_HALVINGS = 16  # of the bracket around each budget's price
# Predicted effects are moved this share of the way to the priorities, which orders rows whose
# predictions are equal.
TIE_BREAK = 0.01


def qini_curve(problem: AllocationProblem, folds: int) -> Estimates:
    """Estimate the gain over treating nobody, if each budget goes where it is predicted to do most.

    Each fold but the first spends its own part of the budget, by a model of the earlier folds.
    Held-out rows spend it all together, by the trained model.
    """
    predictions = predict_sequentially(problem, folds, with_se=False, purpose="A Qini curve")
    fold = predictions.fold
    effects = predictions.effects.estimate
    untied = effects + TIE_BREAK * (predictions.priorities - effects)
    benefit = problem.offer.objective.sign * untied

    weight = np.where(fold > 0, problem.evidence_weight, 0.0)
    costs = _extra_costs(problem.costs)
    budgets = _budgets(benefit, costs, weight)

    gains = np.zeros((len(problem), len(budgets)))
    for k in np.unique(fold[weight > 0]):
        rows = np.flatnonzero((fold == k) & (weight > 0))
        for step, budget in enumerate(budgets):
            arm = _best_within_budget(benefit[rows], costs[rows], weight[rows], budget)
            gains[rows, step] = problem.scores[rows, arm] - problem.scores[rows, 0]

    means = column_means(gains, weight, problem.cluster, rare_event_sizes(problem))
    title = "Qini curve: gain over treating nobody, out of sample"
    layout = Layout(
        group="Budget per row" if problem.costs.any() else "Largest share treated",
        curve=True,
        value=f"Change in mean {problem.outcome_name}",
    )
    estimates = gather([means], title, pd.DataFrame({"group": budgets}), layout)
    return Changes.in_problem(estimates, problem)


def _extra_costs(costs: Array) -> Array:
    """Return what each arm costs beyond the control, (rows, arms); 1 if no costs were given."""
    if costs.any():
        return costs - costs[:, :1]
    one_each = np.ones_like(costs)
    one_each[:, 0] = 0
    return one_each


def _budgets(benefit: Array, costs: Array, weight: Array) -> Array:
    """Return even steps up to the budget per row that gives everyone their best treatment."""
    best_treatment = 1 + benefit[:, 1:].argmax(axis=1)
    largest = np.average(costs[np.arange(len(costs)), best_treatment], weights=weight)
    if largest <= 0:
        raise ValueError("A Qini curve needs arms that cost more than the control.")
    return largest * np.arange(SPENDING_STEPS + 1) / SPENDING_STEPS


def _best_within_budget(benefit: Array, costs: Array, weight: Array, budget: float) -> Array:
    """Return each row's best arm at the lowest price of money that keeps to a budget per row."""
    rows = np.arange(len(weight))
    room = budget * weight.sum() * (1 + ROUNDING)

    def best_arms(price: float) -> Array:
        return (benefit - price * costs).argmax(axis=1)

    def exceeds(price: float) -> bool:
        return weight @ costs[rows, best_arms(price)] > room

    if not exceeds(0):
        return best_arms(0)
    typical_price = np.abs(benefit).mean() / costs.max()
    return best_arms(lowest_price(exceeds, low=0, step=typical_price, halvings=PRICE_HALVINGS))
