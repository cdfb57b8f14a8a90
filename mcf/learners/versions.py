"""Each version's share of its programme, given the features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from mcf.checking import ANY, Expected, expect, expect_floats, expect_indices
from mcf.data import Array, Rows
from mcf.disclosure import Pooling
from mcf.learners.additive import AdditiveModel, Problem, fit_additive
from mcf.learners.additive.problem import LOGISTIC
from mcf.learners.folds import Fold, FoldLearner, FoldModel
from mcf.learners.moments import proper
from mcf.state import State

FEWEST_TO_MODEL = 30  # rows in a version and outside it; a thinner one has one share for all rows


@dataclass(frozen=True, kw_only=True)
class VersionShares(FoldModel, kind="version_shares"):
    """A logistic model of each version against the rest of its programme, normalised."""

    programme: Array  # (versions,)
    shares: Array  # (versions,) of the programme, among all rows
    models: list[AdditiveModel | None]

    def predict(self, rows: Rows, guess: Array | None = None) -> Array:
        probability = np.tile(self.shares, (len(rows), 1))
        for version, model in enumerate(self.models):
            if model is not None:
                probability[:, version] = expit(model.predict(rows.codes)[:, 0])
        for own in (self.programme == each for each in np.unique(self.programme)):
            probability[:, own] = proper(probability[:, own], self.shares[own])
        return probability

    def check(self, expected: Expected) -> None:
        expect_indices(self.programme, ANY, below=expected.arms)
        expect_floats(self.shares, expected.terms)
        expect(len(self.programme) == len(self.models) == expected.terms, "each version's model")
        expect(self.shares > 0, "rows in every version")
        for model in filter(None, self.models):
            model.check(expected)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, models=[each and each.pooled(pooling) for each in self.models])

    def state(self) -> State:
        return {"programme": self.programme, "shares": self.shares, "models": self.models}


@dataclass(frozen=True)
class WithinProgrammes(FoldLearner):
    """Its lesson's y says which version each row got, and the sample's arms are the programmes."""

    programme: Array  # (versions,)
    name = "additive model"

    def fit(self, fold: Fold) -> FoldModel:
        # A test set may lack a version.
        overall = np.maximum(fold.shares, 1 / len(fold.everyone) ** 2)
        models: list[AdditiveModel | None] = [None] * len(self.programme)
        for arm in np.unique(self.programme):
            inside = fold.sample.arm == arm
            sample = fold.sample.take(inside)
            for version in np.flatnonzero(self.programme == arm):
                got = fold.moments.y[inside, version]
                if min(got.sum(), len(got) - got.sum()) >= FEWEST_TO_MODEL:
                    problem = Problem(sample, got.astype(float), LOGISTIC)
                    models[version] = fit_additive(problem, products=False)
        shares = overall / np.bincount(self.programme, overall)[self.programme]
        return VersionShares(programme=self.programme, shares=shares, models=models)
