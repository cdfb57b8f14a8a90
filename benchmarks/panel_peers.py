"""Panels beside did, DoubleML and grf: python -m benchmarks.panel_peers PART

The parts are "did" (needs DID_RSCRIPT and MCF_DATA), "zhao" and "speed" (DOUBLEML_PYTHON, with
LightGBM), and "grf".
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.designs import panels
from benchmarks.designs.parts import feature_names
from benchmarks.panels import draw, panel_model

ZHAO_RUNS = 100
GRF_RUNS = 4
GRF_UNITS = 2000
TREES = 1000
LARGE_UNITS = 100_000


def did() -> None:
    """Compare the minimum-wage panel's cells with those of Callaway and Sant'Anna's package."""
    path = Path(os.environ["MCF_DATA"], "mpdta.csv.gz")
    frame = pd.read_csv(path).rename(columns={"countyreal": "unit", "year": "time", "lemp": "y"})
    frame["d"] = frame["first.treat"].between(1, frame.time)
    for comparison, group in (("never", "nevertreated"), ("not_yet", "notyettreated")):
        command = [os.environ["DID_RSCRIPT"], peers.HERE / "run_did.R", path, group]
        theirs = pd.DataFrame(json.loads(subprocess.check_output(command)))
        model = panel_model(frame, gen_comparison=comparison).train(frame)
        both = model.predict().cohort_effects().to_frame().merge(theirs, on=["cohort", "time"])
        gap = (both.estimate - both.att).abs().max()
        ratios = (both.se / both.att_se).agg(["min", "max"]).round(3).tolist()
        print(f"{comparison}: {len(both)} cells differ by {gap:.1e}; errors' ratios are {ratios}")


def double_ml(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Return DoubleML's `estimate` and `seconds` for each frame."""
    with tempfile.TemporaryDirectory() as folder:
        for number, frame in enumerate(frames):
            frame.to_csv(Path(folder, f"{number:04}.csv"), index=False)
        command = [os.environ["DOUBLEML_PYTHON"], peers.HERE / "run_double_ml_panel.py", folder]
        return pd.DataFrame(json.loads(subprocess.check_output(command)))


def zhao() -> None:
    """Give DoubleML's error on the frames that `benchmarks.panels` uses."""
    for design in ("sz3", "sz4"):
        squares = double_ml([draw(design, seed) for seed in range(ZHAO_RUNS)]).estimate ** 2
        rmse = np.sqrt(squares.mean())
        print(f"{design}: RMSE {rmse:.3f} ± {squares.sem() / (2 * rmse):.3f}")


def speed() -> None:
    """Time training, the average effect and the event study."""
    frame = panels.large(np.random.default_rng(0), LARGE_UNITS)
    start = time.perf_counter()
    results = panel_model(frame).train(frame).predict()
    estimate = results.atet().estimate[0]
    results.event_study()
    seconds = time.perf_counter() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"Truth {frame.tau[frame.d == 1].mean():.3f}")
    print(f"Ours {estimate:.3f}, in {seconds:.1f} s and {gigabytes:.1f} GB", flush=True)
    theirs = double_ml([frame]).iloc[0]
    print(f"DoubleML {theirs.estimate:.3f}, in {theirs.seconds:.0f} s")


def differenced(frame: pd.DataFrame) -> pd.DataFrame:
    """Return each cohort's changes since its base, and the never treated's, as a user would."""
    wide = frame.pivot(index="unit", columns="time", values="y")
    cells = []
    for start in np.unique(frame.start[frame.start < panels.NEVER]):
        rows = frame[frame.start.isin([start, panels.NEVER]) & (frame.time >= start)]
        change = rows.y - wide[start - 1][rows.unit].to_numpy()
        cells.append(rows.assign(y=change, x_period=rows.time - start, x_cohort=start))
    stacked = pd.concat(cells).dropna(subset="y")
    return stacked[[*feature_names(stacked), "d", "y"]]


def grf() -> None:
    """Compare individual effects with grf's on the stacked changes, with period and cohort."""
    for design in panels.STAGGERED:
        ratios = []
        for seed in range(GRF_RUNS):
            frame = draw(design, seed, GRF_UNITS)
            ours = panel_model(frame).train(frame).predict().iate().estimate
            stacked = differenced(frame)
            treated = stacked[(stacked.d == 1) & stacked.index.isin(ours.index)]
            theirs = np.ravel(peers.run("grf", stacked, treated, TREES)["iate"])
            truth = frame.tau[treated.index]
            ratios.append(
                np.linalg.norm(ours[truth.index] - truth) / np.linalg.norm(theirs - truth)
            )
        print(f"{design}: {np.mean(ratios):.2f} ± {pd.Series(ratios).sem():.2f} of grf's RMSE")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (did, zhao, speed, grf)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
