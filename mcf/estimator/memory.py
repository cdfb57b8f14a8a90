"""Refuses a job that cannot fit in memory, before the heavy work.

The estimates are rough: they count the large arrays, with sizes rounded to match measured peaks.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

from mcf.config import Config
from mcf.data.arms import MAX_ARMS
from mcf.data.columns import require_columns
from mcf.data.features import refuse_ids
from mcf.data.partition import count_halvings
from mcf.data.schema import orderedness
from mcf.designs.crossed import MOST_PAIRS
from mcf.learners.learner import ROWS_AT_ONCE
from mcf.parallel import Pool
from mcf.recording import recording_for

MAX_FEATURES = 5000
GIGABYTE = 1e9
SMALL_JOB = 1e7  # Bytes that are not worth a look at the machine.
RESERVED = 2e8  # Address space that threads claim and never fill.

# Bytes for each row that stay throughout training.
KEPT_PER_FEATURE = 10
KEPT_PER_ARM = 150
KEPT_PER_OUTCOME_AND_ARM = 40
KEPT_PER_DUMMY = 40  # A caller's learner gets dense columns, and copies them.
KEPT_PER_DOSE = 2500  # for a few tables of rows by knots
LEARNING_PER_ROW_AND_ARM = 100  # For each further outcome that is learnt at the same time.

# Bytes that a task needs while it runs.
SCRATCH_PER_ROW_AND_FEATURE = 11
SCRATCH_PER_ROW_AND_ARM = 100
SCRATCH_PER_PAIR_OF_FEATURES = 12
SCRATCH_PER_TASK = 1e7

# A tree has about NODE_FACTOR × rows^(1/4) / √arms nodes, each of so many bytes.
NODE_FACTOR = 60
NODE_SPLIT = 20
NODE_PER_ARM = 25
NODE_PER_PAIR_OF_ARMS = 2

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUP = Path("/proc/self/cgroup")
OVERRIDE = "MCF_MEMORY_GB"


@dataclass(frozen=True)
class CgroupFiles:
    """Where one version of Linux's control groups keeps a group's limit and its use.

    `held` names the lines of memory.stat that the kernel cannot take back. Cached and mapped files
    are not among them: they make way when a process needs the room.
    """

    mount: str
    limit: str
    held: tuple[str, ...]


CGROUP_V1 = CgroupFiles(
    mount="memory", limit="memory.limit_in_bytes", held=("total_rss", "total_shmem")
)
CGROUP_V2 = CgroupFiles(mount="", limit="memory.max", held=("anon", "shmem"))


def check_size(frame: pd.DataFrame, config: Config) -> None:
    """Refuse to train on more features than we can handle, or with more memory than there is."""
    features = len(config.confounders)
    if features > MAX_FEATURES:
        raise ValueError(
            f"There are {features:,} features, and the limit is {MAX_FEATURES:,}. "
            "Name fewer in var_x_name_ord and var_x_name_unord."
        )

    # These mistakes would inflate the estimate, and have better messages of their own.
    require_columns(frame, config.columns)
    unordered = [name for name in config.confounders if not orderedness(frame[name], config)]
    refuse_ids(frame, unordered)
    columns = config.treatment_columns[: 2 if config.gen_d_type == "crossed" else 1]
    arms = len(frame[list(columns)].drop_duplicates())
    if config.gen_d_type == "continuous" or arms > (MOST_PAIRS if columns[1:] else MAX_ARMS):
        arms = 2  # A slope is learnt as two arms are, and reading too many arms will refuse them.

    rows = len(frame)
    outcomes, _ = recording_for(config).learn_outcomes(frame, config.var_y_name)
    needed = bytes_needed(rows, arms, len(outcomes), config)
    if config.gen_d_type == "continuous":
        needed += KEPT_PER_DOSE * rows
    if config.has_learners:
        levels = frame[unordered].nunique().sum()
        needed += KEPT_PER_DUMMY * rows * (features + levels)
    remedy = "Lower gen_mp_parallel or cf_boot, or name fewer outcomes (var_y_name) or features."
    require_memory(needed, f"Training on {rows:,} rows", remedy)


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Refuse `job` if it needs more bytes than are available."""
    if needed <= SMALL_JOB:
        return
    available = bytes_available()
    if needed > available:
        raise ValueError(
            f"{job} needs about {needed / GIGABYTE:.2f} GB of memory, "
            f"but {available / GIGABYTE:.2f} GB is available. {remedy} "
            f"If you know better, set the environment variable {OVERRIDE} to the GB available."
        )


def bytes_needed(rows: int, arms: int, outcomes: int, config: Config) -> float:
    """Estimate training's peak beyond the caller's frame: kept arrays, scratch and trees."""
    features = len(config.confounders)

    kept_per_row = (
        KEPT_PER_FEATURE * features
        + KEPT_PER_ARM * arms
        + KEPT_PER_OUTCOME_AND_ARM * outcomes * arms
    )

    tree_tasks = 2 * count_halvings(rows, config.cf_boot)
    tasks_at_once = min(Pool(config.gen_mp_parallel).tasks_at_once(rows), outcomes * tree_tasks)
    scratch_per_row = SCRATCH_PER_ROW_AND_FEATURE * features + SCRATCH_PER_ROW_AND_ARM * arms
    scratch = rows * scratch_per_row + SCRATCH_PER_PAIR_OF_FEATURES * features**2 + SCRATCH_PER_TASK

    nodes_per_tree = NODE_FACTOR * rows**0.25 / arms**0.5
    bytes_per_node = NODE_SPLIT + NODE_PER_ARM * arms + NODE_PER_PAIR_OF_ARMS * arms**2
    trees = outcomes * config.cf_boot * nodes_per_tree * bytes_per_node

    learning = LEARNING_PER_ROW_AND_ARM * arms * min(rows * (outcomes - 1), ROWS_AT_ONCE)

    return rows * kept_per_row + learning + tasks_at_once * scratch + trees


def bytes_available() -> float:
    """Return what is free on the machine, within any limit on this container, job or process."""
    if os.environ.get(OVERRIDE):
        return _stated_gigabytes(os.environ[OVERRIDE]) * GIGABYTE

    room = [psutil.virtual_memory().available, *_room_in_cgroups()]
    process = psutil.Process()
    if hasattr(process, "rlimit"):
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit > 0:
            room.append(address_limit - process.memory_info().vms - RESERVED)
    return max(min(room), 0)


def _stated_gigabytes(text: str) -> float:
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes > 0:
        raise ValueError(
            f"{OVERRIDE} must be a positive number of GB, such as 16, or inf to skip the check "
            f"of memory, not {text!r}."
        )
    return gigabytes


def _room_in_cgroups() -> Iterator[int]:
    """Yield the bytes left under each limit on the process's control group and those above it.

    SLURM sets its limit on the job, a few groups above the process. A line of /proc/self/cgroup
    reads "4:memory:/slurm/job_7" in version 1, and "0::/slurm/job_7" in version 2.
    """
    for line in _read(OWN_CGROUP).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files = CGROUP_V1 if controllers else CGROUP_V2
        own_group = Path(path.lstrip("/"))
        for group in (own_group, *own_group.parents):
            folder = CGROUPS / files.mount / group
            limit = _read(folder / files.limit).strip()
            if limit.isdigit():  # A group without a limit says "max".
                yield int(limit) - _bytes_held(folder, files)


def _bytes_held(folder: Path, files: CgroupFiles) -> int:
    """Return what all the processes of a group hold. Where it does not say, count our own."""
    statistics = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
    held = [int(statistics[name]) for name in files.held if name in statistics]
    if held:
        return sum(held)
    own = psutil.Process().memory_info()
    return own.rss - getattr(own, "shared", 0)


def _read(path: Path) -> str:
    """Return a file's text, or none if this system lacks the file or hides it."""
    try:
        return path.read_text()
    except OSError:
        return ""
