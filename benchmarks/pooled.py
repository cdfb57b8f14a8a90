"""Size, power and steadiness of the pooled test: python -m benchmarks.pooled

The test reads the scores alone, so these models have few trees. A design whose name ends in
/seeds is trained with ten seeds, and is a hit if its p-values stay within a factor of three.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import study_data
from benchmarks.designs import draw, standard
from benchmarks.designs.parts import Array
from benchmarks.simulation import Record, main, model_for, rejects

RUNS = {
    "no_effect": 500,
    "weak_null": 500,
    "40 clusters": 50,
    "400 clusters": 50,
    "weights": 50,
    "weak": 60,
    "weak_reversed": 60,
    "weak_trial": 60,
    "checkerboard": 12,
    "window": 12,
    "weak/seeds": 3,
    "weak_reversed/seeds": 3,
    "weak_trial/seeds": 3,
}
ROWS = 2500
FEATURES = 5
TREES = 20
SEEDS = 10
STEADY_FACTOR = 3
LEAST_JUDGED = 0.005  # Smaller p-values count as this one.


def checkerboard(x: Array) -> Array:
    """The effect changes sign with each quarter of two features."""
    return 0.3 * np.sign(np.sin(4 * np.pi * x[:, 0]) * np.sin(4 * np.pi * x[:, 1]))


def window(x: Array) -> Array:
    """Only those within a threshold of the middle of a feature gain."""
    return 0.6 * (np.abs(x[:, 2] - 0.5) < 0.15)


WITHOUT_TREND = {effect.__name__: effect for effect in (checkerboard, window)}


def study(design: str, seed: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return a frame, and the keywords that it needs."""
    rng = np.random.default_rng(seed)
    if design in study_data.DESIGNS:
        frame, keywords = study_data.DESIGNS[design](rng)
        return frame, keywords | {"var_y_name": "flat", "var_x_name_unord": "group"}
    if design in WITHOUT_TREND:
        truth = standard.weak(rng, ROWS, FEATURES)
        truth = replace(truth, effects=WITHOUT_TREND[design](truth.x)[:, None])
        return standard.observe(rng, truth), {}
    return draw(design, 1500 if design == "no_effect" else ROWS, seed, FEATURES), {}


def run(design: str, seed: int) -> Iterator[Record]:
    name, _, repeats = design.partition("/")
    frame, keywords = study(name, seed)
    model = model_for(frame, cf_boot=TREES, gen_mp_parallel=1, **keywords)
    if not repeats:
        yield rejects("pooled", model.train(frame).validator.pooled())
        return
    tests = [model.set_params(gen_seed=s).train(frame).validator.pooled() for s in range(SEEDS)]
    p_values = np.clip([test.p_value for test in tests], LEAST_JUDGED, 1)
    factor = p_values.max() / p_values.min()
    yield {"measure": "steady", "hit": factor <= STEADY_FACTOR, "p_values": p_values.tolist()}


if __name__ == "__main__":
    main("pooled", run, RUNS)
