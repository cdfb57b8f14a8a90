"""Warnings that arise in tasks, on their way to the caller's filters."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Self

# scikit-learn warns of this when it finds the filters empty, as another thread is setting them up.
FALSE_ALARM = "`sklearn.utils.parallel.delayed` should be used with"


@dataclass(frozen=True)
class CaughtWarning:
    """A warning, with all that the caller's filters may ask about it, even in another process."""

    text: str
    category: type[Warning]
    filename: str
    line: int
    module: str

    @classmethod
    def of(cls, caught: warnings.WarningMessage) -> Self:
        return cls(
            text=str(caught.message),
            category=caught.category,
            filename=caught.filename,
            line=caught.lineno,
            module=_module_name(caught.filename),
        )

    def raise_again(self, shown: dict) -> None:
        """`shown` is Python's record of the warnings that it has shown once already."""
        warnings.warn_explicit(
            self.text, self.category, self.filename, self.line, self.module, registry=shown
        )


def _module_name(filename: str) -> str:
    """Filters name modules, but a caught warning names only its file."""
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") == filename:
            return name
    return "__main__"  # Code from the caller's script reaches a worker without its module.


def catching() -> warnings.catch_warnings[list[warnings.WarningMessage]]:
    """Keep every kind of warning: the caller's filters will decide."""
    return warnings.catch_warnings(record=True, action="default")


class _SharedCatch:
    """Puts the caller's filters aside from the first thread's entry to the last one's exit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads = 0
        self._catch = ExitStack()
        self._caught: list[warnings.WarningMessage] = []
        self._shown: dict = {}

    def enter(self) -> None:
        with self._lock:
            if not self._threads:
                self._caught = self._catch.enter_context(catching())
            self._threads += 1

    def leave(self) -> None:
        with self._lock:
            self._threads -= 1
            if self._threads:
                return
            self._catch.close()
            for caught in self._caught:
                if not str(caught.message).startswith(FALSE_ALARM):
                    CaughtWarning.of(caught).raise_again(self._shown)


_shared_catch = _SharedCatch()


@contextmanager
def scikit_learn() -> Iterator[None]:
    """Make scikit-learn safe for several threads at once.

    It swaps the process's warning filters as it works, and two threads would put back each other's.
    """
    if sys.flags.context_aware_warnings:  # Then each thread has filters of its own.
        yield
        return
    _shared_catch.enter()
    try:
        yield
    finally:
        _shared_catch.leave()
