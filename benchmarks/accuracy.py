"""Accuracy of individual effects beside grf and BCF: python -m benchmarks.accuracy

The peers' scores on these same frames are stored in peers/scores. `--peer grf` or `--peer bcf`
runs that peer on the cases that its file lacks. ACIC cases need MCF_DATA (docs/benchmarks.md).
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.designs import draw
from benchmarks.designs.standard import ACCURACY
from benchmarks.designs.varied import HELD_OUT
from benchmarks.simulation import model_for

STANDARD = [design.__name__ for design in ACCURACY]
LARGE = ["setup_a", "smooth_step", "three_arms"]


def simulated(names, rows, seeds):
    for name in names:
        for seed in range(seeds):
            case = f"{name}-{seed}" if rows == 4000 else f"{name}@{rows}-{seed}"
            yield case, draw(name, rows, seed), draw(name, 500, 100 + seed)


def acic():
    if "MCF_DATA" not in os.environ:
        return
    folder = Path(os.environ["MCF_DATA"], "acic2016")
    features = pd.get_dummies(pd.read_csv(folder / "x.csv"), dtype=float)
    features.columns = [f"x{j}" for j in range(features.shape[1])]
    for instance in (1, 2, 4, 5, 7, 8):
        raw = pd.read_csv(folder / f"zymu_{instance}.csv")
        frame = features.assign(d=raw.z, y=raw.y1.where(raw.z == 1, raw.y0), tau1=raw.mu1 - raw.mu0)
        frame = frame.sample(frac=1, random_state=0)
        yield f"acic-{instance}", frame.iloc[500:], frame.iloc[:500]


SUITES = {
    "standard": lambda: [*simulated(STANDARD, 4000, 3), *acic()],
    "held-out": lambda: simulated([design.__name__ for design in HELD_OUT], 4000, 3),
    "small": lambda: simulated(STANDARD, 500, 5),
    "large": lambda: simulated(LARGE, 40_000, 1),
}


def scores(test, iate, se):
    """Of IATEs (rows, arms - 1) and their 95% intervals. A lower interval score is better."""
    miss, half_width = np.abs(iate - test.filter(regex="^tau").to_numpy()), 1.96 * np.asarray(se)
    return {
        "rmse": np.sqrt(np.mean(miss**2)),
        "coverage": np.mean(miss <= half_width),
        "interval_score": np.mean(2 * half_width + 40 * (miss - half_width).clip(0)),
    }


def ours(train, test, **keywords):
    results = model_for(train, **keywords).train(train).predict(test)
    tables = [results.iate(arm) for arm in range(1, train.d.max() + 1)]
    return scores(
        test, *(np.column_stack([t[name] for t in tables]) for name in ("estimate", "se"))
    )


def stored(peer):
    return json.loads((peers.HERE / "scores" / f"{peer}.json").read_text())


def complete(peer, cases):
    known = stored(peer)
    for case, train, test in cases:
        if case not in known:
            found = peers.run(
                peer, train, test, 2000 if peer == "grf" and len(train) < 10_000 else 1000
            )
            known[case] = scores(test, found["iate"], found["iate_se"])
            (peers.HERE / "scores" / f"{peer}.json").write_text(json.dumps(known, indent=1))


def comparison(own):
    """Ratios by geometric mean, coverage by mean; the last row's error is from the replicates."""
    grf, bcf = (pd.DataFrame(stored(peer)).T.reindex(own.index) for peer in ("grf", "bcf"))
    ratios = {
        "rmse/grf": own.rmse / grf.rmse,
        "rmse/bcf": own.rmse / bcf.rmse,
        "interval/grf": own.interval_score / grf.interval_score,
    }
    table = np.log(pd.DataFrame(ratios)).assign(coverage=own.coverage, grf_coverage=grf.coverage)
    by_design = table.groupby(lambda case: case.rpartition("-")[0], sort=False)
    summary = by_design.mean()
    error = np.sqrt((by_design.sem() ** 2).sum(min_count=1)) / len(summary)
    summary.loc["all"] = summary.mean()
    summary[list(ratios)] = np.exp(summary[list(ratios)])
    error[list(ratios)] *= summary.loc["all", list(ratios)]
    summary.loc["error"] = error
    return summary.round(3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; by default all")
    parser.add_argument("--peer", choices=["grf", "bcf"])
    parser.add_argument("--no-guide", action="store_true")
    options = parser.parse_args()
    for suite in options.suites or SUITES:
        cases = list(SUITES[suite]())
        if options.peer:
            complete(options.peer, cases)
        own = {
            case: ours(train, test, cf_guide=not options.no_guide) for case, train, test in cases
        }
        print(f"{suite}\n{comparison(pd.DataFrame(own).T).to_string()}\n", flush=True)
