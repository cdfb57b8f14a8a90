"""One `map` over pure, seeded tasks, on threads or on Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcf.config import Keywords
from mcf.parallel.on_ray import RayPool, ray_is_offered, stop_our_ray
from mcf.parallel.pool import Pool, block_size, checkpoint, scikit_learn, single_blas_thread


@contextmanager
def open_pool(settings: Keywords) -> Iterator[Pool]:
    """The pool that the settings ask for."""
    backend, workers = settings.gen_backend, settings.gen_mp_parallel
    on_ray = backend == "ray" or (backend == "auto" and ray_is_offered())
    try:
        with single_blas_thread():
            yield (RayPool if on_ray else Pool)(workers, settings.gen_progress)
    except KeyboardInterrupt:
        stop_our_ray()
        raise
