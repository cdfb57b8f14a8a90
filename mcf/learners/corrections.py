"""Learners that correct the level which a stack's first member predicts."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcf.checking import Expected, expect_floats
from mcf.data import Array, Rows
from mcf.disclosure import Pooling
from mcf.learners.folds import Fold, FoldLearner, FoldModel, Trial
from mcf.learners.learner import Part, Prior
from mcf.learners.moments import Moments
from mcf.state import State

# A trial trains on this many times √n rows, within these limits. They are limits on cost.
TRIAL_ROWS_A_ROOT = 50
FEWEST_TRIAL_ROWS = 3200
MOST_TRIAL_ROWS = 20_000


class Correction(FoldLearner):
    """Its prediction is a change to the first member's, so a weight of zero leaves that as it is.

    Some learn what the first member leaves. Others learn the level anew, and give the difference.
    """

    part = Part(prior=Prior(mean=0, precision=2), rival=Prior(0))

    def trial(self, fold: Fold) -> Trial | None:
        return Trial(learner=self, model=self.fit(subsample(fold)))


def subsample(fold: Fold, share: float = 1) -> Fold:
    """The fold with only as many training rows as a trial needs, or a `share` of those."""
    rows = share * TRIAL_ROWS_A_ROOT * math.sqrt(len(fold.trains))
    return fold.thinned(int(np.clip(rows, FEWEST_TRIAL_ROWS, MOST_TRIAL_ROWS)))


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
