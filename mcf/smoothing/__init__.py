"""The sparse additive model, shared by centering and the guide."""

from mcf.smoothing.fitting import fit_additive, fit_trend, promising_features
from mcf.smoothing.model import AdditiveModel
from mcf.smoothing.problem import GAMMA, LOGISTIC, Problem, effect_loadings
from mcf.smoothing.search import STRICT
