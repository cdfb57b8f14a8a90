"""How versions borrow strength from their programme: a normal hierarchical model.

A version's mean residual a_v is θ_v plus noise of variance s_v², and θ_v is its programme's level
plus a deviation of variance t². The posterior mean keeps the share t² / (t² + s_v²) of a_v's
distance from that level. It is averaged over t, so that its variance allows for not knowing t.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from mcf.data import Array

SPREADS = np.geomspace(0.002, 30, 60)  # the values of t, in units of the residuals' spread
TYPICAL_SPREAD = 0.25  # the scale of t's half-Cauchy prior
OWN_SPREAD = 0.2  # the prior chance that a programme's t has nothing to do with the others'


class Borrowed(NamedTuple):
    mean: Array  # (versions,) of θ
    covariance: Array  # (versions, versions)
    kept: Array  # (versions,) the share of a_v's distance


def borrow(means: Array, variances: Array, programme: Array, noise: float) -> Borrowed:
    """The posterior of θ. A version without rows has an infinite variance."""
    squares = (noise * SPREADS[:, None]) ** 2
    blocks = [np.flatnonzero(programme == each) for each in np.unique(programme)]
    blocks = [own for own in blocks if len(own) > 1 and np.isfinite(variances[own]).any()]
    precisions = [1 / (variances[own] + squares) for own in blocks]  # each (spreads, versions)
    levels = [u @ means[own] / u.sum(axis=1) for own, u in zip(blocks, precisions, strict=True)]
    evidence = [
        _evidence(means[own], u, level)
        for own, u, level in zip(blocks, precisions, levels, strict=True)
    ]

    prior = np.log(SPREADS / (1 + (SPREADS / TYPICAL_SPREAD) ** 2))
    mean = np.zeros(len(means))
    covariance = np.zeros((len(means), len(means)))
    kept = np.zeros(len(means))
    for own, u, level, of_own in zip(blocks, precisions, levels, evidence, strict=True):
        by_others = softmax(prior + sum(evidence) - of_own)
        chance = softmax(
            of_own + np.log(OWN_SPREAD * softmax(prior) + (1 - OWN_SPREAD) * by_others)
        )
        share = squares * u
        by_spread = level[:, None] + share * (means[own] - level[:, None])
        mean[own] = chance @ by_spread
        kept[own] = chance @ share
        apart = by_spread - mean[own]
        covariance[np.ix_(own, own)] = (
            np.diag(chance @ (squares * (1 - share)))
            + ((1 - share).T * chance / u.sum(axis=1)) @ (1 - share)
            + (apart.T * chance) @ apart
        )
    return Borrowed(mean=mean, covariance=covariance, kept=kept)


def _evidence(means: Array, precision: Array, level: Array) -> Array:
    """(spreads,): the log likelihood of a programme's means, whatever its level."""
    squares = (precision * (means - level[:, None]) ** 2).sum(axis=1)
    logs = np.log(np.where(precision > 0, precision, 1)).sum(axis=1)
    return (logs - np.log(precision.sum(axis=1)) - squares) / 2
