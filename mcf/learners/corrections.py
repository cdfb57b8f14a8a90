"""Learners that correct the level which a stack's first member predicts."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.checking import Expected, expect, expect_floats
from mcf.data import Array, Rows
from mcf.disclosure import Pooling
from mcf.learners.folds import Fold, FoldLearner, FoldModel, Trial
from mcf.learners.learner import Interaction, Part, Prior
from mcf.learners.moments import Moments
from mcf.state import State

# A trial trains on this many times √n rows, within these limits. They are limits on cost.
TRIAL_ROWS_A_ROOT = 50
FEWEST_TRIAL_ROWS = 3200
MOST_TRIAL_ROWS = 20_000


def change(mean: float, precision: float) -> Part:
    """The part of a correction, with this prior for its weight."""
    return Part(prior=Prior(mean, precision), rival=Prior(0), corrects=True)


class Correction(FoldLearner):
    """Its prediction is a change to the first member's, so a weight of zero leaves that as it is.

    Some learn what the first member leaves. Others learn the level anew, and give the difference.
    """

    part = change(mean=0, precision=2)

    def trial(self, fold: Fold) -> Trial | None:
        return Trial(learner=self, model=self.fit(subsample(fold)))


@dataclass(frozen=True)
class Unjudged(Correction):
    """A correction that stays, however little its trial gains."""

    learner: Correction

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.learner.name)

    def trial(self, fold: Fold) -> Trial | None:
        trial = self.learner.trial(fold)
        return None if trial is None else trial._replace(model=None)

    def fit(self, fold: Fold) -> FoldModel:
        return self.learner.fit(fold)


def subsample(fold: Fold, share: float = 1) -> Fold:
    """The fold with only as many training rows as a trial needs, or a `share` of those."""
    rows = share * TRIAL_ROWS_A_ROOT * math.sqrt(len(fold.trains))
    return fold.thinned(int(np.clip(rows, FEWEST_TRIAL_ROWS, MOST_TRIAL_ROWS)))


@dataclass(frozen=True)
class Anew(FoldModel, kind="anew"):
    """Makes a model of the whole function a change to the first member's."""

    model: FoldModel

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        assert guess is not None
        return self.model.predict(rows, None) - guess

    def basis(self, rows: Rows) -> Array | None:
        return self.model.basis(rows)

    def interactions(self, rows: Rows) -> list[Interaction]:
        return self.model.interactions(rows)

    def check(self, expected: Expected) -> None:
        expect(expected.has_guess, "a function to correct")
        self.model.check(replace(expected, has_guess=False))

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, model=self.model.pooled(pooling))

    def state(self) -> State:
        return {"model": self.model}


@dataclass(frozen=True)
class Flat(FoldModel, kind="flat"):
    """A function that is the same for every row."""

    constant: Array  # (terms,)

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        return np.tile(self.constant, (len(rows), 1))

    def check(self, expected: Expected) -> None:
        expect_floats(self.constant, expected.terms)

    def pooled(self, pooling: Pooling) -> Self:
        return self

    def state(self) -> State:
        return {"constant": self.constant}


class Constant(FoldLearner):
    """A first member that ignores the features, after which a correction learns on its own."""

    name = "constant"

    def fit(self, fold: Fold) -> FoldModel:
        moments: Moments = fold.moments
        if not moments.logistic:
            return Flat(moments.best_constant(moments.y))
        share = np.average(moments.y, weights=moments.weight)
        return Flat(np.log([share / (1 - share)]))
