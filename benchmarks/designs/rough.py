"""Designs whose truth is not a short sum of simple shapes.

Those in `CONFOUNDED` have a constant effect, and a confounder that is a function of the features.
So all error in the ATE beyond noise is confounding that the centering has left in.
Those in `VARIED` have effects with much to learn.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.designs.parts import Array, feature_frame

Rng = np.random.Generator


def observed(
    rng: Rng, x: Array, base: Array, propensity: Array, effect: Array | float
) -> pd.DataFrame:
    """Assign two arms, and add the effect and standard normal noise to the `base` outcome."""
    arm = (rng.random(len(x)) < propensity).astype(int)
    outcome = base + arm * effect + rng.normal(size=len(x))
    return feature_frame(x).assign(d=arm, y=outcome, tau1=effect)


def random_network(x: Array, seed: int) -> Array:
    """Return a sum of twelve tanh units, standardised for normal features."""
    rng = np.random.default_rng(seed)
    features = x.shape[1]
    inner = rng.normal(size=(features, 12)) * 2 / features**0.5
    offset = rng.normal(size=12)
    outer = rng.normal(size=12)
    reference = np.tanh(rng.normal(size=(20_000, features)) @ inner + offset) @ outer
    return (np.tanh(x @ inner + offset) @ outer - reference.mean()) / reference.std()


def random_tree(x: Array, seed: int, depth: int) -> Array:
    """Return a tree with random splits, and a standard normal value in each leaf."""
    rng = np.random.default_rng(seed)
    leaves = 2**depth
    feature = rng.integers(0, x.shape[1], leaves)
    cut = rng.normal(size=leaves) / 2
    node = np.ones(len(x), int)
    for _ in range(depth):
        node = 2 * node + (x[np.arange(len(x)), feature[node]] > cut[node])
    return rng.normal(size=leaves)[node - leaves]


def towns(x: Array, seed: int, count: int, width: float) -> Array:
    """Return a sum of bumps on a map of the first two features."""
    centres = np.random.default_rng(seed).random((count, 2))
    squared_distance = ((x[:, None, :2] - centres) ** 2).sum(axis=2)
    return np.exp(-squared_distance / width).sum(axis=1)


def correlated(rng: Rng, n: int, p: int, rho: float) -> Array:
    """Draw normal features whose correlation falls by the factor `rho` with each lag."""
    lag = np.abs(np.subtract.outer(range(p), range(p)))
    return rng.normal(size=(n, p)) @ np.linalg.cholesky(rho**lag).T


def kang_schafer(rng: Rng, n: int) -> pd.DataFrame:
    """Kang and Schafer (2007): all is linear in four features that are seen transformed."""
    a, b, c, e = rng.normal(size=(4, n))
    seen = [np.exp(a / 2), b * expit(-a) + 10, (a * c / 25 + 0.6) ** 3, (b + e + 20) ** 2]
    base = 210 + 27.4 * a + 13.7 * (b + c + e)
    return observed(rng, np.column_stack(seen), base, expit(-a + b / 2 - c / 4 - e / 10), 0.0)


def eligibility_rules(rng: Rng, n: int) -> pd.DataFrame:
    x = rng.normal(size=(n, 10))
    confounder = random_tree(x, seed=1, depth=5)
    return observed(rng, x, confounder, expit(confounder), 1.0)


def tangled(rng: Rng, n: int) -> pd.DataFrame:
    x = rng.normal(size=(n, 8))
    confounder = random_network(x, seed=2)
    return observed(rng, x, confounder, expit(confounder), 1.0)


def places(rng: Rng, n: int) -> pd.DataFrame:
    x = rng.random((n, 6))
    confounder = 2 * towns(x, seed=3, count=25, width=0.006) - 0.84
    return observed(rng, x, confounder + x[:, 2], expit(confounder.clip(-2, 2)), 1.0)


def cells(rng: Rng, n: int) -> pd.DataFrame:
    """Region by year, say, where each cell has its own level and treatment rate."""
    region = rng.integers(0, 8, n)
    year = rng.integers(0, 10, n)
    confounder = np.random.default_rng(4).normal(size=(8, 10))[region, year]
    x = np.column_stack([region, year, rng.normal(size=(n, 4))])
    return observed(rng, x, confounder + x[:, 2], expit(confounder), 1.0)


def earnings_shock(rng: Rng, n: int) -> pd.DataFrame:
    """Ten years of earnings; what confounds is the size of one year's change."""
    logs = correlated(rng, n, 10, 0.95)
    confounder = np.abs(logs[:, 4] - logs[:, 5]) / 0.19 - 1.3
    base = confounder + logs[:, 9]
    return observed(rng, np.exp(logs / 2), base, expit(confounder.clip(-2, 2)), 1.0)


def many_weak(rng: Rng, n: int) -> pd.DataFrame:
    x = correlated(rng, n, 100, 0.3)
    confounder = x @ np.random.default_rng(5).normal(size=100) / 10
    return observed(rng, x, confounder, expit(0.8 * confounder), 1.0)


def network_effect(rng: Rng, n: int) -> pd.DataFrame:
    x = rng.normal(size=(n, 10))
    return observed(rng, x, random_network(x, 5), expit(x[:, 0] / 2), random_network(x, 6))


def tree_effect(rng: Rng, n: int) -> pd.DataFrame:
    x = rng.normal(size=(n, 10))
    return observed(rng, x, random_tree(x, 7, 4), expit(x[:, 0] / 2), random_tree(x, 8, 5))


def many_trees_effect(rng: Rng, n: int) -> pd.DataFrame:
    x = rng.normal(size=(n, 20))
    base = sum(random_tree(x, 100 + k, 3) for k in range(20)) / 4.5
    effect = sum(random_tree(x, 200 + k, 3) for k in range(20)) / 4.5
    return observed(rng, x, base, expit(x[:, 0] / 2), effect)


def map_effect(rng: Rng, n: int) -> pd.DataFrame:
    x = rng.random((n, 6))
    return observed(rng, x, 2 * x[:, 2], expit(x[:, 3] - 0.5), 2 * towns(x, 9, 12, 0.015))


CONFOUNDED = (kang_schafer, eligibility_rules, tangled, places, cells, earnings_shock, many_weak)
VARIED = (network_effect, tree_effect, many_trees_effect, map_effect)
