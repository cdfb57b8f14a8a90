"""Is the heterogeneity real? Rank-weighted average treatment effects, and tests built on them."""

from mcf.validation.rate import Rate, rate
from mcf.validation.validator import HeterogeneityValidator
