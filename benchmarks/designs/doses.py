"""Simulated doses. Those in `HELD_OUT` were run only once the method was fixed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from benchmarks.designs.parts import Array, feature_frame

Rng = np.random.Generator
TRUTH_DRAWS = 4000  # doses for each row, from which its slope is worked out


def _normal(rng: Rng, n: int) -> Array:
    return rng.normal(size=(n, 10))


@dataclass(frozen=True)
class DoseDesign:
    """How doses are dealt to rows with the features x, and the mean outcome at any dose."""

    doses: Callable[[Rng, Array], Array]
    mean: Callable[[Array, Array], Array]
    features: Callable[[Rng, int], Array] = _normal
    noise: Callable[[Array], Array | float] = lambda x: 1.0

    def draw(self, rows: int, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        x = self.features(rng, rows)
        d = self.doses(rng, x)
        return feature_frame(x).assign(
            d=d, y=self.mean(x, d) + self.noise(x) * rng.normal(size=rows)
        )

    def slopes(self, x: Array) -> Array:
        """Cov(Y, D | x) / Var(D | x)."""
        rng = np.random.default_rng(0)
        d = np.array([self.doses(rng, x) for _ in range(TRUTH_DRAWS)], float)
        y = np.array([self.mean(x, each) for each in d])
        return ((d - d.mean(axis=0)) * y).mean(axis=0) / d.var(axis=0)


def _neighbours(rng: Rng, n: int) -> Array:
    """100 features, each correlated 0.5 with its neighbours only."""
    white = rng.normal(size=(n, 101))
    return (white[:, 1:] + white[:, :-1]) / np.sqrt(2)


THETA = 1 / np.arange(1, 101) ** 2
COLANGELO_LEE = DoseDesign(
    features=_neighbours,
    doses=lambda rng, x: ndtr(3 * x @ THETA) + 0.75 * rng.normal(size=len(x)) - 0.5,
    mean=lambda x, d: 1.2 * d + d**2 + d * x[:, 0] + 1.2 * x @ THETA,
    noise=lambda x: 0.5 + ndtr(x[:, 0]),
)


def _level(x: Array) -> Array:
    return x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] ** 2 / 2


TUNING = {
    "saturating": DoseDesign(
        doses=lambda rng, x: np.exp(0.4 * x[:, 0] - 0.3 * x[:, 1] + 0.7 * rng.normal(size=len(x))),
        mean=lambda x, d: _level(x) + (3 + 1.5 * np.tanh(x[:, 3])) * d / (1 + d),
    ),
    "threshold": DoseDesign(
        doses=lambda rng, x: 10 * rng.beta(2 * np.exp(0.3 * x[:, 0]), 2 * np.exp(0.3 * x[:, 2])),
        mean=lambda x, d: _level(x) + (1 + (x[:, 4] > 0)) * (d > 5.3) + 0.05 * d,
    ),
    "confounded": DoseDesign(
        doses=lambda rng, x: x[:, 0] + 0.6 * np.sin(2 * x[:, 1]) + rng.normal(size=len(x)),
        mean=lambda x, d: 2 * _level(x) + np.sin(d) + d * (0.5 + 0.3 * x[:, 0] * (x[:, 5] > 0)),
    ),
}
HELD_OUT = {
    "inverted_u": DoseDesign(
        doses=lambda rng, x: 4 + x[:, 1] / 2 + (1 + expit(x[:, 0])) * rng.uniform(-2, 2, len(x)),
        mean=lambda x, d: x[:, 1] * x[:, 2] + x[:, 1] - 0.25 * (d - 4 - 0.8 * x[:, 3]) ** 2,
    ),
    "mass_at_zero": DoseDesign(
        doses=lambda rng, x: (
            (rng.random(len(x)) < expit(0.5 + x[:, 0])) * rng.gamma(3, 100 * np.exp(0.3 * x[:, 1]))
        ),
        mean=lambda x, d: _level(x) + 0.5 * (d > 0) + np.log1p(d / 200) * (1 + np.abs(x[:, 6])),
    ),
    "counts": DoseDesign(
        doses=lambda rng, x: rng.poisson(3 * np.exp(0.3 * x[:, 0] + 0.2 * (x[:, 2] > 0))),
        mean=lambda x, d: np.abs(x[:, 0] + x[:, 2]) + np.sqrt(d) * (1 + x[:, 7] * x[:, 8] / 2),
    ),
}
DESIGNS = {"colangelo_lee": COLANGELO_LEE, **TUNING, **HELD_OUT}
