"""Seconds for every public method, on five kinds of input at two sizes.

python -m benchmarks.methods [KIND ...] [--rows SMALL LARGE]. Run nothing beside it.

Inputs have 20 features and, but for `arms`, two arms. Each method starts from a trained model that
has cached nothing. Those that need a single contrast or outcome get the first.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.designs.parts import draw_arms, feature_frame
from benchmarks.simulation import model_for
from benchmarks.timings import FEATURES, seconds
from mcf import McfWarning, ModifiedCausalForest, OptimalPolicy, Results

MANY_ARMS = 10
MANY_OUTCOMES = ["y", *(f"y{month}" for month in range(1, 24))]
JOBS = 500
ROWS_PER_FIRM = 25

KINDS = {
    "plain": {},
    "arms": {},
    "outcomes": {"var_y_name": MANY_OUTCOMES},
    "clusters": {"var_cluster_name": "firm"},
    "levels": {"var_x_name_unord": "job"},
}

FIRST_OUTCOME = {"outcome": "y"}
FIRST_CONTRAST = {"treatment": 1, "outcome": "y"}

# What to time, by name. Each call is given fresh results for the training rows.
Calls = dict[str, Callable[[Results], object]]


def sample(kind: str, rows: int, seed: int) -> pd.DataFrame:
    """Draw an input of one of the `KINDS`. Jobs and firms move the outcome only in their kind."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(len(FEATURES), rows))
    job = rng.integers(JOBS, size=rows)
    firm = np.arange(rows) // ROWS_PER_FIRM

    arms = MANY_ARMS if kind == "arms" else 2
    log_odds = np.outer(0.5 * x[0] + 0.3 * x[2], np.linspace(0, 1, arms))
    arm = draw_arms(rng, softmax(log_odds, axis=1))
    effect = np.where(arm > 0, 0.5 + np.maximum(x[1], 0) + 0.1 * arm * x[3], 0)

    baseline = x[0] + np.sin(2 * x[4]) + x[2] * x[5] / 2
    firm_level = rng.normal(size=rows)  # Every kind draws it, so that their noise stays alike.
    if kind == "levels":
        baseline += np.sin(job)
    if kind == "clusters":
        baseline += firm_level[firm]

    frame = feature_frame(x.T).assign(d=arm, job=job.astype(str), firm=firm)
    outcomes = MANY_OUTCOMES if kind == "outcomes" else ["y"]
    for month, name in enumerate(outcomes):
        fading_effect = effect / (1 + month / 8)
        frame[name] = baseline + fading_effect + rng.normal(size=rows)
    return frame


def result_calls(jobs: pd.Series) -> Calls:
    """Return the calls of effects and diagnostics on the training rows."""
    return {
        "print": repr,
        "ate, atet": lambda results: (results.ate(), results.atet()),
        "gate": lambda results: results.gate("x0"),
        "gate, 500 groups": lambda results: results.gate(jobs, **FIRST_CONTRAST),
        "gate, smooth": lambda results: results.gate("x0", smooth=True),
        "average_outcomes, lift": lambda results: (
            results.average_outcomes("x0"),
            results.lift("x0"),
        ),
        "projection": lambda results: results.projection(FEATURES, **FIRST_OUTCOME),
        "bgate": lambda results: results.bgate("x0", ["x1", "x2"], **FIRST_CONTRAST),
        "cbgate": lambda results: results.cbgate("x0", **FIRST_CONTRAST),
        "iate, qiate, potential_outcomes": lambda results: (
            results.iate(**FIRST_CONTRAST),
            results.qiate(**FIRST_OUTCOME),
            results.potential_outcomes(**FIRST_OUTCOME),
        ),
        "importance": lambda results: results.importance(**FIRST_CONTRAST),
        "support, balance": lambda results: (results.support(), results.balance()),
        "sensitivity": lambda results: results.sensitivity(),
        "placebo": lambda results: results.placebo("x19"),
    }


def validation_calls(model: ModifiedCausalForest) -> Calls:
    """Return the calls of tests and policies. Those named "then" share the refits before them."""
    validator = model.validator
    roles = {"var_x_name_ord": FEATURES[:5], "var_y_name": "y", "gen_progress": False}
    tree = OptimalPolicy(**roles)
    best_score = OptimalPolicy(**roles, gen_method="best_policy_score", other_max_shares={1: 0.05})
    return {
        "oob": lambda _: validator.oob(**FIRST_OUTCOME),
        "holdout": lambda _: validator.holdout(**FIRST_OUTCOME),
        "median": lambda _: validator.median(**FIRST_OUTCOME),
        "sequential": lambda _: validator.sequential(**FIRST_OUTCOME),
        "then calibration, quantile_groups, analyse": lambda results: (
            validator.calibration(**FIRST_OUTCOME),
            validator.quantile_groups(**FIRST_OUTCOME),
            results.analyse(**FIRST_CONTRAST),
        ),
        "then qini, best score: solve, evaluate": lambda results: (
            best_score.qini(results),
            best_score.solve(results),
            best_score.evaluate(results),
        ),
        "policy tree: solve, evaluate": lambda results: (
            tree.solve(results),
            tree.evaluate(results),
        ),
    }


def model_calls(model: ModifiedCausalForest, new: pd.DataFrame, path: Path) -> Calls:
    """Return the calls that predict new rows, and that save and load the model."""
    return {
        "as many new rows: iate": lambda _: model.predict(new).iate(**FIRST_CONTRAST),
        "as many new rows: gate": lambda _: model.predict(new).gate("x0", **FIRST_OUTCOME),
        "1,000 new rows: ate": lambda _: model.predict(new[:1000]).ate(**FIRST_OUTCOME),
        "save": lambda _: model.save(path),
        "load": lambda _: ModifiedCausalForest.load(path),
    }


def measure(kind: str, rows: int) -> Iterator[tuple[str, float]]:
    """Yield the name and the seconds of each call, and last the size of the saved model."""
    frame = sample(kind, rows, seed=0)
    new = sample(kind, rows, seed=1)
    model = model_for(frame, **KINDS[kind])
    yield "train", seconds(model.train, frame)

    one_row = new[:1]
    latency = seconds(lambda: model.predict(one_row).iate(**FIRST_CONTRAST), repeats=99)
    yield "one new row: iate", latency

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        calls = result_calls(new.job) | validation_calls(model) | model_calls(model, new, path)
        for name, call in calls.items():
            if not name.startswith("then"):
                model.study.memo.clear()
            yield name, seconds(call, model.predict())
        yield "file, MB", path.stat().st_size / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--rows", nargs="*", type=int, default=[4000, 40_000])
    options = parser.parse_args()

    warnings.simplefilter("ignore", McfWarning)
    list(measure("plain", rows=1000))  # This loads the compiled code.
    for kind in options.kinds:
        table = pd.DataFrame({rows: dict(measure(kind, rows)) for rows in options.rows})
        print(f"{kind}\n{table.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
