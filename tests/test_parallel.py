"""Every backend gives the same numbers. Ray runs for real, in processes of its own."""

import sys
import threading
import time
import warnings

import numpy as np
import pytest

from mcf import OptimalPolicy
from mcf.parallel import Pool, checkpoint, pool, scikit_learn, turns
from tests.helpers import quick, simple, trained


def numbers(**keywords):
    model = trained(simple(600), var_x_name_unord="g", cf_boot=80, **keywords)
    new = model.predict(simple(5000, seed=1))
    policy = OptimalPolicy(var_x_name_ord=["x1", "x2"], pt_depth=3, **keywords)
    tables = [
        model.predict().iate(),
        new.iate(),
        new.ate().to_frame(),
        model.validator.sequential(3).by_fold,
    ]
    return "".join(table.to_csv() for table in tables) + policy.solve(model.predict()).to_json()


def test_any_number_of_threads_gives_the_same_numbers():
    assert numbers(gen_mp_parallel=1) == numbers(gen_mp_parallel=2) == numbers(gen_mp_parallel=5)


def test_a_ray_that_we_start_is_private_and_gives_the_same_numbers(python):
    python("-c", """
import os, sys
from tests.test_parallel import numbers
del os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
expected = numbers()
assert "ray" not in sys.modules and "matplotlib" not in sys.modules
assert numbers(gen_backend="ray", gen_mp_parallel=None) == expected
assert numbers(gen_backend="ray", gen_mp_parallel=1) == expected
import ray
assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in os.environ
""")  # fmt: skip


def test_an_open_session_is_used_and_outlives_ctrl_c_without_our_tasks(python):
    python("-c", """
import ray
from tests.helpers import simple, trained
ray.init("local", num_cpus=2, include_dashboard=False)
stored, put = [], ray.put
ray.put = lambda value: stored.append(value) or put(value)
trained(simple(), gen_mp_parallel=2)
assert stored

import os, signal, time
from mcf.parallel import checkpoint
from mcf.parallel.on_ray import RayPool

def endless(item, driver):
    if item == 0:
        os.kill(driver, signal.SIGINT)
    while True:
        time.sleep(0.01)
        checkpoint()

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    RayPool(None, False).map(endless, range(2), os.getpid(), label="")
except KeyboardInterrupt:
    pass
assert ray.get(ray.remote(num_cpus=2)(lambda: "both cores are free").remote(), timeout=60)
""")  # fmt: skip


def test_two_nodes_share_the_work_and_survive_kills(python):
    python("-m", "benchmarks.cluster", "--rows", 8000, "--trees", 300)


@pytest.mark.parametrize("backend", ["threads", "ray"])
def test_ctrl_c_stops_training_and_leaves_nothing_behind(python, backend):
    busy_machine = ("--within", 4)
    python("-m", "benchmarks.interrupt", backend, "--rows", 200_000, "--after", 2, *busy_machine)


def test_threads_take_turns_within_the_limit_on_workers():
    running, seen, finished = set(), [], []

    def task(item):
        for _ in range(30):
            running.add(item)
            time.sleep(0.005)
            seen.append((item, len(running)))
            running.remove(item)
            checkpoint()
        finished.append(len({started for started, _ in seen}))
        return item

    assert Pool(2).map(task, range(5), label="") == list(range(5))
    assert max(count for _, count in seen) == 2
    assert finished[0] == 3  # so many had begun when the first ended


def test_a_learner_that_reaches_a_checkpoint_keeps_its_turn():
    def task(item):
        with scikit_learn():
            time.sleep(1.2 * turns.TURN_SECONDS)
            checkpoint()
        return item

    assert Pool(2).map(task, range(5), label="") == list(range(5))


def test_an_interrupt_ends_running_tasks_and_drops_waiting_ones():
    started = []

    def task(item):
        started.append(item)
        if item == 0:
            time.sleep(0.05)
            raise KeyboardInterrupt
        for _ in range(1000):
            time.sleep(0.01)
            checkpoint()

    threads, start = threading.active_count(), time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        Pool(2).map(task, range(50), label="")
    time.sleep(0.2)
    assert time.perf_counter() - start < 2 and len(started) <= 3
    assert threading.active_count() <= threads


def test_failed_training_keeps_the_earlier_fit(frame):
    model = quick().train(frame)
    before = model.predict().iate()
    with pytest.raises(ValueError):
        model.train(frame.assign(y=np.nan))
    assert model.predict().iate().equals(before)


def test_only_long_work_prints_and_no_global_state_changes(frame, capsys, monkeypatch):
    state = np.random.get_state()[1].copy()
    monkeypatch.setattr(pool, "QUIET_SECONDS", 600)
    trained(frame, gen_progress=True).predict().ate()
    assert capsys.readouterr() == ("", "")
    assert (np.random.get_state()[1] == state).all()
    monkeypatch.setattr(pool, "QUIET_SECONDS", 0)
    trained(frame, gen_progress=True)
    assert "Trees" in capsys.readouterr().err


def test_threads_leave_the_callers_warning_filters_alone(frame, model):
    before, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for _ in range(3):
            trained(frame, gen_mp_parallel=5, lc_cs_cv_k=5)
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == before
