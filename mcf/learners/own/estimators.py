"""The caller's scikit-learn estimators as learners. A saved model leaves them out."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from mcf.checking import Expected
from mcf.data import Array, Rows
from mcf.disclosure import Pooling
from mcf.learners.folds import Fold, FoldLearner, FoldModel
from mcf.learners.moments import as_level, proper
from mcf.learners.own.nesting import fit_with_weights, seed, takes_weights
from mcf.parallel import scikit_learn
from mcf.problems import NotApplicable
from mcf.state import Saved, State

ENCODERS = (ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)

# A learner that takes no weights must be left with this share of the rows, and of each class.
LEAST_KEPT_SHARE = 0.2


@dataclass(frozen=True)
class OwnRegressor(FoldLearner):
    """Learns a level, E[y | x]. A classifier does so by its probabilities, not its labels."""

    estimator: Any
    name = "your learner"

    def fit(self, fold: Fold) -> FoldModel:
        fitted = _fit_clone(self.estimator, fold, fold.moments.y)
        return OwnLevel(estimator=fitted, terms=fold.moments.w.shape[1])


@dataclass(frozen=True)
class OwnClassifier(FoldLearner):
    """Learns class probabilities."""

    estimator: Any
    name = "your learner"

    def fit(self, fold: Fold) -> FoldModel:
        fitted = _fit_clone(self.estimator, fold, fold.moments.y.argmax(axis=1))
        return OwnProbabilities(estimator=fitted, shares=fold.shares)


@dataclass(frozen=True, kw_only=True)
class OwnModel(FoldModel):
    """A fitted clone of the caller's estimator."""

    estimator: Any

    def can_predict(self, rows: Rows) -> bool:
        return rows.complete and rows.frames is not None

    def covariance(self, rows: Rows) -> NoReturn:
        raise NotApplicable(
            "Standard errors of potential outcomes need the default lc_estimator; those of "
            "iate() do not."
        )

    def pooled(self, pooling: Pooling) -> Self:
        """No file holds it."""
        return self

    def for_saving(self) -> Saved:
        return LeftOut()


@dataclass(frozen=True, kw_only=True)
class OwnLevel(OwnModel):
    terms: int

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        inputs = _inputs(self.estimator, rows)
        with scikit_learn():
            if is_classifier(self.estimator):
                level = self.estimator.predict_proba(inputs) @ self.estimator.classes_
            else:
                level = np.ravel(self.estimator.predict(inputs))
        return as_level(level, self.terms)


@dataclass(frozen=True, kw_only=True)
class OwnProbabilities(OwnModel):
    shares: Array  # (classes,)

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        inputs = _inputs(self.estimator, rows)
        probability = np.zeros((len(inputs), len(self.shares)))
        with scikit_learn():
            probability[:, self.estimator.classes_] = self.estimator.predict_proba(inputs)
        return proper(probability, self.shares)


class LeftOut(FoldModel, kind="left_out"):
    """What a saved model holds in place of a caller's fitted estimator."""

    def predict(self, rows: Rows, guess: Array | None) -> NoReturn:
        raise NotApplicable("A saved file does not hold your own learners.")

    def can_predict(self, rows: Rows) -> bool:
        return False

    def check(self, expected: Expected) -> None:
        """It holds nothing."""

    def pooled(self, pooling: Pooling) -> Self:
        return self

    def state(self) -> State:
        return {}


@dataclass(frozen=True, repr=False)
class UnsavedEstimator(Saved, kind="unsaved_estimator"):
    """Stands among a saved model's keywords, so that retraining cannot quietly use another."""

    description: str

    def __repr__(self) -> str:
        return self.description

    def get_params(self, *_: Any, **__: Any) -> NoReturn:
        raise NotApplicable(
            f"This needs your learner {self}, which a saved file does not hold. Pass it with "
            "set_params, and train again."
        )

    fit = predict = predict_proba = get_params

    def state(self) -> State:
        return {"description": self.description}


def _fit_clone(template: Any, fold: Fold, target: Array) -> Any:
    """A seeded clone, fitted to the fold's training rows with their weights."""
    rng = fold.generator()
    estimator = clone(template)
    seed(estimator, int(rng.integers(2**31)))

    inputs = _inputs(estimator, fold.sample.rows)
    weight = fold.moments.weight
    with scikit_learn():
        if not np.ptp(weight):
            estimator.fit(inputs, target)
        elif takes_weights(estimator):
            fit_with_weights(estimator, inputs, target, weight / weight.mean())
        else:
            kept = _thinned_by_weight(template, target, weight, rng)
            estimator.fit(inputs.iloc[kept], target[kept])
    return estimator


def _thinned_by_weight(
    estimator: Any, target: Array, weight: Array, rng: np.random.Generator
) -> Array:
    """The positions of rows that stand for the weighted population without any weights.

    This is rejection sampling: a row is kept with a chance in proportion to its weight. No row is
    copied, since copies would straddle the folds of a learner that tunes itself.
    """
    chance = weight / weight.max()
    classes = target if is_classifier(estimator) else np.zeros(len(target))
    kept_share = min(chance[classes == each].mean() for each in np.unique(classes))
    if kept_share < LEAST_KEPT_SHARE:
        raise NotApplicable(
            f"Your learner {estimator!r} takes no sample_weight, and the weights are too unequal "
            "to be met by leaving out rows. Choose a learner whose fit takes sample_weight, or "
            "the default one."
        )
    return np.flatnonzero(rng.random(len(chance)) < chance)


def _inputs(estimator: Any, rows: Rows) -> pd.DataFrame:
    """The caller's columns for an estimator that encodes them itself; else numbers."""
    assert rows.frames is not None
    encodes = any(isinstance(step, ENCODERS) for step in estimator.get_params().values())
    return rows.frames.given if encodes else rows.frames.numeric
