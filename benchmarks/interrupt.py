"""Seconds from Ctrl-C to the end of training: python -m benchmarks.interrupt {threads,ray}

Fails if that takes two seconds, if a process or thread works on, or if the earlier fit is lost.
"""

import argparse
import os
import signal
import threading
import time

import psutil

from benchmarks.designs import draw
from benchmarks.simulation import model_for


def interrupted(model, frame, after):
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
    due = time.perf_counter() + after
    try:
        model.train(frame)
    except KeyboardInterrupt:
        return time.perf_counter() - due
    raise AssertionError("training ended before the signal")


def main(backend, rows, after, within):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start without it
    frame, me = draw("three_arms", rows, 0, p=20), psutil.Process()
    model = model_for(frame, gen_backend=backend)
    for seconds in after:
        before = model.train(frame[:1000]).predict().ate().estimate
        delay = interrupted(model, frame, seconds)
        print(f"Ctrl-C after {seconds} s: stopped in {delay:.2f} s", flush=True)
        time.sleep(1)
        assert delay < within and me.cpu_percent(0.5) < 20
        assert not [child for child in me.children(True) if child.status() != "zombie"]
        assert (model.predict().ate().estimate == before).all()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["threads", "ray"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--after", nargs="*", type=float, default=[1, 5, 20])
    parser.add_argument("--within", type=float, default=2, help="seconds")
    main(**vars(parser.parse_args()))
