"""The distribution of a dose given the features, and smooth curves along it."""

from mcf.learners.doses.learner import DoseDistribution
from mcf.learners.doses.smoothing import Bins, Smoothed, smooth
