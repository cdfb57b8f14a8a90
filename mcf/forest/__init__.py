"""Honest trees on arrays: matching, growing, filling, and the weighted means that they define.

The split rule, MSE + MCE, is stated and derived at the top of `kernels`.
"""

from mcf.forest.grove import Grove, pack
from mcf.forest.growing import grow, growth_for, split_statistics
from mcf.forest.kernels import DEPTHS
from mcf.forest.matching import match
from mcf.forest.tuning import TUNING
