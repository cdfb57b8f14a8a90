"""The average effect under rough confounding, beside the peers: python -m benchmarks.confounding

The peers' errors are stored in peers/scores/confounding.json. `--peers` runs them on the designs
that the file lacks. A design is named as in "places", or "places@40000" for another size.
"""

import argparse
import json
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.designs import confounded, draw, rough
from benchmarks.simulation import RESULTS, Record, covers, model_for, rejects, simulate

ROWS = 4000
TREES = 80  # An average effect hardly depends on more.
PEER_SETTINGS = {"grf": 500, "bcf": 400, "boosting": 0}  # Trees, or posterior draws.
PEER_RUNS = 4  # Their error is mostly bias, which varies little between samples.
PEER_FILE = peers.HERE / "scores" / "confounding.json"
SUITES = {
    "rough": [design.__name__ for design in rough.CONFOUNDED],
    "tuning": [design.__name__ for design in confounded.TUNING],
    "held-out": [design.__name__ for design in confounded.HELD_OUT],
}


def sample(design: str, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a design's frame, and each arm's true average effect."""
    name, _, rows = design.partition("@")
    frame = draw(name, int(rows or ROWS), seed)
    return frame, frame.filter(regex="^tau").mean().to_numpy()


def run(design: str, seed: int, tests: bool) -> Iterator[Record]:
    frame, truth = sample(design, seed)
    cluster = "cluster" if "cluster" in frame else None
    model = model_for(frame, cf_boot=TREES, gen_mp_parallel=1, var_cluster_name=cluster)
    averages = model.train(frame).predict().ate()
    errors = averages.estimate - truth
    for record, error in zip(covers("ate", averages, truth), errors, strict=True):
        yield record | {"error": error}
    if tests:
        yield rejects("sequential", model.validator.sequential())


def complete_peers(designs: list[str]) -> None:
    """Run the peers on the designs that their file lacks."""
    known = json.loads(PEER_FILE.read_text())
    for design in (design for design in designs if design not in known):
        known[design] = {}
        for peer, size in PEER_SETTINGS.items():
            errors = []
            for seed in range(PEER_RUNS):
                frame, truth = sample(design, seed)
                errors.append(peers.run(peer, frame, frame.head(300), size)["ate"] - truth)
            rmse = round(float(np.sqrt(np.mean(np.square(errors)))), 4)
            known[design][peer] = {"rmse": rmse, "runs": PEER_RUNS}
        PEER_FILE.write_text(json.dumps(known, indent=1))


def table(records: pd.DataFrame) -> pd.DataFrame:
    """Return each design's figures, then the overall ones and their Monte Carlo errors."""
    of_ate = records[records.measure == "ate"].assign(square=lambda frame: frame.error**2)
    by_run = of_ate.groupby(["design", "seed"], sort=False)[["error", "square", "hit"]].mean()
    runs = by_run.astype(float).groupby("design", sort=False)
    known = json.loads(PEER_FILE.read_text())
    best = pd.Series({name: min(x["rmse"] for x in each.values()) for name, each in known.items()})
    rmse = np.sqrt(runs.square.mean())
    figures = pd.DataFrame({"runs": runs.size(), "bias": runs.error.mean(), "rmse": rmse})
    figures["best_peer"] = best
    figures["ratio"] = figures.rmse / figures.best_peer
    figures["coverage"] = runs.hit.mean()
    of_test = records[records.measure == "sequential"].groupby("design").hit
    figures["rejects"] = of_test.mean().astype(float)
    figures["tests"] = of_test.size()

    ratio = np.exp(np.log(figures.ratio).mean())
    log_errors = runs.square.sem() / runs.square.mean() / 2
    figures.loc["all", ["ratio", "coverage"]] = ratio, figures.coverage.mean()
    figures.loc["error", "ratio"] = ratio * np.linalg.norm(log_errors) / runs.ngroups
    figures.loc["error", "coverage"] = np.linalg.norm(runs.hit.sem()) / runs.ngroups
    return figures.round(3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", help=f"or suites, of {', '.join(SUITES)}")
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0, help="1000 or more for tuning")
    parser.add_argument("--tests", action="store_true", help="also run the sequential test")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    designs = [name for each in options.designs or ["rough"] for name in SUITES.get(each, [each])]
    if options.peers:
        complete_peers(designs)
        return
    seeds = range(options.first_seed, options.first_seed + options.runs)
    jobs = [(design, seed) for seed in seeds for design in designs]
    each_run = partial(run, tests=options.tests)
    records = simulate(RESULTS / "confounding.jsonl", each_run, jobs, options.workers)
    print(table(records[records.design.isin(designs) & records.seed.isin(seeds)]).to_string())


if __name__ == "__main__":
    main()
