"""Local centering: nuisances predicted out of fold, common support, and the rows' weights."""

from mcf.centering.cross_fitting import (
    OUTCOME,
    PROPENSITY,
    Centering,
    Nuisance,
    Predicted,
    cross_fit,
)
from mcf.centering.support import support_floors
from mcf.centering.weighting import average_over_adjusters, efficient
