"""Refuses to value an allocation on rows that chose it, where its value would be too high.

A `Rule` and what it allocates say themselves which rows chose them. Of any other allocation only
its values can tell.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.columns import as_labels, as_numbers, has_number_dtype
from mcf.effects import Population
from mcf.effects.cuts import SMALL_GROUP, follows_exactly, is_cut_from, is_trimmed
from mcf.effects.population import EFFECTS, OUTCOME, TREATMENT
from mcf.policy.memory import Trace
from mcf.policy.problem import AllocationProblem
from mcf.policy.provenance import marks_of, watching
from mcf.policy.reading import format_1_hashes, read_labels
from mcf.policy.rules import Rule, ScoreRule, TreeRule

AnyRule: TypeAlias = Rule | pd.Series | Callable[[pd.DataFrame], Any]

# These are conventions.
FEW_CELLS = 16  # Features with so few combinations of values allow few rules.
DECISIVE_Z = 4  # Searching noise hardly gives every leaf so many standard errors.
DISTINCT_SHARE = 0.5  # With fewer distinct values, any group of rows ends abruptly.

REMEDY = (
    "Leave the rule out, and evaluate gives the value of learning it; or pass "
    "model.evaluate(test), with rows that were held out."
)
SAME_SCORES = (
    "the same numbers would choose each row's arm and value it. Pass model.predict(), or a rule "
    "that other numbers chose."
)


def honest_arms(rule: AnyRule, problem: AllocationProblem, solved: Iterable[TreeRule]) -> Array:
    """Return each row's arm under a rule that these rows did not choose, or raise an error.

    `solved` are rules that the caller may have copied the allocation from.
    """
    if isinstance(rule, Rule):
        _check_rule(rule, problem)
        return problem.offer.arms.read(read_labels(rule.allocate, problem))

    with watching() as traces:
        labels = read_labels(rule, problem)
    traces += marks_of(rule if isinstance(rule, pd.Series) else labels)
    arm = problem.offer.arms.read(labels)
    if _recognised(traces, problem):
        raise _chosen_here("This allocation comes from a rule that")
    if not traces and any(_is_copy(arm, earlier, problem) for earlier in solved):
        raise _chosen_here("This allocation is, row by row, that of a rule that")

    if problem.population is None:
        _check_against_scores(arm, problem)
    else:
        _check_against_results(arm, problem, problem.population)
    return arm


def _chosen_here(subject: str) -> ValueError:
    return ValueError(
        f"{subject} was chosen on these very rows, or some of them, so its value here would be "
        f"too high. {REMEDY}"
    )


def _check_rule(rule: Rule, problem: AllocationProblem) -> None:
    """Refuse a rule that knows these rows, or that reads the scores which are to value it."""
    if isinstance(rule, ScoreRule) and rule.outcome is None and problem.population is None:
        raise ValueError(f"A rule by best score cannot be valued on its scores: {SAME_SCORES}")
    hashes = np.array(rule.row_hashes, np.uint64)
    has_hashed_row = len(hashes) > 0 and np.isin(hashes, format_1_hashes(problem)).any()
    if has_hashed_row or _recognised(rule.learnt_on, problem):
        raise _chosen_here("This rule")


def _recognised(traces: list[Trace], problem: AllocationProblem) -> bool:
    return any(trace.recognises(problem.evidence) for trace in traces)


def _is_copy(arm: Array, rule: TreeRule, problem: AllocationProblem) -> bool:
    """Say whether an allocation equals that of a tree from these rows, and hardly by coincidence.

    A rule that was fixed in advance may well equal the tree if there are few rules to choose from,
    or if the tree is plainly right. Choosing it has then added little to its value.
    """
    if rule.arms != problem.offer.arms.labels:
        return False
    names = [rule.features[feature].name for feature in rule.tree.features_used()]
    if not set(names) <= set(problem.frame.columns) or not _recognised(rule.learnt_on, problem):
        return False
    if (rule.choose(problem.frame, warns=False) != arm).any():
        return False
    cells = np.prod([problem.frame[name].nunique(dropna=False) for name in names], dtype=float)
    if cells <= FEW_CELLS:
        return False
    reward = problem.reward
    return not all(_is_decisive(reward[rows], arm[rows]) for rows in rule.leaves(problem.frame))


def _is_decisive(reward: Array, arm: Array) -> bool:
    """Say whether a leaf's arm clearly beats every other, given its rows' rewards (rows, arms)."""
    lead = reward[np.arange(len(arm)), arm, None] - reward
    noise = np.sqrt(len(arm)) * lead.std(axis=0) if len(arm) else 0
    return bool((lead.sum(axis=0) >= DECISIVE_Z * noise).all())


def _check_against_scores(arm: Array, problem: AllocationProblem) -> None:
    """Refuse an allocation that was cut from a frame's scores, unless other columns explain it."""
    if not any(is_cut_from(values, side) for values, side in _gaps(problem.scores, arm, problem)):
        return
    others = problem.frame.drop(columns=problem.offer.arms.labels)
    ordered = np.array([has_number_dtype(column) for _, column in others.items()], bool)
    features = [
        as_numbers(column) if has_number_dtype(column) else as_labels(column)[0]
        for _, column in others.items()
    ]
    if not follows_exactly(np.array(features, float), ordered, arm):
        raise ValueError(f"This allocation follows from the scores: {SAME_SCORES}")


def _check_against_results(arm: Array, problem: AllocationProblem, population: Population) -> None:
    """Refuse an allocation that was cut from these rows' arms, outcomes or individual effects."""
    member = np.zeros(len(population.frame), int)
    member[problem.position] = arm
    everyone = np.ones(len(member), bool)
    features, ordered = population.feature_values(everyone)
    if follows_exactly(features[:, problem.position], ordered, arm):
        return

    source = population.source_of(member)
    if source == TREATMENT:
        raise ValueError(
            "This allocation follows from the arm that each row received, which a rule cannot "
            "know. Every evaluation already compares its rule with the observed allocation."
        )
    source = source or _finer_source(arm, problem, population)
    if source is not None:
        raise ValueError(
            f"This allocation follows from the {source} of the same rows, so its value here would "
            f"be biased. To allocate by effects, use gen_method='best_policy_score'. {REMEDY}"
        )


def _finer_source(arm: Array, problem: AllocationProblem, population: Population) -> str | None:
    """Name the results that decide between some two arms, alone or with a further condition."""
    assert problem.observed_outcome is not None
    rows = problem.has_evidence
    if any(_ends_abruptly(problem.observed_outcome[rows], arm[rows] == k) for k in np.unique(arm)):
        return OUTCOME
    if any(_decides(values, side) for values, side in _gaps(problem.scores, arm, problem)):
        return "scores"
    for values, side in _effect_gaps(arm, problem, population):
        if _decides(values, side) or _decides_but_for_ties(values, side):
            return EFFECTS
    return None


def _decides(values: Array, side: Array) -> bool:
    return is_cut_from(values, side) or any(_ends_abruptly(values, side == k) for k in (0, 1))


def _ends_abruptly(values: Array, chosen: Array) -> bool:
    is_continuous = len(np.unique(values)) > DISTINCT_SHARE * len(values)
    return is_continuous and is_trimmed(values, chosen)


def _decides_but_for_ties(values: Array, side: Array) -> bool:
    """Say whether the sides meet in a single value, as where a lottery fills the last places."""
    if np.bincount(side, minlength=2).min() < SMALL_GROUP or np.ptp(values) == 0:
        return False
    return bool(values[side == 0].max() == values[side == 1].min())


def _effect_gaps(
    arm: Array, problem: AllocationProblem, population: Population
) -> Iterator[tuple[Array, Array]]:
    """Yield the `_gaps` of the training rows' own effects. Held-out rows did not shape theirs."""
    if population.study.is_held_out:
        return
    outcome = population.study.outcome(problem.outcome_name)
    effects = population.predictions.effects(outcome)[problem.position]
    yield from _gaps(effects, arm, problem)
    yield from _gaps(
        effects, arm, problem, population.predictions.covariance(outcome)[problem.position]
    )


def _gaps(
    by_arm: Array, arm: Array, problem: AllocationProblem, covariance: Array | None = None
) -> Iterator[tuple[Array, Array]]:
    """Yield what may decide between each pair of arms, and which of the two each of its rows got.

    That is the difference in `by_arm` (rows, arms): as it is, net of costs, or per unit of cost.
    With a `covariance` (rows, arms, arms), it is counted in standard errors.
    """
    for one, other in combinations(np.unique(arm), 2):
        rows = problem.has_evidence & np.isin(arm, [one, other])
        side = (arm[rows] == other).astype(int)
        gap = problem.offer.objective.sign * (by_arm[rows, other] - by_arm[rows, one])
        extra_cost = problem.costs[rows, other] - problem.costs[rows, one]
        unit = np.ones(len(gap))
        if covariance is not None:
            spread = covariance[rows]
            variance = spread[:, one, one] + spread[:, other, other] - 2 * spread[:, one, other]
            unit = np.sqrt(np.where(variance > 0, variance, 1))

        yield gap / unit, side
        if extra_cost.any():
            yield (gap - extra_cost) / unit, side
        if extra_cost.all() and covariance is None:
            yield gap / extra_cost, side
