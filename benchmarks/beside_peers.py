"""What the simulations that set our errors beside a peer's have in common.

A record with a `square` holds a mean squared error, and perhaps the `peer`'s on the same sample.
"""

import argparse
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.simulation import RESULTS, Record, simulate

TEST_ROWS = 500
TEST_SEED = 10**6  # No run has a seed this high.
PEER_TREES = 1000


def individual(measure: str, table: pd.DataFrame, truth: np.ndarray, peer: list | None) -> Record:
    """Return the record of individual effects: their coverage and their error."""
    record = {
        "measure": measure,
        "hit": np.mean((table.lower <= truth) & (truth <= table.upper)),
        "square": np.mean((table.estimate - truth) ** 2),
    }
    return record if peer is None else record | {"peer": np.mean((np.array(peer) - truth) ** 2)}


def summary(records: pd.DataFrame) -> pd.DataFrame:
    """Return coverage in percent, the RMSE, and its ratio to the peer's, each with its error."""
    columns = ["hit", "square", "peer"]
    records = records.reindex(columns=["design", "measure", "seed", *columns])
    by_run = (
        records.astype(dict.fromkeys(columns, float)).groupby(["measure", "design", "seed"]).mean()
    )

    def figures(runs: pd.DataFrame) -> pd.Series:
        paired = runs.dropna(subset="peer")
        ratio = np.sqrt(paired.square.mean() / paired.peer.mean())
        relative = paired.square / paired.square.mean() - paired.peer / paired.peer.mean()
        rmse = np.sqrt(runs.square.mean())
        return pd.Series(
            {
                "runs": len(runs),
                "covered": 100 * runs.hit.mean(),
                "±": 100 * runs.hit.sem(),
                "rmse": rmse,
                "± ": runs.square.sem() / (2 * rmse),
                "/ peer": ratio,
                "±  ": ratio * relative.sem() / 2,
            }
        )

    return by_run.groupby(["measure", "design"]).apply(figures).round(3)


def main(name: str, run: Callable[..., Iterable[Record]], designs: list[str]) -> None:
    """Call `run(design, seed, with_peers)` as the command line asks, and print the summary."""
    parser = argparse.ArgumentParser()
    parser.add_argument("designs", nargs="*", default=designs, help=f"of {', '.join(designs)}")
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--peer-runs", type=int, default=0, help="the first so many have peers")
    parser.add_argument("--first-seed", type=int, default=0, help="1000 or more for tuning")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    seeds = range(options.first_seed, options.first_seed + options.runs)
    jobs = [(design, seed) for seed in seeds for design in options.designs]
    each = partial(_run, run, seeds[: options.peer_runs])
    records = simulate(RESULTS / f"{name}.jsonl", each, jobs, options.workers)
    wanted = records.design.isin(options.designs) & records.seed.isin(seeds)
    print(summary(records[wanted]).to_string())


def _run(run: Callable, peer_seeds: range, design: str, seed: int) -> Iterable[Record]:
    return run(design, seed, seed in peer_seeds)
