"""The parallel map's backend on Ray. Importing this module does not import Ray."""

import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from joblib import cpu_count

from mcf.parallel.pool import Pool, Result, single_blas_thread

# A Ray that we start stays on this machine, and reports to no one.
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
}


class RayPool(Pool):
    """Uses the caller's session if there is one, and never shuts it down or changes it."""

    def __init__(self, workers: int | None, progress: bool) -> None:
        super().__init__(workers, progress)
        self._stored: dict[int, tuple[Any, Any]] = {}  # holds each object, so its id stays its own

    def _run(
        self, task: Callable[..., Result], items: list[Any], shared: tuple[Any, ...]
    ) -> Iterator[Result]:
        if len(items) == 1:  # not worth a trip
            yield task(items[0], *shared)
            return
        ray = _session()
        for value in shared:
            if id(value) not in self._stored:
                self._stored[id(value)] = value, ray.put(value)
        references = [self._stored[id(value)][1] for value in shared]
        submitted: list[Any] = []
        running: list[Any] = []
        try:
            for position in range(len(items)):
                # Keep the workers fed while waiting for the next result in order.
                while len(submitted) <= position or submitted[position] in running:
                    while len(submitted) < len(items) and len(running) < (
                        self.workers or len(items)
                    ):
                        submitted.append(
                            _remote_call().remote(task, items[len(submitted)], *references)
                        )
                        running.append(submitted[-1])
                    _, running = ray.wait(running, fetch_local=False)
                yield ray.get(submitted[position])
                submitted[position] = None
        finally:
            for reference in running:
                ray.cancel(reference, force=True)


def _call(task: Callable[..., Result], item: Any, *shared: Any) -> Result:
    with single_blas_thread():
        return task(item, *shared)


@functools.cache
def _remote_call() -> Any:
    return _session().remote(num_cpus=1, max_retries=5)(_call)


def _session() -> Any:
    """Ray, connected: to the open session, to `RAY_ADDRESS`, or to a local one that we start."""
    if os.environ.get("RAY_ADDRESS") or (
        "ray" in sys.modules and sys.modules["ray"].is_initialized()
    ):
        import ray

        if not ray.is_initialized():
            ray.init(logging_level=logging.ERROR, log_to_driver=False)
        return ray
    with _environment(PRIVATE):
        import ray

        # Ray reads this once, on import, which may have come before our settings.
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        ray.init(
            "local",
            num_cpus=cpu_count(),
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
    return ray


@contextlib.contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
