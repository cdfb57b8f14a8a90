"""Joins, starts and stops Ray. Importing this module does not import Ray.

Left to itself, `ray.init` does more than a library may do on its caller's behalf. Ray has no
public switch for several of these things, so this file, and no other, reaches into `ray._private`.
"""

import faulthandler
import logging
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from joblib import cpu_count

# A Ray that we start stays on this machine, and reports to no one.
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
}
QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
JOBS_SCHEMES = ("http://", "https://")  # Addresses for `ray job submit`, which run no tasks.
NO_RAY = (
    "gen_backend='ray' needs Ray, which is not installed. It comes with this package wherever it "
    "is built, but there is no Ray for Windows on ARM, for musl (Alpine) or for the newest Python. "
    "Try `pip install ray`, or pass gen_backend='threads', which gives the same numbers."
)

_our_nodes: set[str] = set()
_connecting = threading.Lock()


def ray_is_offered() -> bool:
    """Say whether the caller has a Ray for us: a session of their own, or `RAY_ADDRESS`.

    Inside a Ray task or actor they have not. It may hold the very cores that we would wait for.
    """
    ray = _open_session()
    if ray is None:
        return _cluster_is_named() and _ray_is_installed()
    return not _is_worker(ray) and not _is_ours(ray)


def check_ray_can_run() -> None:
    """Refuse, before any work, where tasks sent to Ray could never run."""
    ray = _open_session()
    if ray is not None:
        if _actor_holds_every_core(ray):
            raise ValueError(
                "This actor holds every core of the Ray cluster, so its tasks would wait for ever. "
                "Pass gen_backend='threads', or give the actor fewer cores."
            )
    elif not _ray_is_installed():
        raise ValueError(NO_RAY)
    elif os.environ.get("RAY_ADDRESS", "").startswith(JOBS_SCHEMES):
        raise ValueError(
            "RAY_ADDRESS is the web address of Ray Jobs, which cannot run tasks. Submit the script "
            "with `ray job submit`, or set RAY_ADDRESS to the head node, such as first-node:6379."
        )


def connected_ray() -> Any:
    """Return Ray, connected to the open session, to `RAY_ADDRESS`, or to one that we start."""
    ray = import_module("ray")
    with _connecting:
        if not ray.is_initialized():
            with _copying_nothing(ray), _keeping_signal_handlers(ray):
                if _cluster_is_named():
                    _join(ray)
                else:
                    _start(ray)
    return ray


def stop_our_ray() -> None:
    """Shut the open session down if we started it."""
    ray = _open_session()
    if ray is not None and _is_ours(ray):
        ray.shutdown()


def _open_session() -> Any:
    """Return Ray if this process is connected to it, and otherwise None."""
    ray = sys.modules.get("ray")
    return ray if ray is not None and ray.is_initialized() else None


def _ray_is_installed() -> bool:
    return find_spec("ray") is not None


def _cluster_is_named() -> bool:
    """Say whether `RAY_ADDRESS` is one to join. To Ray, "local" means that it should start anew."""
    address = os.environ.get("RAY_ADDRESS", "")
    return address not in ("", "local") and not address.startswith(JOBS_SCHEMES)


def _is_ours(ray: Any) -> bool:
    return ray.get_runtime_context().get_node_id() in _our_nodes


def _is_worker(ray: Any) -> bool:
    return ray.get_runtime_context().worker.mode == ray.WORKER_MODE


def _actor_holds_every_core(ray: Any) -> bool:
    """A task gives its cores back while it waits for other tasks, but an actor keeps them."""
    context = ray.get_runtime_context()
    if not _is_worker(ray) or context.get_actor_id() is None:
        return False
    held = context.get_assigned_resources().get("CPU", 0)
    return held > 0 and ray.cluster_resources().get("CPU", 0) - held < 1


def _join(ray: Any) -> None:
    with _environment({}):
        ray.init(**QUIET)


def _start(ray: Any) -> None:
    """Start a Ray on loopback, without the two parts that ask cloud metadata addresses.

    One is the dashboard's process, which starts even with `include_dashboard=False`. The other is
    the description of TPUs, on a machine that has them.
    """
    _provide_token()
    with (
        _environment(PRIVATE),
        # Ray read this variable when it was imported.
        _replaced(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False),
        _replaced(ray._private.node.Node, "start_api_server", lambda *_, **__: None),
    ):
        ray.init(
            "local", num_cpus=cpu_count(), resources={"TPU": 0}, include_dashboard=False, **QUIET
        )
    _our_nodes.add(ray.get_runtime_context().get_node_id())


def _provide_token() -> None:
    """Give Ray a random token if the caller has none, or it writes one into the home folder.

    The variable has to stay. Ray remembers a token for the life of the process, and a Ray that the
    caller starts later would fail if its own processes could not find the same one.
    """
    is_named = os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH")
    is_saved = os.path.exists(os.path.expanduser("~/.ray/auth_token"))
    if not is_named and not is_saved:
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()


def _copying_nothing(ray: Any) -> AbstractContextManager:
    """Under `uv run`, Ray would copy the working folder, data and all, to every node."""
    return _replaced(ray._private.ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


@contextmanager
def _keeping_signal_handlers(ray: Any) -> Iterator[None]:
    """Ray would take SIGTERM, and the signals of a crash both in Python and in its C++ core."""
    names = ("SIGTERM", "SIGTRAP")  # Older Rays take the second regardless; Windows lacks it.
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    handlers = {number: signal.getsignal(number) for number in numbers}
    had_faulthandler = faulthandler.is_enabled()
    try:
        with _replaced(ray._private.ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True):
            yield
    finally:
        if not had_faulthandler:
            faulthandler.disable()
        if threading.current_thread() is threading.main_thread():  # No other can set a handler.
            for number, handler in handlers.items():
                if handler is not None:  # None stands for one that Python did not set.
                    signal.signal(number, handler)


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Replace an attribute for a while."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables for a while. `ray.init` sets PYTHONBREAKPOINT: undo that too."""
    before = {name: os.environ.get(name) for name in (*variables, "PYTHONBREAKPOINT")}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
