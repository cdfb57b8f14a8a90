"""Runs the peers, each in its own environment, on frames from the designs.

The scripts in this folder import nothing from `benchmarks`, because they run where it is absent.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

HERE = Path(__file__).parent

# These environment variables name each peer's interpreter.
INTERPRETERS = {
    "grf": "GRF_RSCRIPT",
    "bcf": "BCF_PYTHON",
    "boosting": "BOOSTING_PYTHON",
    "econml": "ECONML_PYTHON",
    "mcf": "PYPI_MCF_PYTHON",
    "doubleml": "DOUBLEML_PYTHON",
    "npdoseresponse": "NPDOSERESPONSE_PYTHON",
}


def interpreter(peer: str) -> str | None:
    """Return the program that runs a peer, or None if the peer is not installed."""
    program = os.environ.get(INTERPRETERS[peer])
    if program:
        return program
    if peer == "grf" and _rscript_has_grf():
        return "Rscript"
    return None


def _rscript_has_grf() -> bool:
    if not shutil.which("Rscript"):
        return False
    probe = subprocess.run(["Rscript", "-e", "library(grf)"], capture_output=True, check=False)
    return probe.returncode == 0


def command_for(peer: str) -> list[str]:
    """Return the command that trains a peer and predicts with it, for `run_command`."""
    program = interpreter(peer)
    if program is None:
        raise RuntimeError(f"Set {INTERPRETERS[peer]} to the program that runs {peer}.")
    if peer == "grf":
        return [program, str(HERE / "run_grf.R")]
    if peer == "boosting":
        return [program, str(HERE / "run_boosting.py")]
    return [program, str(HERE / "run_python_peer.py"), peer]


def run_command(
    command: list[str], train: pd.DataFrame, test: pd.DataFrame, trees: int
) -> dict[str, Any]:
    """Run `command TRAIN TEST OUT TREES`, and return what it wrote and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        train_file = Path(folder, "train.csv")
        test_file = Path(folder, "test.csv")
        out_file = Path(folder, "out.json")
        train.to_csv(train_file, index=False)
        test.to_csv(test_file, index=False)

        arguments = [train_file, test_file, out_file, str(trees)]
        process = subprocess.Popen([*command, *arguments], cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)  # Unlike `wait`, this tells the peak memory.
        if status != 0:
            raise RuntimeError(f"{command} failed")
        return json.loads(out_file.read_text()) | {"memory_mb": usage.ru_maxrss / 1024}


def run(peer: str, train: pd.DataFrame, test: pd.DataFrame, trees: int) -> dict[str, Any]:
    """Train a peer, and return its seconds and its estimates for the test rows."""
    return run_command(command_for(peer), train, test, trees)


def run_script(
    peer: str, script: str, train: pd.DataFrame, test: pd.DataFrame, trees: int = 0
) -> dict[str, Any]:
    """Run one of this folder's further scripts with a peer's interpreter."""
    return run_command([command_for(peer)[0], str(HERE / script)], train, test, trees)
