"""The parallel map, and its backend on threads."""

import functools
import math
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Result = TypeVar("Result")
Task = Callable[..., Result]
QUIET_SECONDS = 3  # shorter work shows no progress bar
TURN_SECONDS = 0.1
PATIENCE_SECONDS = 1  # after Ctrl-C or an error; a caller's learner cannot be stopped in mid-fit

_worker = threading.local()
_scikit_learn = threading.Lock()
_controller = functools.cache(ThreadpoolController)  # finding the libraries takes milliseconds


class Pool:
    """Maps on threads. The default, one worker, serves work that is itself a task."""

    def __init__(self, workers: int | None = 1, progress: bool = False) -> None:
        self.most, self.progress = workers, progress

    @functools.cached_property
    def workers(self) -> int:
        return self.most or cpu_count()

    def map(self, task: Task[Result], items: Iterable, *shared: Any, label: str) -> list[Result]:
        """`task(item, *shared)` for each item, in order.

        Tasks are pure, module-level functions, and how work is cut into items never depends on
        the pool. So every backend and worker count gives the same numbers.
        """
        items = list(items)
        if len(items) < 2:
            return [task(item, *shared) for item in items]
        with closing(self._run(task, items, shared)) as results:
            if not self.progress:
                return list(results)
            return list(tqdm(results, label, len(items), leave=False, delay=QUIET_SECONDS))

    def _run(self, task: Task, items: list, shared: tuple) -> Generator:
        if self.workers == 1:
            yield from (task(item, *shared) for item in items)
            return
        over = threading.Event()
        cores = Cores(self.workers, over.is_set)
        executor = ThreadPoolExecutor(_at_once(len(items), self.workers))
        futures = []
        try:
            futures += [executor.submit(cores.run, task, item, *shared) for item in items]
            yield from (future.result() for future in futures)
        finally:
            over.set()
            executor.shutdown(wait=False, cancel_futures=True)
            wait([future for future in futures if future.running()], PATIENCE_SECONDS)


def _at_once(tasks: int, workers: int) -> int:
    """Five tasks on two cores would leave one idle at the end; three at a time do not."""
    waves = max(tasks // workers, 1)
    return -(-tasks // waves) if waves < 4 else workers


class Cores:
    """Threads take turns at so many cores, and hand them on at checkpoints."""

    def __init__(self, count: int, is_over: Callable[[], bool]) -> None:
        self.free, self.queue, self.is_over = threading.Semaphore(count), threading.Lock(), is_over

    def run(self, task: Task[Result], *arguments: Any) -> Result:
        try:
            self.take()
            return task(*arguments)
        finally:
            vars(_worker).clear()
            self.free.release()

    def take(self) -> None:
        with self.queue:  # or the thread that has just let go would win again
            self.free.acquire()
        _worker.cores, _worker.since = self, time.monotonic()
        if self.is_over():
            raise CancelledError


def checkpoint() -> None:
    """Long tasks call this often: Ctrl-C reaches only the main thread, and others need a turn."""
    if hasattr(_worker, "cores") and time.monotonic() > _worker.since + TURN_SECONDS:
        _worker.cores.free.release()
        _worker.cores.take()


@contextmanager
def scikit_learn() -> Iterator[None]:
    """It swaps the process's warning filters as it works; two threads at once would lose them."""
    if cores := getattr(_worker, "cores", None):
        cores.free.release()  # another task can use it while we wait
    with _scikit_learn:
        if cores:
            cores.take()
        yield


def single_blas_thread() -> AbstractContextManager:
    """BLAS threads would fight the pool, and round differently from one machine to the next."""
    return _controller().limit(limits=1, user_api="blas")


def block_size(rows: int) -> int:
    """Rows for one task: few enough to stay in the cache, and an even number of tasks."""
    return max(math.ceil(rows / (4 * math.ceil(rows / 16_384))), 512)
