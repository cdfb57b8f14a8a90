"""One `map` over pure, seeded tasks, on threads or on Ray."""

from mcf.parallel.backends import open_pool
from mcf.parallel.caught import scikit_learn
from mcf.parallel.crew import checkpoint, join_over_rows, spread, sum_over_rows
from mcf.parallel.pool import Pool, block_size, single_blas_thread
