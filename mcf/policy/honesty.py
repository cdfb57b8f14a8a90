"""Refuses to value an allocation on rows that chose it, where its value would be too high.

A `Rule` and what it allocates say themselves which rows chose them. Of any other allocation only
its values can tell.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.effects.population import TREATMENT
from mcf.policy.memory import Trace
from mcf.policy.problem import AllocationProblem
from mcf.policy.provenance import marks_of, watching
from mcf.policy.reading import format_1_hashes, read_labels
from mcf.policy.rules import Rule, ScoreRule, TreeRule
from mcf.policy.sources import follows_given_scores, source_in_results

type AnyRule = Rule | pd.Series | Callable[[pd.DataFrame], Any]

# These are conventions.
FEW_CELLS = 16  # Features with so few combinations of values allow few rules.
DECISIVE_Z = 4  # Searching noise hardly gives every leaf so many standard errors.

REMEDY = (
    "Leave the rule out, and evaluate gives the value of learning it; or pass "
    "model.evaluate(test), with rows that were held out."
)
SAME_SCORES = (
    "the same numbers would choose each row's arm and value it. Pass model.predict(), or a rule "
    "that other numbers chose."
)


def honest_arms(rule: AnyRule, problem: AllocationProblem, solved: Sequence[TreeRule]) -> Array:
    """Return each row's arm under a rule that these rows did not choose, or raise an error.

    `solved` are rules that the caller may have copied the allocation from.
    """
    if isinstance(rule, Rule):
        _check_rule(rule, problem)
        arm = problem.offer.arms.read(read_labels(rule.allocate, problem))
        if _reads_scores(rule):  # It cannot know which rows shaped them.
            _check_values(arm, problem)
        return arm

    with watching() as traces:
        labels = read_labels(rule, problem)
    traces += marks_of(rule if isinstance(rule, pd.Series) else labels)
    # The rule that left these marks, if it is at hand, also notices a small overlap.
    traces += [trace for tree in solved for trace in tree.learnt_on if trace in traces]
    arm = problem.offer.arms.read(labels)
    if _recognised(traces, problem):
        raise _chosen_here("This allocation comes from a rule that")
    if not traces and any(_is_copy(arm, earlier, problem) for earlier in solved):
        raise _chosen_here("This allocation is, row by row, that of a rule that")

    _check_values(arm, problem)
    return arm


def _check_values(arm: Array, problem: AllocationProblem) -> None:
    """Refuse an allocation that was cut from these rows' arms, outcomes, scores or effects."""
    if problem.population is None:
        if follows_given_scores(arm, problem):
            raise ValueError(f"This allocation follows from the scores: {SAME_SCORES}")
        return
    source = source_in_results(arm, problem, problem.population)
    if source == TREATMENT:
        raise ValueError(
            "This allocation follows from the arm that each row received, which a rule cannot "
            "know. Every evaluation already compares its rule with the observed allocation."
        )
    if source is not None:
        raise ValueError(
            f"This allocation follows from the {source} of the same rows, so its value here would "
            f"be biased. To allocate by effects, use gen_method='best_policy_score'. {REMEDY}"
        )


def _chosen_here(subject: str) -> ValueError:
    return ValueError(
        f"{subject} was chosen on these very rows, or some of them, so its value here would be "
        f"too high. {REMEDY}"
    )


def _check_rule(rule: Rule, problem: AllocationProblem) -> None:
    """Refuse a rule that knows these rows, or that reads the scores which are to value it."""
    if _reads_scores(rule) and problem.population is None:
        raise ValueError(f"A rule by best score cannot be valued on its scores: {SAME_SCORES}")
    hashes = np.array(rule.row_hashes, np.uint64)
    has_hashed_row = len(hashes) > 0 and np.isin(hashes, format_1_hashes(problem)).any()
    if has_hashed_row or _recognised(rule.learnt_on, problem):
        raise _chosen_here("This rule")


def _reads_scores(rule: Rule) -> bool:
    return isinstance(rule, ScoreRule) and rule.outcome is None


def _recognised(traces: list[Trace], problem: AllocationProblem) -> bool:
    return any(trace.recognises(problem.evidence) for trace in traces)


def _is_copy(arm: Array, rule: TreeRule, problem: AllocationProblem) -> bool:
    """Say whether an allocation equals that of a tree from these rows, and hardly by coincidence.

    A rule that was fixed in advance may well equal the tree if there are few rules to choose from,
    or if the tree is plainly right. Choosing it has then added little to its value.
    """
    if rule.arms != problem.offer.arms.labels:
        return False
    names = rule.columns
    if not names <= set(problem.frame.columns) or not _recognised(rule.learnt_on, problem):
        return False
    if (rule.arms_in(problem) != arm).any():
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
