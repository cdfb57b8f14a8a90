"""Runs the peers, each in its own environment, on frames from the designs."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
INTERPRETERS = {"grf": "GRF_RSCRIPT", "bcf": "BCF_PYTHON", "mcf": "PYPI_MCF_PYTHON"}


def interpreter(peer: str) -> str | None:
    """The program that runs a peer: named by its variable or, for grf, an Rscript that has it."""
    program = os.environ.get(INTERPRETERS[peer])
    if program or peer != "grf" or not shutil.which("Rscript"):
        return program
    probe = subprocess.run(["Rscript", "-e", "library(grf)"], capture_output=True, check=False)
    return None if probe.returncode else "Rscript"


def run_command(command: list[str], train: pd.DataFrame, test: pd.DataFrame, trees: int) -> dict:
    """Run `command TRAIN TEST OUT TREES`; return what it wrote and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, name)) for name in ("train.csv", "test.csv", "out.json")]
        train.to_csv(files[0], index=False)
        test.to_csv(files[1], index=False)
        process = subprocess.Popen([*command, *files, str(trees)], cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} failed")
        return json.loads(Path(files[2]).read_text()) | {"memory_mb": usage.ru_maxrss / 1024}


def run(peer: str, train: pd.DataFrame, test: pd.DataFrame, trees: int) -> dict:
    script = [HERE / "run_grf.R"] if peer == "grf" else [HERE / "run_python_peer.py", peer]
    return run_command([interpreter(peer), *map(str, script)], train, test, trees)
