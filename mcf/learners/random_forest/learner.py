"""A random forest on what the member before it leaves of an outcome."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.checking import (
    Expected,
    expect,
)
from mcf.data import Array, Index, Rows, standardise
from mcf.disclosure import Pooling
from mcf.learners.folds import Fold, FoldLearner, FoldModel
from mcf.learners.moments import Prognosis, as_level
from mcf.learners.random_forest.trees import RandomForest
from mcf.learners.random_forest.tuning import TUNING
from mcf.state import State


@dataclass(frozen=True, kw_only=True)
class LevelCorrection(FoldModel, kind="level_correction"):
    """Adds to an outcome's level, which is also the forest's last feature."""

    forest: RandomForest
    index: Index
    slope: float  # in the outcome's units; 0 where the forest did not hold up on other rows

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        assert guess is not None
        if not self.slope:
            return np.zeros_like(guess)
        codes = self.index.append(rows.codes, guess[:, :1])
        return as_level(self.slope * self.forest.predict(codes), guess.shape[1])

    def check(self, expected: Expected) -> None:
        expect(expected.has_guess and np.isfinite(self.slope), "a level to correct")
        self.forest.check(self.index.checked(expected, columns=1))

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, forest=self.forest.pooled(pooling))

    def state(self) -> State:
        return {"forest": self.forest, "index": self.index, "slope": self.slope}


class ResidualForest(FoldLearner):
    """Follows another learner of an outcome's `Prognosis`, and finds what its shapes miss."""

    label = "Random forests"

    def fit(self, fold: Fold) -> FoldModel:
        sample = fold.sample
        moments = fold.moments
        guess = fold.guess(sample.rows)
        assert guess is not None
        constant_effects = (Prognosis.of(moments.w).constant * Prognosis.of(guess).constant).sum(1)
        _, scale = standardise(moments.y - constant_effects, moments.weight)
        residual = (moments.y - moments.fitted(guess)) / scale
        index = Index.of(guess[:, :1], scale)
        codes = index.append(sample.codes, guess[:, :1])

        # Whole clusters are held out: out-of-bag rows would reward learning a cluster's noise.
        rng = fold.generator()
        judges = sample.folds(TUNING.held_out_folds, rng) == 0
        grows = judges if judges.all() else ~judges
        weight = moments.weight
        forest = RandomForest.fit(codes.compress(grows, 1), residual[grows], weight[grows], rng)
        predicted = forest.predict(codes.compress(judges, 1))
        slope = _cautious_slope(predicted, residual[judges], weight[judges], sample.cluster[judges])
        return LevelCorrection(forest=forest, index=index, slope=scale * slope)


def _cautious_slope(predicted: Array, residual: Array, weight: Array, cluster: Array) -> float:
    """The least-squares slope less part of its standard error, kept within [0, 1]."""
    by_cluster = np.bincount(cluster, weight * predicted * residual)
    margin = by_cluster.sum() - TUNING.caution * np.sqrt(by_cluster @ by_cluster)
    if margin <= 0:
        return 0.0
    return float(min(margin / (weight @ predicted**2), 1))
