"""Coverage of 95% intervals for aggregates: python -m benchmarks.coverage

On training rows the truth is the design's population value. The new population is one fixed
sample, shifted by about half a standard deviation in two features. Groups are formed once by a
feature (`band`), and once by a column that the model has never seen (`side`).
"""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.designs import draw
from benchmarks.simulation import Record, covers, main, train
from mcf import Estimates, Results

RUNS = {"setup_d": 500, "three_arms": 500}
ROWS = 2500
FEATURES = 6
GROUPINGS = ("band", "side")

POPULATION_ROWS = 1_000_000
POPULATION_SEED = 10**6  # No run has a seed this high.
SHIFTED_ROWS = 2000

Truths = dict[str, np.ndarray]


def sample(design: str, rows: int, seed: int) -> pd.DataFrame:
    """Draw from a design, and add the columns that form groups."""
    frame = draw(design, rows, seed, FEATURES)
    return frame.assign(band=np.digitize(frame.x0, [-0.5, 0.5]), side=frame.x3 > 0)


def truths(frame: pd.DataFrame) -> Truths:
    """Return the true values in a frame by measure, in the order in which results list them."""
    effects = frame.filter(regex="^tau")
    treatments = range(1, frame.d.max() + 1)
    values = {
        "ATE": effects.mean().to_numpy(),
        "ATET": np.array([effects[f"tau{arm}"][frame.d == arm].mean() for arm in treatments]),
    }
    for grouping in GROUPINGS:
        gates = effects.groupby(frame[grouping]).mean().to_numpy().T  # (treatments, groups)
        values[f"GATE {grouping}"] = gates.ravel()
        values[f"difference {grouping}"] = (gates[:, 1:] - gates[:, :1]).ravel()
    return values


def aggregates(results: Results) -> dict[str, Estimates]:
    """Return the estimates of what `truths` returns."""
    estimates = {"ATE": results.ate(), "ATET": results.atet()}
    for grouping in GROUPINGS:
        gates = results.gate(grouping)
        estimates[f"GATE {grouping}"] = gates
        estimates[f"difference {grouping}"] = gates.differences()
    return estimates


@functools.cache
def populations(design: str) -> tuple[Truths, pd.DataFrame, Truths]:
    """Return the truths of the design's population, the shifted sample, and its truths."""
    everyone = sample(design, POPULATION_ROWS, POPULATION_SEED)
    # Sampling in proportion to exp(a x) moves the mean of a standard normal x by a.
    tilt = np.exp(0.5 * everyone.x0 - 0.4 * everyone.x3)
    drawn = np.random.default_rng(0).choice(len(everyone), SHIFTED_ROWS, p=tilt / tilt.sum())
    shifted = everyone.iloc[drawn].reset_index(drop=True)
    return truths(everyone), shifted, truths(shifted)


def run(design: str, seed: int) -> Iterator[Record]:
    """Train once, and check each interval on the training rows and on the new population."""
    truth, shifted, shifted_truth = populations(design)
    frame = sample(design, ROWS, seed)
    model = train(frame, var_x_name_unord="band")
    for measure, estimates in aggregates(model.predict(frame)).items():
        yield from covers(f"training: {measure}", estimates, truth[measure])
    for measure, estimates in aggregates(model.predict(shifted)).items():
        yield from covers(f"new: {measure}", estimates, shifted_truth[measure])


if __name__ == "__main__":
    main("coverage", run, RUNS)
