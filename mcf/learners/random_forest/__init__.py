"""scikit-learn's random forest as a learner of what an outcome's first model leaves."""

from mcf.learners.random_forest.learner import ResidualForest
