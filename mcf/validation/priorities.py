"""What the tests rank rows by: the predicted effect and, where that is pooled, fainter signs."""

from dataclasses import replace

import numpy as np

from mcf.data import Array
from mcf.designs import mixed
from mcf.estimator import Effects, Fit
from mcf.learners import with_control
from mcf.learners.additive import Problem, effect_loadings, fit_trend

UNPOOLED_SHARE = 0.1
# In standard errors of a constant effect: it orders weak effects, and leaves clear ones alone.
TREND_SPREAD = 3


def priorities(effects: Effects, trend: Array) -> Array:
    """(rows, arms)"""
    return effects.estimate + trend + UNPOOLED_SHARE * effects.unpooled


def faint_trend(fitted: Fit, equation: int, train: Array, codes: Array) -> Array:
    """(rows of `codes`, arms): ridge-penalised lines, which keep what is too weak to select.

    They are fitted to the scored rows where `train` is true.
    """
    scores = fitted.training.scores
    features = fitted.features
    sample = scores.sample.take(train).with_features(features)
    y = mixed(fitted.mixing[equation], lambda j: scores.moments(j).y)
    moments = replace(scores.moments(equation), y=y).take(train)
    noise = moments.y.std()
    model = fit_trend(Problem.of_effects(sample, moments.y / (noise or 1), moments.w))
    loadings = effect_loadings(sample.arms)
    own = model.predict(sample.codes) @ loadings.T
    asked = model.predict(codes[features]) @ loadings.T

    spread = np.sqrt(own.var(axis=0).mean())
    standard_error = noise / scores.unit / np.sqrt((moments.w**2).sum(axis=0).mean())
    scale = TREND_SPREAD * standard_error / spread if spread > 1e-9 else 0
    return with_control(scale * (asked - own.mean(axis=0)))
