"""What a limit costs: the value of learning a rule, as the budget or the gap allowed varies."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.effects import column_means, gather
from mcf.parallel import Pool
from mcf.plots.estimates import Layout
from mcf.policy.evaluation import outcomes_net_of_costs, title_for
from mcf.policy.problem import AllocationProblem, Offer
from mcf.policy.reading import rare_event_sizes
from mcf.policy.sequential import allocate_sequentially
from mcf.policy.settings import PolicySettings
from mcf.policy.values import Frontier
from mcf.problems import check_amount, check_choice

Varied = Literal["budget", "gap"]

# These are conventions.
GAPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
PARTS_OF_BUDGET = (0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0)  # of what the dearest arms cost for everyone


class Scale(NamedTuple):
    """The limits along a frontier, in rising order, with the offer that each makes."""

    name: str
    limits: Array
    offers: list[Offer]


def frontier(
    problem: AllocationProblem,
    settings: PolicySettings,
    over: Varied | None,
    at: Any,
    folds: int,
    pool: Pool,
) -> Frontier:
    """Value the rules under each limit on the same sequential folds, so that they are paired."""
    over = over or ("gap" if settings.var_protected_name else "budget")
    check_choice("over", over, ("budget", "gap"))
    scale = _gaps(problem, at) if over == "gap" else _budgets(problem, at)
    arms, fold = allocate_sequentially(problem, scale.offers, settings, folds, pool)

    values = outcomes_net_of_costs(problem)
    changes = np.take_along_axis(values, arms.T, axis=1) - values[:, :1]
    weight = np.where(fold > 0, problem.evidence_weight, 0.0)
    means = column_means(changes, weight, problem.cluster, rare_event_sizes(problem))

    title = title_for(problem, "Change", "against the control under each limit", is_learnt=True)
    layout = Layout(group=scale.name, curve=True, value=f"Change in mean {problem.outcome_name}")
    estimates = gather([means], title, pd.DataFrame({"group": scale.limits}), layout)
    valued = np.flatnonzero(fold > 0)
    reached = pd.DataFrame([_reached(problem.take(valued), arm[valued]) for arm in arms])
    return replace(Frontier.in_problem(estimates, problem), counts=reached)


def _gaps(problem: AllocationProblem, at: Any) -> Scale:
    if len(problem.offer.cells) == 0:
        raise ValueError("A frontier over gaps needs the groups in var_protected_name.")
    gaps = _read_limits(GAPS if at is None else at, most=1)
    offers = [replace(problem.offer, max_gap=gap) for gap in gaps]
    return Scale("Largest gap allowed between groups' shares", gaps, offers)


def _budgets(problem: AllocationProblem, at: Any) -> Scale:
    """Vary the total cost; or, if nothing costs anything, the share of rows treated."""
    offer = problem.offer
    if not problem.costs.any():
        shares = _read_limits(PARTS_OF_BUDGET if at is None else at, most=1)
        offers = [replace(offer, max_treated=share) for share in shares]
        return Scale("Largest share treated", shares, offers)

    if at is None:
        cheapest = problem.weight @ problem.costs.min(axis=1)
        dearest = problem.weight @ problem.costs.max(axis=1)
        at = cheapest + np.array(PARTS_OF_BUDGET) * (dearest - cheapest)
    budgets = _read_limits(at, most=np.inf)
    offers = [replace(offer, budget=budget / len(problem)) for budget in budgets]
    return Scale("Budget", budgets, offers)


def _read_limits(at: Any, most: float) -> Array:
    limits = np.ravel(at).tolist()
    for limit in limits:
        check_amount("Each limit in at", limit)
    if not limits or max(limits) > most:
        raise ValueError(f"at takes one or more limits from 0 to {most:g}, not {at!r}.")
    return np.unique(np.array(limits, float))


def _reached(problem: AllocationProblem, arm: Array) -> dict[str, float]:
    """Return what an allocation does with these rows."""
    reached = {"treated": np.average(arm > 0, weights=problem.weight)}
    if problem.costs.any():
        costs = problem.costs[np.arange(len(problem)), arm]
        reached["cost_per_row"] = np.average(costs, weights=problem.weight)
    cells = problem.offer.cells
    if len(cells):
        shares = cells.shares(problem.cell, arm, problem.weight, problem.costs.shape[1])
        reached["gap"] = cells.largest_gap(shares)
    return reached
