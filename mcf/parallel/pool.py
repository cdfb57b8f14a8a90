"""The parallel map, and its backend on threads."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Result = TypeVar("Result")
QUIET_SECONDS = 3  # shorter work shows no progress bar
# scikit-learn swaps the process's warning filters as it works; two threads at once would lose them.
SCIKIT_LEARN = threading.Lock()

_worker = threading.local()
_controller = functools.cache(ThreadpoolController)  # finding the libraries takes milliseconds


class Pool:
    """Maps on threads. The default, one worker, serves work that is itself a task."""

    def __init__(self, workers: int | None = 1, progress: bool = False) -> None:
        self.workers = workers
        self.progress = progress

    def map(
        self, task: Callable[..., Result], items: Iterable[Any], *shared: Any, label: str
    ) -> list[Result]:
        """`task(item, *shared)` for each item, in order.

        Tasks are pure, module-level functions, and how work is cut into items never depends on
        the pool. So every backend and worker count gives the same numbers.
        """
        items = list(items)
        with closing(self._run(task, items, shared)) as results:  # type: ignore[type-var]
            if not self.progress or len(items) == 1:
                return list(results)
            return list(tqdm(results, label, len(items), leave=False, delay=QUIET_SECONDS))

    def _run(
        self, task: Callable[..., Result], items: list[Any], shared: tuple[Any, ...]
    ) -> Iterator[Result]:
        if self.workers == 1 or len(items) == 1:
            for item in items:
                checkpoint()
                yield task(item, *shared)
            return
        cancelled = threading.Event()
        executor = ThreadPoolExecutor(
            self.workers, initializer=setattr, initargs=(_worker, "cancelled", cancelled)
        )
        try:
            yield from executor.map(lambda item: task(item, *shared), items)
        finally:
            cancelled.set()
            executor.shutdown(cancel_futures=True)


def checkpoint() -> None:
    """End a long task whose map was interrupted: Ctrl-C reaches only the main thread."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """BLAS threads would fight the pool, and round differently from one machine to the next."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
