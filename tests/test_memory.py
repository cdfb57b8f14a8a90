"""Jobs that cannot fit are refused before the work, and memory does not grow with rows × trees."""

import tracemalloc

import pytest
from sklearn.linear_model import LinearRegression

from mcf.estimator import memory
from tests.helpers import quick, simple, trained


def test_under_a_real_cap_a_large_job_is_refused_and_a_small_one_runs(python):
    printed = python("-c", """
import resource, time, psutil
from tests.helpers import quick, simple, trained
large = simple(3_000_000)
trained(large[:500])
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 600 * 10**6, -1))
start = time.perf_counter()
try:
    trained(large)
except ValueError as refusal:
    print(refusal)
assert time.perf_counter() - start < 2
trained(large[:50_000]).predict().iate()
""")  # fmt: skip
    assert "3,000,000 rows needs about" in printed and "gen_mp_parallel" in printed


V2 = ("memory.max", "anon 300\nfile 600\nfile_mapped 500\nshmem 100\n")
V1 = ("memory.limit_in_bytes", "rss 1\ntotal_cache 600\ntotal_rss 300\ntotal_shmem 100\n")


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.delenv("MCF_MEMORY_GB", raising=False)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUP", tmp_path / "cgroup")
    return tmp_path


@pytest.mark.parametrize(
    ("line", "group", "files"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7", V2),
        ("0::/", "", V2),
        ("4:memory:/slurm/job_7", "memory/slurm/job_7", V1),
        ("4:cpu,memory:/docker/unseen", "memory", V1),
    ],
)
def test_a_job_or_container_has_its_limit_less_what_it_holds(line, group, files, cgroups):
    limit, statistics = files
    folder = cgroups / group
    folder.mkdir(parents=True, exist_ok=True)
    (cgroups / "cgroup").write_text(line)
    (folder / limit).write_text("max\n")
    assert memory.bytes_available() > 1000
    (folder / limit).write_text("1000\n")
    assert memory.bytes_available() == 0  # Without statistics, this process's own memory counts.
    (folder / "memory.stat").write_text(statistics)
    assert memory.bytes_available() == 600


def test_the_group_of_another_controller_sets_no_limit(cgroups):
    (cgroups / "cgroup").write_text("4:memory:/\n1:cpu:/small\n")
    (cgroups / "memory/small").mkdir(parents=True)
    (cgroups / "memory/small/memory.limit_in_bytes").write_text("1000\n")
    assert memory.bytes_available() > 1000


def test_the_caller_can_say_how_much_memory_there_is(frame, monkeypatch):
    monkeypatch.setenv("MCF_MEMORY_GB", "0.01")
    with pytest.raises(ValueError, match=r"0\.01 GB is available.*MCF_MEMORY_GB"):
        trained(frame)
    monkeypatch.setenv("MCF_MEMORY_GB", "inf")
    assert memory.bytes_available() == float("inf")
    for wrong in ("16G", "-1", "nan"):
        monkeypatch.setenv("MCF_MEMORY_GB", wrong)
        with pytest.raises(ValueError, match="MCF_MEMORY_GB must be a positive number"):
            trained(frame)


def test_dummies_and_covariances_count(model, monkeypatch):
    frame = simple(20_000).assign(g=lambda frame: frame.index % 2000)
    monkeypatch.setattr(memory, "bytes_available", lambda: 1e8)
    with pytest.raises(ValueError, match=r"needs about 1\.\d+ GB"):
        quick(var_x_name_unord="g", lc_estimator=LinearRegression()).train(frame)
    with pytest.raises(ValueError, match="covariance of 2,000 estimates"):
        model.predict(frame.drop(columns="y")).gate(frame.g.astype(str))


def test_predicting_holds_nothing_of_rows_by_trees(frame):
    """Without a guide the trees have weight, so that none is dropped."""
    new, peaks = simple(30_000, seed=1), []
    for trees in (200, 1000):
        results = trained(frame, cf_boot=trees, cf_guide=False).predict(new)
        tracemalloc.start()
        results.iate()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 30_000 * 800 / 10
