"""Seconds and peak memory beside the peers that are installed: python -m benchmarks.speed

Each run is a new process on all cores with 1000 trees: training, the ATE, and up to 10,000 new
rows' effects with standard errors. Reading the files is left out, and compiled code is cached.
Small samples are also timed as a process's second fit. `--plot FILE` draws error against seconds.
"""

import argparse
import sys
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks import peers
from benchmarks.designs import draw
from benchmarks.designs.parts import feature_names

SIZES = ["2000x10", "10000x20", "10000x200", "100000x20"]  # Each is rows x features.
TREES = 1000
MOST_NEW_ROWS = 10_000
SMALL_ROWS = 2000  # Up to so many, the start-up matters.
STEADY_SECONDS = 15  # A run that takes this long is not repeated.
NAMES = {
    "ours": "This library",
    "grf": "grf",
    "bcf": "BCF",
    "boosting": "Boosting",
    "econml": "EconML",
    "mcf": "PyPI mcf",
}
OURS = [sys.executable, str(peers.HERE / "run_ours.py")]


def total_seconds(run: dict[str, Any]) -> float:
    return run["train_s"] + run["predict_s"]


def median_run(command: list[str], train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    """Return the median of three runs, or the first if it is long enough to be steady."""
    first = peers.run_command(command, train, test, TREES)
    if total_seconds(first) >= STEADY_SECONDS:
        return first
    repeats = [peers.run_command(command, train, test, TREES) for _ in range(2)]
    _, median, _ = sorted([first, *repeats], key=total_seconds)
    return median


def padded(design: str, rows: int, features: int, seed: int) -> pd.DataFrame:
    """Return a sample, with idle features added if the design has fewer of its own."""
    frame = draw(design, rows, seed, p=features)
    rng = np.random.default_rng([seed, 1])
    idle = range(len(feature_names(frame)), features)
    return frame.assign(**{f"x{j}": rng.normal(size=rows) for j in idle})


def measure(design: str, rows: int, features: int, others: list[str]) -> pd.DataFrame:
    """Return a line for this library, and one for each of the `others` that is installed."""
    train = padded(design, rows, features, seed=0)
    test = padded(design, min(rows, MOST_NEW_ROWS), features, seed=1)
    commands = {"ours": OURS}
    if rows <= SMALL_ROWS:
        commands["ours, again"] = [*OURS, "--again"]
    commands |= {peer: peers.command_for(peer) for peer in others if peers.interpreter(peer)}
    runs = {library: median_run(command, train, test) for library, command in commands.items()}
    truth = test.filter(regex="^tau").to_numpy()
    return pd.DataFrame(
        {
            "design": design,
            "size": f"{rows}x{features}",
            "library": library,
            "seconds": total_seconds(run),
            "times ours": total_seconds(run) / total_seconds(runs["ours"]),
            "MB": run["memory_mb"],
            "RMSE": np.sqrt(np.mean((np.array(run["iate"]) - truth) ** 2)),
        }
        for library, run in runs.items()
    )


def plot(table: pd.DataFrame) -> Figure:
    """Draw each library's error against its seconds, with a panel for each design."""
    by_design = table[table.library.isin(NAMES)].groupby("design", sort=False)
    figure = Figure(figsize=(4.5 * by_design.ngroups, 3.4), layout="constrained")
    axes = figure.subplots(1, by_design.ngroups, squeeze=False)[0]
    for ax, (design, runs) in zip(axes, by_design, strict=True):
        ax.scatter(runs.seconds, runs.RMSE, c=np.where(runs.library == "ours", "C0", "grey"))
        for run in runs.itertuples():
            point = run.seconds, run.RMSE
            ax.annotate(NAMES[run.library], point, (0, 5), textcoords="offset points", ha="center")
        ax.set(title=design, xlabel="Seconds", xscale="log", ylim=(0, 1.15 * runs.RMSE.max()))
        ax.set_xlim(runs.seconds.min() / 3, runs.seconds.max() * 3)
        ax.xaxis.set_major_formatter("{x:g}")
    axes[0].set_ylabel("RMSE of individual effects")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--designs", nargs="*", default=["setup_d", "three_arms"])
    parser.add_argument("--peers", nargs="*", default=["grf"], help=", ".join(list(NAMES)[1:]))
    parser.add_argument("--plot", metavar="FILE")
    options = parser.parse_args()

    measure("three_arms", rows=500, features=5, others=[])  # This fills the cache of compiled code.
    tables = []
    for size in options.sizes:
        rows, features = size.split("x")
        for design in options.designs:
            table = measure(design, int(rows), int(features), options.peers)
            print(table.round(2).to_string(index=False), flush=True)
            tables.append(table)
    if options.plot:
        plot(pd.concat(tables)).savefig(options.plot, dpi=120)


if __name__ == "__main__":
    main()
