"""What the caller brings in place of the default learners: estimators, or known propensities."""

from mcf.learners.own.estimators import OwnClassifier, OwnRegressor, UnsavedEstimator
from mcf.learners.own.known import KnownPropensities
