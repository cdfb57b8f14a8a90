"""Coverage and size with clusters, weights, gaps and poor overlap: python -m benchmarks.study_data

Each sample has two outcomes. `y` has an effect of 1 + group / 2, for the intervals. `flat` has
the same noise and an effect of 1, for the sequential test.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from benchmarks.designs.parts import Array, feature_frame
from benchmarks.simulation import Record, covers, main, rejects, train

RUNS = {"40 clusters": 500, "400 clusters": 500, "weights": 500, "missing": 500, "overlap": 200}
ROWS = 1600
FOLDS = 5  # The sequential test has so many, if the clusters suffice.

TRUE_GATES = [1, 1.5, 2]
TRUE_ATE = 1.5  # The three groups are equally common.

FrameAndKeywords = tuple[pd.DataFrame, dict[str, str]]


def _observe(rng: Generator, x: Array, propensity: Array, baseline: Array) -> pd.DataFrame:
    """Draw the groups, the treatment and both outcomes."""
    rows = len(x)
    group = rng.integers(len(TRUE_GATES), size=rows)
    treated = (rng.random(rows) < propensity).astype(int)
    untreated_outcome = baseline + rng.normal(size=rows)
    return feature_frame(x).assign(
        group=group,
        d=treated,
        y=untreated_outcome + treated * np.take(TRUE_GATES, group),
        flat=untreated_outcome + treated,
    )


def clustered(rng: Generator, clusters: int) -> FrameAndKeywords:
    """Whole clusters are treated, by a feature of theirs; each has its own level of the outcome."""
    cluster = np.arange(ROWS) % clusters
    cluster_features = rng.normal(size=(clusters, 2))
    cluster_is_treated = rng.random(clusters) < expit(0.4 * cluster_features[:, 0])
    x = np.column_stack([cluster_features[cluster], rng.normal(size=(ROWS, 3))])
    cluster_level = 0.5 * rng.normal(size=clusters)
    baseline = 0.4 * x[:, 0] + np.abs(x[:, 2]) + cluster_level[cluster]

    # Once its cluster is assigned, a row's chance of treatment is 0 or 1.
    frame = _observe(rng, x, cluster_is_treated[cluster], baseline)
    frame.insert(frame.columns.get_loc("y"), "cluster", cluster)
    return frame, {"var_cluster_name": "cluster"}


def weighted(rng: Generator) -> FrameAndKeywords:
    """The chance to be sampled depends on the outcome and the group: unweighted means are off."""
    x = rng.normal(size=(4 * ROWS, 5))  # About a quarter of these are sampled.
    everyone = _observe(rng, x, propensity=expit(0.6 * x[:, 0]), baseline=x[:, 0] + np.sin(x[:, 1]))
    visibility = (everyone.flat - 1) * everyone.d + everyone.group - 1 + everyone.x2
    chance = 0.08 + 0.35 * expit(visibility)
    is_sampled = rng.random(len(everyone)) < chance
    return everyone.assign(w=1 / chance)[is_sampled], {"var_w_name": "w"}


def missing(rng: Generator) -> FrameAndKeywords:
    """30% of values are missing. Treatment follows what was seen, the outcome what was true."""
    x = rng.normal(size=(ROWS, 5))
    is_gap = rng.random(x.shape) < 0.3
    assumed = np.where(is_gap, 0.5, x)
    propensity = expit(assumed[:, :2] @ [0.7, -0.5])
    baseline = x[:, 0] + np.maximum(x[:, 1], 0) + 0.8 * is_gap[:, 0]
    return _observe(rng, np.where(is_gap, np.nan, x), propensity, baseline), {}


DESIGNS = {
    "40 clusters": partial(clustered, clusters=40),
    "400 clusters": partial(clustered, clusters=400),
    "weights": weighted,
    "missing": missing,
}


def overlap(seed: int) -> Iterator[Record]:
    """Check the ATET of 200 rows among 15,000, shifted by 1.2 to 1.5 SD in three features."""
    rng = np.random.default_rng(seed)
    rows = 15_000
    treated = np.arange(rows) < 200
    shift = [1.5, -1.2, 1.2, 0, 0, 0]
    x = rng.normal(size=(rows, len(shift))) + np.outer(treated, shift)
    baseline = 2 * np.logaddexp(0, x[:, 0]) - x[:, 1] + 0.3 * x[:, 2] * x[:, 0]
    effect = 1 + 0.4 * x[:, 0]
    true_atet = 1 + 0.4 * shift[0]
    outcome = baseline + treated * effect + rng.normal(size=rows)

    atet = train(feature_frame(x).assign(d=treated, y=outcome)).predict().atet()
    z = (atet.estimate[0] - true_atet) / atet.se[0]
    yield {"measure": "ATET within two standard errors", "hit": abs(z) < 2, "z": z}


def run(design: str, seed: int) -> Iterator[Record]:
    """Train once, check the intervals of `y`, and test `flat` for heterogeneity that it lacks."""
    if design == "overlap":
        yield from overlap(seed)
        return
    frame, keywords = DESIGNS[design](np.random.default_rng(seed))
    model = train(frame, var_y_name=["y", "flat"], var_x_name_unord="group", **keywords)
    results = model.predict()
    yield from covers("ATE", results.ate(outcome="y"), TRUE_ATE)
    yield from covers("GATE", results.gate("group", outcome="y"), TRUE_GATES)

    # Each fold needs two clusters (or rows) of each arm.
    unit = frame.get("cluster", frame.index.to_series())
    fewest_units = unit.groupby(frame.d).nunique().min()
    folds = min(FOLDS, fewest_units // 2)
    yield rejects("sequential test rejects", model.validator.sequential(folds, outcome="flat"))


if __name__ == "__main__":
    main("study_data", run, RUNS)
