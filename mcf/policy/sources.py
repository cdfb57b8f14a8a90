"""Tells from an allocation's values whether it was cut from the results of the same rows.

A plain rule in the features is always legitimate, however well it separates something else.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mcf.data import Array
from mcf.data.columns import as_labels, as_numbers, has_number_dtype
from mcf.effects import Population
from mcf.effects.cuts import (
    EDGE_ROWS,
    SMALL_GROUP,
    follows_a_sum,
    follows_exactly,
    is_cut_from,
    is_trimmed,
)
from mcf.effects.population import EFFECTS, OUTCOME
from mcf.policy.predictions import effects_as_if_new, own_effects
from mcf.policy.problem import AllocationProblem

# These are conventions.
DISTINCT_SHARE = 0.5  # With fewer distinct values, any group of rows ends abruptly.
SHARE_BEYOND = 0.1  # An end with fewer of the rows beyond it may be that of a few similar rows.
LAST_ROWS = 20  # Of so many rows at a group's end,
MOST_OF_ONE_FOLD = 16  # at most so many are of one fold if all folds end there.


class Gap(NamedTuple):
    """Something that may decide between two arms, for the rows that got either."""

    rows: Array  # their positions in the problem
    values: Array  # the higher, the better the second arm
    side: Array  # 0 for the first arm and 1 for the second


def follows_given_scores(arm: Array, problem: AllocationProblem) -> bool:
    """Say whether an allocation was cut from a frame's scores, and no other column explains it."""
    if not _is_cut_from_scores(arm, problem):
        return False
    others = [column for _, column in problem.frame.drop(columns=problem.offer.arms.labels).items()]
    ordered = np.array([has_number_dtype(column) for column in others], bool)
    features = [
        as_numbers(column) if has_number_dtype(column) else as_labels(column)[0]
        for column in others
    ]
    return not follows_exactly(np.array(features, float), ordered, arm)


def source_in_results(arm: Array, problem: AllocationProblem, population: Population) -> str | None:
    """Name the results of a model's rows that an allocation was cut from, if that shows."""
    member = np.zeros(len(population.frame), int)
    member[problem.position] = arm
    source = population.source_of(member) or _finer_source(arm, problem, population)
    if source is None:
        return None
    features, ordered = population.feature_values(np.ones(len(member), bool))
    return None if follows_exactly(features[:, problem.position], ordered, arm) else source


def _finer_source(arm: Array, problem: AllocationProblem, population: Population) -> str | None:
    """Name the results that decide between some two arms, alone or with a further condition."""
    assert problem.observed_outcome is not None
    rows = problem.has_evidence
    if any(_ends_abruptly(problem.observed_outcome[rows], arm[rows] == k) for k in np.unique(arm)):
        return OUTCOME
    if _is_cut_from_scores(arm, problem):
        return "scores"
    # Held-out rows did not shape their effects.
    if not population.study.is_held_out and _is_cut_from_effects(arm, problem, population):
        return EFFECTS
    return None


def _is_cut_from_scores(arm: Array, problem: AllocationProblem) -> bool:
    return any(is_cut_from(gap.values, gap.side) for gap in _gaps(problem.scores, arm, problem))


def _is_cut_from_effects(arm: Array, problem: AllocationProblem, population: Population) -> bool:
    """Say whether the training rows' out-of-bag effects, or their significance, decide the arms."""
    labels = problem.offer.arms.labels
    own = own_effects(population, labels, problem.outcome_name, with_se=False)
    effects = own.estimate[problem.position]
    gaps = list(_gaps(effects, arm, problem))
    if any(_separates(gap) for gap in gaps):
        return True

    # With a further condition, such as an age limit, one arm still ends at a value of the effect.
    # A rule in the features may too, but then at least as sharply in the effects of new rows.
    fold = population.study.partition.fold[population.score_row[problem.position]]
    for number, gap in enumerate(gaps):
        for side in (0, 1):
            if _ends_in_all_folds(gap, side, fold[gap.rows]):
                new = effects_as_if_new(population, labels, problem.outcome_name, with_se=False)
                smooth = list(_gaps(new.estimate[problem.position], arm, problem))[number]
                is_as_sharp = is_trimmed(smooth.values, gap.side == side)
                if not is_as_sharp and not _is_by_points(gap, problem, population):
                    return True

    if labels != population.study.arms.labels:  # Finer options have no joint covariance.
        return False
    outcome = population.study.outcome(problem.outcome_name)
    covariance = population.predictions.covariance(outcome)[problem.position]
    return any(_separates(gap) for gap in _gaps(effects, arm, problem, covariance))


def _is_by_points(gap: Gap, problem: AllocationProblem, population: Population) -> bool:
    """Say whether a weighted sum of the features gives the sides. Good predictions may copy it."""
    features, ordered = population.feature_values(np.ones(len(population.frame), bool))
    return follows_a_sum(features[ordered][:, problem.position[gap.rows]], gap.side)


def _separates(gap: Gap) -> bool:
    """Say whether the sides are ranges of the gap. A lottery may part the value where they meet."""
    if is_cut_from(gap.values, gap.side):
        return True
    if np.bincount(gap.side, minlength=2).min() < SMALL_GROUP or np.ptp(gap.values) == 0:
        return False
    return bool(gap.values[gap.side == 0].max() == gap.values[gap.side == 1].min())


def _ends_abruptly(values: Array, chosen: Array) -> bool:
    is_continuous = len(np.unique(values)) > DISTINCT_SHARE * len(values)
    return is_continuous and is_trimmed(values, chosen)


def _ends_in_all_folds(gap: Gap, side: int, fold: Array) -> bool:
    """Say whether a side ends abruptly towards the other, and not in one fold's model alone."""
    chosen = gap.side == side
    towards_other = gap.values if side == 0 else -gap.values
    beyond = np.count_nonzero(towards_other > towards_other[chosen].max(initial=-np.inf))
    if not chosen.any() or beyond < max(EDGE_ROWS, SHARE_BEYOND * len(chosen)):
        return False
    # Leaving out the rows beyond the side's far end leaves only the near one to be abrupt.
    near = towards_other >= towards_other[chosen].min()
    if not _ends_abruptly(towards_other[near], chosen[near]):
        return False
    last = fold[chosen][towards_other[chosen].argsort()[-LAST_ROWS:]]
    return bool(np.bincount(last).max() <= MOST_OF_ONE_FOLD)


def _gaps(
    by_arm: Array, arm: Array, problem: AllocationProblem, covariance: Array | None = None
) -> Iterator[Gap]:
    """Yield each pair of arms' difference in `by_arm` (rows, arms): plain, net of costs, per cost.

    With a `covariance` (rows, arms, arms), differences are counted in standard errors.
    """
    for one, other in combinations(np.unique(arm), 2):
        rows = np.flatnonzero(problem.has_evidence & np.isin(arm, [one, other]))
        side = (arm[rows] == other).astype(int)
        gain = problem.offer.objective.sign * (by_arm[rows, other] - by_arm[rows, one])
        extra_cost = problem.costs[rows, other] - problem.costs[rows, one]
        unit = np.ones(len(rows))
        if covariance is not None:
            spread = covariance[rows]
            variance = spread[:, one, one] + spread[:, other, other] - 2 * spread[:, one, other]
            unit = np.sqrt(np.where(variance > 0, variance, 1))

        yield Gap(rows=rows, values=gain / unit, side=side)
        if extra_cost.any():
            yield Gap(rows=rows, values=(gain - extra_cost) / unit, side=side)
        if extra_cost.all() and covariance is None:
            yield Gap(rows=rows, values=gain / np.abs(extra_cost), side=side)
