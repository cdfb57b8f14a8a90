"""Designs of other kinds than the standard ones. Each draws a frame of `n` rows.

The estimator's constants were chosen on `TUNING` and the standard designs. `HELD_OUT` serves
the published figures only.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, softmax

from benchmarks.designs.parts import Array, design_frame, draw_arms, effect_received, two_arms


def _normal_outcome(rng: Generator, mean: Array) -> Array:
    return mean + rng.normal(size=len(mean))


def _event(rng: Generator, mean: Array) -> Array:
    return (rng.random(len(mean)) < mean).astype(float)


def _observe(
    rng: Generator,
    x: Array,
    *,
    propensity: Array,
    baseline: Array,
    effect: Array,
    draw_outcome: Callable[[Generator, Array], Array] = _normal_outcome,
) -> pd.DataFrame:
    """Assign the arms, and draw the outcomes.

    Args:
        rng: The source of both draws.
        x: (rows, features)
        propensity: (rows,) with one treatment, and (rows, arms) with several.
        baseline: (rows,) The expected outcome in arm 0.
        effect: (rows,) with one treatment, and (rows, arms - 1) with several.
        draw_outcome: Draws the outcomes, given their means.
    """
    if effect.ndim == 1:
        propensity = two_arms(propensity)
        effect = effect[:, None]
    arm = draw_arms(rng, propensity)
    outcome = draw_outcome(rng, baseline + effect_received(effect, arm))
    return design_frame(x, arm, outcome, effect)


def _correlated(rng: Generator, n: int, p: int, rho: float) -> Array:
    """Draw standard normal features, of which j and k have the correlation rho^|j - k|."""
    lags = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    return rng.normal(size=(n, p)) @ np.linalg.cholesky(rho**lags).T


# Designs for tuning


def three_way(rng: Generator, n: int) -> pd.DataFrame:
    """The effect is large only where three conditions hold at once."""
    x = rng.random((n, 10))
    responds = (x[:, 0] > 0.4) & (x[:, 1] < 0.6) & (x[:, 2] > 0.3)
    return _observe(
        rng,
        x,
        propensity=0.3 + 0.4 * (x[:, 4] > 0.5),
        baseline=2 * (x[:, 0] > 0.5) * x[:, 4] + np.cos(4 * x[:, 5]),
        effect=2.0 * responds - 0.7 * (x[:, 3] > 0.75),
    )


def wide_dense(rng: Generator, n: int) -> pd.DataFrame:
    """All of 60 features confound a little, and ten of them each move the effect a little."""
    x = _correlated(rng, n, p=60, rho=0.3)
    decay = 1 / np.arange(1, 61)
    return _observe(
        rng,
        x,
        propensity=expit(0.6 * x @ decay),
        baseline=x @ decay + np.abs(x[:, 7]),
        effect=0.5 + 0.12 * x[:, 5:45:4].sum(axis=1),
    )


def heavy_tails(rng: Generator, n: int) -> pd.DataFrame:
    """The noise is Student's t with 3 degrees of freedom, and its spread follows a feature."""
    x = rng.normal(size=(n, 10))

    def draw_outcome(rng: Generator, mean: Array) -> Array:
        return mean + np.exp(0.6 * x[:, 2]) * rng.standard_t(3, n)

    return _observe(
        rng,
        x,
        propensity=expit(0.5 * x[:, 1]),
        baseline=x[:, 1] + x[:, 2],
        effect=1 + 0.6 * np.tanh(2 * x[:, 0]),
        draw_outcome=draw_outcome,
    )


def rare_arm(rng: Generator, n: int) -> pd.DataFrame:
    """About one row in twenty is treated."""
    x = rng.normal(size=(n, 10))
    return _observe(
        rng,
        x,
        propensity=expit(-3.1 + 0.6 * x[:, 0]),
        baseline=x[:, 0] + np.sin(2 * x[:, 3]),
        effect=1 + 0.6 * x[:, 1] + 0.8 * (x[:, 2] > 0),
    )


def rare_event(rng: Generator, n: int) -> pd.DataFrame:
    """The outcome is an uncommon event, and half the features are dummies."""
    amounts = rng.normal(size=(n, 5))
    dummies = rng.random((n, 5)) < 0.4
    x = np.column_stack([amounts, dummies])
    log_odds = -2 + 0.8 * x[:, 0] + 0.5 * x[:, 1] + 0.7 * x[:, 5]
    return _observe(
        rng,
        x,
        propensity=expit(0.4 * x[:, 0]),
        baseline=expit(log_odds),
        effect=expit(log_odds + 0.4 + 0.8 * x[:, 6]) - expit(log_odds),
        draw_outcome=_event,
    )


def bump(rng: Generator, n: int) -> pd.DataFrame:
    """Two of three treatments share a bell-shaped effect, which lies across the features' axes."""
    x = rng.uniform(-2, 2, size=(n, 8))
    bell = 2 * np.exp(-((x[:, 0] - 0.5) ** 2) - (x[:, 1] + x[:, 2]) ** 2 / 3)
    log_odds = np.column_stack([np.zeros(n), x[:, 3] / 3, -x[:, 0] / 3, x[:, 4] / 4])
    return _observe(
        rng,
        x,
        propensity=softmax(log_odds, axis=1),
        baseline=x[:, 0] * x[:, 3] / 2 + x[:, 4],
        effect=np.column_stack([bell, bell / 2 + 0.3 * x[:, 3], np.full(n, 0.4)]),
    )


# Held-out designs


def thresholds(rng: Generator, n: int) -> pd.DataFrame:
    """The effect follows one rule above a threshold, and another below it."""
    x = rng.normal(size=(n, 12))
    effect_above = 1 + (x[:, 1] > -0.5) * x[:, 2].clip(-1, 1)
    effect_below = -0.5 * (x[:, 3] < 0)
    return _observe(
        rng,
        x,
        propensity=expit(0.8 * (x[:, 5] > 0) - 0.5 * x[:, 4] - 0.4),
        baseline=np.maximum(x[:, 0], x[:, 4]) + (x[:, 5] > 0) * (x[:, 6] > 0),
        effect=np.where(x[:, 0] > 0.3, effect_above, effect_below),
    )


def correlated_discrete(rng: Generator, n: int) -> pd.DataFrame:
    """The features are strongly correlated amounts, five-point scales and dummies."""
    latent = _correlated(rng, n, p=15, rho=0.7)
    amounts = latent[:, :5]
    scales = latent[:, 5:10].round().clip(-2, 2)
    dummies = latent[:, 10:] > 0.3
    x = np.column_stack([amounts, scales, dummies])
    return _observe(
        rng,
        x,
        propensity=expit(0.5 * x[:, 2] + 0.4 * x[:, 6] - 0.5 * x[:, 12]),
        baseline=x[:, 1] - 0.5 * x[:, 6] + x[:, 10] * x[:, 3],
        effect=0.4 * x[:, 5] + 0.8 * x[:, 11] * (x[:, 7] >= 0) + 0.3 * x[:, 2] ** 2,
    )


def idle_features(rng: Generator, n: int) -> pd.DataFrame:
    """Only four of 100 features matter."""
    x = rng.random((n, 100))
    return _observe(
        rng,
        x,
        propensity=0.25 + 0.5 * x[:, 3],
        baseline=3 * x[:, 3] * x[:, 40] + 2 * np.abs(x[:, 17] - 0.5),
        effect=1.5 * np.sqrt(x[:, 17]) + np.sin(5 * x[:, 62]) / 2,
    )


def earnings(rng: Generator, n: int) -> pd.DataFrame:
    """The outcome is 0 without a job and skewed with one, and the effect is a share of it."""
    amounts = rng.normal(size=(n, 6))
    past_earnings = rng.lognormal(size=n)
    dummies = rng.integers(0, 2, (n, 3))
    x = np.column_stack([amounts, past_earnings, dummies])
    job_chance = expit(0.8 + 0.7 * x[:, 0] - 0.6 * x[:, 7])
    baseline = job_chance * np.exp(0.3 * x[:, 1] + 0.25 * np.log(past_earnings))

    def draw_outcome(rng: Generator, mean: Array) -> Array:
        has_job = rng.random(n) < job_chance
        luck = rng.lognormal(-0.18, 0.6, n)  # Its mean is exp(-0.18 + 0.6² / 2) = 1.
        return np.where(has_job, mean / job_chance * luck, 0)

    return _observe(
        rng,
        x,
        propensity=expit(-0.5 * x[:, 0] - 0.2 * np.log(past_earnings)),
        baseline=baseline,
        effect=baseline * (0.15 + 0.5 * x[:, 8] + 0.3 * (x[:, 2] < 0)),
        draw_outcome=draw_outcome,
    )


def binary_outcome(rng: Generator, n: int) -> pd.DataFrame:
    """The outcome is a common event, which the treatment makes likelier only for some."""
    x = rng.normal(size=(n, 10))
    log_odds = 0.7 * x[:, 0] - 0.5 * np.abs(x[:, 1]) + 0.2
    treated_log_odds = log_odds + 0.3 + 0.7 * x[:, 2] - 0.8 * (x[:, 3] > 0.5)
    return _observe(
        rng,
        x,
        propensity=expit(0.6 * x[:, 0]),
        baseline=expit(log_odds),
        effect=expit(treated_log_odds) - expit(log_odds),
        draw_outcome=_event,
    )


def few_treated(rng: Generator, n: int) -> pd.DataFrame:
    """One row in twenty is treated, and the effect is a product of two features."""
    x = rng.random((n, 10))
    return _observe(
        rng,
        x,
        propensity=0.02 + 0.06 * x[:, 2],
        baseline=2 * x[:, 2] + (x[:, 3] > 0.5),
        effect=0.5 + 2.5 * x[:, 0] * x[:, 1],
    )


def five_arms(rng: Generator, n: int) -> pd.DataFrame:
    """Of four treatments, two share part of their effect and one does nothing."""
    x = rng.normal(size=(n, 10))
    log_odds = 0.4 * np.column_stack([np.zeros(n), x[:, :4]])
    shared = 0.6 * np.tanh(x[:, 4])
    effects = [shared, shared + (x[:, 0] > 0), 0.5 * x[:, 5].clip(0), np.zeros(n)]
    return _observe(
        rng,
        x,
        propensity=softmax(log_odds, axis=1),
        baseline=x[:, 0] + x[:, 1] ** 2 / 2,
        effect=np.column_stack(effects),
    )


def strong_confounding(rng: Generator, n: int) -> pd.DataFrame:
    """One index of need drives the treatment, the outcome and part of the effect."""
    x = _correlated(rng, n, p=10, rho=0.3)
    need = x[:, 0] + 0.7 * x[:, 1] + 0.5 * x[:, 2] * x[:, 3]
    return _observe(
        rng,
        x,
        propensity=0.04 + 0.92 * expit(1.5 * need),
        baseline=3 * np.tanh(need / 2) + x[:, 5],
        effect=1 + 0.5 * np.sin(1.5 * x[:, 4]) + 0.25 * need,
    )


TUNING = (three_way, wide_dense, heavy_tails, rare_arm, rare_event, bump)
HELD_OUT = (
    thresholds,
    correlated_discrete,
    idle_features,
    earnings,
    binary_outcome,
    few_treated,
    five_arms,
    strong_confounding,
)
