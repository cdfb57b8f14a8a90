"""Aggregates of scores and of individual effects, with their covariance."""

from mcf.effects.estimates import CANNOT, Estimates, p_values, t_ratio
from mcf.effects.inference import column_means, dense_influence, gather
from mcf.effects.labels import target_labels
from mcf.effects.means import score_means
from mcf.effects.obstacles import obstacle
from mcf.effects.population import Population
