"""How versions borrow strength from their programme: a normal hierarchical model.

A version's mean residual a_v is its effect θ_v, less the effects of the mix of versions that rows
like its own get, plus noise of variance s_v². Within a programme, the θ_v vary with a variance t².
Where all rows get the same mix, the posterior mean keeps the share t² / (t² + s_v²) of a_v's
distance from the rest. It is averaged over t, so that its variance allows for not knowing t.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from mcf.data import Array

SPREADS = np.geomspace(0.002, 30, 60)  # the values of t, in units of the residuals' spread
TYPICAL_SPREAD = 0.25  # the scale of t's half-Cauchy prior
OWN_SPREAD = 0.2  # the prior chance that a programme's t has nothing to do with the others'


class Borrowed(NamedTuple):
    mean: Array  # (versions,) of θ, of which only differences within a programme mean anything
    covariance: Array  # (versions, versions)
    kept: Array  # (versions,) the share of a_v's distance


class _Evidence(NamedTuple):
    """A programme's means as independent readings, each its gain times a direction of θ."""

    readings: Array  # (versions,) with noise of variance one
    gains: Array  # (versions,)
    directions: Array  # (versions, versions)

    @classmethod
    def of(cls, means: Array, variances: Array, mixes: Array) -> Self:
        scale = variances**-0.5
        # A shift of all means says nothing about θ.
        whiten = (np.eye(len(means)) - np.outer(scale, scale) / (scale @ scale)) * scale
        left, gains, directions = np.linalg.svd(whiten @ (np.eye(len(means)) - mixes))
        return cls(readings=left.T @ whiten @ means, gains=gains, directions=directions)

    def log_likelihood(self, squares: Array) -> Array:
        """(spreads,): of each t², given as (spreads, 1)."""
        variances = 1 + squares * self.gains**2
        return -(np.log(variances) + self.readings**2 / variances).sum(axis=1) / 2

    def posterior(self, squares: Array, chance: Array) -> tuple[Array, Array]:
        """The mean and covariance of θ, given each t²'s chance."""
        variances = squares / (1 + squares * self.gains**2)
        by_spread = (variances * self.gains * self.readings) @ self.directions
        apart = by_spread - chance @ by_spread
        within = (self.directions.T * (chance @ variances)) @ self.directions
        return chance @ by_spread, within + (apart.T * chance) @ apart


def borrow(
    means: Array, variances: Array, mixes: Array, programme: Array, noise: float
) -> Borrowed:
    """The posterior of θ. A version without rows has an infinite variance.

    Row v of `mixes` (versions, versions) holds the shares that rows like those of v get.
    """
    squares = (noise * SPREADS[:, None]) ** 2
    blocks = [np.flatnonzero(programme == each) for each in np.unique(programme)]
    blocks = [own for own in blocks if len(own) > 1 and np.isfinite(variances[own]).any()]
    evidence = [_Evidence.of(means[own], variances[own], mixes[np.ix_(own, own)]) for own in blocks]
    likelihoods = [each.log_likelihood(squares) for each in evidence]

    prior = np.log(SPREADS / (1 + (SPREADS / TYPICAL_SPREAD) ** 2))
    mean = np.zeros(len(means))
    covariance = np.zeros((len(means), len(means)))
    kept = np.zeros(len(means))
    for own, of_own, likelihood in zip(blocks, evidence, likelihoods, strict=True):
        by_others = softmax(prior + sum(likelihoods) - likelihood)
        own_prior = OWN_SPREAD * softmax(prior) + (1 - OWN_SPREAD) * by_others
        chance = softmax(likelihood + np.log(own_prior))
        mean[own], covariance[np.ix_(own, own)] = of_own.posterior(squares, chance)
        kept[own] = chance @ (squares / (squares + variances[own]))
    return Borrowed(mean=mean, covariance=covariance, kept=kept)
