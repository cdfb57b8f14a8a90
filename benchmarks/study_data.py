"""Coverage and size with clusters, weights, gaps and poor overlap: python -m benchmarks.study_data

Each sample has two outcomes. `y` has an effect of 1 + group / 2, for the intervals. `flat` has
the same noise and an effect of 1, for the sequential test.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.simulation import covers, main, train

RUNS = dict.fromkeys(["40 clusters", "400 clusters", "weights", "missing"], 500) | {"overlap": 200}
ROWS = 1600


def _frame(rng, x, propensity, baseline, **columns):
    group = rng.integers(3, size=len(x))
    d = columns.pop("d", rng.random(len(x)) < propensity).astype(int)
    untreated = baseline + rng.normal(size=len(x))
    frame = pd.DataFrame(x).add_prefix("x").assign(group=group, d=d, **columns)
    return frame.assign(y=untreated + d * (1 + group / 2), flat=untreated + d)


def clustered(rng, clusters):
    """Whole clusters are treated, by a feature of theirs; each has its own level of the outcome."""
    cluster = np.arange(ROWS) % clusters
    shared = rng.normal(size=(clusters, 2))
    treated = rng.random(clusters) < expit(0.4 * shared[:, 0])
    x = np.column_stack([shared[cluster], rng.normal(size=(ROWS, 3))])
    baseline = 0.4 * x[:, 0] + np.abs(x[:, 2]) + 0.5 * rng.normal(size=clusters)[cluster]
    return _frame(rng, x, 0, baseline, d=treated[cluster], cluster=cluster), {
        "var_cluster_name": "cluster"
    }


def weighted(rng):
    """The chance to be sampled depends on the outcome and the group: unweighted means are off."""
    x = rng.normal(size=(4 * ROWS, 5))
    frame = _frame(rng, x, expit(0.6 * x[:, 0]), x[:, 0] + np.sin(x[:, 1]))
    chance = 0.08 + 0.35 * expit((frame.flat - 1) * frame.d + frame.group - 1 + frame.x2)
    return frame.assign(w=1 / chance)[rng.random(len(frame)) < chance], {"var_w_name": "w"}


def missing(rng):
    """30% of values are missing. Treatment follows what was seen, the outcome what was true."""
    x = rng.normal(size=(ROWS, 5))
    gaps = rng.random(x.shape) < 0.3
    index = np.where(gaps, 0.5, x)[:, :2] @ [0.7, -0.5]
    baseline = x[:, 0] + np.maximum(x[:, 1], 0) + 0.8 * gaps[:, 0]
    return _frame(rng, np.where(gaps, np.nan, x), expit(index), baseline), {}


def overlap(seed):
    """200 treated rows, shifted by 1.2 to 1.5 standard deviations in three features."""
    rng = np.random.default_rng(seed)
    d = np.arange(15_000) < 200
    x = rng.normal(size=(len(d), 6)) + np.outer(d, [1.5, -1.2, 1.2, 0, 0, 0])
    baseline = 2 * np.logaddexp(0, x[:, 0]) - x[:, 1] + 0.3 * x[:, 2] * x[:, 0]
    frame = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(d=d, y=baseline + d * (1 + 0.4 * x[:, 0]) + rng.normal(size=len(d)))
    )
    atet = train(frame).predict().atet()
    z = (atet.estimate[0] - 1.6) / atet.se[0]
    yield {"measure": "ATET within two standard errors", "hit": abs(z) < 2, "z": z}


def run(design, seed):
    if design == "overlap":
        yield from overlap(seed)
        return
    rng = np.random.default_rng(seed)
    if "clusters" in design:
        frame, keywords = clustered(rng, int(design.split()[0]))
    else:
        frame, keywords = {"weights": weighted, "missing": missing}[design](rng)
    model = train(frame, var_y_name=["y", "flat"], var_x_name_unord="group", **keywords)
    results = model.predict()
    yield from covers("ATE", results.ate(outcome="y"), 1.5)
    yield from covers("GATE", results.gate("group", outcome="y"), [1, 1.5, 2])
    folds = min(5, model.study.scores.sample.units_by_arm().min() // 2)  # 2 clusters an arm each
    test = model.validator.sequential(folds, outcome="flat")
    yield {"measure": "sequential test rejects", "hit": test.p_value < 0.05, "z": test.statistic}


if __name__ == "__main__":
    main("study_data", run, RUNS)
