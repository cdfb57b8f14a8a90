"""Learners: each fits a function of the features in a moment equation."""

from mcf.learners.choice import Learners, learners_for
from mcf.learners.folds import Fold, FoldLearner, FoldModel
from mcf.learners.learner import Context, Learner, Lesson, Part, Prior
from mcf.learners.moments import Moments, Prognosis, with_control
from mcf.learners.stack import Blend, Stack
