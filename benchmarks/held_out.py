"""Coverage of 95% intervals from `model.evaluate`: python -m benchmarks.held_out

One model is judged on three test sets. The first is like its training rows. The second is shifted:
its features lie elsewhere. In the third the arms are also assigned by another rule, and the effects
have another form. Groups are formed by a feature, and by the model's own predicted effects.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.simulation import Record, covers, main, model_for

RUNS = {"rows": 300, "clusters": 300}
TRAINING_ROWS = 1000
TEST_ROWS = 1000
TRUTH_ROWS = 20_000  # These give the true effects, to about a tenth of a standard error.
CLUSTERS = 50
FEATURES = 4
TREES = 20
TEST_SETS = ("like", "shifted", "changed")
SHIFT = np.array([0.75, -0.5, 0.5, 0])  # Of the features' means, in standard deviations.


def sample(kind: str, rows: int, clustered: bool, rng: np.random.Generator) -> pd.DataFrame:
    """Draw rows whose effect, averaged over clusters, is `tau`. Clusters have unequal sizes."""
    x = rng.normal(size=(rows, FEATURES))
    if kind != "like":
        x += SHIFT
    x0, x1, x2, _ = x.T
    if kind == "changed":
        propensity = expit(-0.5 * x0 + 0.5 * x2)
        tau = 0.5 - 0.5 * x2
    else:
        propensity = expit(0.6 * x0 - 0.3 * x1)
        tau = 1 + x1 + 0.5 * (x0 > 0)
    d = rng.random(rows) < propensity
    y = x0 + np.sin(2 * x1) + 0.3 * x2**2 + d * tau + rng.normal(size=rows)

    sizes = rng.uniform(0.3, 1.7, CLUSTERS)
    cluster = rng.choice(CLUSTERS, rows, p=sizes / sizes.sum())
    if clustered:
        level, gain = rng.normal(scale=0.5, size=(2, CLUSTERS))
        y += level[cluster] + d * gain[cluster]
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(d=d.astype(int), y=y, tau=tau, cluster=cluster)


def run(design: str, seed: int) -> Iterator[Record]:
    """Train once, and check each interval on each test set against its population's value."""
    rng = np.random.default_rng([seed, list(RUNS).index(design)])
    clustered = design == "clusters"
    frame = sample("like", TRAINING_ROWS, clustered, rng)
    keywords = {"cf_boot": TREES, "gen_mp_parallel": 1, "lc_cs_cv_k": 3}
    model = model_for(frame, var_cluster_name="cluster" if clustered else None, **keywords)
    model.train(frame)

    for kind in TEST_SETS:
        test = sample(kind, TEST_ROWS, clustered, rng)
        results = model.evaluate(test)
        everyone = sample(kind, TRUTH_ROWS, False, rng)
        predicted = model.predict(everyone.filter(regex="^x")).iate().estimate
        cuts = predicted.quantile([1 / 3, 2 / 3])
        by_effect = pd.Series(np.digitize(results.iate().estimate, cuts))

        yield from covers(f"{kind}: ATE", results.ate(), everyone.tau.mean())
        truth = everyone.tau.groupby(everyone.x1 > 0).mean().to_numpy()
        yield from covers(f"{kind}: by a feature", results.gate(test.x1 > 0), truth)
        truth = everyone.tau.groupby(np.digitize(predicted, cuts)).mean().to_numpy()
        yield from covers(f"{kind}: by predicted effect", results.gate(by_effect), truth)


if __name__ == "__main__":
    main("held_out", run, RUNS)
