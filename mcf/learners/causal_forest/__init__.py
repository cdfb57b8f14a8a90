"""The Modified Causal Forest as a learner of effects."""

from mcf.learners.causal_forest.learner import CausalForest
