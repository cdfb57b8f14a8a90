"""Individual effects with much to learn, beside the peers: python -m benchmarks.learning

A design is named as in "ridges", or "ridges@100000" for another size; so is a suite. The peers'
errors on the same frames are stored in peers/scores/learning.json. `--peers` runs them on the
designs that the file lacks.
"""

import argparse
import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.accuracy import CRITICAL_VALUE, individual_effects
from benchmarks.designs import draw, rich, rough, standard, varied
from benchmarks.simulation import RESULTS, Record, simulate

ROWS = 4000
TEST_ROWS = 2000
TEST_SEED = 100
TAIL_POOL = 20_000  # rows, of which those in the outer 1% of a feature are also predicted
PEER_FILE = peers.HERE / "scores" / "learning.json"
SUITES = {
    "rough": rough.VARIED,
    "tuning": rich.TUNING,
    "held-out": rich.HELD_OUT,
    "standard": standard.ACCURACY,
    "varied": varied.TUNING + varied.HELD_OUT,
}


def frames(design: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows to train on, and those to test on."""
    name, _, rows = design.partition("@")
    return draw(name, int(rows or ROWS), seed), draw(name, TEST_ROWS, TEST_SEED)


def tail_rows(design: str) -> pd.DataFrame:
    """Return rows in the outer 1% of each of the first five features, if that is continuous."""
    pool = draw(design.partition("@")[0], TAIL_POOL, TEST_SEED + 1)
    ranks = pool.iloc[:, :5].rank(pct=True)
    return pd.concat([pool[(ranks[name] - 0.5).abs() > 0.495].assign(tail=name) for name in ranks])


def run(design: str, seed: int) -> Iterator[Record]:
    train, test = frames(design, seed)
    tails = tail_rows(design)
    asked = pd.concat([test, tails.drop(columns="tail")], ignore_index=True)
    iate, se = individual_effects(train, asked, gen_mp_parallel=1)
    error = np.abs(iate - asked.filter(regex="^tau").to_numpy())
    covered = (error <= CRITICAL_VALUE * se).mean(axis=1)
    yield {
        "rmse": np.sqrt(np.mean(error[:TEST_ROWS] ** 2)),
        "coverage": covered[:TEST_ROWS].mean(),
        "tails": pd.Series(covered[TEST_ROWS:]).groupby(tails["tail"].to_numpy()).mean().to_dict(),
    }


def complete_peers(designs: list[str]) -> None:
    """Run the peers on the designs that their file lacks: on two small samples, or one large."""
    known = json.loads(PEER_FILE.read_text())
    for design in (design for design in designs if design not in known):
        is_large = "@" in design
        settings = {"grf": 200} if is_large else {"grf": 1000, "bcf": 1000}
        known[design] = {}
        for peer, size in (settings | {"boosting": 0}).items():
            errors = []
            for seed in range(1 if is_large else 2):
                train, test = frames(design, seed)
                error = (
                    peers.run(peer, train, test, size)["iate"] - test.filter(regex="^tau").values
                )
                errors.append(np.sqrt(np.mean(error**2)))
            known[design][peer] = round(float(np.mean(errors)), 3)
        PEER_FILE.write_text(json.dumps(known, indent=1))


def table(records: pd.DataFrame) -> pd.DataFrame:
    """Return each design's figures, then the overall ones and their Monte Carlo errors."""
    runs = records.groupby("design", sort=False)
    known = json.loads(PEER_FILE.read_text())
    figures = pd.DataFrame({"runs": runs.size(), "rmse": runs.rmse.mean()})
    figures["best_peer"] = pd.Series({name: min(each.values()) for name, each in known.items()})
    figures["ratio"] = figures.rmse / figures.best_peer
    figures["coverage"] = runs.coverage.mean()
    by_tail = pd.DataFrame(list(records.tails)).groupby(records.design.to_numpy()).mean()
    figures["tails"] = by_tail.mean(axis=1)
    figures["worst_tail"] = by_tail.min(axis=1)

    ratio = np.exp(np.log(figures.ratio).mean())
    overall = {"ratio": ratio, "coverage": figures.coverage.mean(), "tails": figures.tails.mean()}
    errors = {
        "ratio": ratio * np.linalg.norm(runs.rmse.sem() / runs.rmse.mean()) / runs.ngroups,
        "coverage": np.linalg.norm(runs.coverage.sem()) / runs.ngroups,
    }
    return pd.concat([figures, pd.DataFrame([overall, errors], ["all", "error"])]).round(3)


def named(designs_or_suites: list[str]) -> Iterator[str]:
    for each in designs_or_suites:
        suite, at, rows = each.partition("@")
        if suite in SUITES:
            yield from (f"{design.__name__}{at}{rows}" for design in SUITES[suite])
        else:
            yield each


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", help=f"or suites, of {', '.join(SUITES)}")
    parser.add_argument("--runs", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=0, help="1000 or more for tuning")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    designs = list(named(options.designs or ["rough"]))
    if options.peers:
        complete_peers(designs)
        return
    seeds = range(options.first_seed, options.first_seed + options.runs)
    jobs = [(design, seed) for seed in seeds for design in designs]
    records = simulate(RESULTS / "learning.jsonl", run, jobs, options.workers)
    print(table(records[records.design.isin(designs) & records.seed.isin(seeds)]).to_string())


if __name__ == "__main__":
    main()
