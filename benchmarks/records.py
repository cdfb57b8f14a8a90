"""Individual effects beside published records: python -m benchmarks.records

Each sample of a data set marks its own test rows. The figure is the mean, over the samples, of
those rows' RMSE. MCF_DATA must name the folder of data sets (docs/benchmarks.md).
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.accuracy import individual_effects
from benchmarks.designs.parts import design_frame
from benchmarks.simulation import RESULTS, Record, simulate

SAMPLES = {"ihdp": 50, "lalonde_psid": 100}
FIRST_UNTUNED = 20  # The samples before this one informed the estimator's design.


def run(data_set: str, sample: int) -> Iterator[Record]:
    with np.load(Path(os.environ["MCF_DATA"], f"{data_set}.npz")) as arrays:
        arm = arrays["d"] if arrays["d"].ndim == 1 else arrays["d"][:, sample]
        frame = design_frame(arrays["x"], arm, arrays["y"][:, sample], arrays["tau"][:, [sample]])
        is_test = arrays["is_test"][:, sample]
    test = frame[is_test]
    iate, _ = individual_effects(frame[~is_test], test, gen_mp_parallel=1)
    yield {"rmse": np.sqrt(np.mean((iate[:, 0] - test.tau1) ** 2))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int)
    jobs = [(name, sample) for name, samples in SAMPLES.items() for sample in range(samples)]
    records = simulate(RESULTS / "records.jsonl", run, jobs, parser.parse_args().workers)
    untuned = records[records.seed >= FIRST_UNTUNED]
    for title, rows in (("All samples", records), ("Untuned samples", untuned)):
        print(title, rows.groupby("design").rmse.agg(["size", "mean", "sem"]).round(3), sep="\n")


if __name__ == "__main__":
    main()
