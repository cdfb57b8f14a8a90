"""What the tests rank rows by: the predicted effect and, where that is pooled, fainter signs."""

import numpy as np

from mcf.centering.arms import centred_arms, effect_loadings
from mcf.data.grid import Array
from mcf.estimator import Scores
from mcf.estimator.fitting import Effects
from mcf.smoothing import Problem, fit_trend

UNPOOLED_SHARE = 0.1
# In standard errors of a constant effect: it orders weak effects, and leaves clear ones alone.
TREND_SPREAD = 3


def priorities(effects: Effects, trend: Array) -> Array:
    return effects.estimate + trend + UNPOOLED_SHARE * effects.unpooled


def faint_trend(scores: Scores, outcome: int, train: Array, features: Array, codes: Array) -> Array:
    """(rows of `codes`, arms): ridge-penalised lines, which keep what is too weak to select."""
    sample = scores.sample.take(train).with_features(features)
    centred = sample.outcome[:, outcome] - scores.mean[train, outcome]
    treated = centred_arms(sample.indicators, scores.propensity[train])
    loadings = effect_loadings(sample.arms)
    model = fit_trend(
        Problem(
            sample.codes,
            sample.grid,
            centred / (centred.std() or 1),
            sample.weight,
            sample.cluster,
            level=False,
            multipliers=treated @ loadings,
        )
    )
    own, asked = (model.predict(rows) @ loadings.T for rows in (sample.codes, codes[features]))
    spread = np.sqrt(own.var(axis=0).mean())
    standard_error = centred.std() / np.sqrt((treated**2).sum(axis=0).mean())
    scale = TREND_SPREAD * standard_error / spread if spread > 1e-9 else 0
    return np.insert(scale * (asked - own.mean(axis=0)), 0, 0, axis=1)
