"""Proposes interactions: products of up to three shapes. Thresholds are squared z-scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from mcf.data import Array, Grid
from mcf.learners.additive.kernels import BEND, LEVEL, LINEAR, SINGLE, scan
from mcf.learners.additive.search import Evidence, Search, best_ramp
from mcf.learners.additive.shapes import MAX_FACTORS, Column, Shape, Term

PARENTS = 10  # products are grown from this many of the strongest shapes
PAIR_SCREEN_CELLS = 2_000_000
RETUNED, RETUNED_STRENGTH = 6, 12  # at most so many sets of features, each at least so strong


def product_terms(search: Search, evidence: list[Evidence], terms: list[Term]) -> Iterator[Term]:
    """Products of a shape or pair that is in the model with a shape of another feature."""
    strength: dict[tuple[int, Column], float] = defaultdict(float)
    for term in terms:
        for parent in _parents(term):
            strength[term.role, parent] += term.strength
    ranked = sorted(strength, key=lambda key: -strength[key])
    for role, role_evidence in enumerate(evidence):
        own = [parent for r, parent in ranked if r == role]
        known = {shape.feature for parent in own for shape in parent}
        for parent in own[: max(3, 2 * PARENTS // max(2, len(evidence)))]:
            if (role, parent) not in search.barren and strength[role, parent] > 1:
                yield from _products(search, role_evidence, parent, known)


def _parents(term: Term) -> Sequence[Column]:
    first = term.columns[0]
    if len(term.columns) == 1:
        alone: list[Column] = [(shape._replace(form="centred"),) for shape in first]
        return alone + [first] * (1 < len(first) < MAX_FACTORS)
    if len(first) > 1 or first[0].kind == "line" or first[0].form == "bent":
        return []
    if first[0].kind == "ramp":
        return [(Shape(first[0].feature, "line"),)]
    return [term.columns[np.abs(term.coefficients).argmax()]]


def hidden_products(search: Search, evidence: Evidence) -> Iterator[Term]:
    """Products of two features that have no effect alone, screened on their lines."""
    features = np.flatnonzero(search.grid.ordered[: search.real_features]).tolist()
    if len(features) < 2:
        return
    rows = slice(None, None, 1 + len(features) * len(evidence.score) // PAIR_SCREEN_CELLS)
    shapes = [Shape(f, "line") for f in features]
    lines = np.array([search.shapes.table(s).take(search.codes[s.feature, rows]) for s in shapes])
    tests = np.triu(((lines * evidence.score[rows].astype(np.float32)) @ lines.T) ** 2, 1)
    best = tests.max(axis=1)
    for f in np.argsort(-best, kind="stable")[:3]:
        if best[f] > 3 * search.log_features * evidence.variance[rows].sum():
            yield from _products(search, evidence, (shapes[f],), set())


def _products(search: Search, evidence: Evidence, parent: Column, known: set) -> Iterator[Term]:
    values, standard = _centred(search, parent, evidence.variance), evidence.standard
    found, design_effect = search.scan(evidence.score * values, evidence.variance * values**2)
    found[[shape.feature for shape in parent]] = 0
    found[search.real_features :] = 0
    # Free thresholds and unfamiliar features offer chance more tries.
    line, ramp, level = found[:, LINEAR], found[:, LINEAR] + found[:, BEND], found[:, SINGLE]
    tests = np.column_stack([line, ramp - 7, level - 2])
    needed = np.full(len(found), standard.product + 2 * search.log_features)
    needed[list(known)] = standard.product + np.log(len(known) + 1)
    margin = tests.max(axis=1) - needed - 2 * (len(parent) - 1)
    if margin.max() < -2:
        search.barren.add((evidence.role, parent))
    for f in np.argsort(-margin, kind="stable")[: min(3, (margin > 0).sum())].tolist():
        if tests[f].argmax() == 2:
            children = [Shape(f, "level", int(found[f, LEVEL]))]
        else:
            children = [Shape(f, "line")] + [best_ramp(f, found[f])] * bool(found[f, BEND] > 6)
        for columns in _spellings(search, parent, children, margin[f]):
            caution = standard.searched_caution if len(columns) == 1 else standard.caution
            yield Term(evidence.role, columns, caution * design_effect[f])


def _spellings(
    search: Search, parent: Column, children: list[Shape], margin: float
) -> Iterator[tuple[Column, ...]]:
    """The ways to write an interaction; the evidence keeps the most compact."""
    heads = [(side,) for side in parent[0].sides()] if len(parent) == 1 else [parent]
    for child in children:
        yield ((child,),)
        for head, side in product(heads, child.sides()):
            yield (tuple(sorted((*head, side))),)
    pair = sorted((parent[0].feature, children[0].feature))
    if len(parent) == 1 and all(_can_bend(search.grid, f) for f in pair):
        count = 3 if margin < 15 else 4 if margin < 150 else 6
        if tensor := tuple(product(*(search.shapes.ramps(f, count) for f in pair))):
            yield tensor


def retuned_terms(
    search: Search, evidence: Evidence, information: Array, terms: list[Term]
) -> Iterator[Term]:
    """One better column for each set of features whose products or ramps do much."""
    rivals = defaultdict(list)
    for term in terms:
        column, *others = term.columns
        tunable = len(column) > 1 or (column and column[0].kind == "ramp")
        if term.role == evidence.role and tunable and not others:
            rivals[tuple(shape.feature for shape in column)].append(term)
    strength = {key: sum(np.sqrt(t.strength) for t in group) ** 2 for key, group in rivals.items()}
    for key in sorted(rivals, key=lambda key: -strength[key])[:RETUNED]:
        if strength[key] > RETUNED_STRENGTH:
            fitted = sum(search.shapes.values(t.columns[0]) * t.coefficients for t in rivals[key])
            leader = max(rivals[key], key=lambda term: term.strength)
            score = evidence.score + information * fitted
            column = _retuned(search, leader.columns[0], score, evidence.variance)
            yield Term(leader.role, (column,), leader.caution)


def _retuned(search: Search, column: Column, score: Array, variance: Array) -> Column:
    """Search each factor anew in turn, given the others."""

    def test(column: Column) -> float:
        values = _centred(search, column, variance)
        return (values @ score) ** 2 / (values**2 @ variance + 1e-12)

    shapes, grid = list(column), search.grid
    for j, f in enumerate(shape.feature for shape in column):
        if not _can_bend(grid, f):
            continue
        others = (*shapes[:j], *shapes[j + 1 :])
        values = search.shapes.values(others) if others else 1
        feature = search.codes[[f]], grid.ordered[[f]], grid.size[[f]], grid.value[[f]]
        (tests,) = scan(*feature, score * values, variance * values**2, False)
        if tests[BEND] > tests[LINEAR] + 3:
            ramp = best_ramp(f, tests)
            shapes[j] = max(ramp.sides(), key=lambda s: test((s, *others))) if others else ramp
    return tuple(shapes)


def _can_bend(grid: Grid, feature: int) -> bool:
    return grid.ordered[feature] and grid.size[feature] > 3


def _centred(search: Search, column: Column, variance: Array) -> Array:
    values = search.shapes.values(column)
    return values - values @ variance / variance.sum()
