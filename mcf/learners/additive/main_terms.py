"""Proposes terms in one feature: lines, curves, steps, levels, and curves in the model's index."""

from collections.abc import Iterator

import numpy as np

from mcf.data import Array
from mcf.learners.additive.search import FeatureTests, RoleScores, TermSearch
from mcf.learners.additive.shapes import Shape, Term, as_columns
from mcf.learners.additive.tuning import TUNING, Standard


def main_terms(search: TermSearch, scores: RoleScores, curves: bool) -> Iterator[Term]:
    """Yield the terms that one role's scores call for. Curves and steps need `curves`.

    The strongest features come first, as the model may not have room for all.
    """
    tests = search.test_features(scores.score, scores.variance)
    line_threshold, _ = _thresholds(search, scores.standard)
    best = np.max([tests.line, tests.bend, tests.single_level, tests.all_levels], axis=0)
    for feature in np.argsort(-best[: search.real_features], kind="stable").tolist():
        if best[feature] <= line_threshold:
            break
        yield from _terms_of(feature, search, scores, tests, curves)
    yield from _link_curves(search, scores, tests)
    yield from _faint_lines(search, scores, tests)


def hints(search: TermSearch, scores: RoleScores) -> Array:
    """Say of each feature whether it passes a test that about a third of idle ones would."""
    tests = search.test_features(scores.score, scores.variance)
    return (
        (tests.line > TUNING.hint_line)
        | (tests.bend > TUNING.hint_bend)
        | (tests.single_level > TUNING.hint_single_level)
        | (tests.all_levels > TUNING.hint_all_levels)
    )


def _thresholds(search: TermSearch, standard: Standard) -> tuple[float, float]:
    """Return what the test of a line must pass, and what that of a searched shape must."""
    for_many_features = standard.per_log_feature * search.log_features
    return standard.line + for_many_features, standard.bend + for_many_features


def _terms_of(
    feature: int, search: TermSearch, scores: RoleScores, tests: FeatureTests, curves: bool
) -> Iterator[Term]:
    """Yield each of a feature's terms whose test passes. They compete in the Newton step."""
    standard = scores.standard
    line_threshold, bend_threshold = _thresholds(search, standard)
    line = tests.line[feature]
    bend = tests.bend[feature]

    def term(shapes: list[Shape], caution: float) -> Term:
        caution *= tests.design_effect[feature]
        return Term(role=scores.role, columns=as_columns(shapes), caution=caution)

    bends = curves and bend > bend_threshold
    if line > line_threshold or bends:
        yield term([Shape(feature, "line")], standard.caution)
    if bends:
        yield term(_curve(search, feature, bend), standard.caution)

    has_few_levels = search.grid.size[feature] <= TUNING.dense_codes
    if has_few_levels and tests.all_levels[feature] > line_threshold:
        yield term(search.tables.levels(feature), standard.caution)

    if search.grid.ordered[feature]:
        # Its only level is being missing, so there was no search.
        if tests.single_level[feature] > line_threshold:
            yield term([tests.best_level(feature)], standard.caution)
    elif tests.single_level[feature] > bend_threshold:
        yield term([tests.best_level(feature)], standard.searched_caution)

    # A step explains some of the line too, so the line's test counts towards it.
    step = bend + min(line, TUNING.step_line_credit)
    if curves and bend > TUNING.step_bend and step > bend_threshold:
        yield term([tests.best_ramp(feature)], standard.searched_caution)


def _curve(search: TermSearch, feature: int, bend: float) -> list[Shape]:
    """Return the ramps of a curve. The stronger its test, the finer its knots."""
    count = TUNING.ramp_scale * bend**TUNING.ramp_power
    return search.tables.ramps(feature, int(np.clip(count, TUNING.fewest_ramps, TUNING.most_ramps)))


def _link_curves(search: TermSearch, scores: RoleScores, tests: FeatureTests) -> Iterator[Term]:
    """Yield curves in the first pass's predictions, with which the model learns its own link.

    They are bent, because the features' own lines already give the line in such an index.
    """
    _, bend_threshold = _thresholds(search, scores.standard)
    for index in range(search.real_features, len(search.grid)):
        if tests.bend[index] > bend_threshold:
            ramps = _curve(search, index, tests.bend[index])
            yield Term(
                role=scores.role,
                columns=as_columns([ramp._replace(form="bent") for ramp in ramps]),
                caution=scores.standard.caution * tests.design_effect[index],
            )


def _faint_lines(search: TermSearch, scores: RoleScores, tests: FeatureTests) -> Iterator[Term]:
    """Yield one ridge term for all lines, where many matter but are too faint to enter alone."""
    features = np.flatnonzero(tests.line[: search.real_features] > 0)
    if not TUNING.fewest_faint_lines <= len(features) <= TUNING.most_faint_lines:
        return
    excess = np.minimum(tests.line[features], TUNING.faint_cap).mean() - TUNING.faint_null_mean
    standard_error = np.sqrt(TUNING.faint_null_variance / len(features))
    if excess > TUNING.faint_z * standard_error:
        yield Term(
            role=scores.role,
            columns=as_columns([Shape(feature, "line") for feature in features.tolist()]),
            caution=TUNING.faint_caution * tests.design_effect[features].mean(),
        )
