"""The plain method: centering by a `RandomForestRegressor` of ordinary size, and nothing else."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.checking import Expected, expect
from mcf.data import Array, Rows, standardise
from mcf.disclosure import Pooling
from mcf.learners.classes import check_classes
from mcf.learners.folds import Fold, FoldLearner, FoldModel
from mcf.learners.moments import as_level, proper
from mcf.learners.random_forest.trees import RandomForest
from mcf.learners.random_forest.tuning import TUNING
from mcf.state import State


@dataclass(frozen=True, kw_only=True)
class ForestLevel(FoldModel, kind="forest_level"):
    """level(x) = centre + scale × the forest's prediction."""

    forest: RandomForest
    centre: float
    scale: float
    terms: int

    def predict(self, rows: Rows, guess: Array | None = None) -> Array:
        return as_level(self.centre + self.scale * self.forest.predict(rows.codes), self.terms)

    def check(self, expected: Expected) -> None:
        expect(np.isfinite([self.centre, self.scale]), "finite numbers")
        expect(self.terms == expected.terms, "the stack's terms")
        self.forest.check(expected)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, forest=self.forest.pooled(pooling))

    def state(self) -> State:
        return {
            "forest": self.forest,
            "centre": self.centre,
            "scale": self.scale,
            "terms": self.terms,
        }


@dataclass(frozen=True, kw_only=True)
class ForestProbabilities(FoldModel, kind="forest_probabilities"):
    """A forest of each class's indicator, normalised; with two classes, only the second's."""

    classes: list[ForestLevel]
    shares: Array

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        probability = np.hstack([each.predict(rows) for each in self.classes])
        if len(self.shares) == 2:
            probability = np.hstack([1 - probability, probability])
        return proper(probability.clip(1e-9), self.shares)

    def check(self, expected: Expected) -> None:
        check_classes(self.shares, len(self.classes), expected)
        for each in self.classes:
            each.check(replace(expected, terms=1))

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, classes=[each.pooled(pooling) for each in self.classes])

    def state(self) -> State:
        return {"classes": self.classes, "shares": self.shares}


class PlainForest(FoldLearner):
    """Learns an outcome's mean, or class probabilities."""

    name = "random forest"

    def fit(self, fold: Fold) -> FoldModel:
        y = fold.moments.y
        if y.ndim == 1:
            return _fit(fold, y, TUNING.least_leaf)
        indicators = y.T[1:] if y.shape[1] == 2 else y.T
        leaf = TUNING.plain_probability_leaf
        classes = [_fit(fold, indicator.astype(float), leaf) for indicator in indicators]
        return ForestProbabilities(classes=classes, shares=fold.shares)


def _fit(fold: Fold, y: Array, leaf: int) -> ForestLevel:
    weight = fold.moments.weight
    centre, scale = standardise(y, weight)
    forest = RandomForest.fit(
        fold.sample.codes,
        (y - centre) / scale,
        weight,
        fold.generator(),
        n_estimators=TUNING.plain_trees,
        max_features=TUNING.plain_tried_share,
        min_samples_leaf=leaf,
    )
    return ForestLevel(forest=forest, centre=centre, scale=scale, terms=fold.moments.w.shape[1])
