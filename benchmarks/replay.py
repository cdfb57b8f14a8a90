"""Times a job's tasks and their pieces on one core, and replays them on many.

The replay knows what must wait for what. It knows nothing of Python's lock or of memory's
bandwidth, so a real machine gains less.
"""

import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest.mock import patch

from mcf.parallel import Pool, crew

HANDOVER_SECONDS = 5e-5  # to wake a thread for a piece

Step = list[float]  # The seconds of pieces that may run side by side.
Task = list[Step]  # Steps that follow each other.
Stage = list[Task]  # Tasks that may run side by side.


class Recorder:
    """Stands in for the pool's threads."""

    def __init__(self) -> None:
        self.stages: dict[tuple[int, str], Stage] = {}
        self._task: Task = []
        self._since = time.perf_counter()
        self._in_piece = False

    def record(self, job: Callable[[], Any]) -> None:
        """The `job` must ask for one worker."""
        recording = crew.Crew(
            is_over=lambda: False, has_idle=lambda: not self._in_piece, submit=lambda *_: None
        )
        with patch.object(Pool, "_run", self._run), patch.object(crew, "_shared", self._shared):
            self._lap()
            recording.run(job)
        self.stages[len(self.stages), "at the end"] = [self._ended_task()]

    def _lap(self) -> float:
        before = self._since
        self._since = time.perf_counter()
        return self._since - before

    def _ended_task(self) -> Task:
        task = [*self._task, [self._lap()]]
        self._task = []
        return task

    def _run(self, task: Callable, items: list, shared: tuple, rows: int) -> Iterator:
        # What has run since the last map is a stage with one task.
        self.stages[len(self.stages), f"before {task.__name__}"] = [self._ended_task()]
        stage = self.stages.setdefault((len(self.stages), task.__name__), [])
        for item in items:
            result = task(item, *shared)
            stage.append(self._ended_task())
            yield result

    def _shared(self, work: Callable, pieces: Sequence, _: Any) -> list:
        self._task += [[self._lap()], []]
        self._in_piece = True
        results = []
        for piece in pieces:
            results.append(work(piece))
            self._task[-1].append(self._lap())
        self._in_piece = False
        return results


def seconds_on(cores: int, stage: Stage) -> float:
    """Return when a stage ends, if each piece that is ready goes to the core that is free first."""
    free_at = [0.0] * cores
    ready = [(0.0, number, 0) for number in range(len(stage))]
    while ready:
        start, number, step = heapq.heappop(ready)
        pieces = stage[number][step]
        handover = HANDOVER_SECONDS if len(pieces) > 1 and cores > 1 else 0
        ends = []
        for seconds in pieces:
            ends.append(max(start, free_at[0]) + handover + seconds)
            heapq.heapreplace(free_at, ends[-1])
        if step + 1 < len(stage[number]):
            heapq.heappush(ready, (max(ends), number, step + 1))
    return max(free_at)
