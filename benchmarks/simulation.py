"""Resumable Monte Carlo runs, and tables of shares with their Monte Carlo errors.

A simulation supplies a function `run(design, seed)` that yields records. A record is a dict that
names a `measure`, says whether this run was a `hit` (an interval covered, or a test rejected), and
may give a statistic `z`.
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.designs.parts import feature_names
from mcf import Estimates, ModifiedCausalForest, SupportWarning

RESULTS = Path(__file__).parent / "results"
TREES = 200  # Aggregates and tests hardly depend on more, and each is fitted hundreds of times.
TEST_LEVEL = 0.05

Record = dict[str, Any]
Run = Callable[[str, int], Iterable[Record]]


def default_keywords(frame: pd.DataFrame) -> dict[str, Any]:
    """Return the keywords of a silent model with the designs' column roles."""
    return {
        "var_y_name": "y",
        "var_d_name": "d",
        "var_x_name_ord": feature_names(frame),
        "gen_progress": False,
    }


def model_for(frame: pd.DataFrame, **keywords: Any) -> ModifiedCausalForest:
    """Return an untrained model for a design's frame, in which `keywords` override the defaults."""
    return ModifiedCausalForest(**(default_keywords(frame) | keywords))


def train(frame: pd.DataFrame, **keywords: Any) -> ModifiedCausalForest:
    """Train a small forest on one core: the runs themselves are what is parallel."""
    return model_for(frame, cf_boot=TREES, gen_mp_parallel=1, **keywords).train(frame)


def covers(
    measure: str | list[str], estimates: Estimates, truth: ArrayLike, **options: Any
) -> Iterator[Record]:
    """Yield for each estimate whether its interval covers, and its error in standard errors.

    `measure` and `truth` are each one for all estimates, or one for each. The `options` go to
    `Estimates.to_frame`.
    """
    table = estimates.to_frame(**options).assign(measure=measure, truth=truth)
    for row in table.itertuples():
        is_covered = bool(row.lower <= row.truth <= row.upper)
        z = (row.estimate - row.truth) / row.se if row.se else 0
        yield {"measure": row.measure, "hit": is_covered, "z": z}


def rejects(measure: str, test: Any) -> Record:
    """Return the record of a heterogeneity test: whether it rejects, and its statistic."""
    return {"measure": measure, "hit": test.p_value < TEST_LEVEL, "z": test.statistic}


def simulate(
    path: Path, run: Run, jobs: list[tuple[str, int]], workers: int | None
) -> pd.DataFrame:
    """Run each (design, seed) that the file lacks, and return all the file's records.

    The file gains a line as each run ends, so an interrupted simulation loses little.
    """
    lines = path.read_text().splitlines() if path.exists() else []
    records = [record for line in lines for record in json.loads(line)]
    done = {(record["design"], record["seed"]) for record in records}

    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file, ProcessPoolExecutor(workers) as pool:
        try:
            futures = [pool.submit(_records, run, *job) for job in jobs if job not in done]
            for future in futures:
                new_records = future.result()
                print(json.dumps(new_records, default=np.generic.item), file=file, flush=True)
                records += new_records
        finally:
            pool.shutdown(cancel_futures=True)  # Otherwise Ctrl-C would wait for every run.
    return pd.DataFrame(records)


def _records(run: Run, design: str, seed: int) -> list[Record]:
    warnings.simplefilter("ignore", SupportWarning)
    return [{"design": design, "seed": seed} | record for record in run(design, seed)]


def shares(records: pd.DataFrame) -> pd.DataFrame:
    """Return the percentage of hits by design and measure, and its Monte Carlo error.

    The records of one run are correlated, so the error comes from the spread between runs.
    """
    keys = ["design", "measure"]
    share_in_run = records.groupby([*keys, "seed"], sort=False).hit.mean()
    runs = share_in_run.groupby(keys, sort=False)
    table = pd.DataFrame(
        {"runs": runs.size(), "percent": 100 * runs.mean(), "error": 100 * runs.sem()}
    )
    if "z" in records:
        z = records.groupby(keys, sort=False).z
        table = table.assign(mean_z=z.mean(), sd_z=z.std())
    return table.round(2)


def main(name: str, run: Run, runs: dict[str, int]) -> pd.DataFrame:
    """Run a simulation as the command line asks, print its table, and return its records.

    `runs` has each design's usual number of seeds.
    """
    parser = argparse.ArgumentParser()
    parser.add_argument("designs", nargs="*", help=f"of {', '.join(runs)}; by default all")
    parser.add_argument("--runs", type=int, help="for each design")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    jobs = []
    for design in options.designs or runs:
        seeds = runs[design] if options.runs is None else options.runs
        jobs += [(design, seed) for seed in range(seeds)]
    records = simulate(RESULTS / f"{name}.jsonl", run, jobs, options.workers)
    print(shares(records).to_string())
    return records
