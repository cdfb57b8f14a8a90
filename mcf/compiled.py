"""How the package compiles its loops."""

import functools
import pickle
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

# Threads run kernels side by side, and a division by zero gives inf or nan, as in NumPy.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
# Helpers are inlined, and compile faster without an entry point for Python.
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True}
# What numba's cache raises on a full disk, or on an empty or damaged file. No kernel raises these.
_CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call.

    Keep it in their file: numba's cache notices changes to a kernel's own file only.
    """
    return cast(Function, numba.njit(function, **_OPTIONS, **_INTERNAL))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and cache the machine code where that works.

    Arrays arrive contiguous and read-only, as Ray hands them out, so one signature serves all.
    """
    uncached = numba.njit(function, **_OPTIONS)
    try:
        compiled = numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # No folder is writable.
        compiled = uncached

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        views = [_read_only(argument) for argument in arguments]
        try:
            return compiled(*views)
        except _CACHE_ERRORS:  # numba reads and writes its cache at the first call.
            compiled = uncached
        return compiled(*views)

    return cast(Function, call)


def _read_only(argument: Any) -> Any:
    """Return contiguous, read-only views of arrays, also within plain tuples."""
    if type(argument) is tuple:
        return tuple(_read_only(part) for part in argument)
    if not isinstance(argument, np.ndarray):
        return argument
    view = np.ascontiguousarray(argument).view()
    view.setflags(write=False)
    return view
