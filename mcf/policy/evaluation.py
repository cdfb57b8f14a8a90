"""What a rule is worth, always on rows that did not choose it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.effects import Estimates, column_means, gather
from mcf.effects.estimates import CANNOT
from mcf.effects.groups import Groups
from mcf.effects.inference import Influence
from mcf.parallel import Pool
from mcf.plots.estimates import Layout
from mcf.policy.honesty import AnyRule, honest_arms
from mcf.policy.problem import AllocationProblem
from mcf.policy.reading import rare_event_sizes
from mcf.policy.rules import TreeRule
from mcf.policy.sequential import allocate_sequentially
from mcf.policy.settings import PolicySettings
from mcf.policy.values import EVERYONE, NOBODY, SHARE, RuleValue

TOO_FEW = f"{CANNOT}fewer than two of its rows or clusters were valued"


def value_of_learning(
    problem: AllocationProblem, groups: Groups, settings: PolicySettings, folds: int, pool: Pool
) -> RuleValue:
    """Value each fold but the first under a rule that only the earlier folds' outcomes chose."""
    (arm,), fold = allocate_sequentially(problem, [problem.offer], settings, folds, pool)
    return _value(problem, groups, arm, fold, is_learnt=True)


def value_of_rule(
    problem: AllocationProblem, groups: Groups, rule: AnyRule, solved: Sequence[TreeRule]
) -> RuleValue:
    """Value a rule that the caller brings, on all rows. `solved` are rules that it might copy."""
    arm = honest_arms(rule, problem, solved)
    single_fold = np.ones(len(problem), int)
    return _value(problem, groups, arm, single_fold, is_learnt=False)


def outcomes_net_of_costs(problem: AllocationProblem) -> Array:
    """Return each row's value in each arm, in the outcome's own units and direction."""
    objective = problem.offer.objective
    return objective.sign * objective.reward(problem.scores, problem.costs)


def title_for(problem: AllocationProblem, noun: str, source: str, is_learnt: bool) -> str:
    """Return the title of a table of values, such as "Gain from the given rule"."""
    objective = problem.offer.objective
    if problem.population is None:
        # The scores may be predictions that all rows shaped, which no fold is then free of.
        title = f"{noun} in the given scores {source}"
        title += ", on sequential folds" if is_learnt else ""
    else:
        title = f"{noun} {source}"
        title += ", out of sample" if is_learnt else ""
    if objective.deduct_costs and problem.costs.any():
        title += ", costs included"
    return title if objective.maximize else f"{title} (lower is better)"


def _value(
    problem: AllocationProblem, groups: Groups, arm: Array, fold: Array, is_learnt: bool
) -> RuleValue:
    """Estimate the mean outcome under `arm` less that under other allocations, outside fold 0.

    The value of an allocation π is the mean of Γ_i[π(i)], where Γ are the scores (Athey and
    Wager, 2021). Differences are taken row by row, so their standard errors are paired.
    """
    sign = problem.offer.objective.sign
    weight = np.where(fold > 0, problem.evidence_weight, 0.0)
    values = outcomes_net_of_costs(problem)
    chosen = values[np.arange(len(problem)), arm]

    others = _fixed_allocations(problem, values)
    block = fold * len(groups) + groups.member
    shares = _shares_by_block(arm, block, weight, arms=values.shape[1])
    others["random, same shares"] = (shares[block] * values).sum(axis=1)
    differences = chosen[:, None] - np.column_stack(list(others.values()))

    noun = "Harm" if sign * (weight @ differences[:, 0]) < 0 else "Gain"
    source = "from learning the rule" if is_learnt else "from the given rule"
    layout = Layout(
        group=groups.name or "Compared with", value=f"Change in mean {problem.outcome_name}"
    )
    estimates = gather(
        _means_by_group(differences, weight, groups, problem, rare_event_sizes(problem)),
        title_for(problem, noun, source, is_learnt),
        groups.labels.merge(pd.DataFrame({"against": list(others)}), how="cross"),
        layout,
    )
    arm_shares = _arm_shares(problem, groups, arm, fold)
    treated = np.bincount(groups.member[(weight > 0) & (arm > 0) & (groups.member >= 0)])
    return replace(
        RuleValue.in_problem(estimates, problem),
        counts=_as_columns(arm_shares, problem, len(others)) if groups.name else None,
        shares=arm_shares.labelled(problem.glossary),
        baseline=next(iter(others)),
        fewest_treated=int(min(treated[treated > 0], default=0)),
    )


def _arm_shares(problem: AllocationProblem, groups: Groups, arm: Array, fold: Array) -> Estimates:
    """Estimate each arm's share of each group. Rows without evidence take up places too."""
    labels = pd.Series(problem.offer.arms.labels, dtype=object, name="arm")
    in_arm = np.eye(len(labels))[arm]
    return gather(
        _means_by_group(in_arm, np.where(fold > 0, problem.weight, 0.0), groups, problem),
        "Share of the rows in each arm",
        groups.labels.merge(labels, how="cross"),
        Layout(group=groups.name, value="Share"),
    )


def _as_columns(shares: Estimates, problem: AllocationProblem, lines: int) -> pd.DataFrame:
    """Return a column of shares for each arm but the control, with so many lines a group."""
    labels = problem.offer.arms.labels
    by_group = shares.estimate.reshape(-1, len(labels))
    columns = [SHARE.format(label) for label in labels[1:]]
    return pd.DataFrame(by_group[:, 1:].repeat(lines, axis=0), columns=columns)


def _means_by_group(
    values: Array,
    weight: Array,
    groups: Groups,
    problem: AllocationProblem,
    event_size: Array | None = None,
) -> list[Influence]:
    """Estimate the mean of each column of `values` in each group."""
    means = []
    for group in range(len(groups)):
        own = np.where(groups.member == group, weight, 0.0)
        if len(groups) == 1 or len(np.unique(problem.cluster[own > 0])) > 1:
            means.append(column_means(values, own, problem.cluster, event_size))
        else:  # All rows stand in for it, and the note voids their estimates.
            void = column_means(values, weight, problem.cluster)
            count = np.full_like(void.n, np.count_nonzero(own))
            means.append(void._replace(n=count, note=np.full(len(count), TOO_FEW)))
    return means


def _fixed_allocations(problem: AllocationProblem, values: Array) -> dict[str, Array]:
    """Return each row's value under allocations that need no rule, from `values` (rows, arms)."""
    arms = problem.offer.arms
    objective = problem.offer.objective
    first = arms.labels[0]
    is_a_dose = problem.population is not None and problem.observed_arm is None
    baseline = EVERYONE if is_a_dose else NOBODY
    allocations = {baseline.format(first): values[:, 0]}
    if problem.observed_arm is not None and problem.observed_outcome is not None:
        costs = problem.costs[np.arange(len(problem)), problem.observed_arm]
        reward = objective.reward(problem.observed_outcome, costs)
        allocations["observed allocation"] = objective.sign * reward
    for arm in arms.shown:
        if arm != 0:
            allocations[EVERYONE.format(arms.labels[arm])] = values[:, arm]
    return allocations


def _shares_by_block(arm: Array, block: Array, weight: Array, arms: int) -> Array:
    """Return each arm's share of each block of rows, (blocks, arms); zeros if it has no weight."""
    totals = np.zeros((block.max() + 1, arms))
    np.add.at(totals, (block, arm), weight)
    block_weight = totals.sum(axis=1, keepdims=True)
    return np.divide(totals, block_weight, out=np.zeros_like(totals), where=block_weight > 0)
