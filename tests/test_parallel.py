"""Every backend gives the same numbers. Ray runs for real, in processes of its own."""

import os
import shutil
import sys
import threading
import time
import tomllib
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import sklearn
from packaging.requirements import Requirement
from packaging.version import Version
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_info, threadpool_limits

from mcf import OptimalPolicy
from mcf.config import Keywords
from mcf.parallel import (
    Pool,
    checkpoint,
    open_pool,
    pool,
    ray_session,
    scikit_learn,
    spread,
    sum_over_rows,
)
from mcf.parallel.on_ray import threads_by_task
from tests.helpers import DESIGNS, every_design, quick, simple, trained

ROOT = Path(__file__).parents[1]
needs_ray = pytest.mark.skipif(find_spec("ray") is None, reason="Ray is not installed")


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


def numbers_of_designs(**keywords):
    models = (trained(every_design(), cf_boot=8, **each, **keywords) for each in DESIGNS.values())
    return [model.predict().ate().to_frame().to_csv() for model in models]


def chosen_pool(backend="auto"):
    with open_pool(Keywords(gen_backend=backend)) as chosen:
        return type(chosen).__name__


def settings_seen(item):
    threads = {library["num_threads"] for library in threadpool_info()}
    return sklearn.get_config()["transform_output"], np.geterr()["divide"], threads


def warning_task(item):
    warnings.warn(f"from task {item}", DeprecationWarning, stacklevel=1)
    return item


def failing_task(item):
    raise ValueError("Name the remedy.")


def threads_at_work(item):
    def piece(_):
        time.sleep(0.05)
        return threading.get_ident()

    return len(set(spread(piece, range(6))))


def check_tasks_behave_as_in_the_caller(backend):
    settings = Keywords(gen_backend=backend, gen_mp_parallel=2, gen_progress=False)
    with open_pool(settings) as workers:
        with sklearn.config_context(transform_output="pandas"), np.errstate(divide="raise"):
            assert workers.map(settings_seen, range(2), label="") == [("pandas", "raise", {1})] * 2
        assert workers.map(settings_seen, range(2), label="") == [("default", "warn", {1})] * 2

        with pytest.warns(DeprecationWarning) as caught:
            workers.map(warning_task, range(2), label="")
        assert sorted(str(each.message) for each in caught) == ["from task 0", "from task 1"]
        with warnings.catch_warnings():
            warnings.simplefilter("error", DeprecationWarning)
            with pytest.raises(DeprecationWarning, match="from task 0"):
                workers.map(warning_task, range(2), label="")
            warnings.filterwarnings("ignore", module=__name__)
            assert workers.map(warning_task, range(2), label="") == [0, 1]

        with pytest.raises(ValueError, match=r"^Name the remedy\.$"):
            workers.map(failing_task, range(2), label="")


def test_tasks_on_threads_behave_as_in_the_caller():
    check_tasks_behave_as_in_the_caller("threads")


def test_workers_limit_their_own_threads_and_leave_the_callers_limits():
    with threadpool_limits(2):
        before = threadpool_info()
        seen = Pool(2).map(settings_seen, range(4), label="")
        assert threadpool_info() == before
    assert [threads for _, _, threads in seen] == [{1}] * 4


def test_a_library_that_is_imported_later_is_limited_too(monkeypatch):
    pool.single_blas_thread().restore_original_limits()
    controller = MagicMock()
    monkeypatch.setattr(pool, "ThreadpoolController", lambda: controller)
    monkeypatch.setitem(sys.modules, "a_learner_with_its_own_openmp", MagicMock())
    try:
        pool.single_blas_thread()
    finally:
        pool._find_native_libraries.cache_clear()
    controller.limit.assert_called_once_with(limits=1)


@needs_ray
def test_a_ray_that_we_start_gives_the_same_numbers_and_leaves_no_trace(python):
    python("-c", """
import faulthandler, os, signal, sys
from pathlib import Path
import psutil
from tests.test_parallel import check_tasks_behave_as_in_the_caller, chosen_pool, numbers
from tests.test_parallel import numbers_of_designs

def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    status = Path("/proc/self/status")  # It also shows handlers that Python does not know of.
    lines = status.read_text().splitlines() if status.exists() else []
    caught = [line for line in lines if line.startswith("SigCgt")]
    variables = {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"}
    return handlers, caught, faulthandler.is_enabled(), variables, sorted(Path.home().rglob("*"))

signal.signal(signal.SIGTERM, lambda *_: sys.exit("the caller's handler"))
expected = numbers(gen_mp_parallel=2)
assert "ray" not in sys.modules and "matplotlib" not in sys.modules
import ray
before = state()
assert numbers(gen_backend="ray", gen_mp_parallel=None) == expected
assert numbers(gen_backend="ray", gen_mp_parallel=1) == expected
assert numbers_of_designs(gen_backend="ray", gen_mp_parallel=2) == numbers_of_designs()
for now, then in zip(state(), before):
    assert now == then, (now, then)

assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
commands = [" ".join(child.cmdline()) for child in psutil.Process().children(recursive=True)]
assert any("gcs_server" in command for command in commands)
assert not any("dashboard.py" in command for command in commands)
assert chosen_pool() == "Pool"
check_tasks_behave_as_in_the_caller("ray")

ray.shutdown()
ray.init("local", num_cpus=1, include_dashboard=False)  # The caller's own Ray still starts.
commands = [" ".join(child.cmdline()) for child in psutil.Process().children()]
assert any("dashboard.py" in command for command in commands)
assert chosen_pool() == "RayPool"
""")  # fmt: skip


@pytest.mark.parametrize("address", ["", "local", "first-node:6379"])
def test_what_ray_is_told_when_we_start_or_join_it(address, monkeypatch):
    """This Ray is a mock, so nothing starts."""
    ray = MagicMock()
    ray.is_initialized.return_value = False
    constants = ray._private.ray_constants
    constants.ENABLE_RAY_CLUSTER = True
    constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = True
    seen = {}

    def init(*arguments, **keywords):
        seen.update(os.environ, arguments=arguments, resources=keywords.get("resources"))
        seen["copies"] = constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
        seen["leaves_loopback"] = constants.ENABLE_RAY_CLUSTER

    ray.init = init
    environment = {"RAY_ADDRESS": address, "RAY_AUTH_TOKEN": "the caller's"}
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(os, "environ", dict(environment))
    monkeypatch.setattr(ray_session, "_our_nodes", set())
    ray_session.connected_ray()

    assert not seen["copies"]
    assert os.environ == environment
    assert constants.ENABLE_RAY_CLUSTER and constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    if address == "first-node:6379":
        assert seen["arguments"] == () and seen["leaves_loopback"]
    else:
        assert seen["arguments"] == ("local",) and not seen["leaves_loopback"]
        assert seen["RAY_USAGE_STATS_ENABLED"] == "0" and seen["resources"] == {"TPU": 0}


@needs_ray
@pytest.mark.skipif(shutil.which("uv") is None, reason="uv is not installed")
def test_nothing_is_copied_under_uv_run(python, tmp_path):
    (tmp_path / "study.py").write_text("""
from mcf.parallel.on_ray import RayPool
import os, ray
assert RayPool(None, False).map(lambda _: os.getcwd(), range(2), label="") == [os.getcwd()] * 2
assert "working_dir" not in ray.get_runtime_context().runtime_env
""")  # fmt: skip
    python("study.py", launcher=["uv", "run", "--no-project", "--offline"])


@needs_ray
def test_an_open_session_is_used_and_outlives_ctrl_c_without_our_tasks(python):
    python("-c", """
import ray
from tests.helpers import simple, trained
ray.init("local", num_cpus=2, include_dashboard=False)

from mcf.parallel.on_ray import RayPool
from tests.test_parallel import threads_at_work
assert RayPool(None, False).map(threads_at_work, range(3), label="") == [1, 1, 2]
assert RayPool(1, False).map(threads_at_work, range(3), label="") == [1, 1, 1]

stored, put = [], ray.put
ray.put = lambda value: stored.append(value) or put(value)
trained(simple(), gen_mp_parallel=2)
assert stored

import os, signal, time
from mcf.parallel import checkpoint

def endless(item, driver):
    if item == 0:
        os.kill(driver, signal.SIGINT)
        time.sleep(3)  # A caller's learner reaches no checkpoint for a while.
    while True:
        time.sleep(0.01)
        checkpoint()

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    RayPool(None, False).map(endless, range(4), os.getpid(), label="")
except KeyboardInterrupt:
    pass
assert ray.get(ray.remote(num_cpus=2)(lambda: "both cores are free").remote(), timeout=60)
deadline = time.monotonic() + 60
while ray.util.list_named_actors():
    assert time.monotonic() < deadline
    time.sleep(0.1)

@ray.remote(num_cpus=2)
class Analyst:
    def choose(self, backend):
        from tests.test_parallel import chosen_pool
        try:
            return chosen_pool(backend)
        except ValueError as refusal:
            return str(refusal)

analyst = Analyst.remote()
assert ray.get(analyst.choose.remote("auto")) == "Pool"
assert "holds every core" in ray.get(analyst.choose.remote("ray"))
""")  # fmt: skip


@needs_ray
def test_the_manuals_recipe_starts_a_cluster_that_we_can_join(python):
    if Version(version("ray")) < Version("2.61"):
        pytest.skip("The recipe is for a Ray with tokens")
    python("-c", """
import os, re, socket, subprocess, sys, tempfile
from contextlib import suppress
import psutil
from tests.test_parallel import ROOT, chosen_pool
from mcf.parallel.on_ray import RayPool

with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
manual = (ROOT / "docs" / "running.md").read_text(encoding="utf-8")
recipe = re.search("```bash.(ray get-auth-token.*?)```", manual, re.DOTALL)[1]
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    os.environ["RAY_TMPDIR"] = folder  # It marks our processes: `ray stop` would end any Ray.
    try:
        subprocess.run(["bash", "-ec", recipe.replace("6379", str(port))], check=True)
        os.environ["RAY_ADDRESS"] = f"127.0.0.1:{port}"
        assert chosen_pool() == "RayPool"
        assert RayPool(None, False).map(abs, [-1, -2], label="") == [1, 2]
        sys.modules["ray"].shutdown()
    finally:
        for process in psutil.process_iter(["cmdline"]):
            if folder in " ".join(process.info["cmdline"] or []):
                with suppress(psutil.NoSuchProcess):
                    for own in [process, *process.children(recursive=True)]:
                        with suppress(psutil.NoSuchProcess):
                            own.kill()
""")  # fmt: skip


@needs_ray
def test_two_nodes_share_the_work_and_survive_kills(python):
    python("-m", "benchmarks.cluster", "--rows", 1500, "--trees", 300, "--kinds")


@pytest.mark.parametrize("backend", ["threads", pytest.param("ray", marks=needs_ray)])
def test_ctrl_c_stops_training_and_leaves_nothing_behind(python, backend):
    busy_machine = ("--within", 4)
    python("-m", "benchmarks.interrupt", backend, "--rows", 200_000, "--after", 2, *busy_machine)


@needs_ray
def test_the_address_of_ray_jobs_is_no_cluster(monkeypatch):
    """Opening a pool connects to nothing."""
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    assert chosen_pool() == "RayPool"
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    assert chosen_pool() == "Pool"
    with pytest.raises(ValueError, match="ray job submit"):
        chosen_pool("ray")


def test_without_ray_threads_work_and_ray_says_why_not(frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    assert len(trained(frame, gen_mp_parallel=2).predict().iate()) == len(frame)
    with pytest.raises(ValueError, match=r"not installed.*Windows on ARM.*gen_backend='threads'"):
        trained(frame, gen_backend="ray")


@pytest.mark.parametrize(
    ("platform", "machine", "python_version", "expected"),
    [
        ("linux", "x86_64", "3.14", [">=2.61"]),
        ("linux", "aarch64", "3.14", [">=2.61"]),
        ("darwin", "arm64", "3.14", [">=2.61"]),
        ("win32", "AMD64", "3.14", [">=2.61"]),
        ("darwin", "x86_64", "3.14", []),
        ("win32", "ARM64", "3.14", []),
        ("linux", "ppc64le", "3.14", []),
        ("linux", "x86_64", "3.15", []),
    ],
)
def test_ray_is_required_where_it_has_wheels(platform, machine, python_version, expected):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    host = {"sys_platform": platform, "platform_machine": machine, "python_version": python_version}
    requirements = [Requirement(line) for line in project["dependencies"]]
    required = [each for each in requirements if each.name == "ray" and each.marker.evaluate(host)]
    assert [str(each.specifier) for each in required] == expected


def test_kernels_compile_when_their_cache_fails(python, tmp_path):
    pytest.importorskip("resource")
    (tmp_path / "loops.py").write_text("def double(x):\n    return 2 * x\n")
    python("-c", """
import resource, signal
from pathlib import Path
import numba
from loops import double
from mcf.compiled import kernel

numba.config.CACHE_DIR = str(Path("cache").resolve())
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
on_a_full_disk = kernel(double)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
assert on_a_full_disk(2) == 4
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
assert not list(Path("cache").rglob("*.nbi"))

assert kernel(double)(2) == 4
for pattern in ("*.nbi", "*.nbc"):
    (file,) = Path("cache").rglob(pattern)
    intact = file.read_bytes()
    for damaged in (b"", intact[: len(intact) // 2], bytes(len(intact))):
        file.write_bytes(damaged)
        assert kernel(double)(2) == 4
    file.write_bytes(intact)
""")  # fmt: skip


def test_idle_threads_help_within_the_limit_on_workers():
    running, seen = set(), []

    def piece(number):
        running.add(number)
        time.sleep(0.01)
        seen.append((number, threading.get_ident(), len(running)))
        running.remove(number)
        return number

    def task(pieces):
        return spread(piece, pieces)

    items = [range(20), range(20, 21)]
    assert Pool(3).map(task, items, label="") == [list(each) for each in items]
    assert sorted(number for number, _, _ in seen) == list(range(21))
    assert len({thread for number, thread, _ in seen if number < 20}) == 3
    assert max(count for _, _, count in seen) == 3


@pytest.mark.parametrize(("rows", "at_once"), [(1000, 4), (10**7, 2), (10**8, 1)])
def test_tasks_with_very_many_rows_take_turns_and_get_help(rows, at_once):
    running = set()

    def piece(_):
        time.sleep(0.02)
        return threading.get_ident()

    def task(item):
        running.add(item)
        threads = set(spread(piece, range(8)))
        beside = len(running)
        running.remove(item)
        return item, beside, len(threads)

    items, beside, threads = zip(*Pool(4).map(task, range(4), label="", rows=rows), strict=True)
    assert items == (0, 1, 2, 3)
    assert max(beside) == at_once
    assert at_once == 4 or max(threads) > 1


@pytest.mark.parametrize(
    ("tasks", "cores", "cores_of_a_node", "expected"),
    [(5, 16, 16, [3] * 5), (5, 16, 2, [2] * 5), (6, 4, 4, [1] * 4 + [2] * 2), (4, 2, 2, [1] * 4)],
)
def test_ray_tasks_share_the_cores_that_would_idle(tasks, cores, cores_of_a_node, expected):
    assert threads_by_task(tasks, cores, cores_of_a_node) == expected


def test_a_sum_over_rows_rounds_alike_with_any_help():
    values = np.random.default_rng(0).normal(size=100_001).astype(np.float32)

    def task(rows):
        return sum_over_rows(lambda block: values[block].sum(), rows, block=100)

    alone, helped = (Pool(workers).map(task, [len(values), 0], label="") for workers in (1, 8))
    assert alone == helped == [pytest.approx(values.sum(dtype=float), abs=1e-3), 0]


def test_an_error_in_a_piece_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Pool(4).map(lambda pieces: spread(lambda k: 1 / k, pieces), [range(9), [1]], label="")


def test_callers_learners_run_side_by_side_and_their_warnings_arrive():
    both_fit = threading.Barrier(2, timeout=10)

    def task(item):
        with scikit_learn():
            warnings.warn(f"task {item}", stacklevel=1)
            both_fit.wait()

    with pytest.warns(UserWarning) as caught:
        Pool(2).map(task, range(2), label="")
    assert sorted(str(each.message) for each in caught) == ["task 0", "task 1"]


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
    interval = sys.getswitchinterval()
    forest = RandomForestRegressor(20, min_samples_leaf=20)
    sys.setswitchinterval(1e-5)
    try:
        for _ in range(3):
            with warnings.catch_warnings(record=True, action="always") as caught:
                before = list(warnings.filters)
                trained(frame, gen_mp_parallel=5, lc_cs_cv_k=5, lc_estimator=forest)
                assert warnings.filters == before and not caught
    finally:
        sys.setswitchinterval(interval)
