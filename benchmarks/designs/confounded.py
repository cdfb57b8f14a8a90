"""Confounding of further kinds. Those in `HELD_OUT` were run only once the method was fixed.

A frame with a column `cluster` has clusters. The designs on ACIC's features need MCF_DATA.
"""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from benchmarks.designs.parts import Array, design_frame, draw_arms, effect_received
from benchmarks.designs.rough import Rng, correlated, observed, random_network, random_tree


def _standardised(values: Array) -> Array:
    return (values - values.mean(axis=0)) / values.std(axis=0)


@functools.cache
def _acic_features() -> Array:
    """Return the real features of ACIC 2016, with a dummy for each level."""
    features = pd.read_csv(Path(os.environ["MCF_DATA"], "acic2016", "x.csv"))
    return pd.get_dummies(features, dtype=float).to_numpy(float)


def _acic_rows(rng: Rng, n: int) -> tuple[Array, Array]:
    """Draw rows of ACIC's features; also return their standardised ranks in the fine features."""
    x = _acic_features()
    fine = [len(np.unique(column)) > 20 for column in x.T]
    ranks = _standardised(pd.DataFrame(x[:, fine]).rank().to_numpy())
    rows = rng.choice(len(x), n, replace=n > len(x))
    return x[rows], ranks[rows]


# For development


def distance(rng: Rng, n: int) -> pd.DataFrame:
    """What counts is how far four features lie from a norm."""
    x = rng.normal(size=(n, 12))
    confounder = 1.4 * np.cos(2.2 * np.linalg.norm(x[:, :4] - 0.3, axis=1))
    return observed(rng, x, confounder + x[:, 5] / 2, expit(confounder), 1.0)


def three_rules(rng: Rng, n: int) -> pd.DataFrame:
    """Three arms, each of which has its own kind of selection."""
    x = rng.normal(size=(n, 8))
    first = random_tree(x, seed=11, depth=4)
    second = 1.2 * np.sin(x[:, 0] + x[:, 1] - x[:, 2])
    arm = draw_arms(rng, softmax(0.8 * np.column_stack([0 * first, first, second]), axis=1))
    effects = np.tile([1.0, 0.5], (n, 1))
    outcome = first + second + effect_received(effects, arm) + rng.normal(size=n)
    return design_frame(x, arm, outcome, effects)


def small_twist(rng: Rng, n: int) -> pd.DataFrame:
    """An eighth as many rows as the other designs get."""
    x = rng.normal(size=(n // 8, 5))
    confounder = 1.5 * np.sin(1.5 * (x[:, 0] - x[:, 1]))
    return observed(rng, x, confounder + x[:, 2], expit(confounder), 1.0)


def three_way_cells(rng: Rng, n: int) -> pd.DataFrame:
    """Each cell of age band, sector and sex has its own level and treatment rate."""
    cell = rng.integers(0, [7, 9, 2], size=(n, 3))
    confounder = 0.8 * np.random.default_rng(12).normal(size=(7, 9, 2))[tuple(cell.T)]
    x = np.column_stack([cell, rng.integers(0, 5, (n, 3)), rng.normal(size=(n, 3))])
    return observed(rng, x, confounder + x[:, 6] ** 2 / 2, expit(confounder + x[:, 6] / 3), 1.0)


def acic_network(rng: Rng, n: int) -> pd.DataFrame:
    x, ranks = _acic_rows(rng, n)
    confounder = random_network(ranks[:, :6], seed=13)
    return observed(rng, x, confounder, expit(confounder), 1.0)


# Held out


def birth_cohort(rng: Rng, n: int) -> pd.DataFrame:
    """Age and year are features; what confounds is a rough function of their difference."""
    age = rng.integers(20, 60, n)
    year = rng.integers(0, 15, n)
    by_cohort = np.convolve(np.random.default_rng(21).normal(size=58), np.ones(4) / 2, "valid")
    confounder = by_cohort[age - year - 6]
    x = np.column_stack([age, year, rng.normal(size=(n, 5))])
    return observed(rng, x, confounder + age / 20, expit(confounder.clip(-2, 2)), 1.0)


def weakest_score(rng: Rng, n: int) -> pd.DataFrame:
    """Places go by the gap between a person's best and worst of five test scores."""
    x = correlated(rng, n, 15, 0.4)
    confounder = 1.2 * (np.ptp(x[:, 2:7], axis=1) - 2)
    return observed(rng, x, confounder + x[:, 0], expit(confounder.clip(-2, 2)), 1.0)


def debt_ratio(rng: Rng, n: int) -> pd.DataFrame:
    """A binary outcome, confounded by bands of a ratio of two skewed amounts."""
    x = np.exp(correlated(rng, n, 8, 0.6))
    ratio = x[:, 0] / x[:, 1]
    confounder = 2.0 * ((ratio > 0.7) & (ratio < 1.6)) - 1 + 0.8 * (x[:, 2] * x[:, 3] > 2)
    arm = (rng.random(n) < expit(confounder)).astype(int)
    outcome = rng.random(n) < 0.1 + 0.75 * expit(2 * confounder) + 0.1 * arm
    return design_frame(x, arm, outcome.astype(float), np.full((n, 1), 0.1))


def villages(rng: Rng, n: int) -> pd.DataFrame:
    """Clusters of 20 rows share noise, and two features that interact with the rows' own."""
    cluster = np.arange(n) // 20
    of_cluster = rng.normal(size=(n // 20 + 1, 3))[cluster]
    x = np.column_stack([of_cluster[:, :2], rng.normal(size=(n, 6))])
    confounder = 1.3 * np.tanh(2 * (x[:, 0] + x[:, 2]) * (x[:, 1] - x[:, 3]))
    base = confounder + x[:, 4] + of_cluster[:, 2] / 2
    return observed(rng, x, base, expit(confounder), 1.0).assign(cluster=cluster)


def acic_rules(rng: Rng, n: int) -> pd.DataFrame:
    x, ranks = _acic_rows(rng, n)
    confounder = sum(random_tree(ranks, seed=30 + k, depth=3) for k in range(4)) / 1.8
    return observed(rng, x, confounder + ranks[:, 0], expit(confounder.clip(-2, 2)), 1.0)


def small_rules(rng: Rng, n: int) -> pd.DataFrame:
    """An eighth as many rows as the other designs get, in three arms."""
    x = rng.normal(size=(n // 8, 6))
    confounder = 1.5 * (np.abs(x[:, 0] + x[:, 3]) < 0.9) - 0.7 + 0.5 * x[:, 1] * (x[:, 2] > 0)
    arm = draw_arms(rng, softmax(np.outer(confounder, [0, 1, -0.7]), axis=1))
    effects = np.tile([1.0, 0.5], (len(x), 1))
    outcome = 1.5 * confounder + effect_received(effects, arm) + rng.normal(size=len(x))
    return design_frame(x, arm, outcome, effects)


TUNING = (distance, three_rules, small_twist, three_way_cells, acic_network)
HELD_OUT = (birth_cohort, weakest_score, debt_ratio, villages, acic_rules, small_rules)
