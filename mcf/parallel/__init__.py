"""One `map` over pure, seeded tasks, on threads or on Ray."""

from mcf.parallel.backends import open_pool
from mcf.parallel.pool import Pool, block_size, most_at_once, single_blas_thread
from mcf.parallel.turns import checkpoint, scikit_learn
