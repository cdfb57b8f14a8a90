"""Local centering: out-of-fold outcome and propensity models, and common support."""

from mcf.centering.cross_fitting import Centering, Nuisances, centre
from mcf.centering.support import support_floors

__all__ = ["Centering", "Nuisances", "centre", "support_floors"]
