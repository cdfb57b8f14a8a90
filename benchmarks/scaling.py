"""How training scales with rows, threads and Ray: python -m benchmarks.scaling [PART ...]

The job is training on 20 features, with an out-of-bag effect and its standard error for every row.
Run nothing beside it. `ray` starts Ray: read docs/running.md first.
"""

import heapq
import resource
import sys
import time
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.designs import draw
from benchmarks.simulation import model_for
from benchmarks.timings import seconds
from mcf import ModifiedCausalForest
from mcf.parallel import Pool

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


def rows() -> Iterator[str]:
    """Time the job and the prediction of new rows, on the usual rows and on ten times as many."""
    # The small job is timed on either side of the large one, as the machine's speed drifts.
    small_frame = draw("setup_b", ROWS, seed=0, p=FEATURES)
    small_before = seconds(job, small_frame, repeats=2)

    large_frame = draw("setup_b", 10 * ROWS, seed=0, p=FEATURES)
    start = time.perf_counter()
    model = job(large_frame)
    large = time.perf_counter() - start
    peak_kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    small_after = seconds(job, small_frame, repeats=2)
    small = (small_before + small_after) / 2
    yield f"{ROWS:,} rows: {small:.1f} s"
    yield f"{10 * ROWS:,} rows: {large:.1f} s, {large / small:.1f} times that"
    yield f"Peak memory, the frame included: {peak_kilobytes / 1e6:.2f} GB"

    def predict(new: pd.DataFrame) -> None:
        model.predict(new).iate()

    for count in (ROWS, 10 * ROWS):
        new = draw("setup_b", count, seed=1, p=FEATURES)
        yield f"iate of {count:,} new rows: {seconds(predict, new):.1f} s"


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


def cores() -> Iterator[str]:
    """Project the speed-up on many cores, by dealing out the times that the tasks take on one."""
    for design in DESIGNS:
        total, stages = _task_seconds(draw(design, ROWS, seed=0, p=FEATURES))
        parallel = sum(sum(tasks) for tasks in stages)
        serial = total - parallel
        yield f"{design}: {serial / total:.1%} of {total:.1f} s is serial"
        for count in (16, 64):
            # Amdahl's law has the parallel part divide evenly, which whole tasks may not.
            amdahl = total / (serial + parallel / count)
            dealt = total / (serial + sum(_makespan(tasks, count) for tasks in stages))
            yield f"{count} cores: {amdahl:.1f} by Amdahl's law, {dealt:.1f} with the tasks as cut"


def _task_seconds(frame: pd.DataFrame) -> tuple[float, list[list[float]]]:
    """Return the job's seconds on one thread, and those of each task in each of the pool's maps."""
    stages = []

    def timed_run(pool: Pool, task: Callable, items: list, shared: tuple) -> Iterator:
        task_seconds: list[float] = []
        stages.append(task_seconds)
        for item in items:
            start = time.perf_counter()
            result = task(item, *shared)
            task_seconds.append(time.perf_counter() - start)
            yield result

    with patch.object(Pool, "_run", timed_run):
        total = seconds(job, frame, gen_mp_parallel=1)
    return total, stages


def _makespan(task_seconds: list[float], core_count: int) -> float:
    """Return when the last task ends, if each in turn goes to the core that is free first."""
    free_at = [0.0] * core_count
    for duration in task_seconds:
        heapq.heapreplace(free_at, free_at[0] + duration)
    return max(free_at)


PARTS = {part.__name__: part for part in (rows, threads, cores, ray)}


def main() -> None:
    job(draw("three_arms", 1000, seed=0))  # This loads the compiled code.
    for part in sys.argv[1:] or PARTS:
        for line in PARTS[part]():
            print(f"{part}: {line}", flush=True)


if __name__ == "__main__":
    main()
