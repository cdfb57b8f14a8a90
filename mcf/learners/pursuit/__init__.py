"""Projection pursuit: a sum of curves, each along its own weighted sum of the features."""

from mcf.learners.pursuit.learner import OutcomePursuit, Pursuit, RidgeSum, ridge_sums
