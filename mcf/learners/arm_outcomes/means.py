"""Additive models of each arm's mean outcome. Their predictions are (rows, arms)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from mcf.checking import Expected, expect, expect_floats
from mcf.data import Array, Rows, Sample, standardise
from mcf.disclosure import Pooling
from mcf.learners.additive import (
    GAMMA,
    LOGISTIC,
    POISSON,
    STRICT,
    AdditiveModel,
    Family,
    Problem,
    effect_loadings,
    fit_additive,
)
from mcf.learners.folds import FoldModel
from mcf.state import Saved, State

LEAST_ZEROS = 0.05  # with a smaller share, an amount's zeros get no model of their own
LEAST_ONES = 0.05  # an outcome counts something if this share of its positive values is the least
LARGEST_LOGARITHM = 30


@dataclass(frozen=True, kw_only=True)
class LinkedMean(Saved, kind="linked_mean"):
    """link(E[target | x, arm]) = loadings[arm] × the additive model's functions."""

    model: AdditiveModel
    loadings: Array  # (arms, the model's roles)
    logistic: bool  # else the link is the logarithm

    @classmethod
    def fit(cls, sample: Sample, target: Array, family: Family) -> Self:
        centred = np.eye(sample.arms)[:, 1:] - sample.shares[1:]
        model = fit_additive(Problem(sample, target, family, treated=centred[sample.arm]))
        loadings = np.column_stack([np.ones(sample.arms), centred @ effect_loadings(sample.arms)])
        return cls(model=model, loadings=loadings, logistic=family is LOGISTIC)

    def predict(self, rows: Rows) -> Array:
        link = np.einsum("ir,kr->ik", self.model.predict(rows.codes), self.loadings)
        return expit(link) if self.logistic else np.exp(link.clip(max=LARGEST_LOGARITHM))

    def check(self, expected: Expected) -> None:
        self.model.check(expected)
        expect_floats(self.loadings, expected.terms, self.model.roles)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, model=self.model.pooled(pooling))

    def state(self) -> State:
        return {"model": self.model, "loadings": self.loadings, "logistic": self.logistic}


@dataclass(frozen=True, kw_only=True)
class ScaledMeans(FoldModel, kind="scaled_means"):
    """The mean is floor + unit × the product of the factors.

    An event has a logistic factor, and a count or a positive amount a log-linear one. An amount
    with many zeros has both: the chance of any, times the mean of those who have some.
    """

    factors: list[LinkedMean]
    floor: float
    unit: float

    @classmethod
    def fit(cls, sample: Sample, outcome: Array) -> Self:
        """The outcome has two values, or else all its values have the same sign."""
        values = np.unique(outcome)
        if len(values) == 2:
            chance = LinkedMean.fit(sample, (outcome == values[1]).astype(float), LOGISTIC)
            return cls(factors=[chance], floor=float(values[0]), unit=float(np.ptp(values)))

        some = outcome != 0
        unit = float(np.average(outcome[some], weights=sample.weight[some]))
        amount = outcome / unit
        is_count = np.mean(amount[some] == amount[some].min()) >= LEAST_ONES
        if is_count:
            factors = [LinkedMean.fit(sample, amount, POISSON)]
        elif np.mean(~some) < LEAST_ZEROS:
            factors = [LinkedMean.fit(sample, amount, GAMMA)]
        else:
            chance = LinkedMean.fit(sample, some.astype(float), LOGISTIC)
            factors = [chance, LinkedMean.fit(sample.take(some), amount[some], GAMMA)]
        return cls(factors=factors, floor=0.0, unit=unit)

    def predict(self, rows: Rows, guess: Array | None = None) -> Array:
        return self.floor + self.unit * np.prod([f.predict(rows) for f in self.factors], axis=0)

    def check(self, expected: Expected) -> None:
        expect(len(self.factors) > 0 and np.isfinite([self.floor, self.unit]), "a mean's factors")
        for factor in self.factors:
            factor.check(expected)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, factors=[factor.pooled(pooling) for factor in self.factors])

    def state(self) -> State:
        return {"factors": self.factors, "floor": self.floor, "unit": self.unit}


@dataclass(frozen=True, kw_only=True)
class SeparateMeans(FoldModel, kind="separate_means"):
    """Each arm's mean is centre + scale × a model of that arm's rows alone."""

    models: list[AdditiveModel]
    centres: Array  # (arms,)
    scales: Array  # (arms,)

    @classmethod
    def fit(cls, sample: Sample, outcome: Array) -> Self:
        models = []
        centres, scales = np.zeros((2, sample.arms))
        for arm, own in enumerate(sample.indicators.T):
            centres[arm], scales[arm] = standardise(outcome[own], sample.weight[own])
            target = (outcome[own] - centres[arm]) / scales[arm]
            models.append(fit_additive(Problem(sample.take(own), target, level=STRICT)))
        return cls(models=models, centres=centres, scales=scales)

    def predict(self, rows: Rows, guess: Array | None = None) -> Array:
        return self.centres + self.scales * np.hstack([m.predict(rows.codes) for m in self.models])

    def check(self, expected: Expected) -> None:
        expect([model.roles for model in self.models] == [1] * expected.terms, "a model an arm")
        expect_floats(self.centres, expected.terms)
        expect_floats(self.scales, expected.terms)
        for model in self.models:
            model.check(expected)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, models=[model.pooled(pooling) for model in self.models])

    def state(self) -> State:
        return {"models": self.models, "centres": self.centres, "scales": self.scales}
