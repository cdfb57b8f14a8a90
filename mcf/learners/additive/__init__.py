"""The sparse additive model, shared by centering and the guide.

Start with `fitting`, which alternates two things. Score tests (`kernels`, `search`) propose terms
(`main_terms`, `products`, `retuning`). A Newton step (`newton`) then fits all terms under priors
that it learns (`evidence`), which drops the idle ones.
"""

from mcf.learners.additive.fitting import fit_additive, fit_trend, promising_features
from mcf.learners.additive.model import AdditiveModel
from mcf.learners.additive.problem import GAMMA, LOGISTIC, POISSON, Family, Problem, effect_loadings
from mcf.learners.additive.tuning import STRICT
