"""How the package compiles its loops."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True}


def helper(function: Function) -> Function:
    """Compile a function that only kernels call.

    Keep it in their file: numba's cache notices changes to a kernel's own file only.
    """
    return cast(Function, numba.njit(function, **_OPTIONS, **_INTERNAL))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache the machine code where a folder is writable.

    Arrays arrive contiguous and read-only, as Ray hands them out, so one signature serves all.
    """
    try:
        compiled = numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:
        compiled = numba.njit(function, **_OPTIONS)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled(*map(_read_only, arguments))

    return cast(Function, call)


def _read_only(argument: Any) -> Any:
    if type(argument) is tuple:
        return tuple(map(_read_only, argument))
    if not isinstance(argument, np.ndarray):
        return argument
    view = np.ascontiguousarray(argument).view()
    view.setflags(write=False)
    return view
