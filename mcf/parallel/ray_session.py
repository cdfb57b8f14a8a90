"""Joins, starts and stops Ray. Importing this module does not import Ray."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from joblib import cpu_count

# A Ray that we start stays on this machine, and reports to no one.
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
}
QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}

_our_nodes: set[str] = set()


def ray_is_offered() -> bool:
    """Say whether a session is open, or `RAY_ADDRESS` names a cluster."""
    is_open = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return is_open or bool(os.environ.get("RAY_ADDRESS"))


def connected_ray() -> Any:
    """Return Ray, connected to the open session, to `RAY_ADDRESS`, or to one that we start."""
    if not ray_is_offered():
        _start_our_ray()
    ray = import_module("ray")
    if not ray.is_initialized():
        ray.init(**QUIET)
    return ray


def stop_our_ray() -> None:
    """Shut the open session down if we started it."""
    if not _our_nodes:
        return
    ray = import_module("ray")
    if ray.is_initialized() and ray.nodes()[0]["NodeID"] in _our_nodes:
        ray.shutdown()


def _start_our_ray() -> None:
    with _environment(PRIVATE):
        ray = import_module("ray")
        # Ray reads this once, on import, which may have come before our settings.
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        ray.init("local", num_cpus=cpu_count(), include_dashboard=False, **QUIET)
    _our_nodes.add(ray.get_runtime_context().get_node_id())


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables, and put the caller's back afterwards."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
