"""Designs of other kinds than the standard ones, in the same frame layout.

The estimator's constants were chosen on `TUNING` and the standard designs. `HELD_OUT` serves
the published figures only.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax


def _assign(rng, shares):
    if shares.ndim == 1:
        shares = np.column_stack([1 - shares, shares])
    return (rng.random((len(shares), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)


def _frame(rng, x, shares, baseline, effects, observe=None):
    """`observe` draws outcomes from their means; the default adds standard normal noise."""
    effects = effects.reshape(len(x), -1)
    arm = _assign(rng, shares)
    mean = baseline + np.column_stack([np.zeros(len(x)), effects])[np.arange(len(x)), arm]
    outcome = observe(mean) if observe else mean + rng.normal(size=len(x))
    frame = pd.DataFrame(x).add_prefix("x").assign(d=arm, y=outcome)
    return frame.assign(**{f"tau{k + 1}": effect for k, effect in enumerate(effects.T)})


def _correlated(rng, n, p, rho):
    lags = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    return rng.normal(size=(n, p)) @ np.linalg.cholesky(rho**lags).T


def three_way(rng, n):
    x = rng.random((n, 10))
    effect = 2.0 * (x[:, 0] > 0.4) * (x[:, 1] < 0.6) * (x[:, 2] > 0.3) - 0.7 * (x[:, 3] > 0.75)
    baseline = 2 * (x[:, 0] > 0.5) * x[:, 4] + np.cos(4 * x[:, 5])
    return _frame(rng, x, 0.3 + 0.4 * (x[:, 4] > 0.5), baseline, effect)


def wide_dense(rng, n):
    x = _correlated(rng, n, 60, 0.3)
    decay = 1 / np.arange(1, 61)
    effect = 0.5 + 0.12 * x[:, 5:45:4].sum(axis=1)
    return _frame(rng, x, expit(0.6 * x @ decay), x @ decay + np.abs(x[:, 7]), effect)


def heavy_tails(rng, n):
    x = rng.normal(size=(n, 10))
    spread = np.exp(0.6 * x[:, 2])
    effect = 1 + 0.6 * np.tanh(2 * x[:, 0])
    return _frame(
        rng, x, expit(0.5 * x[:, 1]), x[:, 1] + x[:, 2], effect,
        lambda mean: mean + spread * rng.standard_t(3, n),
    )  # fmt: skip


def rare_arm(rng, n):
    x = rng.normal(size=(n, 10))
    effect = 1 + 0.6 * x[:, 1] + 0.8 * (x[:, 2] > 0)
    return _frame(rng, x, expit(-3.1 + 0.6 * x[:, 0]), x[:, 0] + np.sin(2 * x[:, 3]), effect)


def rare_event(rng, n):
    x = np.column_stack([rng.normal(size=(n, 5)), rng.random((n, 5)) < 0.4])
    index = -2 + 0.8 * x[:, 0] + 0.5 * x[:, 1] + 0.7 * x[:, 5]
    effect = expit(index + 0.4 + 0.8 * x[:, 6]) - expit(index)
    return _frame(
        rng,
        x,
        expit(0.4 * x[:, 0]),
        expit(index),
        effect,
        lambda mean: 1.0 * (rng.random(n) < mean),
    )


def bump(rng, n):
    x = rng.uniform(-2, 2, size=(n, 8))
    effect = 2 * np.exp(-((x[:, 0] - 0.5) ** 2) - (x[:, 1] + x[:, 2]) ** 2 / 3)
    shares = softmax(np.column_stack([0 * x[:, 0], x[:, 3] / 3, -x[:, 0] / 3, x[:, 4] / 4]), axis=1)
    effects = np.column_stack([effect, effect / 2 + 0.3 * x[:, 3], np.full(n, 0.4)])
    return _frame(rng, x, shares, x[:, 0] * x[:, 3] / 2 + x[:, 4], effects)


def thresholds(rng, n):
    x = rng.normal(size=(n, 12))
    effect = np.where(
        x[:, 0] > 0.3, 1 + (x[:, 1] > -0.5) * x[:, 2].clip(-1, 1), -0.5 * (x[:, 3] < 0)
    )
    baseline = np.maximum(x[:, 0], x[:, 4]) + (x[:, 5] > 0) * (x[:, 6] > 0)
    return _frame(rng, x, expit(0.8 * (x[:, 5] > 0) - 0.5 * x[:, 4] - 0.4), baseline, effect)


def correlated_discrete(rng, n):
    latent = _correlated(rng, n, 15, 0.7)
    x = np.column_stack([latent[:, :5], latent[:, 5:10].round().clip(-2, 2), latent[:, 10:] > 0.3])
    effect = 0.4 * x[:, 5] + 0.8 * x[:, 11] * (x[:, 7] >= 0) + 0.3 * x[:, 2] ** 2
    baseline = x[:, 1] - 0.5 * x[:, 6] + x[:, 10] * x[:, 3]
    return _frame(rng, x, expit(0.5 * x[:, 2] + 0.4 * x[:, 6] - 0.5 * x[:, 12]), baseline, effect)


def idle_features(rng, n):
    x = rng.random((n, 100))
    effect = 1.5 * np.sqrt(x[:, 17]) + np.sin(5 * x[:, 62]) / 2
    baseline = 3 * x[:, 3] * x[:, 40] + 2 * np.abs(x[:, 17] - 0.5)
    return _frame(rng, x, 0.25 + 0.5 * x[:, 3], baseline, effect)


def earnings(rng, n):
    x = np.column_stack(
        [rng.normal(size=(n, 6)), rng.lognormal(size=n), rng.integers(0, 2, (n, 3))]
    )
    employed = expit(0.8 + 0.7 * x[:, 0] - 0.6 * x[:, 7])
    baseline = employed * np.exp(0.3 * x[:, 1] + 0.25 * np.log(x[:, 6]))
    effect = baseline * (0.15 + 0.5 * x[:, 8] + 0.3 * (x[:, 2] < 0))
    return _frame(
        rng, x, expit(-0.5 * x[:, 0] - 0.2 * np.log(x[:, 6])), baseline, effect,
        lambda mean: (rng.random(n) < employed) * mean / employed * rng.lognormal(-0.18, 0.6, n),
    )  # fmt: skip


def binary_outcome(rng, n):
    x = rng.normal(size=(n, 10))
    index = 0.7 * x[:, 0] - 0.5 * np.abs(x[:, 1]) + 0.2
    effect = expit(index + 0.3 + 0.7 * x[:, 2] - 0.8 * (x[:, 3] > 0.5)) - expit(index)
    return _frame(
        rng,
        x,
        expit(0.6 * x[:, 0]),
        expit(index),
        effect,
        lambda mean: 1.0 * (rng.random(n) < mean),
    )


def few_treated(rng, n):
    x = rng.random((n, 10))
    effect = 0.5 + 2.5 * x[:, 0] * x[:, 1]
    return _frame(rng, x, 0.02 + 0.06 * x[:, 2], 2 * x[:, 2] + (x[:, 3] > 0.5), effect)


def five_arms(rng, n):
    x = rng.normal(size=(n, 10))
    shares = softmax(0.4 * np.column_stack([np.zeros(n), x[:, :4]]), axis=1)
    shared = 0.6 * np.tanh(x[:, 4])
    effects = np.column_stack([shared, shared + (x[:, 0] > 0), 0.5 * x[:, 5].clip(0), np.zeros(n)])
    return _frame(rng, x, shares, x[:, 0] + x[:, 1] ** 2 / 2, effects)


def strong_confounding(rng, n):
    x = _correlated(rng, n, 10, 0.3)
    need = x[:, 0] + 0.7 * x[:, 1] + 0.5 * x[:, 2] * x[:, 3]
    effect = 1 + 0.5 * np.sin(1.5 * x[:, 4]) + 0.25 * need
    return _frame(rng, x, 0.04 + 0.92 * expit(1.5 * need), 3 * np.tanh(need / 2) + x[:, 5], effect)


TUNING = (three_way, wide_dense, heavy_tails, rare_arm, rare_event, bump)
HELD_OUT = (
    thresholds, correlated_discrete, idle_features, earnings,
    binary_outcome, few_treated, five_arms, strong_confounding,
)  # fmt: skip
