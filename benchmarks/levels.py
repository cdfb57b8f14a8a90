"""Confounding by the levels of a feature, beside fixed effects: python -m benchmarks.levels

A design is the rows of a level, and "clusters" if the levels are also the clusters. "idle" is a
trial in which levels of five rows predict nothing.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.designs.parts import feature_frame, feature_names
from benchmarks.simulation import RESULTS, Record, covers, model_for, shares, simulate

ROWS = 3000
TREES = 40  # An average effect hardly depends on more.
EFFECT = 1.0
DESIGNS = [f"{size}{kind}" for size in (2, 5, 50) for kind in ("", " clusters")] + ["idle"]


def draw(design: str, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    is_idle = design == "idle"
    level = np.arange(ROWS) // (5 if is_idle else int(design.split()[0]))
    x = rng.normal(size=(ROWS, 4))
    quality = rng.normal(size=ROWS)[level]
    confounder = np.zeros(ROWS) if is_idle else quality + x[:, 0] / 2
    arm = (rng.random(ROWS) < expit(confounder)).astype(int)
    outcome = confounder + x[:, 1] + EFFECT * arm + rng.normal(size=ROWS)
    return feature_frame(x).assign(level=level, d=arm, y=outcome)


def fixed_effects(frame: pd.DataFrame) -> float:
    """Return the arm's coefficient in a regression within levels, which is right here."""
    within = frame - frame.groupby("level").transform("mean")
    regressors = within[["d", *feature_names(frame)]]
    return np.linalg.lstsq(regressors, within.y)[0][0]


def run(design: str, seed: int) -> Iterator[Record]:
    frame = draw(design, seed)
    model = model_for(
        frame,
        var_x_name_unord="level",
        var_cluster_name="level" if "clusters" in design else None,
        cf_boot=TREES,
        gen_mp_parallel=1,
    )
    average = model.train(frame).predict().ate()
    for record in covers("ate", average, EFFECT):
        yield record | {
            "error": average.estimate[0] - EFFECT,
            "fixed_effects_error": fixed_effects(frame) - EFFECT,
            "on_support": average.n[0] / ROWS,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=DESIGNS)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    jobs = [(design, seed) for seed in range(options.runs) for design in options.designs]
    records = simulate(RESULTS / "levels.jsonl", run, jobs, options.workers)
    table = shares(records).droplevel("measure")
    for design, runs in records.groupby("design"):
        squares = runs[["error", "fixed_effects_error"]].to_numpy() ** 2
        ratio = np.sqrt(squares[:, 0].mean() / squares[:, 1].mean())
        relative = squares / squares.mean(axis=0)
        error = ratio * np.std(relative[:, 0] - relative[:, 1]) / (2 * np.sqrt(len(runs)))
        figures = ratio, error, runs.on_support.mean()
        table.loc[design, ["rmse/fixed effects", "its error", "on_support"]] = figures
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
