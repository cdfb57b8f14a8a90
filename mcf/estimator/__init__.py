"""`fit(sample, config)`: centering, guide, forests, blend and doubly robust scores."""

from mcf.estimator.fitted import Effects, Fit, standard_errors
from mcf.estimator.fitting import fit
from mcf.estimator.scores import Scores, Target
from mcf.estimator.study import Study

__all__ = ["Effects", "Fit", "Scores", "Study", "Target", "fit", "standard_errors"]
