"""The sparse additive model, shared by centering and the guide."""

from mcf.smoothing.families import GAMMA, LOGISTIC
from mcf.smoothing.fitting import fit_additive, fit_trend, promising_features
from mcf.smoothing.model import AdditiveModel
from mcf.smoothing.problem import Problem, effect_loadings
from mcf.smoothing.search import STRICT
