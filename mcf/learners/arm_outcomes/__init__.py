"""Learners of effects that model each arm's outcome, and take differences."""

from mcf.learners.arm_outcomes.learners import ArmPursuit, OwnScale, SeparateArms
