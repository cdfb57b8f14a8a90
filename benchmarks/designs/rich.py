"""Designs whose effects have much to learn, so that a good estimator keeps improving with rows.

The estimator's constants were chosen on `TUNING` and on `rough.VARIED`. `HELD_OUT` serves the
published figures only.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from benchmarks.designs.parts import design_frame, draw_arms, effect_received
from benchmarks.designs.rough import Rng, correlated, observed

# Designs for tuning


def friedman_effect(rng: Rng, n: int) -> pd.DataFrame:
    """The effect is the first test function of Friedman (1991), with a faster wave."""
    x = rng.random((n, 10))
    wave = np.sin(2 * np.pi * x[:, 0] * x[:, 1])
    effect = wave + 4 * (x[:, 2] - 0.5) ** 2 + x[:, 3] + x[:, 4] / 2
    return observed(rng, x, 2 * x[:, 5] * x[:, 0], expit(2 * x[:, 5] - 1), effect)


def segments(rng: Rng, n: int) -> pd.DataFrame:
    """Each row has the effect of the nearest of twelve typical clients."""
    x = rng.normal(size=(n, 8))
    fixed = np.random.default_rng(11)
    typical = fixed.normal(size=(12, 3))
    nearest = ((x[:, None, :3] - typical) ** 2).sum(axis=2).argmin(axis=1)
    return observed(rng, x, x[:, 0] + x[:, 4], expit(x[:, 4] / 2), fixed.normal(size=12)[nearest])


def many_products(rng: Rng, n: int) -> pd.DataFrame:
    """The effect is a sum of 25 products of two features, of falling size."""
    x = correlated(rng, n, 15, 0.3)
    fixed = np.random.default_rng(12)
    first, second = fixed.integers(0, 15, (2, 25))
    sizes = fixed.choice([-0.8, 0.8], 25) / np.arange(2, 27) ** 0.5
    effect = (np.tanh(x[:, first]) * x[:, second].clip(0)) @ sizes
    return observed(rng, x, np.abs(x[:, 0]) + x[:, 7], expit(x[:, 7] / 2), effect)


def visits(rng: Rng, n: int) -> pd.DataFrame:
    """The outcome is a count, which the treatment multiplies."""
    x = rng.normal(size=(n, 8))
    rate = np.exp(0.5 + 0.5 * x[:, 0] + 0.4 * np.sin(2 * x[:, 1]) + 0.3 * x[:, 2])
    ratio = np.exp(0.3 + 0.4 * np.tanh(x[:, 3] - x[:, 4]) - 0.4 * (x[:, 5] > 0) * (x[:, 1] < 0.5))
    arm = (rng.random(n) < expit(x[:, 0] / 2)).astype(int)
    outcome = rng.poisson(rate * ratio**arm)
    return design_frame(x, arm, outcome, (rate * (ratio - 1))[:, None])


# Held-out designs


def benefit_schedule(rng: Rng, n: int) -> pd.DataFrame:
    """A benefit phases in and out with income a head, and is larger for tenants with children."""
    incomes = rng.lognormal(0, 0.6, (n, 2))
    children = rng.poisson(1.2, n)
    rents = rng.random(n) < 0.5
    x = np.column_stack([incomes, children, rents, rng.normal(size=(n, 6))])
    a_head = incomes.sum(axis=1) / (2 + children)
    benefit = np.interp(a_head, [0.2, 0.45, 0.7, 1.2], [0, 2, 2, 0])
    effect = benefit * (1 + 0.5 * rents * (children > 0)) - 0.5 * (x[:, 4] > 0.7) * (x[:, 5] < 0)
    return observed(rng, x, np.log(a_head) + x[:, 4], expit(1 - 1.5 * a_head.clip(max=2)), effect)


def ridges(rng: Rng, n: int) -> pd.DataFrame:
    """The effect is a sum of three curves, each along its own mixture of six features."""
    x = correlated(rng, n, 12, 0.2)
    directions = np.random.default_rng(13).normal(size=(6, 3))
    a, b, c = (x[:, :6] @ (directions / np.linalg.norm(directions, axis=0))).T
    effect = np.sin(2 * a) + 0.8 * np.abs(b) + np.tanh(3 * c) / 2
    return observed(rng, x, x[:, 0] * x[:, 7] / 2 + x[:, 8], expit(x[:, 8] / 2), effect)


def triage(rng: Rng, n: int) -> pd.DataFrame:
    """The first of fifteen rules that a row meets sets its effect. Half the features are scales."""
    latent = correlated(rng, n, 12, 0.4)
    x = np.column_stack([latent[:, :6], latent[:, 6:].round().clip(-2, 2)])
    fixed = np.random.default_rng(14)
    meets = []
    for _ in range(15):
        features = fixed.choice(12, 3, replace=False)
        signs = fixed.choice([-1, 1], 3)
        meets.append((signs * x[:, features] > fixed.normal(-0.1, 0.3, 3)).all(axis=1))
    effect = np.select(meets, fixed.normal(size=15))
    return observed(rng, x, x[:, 1] + (x[:, 7] > 0), expit(0.4 * x[:, 1] - 0.3 * x[:, 7]), effect)


def two_courses(rng: Rng, n: int) -> pd.DataFrame:
    """One course helps on a ring of two skills; the other by a product of three features."""
    x = rng.uniform(-2, 2, (n, 8))
    ring = 1.5 * np.exp(-3 * (np.hypot(x[:, 0], x[:, 1]) - 1.2) ** 2)
    product = np.tanh(x[:, 2] * x[:, 3]) * (1 + x[:, 4] / 2) + ring / 3
    effects = np.column_stack([ring, product])
    arm = draw_arms(rng, softmax(np.column_stack([np.zeros(n), x[:, [0, 5]] / 3]), axis=1))
    outcome = np.cos(x[:, 0]) + x[:, 5] / 2 + effect_received(effects, arm) + rng.normal(size=n)
    return design_frame(x, arm, outcome, effects)


TUNING = (friedman_effect, segments, many_products, visits)
HELD_OUT = (benefit_schedule, ridges, triage, two_courses)
