"""Seconds and peak memory beside the peers that are installed: python -m benchmarks.speed

Each run is a new process on all cores with 1000 trees: training, the ATE, and up to 10,000 new
rows' effects with standard errors. Reading the files is left out, and compiled code is cached.
"""

import argparse
import sys
from functools import partial

import pandas as pd

from benchmarks import peers
from benchmarks.designs import draw

SIZES = ["2000x10", "10000x20", "10000x200", "100000x20"]
OURS = [sys.executable, str(peers.HERE / "run_ours.py")]


def total(run):
    return run["train_s"] + run["predict_s"]


def median_run(command, train, test):
    """Of three, unless one is long enough to be steady."""
    runs = [command(train, test, 1000)]
    runs += [command(train, test, 1000) for _ in range(2 * (total(runs[0]) < 10))]
    return sorted(runs, key=total)[len(runs) // 2]


def measure(design, rows, features, others):
    train, test = draw(design, rows, 0, features), draw(design, min(rows, 10_000), 1, features)
    commands = {"ours": partial(peers.run_command, OURS)}
    commands |= {peer: partial(peers.run, peer) for peer in others if peers.interpreter(peer)}
    runs = {name: median_run(command, train, test) for name, command in commands.items()}
    seconds = {name: total(run) for name, run in runs.items()}
    for name, run in runs.items():
        yield {
            "design": design,
            "size": f"{rows}x{features}",
            "library": name,
            "seconds": seconds[name],
            "times ours": seconds[name] / seconds["ours"],
            "MB": run["memory_mb"],
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--designs", nargs="*", default=["setup_b", "three_arms"])
    parser.add_argument("--peers", nargs="*", default=["grf"], help="grf, mcf")
    options = parser.parse_args()
    list(measure("three_arms", 500, 5, []))  # fills the cache of compiled code
    for size in options.sizes:
        for design in options.designs:
            table = pd.DataFrame(measure(design, *map(int, size.split("x")), options.peers))
            print(table.round(2).to_string(index=False), flush=True)
