"""e_k(x) = P(D = k | x), by a logistic additive model for each arm; and common support."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from mcf.config import Config
from mcf.data import Array, Rows, Sample
from mcf.learners.additive import LOGISTIC, AdditiveModel, Problem, fit_additive

LEAST = 1e-3  # of an arm's overall share; scores divide by propensities
DEFAULT_FLOOR = 1 / 20  # of that share, for common support


@dataclass(frozen=True)
class PropensityModel:
    against_rest: list[AdditiveModel]  # with two arms, only the second's

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        targets = sample.indicators.T.astype(float)[int(sample.arms == 2) :]
        return cls([fit_additive(Problem(sample, target, LOGISTIC)) for target in targets])

    def propensity(self, rows: Rows, arms: int) -> Array:
        logits = np.hstack([model.predict(rows.codes) for model in self.against_rest])
        return expit(np.hstack([-logits, logits]) if arms == 2 else logits)


def proper(propensity: Array, shares: Array) -> Array:
    """Propensities that are positive and sum to one."""
    propensity = np.maximum(propensity / propensity.sum(axis=1, keepdims=True), LEAST * shares)
    return propensity / propensity.sum(axis=1, keepdims=True)


def support_floors(sample: Sample, propensity: Array, config: Config) -> Array:
    """(arms,): a row has support in an arm when its propensity is at least the arm's floor."""
    if config.cs_type == "off":
        return np.zeros(sample.arms)
    if config.cs_type == "min_max":
        return np.where(sample.indicators, propensity, 1).min(axis=0)
    if config.cs_min_p is not None:
        return np.full(sample.arms, config.cs_min_p)
    return DEFAULT_FLOOR * sample.shares
