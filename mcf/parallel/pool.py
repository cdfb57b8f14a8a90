"""The parallel map, and its backend on threads."""

import functools
import math
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from mcf.parallel.crew import Crew
from mcf.parallel.inherited import Inherited

type Task[Result] = Callable[..., Result]

QUIET_SECONDS = 3  # Shorter work shows no progress bar.
PATIENCE_SECONDS = 1  # How long an ended map waits for its tasks: a caller's learner cannot stop.

# Tasks that hold more rows get several threads each, so that fewer of them need memory at once.
ROWS_A_THREAD = 5_000_000

LARGEST_BLOCK = 4096  # Rows whose work stays in the processor's cache.
SMALLEST_BLOCK = 512  # Fewer rows are not worth a task.
BLOCKS_IN_A_SET = 4  # Blocks come in sets, which two or four cores share evenly.


class Pool:
    """Maps tasks over items on threads.

    `workers=None` means every core. The default, one worker, serves work that is itself a task.
    """

    def __init__(self, workers: int | None = 1, progress: bool = False) -> None:
        self.worker_limit = workers
        self.progress = progress

    @functools.cached_property
    def workers(self) -> int:
        return self.worker_limit or cpu_count()

    def tasks_at_once(self, rows: int) -> int:
        """Return how many tasks run side by side on threads, if each holds so many rows."""
        return max(self.workers // max(math.ceil(rows / ROWS_A_THREAD), 1), 1)

    def map[Result](
        self, task: Task[Result], items: Iterable, *shared: Any, label: str, rows: int = 0
    ) -> list[Result]:
        """Return `task(item, *shared)` for each item, in order. `label` names the progress bar.

        Tasks are pure, module-level functions, and how work is cut into items never depends on
        the pool. So every backend and worker count gives the same numbers. Tasks that each
        hold a whole sample name its `rows`.
        """
        items = list(items)
        if len(items) < 2:
            return [task(item, *shared) for item in items]
        with closing(self._run(task, items, shared, rows)) as results:
            if not self.progress:
                return list(results)
            bar = tqdm(results, desc=label, total=len(items), leave=False, delay=QUIET_SECONDS)
            return list(bar)

    def _run(self, task: Task, items: list, shared: tuple, rows: int) -> Generator:
        """Yield the results in order. Closing the generator ends the tasks that are left."""
        if self.workers == 1:
            for item in items:
                yield task(item, *shared)
            return

        at_once = self.tasks_at_once(rows)
        ahead = len(items) if at_once == self.workers else at_once
        unfinished = set(range(len(items)))

        def run(position: int) -> Any:
            result = task(items[position], *shared)
            unfinished.remove(position)
            return result

        def has_idle() -> bool:
            return min(len(unfinished), at_once) < self.workers

        futures: list[Future] = []
        try:
            with _threads(self.workers, has_idle) as crew:
                assert crew.submit is not None
                for position in range(len(items)):
                    for later in range(len(futures), min(position + ahead, len(items))):
                        futures.append(crew.submit(run, later))
                    yield futures[position].result()
        finally:
            wait([future for future in futures if future.running()], timeout=PATIENCE_SECONDS)

    @contextmanager
    def helping(self) -> Iterator[Crew]:
        """Let this thread `spread` its own work between the maps, and give the crew that helps."""
        if self.workers == 1:
            yield Crew(is_over=lambda: False)
            return
        with _threads(self.workers - 1, has_idle=lambda: True) as crew, crew.joined():
            yield crew


@contextmanager
def _threads(count: int, has_idle: Callable[[], bool]) -> Iterator[Crew]:
    """Give a crew of threads, which start when they are needed. On leaving, their work ends."""
    inherited = Inherited.from_this_thread()
    over = threading.Event()
    # OpenMP and MKL count threads for each thread that calls them. This limit is never lifted
    # there: a task that outlives its map would undo what the caller has set since.
    limit = functools.partial(_native_libraries().limit, limits=1)
    executor = ThreadPoolExecutor(count, initializer=limit)

    def on_duty(work: Callable, item: Any) -> Any:
        with inherited.applied():
            return crew.run(work, item)

    def submit(work: Callable, item: Any) -> Future:
        return executor.submit(on_duty, work, item)

    crew = Crew(is_over=over.is_set, has_idle=has_idle, submit=submit)
    with limit():  # Restores the libraries that count for the whole process.
        try:
            yield crew
        finally:
            over.set()
            executor.shutdown(wait=False, cancel_futures=True)


def single_blas_thread() -> AbstractContextManager:
    """Keep this thread's calls of BLAS and OpenMP to one thread.

    More would fight the pool, and round differently from one machine to the next.
    """
    return _native_libraries().limit(limits=1)


def _native_libraries() -> ThreadpoolController:
    """Return the loaded BLAS and OpenMP libraries. A learner imported later may bring its own."""
    return _find_native_libraries(imported_modules=len(sys.modules))


@functools.lru_cache(maxsize=1)
def _find_native_libraries(imported_modules: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


def block_size(rows: int) -> int:
    """Return the rows for one task, when work on `rows` rows is cut into equal blocks.

    For example, 20,000 rows need two sets of four blocks, with 2,500 rows each.
    """
    sets = math.ceil(rows / (BLOCKS_IN_A_SET * LARGEST_BLOCK))
    blocks = BLOCKS_IN_A_SET * sets
    return max(math.ceil(rows / blocks), SMALLEST_BLOCK)
