"""How running tasks share the cores, and how they learn that their results are no longer wanted.

Python cannot stop a thread from outside. So long tasks call `checkpoint` often, and there they
hand their core to a waiting task, or end.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

TURN_SECONDS = 0.1  # Long enough that handing over costs nothing, short enough for Ctrl-C.


class Cores:
    """A number of cores, at which the tasks of one map take turns.

    `is_over` says whether the map has ended, after Ctrl-C or after an error in another task.
    """

    def __init__(self, count: int, is_over: Callable[[], bool]) -> None:
        self._free = threading.Semaphore(count)
        self._queue = threading.Lock()
        self._is_over = is_over

    def run[Result](self, task: Callable[..., Result], *arguments: Any) -> Result:
        """Run a task on this thread, as soon as a core is free."""
        try:
            self.take()
            return task(*arguments)
        finally:
            _turn.cores = None
            self.release()

    def take(self) -> None:
        """Wait for a core, and end the task if its map has ended in the meantime."""
        # Without the queue, the thread that has just let go would win the core again.
        with self._queue:
            self._free.acquire()
        _turn.cores = self
        _turn.start = time.monotonic()
        if self._is_over():
            raise CancelledError

    def release(self) -> None:
        self._free.release()


class _Turn(threading.local):
    """The cores of which this thread holds one, and since when. Outside a task there are none."""

    cores: Cores | None = None
    start: float = 0.0


_turn = _Turn()
_scikit_learn_lock = threading.Lock()


def checkpoint() -> None:
    """Give a waiting task a turn, and end this one if its map has ended.

    Long tasks call this often, because Ctrl-C reaches only the main thread.
    """
    cores = _turn.cores
    if cores is not None and time.monotonic() > _turn.start + TURN_SECONDS:
        cores.release()
        cores.take()


@contextmanager
def scikit_learn() -> Iterator[None]:
    """Let one thread at a time into scikit-learn.

    It swaps the process's warning filters as it works, and two threads at once would lose them.
    """
    cores = _turn.cores
    if cores is not None:
        cores.release()  # Another task can use the core while we wait.
    with _scikit_learn_lock:
        if cores is not None:
            cores.take()
        yield
