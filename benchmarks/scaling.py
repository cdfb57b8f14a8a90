"""How training scales with rows, threads and Ray: python -m benchmarks.scaling [PART ...]

The job is training on 20 features, with an out-of-bag effect and its standard error for every row.
Run nothing beside it. `ray` starts Ray: read docs/running.md first.
"""

import resource
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.designs import draw
from benchmarks.replay import Recorder, seconds_on
from benchmarks.simulation import model_for
from benchmarks.timings import seconds
from mcf import ModifiedCausalForest

DESIGNS = ("setup_b", "three_arms")
FEATURES = 20
ROWS = 100_000
REPEATS = 3


def job(frame: pd.DataFrame, **keywords: Any) -> ModifiedCausalForest:
    """Train a model, and estimate each training row's effect."""
    model = model_for(frame, **keywords).train(frame)
    model.predict().iate(1)
    return model


def side_by_side(frame: pd.DataFrame, *settings: dict[str, Any]) -> np.ndarray:
    """Return the job's median seconds with each set of keywords.

    The settings alternate, so that a drift in the machine's speed hits all alike.
    """
    rounds = [[seconds(job, frame, **keywords) for keywords in settings] for _ in range(REPEATS)]
    return np.median(rounds, axis=0)


def peak_gigabytes() -> float:
    """Return the most memory that this process has held."""
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def rows() -> Iterator[str]:
    """Time the job and the prediction of new rows, on the usual rows and on ten times as many."""
    # The small job is timed on either side of the large one, as the machine's speed drifts.
    small_frame = draw("setup_b", ROWS, seed=0, p=FEATURES)
    small_before = seconds(job, small_frame, repeats=2)

    large_frame = draw("setup_b", 10 * ROWS, seed=0, p=FEATURES)
    start = time.perf_counter()
    model = job(large_frame)
    large = time.perf_counter() - start
    peak = peak_gigabytes()

    small_after = seconds(job, small_frame, repeats=2)
    small = (small_before + small_after) / 2
    yield f"{ROWS:,} rows: {small:.1f} s"
    yield f"{10 * ROWS:,} rows: {large:.1f} s, {large / small:.1f} times that"
    yield f"Peak memory, the frame included: {peak:.2f} GB"

    def predict(new: pd.DataFrame) -> None:
        model.predict(new).iate()

    for count in (ROWS, 10 * ROWS):
        new = draw("setup_b", count, seed=1, p=FEATURES)
        yield f"iate of {count:,} new rows: {seconds(predict, new):.1f} s"


def ten_million() -> Iterator[str]:
    """Time training on a million rows and on ten, with a linear truth and 200 trees."""
    took = []
    for count in (10 * ROWS, 100 * ROWS):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame({f"x{j}": rng.normal(size=count) for j in range(FEATURES)})
        frame["d"] = 1 * (frame.x0 + rng.logistic(size=count) > 0)
        frame["y"] = frame.x0 + frame.d * (1 + frame.x1) + rng.normal(size=count)
        model = model_for(frame, cf_boot=200)
        took.append(seconds(model.train, frame))
        peak = peak_gigabytes()
        ate = model.predict().ate()
        yield f"{count:,} rows: {took[-1]:.0f} s, {peak:.1f} GB with the frame"
        yield f"The average effect, which is 1: {ate.estimate[0]:.4f} ± {ate.se[0]:.4f}"
    yield f"Ten times the rows take {took[1] / took[0]:.1f} times as long"


def threads() -> Iterator[str]:
    """Time the job on one thread and on two."""
    for design, count in product(DESIGNS, (ROWS // 10, ROWS)):
        frame = draw(design, count, seed=0, p=FEATURES)
        one, two = side_by_side(frame, {"gen_mp_parallel": 1}, {"gen_mp_parallel": 2})
        yield f"{design}, {count:,} rows: {one:.2f} s on one, {two:.2f} s on two: {one / two:.2f}"


def ray() -> Iterator[str]:
    """Time the job on threads and on a local Ray, whose first call is shown apart."""
    for design in DESIGNS:
        frame = draw(design, ROWS, seed=0, p=FEATURES)
        first_call = seconds(job, frame, gen_backend="ray")
        on_threads, on_ray = side_by_side(frame, {"gen_backend": "threads"}, {"gen_backend": "ray"})
        overhead = on_ray / on_threads - 1
        yield f"{design}: threads {on_threads:.1f} s, Ray {on_ray:.1f} s ({overhead:+.0%})"
        yield f"The first call on Ray: {first_call:.1f} s"


def cores(count: int = ROWS) -> Iterator[str]:
    """Replay on many cores the times that the tasks and their pieces take on one."""
    for design in DESIGNS:
        recorder = Recorder()
        recorder.record(partial(job, draw(design, count, seed=0, p=FEATURES), gen_mp_parallel=1))
        one, sixteen, sixty_four = (
            sum(seconds_on(number, stage) for stage in recorder.stages.values())
            for number in (1, 16, 64)
        )
        speed_ups = f"{one / sixteen:.1f} on 16 cores, {one / sixty_four:.1f} on 64"
        yield f"{design}, {count:,} rows: {one:.0f} s on one; a replayed speed-up of {speed_ups}"


def cores_at_a_million() -> Iterator[str]:
    return cores(10 * ROWS)


PARTS = {
    part.__name__: part for part in (rows, ten_million, threads, cores, cores_at_a_million, ray)
}


def main() -> None:
    job(draw("three_arms", 1000, seed=0))  # This loads the compiled code.
    for part in sys.argv[1:] or PARTS:
        for line in PARTS[part]():
            print(f"{part}: {line}", flush=True)


if __name__ == "__main__":
    main()
