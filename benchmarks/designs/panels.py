"""Panels with known effects. A frame has `unit`, `time`, `d`, `y`, features and each row's `tau`.

The estimator's design was chosen on `staggered` and on Sant'Anna and Zhao's designs. The others
serve the published figures only.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, softmax

from benchmarks.designs.parts import Array, draw_arms, feature_frame

NEVER = 10**6


def long_frame(x: Array, start: Array, untreated: Array, effect: Array) -> pd.DataFrame:
    """From each unit's features and start, and from tables (units, times)."""
    unit, time = np.indices(untreated.shape).reshape(2, -1)
    treated = time >= start[unit]
    tau = effect.ravel() * treated
    frame = feature_frame(x[unit]).assign(unit=unit, time=time, start=start[unit])
    return frame.assign(d=treated.astype(int), y=untreated.ravel() + tau, tau=tau)


def santanna_zhao(rng: Generator, units: int, number: int) -> pd.DataFrame:
    """Design 1 to 4 of Sant'Anna and Zhao (2020): two times, and no effect."""
    x = rng.normal(size=(units, 4))
    a, b, c, d = x.T
    z = np.column_stack(
        [np.exp(a / 2), 10 + b / (1 + np.exp(a)), (0.6 + a * c / 25) ** 3, (20 + b + d) ** 2]
    )
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    for_outcome = z if number <= 2 else x
    for_treatment = z if number % 2 else x
    level = 210 + for_outcome @ [27.4, 13.7, 13.7, 13.7]
    treated = rng.random(units) < expit(0.75 * for_treatment @ [-1, 0.5, -0.25, -0.1])
    own = rng.normal(treated * level)
    untreated = np.outer(level, [1, 2]) + own[:, None] + rng.normal(size=(units, 2))
    return long_frame(z, np.where(treated, 1, NEVER), untreated, np.zeros(untreated.shape))


def _starts(rng: Generator, log_odds: list[Array], starts: list[int]) -> Array:
    chances = softmax(np.column_stack([np.zeros(len(log_odds[0])), *log_odds]), axis=1)
    return np.take([NEVER, *starts], draw_arms(rng, chances))


def staggered(rng: Generator, units: int, varies: bool = True, features: int = 6) -> pd.DataFrame:
    """Three cohorts in eight times. The features drive the start and a steady trend."""
    x = rng.normal(size=(units, features))
    start = _starts(rng, [0.7 * x[:, 0] - 0.7, 0.5 * x[:, 1] - 0.7, 0.4 * x[:, 0] - 0.5], [3, 4, 6])
    time = np.arange(8)
    trend = 0.25 * x[:, 0] + 0.2 * np.abs(x[:, 1])
    level = x[:, 0] + (start < NEVER) + rng.normal(size=units)
    untreated = level[:, None] + np.outer(trend, time) + np.sin(time) + rng.normal(size=(units, 8))
    size = 1 + varies * (np.tanh(x[:, 2]) + 0.5 * (x[:, 0] > 0))
    effect = size[:, None] * (1 + 0.4 * (time - start[:, None]).clip(0))
    return long_frame(x, start, untreated, effect)


def shocks(rng: Generator, units: int, varies: bool = True) -> pd.DataFrame:
    """A recession hits by a product of features. Noise persists, and a tenth of rows are lost."""
    x = rng.uniform(-1.5, 1.5, (units, 8))
    exposure = x[:, 0] * (x[:, 1] > 0)
    start = _starts(rng, [exposure - 0.5, 0.5 * x[:, 2] - 0.5], [2, 4])
    time = np.arange(7)
    cycle = np.array([0, 0.3, -0.6, -1, -0.4, 0.2, 0.5])
    noise = rng.normal(0, 0.5, (units, 7)).cumsum(axis=1) + rng.normal(0, 0.5, (units, 7))
    untreated = (
        (start == 2)[:, None] + np.outer(exposure, cycle) + np.outer(x[:, 2] / 8, time) + noise
    )
    since = (time - start[:, None]).clip(0)
    effect = (1 + varies * 1.5 * (x[:, [3]] > 0.3)) * 0.7**since + varies * x[:, [4]] * since / 5
    frame = long_frame(x, start, untreated, effect)
    return frame[rng.random(len(frame)) < 0.9]


def states(rng: Generator, units: int, varies: bool = True) -> pd.DataFrame:
    """Fifty states start in small cohorts, and have shocks of their own. Units have weights."""
    state = rng.integers(50, size=units)
    x = rng.normal(size=(units, 5))
    x[:, 0] += rng.normal(0, 0.5, 50)[state]
    start = rng.choice([2, 3, 4, 5, 6, 7, NEVER], 50, p=[0.1] * 6 + [0.4])[state]
    time = np.arange(8)
    noise = rng.normal(0, 0.2, (50, 8))[state] + rng.normal(size=(units, 8))
    untreated = np.outer(0.15 * x[:, 0], time) + rng.normal(size=(units, 1)) + noise
    effect = np.sqrt(1 + (time - start[:, None]).clip(0)) * (0.5 + varies * x[:, [1]].clip(0))
    frame = long_frame(x, start, untreated, effect)
    return frame.assign(cluster=state[frame.unit], w=rng.uniform(0.5, 2, units)[frame.unit])


def large(rng: Generator, units: int) -> pd.DataFrame:
    """Five cohorts in ten times, with twenty features."""
    x = rng.normal(size=(units, 20))
    start = _starts(rng, [0.4 * x[:, k] - 1 for k in range(5)], [3, 4, 5, 6, 7])
    time = np.arange(10)
    trend = 0.2 * x[:, 0] + 0.1 * x[:, 1] * x[:, 5]
    untreated = x[:, [2]] + np.outer(trend, time) + rng.normal(size=(units, 10))
    effect = (1 + np.tanh(x[:, [6]])) * (1 + 0.2 * (time - start[:, None]).clip(0))
    return long_frame(x, start, untreated, effect)


STAGGERED = {design.__name__: design for design in (staggered, shocks, states)}
