"""Timings of single features: python -m benchmarks.timings [PART ...]. Run nothing beside it."""

import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.designs import draw
from benchmarks.peers.time_mcf_policy import scored_rows
from benchmarks.simulation import model_for
from mcf import OptimalPolicy

FEATURES = [f"x{j}" for j in range(20)]


def seconds(work, *arguments, repeats=1, **keywords):
    """The median of a few runs."""
    found = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(*arguments, **keywords)
        found.append(time.perf_counter() - start)
    return float(np.median(found))


def sequential():
    """Training and the sequential test, beside the same procedure in grf."""
    frame = draw("weak", 2500, 0, p=5)
    yield "ours", seconds(lambda: model_for(frame).train(frame).validator.sequential(), repeats=3)
    if rscript := peers.interpreter("grf"):
        command = [rscript, str(peers.HERE / "time_grf_sequential.R")]
        yield "grf", peers.run_command(command, frame, frame, 1000)["seconds"]


def options():
    """Training on 10,000 x 20 with each option for study data."""
    frame, rng = draw("setup_b", 10_000, 0, p=20), np.random.default_rng(0)
    job = rng.integers(300, size=len(frame))
    frame = frame.assign(
        c=frame.index // 25,
        w=rng.uniform(1, 4, len(frame)),
        job=job,
        p=0.5,
        y2=frame.y + frame.x5,
        y3=-frame.y,
    )
    gappy = frame.assign(**frame[FEATURES].mask(rng.random((len(frame), 20)) < 0.3))
    for name, (rows, keywords) in {
        "plain": (frame, {}),
        "clusters": (frame, {"var_cluster_name": "c"}),
        "weights": (frame, {"var_w_name": "w"}),
        "30% missing": (gappy, {}),
        "300 levels": (frame.assign(y=frame.y + np.sin(job)), {"var_x_name_unord": "job"}),
        "known propensity": (frame, {"var_propensity_name": "p"}),
        "adjusters": (frame, {"var_x_name_ord": FEATURES[:2], "var_x_name_adjust": FEATURES[2:]}),
        "feature selection": (frame, {"fs_yes": True}),
        "3 outcomes": (frame, {"var_y_name": ["y", "y2", "y3"]}),
    }.items():
        yield name, seconds(model_for(rows, **keywords).train, rows)


def policies():
    """Exact trees on 10 features and 3 arms, beside the PyPI mcf."""

    def solve(frame, depth, points):
        roles = {"var_polscore_name": ["s0", "s1", "s2"], "var_x_name_ord": FEATURES[:10]}
        return OptimalPolicy(**roles, pt_depth=depth, pt_no_of_evalupoints=points).solve(frame)

    for depth, points in ((2, 100), (3, 16)):
        yield (
            f"depth {depth}, {points} points",
            seconds(solve, scored_rows(10_000), depth, points, repeats=5),
        )
        if python := peers.interpreter("mcf"):
            command = [
                python,
                peers.HERE / "time_mcf_policy.py",
                *map(str, (10_000, depth, points)),
            ]
            with tempfile.TemporaryDirectory() as folder:
                printed = subprocess.run(
                    command, cwd=folder, capture_output=True, text=True, check=True
                )
            yield "the same in the PyPI mcf", float(printed.stdout.split()[-2])

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(24, size=(100_000, 10)), columns=FEATURES[:10])
    low = np.where(frame.x1 > 7, frame.x3 > 15, 2 * (frame.x4 > 5))
    planted = np.where(
        frame.x0 > 11, np.where(frame.x2 > 17, frame.x5 > 9, 1 + (frame.x6 > 12)), low
    )
    frame[["s0", "s1", "s2"]] = rng.normal(size=(len(frame), 3)) + 0.3 * np.eye(3)[planted]
    yield "depth 3, 100,000 rows", seconds(solve, frame, 3, 24)
    yield "share given the planted arm", np.mean(solve(frame, 3, 24).choose(frame) == planted)
    frame = frame.assign(d=rng.integers(3, size=len(frame)), y=frame.s0)
    yield "training on as many rows", seconds(model_for(frame).train, frame)


PARTS = {part.__name__: part for part in (sequential, options, policies)}

if __name__ == "__main__":
    warm = draw("three_arms", 1000, 0)  # loads the compiled code
    OptimalPolicy(var_x_name_ord="x0").solve(model_for(warm).train(warm).predict())
    for part in sys.argv[1:] or PARTS:
        print(f"{part}: {PARTS[part].__doc__}")
        for name, value in PARTS[part]():
            print(f"  {name:32}{value:8.3f}", flush=True)
