"""The parallel map's backend on Ray. Importing this module does not import Ray."""

import functools
import logging
import os
import sys
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib import import_module
from itertools import islice
from typing import Any
from uuid import uuid4

from joblib import cpu_count

from mcf.parallel.pool import Cores, Pool, Task, single_blas_thread

# A Ray that we start stays on this machine, and reports to no one.
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
}
QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_flags = functools.partial(import_module, "ray.experimental.internal_kv")
_our_nodes: set[str] = set()


class RayPool(Pool):
    """Uses the caller's session if there is one, and never shuts it down or changes it."""

    def __init__(self, workers: int | None, progress: bool) -> None:
        super().__init__(workers, progress)
        self._stored: dict[int, tuple[Any, Any]] = {}  # holds each object, so its id stays its own

    def _run(self, task: Task, items: list, shared: tuple) -> Generator:
        ray, key = _session(), f"mcf-{uuid4()}"
        running: dict[Any, int] = {}
        # Tasks end at a checkpoint once this key is gone: `ray.cancel` can crash the driver.
        _flags()._internal_kv_put(key, b"running")
        try:
            # What one map shares with the next, such as the sample, is stored only once.
            self._stored = {id(v): self._stored.get(id(v)) or (v, ray.put(v)) for v in shared}
            references = [self._stored[id(value)][1] for value in shared]
            waiting, finished = enumerate(items), {}
            for position in range(len(items)):
                while position not in finished:
                    for k, item in islice(waiting, (self.most or len(items)) - len(running)):
                        running[_remote_call().remote(key, task, item, *references)] = k
                    (done,), _ = ray.wait(list(running))
                    finished[running.pop(done)] = ray.get(done)
                yield finished.pop(position)
        finally:
            _flags()._internal_kv_del(key)


def ray_is_offered() -> bool:
    is_open = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return is_open or bool(os.environ.get("RAY_ADDRESS"))


def stop_our_ray() -> None:
    ray: Any = sys.modules.get("ray")
    if _our_nodes and ray.is_initialized() and ray.nodes()[0]["NodeID"] in _our_nodes:
        ray.shutdown()


def _call(key: str, task: Task, *arguments: Any) -> Any:
    with single_blas_thread(), suppress(CancelledError):
        return Cores(1, lambda: not _flags()._internal_kv_exists(key)).run(task, *arguments)


@functools.cache
def _remote_call() -> Any:
    # By default Ray queues short tasks on the node that holds the data, and leaves others idle.
    # On a dying node, a task may fail with a broken pipe.
    options = {"scheduling_strategy": "SPREAD", "max_retries": 5, "retry_exceptions": [OSError]}
    return _session().remote(num_cpus=1, **options)(_call)


def _session() -> Any:
    """Ray, connected: to the open session, to `RAY_ADDRESS`, or to a local one that we start."""
    if ray_is_offered():
        ray = import_module("ray")
        if not ray.is_initialized():
            ray.init(**QUIET)
        return ray
    before = {name: os.environ[name] for name in PRIVATE if name in os.environ}
    os.environ.update(PRIVATE)
    try:
        ray = import_module("ray")
        # Ray reads this once, on import, which may have come before our settings.
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        ray.init("local", num_cpus=cpu_count(), include_dashboard=False, **QUIET)
    finally:
        for name in PRIVATE:
            del os.environ[name]
        os.environ.update(before)
    _our_nodes.add(ray.get_runtime_context().get_node_id())
    return ray
