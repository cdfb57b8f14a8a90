"""The sparse additive model, shared by centering and the guide."""

from mcf.learners.additive.fitting import fit_additive, fit_trend, promising_features
from mcf.learners.additive.model import AdditiveModel
from mcf.learners.additive.problem import GAMMA, LOGISTIC, Problem, effect_loadings
from mcf.learners.additive.search import STRICT
