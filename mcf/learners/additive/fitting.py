"""Fits the additive model: propose terms, take a Newton step with learnt priors, and repeat."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import chain, product

import numpy as np

from mcf.data import Array, Index
from mcf.learners.additive.basis import Basis
from mcf.learners.additive.evidence import maximise_evidence
from mcf.learners.additive.levels import LevelEffects
from mcf.learners.additive.model import AdditiveModel
from mcf.learners.additive.problem import GAUSSIAN, Problem
from mcf.learners.additive.products import hidden_products, product_terms, retuned_terms
from mcf.learners.additive.search import DENSE_LEVELS, STRICT, Evidence, Search
from mcf.learners.additive.shapes import Column, Shape, Term

ROUNDS = 7
NEWTON_STEPS = 8
LARGEST_STEP = 30  # on the scale of the link, whose exponential must not overflow
MAX_COLUMNS = 400
TREND_SPREAD = 0.15  # the prior standard deviation of a trend, beside a noise of one
RANGE_ROWS = 20_000
# A step that moves the fit by less than this χ² ends the search, or the Newton iteration.
PROGRESS, SETTLED = 5.0, 2.0


def fit_additive(problem: Problem, products: bool = True) -> AdditiveModel:
    fit, sample = _Fit(problem), problem.sample
    fit.add(fit.main_terms(lines_only=True))
    fit.settle(3)
    first_pass = fit.model()
    # The first pass's predictions become features, which lets the model learn its own link.
    predictions = first_pass.predict(sample.codes)
    index, grid = Index.of(predictions), sample.grid.with_indices(fit.roles)
    fit.search = Search(index.append(sample.codes, predictions), grid, sample.cluster, fit.roles)
    for round_ in range(ROUNDS):
        proposals = [fit.main_terms(lines_only=False)]
        if products:
            proposals.append(product_terms(fit.search, fit.evidence, fit.terms))
        for evidence, z in zip(fit.evidence, fit.multipliers, strict=True):
            proposals.append(retuned_terms(fit.search, evidence, fit.information * z**2, fit.terms))
        if products and round_ == 0:
            proposals += [hidden_products(fit.search, evidence) for evidence in fit.evidence]
        if not fit.add(chain(*proposals)):
            break
        fit.step()
        if fit.movement < PROGRESS and round_ > 0:
            break
        if fit.movement > len(sample) / 20:  # less noise may now show more
            fit.search.barren.clear()
    fit.settle(NEWTON_STEPS)
    model = fit.model()
    if (model.basis.feature < len(sample.grid)).all():
        return model
    return replace(model, first_pass=first_pass, index=index)


def fit_trend(problem: Problem) -> AdditiveModel:
    """Every feature's line, or its levels, under one fixed and cautious prior."""
    fit, grid = _Fit(problem), problem.sample.grid
    shapes = [Shape(f, "line") for f in np.flatnonzero(grid.ordered).tolist()]
    for f in np.flatnonzero(~grid.ordered & (grid.size <= DENSE_LEVELS)).tolist():
        shapes += fit.search.shapes.levels(f)
    if columns := tuple((shape,) for shape in shapes[: MAX_COLUMNS // fit.roles]):
        precision, start = len(grid) / TREND_SPREAD**2, np.zeros(len(columns))
        fit.terms += [Term(role, columns, 0, precision, 0, start) for role in range(fit.roles)]
    fit.step()
    return fit.model()


def promising_features(problem: Problem) -> Array:
    """Whether each feature is in the fitted model, or shows the faintest sign that it should be."""
    fit, model = _Fit(problem), fit_additive(problem)
    promising = np.any([fit.search.hints(role) for role in fit.evidence], axis=0)
    return promising | np.isin(np.arange(len(promising)), model.features)


class _Fit:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.family = problem, problem.family
        sample, grid, rows = problem.sample, problem.sample.grid, len(problem.target)
        # Scaled to Kish's effective sample size, so that the evidence is not overstated.
        self.weight = sample.weight * sample.weight.sum() / (sample.weight @ sample.weight)
        levels = [problem.level] if problem.level else []
        self.multipliers = np.vstack([np.ones((len(levels), rows)), problem.multipliers.T])
        self.standards = levels + [STRICT] * problem.multipliers.shape[1]
        self.roles = len(self.standards)
        self.search = Search(sample.codes, grid, sample.cluster)
        self.terms = [Term(role, ((),), 0, 1e-3, 0, np.zeros(1)) for role in range(self.roles)]
        self.tried: set[tuple[int, tuple[Column, ...]]] = set()
        many_levels = np.flatnonzero(~grid.ordered & (grid.size > DENSE_LEVELS)).tolist()
        pairs, width = product(many_levels, range(self.roles)), self.search.shapes.width
        self.level_effects = [LevelEffects(role, feature, width) for feature, role in pairs]
        self.offset, self.freedom, self.movement = np.zeros(rows), 0.0, np.inf
        start = self.family.start(np.average(problem.target, weights=self.weight)) * len(levels)
        self.terms[0].coefficients = np.array([start])
        self.covariance = np.zeros((self.roles, self.roles))
        self._move_to(np.full(rows, start))
        if problem.treated is not None:
            self.step()

    def _move_to(self, link: Array) -> None:
        gradient, curvature = self.family.derivatives(self.problem.target, link)
        dispersion = 1.0
        if not self.family.known_dispersion:
            mean_square = self.weight @ gradient**2 / self.weight.sum()
            dispersion = mean_square / max(1 - self.freedom / len(link), 0.1) + 1e-8
        self.link = link
        self.score = self.weight * gradient / dispersion
        self.information = self.weight * curvature / dispersion
        vars(self).pop("evidence", None)

    @cached_property
    def evidence(self) -> list[Evidence]:
        # Half from the model and half from the residuals: safe with outliers and empty cells.
        variance = (self.score**2 + self.information * self.weight) / 2
        by_role = enumerate(zip(self.standards, self.multipliers, strict=True))
        return [Evidence(r, needs, self.score * z, variance * z**2) for r, (needs, z) in by_role]

    def main_terms(self, lines_only: bool) -> Iterable[Term]:
        return chain(*(self.search.main_terms(role, lines_only) for role in self.evidence))

    def add(self, proposals: Iterable[Term]) -> bool:
        """Add the proposals that are new and for which there is room; say if there were any."""
        room = min(MAX_COLUMNS, len(self.link) // 4) - sum(len(t.columns) for t in self.terms)
        added = []
        for term in proposals:
            if (term.role, term.columns) not in self.tried and 0 < len(term.columns) <= room:
                self.tried.add((term.role, term.columns))
                room -= len(term.columns)
                added.append(replace(term, coefficients=np.zeros(len(term.columns))))
        self.terms += added
        if added:
            self.movement = np.inf
        return bool(added)

    def settle(self, most: int) -> None:
        """Take Newton steps until they stop moving. For least squares one is exact."""
        exact = self.family is GAUSSIAN and not self.level_effects
        for _ in range(most):
            if self.movement < (np.inf if exact else SETTLED):
                break
            self.step()

    def step(self) -> None:
        before = self.link
        self._update_level_effects()
        basis, old = self.search.shapes.basis(self.terms), self._coefficients()
        gram, gradient = self._normal_equations(basis)
        sizes = [len(term.columns) for term in self.terms]
        group = np.repeat(np.arange(len(sizes)), sizes)
        precision, caution = np.transpose([(term.precision, term.caution) for term in self.terms])
        posterior = maximise_evidence(gram, gradient + gram @ old, group, precision, caution)
        functions = basis.combine(self.search.codes, posterior.coefficients)
        change = np.einsum("ir,ri->i", functions, self.multipliers) + self.offset - self.link
        length = self._step_length(change)
        new = old + length * (posterior.coefficients - old)
        strength = np.bincount(group, new**2 / (posterior.covariance.diagonal() + 1e-100))
        for g, (term, end) in enumerate(zip(self.terms, np.cumsum(sizes), strict=True)):
            term.coefficients = new[end - sizes[g] : end]
            idle = np.isinf(posterior.precision[g])
            term.precision = np.nan if idle else posterior.precision[g]
            term.strength = 0 if idle else strength[g]
        stays = np.isfinite(posterior.precision) | (length < 1)
        self.terms = [term for term, stay in zip(self.terms, stays, strict=True) if stay]
        self.covariance = posterior.covariance[stays[group]][:, stays[group]]
        self.freedom = posterior.freedom
        self._move_to(self.link + length * change)
        self.movement = self.information @ (self.link - before) ** 2

    def _update_level_effects(self) -> None:
        largest_step = np.inf if self.family is GAUSSIAN else 1.5
        for effects in self.level_effects:
            z = self.multipliers[effects.role]
            discount = self.search.design_effect(self.score * z)[effects.feature]
            score, information = self.score * z / discount, self.information * z**2 / discount
            change = z * effects.update(self.search.codes, score, information, largest_step)
            self.offset = self.offset + change
            self._move_to(self.link + change)

    def _normal_equations(self, basis: Basis) -> tuple[Array, Array]:
        root = np.sqrt(self.information)
        residual = (self.score / root).astype(np.float32)
        gram, gradient = np.zeros((len(basis.role),) * 2), np.zeros(len(basis.role))
        for rows, design in basis.blocks(self.search.codes, self.multipliers * root):
            gram += design @ design.T
            gradient += design @ residual[rows]
        return gram, gradient

    def _step_length(self, change: Array) -> float:
        """Halve a Newton step that overshoots. Dropping idle terms may cost a little fit."""
        if self.family is GAUSSIAN:
            return 1.0

        def loss(length: float) -> float:
            return self.weight @ self.family.loss(self.problem.target, self.link + length * change)

        length, largest, allowed = 1.0, np.abs(change).max(), loss(0) + 2 * len(self.terms)
        while length > 0.01 and not (largest * length < LARGEST_STEP and loss(length) <= allowed):
            length /= 2
        return length

    def _coefficients(self) -> Array:
        return np.concatenate([term.coefficients for term in self.terms])

    def model(self) -> AdditiveModel:
        basis = self.search.shapes.basis(self.terms)
        unbounded = np.repeat([[-np.inf], [np.inf]], self.roles, axis=1)
        model = AdditiveModel(self.roles, basis, self._coefficients(), self.covariance, unbounded)
        for effects in self.level_effects:
            model = effects.added_to(model)
        rows = slice(None, None, 1 + len(self.link) // RANGE_ROWS)
        values = model.predict(self.search.codes[:, rows]).T
        informs = self.multipliers[:, rows] ** 2 * self.weight[rows]
        return replace(model, bounds=np.transpose([*map(_informed_range, values, informs)]))


def _informed_range(values: Array, information: Array) -> tuple[float, float]:
    """A product of shapes can run wild on a row unlike any other; this reins it in."""
    order = values.argsort()
    below = information[order].cumsum()
    tail = 1.5 * (information @ information) / below[-1]  # one and a half typical rows
    low, high = np.interp([tail, below[-1] - tail], below, values[order])
    margin = abs(high - low) / 5
    return low - margin, high + margin
