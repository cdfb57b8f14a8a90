"""Seconds for every public method, on five kinds of input at two sizes.

python -m benchmarks.methods [KIND ...] [--rows SMALL LARGE]. Run nothing beside it.

Inputs have 20 features and, but for `arms`, two arms. Each method starts from a trained model that
has cached nothing. Those that need a single contrast or outcome get the first.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.simulation import model_for
from benchmarks.timings import FEATURES, seconds
from mcf import McfWarning, ModifiedCausalForest, OptimalPolicy

KINDS = {
    "plain": {},
    "arms": {},
    "outcomes": {"var_y_name": ["y", *(f"y{month}" for month in range(1, 24))]},
    "clusters": {"var_cluster_name": "firm"},
    "levels": {"var_x_name_unord": "job"},
}


def sample(kind, rows, seed):
    rng, arms = np.random.default_rng(seed), 10 if kind == "arms" else 2
    x, job = rng.normal(size=(20, rows)), rng.integers(500, size=rows)
    firm = np.arange(rows) // 25
    chance = softmax(np.outer(0.5 * x[0] + 0.3 * x[2], np.linspace(0, 1, arms)), axis=1)
    arm = (rng.random((rows, 1)) > chance.cumsum(axis=1)[:, :-1]).sum(axis=1)
    effect = (arm > 0) * (0.5 + np.maximum(x[1], 0) + 0.1 * arm * x[3])
    level = x[0] + np.sin(2 * x[4]) + x[2] * x[5] / 2 + (kind == "levels") * np.sin(job)
    level += (kind == "clusters") * rng.normal(size=rows)[firm]
    names = KINDS[kind].get("var_y_name", ["y"])
    outcomes = {
        y: level + effect / (1 + j / 8) + rng.normal(size=rows) for j, y in enumerate(names)
    }
    return pd.DataFrame(x.T, columns=FEATURES).assign(
        d=arm, job=job.astype(str), firm=firm, **outcomes
    )


def calls(model, new, folder):
    """What to time, by name. Each is given fresh results for the training rows."""
    tests, y, one = model.validator, {"outcome": "y"}, {"treatment": 1, "outcome": "y"}
    roles = {"var_x_name_ord": FEATURES[:5], "var_y_name": "y", "gen_progress": False}
    tree = OptimalPolicy(**roles)
    best = OptimalPolicy(**roles, gen_method="best_policy_score", other_max_shares={1: 0.05})
    return {
        "print": repr,
        "ate, atet": lambda r: (r.ate(), r.atet()),
        "gate": lambda r: r.gate("x0"),
        "gate, 500 groups": lambda r: r.gate(new.job, **one),
        "gate, smooth": lambda r: r.gate("x0", smooth=True),
        "average_outcomes, lift": lambda r: (r.average_outcomes("x0"), r.lift("x0")),
        "projection": lambda r: r.projection(FEATURES, **y),
        "bgate": lambda r: r.bgate("x0", ["x1", "x2"], **one),
        "cbgate": lambda r: r.cbgate("x0", **one),
        "iate, qiate, potential_outcomes": lambda r: (
            r.iate(**one),
            r.qiate(**y),
            r.potential_outcomes(**y),
        ),
        "importance": lambda r: r.importance(**one),
        "support, balance": lambda r: (r.support(), r.balance()),
        "sensitivity": lambda r: r.sensitivity(),
        "placebo": lambda r: r.placebo("x19"),
        "oob": lambda r: tests.oob(**y),
        "holdout": lambda r: tests.holdout(**y),
        "median": lambda r: tests.median(**y),
        "sequential": lambda r: tests.sequential(**y),
        "then calibration, quantile_groups, analyse": lambda r: (
            tests.calibration(**y),
            tests.quantile_groups(**y),
            r.analyse(**one),
        ),
        "then qini, best score: solve, evaluate": lambda r: (
            best.qini(r),
            best.solve(r),
            best.evaluate(r),
        ),
        "policy tree: solve, evaluate": lambda r: (tree.solve(r), tree.evaluate(r)),
        "as many new rows: iate": lambda r: model.predict(new).iate(**one),
        "as many new rows: gate": lambda r: model.predict(new).gate("x0", **y),
        "1,000 new rows: ate": lambda r: model.predict(new[:1000]).ate(**y),
        "save": lambda r: model.save(folder / "model"),
        "load": lambda r: ModifiedCausalForest.load(folder / "model"),
    }


def measure(kind, rows):
    frame, new = sample(kind, rows, 0), sample(kind, rows, 1)
    model, row = model_for(frame, **KINDS[kind]), new[:1]
    yield "train", seconds(model.train, frame)
    yield "one new row: iate", seconds(lambda: model.predict(row).iate(1, 0, "y"), repeats=99)
    with tempfile.TemporaryDirectory() as folder:
        for name, call in calls(model, new, Path(folder)).items():
            if not name.startswith("then"):  # these share the sequential test's refits
                model.study.memo.clear()
            yield name, seconds(call, model.predict())
        yield "file, MB", Path(folder, "model").stat().st_size / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--rows", nargs="*", type=int, default=[4000, 40_000])
    options = parser.parse_args()
    warnings.simplefilter("ignore", McfWarning)
    dict(measure("plain", 1000))  # loads the compiled code
    for kind in options.kinds:
        table = pd.DataFrame({rows: dict(measure(kind, rows)) for rows in options.rows})
        print(f"{kind}\n{table.round(3).to_string()}\n", flush=True)
