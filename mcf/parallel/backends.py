"""Chooses between threads and Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcf.config import Backend, Keywords
from mcf.parallel.on_ray import RayPool
from mcf.parallel.pool import Pool, single_blas_thread
from mcf.parallel.ray_session import ray_is_offered, stop_our_ray


@contextmanager
def open_pool(settings: Keywords) -> Iterator[Pool]:
    """Give the pool that the settings ask for. Ctrl-C stops a Ray that we started for it."""
    pool_class = RayPool if _uses_ray(settings.gen_backend) else Pool
    pool = pool_class(workers=settings.gen_mp_parallel, progress=settings.gen_progress)
    try:
        with single_blas_thread(), pool.helping():
            yield pool
    except KeyboardInterrupt:
        stop_our_ray()
        raise


def _uses_ray(backend: Backend) -> bool:
    if backend == "auto":
        return ray_is_offered()
    return backend == "ray"
