"""`fit(sample, recipe, pool)`: a design's equations, solved by its learners."""

from mcf.estimator.effect_model import Effects, standard_errors
from mcf.estimator.fitted import Fit
from mcf.estimator.fitting import Recipe, fit, fit_scores
from mcf.estimator.held_out import HeldOutStudy
from mcf.estimator.memory import check_size, require_memory
from mcf.estimator.study import SET_ASIDE, Study, Which
