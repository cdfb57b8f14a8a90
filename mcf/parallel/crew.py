"""What a running task can ask of its pool: help from idle threads, and whether to go on.

A stage may have fewer tasks than there are cores, as five folds have. So a task cuts its heavy
loops into pieces, and threads that have run out of tasks take some of those.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import batched
from typing import Any

import numpy as np

CHECK_SECONDS = 0.1  # Long enough that asking costs nothing, short enough for Ctrl-C.
MOST_PIECES = 16  # of a loop over rows; with five folds, they are enough for any one machine


@dataclass(frozen=True, kw_only=True)
class Crew:
    """The threads that work together on something."""

    is_over: Callable[[], bool]  # whether it has ended, after Ctrl-C or another task's error
    has_idle: Callable[[], bool] = lambda: False
    submit: Callable[[Callable, Any], Future] | None = None  # hands one of them a piece of work

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Make this thread one of the crew."""
        before = _duty.crew
        _duty.crew = self
        try:
            yield
        finally:
            _duty.crew = before

    def run[Result](self, task: Callable[..., Result], *arguments: Any) -> Result:
        if self.is_over():
            raise CancelledError
        with self.joined():
            return task(*arguments)


class _Duty(threading.local):
    """The crew that this thread is in, and when it last asked. Outside a task there is none."""

    crew: Crew | None = None
    checked: float = 0.0


_duty = _Duty()


def checkpoint() -> None:
    """End this task if its map has ended.

    Long tasks call this often, because Python cannot stop a thread from outside.
    """
    if _duty.crew is not None and time.monotonic() > _duty.checked + CHECK_SECONDS:
        _duty.checked = time.monotonic()
        if _duty.crew.is_over():
            raise CancelledError


def spread[Piece, Result](work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """Return `work(piece)` for each piece, in order, with the help of any idle threads."""
    crew = _duty.crew
    results: list[Result] = []
    for done, piece in enumerate(pieces):
        checkpoint()
        if crew and crew.submit and crew.has_idle() and len(pieces) - done > 1:
            return results + _shared(work, pieces[done:], crew.submit)
        results.append(work(piece))
    return results


def _shared(work: Callable, pieces: Sequence, submit: Callable[..., Future]) -> list:
    """Helpers start from the first piece, and this thread from the last.

    It takes back each piece that no helper has begun, so it never waits for a thread to be free.
    """
    futures = [submit(work, piece) for piece in pieces[:-1]]
    own = [work(pieces[-1])]
    while futures and futures[-1].cancel():
        checkpoint()
        futures.pop()
        own.append(work(pieces[len(futures)]))
    return [future.result() for future in futures] + own[::-1]


def sum_over_rows(work: Callable[[slice], np.ndarray], rows: int, block: int) -> np.ndarray:
    """Return the sum of `work` on each block of rows, in double precision."""

    def sum_of(blocks: tuple[slice, ...]) -> np.ndarray:
        total = np.zeros(())
        for each in blocks:
            checkpoint()
            total = total + work(each)
        return total

    return reduce(np.add, spread(sum_of, _pieces(rows, block)))


def join_over_rows(
    work: Callable[[slice], np.ndarray], rows: int, block: int, axis: int = 0
) -> np.ndarray:
    """Return the results of `work` on each block of rows, side by side along an axis."""
    by_piece = spread(lambda blocks: spread(work, blocks), _pieces(rows, block))
    return np.concatenate([result for piece in by_piece for result in piece], axis=axis)


def _pieces(rows: int, block: int) -> list[tuple[slice, ...]]:
    """Return runs of blocks. They never depend on the pool, so neither does any sum's rounding."""
    blocks = [slice(start, min(start + block, rows)) for start in range(0, max(rows, 1), block)]
    return list(batched(blocks, math.ceil(len(blocks) / MOST_PIECES), strict=False))
