"""Seconds for every public method, on each design and on awkward inputs, at two sizes.

python -m benchmarks.methods [KIND ...] [--rows SMALL LARGE] [--workers N]

Inputs have 20 features and, but for `arms`, two arms. Each method starts from a trained model that
has cached nothing. Those that need a single contrast or outcome get the first. A method that does
not apply to a design has no figure.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.designs.parts import draw_arms, feature_frame
from benchmarks.simulation import model_for
from benchmarks.timings import FEATURES, seconds
from mcf import McfWarning, ModifiedCausalForest, NotApplicable, OptimalPolicy, Results

MANY_ARMS = 10
MANY_OUTCOMES = ["y", *(f"y{month}" for month in range(1, 24))]
JOBS = 500
ROWS_PER_FIRM = 25
PROVIDERS = 10
TIMES = 8  # of a panel

KINDS = {
    "plain": {},
    "arms": {},
    "outcomes": {"var_y_name": MANY_OUTCOMES},
    "clusters": {"var_cluster_name": "firm"},
    "levels": {"var_x_name_unord": "job"},
    "dose": {"var_d_name": "dose", "gen_d_type": "continuous"},
    "versions": {"var_d_name": ["d", "provider"], "gen_d_type": "nested"},
    "crossed": {"var_d_name": ["d", "coin"], "gen_d_type": "crossed"},
    "instrument": {"var_d_name": "taken", "var_iv_name": "d"},
    "censored": {"var_event_name": "ended", "gen_horizon": 2},
    "gaps": {"gen_missing_outcome": "at_random"},
    "panel": {"var_unit_name": "unit", "var_time_name": "time"},
}
# The first treatment, and the first option of a policy, where they are not 1.
TREATMENTS = {"dose": None, "instrument": None, "panel": None, "crossed": (1, 0)}
OPTIONS = {"versions": (1, 1), "crossed": (1, 0)}

OWN_METHODS = [
    "dose_response",
    "main_effects",
    "interactions",
    "compliers",
    "first_stage",
    "reduced_form",
    "survival_curves",
    "attrition_bounds",
    "ratio",
    "event_study",
    "cohort_effects",
    "trend_sensitivity",
]

FIRST_OUTCOME = {"outcome": "y"}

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
    return _for_design(kind, frame, effect=0.5 + np.maximum(x[1], 0), rng=rng)


def _for_design(
    kind: str, frame: pd.DataFrame, effect: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Turn a study of two arms into one of another design."""
    rows = len(frame)
    untreated = frame.y - frame.d * effect
    coin = rng.integers(2, size=rows)
    match kind:
        case "dose":
            dose = frame.x0 / 2 + rng.normal(size=rows)
            return frame.assign(dose=dose, y=untreated + np.tanh(dose) * effect)
        case "versions":
            return frame.assign(provider=frame.d * rng.integers(1, PROVIDERS + 1, size=rows))
        case "crossed":
            return frame.assign(coin=coin, y=frame.y + coin / 2)
        case "instrument":
            return frame.assign(taken=frame.d * coin, y=untreated + frame.d * coin * effect)
        case "censored":
            time = np.exp(frame.y / 3)
            end = rng.exponential(5, rows)
            return frame.assign(y=np.minimum(time, end), ended=1 * (time <= end))
        case "gaps":
            return frame.assign(y=frame.y.where(rng.normal(size=rows) < 1 + frame.x2 / 3))
        case "panel":
            unit, time = np.divmod(np.arange(rows), TIMES)
            start = rng.choice([3, 5, TIMES], size=rows)[unit]
            d = 1 * (time >= start)
            y = untreated.to_numpy()[unit] + d * effect[unit] + rng.normal(size=rows)
            return frame.iloc[unit].reset_index(drop=True).assign(unit=unit, time=time, d=d, y=y)
    return frame


def result_calls(jobs: pd.Series, contrast: dict) -> Calls:
    """Return the calls of effects and diagnostics on the training rows."""
    return {
        "print": repr,
        "ate": lambda results: results.ate(),
        "atet": lambda results: results.atet(),
        "gate": lambda results: results.gate("x0"),
        "gate, 500 groups": lambda results: results.gate(jobs, **contrast),
        "gate, smooth": lambda results: results.gate("x0", smooth=True),
        "average_outcomes, lift": lambda results: (
            results.average_outcomes("x0"),
            results.lift("x0"),
        ),
        "projection": lambda results: results.projection(FEATURES, **FIRST_OUTCOME),
        "bgate": lambda results: results.bgate("x0", ["x1", "x2"], **contrast),
        "cbgate": lambda results: results.cbgate("x0", **contrast),
        "iate": lambda results: results.iate(**contrast),
        "qiate, potential_outcomes": lambda results: (
            results.qiate(**FIRST_OUTCOME),
            results.potential_outcomes(**FIRST_OUTCOME),
        ),
        "importance": lambda results: results.importance(**contrast),
        "support, balance": lambda results: (results.support(), results.balance()),
        "sensitivity": lambda results: results.sensitivity(),
        "placebo": lambda results: results.placebo("x19"),
        "by_learner": lambda results: results.by_learner(**FIRST_OUTCOME),
        "describe, scores": lambda results: (results.describe(), results.scores(**contrast)),
        "the design's own": own_methods,
    }


def own_methods(results: Results) -> None:
    """Call those of the methods for a single design that apply."""
    for name in OWN_METHODS:
        with suppress(NotApplicable):
            getattr(results, name)()


def validation_calls(model: ModifiedCausalForest, kind: str, contrast: dict, folder: Path) -> Calls:
    """Return the calls of tests and policies. Those named "then" share the refits before them."""
    validator = model.validator
    roles = {"var_x_name_ord": FEATURES[:5], "var_y_name": "y", "gen_progress": False}
    if kind == "dose":
        roles["other_doses"] = [0, 1]
    tree = OptimalPolicy(**roles)
    limit = {OPTIONS.get(kind, 1): 0.05}
    best_score = OptimalPolicy(**roles, gen_method="best_policy_score", other_max_shares=limit)
    return {
        "oob": lambda _: validator.oob(**FIRST_OUTCOME),
        "pooled": lambda _: validator.pooled(**FIRST_OUTCOME),
        "holdout": lambda _: validator.holdout(**FIRST_OUTCOME),
        "median": lambda _: validator.median(**FIRST_OUTCOME),
        "sequential": lambda _: validator.sequential(**FIRST_OUTCOME),
        "then calibration, quantile_groups, analyse": lambda results: (
            validator.calibration(**FIRST_OUTCOME),
            validator.quantile_groups(**FIRST_OUTCOME),
            results.analyse(**contrast),
        ),
        "then qini, best score: solve, evaluate": lambda results: (
            best_score.qini(results),
            best_score.solve(results),
            best_score.evaluate(results),
        ),
        "then report": lambda results: results.report(folder / "report.html"),
        "policy tree: solve, evaluate": lambda results: (
            tree.solve(results),
            tree.evaluate(results),
        ),
    }


def model_calls(
    model: ModifiedCausalForest, new: pd.DataFrame, contrast: dict, path: Path
) -> Calls:
    """Return the calls that predict new rows, and that save and load the model."""
    return {
        "as many new rows: iate": lambda _: model.predict(new).iate(**contrast),
        "as many new rows: gate": lambda _: model.predict(new).gate("x0", **FIRST_OUTCOME),
        "1,000 new rows: ate": lambda _: model.predict(new[:1000]).ate(**FIRST_OUTCOME),
        "100 new rows: explain": lambda _: model.predict(new[:100]).explain(**contrast),
        "as many new rows: evaluate, ate": lambda _: model.evaluate(new).ate(),
        "save": lambda _: model.save(path),
        "load": lambda _: ModifiedCausalForest.load(path),
    }


def measure(kind: str, rows: int, workers: int | None) -> Iterator[tuple[str, float]]:
    """Yield the name and the seconds of each call, and last the size of the saved model."""
    frame = sample(kind, rows, seed=0)
    new = sample(kind, rows, seed=1)
    contrast = {"treatment": TREATMENTS.get(kind, 1), **FIRST_OUTCOME}
    model = model_for(frame, **KINDS[kind], gen_mp_parallel=workers)
    yield "train", seconds(model.train, frame)

    one_row = new[:1]
    with suppress(NotApplicable):
        yield (
            "one new row: iate",
            seconds(lambda: model.predict(one_row).iate(**contrast), repeats=99),
        )

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        calls = result_calls(new.job, contrast) | validation_calls(
            model, kind, contrast, Path(folder)
        )
        for name, call in (calls | model_calls(model, new, contrast, path)).items():
            if not name.startswith("then"):
                model.study.for_tests.memo.clear()
            with suppress(NotApplicable):
                yield name, seconds(call, model.predict())
        yield "file, MB", path.stat().st_size / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--rows", nargs="*", type=int, default=[4000, 40_000])
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    warnings.simplefilter("ignore", McfWarning)
    list(measure("plain", 1000, options.workers))  # This loads the compiled code.
    for kind in options.kinds:
        table = pd.DataFrame(
            {rows: dict(measure(kind, rows, options.workers)) for rows in options.rows}
        )
        print(f"{kind}\n{table.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
