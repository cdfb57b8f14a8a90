"""Resumable Monte Carlo runs, and tables of shares with their Monte Carlo errors."""

import argparse
import json
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from mcf import Estimates, ModifiedCausalForest, SupportWarning

RESULTS = Path(__file__).parent / "results"
TREES = 200  # aggregates and tests hardly depend on more, and each is fitted hundreds of times
Run = Callable[[str, int], Iterable[dict]]


def model_for(frame: pd.DataFrame, **keywords) -> ModifiedCausalForest:
    """A model with the designs' column roles, and otherwise the defaults."""
    roles = {"var_y_name": "y", "var_d_name": "d", "var_x_name_ord": list(frame.filter(regex="^x"))}
    return ModifiedCausalForest(**(roles | {"gen_progress": False} | keywords))


def train(frame: pd.DataFrame, **keywords) -> ModifiedCausalForest:
    """On one core: the runs themselves are what is parallel."""
    return model_for(frame, cf_boot=TREES, gen_mp_parallel=1, **keywords).train(frame)


def covers(name: str, estimates: Estimates, truth, **options) -> Iterable[dict]:
    """A record for each row: whether its interval covers, and its error in standard errors."""
    table = estimates.to_frame(**options).assign(truth=truth)
    for row in table.itertuples():
        z = (row.estimate - row.truth) / row.se if row.se else 0
        yield {"measure": name, "hit": bool(row.lower <= row.truth <= row.upper), "z": z}


def _records(run: Run, design: str, seed: int) -> list[dict]:
    warnings.simplefilter("ignore", SupportWarning)
    return [{"design": design, "seed": seed} | record for record in run(design, seed)]


def simulate(name: str, run: Run, runs: dict[str, int]) -> pd.DataFrame:
    """Run each design on seeds 0, 1, ..., skipping those that an earlier call finished."""
    parser = argparse.ArgumentParser()
    parser.add_argument("designs", nargs="*", help=f"of {', '.join(runs)}; by default all")
    parser.add_argument("--runs", type=int, help="for each design")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    RESULTS.mkdir(exist_ok=True)
    with (RESULTS / f"{name}.jsonl").open("a+") as file:
        file.seek(0)
        records = [record for line in file for record in json.loads(line)]
        done = {(record["design"], record["seed"]) for record in records}
        designs = options.designs or runs
        jobs = [
            (d, s)
            for d in designs
            for s in range(runs[d] if options.runs is None else options.runs)
        ]
        with ProcessPoolExecutor(options.workers) as pool:
            try:
                for future in [pool.submit(_records, run, *job) for job in jobs if job not in done]:
                    print(
                        json.dumps(future.result(), default=np.generic.item), file=file, flush=True
                    )
                    records += future.result()
            finally:
                pool.shutdown(cancel_futures=True)
    return pd.DataFrame(records)


def shares(records: pd.DataFrame) -> pd.DataFrame:
    """The percentage of hits by design and measure; its error is from the spread of runs."""
    keys = ["design", "measure"]
    by_run = records.groupby([*keys, "seed"], sort=False).hit.mean().groupby(keys, sort=False)
    table = pd.DataFrame(
        {"runs": by_run.size(), "percent": 100 * by_run.mean(), "error": 100 * by_run.sem()}
    )
    if "z" in records:
        z = records.groupby(keys, sort=False).z
        table = table.assign(mean_z=z.mean(), sd_z=z.std())
    return table.round(2)


def main(name: str, run: Run, runs: dict[str, int]) -> None:
    print(shares(simulate(name, run, runs)).to_string())
