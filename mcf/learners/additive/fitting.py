"""Fits the additive model: propose terms, take a Newton step with learnt priors, and repeat."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcf.data import Array, Index
from mcf.learners.additive.main_terms import hints, main_terms
from mcf.learners.additive.model import AdditiveModel
from mcf.learners.additive.newton import NewtonFit
from mcf.learners.additive.problem import Problem
from mcf.learners.additive.products import hidden_products, product_terms
from mcf.learners.additive.retuning import retuned_terms
from mcf.learners.additive.search import TermSearch
from mcf.learners.additive.shapes import Shape, Term, as_columns
from mcf.learners.additive.tuning import TUNING


def fit_additive(problem: Problem, products: bool = True) -> AdditiveModel:
    """Fit the sparse additive model, with interactions if `products`.

    A first pass has only lines and levels. Its predictions become further features, or indices,
    and a curve in one of them lets the model learn its own link.
    """
    sample = problem.sample
    fit = NewtonFit(problem)
    for scores in fit.role_scores():
        fit.add(main_terms(fit.search, scores, curves=False))
    fit.settle(TUNING.first_pass_steps)
    first_pass = fit.model()

    predictions = first_pass.predict(sample.codes)
    index = Index.of(predictions)
    fit.search = TermSearch(
        codes=index.append(sample.codes, predictions),
        grid=sample.grid.with_indices(fit.roles),
        cluster=sample.cluster,
        indices=fit.roles,
    )
    _grow(fit, products)
    fit.settle(TUNING.final_steps)

    model = fit.model()
    uses_an_index = (model.basis.feature >= len(sample.grid)).any()
    if uses_an_index:
        return replace(model, first_pass=first_pass, index=index)
    return model


def _grow(fit: NewtonFit, products: bool) -> None:
    """Add terms in rounds, until none is proposed or they hardly move the fit."""
    for round_number in range(TUNING.rounds):
        is_first_round = round_number == 0
        if not fit.add(_proposals(fit, products, is_first_round)):
            break
        fit.step()
        if fit.movement < TUNING.progress and not is_first_round:
            break
        if fit.movement > len(fit.link) / TUNING.rows_per_reopening:
            fit.search.barren.clear()  # with less noise left, their products may now show


def _proposals(fit: NewtonFit, products: bool, is_first_round: bool) -> Iterator[Term]:
    """Yield one round's proposals. If room runs out, the earlier kinds have it."""
    role_scores = fit.role_scores()
    for scores in role_scores:
        yield from main_terms(fit.search, scores, curves=True)
    if products:
        for scores in role_scores:
            yield from product_terms(fit.search, scores, fit.terms, fit.roles)
    for scores in role_scores:
        yield from retuned_terms(fit.search, scores, fit.terms)
    if products and is_first_round:
        for scores in role_scores:
            yield from hidden_products(fit.search, scores)


def fit_trend(problem: Problem) -> AdditiveModel:
    """Fit every feature's line, or its levels, under one fixed and cautious prior."""
    fit = NewtonFit(problem)
    grid = problem.sample.grid
    shapes = [Shape(feature, "line") for feature in np.flatnonzero(grid.ordered).tolist()]
    few_levels = ~grid.ordered & (grid.size <= TUNING.dense_codes)
    for feature in np.flatnonzero(few_levels).tolist():
        shapes += fit.search.tables.levels(feature)

    columns = as_columns(shapes[: TUNING.max_columns // fit.roles])
    if columns:
        for role in range(fit.roles):
            trend = Term(
                role=role,
                columns=columns,
                caution=0,
                precision=len(grid) / TUNING.trend_spread**2,  # the features share the variance
                coefficients=np.zeros(len(columns)),
            )
            fit.terms.append(trend)
    fit.step()
    return fit.model()


def promising_features(problem: Problem) -> Array:
    """Say of each feature whether the fitted model has it, or it shows the faintest sign of use."""
    features = np.arange(len(problem.sample.grid))
    promising = np.isin(features, fit_additive(problem).features)
    constants_only = NewtonFit(problem)
    for scores in constants_only.role_scores():
        promising |= hints(constants_only.search, scores)
    return promising
