import os
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

from mcf import example_data
from tests.helpers import EXAMPLE_ROLES, simple, trained

matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("quick")
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def frame():
    return simple()


@pytest.fixture(scope="session")
def model(frame):
    return trained(frame)


@pytest.fixture(scope="session")
def example():
    return example_data(4000)


@pytest.fixture(scope="session")
def example_model(example):
    return trained(example, **EXAMPLE_ROLES, cf_boot=200)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets that docs/benchmarks.md lists, if MCF_DATA names one."""
    if not Path(os.environ.get("MCF_DATA", "/nowhere")).is_dir():
        pytest.skip("MCF_DATA names no folder of public data")
    return Path(os.environ["MCF_DATA"])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture
def python(tmp_path):
    """Runs Python in a new process, in which any Ray stays on loopback and reports to no one.

    The dashboard's process of a Ray that a test starts by itself asks cloud metadata addresses,
    unless the home folder has this file. `launcher` is a command to put before Python's.
    """
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    callers_ray = ("RAY_ADDRESS", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in callers_ray}
    environment |= {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path[1:]]),
        "MPLBACKEND": "agg",
    }

    def run(*arguments, launcher=()):
        done = subprocess.run(
            [*launcher, sys.executable, *map(str, arguments)],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=280,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
