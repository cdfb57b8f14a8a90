"""How training scales with rows, threads and Ray: python -m benchmarks.scaling [PART ...]

The job is training on 20 features, with an out-of-bag effect and its standard error for every row.
Run nothing beside it. `ray` starts Ray: read docs/running.md first.
"""

import heapq
import resource
import sys
import time
from itertools import product
from unittest.mock import patch

import numpy as np

from benchmarks.designs import draw
from benchmarks.simulation import model_for
from benchmarks.timings import seconds
from mcf.parallel import Pool

DESIGNS, REPEATS = ("setup_b", "three_arms"), 3


def job(frame, **keywords):
    model = model_for(frame, **keywords).train(frame)
    model.predict().iate(1)
    return model


def side_by_side(frame, *settings):
    """Median seconds for each. They alternate, so that a drift in the machine hits all alike."""
    runs = [[seconds(job, frame, **keywords) for keywords in settings] for _ in range(REPEATS)]
    return np.median(runs, axis=0)


def rows():
    tenth = draw("setup_b", 100_000, 0, p=20)
    before = seconds(job, tenth, repeats=2)
    frame, start = draw("setup_b", 1_000_000, 0, p=20), time.perf_counter()
    model = job(frame)
    large, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    small = (before + seconds(job, tenth, repeats=2)) / 2  # either side, as the machine drifts
    yield f"100,000 rows: {small:.1f} s. A million: {large:.1f} s, {large / small:.1f} times that"
    yield f"Peak memory, the frame included: {peak / 1e6:.2f} GB"
    for count in (100_000, 1_000_000):
        new = draw("setup_b", count, 1, p=20)
        yield f"iate of {count:,} new rows: {seconds(lambda n=new: model.predict(n).iate()):.1f} s"


def threads():
    for design, count in product(DESIGNS, (10_000, 100_000)):
        frame = draw(design, count, 0, p=20)
        one, two = side_by_side(frame, {"gen_mp_parallel": 1}, {"gen_mp_parallel": 2})
        yield f"{design}, {count:,} rows: {one:.2f} s on one, {two:.2f} s on two: {one / two:.2f}"


def ray():
    for design in DESIGNS:
        frame = draw(design, 100_000, 0, p=20)
        first = seconds(job, frame, gen_backend="ray")
        local, remote = side_by_side(frame, {"gen_backend": "threads"}, {"gen_backend": "ray"})
        yield f"{design}: threads {local:.1f} s, Ray {remote:.1f} s ({remote / local - 1:+.0%})"
        yield f"The first call on Ray: {first:.1f} s"


def cores():
    """Times every task on one thread, and deals those times out to more cores."""

    def timed(pool, task, items, shared):
        stages.append([])
        for item in items:
            start = time.perf_counter()
            result = task(item, *shared)
            stages[-1].append(time.perf_counter() - start)
            yield result

    def makespan(tasks, count):
        free = [0.0] * count
        for task in tasks:
            heapq.heapreplace(free, free[0] + task)
        return max(free)

    for design in DESIGNS:
        frame, stages = draw(design, 100_000, 0, p=20), []
        with patch.object(Pool, "_run", timed):
            total = seconds(job, frame, gen_mp_parallel=1)
        serial = total - sum(map(sum, stages))
        yield f"{design}: {serial / total:.1%} of {total:.1f} s is serial"
        for count in (16, 64):
            amdahl = total / (serial + (total - serial) / count)
            dealt = total / (serial + sum(makespan(tasks, count) for tasks in stages))
            yield f"{count} cores: {amdahl:.1f} by Amdahl's law, {dealt:.1f} with the tasks as cut"


PARTS = {part.__name__: part for part in (rows, threads, cores, ray)}

if __name__ == "__main__":
    job(draw("three_arms", 1000, 0))  # loads the compiled code
    for part in sys.argv[1:] or PARTS:
        for line in PARTS[part]():
            print(f"{part}: {line}", flush=True)
