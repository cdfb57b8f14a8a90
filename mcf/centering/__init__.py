"""Local centering: out-of-fold outcome and propensity models, and common support."""

from mcf.centering.cross_fitting import Centering, Nuisances, centre
from mcf.centering.propensity import DEFAULT_FLOOR, PropensityModel, proper, support_floors
