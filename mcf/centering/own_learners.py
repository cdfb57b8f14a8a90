"""The caller's scikit-learn estimators, in place of the default models."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils.validation import has_fit_parameter

from mcf.centering.outcome import Prognosis
from mcf.data import Array, Rows, Sample
from mcf.data.sample import Frames
from mcf.parallel import scikit_learn

ENCODERS = (ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)


@dataclass(frozen=True)
class OwnLearner:
    """A fitted clone. It gets the caller's columns if it encodes them itself, else numbers."""

    estimator: Any

    @classmethod
    def fit(cls, template: Any, sample: Sample, target: Array, rng: np.random.Generator) -> Self:
        estimator = clone(template)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        unseeded = [name for name in unset if name.endswith("random_state")]
        estimator.set_params(**dict.fromkeys(unseeded, int(rng.integers(2**31))))
        inputs, weight, keywords = _inputs(estimator, sample.frames), sample.weight, {}
        if np.ptp(weight):
            prefix, last = "", estimator
            while isinstance(last, Pipeline):
                prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
            if has_fit_parameter(last, "sample_weight"):
                keywords = {f"{prefix}sample_weight": weight / weight.mean()}
            else:
                drawn = rng.choice(len(weight), len(weight), p=weight / weight.sum())
                inputs, target = inputs.iloc[drawn], target[drawn]
        with scikit_learn():
            estimator.fit(inputs, target, **keywords)
        return cls(estimator)

    def prognosis(self, rows: Rows, arms: int) -> Prognosis:
        """E[target | x]; from a classifier, by its probabilities rather than its labels."""
        inputs = _inputs(self.estimator, rows.frames)
        with scikit_learn():
            if is_classifier(self.estimator):
                mean = self.estimator.predict_proba(inputs) @ self.estimator.classes_
            else:
                mean = np.ravel(self.estimator.predict(inputs)).astype(float)
        return Prognosis(mean, np.zeros(arms - 1), np.zeros((len(mean), arms - 1)))

    def propensity(self, rows: Rows, arms: int) -> Array:
        inputs = _inputs(self.estimator, rows.frames)
        found = np.zeros((len(inputs), arms))
        with scikit_learn():
            found[:, self.estimator.classes_] = self.estimator.predict_proba(inputs)
        return found


def _inputs(estimator: Any, frames: Frames | None) -> pd.DataFrame:
    assert frames is not None
    encodes = any(isinstance(step, ENCODERS) for step in estimator.get_params().values())
    return frames.given if encodes else frames.numeric
