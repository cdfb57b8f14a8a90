"""Timings of single features: python -m benchmarks.timings [PART ...]. Run nothing beside it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.designs import draw
from benchmarks.designs.months import OUTCOMES, draw_months
from benchmarks.peers.time_mcf_policy import scored_rows
from benchmarks.simulation import model_for
from mcf import OptimalPolicy

FEATURES = [f"x{j}" for j in range(20)]
POLICY_FEATURES = FEATURES[:10]
POLICY_SCORES = ["s0", "s1", "s2"]
ROWS = 10_000

Figures = Iterator[tuple[str, float]]


def seconds(work: Callable, *arguments: Any, repeats: int = 1, **keywords: Any) -> float:
    """Return the median seconds of so many calls of `work(*arguments, **keywords)`."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(*arguments, **keywords)
        durations.append(time.perf_counter() - start)
    return float(np.median(durations))


def sequential() -> Figures:
    """Training and the sequential test, beside the same procedure in grf."""
    frame = draw("weak", 2500, seed=0, p=5)
    yield "ours", seconds(lambda: model_for(frame).train(frame).validator.sequential(), repeats=3)

    rscript = peers.interpreter("grf")
    if rscript:
        command = [rscript, str(peers.HERE / "time_grf_sequential.R")]
        yield "grf", peers.run_command(command, frame, frame, trees=1000)["seconds"]


def options() -> Figures:
    """Training on 10,000 x 20 with each option for study data."""
    rng = np.random.default_rng(0)
    frame = draw("setup_b", ROWS, seed=0, p=len(FEATURES))
    frame = frame.assign(
        job=rng.integers(300, size=ROWS),
        weight=rng.uniform(1, 4, ROWS),
        firm=frame.index // 25,
        propensity=0.5,
        y2=frame.y + frame.x5,
        y3=-frame.y,
    )
    is_gap = rng.random((ROWS, len(FEATURES))) < 0.3
    with_gaps = frame.assign(**frame[FEATURES].mask(is_gap))
    with_job_levels = frame.assign(y=frame.y + np.sin(frame.job))

    def training(data: pd.DataFrame, **keywords: Any) -> float:
        return seconds(model_for(data, **keywords).train, data)

    yield "plain", training(frame)
    yield "clusters", training(frame, var_cluster_name="firm")
    yield "weights", training(frame, var_w_name="weight")
    yield "30% missing", training(with_gaps)
    yield "300 levels", training(with_job_levels, var_x_name_unord="job")
    yield "known propensity", training(frame, var_propensity_name="propensity")
    yield "adjusters", training(frame, var_x_name_ord=FEATURES[:2], var_x_name_adjust=FEATURES[2:])
    yield "feature selection", training(frame, fs_yes=True)
    yield "3 outcomes", training(frame, var_y_name=["y", "y2", "y3"])


def outcomes() -> Figures:
    """24 monthly outcomes on 20,000 x 20, beside one of them; and one on 4,000 rows."""

    def train_and_save(name: str, frame: pd.DataFrame, names: list[str]) -> Figures:
        model = model_for(frame, var_y_name=names)
        yield f"{name}, seconds", seconds(model.train, frame)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model"))
            yield f"{name}, MB", Path(folder, "model").stat().st_size / 1e6

    for design in ("fading", "persistent"):
        frame = draw_months(design, 2 * ROWS, seed=0, features=len(FEATURES))
        yield from train_and_save(f"{design}: one", frame, ["y12"])
        yield from train_and_save(f"{design}: 24", frame, OUTCOMES)
    yield from train_and_save("one on 4,000 rows", frame[:4000], ["y12"])


def predicting() -> Figures:
    """New rows' effects with their errors, after training on 10,000 x 20."""
    frame = draw("setup_d", ROWS, seed=0, p=len(FEATURES))
    new = draw("setup_d", 10 * ROWS, seed=1, p=len(FEATURES))
    model = model_for(frame).train(frame)
    yield f"{len(new):,} rows", seconds(lambda: model.predict(new).iate(), repeats=3)
    yield "one row", seconds(lambda: model.predict(new[:1]).iate(), repeats=99)


def compiling() -> Figures:
    """The example study in a new process, with an empty cache of compiled code and a full one."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        run = partial(subprocess.run, env=environment, capture_output=True, check=True, cwd=cache)
        for name in ("first call", "second call"):
            yield name, seconds(run, [sys.executable, "-m", "mcf"])


def policies() -> Figures:
    """Exact trees on 10 features and 3 arms, beside the PyPI mcf."""
    frame = scored_rows(ROWS)
    peer_python = peers.interpreter("mcf")
    for depth, points in ((2, 100), (3, 16)):
        policy = _tree_policy(depth, points)
        yield f"depth {depth}, {points} points", seconds(policy.solve, frame, repeats=5)
        if peer_python:
            yield "the same in the PyPI mcf", _peer_policy_seconds(peer_python, depth, points)
    yield from _planted_tree(rows=10 * ROWS)


def _tree_policy(depth: int, points: int) -> OptimalPolicy:
    return OptimalPolicy(
        var_polscore_name=POLICY_SCORES,
        var_x_name_ord=POLICY_FEATURES,
        pt_depth=depth,
        pt_no_of_evalupoints=points,
    )


def _peer_policy_seconds(python: str, depth: int, points: int) -> float:
    """Return the seconds that the PyPI mcf takes, which its script prints last, as "1.2 s"."""
    command = [python, peers.HERE / "time_mcf_policy.py", str(ROWS), str(depth), str(points)]
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return float(process.stdout.split()[-2])


def _planted_tree(rows: int) -> Figures:
    """Time the search for a tree of depth 3 that noisy scores hide, and check that it is found."""
    values = 24  # Each feature has so many, and the search may split at all of them.
    rng = np.random.default_rng(0)
    x = rng.integers(values, size=(rows, len(POLICY_FEATURES)))
    left_arm = np.where(x[:, 1] > 7, np.where(x[:, 3] > 15, 1, 0), np.where(x[:, 4] > 5, 2, 0))
    right_arm = np.where(x[:, 2] > 17, np.where(x[:, 5] > 9, 1, 0), np.where(x[:, 6] > 12, 2, 1))
    best_arm = np.where(x[:, 0] > 11, right_arm, left_arm)

    arms = len(POLICY_SCORES)
    frame = pd.DataFrame(x, columns=POLICY_FEATURES)
    frame[POLICY_SCORES] = rng.normal(size=(rows, arms)) + 0.3 * np.eye(arms)[best_arm]
    policy = _tree_policy(depth=3, points=values)
    yield f"depth 3, {rows:,} rows", seconds(policy.solve, frame)
    yield "share given the planted arm", np.mean(policy.solve(frame).choose(frame) == best_arm)

    frame = frame.assign(d=rng.integers(arms, size=rows), y=frame.s0)
    yield "training on as many rows", seconds(model_for(frame).train, frame)


PARTS = {
    part.__name__: part for part in (sequential, options, outcomes, predicting, compiling, policies)
}


def main() -> None:
    # A small study loads the compiled code.
    frame = draw("three_arms", 1000, seed=0)
    OptimalPolicy(var_x_name_ord="x0").solve(model_for(frame).train(frame).predict())

    for part in sys.argv[1:] or PARTS:
        print(f"{part}: {PARTS[part].__doc__}")
        for name, value in PARTS[part]():
            print(f"  {name:32}{value:8.3f}", flush=True)


if __name__ == "__main__":
    main()
