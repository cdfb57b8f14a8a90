"""Proposes interactions: products of up to three shapes.

A product is a parent, which is a shape or a pair of shapes, times a child, which is a shape of
another feature. Multiplying the rows' scores by a parent turns the tests of single shapes into
tests of all its products.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from mcf.data import Array
from mcf.learners.additive.basis import MAX_FACTORS
from mcf.learners.additive.search import FeatureTests, RoleScores, TermSearch
from mcf.learners.additive.shapes import Column, Shape, Term
from mcf.learners.additive.tuning import TUNING, Standard


def product_terms(
    search: TermSearch, scores: RoleScores, terms: list[Term], roles: int
) -> Iterator[Term]:
    """Yield products whose parents are the strongest shapes and pairs among a role's terms."""
    strength: dict[Column, float] = defaultdict(float)
    for term in terms:
        if term.role == scores.role:
            for parent in _parents(term):
                strength[parent] += term.strength
    familiar = {shape.feature for parent in strength for shape in parent}

    count = max(TUNING.fewest_parents, TUNING.parents // max(2, roles))
    for parent in sorted(strength, key=lambda parent: -strength[parent])[:count]:
        is_barren = (scores.role, parent) in search.barren
        if not is_barren and strength[parent] > TUNING.parent_strength:
            yield from _products_of(parent, search, scores, familiar)


def _parents(term: Term) -> list[Column]:
    """Return the columns that stand for a term in the search for its products."""
    first = term.columns[0]
    if len(term.columns) == 1:
        parents: list[Column] = [(shape._replace(form="centred"),) for shape in first]
        if 1 < len(first) < MAX_FACTORS:
            parents.append(first)
        return parents

    shape = first[0]
    if len(first) > 1 or shape.kind == "line" or shape.form == "bent":
        return []  # a tensor, the faint lines, or a curve in an index
    if shape.kind == "ramp":
        return [(Shape(shape.feature, "line"),)]  # for a curve
    strongest_level = np.abs(term.coefficients).argmax()
    return [term.columns[strongest_level]]


def hidden_products(search: TermSearch, scores: RoleScores) -> Iterator[Term]:
    """Yield products of two features that have no effect alone, and so are nobody's parent.

    The products of all pairs of lines are screened at once. Lines have a variance near one, so
    that of a product's score is about the sum of the rows' variances.
    """
    features = np.flatnonzero(search.grid.ordered[: search.real_features]).tolist()
    if len(features) < 2:
        return
    stride = 1 + len(features) * len(scores.score) // TUNING.screen_cells
    lines = [Shape(feature, "line") for feature in features]
    values = np.array(
        [search.tables.table(line).take(search.codes[line.feature, ::stride]) for line in lines]
    )
    pair_scores = (values * scores.score[::stride].astype(np.float32)) @ values.T
    best = np.triu(pair_scores**2, 1).max(axis=1)  # of each line, with any later one

    threshold = TUNING.hidden_per_log_feature * search.log_features
    pair_variance = scores.variance[::stride].sum()
    for position in np.argsort(-best, kind="stable")[: TUNING.hidden_parents]:
        if best[position] > threshold * pair_variance:
            yield from _products_of((lines[position],), search, scores, familiar=set())


def _products_of(
    parent: Column, search: TermSearch, scores: RoleScores, familiar: set[int]
) -> Iterator[Term]:
    """Yield a parent's best products. The `familiar` features are in the model already."""
    standard = scores.standard
    values = search.centred_values(parent, scores.variance)
    tests = search.test_features(scores.score * values, scores.variance * values**2)

    # A search over thresholds or levels gives chance more tries, and is charged for them.
    as_ramp = tests.line + tests.bend - TUNING.ramp_child_cost
    as_ordered = np.maximum(tests.line, as_ramp)
    as_level = tests.single_level - TUNING.level_child_cost
    margin = np.maximum(as_ordered, as_level) - _thresholds(search, standard, familiar)
    if len(parent) > 1:
        margin -= TUNING.third_factor_cost
    margin[[shape.feature for shape in parent]] = -np.inf
    margin[search.real_features :] = -np.inf
    if margin.max() < TUNING.barren_margin:
        search.barren.add((scores.role, parent))

    for feature in np.argsort(-margin, kind="stable")[: TUNING.children].tolist():
        if margin[feature] <= 0:
            break
        children = _children(feature, tests, is_level=as_level[feature] > as_ordered[feature])
        for columns in _spellings(search, parent, children, margin[feature]):
            caution = standard.searched_caution if len(columns) == 1 else standard.caution
            caution *= tests.design_effect[feature]
            yield Term(role=scores.role, columns=columns, caution=caution)


def _thresholds(search: TermSearch, standard: Standard, familiar: set[int]) -> Array:
    """Return what a product with each feature must pass. The few familiar ones need less."""
    for_many_features = TUNING.new_partner_per_log_feature * search.log_features
    thresholds = np.full(len(search.grid), standard.product + for_many_features)
    thresholds[list(familiar)] = standard.product + np.log(len(familiar) + 1)
    return thresholds


def _children(feature: int, tests: FeatureTests, is_level: bool) -> list[Shape]:
    """Return the shapes of a feature that a parent is multiplied by."""
    if is_level:
        return [tests.best_level(feature)]
    if tests.bend[feature] > TUNING.child_bend:
        return [Shape(feature, "line"), tests.best_ramp(feature)]
    return [Shape(feature, "line")]


def _spellings(
    search: TermSearch, parent: Column, children: list[Shape], margin: float
) -> Iterator[tuple[Column, ...]]:
    """Yield the columns of each way to write an interaction; the evidence keeps the most compact.

    Steps a and b give b alone, and ab, a(1 − b), (1 − a)b and (1 − a)(1 − b). Any one product
    spans the interaction, but only the right one needs no main effects beside it.
    """
    is_single = len(parent) == 1
    parent_sides = [(side,) for side in parent[0].sides()] if is_single else [parent]
    for child in children:
        yield ((child,),)
        for parent_side, child_side in product(parent_sides, child.sides()):
            column = tuple(sorted((*parent_side, child_side)))
            yield (column,)

    first, second = sorted((parent[0].feature, children[0].feature))
    if is_single and search.can_bend(first) and search.can_bend(second):
        # A smooth surface: every ramp of one feature times every ramp of the other.
        count = TUNING.tensor_ramps[bisect_right(TUNING.tensor_margins, margin)]
        yield tuple(product(search.tables.ramps(first, count), search.tables.ramps(second, count)))
