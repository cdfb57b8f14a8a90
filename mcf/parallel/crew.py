"""What a running task can ask of its pool: help from idle threads, and whether to go on.

A stage may have fewer tasks than there are cores, as five folds have. So a task cuts its heavy
loops into pieces, and threads that have run out of tasks take some of those.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np

CHECK_SECONDS = 0.1  # Long enough that asking costs nothing, short enough for Ctrl-C.
MOST_PIECES = 32  # of a loop over rows; with five folds, they are enough for any one machine


@dataclass(frozen=True, kw_only=True)
class Crew:
    """The threads that work on one map."""

    is_over: Callable[[], bool]  # whether it has ended, after Ctrl-C or another task's error
    idle_helper: Callable[[], Callable[..., Future] | None] = lambda: None  # takes a piece

    def run[Result](self, task: Callable[..., Result], *arguments: Any) -> Result:
        """Run a task on this thread."""
        _duty.crew = self
        _duty.checked = time.monotonic()
        try:
            if self.is_over():
                raise CancelledError
            return task(*arguments)
        finally:
            _duty.crew = None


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
    results: list[Result] = []
    for piece in pieces:
        checkpoint()
        rest = pieces[len(results) :]
        submit = _duty.crew.idle_helper() if _duty.crew and len(rest) > 1 else None
        if submit is not None:
            return results + _shared(work, rest, submit)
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

    return np.sum(spread(sum_of, _pieces(rows, block)), axis=0)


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
