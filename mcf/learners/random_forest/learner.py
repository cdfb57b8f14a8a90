"""A random forest on what a stack's first member leaves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.checking import Expected, expect
from mcf.data import Array, Index, Rows
from mcf.disclosure import Pooling
from mcf.learners.corrections import Correction, subsample
from mcf.learners.folds import Fold, FoldModel, Trial
from mcf.learners.moments import as_level
from mcf.learners.random_forest.trees import RandomForest
from mcf.learners.random_forest.tuning import TUNING
from mcf.state import State


@dataclass(frozen=True, kw_only=True)
class LevelCorrection(FoldModel, kind="level_correction"):
    """Adds to the first member's level, which is also the trees' last feature."""

    forest: RandomForest
    index: Index
    slope: float  # times the mean of the trees

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        assert guess is not None
        codes = self.index.append(rows.codes, guess[:, :1])
        return as_level(self.slope * self.forest.predict(codes), guess.shape[1])

    def check(self, expected: Expected) -> None:
        expect(expected.has_guess and np.isfinite(self.slope), "a level to correct")
        self.forest.check(self.index.checked(expected, columns=1))

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, forest=self.forest.pooled(pooling))

    def state(self) -> State:
        return {"forest": self.forest, "index": self.index, "slope": self.slope}


def level_index(fold: Fold) -> Index:
    """Makes the first member's level a feature."""
    return Index.of(fold.own_guess[:, :1], fold.residual.std() or 1)


class ResidualForest(Correction):
    """scikit-learn's `RandomForestRegressor`, which finds what the first member's shapes miss."""

    name = "random forest"

    def trial(self, fold: Fold) -> Trial | None:
        model = _fit(subsample(fold), TUNING.trial_trees)
        return Trial(learner=self, model=model, least_z=TUNING.least_z)

    def fit(self, fold: Fold) -> FoldModel:
        return _fit(fold, TUNING.trees)


def _fit(fold: Fold, trees: int) -> LevelCorrection:
    index = level_index(fold)
    codes = index.append(fold.sample.codes, fold.own_guess[:, :1])
    rows = codes.shape[1]
    scale = float(np.sqrt(np.mean(fold.residual**2))) or 1.0
    forest = RandomForest.fit(
        codes,
        fold.residual / scale,
        fold.moments.weight,
        fold.generator(),
        n_estimators=trees,
        max_samples=max(1, min(rows // 2, int(TUNING.rows_a_root * rows**0.5))),
        max_features=min(max(1, len(codes) // 2), TUNING.most_tried_features),
        min_samples_leaf=max(TUNING.least_leaf, int(rows**TUNING.leaf_exponent)),
    )
    return LevelCorrection(forest=forest, index=index, slope=scale)
