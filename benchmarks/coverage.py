"""Coverage of 95% intervals for aggregates: python -m benchmarks.coverage

On training rows the truth is the design's population value. The new population is one fixed
sample, shifted by about half a standard deviation in two features. Groups are formed once by a
feature, and once by a Series that the model has never seen.
"""

import functools

import numpy as np

from benchmarks.designs import draw
from benchmarks.simulation import covers, main, train

RUNS = {"setup_d": 500, "three_arms": 500}
ROWS, FEATURES = 2500, 6


def sample(design, rows, seed):
    frame = draw(design, rows, seed, FEATURES)
    return frame.assign(band=np.digitize(frame.x0, [-0.5, 0.5]), side=frame.x3 > 0)


def truths(frame):
    effects = frame.filter(regex="^tau")
    found = {
        "ATE": effects.mean(),
        "ATET": [effects[f"tau{k}"][frame.d == k].mean() for k in range(1, frame.d.max() + 1)],
    }
    for name in ("band", "side"):
        means = effects.groupby(frame[name]).mean().to_numpy().T
        found |= {
            f"GATE {name}": means.ravel(),
            f"difference {name}": (means[:, 1:] - means[:, :1]).ravel(),
        }
    return {measure: np.asarray(values) for measure, values in found.items()}


@functools.cache
def populations(design):
    everyone = sample(design, 1_000_000, 10**6)
    tilt = np.exp(0.5 * everyone.x0 - 0.4 * everyone.x3)
    drawn = np.random.default_rng(0).choice(len(everyone), 2000, p=tilt / tilt.sum())
    shifted = everyone.iloc[drawn].reset_index(drop=True)
    return truths(everyone), shifted, truths(shifted)


def run(design, seed):
    truth, shifted, shifted_truth = populations(design)
    frame = sample(design, ROWS, seed)
    model = train(frame, var_x_name_unord="band")
    for where, rows, values in (("training", frame, truth), ("new", shifted, shifted_truth)):
        results = model.predict(rows)
        found = {"ATE": results.ate(), "ATET": results.atet()}
        for name in ("band", "side"):
            gate = results.gate(name)
            found |= {f"GATE {name}": gate, f"difference {name}": gate.differences()}
        for measure, estimates in found.items():
            yield from covers(f"{where}: {measure}", estimates, values[measure])


if __name__ == "__main__":
    main("coverage", run, RUNS)
