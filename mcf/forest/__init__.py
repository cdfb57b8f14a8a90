"""Honest trees on arrays: matching, growing, filling, and the weighted means that they define."""

from mcf.forest.grove import Grove, pack
from mcf.forest.growing import grow, growth_for, match, split_statistics
from mcf.forest.kernels import DEPTHS
