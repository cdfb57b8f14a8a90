"""`fit(sample, config)`: centering, guide, forests, blend and doubly robust scores."""

from mcf.estimator.fitted import Effects, Fit, standard_errors
from mcf.estimator.fitting import fit
from mcf.estimator.memory import check_size, require_memory
from mcf.estimator.moments import with_control
from mcf.estimator.scores import Scores, Target, potential_outcomes
from mcf.estimator.study import SET_ASIDE, Study, Which
