"""Boosting: of small trees, and of rules whose coefficients are all refitted at each step."""

from mcf.learners.boosting.rules import BoostedRules
from mcf.learners.boosting.trees import BoostedTrees
