"""Aggregates of scores and of individual effects, with their covariance."""

from mcf.effects.estimates import Estimates
from mcf.effects.population import Population

__all__ = ["Estimates", "Population"]
