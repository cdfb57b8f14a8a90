"""Size and power with few clusters or few events: python -m benchmarks.few_clusters

The treatment has no effect on average in any group, so every hypothesis is true, and a hit is a
rejection at 5%. Cluster sizes are log-normal; of 20, the largest has some 20 times the rows of the
smallest. Clusters differ in their outcomes and in their effects, by half the noise's spread each.

For power, one estimate is then moved by six of its standard errors, as if its rows' effects were
that much larger, or events are made more frequent by the treatment.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.simulation import TEST_LEVEL, Record, main, model_for
from mcf import Estimates, ModifiedCausalForest, NotApplicable, OptimalPolicy

# Aggregates hardly depend on the forest, and there are thousands of fits.
QUICK = {"cf_boot": 8, "lc_cs_cv_k": 3, "gen_mp_parallel": 1}
CLUSTER_SPREAD = 0.5
SIZE_SPREAD = 0.8  # of the logarithm of a cluster's size
EVENT_RATE = 0.01
GROUPS = 4
GAP = 6  # standard errors
NEW_ROWS = 300


class Design(NamedTuple):
    rows: int
    clusters: int | None = None  # without any, the outcome is a rare event
    by_cluster: bool = False  # whether whole clusters are treated
    treated: float = 0.5
    instrument: bool = False
    risk_ratio: float = 1  # of the treated in the last group


DESIGNS = {
    "within_10": Design(rows=1000, clusters=10),
    "within_20": Design(rows=1000, clusters=20),
    "within_76": Design(rows=1500, clusters=76),
    "by_20": Design(rows=1000, clusters=20, by_cluster=True),
    "by_76": Design(rows=1500, clusters=76, by_cluster=True),
    "instrument_10": Design(rows=1000, clusters=10, instrument=True),
    "rare": Design(rows=3000, treated=0.1),
    "rare_instrument": Design(rows=3000, treated=0.3, instrument=True),
    "rare_effect": Design(rows=3000, risk_ratio=8),
}
RUNS = dict.fromkeys(DESIGNS, 500) | {"rare_effect": 100}


def sample(design: Design, seed: int) -> pd.DataFrame:
    """Draw a study. `x0` and `g` vary between rows, `z` and `h` only between clusters."""
    rng = np.random.default_rng(seed)
    rows = design.rows
    clusters = design.clusters or rows
    cluster = np.arange(rows)
    if design.clusters:
        size = rng.lognormal(0, SIZE_SPREAD, clusters)
        cluster[clusters:] = rng.choice(clusters, rows - clusters, p=size / size.sum())

    def each_cluster() -> np.ndarray:
        return rng.normal(size=clusters)[cluster]

    frame = pd.DataFrame({"cluster": cluster, "x0": rng.normal(size=rows), "z": each_cluster()})
    frame["g"] = rng.integers(GROUPS, size=rows)
    frame["h"] = (rng.permutation(clusters) % (2 if clusters <= 20 else GROUPS))[cluster]
    offered = rng.random(rows) < design.treated
    if design.by_cluster:
        offered = (rng.permutation(clusters) < design.treated * clusters)[cluster]
    frame["offer"] = offered
    frame["d"] = rng.random(rows) < np.where(offered, 0.8, 0.1) if design.instrument else offered

    if design.clusters is None:
        ratio = np.where(frame.d & (frame.g == GROUPS - 1), design.risk_ratio, 1)
        return frame.assign(y=rng.random(rows) < EVENT_RATE * ratio)
    shared = CLUSTER_SPREAD * (each_cluster() + frame.d * each_cluster())
    return frame.assign(y=5 + frame.x0 + shared + rng.normal(size=rows))


def aggregates(
    design: Design, model: ModifiedCausalForest, frame: pd.DataFrame
) -> dict[str, Callable[[], Estimates]]:
    """Return a way to get each aggregate, all of whose true values are zero."""
    results = model.predict(frame)
    new = model.predict(frame[["x0", "g"]].head(NEW_ROWS).assign(x0=lambda f: f.x0 + 0.5))
    gate = cache(results.gate)
    calls = {
        "ate": results.ate,
        "gate, rows": lambda: gate("g"),
        "differences, rows": lambda: gate("g").differences(),
        "minus_ate, rows": lambda: results.gate("g", minus_ate=True),
        "curve, rows": lambda: results.gate("x0", smooth=True),
        "new population": lambda: new.gate("g"),
    }
    if design.clusters:
        calls |= {
            "gate, clusters": lambda: gate("h"),
            "differences, clusters": lambda: gate("h").differences(),
            "minus_ate, clusters": lambda: results.gate("h", minus_ate=True),
            "curve, clusters": lambda: results.gate("z", smooth=True),
        }
    if design.instrument:
        return calls

    policy = OptimalPolicy(var_x_name_ord="x0", gen_mp_parallel=1, gen_progress=False)
    return calls | {
        "atet": results.atet,
        "average_outcomes": lambda: results.average_outcomes("g").differences(by="group"),
        "lift": lambda: results.lift("g"),
        "bgate": lambda: results.bgate("g", ["x0"]),
        "projection": lambda: results.projection(["x0", "z"]),
        "calibration": lambda: model.validator.calibration(2).select(1),
        "policy value": lambda: policy.evaluate(results, frame.x0 > 0),
    }


def rejections(estimates: Estimates) -> dict[str, bool]:
    """Return whether the joint test rejects, and whether the band leaves out zero somewhere."""
    band = estimates.to_frame(simultaneous=True)
    return {
        "test": estimates.joint_test().p_value < TEST_LEVEL,
        "band": ((band.lower > 0) | (band.upper < 0)).any(),
    }


def with_gap(groups: Estimates) -> Estimates:
    """Return the groups' differences, with the last moved by GAP of its standard errors."""
    differences = groups.differences()
    shift = np.zeros(len(differences))
    shift[-1] = GAP * differences.se[-1]
    return replace(differences, estimate=differences.estimate + shift)


def run(name: str, seed: int) -> Iterator[Record]:
    """Train once, and test every aggregate that the study can give."""
    design = DESIGNS[name]
    frame = sample(design, seed)
    roles = {
        "var_x_name_unord": "g",
        "var_cluster_name": "cluster" if design.clusters else None,
        "var_iv_name": "offer" if design.instrument else None,
    }
    model = model_for(frame, **QUICK, **roles).train(frame)
    calls = aggregates(design, model, frame)
    if design.clusters:
        calls["gap, rows"] = lambda: with_gap(calls["gate, rows"]())
        calls["gap, clusters"] = lambda: with_gap(calls["gate, clusters"]())

    for measure, call in calls.items():
        with suppress(NotApplicable):
            estimates = call()
            if (estimates.se > 0).any():
                for kind, hit in rejections(estimates).items():
                    yield {"measure": f"{measure}: {kind}", "hit": hit}


if __name__ == "__main__":
    main("few_clusters", run, RUNS)
