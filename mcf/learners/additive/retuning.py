"""Proposes better thresholds for the products and ramps that are in the model.

A threshold is first chosen while other terms are still missing, so it is often a little off.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mcf.data import Array
from mcf.learners.additive.search import RoleScores, TermSearch
from mcf.learners.additive.shapes import Column, Term
from mcf.learners.additive.tuning import TUNING

TINY_VARIANCE = 1e-12  # gives a constant column a test of zero


def retuned_terms(search: TermSearch, scores: RoleScores, terms: list[Term]) -> Iterator[Term]:
    """Yield one better column for each set of features whose products or ramps do much."""
    rivals: dict[tuple[int, ...], list[Term]] = defaultdict(list)
    for term in terms:
        if term.role == scores.role and _is_tunable(term):
            features = tuple(shape.feature for shape in term.columns[0])
            rivals[features].append(term)

    strongest = sorted(rivals.values(), key=_joint_strength, reverse=True)
    for group in strongest[: TUNING.retuned_sets]:
        if _joint_strength(group) <= TUNING.retuned_strength:
            break
        # The scores as they would be without these terms, which one column is to replace.
        fitted = sum(search.tables.values(term.columns[0]) * term.coefficients for term in group)
        score = scores.score + scores.information * fitted
        leader = max(group, key=lambda term: term.strength)
        column = _retuned(search, leader.columns[0], score, scores.variance)
        yield Term(role=leader.role, columns=(column,), caution=leader.caution)


def _is_tunable(term: Term) -> bool:
    """Say whether the term is a single product or a single ramp."""
    if len(term.columns) > 1:
        return False
    column = term.columns[0]
    return len(column) > 1 or any(shape.kind == "ramp" for shape in column)


def _joint_strength(rivals: list[Term]) -> float:
    """Return the squared sum of the terms' z-scores, as they share one signal between them."""
    return sum(np.sqrt(term.strength) for term in rivals) ** 2


def _retuned(search: TermSearch, column: Column, score: Array, variance: Array) -> Column:
    """Search for each factor anew in turn, given the others."""

    def score_test(candidate: Column) -> float:
        values = search.centred_values(candidate, variance)
        return (values @ score) ** 2 / (values**2 @ variance + TINY_VARIANCE)

    shapes = list(column)
    for position, shape in enumerate(column):
        if not search.can_bend(shape.feature):
            continue
        others = (*shapes[:position], *shapes[position + 1 :])
        values = search.tables.values(others) if others else 1
        ramp = search.ramp_in_place_of_line(shape.feature, score * values, variance * values**2)
        if ramp is None:
            continue
        if others:
            ramp = max(ramp.sides(), key=lambda side: score_test((side, *others)))
        shapes[position] = ramp
    return tuple(shapes)
