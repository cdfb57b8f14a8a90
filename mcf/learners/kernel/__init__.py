"""A kernel with a learnt metric. It finds differences, ratios, rotations and maps."""

from mcf.learners.kernel.learner import Kernel
