"""One `map` over pure, seeded tasks, on threads or on Ray."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from joblib import cpu_count

from mcf.config import Keywords
from mcf.parallel.pool import SCIKIT_LEARN, Pool, checkpoint, single_blas_thread

__all__ = ["SCIKIT_LEARN", "Pool", "checkpoint", "open_pool", "single_blas_thread"]


@contextmanager
def open_pool(settings: Keywords) -> Iterator[Pool]:
    """The pool that the settings ask for."""
    ray_is_open = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    ray_is_offered = ray_is_open or bool(os.environ.get("RAY_ADDRESS"))
    with single_blas_thread():
        if settings.gen_backend == "ray" or (settings.gen_backend == "auto" and ray_is_offered):
            from mcf.parallel.on_ray import RayPool

            yield RayPool(settings.gen_mp_parallel, settings.gen_progress)
        else:
            yield Pool(settings.gen_mp_parallel or cpu_count(), settings.gen_progress)
