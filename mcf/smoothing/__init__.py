"""The sparse additive model, shared by centering and the guide."""

from mcf.smoothing.families import GAMMA, GAUSSIAN, LOGISTIC
from mcf.smoothing.fitting import Problem, fit_additive, fit_trend, promising_features
from mcf.smoothing.model import AdditiveModel

__all__ = [
    "GAMMA",
    "GAUSSIAN",
    "LOGISTIC",
    "AdditiveModel",
    "Problem",
    "fit_additive",
    "fit_trend",
    "promising_features",
]
