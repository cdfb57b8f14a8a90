"""Seconds for doses and censored times, beside grf: python -m benchmarks.design_speed

Each run is training with 1000 trees, the average effect, and new rows' effects with their errors.
With `--memory`, only a censored study of 500,000 rows is run, and its peak memory is given.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.designs import doses, durations
from benchmarks.simulation import model_for

ROWS = 10_000
LARGE_ROWS = 500_000
FEATURES = 20
KEYWORDS = {
    "dose": {"gen_d_type": "continuous"},
    "censored": {"var_event_name": "event", "gen_horizon": 2},
}


def draw(kind: str, rows: int, seed: int) -> pd.DataFrame:
    if kind == "dose":
        frame = doses.HELD_OUT["inverted_u"].draw(rows, seed)
    else:
        frame = durations.CUI["cui_2"].draw(rows, seed).assign(horizon=2, is_survival=0)
    rng = np.random.default_rng(seed)
    idle = (f"x{j}" for j in range(FEATURES) if f"x{j}" not in frame)
    return frame.assign(**{name: rng.permutation(frame.x0) for name in idle})


def _timed(kind: str, rows: int) -> tuple[float, float]:
    frame = draw(kind, rows, seed=0)
    test = draw(kind, ROWS, seed=1).filter(regex="^x")
    start = time.perf_counter()
    model = model_for(frame, **KEYWORDS[kind]).train(frame)
    model.predict().ate()
    model.predict(test).iate()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def ours(kind: str, rows: int) -> tuple[float, float]:
    """Return the seconds and the peak MB of a run in a new process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_timed, kind, rows).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true")
    if parser.parse_args().memory:
        seconds, megabytes = ours("censored", LARGE_ROWS)
        print(f"censored, {LARGE_ROWS:,} rows: {seconds:.0f} s, {megabytes:,.0f} MB")
        return
    for kind in KEYWORDS:
        seconds = np.median([ours(kind, ROWS)[0] for _ in range(3)])
        frames = draw(kind, ROWS, seed=0), draw(kind, ROWS, seed=1)
        grf = peers.run_script("grf", "run_grf_designs.R", *frames, trees=1000)["seconds"]
        print(f"{kind}: {seconds:.1f} s; grf {grf:.1f} s; {grf / seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
