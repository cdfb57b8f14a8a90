"""The additive model as a learner of propensities, outcomes, effects and scores."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import expit

from mcf.checking import ANY, Expected, expect, expect_floats, expect_indices
from mcf.data import Array, Rows, Sample, standardise
from mcf.disclosure import Pooling
from mcf.learners.additive.basis import NO_FACTOR
from mcf.learners.additive.fitting import fit_additive
from mcf.learners.additive.model import AdditiveModel
from mcf.learners.additive.problem import LOGISTIC, Problem, effect_loadings
from mcf.learners.additive.tuning import STRICT, TUNING
from mcf.learners.folds import Fold, FoldLearner, FoldModel
from mcf.learners.learner import Interaction, Part, Prior, sum_by_features
from mcf.learners.moments import Moments, Prognosis, proper
from mcf.learners.projecting import project
from mcf.state import State

NAME = "additive model"


@dataclass(frozen=True, kw_only=True)
class AdditiveFunction(FoldModel, kind="additive_function"):
    """f(x) = offset + loadings × the additive model's functions."""

    model: AdditiveModel
    offset: Array  # (terms,)
    loadings: Array  # (terms, the model's roles)
    many_levels: Array = field(default_factory=lambda: np.zeros(0, int))  # such features

    def predict(self, rows: Rows, guess: Array | None = None) -> Array:
        return self.offset + project(self.model.predict(rows.codes), self.loadings.T)

    def covariance(self, rows: Rows) -> Array:
        """That of the posterior."""
        return self.loadings @ self.model.uncertainty(rows.codes) @ self.loadings.T

    def uses(self, features: Array) -> bool:
        return bool(np.isin(features, self.model.features).any())

    def basis(self, rows: Rows) -> Array:
        return TUNING.basis_scale * self.without_groups().model.columns(rows.codes)

    def interactions(self, rows: Rows) -> list[Interaction]:
        basis = self.model.basis
        of_level = basis.role == 0
        features = [tuple(basis.feature[row[row != NO_FACTOR]]) for row in basis.factors[of_level]]
        parts = self.model.columns(rows.codes).T * self.model.coefficients[of_level, None]
        return sum_by_features(features, parts)

    def without_groups(self) -> Self:
        return replace(self, model=self.model.without(self.many_levels))

    def check(self, expected: Expected) -> None:
        self.model.check(expected)
        expect_indices(self.many_levels, ANY, below=len(expected.sizes))
        expect_floats(self.offset, expected.terms)
        expect_floats(self.loadings, expected.terms, self.model.roles)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, model=self.model.pooled(pooling))

    def state(self) -> State:
        return {
            "model": self.model,
            "many_levels": self.many_levels,
            "offset": self.offset,
            "loadings": self.loadings,
        }


@dataclass(frozen=True, kw_only=True)
class AdditiveProbabilities(FoldModel, kind="additive_probabilities"):
    """A logistic model of each class against the rest, normalised."""

    against_rest: list[AdditiveModel]  # with two classes, only the second's
    shares: Array  # (classes,)

    @classmethod
    def fit(cls, sample: Sample, indicators: Array, shares: Array) -> Self:
        """From each row's class, as (rows, classes) of indicators."""
        classes = [1] if len(shares) == 2 else range(len(shares))
        problems = (Problem(sample, indicators[:, k].astype(float), LOGISTIC) for k in classes)
        return cls(against_rest=[fit_additive(problem) for problem in problems], shares=shares)

    def predict(self, rows: Rows, guess: Array | None = None) -> Array:
        logits = np.hstack([model.predict(rows.codes) for model in self.against_rest])
        if len(self.shares) == 2:
            logits = np.hstack([-logits, logits])
        return proper(expit(logits), self.shares)

    def check(self, expected: Expected) -> None:
        expect_floats(self.shares, expected.terms)
        models = 1 if expected.terms == 2 else expected.terms
        expect(
            [model.roles for model in self.against_rest] == [1] * models, "a model of each class"
        )
        for model in self.against_rest:
            model.check(expected)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, against_rest=[model.pooled(pooling) for model in self.against_rest])

    def state(self) -> State:
        return {"against_rest": self.against_rest, "shares": self.shares}


class AdditiveLogit(FoldLearner):
    """Learns the logit of a probability."""

    name = NAME

    def fit(self, fold: Fold) -> FoldModel:
        return AdditiveFunction(
            model=fit_additive(Problem(fold.sample, fold.moments.y, LOGISTIC)),
            offset=np.zeros(1),
            loadings=np.ones((1, 1)),
            many_levels=_many_levels(fold.sample),
        )


class AdditiveMean(FoldLearner):
    """Learns a plain conditional mean."""

    name = NAME

    def fit(self, fold: Fold) -> FoldModel:
        centre, scale = standardise(fold.moments.y, fold.moments.weight)
        return AdditiveFunction(
            model=fit_additive(Problem(fold.sample, (fold.moments.y - centre) / scale)),
            offset=np.array([centre]),
            loadings=np.array([[scale]]),
            many_levels=_many_levels(fold.sample),
        )


class AdditiveOutcome(FoldLearner):
    """Learns an outcome's `Prognosis`: rough constant effects, then the level and variation."""

    name = NAME

    def fit(self, fold: Fold) -> FoldModel:
        moments = fold.moments
        _, assigned, centred_arms = Prognosis.of(moments.w)
        constant = constant_effects(moments, assigned, centred_arms)
        rest = moments.y - assigned @ constant
        centre, scale = standardise(rest, moments.weight)
        model = fit_additive(Problem(fold.sample, (rest - centre) / scale, treated=centred_arms))
        function = prognosis_function(model, centre, scale, constant)
        return replace(function, many_levels=_many_levels(fold.sample))


def _many_levels(sample: Sample) -> Array:
    """The features whose levels get random effects."""
    return np.flatnonzero(~sample.grid.ordered & (sample.grid.size > TUNING.dense_codes))


def constant_effects(moments: Moments, assigned: Array, centred_arms: Array) -> Array:
    """The c that solves Cov(W̃, Y - D'c) = 0: W̃ is an instrument for D that x cannot confound."""
    weighted = centred_arms.T * moments.weight
    weighted -= np.outer(weighted.sum(axis=1), moments.weight / moments.weight.sum())
    deviation = moments.y - moments.y[0]  # so that a constant outcome gives exactly zero
    return np.linalg.lstsq(weighted @ assigned, weighted @ deviation)[0]


def prognosis_function(
    model: AdditiveModel, centre: float, scale: float, constant: Array
) -> AdditiveFunction:
    """A model of the standardised outcome as the level, constant and variation of a `Prognosis`."""
    effects = len(constant)
    loadings = np.zeros((1 + 2 * effects, model.roles))
    loadings[0, 0] = scale
    loadings[1 + effects :, 1:] = scale * effect_loadings(1 + effects)
    offset = np.concatenate([[centre], constant, np.zeros(effects)])
    return AdditiveFunction(model=model, offset=offset, loadings=loadings)


class Guide(FoldLearner):
    """Learns how effects vary. It is called the guide because half the trees build on it."""

    name = NAME
    part = Part(prior=Prior(TUNING.guide_weight, TUNING.guide_precision), rival=Prior(0))

    def fit(self, fold: Fold) -> FoldModel:
        moments = fold.moments
        sample = replace(fold.sample, weight=moments.weight)
        model = fit_additive(Problem.of_effects(sample, moments.y, moments.w))
        loadings = effect_loadings(sample.arms)
        effects = AdditiveFunction(model=model, offset=np.zeros(len(loadings)), loadings=loadings)
        # The mean goes, because a fold's own mean would run against the rows that it leaves out.
        predicted = effects.predict(fold.everyone.rows)
        mean = np.average(predicted, axis=0, weights=fold.lesson.moments.weight)
        return replace(effects, offset=-mean)


class AdditiveScores(FoldLearner):
    """Regresses standardised scores on the features, with the evidence that effects need."""

    def fit(self, fold: Fold) -> FoldModel:
        model = fit_additive(Problem(fold.sample, fold.moments.y, level=STRICT))
        return AdditiveFunction(model=model, offset=np.zeros(1), loadings=np.ones((1, 1)))
