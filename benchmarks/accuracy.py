"""Accuracy of individual effects beside grf and BCF: python -m benchmarks.accuracy

The peers' scores on these same frames are stored in peers/scores. `--peer grf` or `--peer bcf`
runs that peer on the cases that its file lacks. ACIC cases need MCF_DATA (docs/benchmarks.md).
"""

import argparse
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks import peers
from benchmarks.designs import draw, standard, varied
from benchmarks.simulation import model_for

STANDARD = [design.__name__ for design in standard.ACCURACY]
HELD_OUT = [design.__name__ for design in varied.HELD_OUT]
LARGE = ["setup_a", "smooth_step", "three_arms"]
ACIC_INSTANCES = (1, 2, 4, 5, 7, 8)

USUAL_ROWS = 4000
TEST_ROWS = 500
FIRST_TEST_SEED = 100  # No training sample has a seed this high.

CRITICAL_VALUE = 1.96  # Intervals are at 95%, so α is 0.05.
MISS_PENALTY = 40  # The interval score charges 2 / α for each unit by which an interval misses.


class Case(NamedTuple):
    """Rows to train on, and new rows with known effects.

    The name is the design's, then the rows if they are not the usual number, then the replicate:
    "setup_a-0" or "setup_a@500-3".
    """

    name: str
    train: pd.DataFrame
    test: pd.DataFrame


def design_of(case_name: str) -> str:
    """Return a case's name without its replicate."""
    return case_name.rsplit("-", maxsplit=1)[0]


def simulated(designs: Iterable[str], rows: int, seeds: int) -> Iterator[Case]:
    """Yield a case for each design and each of the first seeds."""
    for design in designs:
        prefix = design if rows == USUAL_ROWS else f"{design}@{rows}"
        for seed in range(seeds):
            yield Case(
                name=f"{prefix}-{seed}",
                train=draw(design, rows, seed),
                test=draw(design, TEST_ROWS, FIRST_TEST_SEED + seed),
            )


def acic() -> Iterator[Case]:
    """Yield instances of the ACIC 2016 competition, if MCF_DATA names the folder of data sets."""
    if "MCF_DATA" not in os.environ:
        return
    folder = Path(os.environ["MCF_DATA"], "acic2016")
    features = pd.get_dummies(pd.read_csv(folder / "x.csv"), dtype=float)
    features.columns = [f"x{j}" for j in range(features.shape[1])]
    for instance in ACIC_INSTANCES:
        raw = pd.read_csv(folder / f"zymu_{instance}.csv")
        outcome = np.where(raw.z == 1, raw.y1, raw.y0)
        frame = features.assign(d=raw.z, y=outcome, tau1=raw.mu1 - raw.mu0)
        shuffled = frame.sample(frac=1, random_state=0)
        yield Case(
            name=f"acic-{instance}",
            train=shuffled.iloc[TEST_ROWS:],
            test=shuffled.iloc[:TEST_ROWS],
        )


SUITES: dict[str, Callable[[], Iterable[Case]]] = {
    "standard": lambda: [*simulated(STANDARD, rows=USUAL_ROWS, seeds=6), *acic()],
    "held-out": lambda: simulated(HELD_OUT, rows=USUAL_ROWS, seeds=6),
    "small": lambda: simulated(STANDARD, rows=500, seeds=5),
    "large": lambda: simulated(LARGE, rows=40_000, seeds=1),
}


def scores(test: pd.DataFrame, iate: ArrayLike, se: ArrayLike) -> dict[str, float]:
    """Score the IATEs (rows, arms - 1) of the test rows, and their 95% intervals.

    The interval score of Gneiting and Raftery (2007) is the width, plus 2 / α times the distance
    by which the truth lies outside. Lower is better.
    """
    truth = test.filter(regex="^tau").to_numpy()
    error = np.abs(iate - truth)
    half_width = CRITICAL_VALUE * np.asarray(se)
    miss = (error - half_width).clip(0)
    return {
        "rmse": np.sqrt(np.mean(error**2)),
        "coverage": np.mean(error <= half_width),
        "interval_score": np.mean(2 * half_width + MISS_PENALTY * miss),
    }


def individual_effects(
    train: pd.DataFrame, test: pd.DataFrame, **keywords: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return this library's effects (rows, arms - 1) for the test rows, and their errors."""
    results = model_for(train, **keywords).train(train).predict(test)
    tables = [results.iate(arm) for arm in range(1, train.d.max() + 1)]
    iate = np.column_stack([table["estimate"] for table in tables])
    se = np.column_stack([table["se"] for table in tables])
    return iate, se


def ours(train: pd.DataFrame, test: pd.DataFrame, **keywords: Any) -> dict[str, float]:
    """Return this library's scores on one case."""
    return scores(test, *individual_effects(train, test, **keywords))


def _scores_file(peer: str) -> Path:
    return peers.HERE / "scores" / f"{peer}.json"


def stored(peer: str) -> dict[str, dict[str, float]]:
    """Return a peer's stored scores, by the name of the case."""
    return json.loads(_scores_file(peer).read_text())


def complete(peer: str, cases: Iterable[Case]) -> None:
    """Run a peer on the cases that its file lacks, and add its scores to the file."""
    known = stored(peer)
    for case in cases:
        if case.name in known:
            continue
        # grf gets its default of 2000 trees unless the sample is large. For BCF these are draws.
        trees = 2000 if peer == "grf" and len(case.train) < 10_000 else 1000
        output = peers.run(peer, case.train, case.test, trees)
        known[case.name] = scores(case.test, output["iate"], output["iate_se"])
        _scores_file(peer).write_text(json.dumps(known, indent=1))


def comparison(own: pd.DataFrame) -> pd.DataFrame:
    """Set our scores (a row for each case) beside the peers', by design and over all designs.

    Ratios are averaged by geometric mean, and coverage by mean. The last row has the standard
    errors of the overall figures, from the spread between each design's replicates.
    """
    grf = pd.DataFrame(stored("grf")).T.reindex(own.index)
    bcf = pd.DataFrame(stored("bcf")).T.reindex(own.index)
    ratios = pd.DataFrame(
        {
            "rmse/grf": own.rmse / grf.rmse,
            "rmse/bcf": own.rmse / bcf.rmse,
            "interval/grf": own.interval_score / grf.interval_score,
        }
    )
    by_case = np.log(ratios).assign(coverage=own.coverage, grf_coverage=grf.coverage)
    by_design = by_case.groupby(design_of, sort=False)

    summary = by_design.mean()
    error = np.sqrt((by_design.sem() ** 2).sum(min_count=1)) / by_design.ngroups
    summary.loc["all"] = summary.mean()

    # By the delta method, the error of a ratio is the ratio times the error of its logarithm.
    summary[ratios.columns] = np.exp(summary[ratios.columns])
    error[ratios.columns] *= summary.loc["all", ratios.columns]
    summary.loc["error"] = error
    return summary.round(3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; by default all")
    parser.add_argument("--peer", choices=["grf", "bcf"])
    parser.add_argument("--no-guide", action="store_true")
    options = parser.parse_args()

    use_guide = not options.no_guide
    for suite in options.suites or SUITES:
        cases = list(SUITES[suite]())
        if options.peer:
            complete(options.peer, cases)
        own = {case.name: ours(case.train, case.test, cf_guide=use_guide) for case in cases}
        table = comparison(pd.DataFrame(own).T)
        print(f"{suite}\n{table.to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
