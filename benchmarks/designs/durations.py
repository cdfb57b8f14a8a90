"""Censored times: the four settings of Cui et al. (2023), and two that were run only afterwards."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import beta

from benchmarks.designs.parts import Array, feature_frame

Rng = np.random.Generator
Times = Callable[[Rng, Array, Array | int], Array]  # from the features and the arm


def _bump(x: Array) -> Array:
    return (1 + beta.pdf(x[:, 0], 2, 4)) / 4


@dataclass(frozen=True)
class Durations:
    event: Times
    censoring: Times
    horizons: dict[str, float]  # by gen_y_type
    propensity: Callable[[Array], Array] = _bump

    def draw(self, rows: int, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        x = rng.random((rows, 15))
        d = 1 * (rng.random(rows) < self.propensity(x))
        event = self.event(rng, x, d)
        censoring = self.censoring(rng, x, d)
        return feature_frame(x).assign(
            d=d, y=np.minimum(event, censoring), event=1 * (event <= censoring)
        )

    def in_both_arms(self, x: Array, seed: int) -> list[Array]:
        """Times in arm 0 and arm 1, from the same random numbers."""
        return [self.event(np.random.default_rng(seed), x, d) for d in (0, 1)]


def _exponential(rng: Rng, x: Array) -> Array:
    return rng.exponential(size=len(x))


def _horizons(mean: float, survival: float) -> dict[str, float]:
    return {"restricted_mean": mean, "survival": survival}


def _first_event(rng: Rng, x: Array, d: Array | int) -> Array:
    low = x[:, 0] < 0.5
    root = np.sqrt(x[:, 1])
    level = -1.85 - 0.8 * low + 0.7 * root + 0.2 * x[:, 2]
    return np.exp(level + (0.7 - 0.4 * low - 0.4 * root) * d + rng.normal(size=len(x)))


def _first_censoring(rng: Rng, x: Array, d: Array | int) -> Array:
    root = np.sqrt(x[:, 1])
    index = -1.75 - 0.5 * root + 0.2 * x[:, 2] + (1.15 + 0.5 * (x[:, 0] < 0.5) - 0.3 * root) * d
    return np.sqrt(_exponential(rng, x) / np.exp(index))


CUI = {
    "cui_1": Durations(_first_event, _first_censoring, _horizons(1.5, 0.8)),
    "cui_2": Durations(
        lambda rng, x, d: (_exponential(rng, x) / np.exp(x[:, 0] + (x[:, 1] - 0.5) * d)) ** 2,
        lambda rng, x, d: rng.uniform(0, 3, len(x)),
        _horizons(2, 1.2),
    ),
    "cui_3": Durations(
        lambda rng, x, d: rng.poisson(
            x[:, 1] ** 2 + x[:, 2] + 6 + 2 * (np.sqrt(x[:, 0]) - 0.3) * d
        ),
        lambda rng, x, d: rng.poisson(12 + np.log1p(np.exp(x[:, 2]))),
        _horizons(15, 10),
    ),
    "cui_4": Durations(
        lambda rng, x, d: rng.poisson(x[:, 1] + x[:, 2] + np.maximum(0, x[:, 0] - 0.3) * d),
        lambda rng, x, d: rng.poisson(1 + np.log1p(np.exp(x[:, 2]))),
        _horizons(3, 2),
        lambda x: expit(x[:, 0]) * expit(x[:, 1]),
    ),
}
HELD_OUT = {
    # The frail drop out of the treated arm, and censoring removes half of the events.
    "dropping_out": Durations(
        lambda rng, x, d: (
            _exponential(rng, x) * np.exp(1 - 2 * x[:, 0] + 1.5 * (x[:, 3] - 0.3) * d)
        ),
        lambda rng, x, d: _exponential(rng, x) * np.exp(0.7 - x[:, 0] - (x[:, 0] - 0.2) * d),
        _horizons(1.5, 1),
        lambda x: expit(2 * x[:, 0] - 1),
    ),
    # A course first keeps people from jobs and then helps some; time is in whole months.
    "locked_in": Durations(
        lambda rng, x, d: np.ceil(
            3 * d
            + 12
            * _exponential(rng, x)
            * np.exp(x[:, 4] - 0.5 - 1.5 * d * (x[:, 5] > 0.5) * x[:, 6])
        ),
        lambda rng, x, d: np.ceil(rng.uniform(6, 30 + 20 * x[:, 4])),
        _horizons(24, 12),
        lambda x: 0.3 + 0.4 * x[:, 4],
    ),
}
DESIGNS = CUI | HELD_OUT
