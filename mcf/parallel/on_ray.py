"""The parallel map's backend on Ray. Importing this module does not import Ray."""

import functools
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib import import_module
from itertools import islice
from typing import Any
from uuid import uuid4

from mcf.parallel.pool import Pool, Task, single_blas_thread
from mcf.parallel.ray_session import connected_ray
from mcf.parallel.turns import Cores

TASK_OPTIONS = {
    "num_cpus": 1,
    # By default Ray queues short tasks on the node that holds the data, and leaves others idle.
    "scheduling_strategy": "SPREAD",
    "max_retries": 5,
    # On a dying node, a task may fail with a broken pipe.
    "retry_exceptions": [OSError],
}


class RayPool(Pool):
    """Maps tasks over items on Ray. It never shuts the caller's session down, or changes it."""

    def __init__(self, workers: int | None, progress: bool) -> None:
        super().__init__(workers, progress)
        # By id, each shared object and its reference. Holding the object keeps its id its own.
        self._stored: dict[int, tuple[Any, Any]] = {}

    def _run(self, task: Task, items: list, shared: tuple) -> Generator:
        ray = connected_ray()
        # Tasks end at a checkpoint once this key is gone: `ray.cancel` can crash the driver.
        key = f"mcf-{uuid4()}"
        _flags()._internal_kv_put(key, b"running")
        try:
            references = self._store(ray, shared)
            limit = self.worker_limit or len(items)
            waiting = enumerate(items)
            running: dict[Any, int] = {}
            finished: dict[int, Any] = {}
            for position in range(len(items)):
                while position not in finished:
                    for index, item in islice(waiting, limit - len(running)):
                        running[_remote_call().remote(key, task, item, *references)] = index
                    ready, _ = ray.wait(list(running))
                    for reference in ready:
                        finished[running.pop(reference)] = ray.get(reference)
                yield finished.pop(position)
        finally:
            _flags()._internal_kv_del(key)

    def _store(self, ray: Any, shared: tuple) -> list:
        """Put the shared objects into Ray's store, and return their references.

        What one map shares with the next, such as the sample, is stored only once.
        """
        stored = {}
        for value in shared:
            stored[id(value)] = self._stored.get(id(value)) or (value, ray.put(value))
        self._stored = stored
        return [stored[id(value)][1] for value in shared]


def _flags() -> Any:
    return import_module("ray.experimental.internal_kv")


def _call(key: str, task: Task, *arguments: Any) -> Any:
    """Run one task in a worker, for as long as its map's key exists."""
    cores = Cores(1, is_over=lambda: not _flags()._internal_kv_exists(key))
    with single_blas_thread(), suppress(CancelledError):
        return cores.run(task, *arguments)


@functools.cache
def _remote_call() -> Any:
    return connected_ray().remote(**TASK_OPTIONS)(_call)
