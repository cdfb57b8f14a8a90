"""What the tests rank rows by: the predicted effect and, where that is pooled, fainter signs."""

import numpy as np

from mcf.data import Array
from mcf.estimator import Effects, Fit, with_control
from mcf.learners.additive import Problem, effect_loadings, fit_trend

UNPOOLED_SHARE = 0.1
# In standard errors of a constant effect: it orders weak effects, and leaves clear ones alone.
TREND_SPREAD = 3


def priorities(effects: Effects, trend: Array) -> Array:
    return effects.estimate + trend + UNPOOLED_SHARE * effects.unpooled


def faint_trend(fit: Fit, outcome: int, train: Array, codes: Array) -> Array:
    """(rows of `codes`, arms): ridge-penalised lines, which keep what is too weak to select."""
    scores = fit.training.scores
    sample = scores.sample.take(train).with_features(fit.features)
    centred = sample.outcome[:, outcome] - scores.mean[train, outcome]
    treated, loadings = sample.centred_arms(scores.propensity[train]), effect_loadings(sample.arms)
    model = fit_trend(Problem.of_effects(sample, centred / (centred.std() or 1), treated))
    own, asked = (model.predict(rows) @ loadings.T for rows in (sample.codes, codes[fit.features]))
    spread = np.sqrt(own.var(axis=0).mean())
    standard_error = centred.std() / np.sqrt((treated**2).sum(axis=0).mean())
    scale = TREND_SPREAD * standard_error / spread if spread > 1e-9 else 0
    return with_control(scale * (asked - own.mean(axis=0)))
