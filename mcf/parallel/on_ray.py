"""The parallel map's backend on Ray. Importing this module does not import Ray."""

import functools
from collections.abc import Generator
from concurrent.futures import CancelledError
from dataclasses import replace
from importlib import import_module
from itertools import islice
from typing import Any
from uuid import uuid4

from mcf.parallel.caught import CaughtWarning, catching
from mcf.parallel.inherited import Inherited
from mcf.parallel.pool import Pool, Task, single_blas_thread
from mcf.parallel.ray_session import check_ray_can_run, connected_ray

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
        check_ray_can_run()
        super().__init__(workers, progress)
        # By id, each shared object and its reference. Holding the object keeps its id its own.
        self._stored: dict[int, tuple[Any, Any]] = {}

    @functools.cached_property
    def _free_cores(self) -> int:
        """Those that other work leaves, as of the first map. Later Ray would count ours too."""
        free = int(connected_ray().available_resources().get("CPU", 0))
        return max(min(free, self.worker_limit or free), 1)

    @functools.cached_property
    def _cores_of_a_node(self) -> int:
        """Those of the smallest node that can get a task."""
        nodes = [node for node in connected_ray().nodes() if node["Alive"]]
        cores = [int(node["Resources"].get("CPU", 0)) for node in nodes]
        return min(filter(None, cores), default=1)

    def _run(self, task: Task, items: list, shared: tuple, rows: int) -> Generator:
        ray = connected_ray()
        stop_name = f"mcf-stop-{uuid4()}"
        submit = functools.partial(
            _remote_call().remote, stop_name, Inherited.from_this_thread(), task
        )
        references = self._store(ray, shared)
        limit = self.worker_limit or len(items)
        threads = threads_by_task(len(items), self._free_cores, self._cores_of_a_node)

        waiting = enumerate(items)
        running: dict[Any, int] = {}  # The position of each task, by Ray's reference to its result.
        finished: dict[int, Any] = {}
        shown: dict = {}
        try:
            for position in range(len(items)):
                while position not in finished:
                    for index, item in islice(waiting, limit - len(running)):
                        running[submit(threads[index], item, *references)] = index
                    ready, _ = ray.wait(list(running))
                    for reference in ready:
                        index = running.pop(reference)
                        finished[index] = _fetch(ray, reference)
                result, worker_warnings = finished.pop(position)
                for warning in worker_warnings:
                    warning.raise_again(shown)
                yield result
        finally:
            if running:
                _stop(ray, stop_name, list(running))

    def _store(self, ray: Any, shared: tuple) -> list:
        """Put the shared objects into Ray's store, and return their references.

        What one map shares with the next, such as the sample, is stored only once.
        """
        stored = {}
        for value in shared:
            stored[id(value)] = self._stored.get(id(value)) or (value, ray.put(value))
        self._stored = stored
        return [stored[id(value)][1] for value in shared]


def threads_by_task(tasks: int, cores: int, cores_of_a_node: int) -> list[int]:
    """Tasks run in rounds, and those of a last round that is not full share its idle cores.

    For example, five tasks get three threads each on 16 cores, and [1, 1, 1, 1, 2] on two. The
    further cores are not reserved, as a task would wait for ever for one that an actor has taken.
    """
    last_round = tasks % cores
    threads = min(cores // max(last_round, 1), cores_of_a_node)
    return [1] * (tasks - last_round) + [threads] * last_round


def _call(
    stop_name: str, inherited: Inherited, task: Task, threads: int, *arguments: Any
) -> tuple[Any, list[CaughtWarning]]:
    """Run one task in a worker, and return its result and its warnings."""
    ray = import_module("ray")
    with (
        single_blas_thread(),
        inherited.applied(),
        catching() as caught,
        Pool(threads).helping() as helpers,
    ):
        crew = replace(helpers, is_over=lambda: stop_name in ray.util.list_named_actors())
        try:
            result = crew.run(task, *arguments)
        except CancelledError:
            return None, []
    return result, [CaughtWarning.of(warning) for warning in caught]


@functools.cache
def _remote_call() -> Any:
    return import_module("ray").remote(**TASK_OPTIONS)(_call)


def _fetch(ray: Any, reference: Any) -> Any:
    """Return a task's result, or raise its error as threads would, without Ray's wrapping."""
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error


def _stop(ray: Any, stop_name: str, running: list) -> None:
    """Make the running tasks end at their next checkpoint, without waiting for them.

    `ray.cancel` can race with a task's end and abort the driver. So tasks look for an actor of
    this name instead. Its one call waits for their results, and then Ray removes it.
    """

    class StopSign:  # Being local, it reaches its process without an import of this package.
        def outlast(self, *results: Any) -> None:
            pass

    sign = ray.remote(num_cpus=0)(StopSign).options(name=stop_name).remote()
    sign.outlast.remote(*running)
