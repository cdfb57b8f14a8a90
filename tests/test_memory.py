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


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("4:memory:/slurm/job_7", "memory/slurm/job_7/memory.limit_in_bytes"),
        ("0::/", "memory.max"),
    ],
)
def test_a_limit_on_the_job_or_container_counts(line, file, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUP", tmp_path / "cgroup")
    (tmp_path / "cgroup").write_text(line)
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("max\n")
    assert memory.bytes_available() > 0
    (tmp_path / file).write_text("1000\n")
    assert memory.bytes_available() == 0


def test_dummies_and_covariances_count(model, monkeypatch):
    frame = simple(20_000).assign(g=lambda frame: frame.index % 2000)
    monkeypatch.setattr(memory, "bytes_available", lambda: 1e8)
    with pytest.raises(ValueError, match=r"needs about 1\.\d+ GB"):
        quick(var_x_name_unord="g", lc_estimator=LinearRegression()).train(frame)
    with pytest.raises(ValueError, match="covariance of 2,000 estimates"):
        model.predict(frame).gate(frame.g.astype(str))


def test_predicting_holds_nothing_of_rows_by_trees(frame):
    new, peaks = simple(30_000, seed=1), []
    for trees in (40, 400):
        results = trained(frame, cf_boot=trees).predict(new)
        tracemalloc.start()
        results.iate()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 30_000 * 360 / 10
