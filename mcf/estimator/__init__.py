"""`fit(sample, config)`: centering, guide, forests, blend and doubly robust scores."""

from mcf.estimator.fitting import Fit, fit
from mcf.estimator.scores import Scores
from mcf.estimator.study import Study

__all__ = ["Fit", "Scores", "Study", "fit"]
