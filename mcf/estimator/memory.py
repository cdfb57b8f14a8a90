"""Refuses a job that cannot fit in memory, before the heavy work."""

from pathlib import Path

import pandas as pd
import psutil
from joblib import cpu_count

from mcf.config import Config
from mcf.data.arms import MAX_ARMS
from mcf.data.columns import require_columns

MAX_FEATURES = 5000
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_memory(frame: pd.DataFrame, config: Config) -> None:
    features = len(config.confounders)
    if features > MAX_FEATURES:
        raise ValueError(
            f"There are {features:,} features, and the limit is {MAX_FEATURES:,}. Name fewer."
        )
    require_columns(frame, config.columns)
    arms = frame[config.var_d_name].nunique()
    needed = bytes_needed(len(frame), arms if arms <= MAX_ARMS else 2, config)
    available = bytes_available()
    if needed > available:
        raise ValueError(
            f"Training on {len(frame):,} rows needs about {needed / 1e9:.1f} GB of memory, but "
            f"{available / 1e9:.1f} GB is available. Lower gen_mp_parallel or cf_boot, train "
            "fewer outcomes (var_y_name) at a time, or use fewer rows or features."
        )


def bytes_needed(rows: int, arms: int, config: Config) -> float:
    """Peak memory beyond the caller's frame: kept arrays, each worker's scratch, and the trees."""
    features, outcomes = len(config.confounders), len(config.var_y_name)
    workers = min(config.gen_mp_parallel or cpu_count(), 32)
    kept = 14 * features + 150 * arms + 40 * outcomes * arms
    scratch = workers * (4 * features + 130 * arms)
    nodes = 60 * rows**0.25 / arms**0.5
    trees = outcomes * config.cf_boot * nodes * (20 + 30 * arms + 2 * arms**2)
    return rows * (kept + scratch) + trees


def bytes_available() -> float:
    """What is free on the machine, within any limit on this container or process."""
    process, room = psutil.Process(), [psutil.virtual_memory().available]
    for path in map(Path, CGROUP_LIMITS):
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            room.append(int(limit) - process.memory_info().rss)
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - process.memory_info().vms)
    return max(min(room), 0)
