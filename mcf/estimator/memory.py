"""Refuses a job that cannot fit in memory, before the heavy work."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from joblib import cpu_count

from mcf.config import Config
from mcf.data.arms import MAX_ARMS
from mcf.data.columns import require_columns
from mcf.data.features import refuse_ids
from mcf.data.schema import orderedness
from mcf.estimator.forests import MANY_ROWS

MAX_FEATURES = 5000
CGROUPS, OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
SMALL = 1e7  # bytes that are not worth a look at the machine
RESERVED = 2e8  # address space that threads claim and never fill


def check_size(frame: pd.DataFrame, config: Config) -> None:
    if (features := len(config.confounders)) > MAX_FEATURES:
        limit = f"the limit is {MAX_FEATURES:,}. Name fewer in var_x_name_ord and var_x_name_unord"
        raise ValueError(f"There are {features:,} features, and {limit}.")
    require_columns(frame, config.columns)
    unordered = [x for x in config.confounders if not orderedness(frame[x], config)]
    refuse_ids(frame, unordered)
    arms = frame[config.var_d_name].nunique()
    needed = bytes_needed(len(frame), arms if arms <= MAX_ARMS else 2, config)
    if config.has_learners:  # they get a dummy for each level
        needed += 40 * len(frame) * (features + frame[unordered].nunique().sum())
    remedy = "Lower gen_mp_parallel or cf_boot, or name fewer outcomes (var_y_name) or features."
    require_memory(needed, f"Training on {len(frame):,} rows", remedy)


def require_memory(needed: float, job: str, remedy: str) -> None:
    if needed > SMALL and needed > (available := bytes_available()):
        amounts = f"{needed / 1e9:.2f} GB of memory, but {available / 1e9:.2f} GB is available"
        raise ValueError(f"{job} needs about {amounts}. {remedy}")


def bytes_needed(rows: int, arms: int, config: Config) -> float:
    """Peak memory beyond the caller's frame: kept arrays, each thread's scratch, and the trees."""
    features, outcomes = len(config.confounders), len(config.var_y_name)
    threads = min(2 * (config.gen_mp_parallel or cpu_count()) - 1, 10 if rows < MANY_ROWS else 32)
    kept = rows * (14 * features + 150 * arms + 40 * outcomes * arms)
    scratch = rows * (7 * features + 100 * arms) + 12 * features**2 + 1e7
    nodes = 60 * rows**0.25 / arms**0.5
    trees = outcomes * config.cf_boot * nodes * (20 + 30 * arms + 2 * arms**2)
    return kept + threads * scratch + trees


def bytes_available() -> float:
    """What is free on the machine, within any limit on this container, job or process."""
    process, room = psutil.Process(), [psutil.virtual_memory().available]
    room += [limit - process.memory_info().rss for limit in _cgroup_limits()]
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - process.memory_info().vms - RESERVED)
    return max(min(room), 0)


def _cgroup_limits() -> Iterator[int]:
    """Those of the process's group and the groups above it, which is where SLURM sets them."""
    for line in OWN_CGROUP.read_text().splitlines() if OWN_CGROUP.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for path in (folder / "memory.max", "memory" / folder / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((CGROUPS / path).read_text())
