"""Studies with 24 monthly outcomes, y0 to y23, whose effects are tau0 to tau23."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from benchmarks.designs.parts import feature_frame

MONTHS = 24
OUTCOMES = [f"y{month}" for month in range(MONTHS)]
TIME = np.linspace(0, 1, MONTHS)

# From the features (features, rows, 1) and the arm (rows, 1): outcomes and effects by month.
Design = Callable[[np.random.Generator, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def _noise(rng: np.random.Generator, rows: int, persistence: float) -> np.ndarray:
    """Standard normal, with this correlation between one month and the next."""
    shocks = rng.normal(size=(rows, MONTHS))
    shocks[:, 1:] *= np.sqrt(1 - persistence**2)
    return lfilter([1], [1, -persistence], shocks)


def _level(x: np.ndarray) -> np.ndarray:
    return x[0] + np.sin(2 * x[4]) + x[2] * x[5] / 2 + TIME * np.abs(x[3])


def _lock_in(x: np.ndarray) -> np.ndarray:
    """An early loss for some, and a later gain for others."""
    return -np.exp(-5 * TIME) * expit(2 * x[0]) + TIME * (np.maximum(x[1], 0) + (x[2] > 0.5))


def fading(rng, x, arm):
    """One pattern of effects that fades, in independent noises."""
    effect = (1 + np.maximum(x[0] + x[1], 0)) / (1 + 3 * TIME)
    return _level(x) + arm * effect + _noise(rng, len(arm), 0), effect


def persistent(rng, x, arm):
    """Noise that persists, so that the months tell less together."""
    return _level(x) + arm * _lock_in(x) + _noise(rng, len(arm), 0.9), _lock_in(x)


def constant(rng, x, arm):
    """Effects that do not vary between people."""
    effect = np.tile(TIME - 0.3, (len(arm), 1))
    return _level(x) + arm * effect + _noise(rng, len(arm), 0.7), effect


def one_apart(rng, x, arm):
    """The last outcome has a rough confounder and an effect of its own."""
    is_last = TIME == 1
    effect = np.where(is_last, 1.0 * ((x[6] > 0) == (x[7] > 0)), _lock_in(x))
    level = np.where(is_last, 2.0 * (x[0] > 0.3) * (x[3] < 0.5) * (x[8] > -1), _level(x))
    return level + arm * effect + _noise(rng, len(arm), 0.7), effect


def employment(rng, x, arm):
    """Outcomes of 0 or 1, in spells."""
    index = _level(x) / 2 - 0.5
    effect = ndtr(index + _lock_in(x) / 2) - ndtr(index)
    return 1.0 * (index + arm * _lock_in(x) / 2 > _noise(rng, len(arm), 0.9)), effect


def earnings(rng, x, arm):
    """Skewed amounts, which the programme multiplies."""
    mean = np.exp(_level(x) / 3)
    effect = mean * np.expm1(0.1 + _lock_in(x) / 5)
    return (mean + arm * effect) * np.exp(0.6 * _noise(rng, len(arm), 0.8) - 0.18), effect


DESIGNS: dict[str, Design] = {
    each.__name__: each for each in (fading, persistent, constant, one_apart, employment, earnings)
}


def draw_months(design: str, rows: int, seed: int, features: int = 10) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(features, rows, 1))
    arm = 1 * (rng.random((rows, 1)) < expit(0.6 * x[0] + 0.5 * (x[3] < 0.5) - 0.3 * x[4] - 0.4))
    outcomes, effects = DESIGNS[design](rng, x, arm)
    columns = [
        feature_frame(x[..., 0].T).assign(d=arm[:, 0]),
        pd.DataFrame(outcomes).add_prefix("y"),
        pd.DataFrame(effects).add_prefix("tau"),
    ]
    return pd.concat(columns, axis=1)
