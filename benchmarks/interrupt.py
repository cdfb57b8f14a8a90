"""Seconds from Ctrl-C to the end of training: python -m benchmarks.interrupt {threads,ray}

Fails if that takes two seconds, if a process or thread works on, or if the earlier fit is lost.
"""

import argparse
import os
import signal
import threading
import time

import pandas as pd
import psutil

from benchmarks.designs import draw
from benchmarks.simulation import model_for
from mcf import ModifiedCausalForest

EARLIER_ROWS = 1000  # The fit that must survive is on so many rows.
SETTLING_SECONDS = 1
IDLE_CPU_PERCENT = 20  # A process that uses less of one core has no thread at work.


def interrupted(model: ModifiedCausalForest, frame: pd.DataFrame, after: float) -> float:
    """Send Ctrl-C `after` so many seconds of training, and return the seconds until it stops."""
    threading.Timer(after, os.kill, args=(os.getpid(), signal.SIGINT)).start()
    signal_time = time.perf_counter() + after
    try:
        model.train(frame)
    except KeyboardInterrupt:
        return time.perf_counter() - signal_time
    raise AssertionError("training ended before the signal")


def check_idle() -> None:
    """Fail if this process still has a busy thread or a living child."""
    time.sleep(SETTLING_SECONDS)
    process = psutil.Process()
    assert process.cpu_percent(interval=0.5) < IDLE_CPU_PERCENT, "a thread works on"
    children = process.children(recursive=True)
    living = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    assert not living, f"processes live on: {living}"


def main(backend: str, rows: int, after: list[float], within: float) -> None:
    """Interrupt one training at each of the times in `after`."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs start without it.
    frame = draw("three_arms", rows, seed=0, p=20)
    model = model_for(frame, gen_backend=backend)
    for seconds in after:
        earlier_ate = model.train(frame[:EARLIER_ROWS]).predict().ate().estimate
        delay = interrupted(model, frame, seconds)
        print(f"Ctrl-C after {seconds} s: stopped in {delay:.2f} s", flush=True)
        assert delay < within, "training took too long to stop"
        check_idle()
        assert (model.predict().ate().estimate == earlier_ate).all(), "the earlier fit is lost"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["threads", "ray"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--after", nargs="*", type=float, default=[1, 5, 20])
    parser.add_argument("--within", type=float, default=2, help="seconds")
    options = parser.parse_args()
    main(options.backend, options.rows, options.after, options.within)
