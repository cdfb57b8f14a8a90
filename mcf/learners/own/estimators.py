"""The caller's scikit-learn estimators as learners. A saved model leaves them out."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils.validation import has_fit_parameter

from mcf.checking import (
    Expected,
)
from mcf.data import Array, Rows
from mcf.disclosure import Pooling
from mcf.learners.folds import Fold, FoldLearner, FoldModel
from mcf.learners.moments import as_level, proper
from mcf.parallel import scikit_learn
from mcf.problems import NotApplicable
from mcf.state import Saved, State

ENCODERS = (ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)


@dataclass(frozen=True)
class OwnRegressor(FoldLearner):
    """Learns a level, E[y | x]. A classifier does so by its probabilities, not its labels."""

    estimator: Any
    label = "Centering"

    def fit(self, fold: Fold) -> FoldModel:
        fitted = _fit_clone(self.estimator, fold, fold.moments.y)
        return OwnLevel(estimator=fitted, terms=fold.moments.w.shape[1])


@dataclass(frozen=True)
class OwnClassifier(FoldLearner):
    """Learns class probabilities."""

    estimator: Any
    label = "Propensities"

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
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, int(rng.integers(2**31))))

    inputs = _inputs(estimator, fold.sample.rows)
    weight = fold.moments.weight
    keywords = {}
    if np.ptp(weight):
        prefix, last = _last_step(estimator)
        if has_fit_parameter(last, "sample_weight"):
            keywords[f"{prefix}sample_weight"] = weight / weight.mean()
        else:
            drawn = rng.choice(len(weight), len(weight), p=weight / weight.sum())
            inputs = inputs.iloc[drawn]
            target = target[drawn]
    with scikit_learn():
        estimator.fit(inputs, target, **keywords)
    return estimator


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix by which a pipeline routes arguments to its last step, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def _inputs(estimator: Any, rows: Rows) -> pd.DataFrame:
    """The caller's columns for an estimator that encodes them itself; else numbers."""
    assert rows.frames is not None
    encodes = any(isinstance(step, ENCODERS) for step in estimator.get_params().values())
    return rows.frames.given if encodes else rows.frames.numeric
