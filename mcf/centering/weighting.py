"""How much each row counts in learning the effects."""

import math

import numpy as np

from mcf.centering.support import DEFAULT_FLOOR
from mcf.data import Array, Sample
from mcf.learners.additive import GAMMA, STRICT, Problem, fit_additive
from mcf.learners.additive.learners import AdditiveProbabilities
from mcf.learners.moments import LEAST_PROBABILITY, Moments

ABSENT = 2 * LEAST_PROBABILITY  # of an arm's overall share
NEGLIGIBLE = 1e-3
ENOUGH_ROWS = 20_000  # these models only steer weights, so a rough fit will do
LARGEST_QUANTILE = 0.995  # larger residuals count as this one
LEAST_SIZE = 0.05  # of the mean residual; the gamma likelihood cannot take a zero
FAR_ROWS_A_ROOT = 1.0  # at most so many times √n residuals count as far out
LEAST_LIMIT = 4  # in mean absolute residuals, which is 3.2 standard deviations of normal noise
VARIANCE_FLOOR = 0.3  # of the mean variance; it keeps a few quiet rows from taking over


def efficient(moments: Moments, guess: Array, outcome: Array, sample: Sample) -> Moments:
    """The equation with precision weights and without far tails, given a guess at its effects."""
    y = moments.y
    residual = y - moments.fitted(guess)
    inverse_variance = precision(sample, residual)
    if np.mean(outcome == np.median(outcome)) < 1 / 2:
        y = y - beyond_tails(residual, inverse_variance)
    weight = moments.weight * inverse_variance
    return Moments(y=y, w=moments.w, weight=weight / weight.mean())


def precision(sample: Sample, residual: Array) -> Array:
    """(rows,): 1 / (σ²(x) + a floor), with σ(x) from an additive model of |residual|.

    The weights depend on x alone, so they leave τ(x) as it is.
    """
    size = np.abs(residual)
    size = np.minimum(size, np.quantile(size, LARGEST_QUANTILE))
    if not size.any():
        return np.ones(len(sample))
    keep = _thinned(sample)
    target = size[keep] / size.mean() + LEAST_SIZE
    model = fit_additive(Problem(sample.take(keep), target, GAMMA, level=STRICT), products=False)
    variance = np.exp(2 * model.predict(sample.codes)[:, 0])
    return 1 / (variance + VARIANCE_FLOOR * variance.mean())


def beyond_tails(residual: Array, precision: Array) -> Array:
    """(rows,): the part of each residual that lies far out, in units of the row's own noise.

    Learning effects without it is Huber's method. Ever fewer rows are that far out as the sample
    grows, so the bias from skewed noise fades. An outcome that is mostly one value has its effect
    in its tail, and must not come here.
    """
    noise = precision**-0.5
    size = np.abs(residual) / noise
    far_share = FAR_ROWS_A_ROOT / math.sqrt(len(size))
    limit = noise * max(np.quantile(size, 1 - far_share), LEAST_LIMIT * size.mean())
    return residual - residual.clip(-limit, limit)


def average_over_adjusters(sample: Sample, propensity: Array) -> tuple[Array, Array]:
    """Weights ē_D / e_D (rows,), and ē (rows, arms): the propensities given the sample's features.

    Under these weights the arms depend on the sample's features alone. Without them an effect
    would average over the other confounders where overlap is best.
    """
    thinned = sample.take(_thinned(sample))
    model = AdditiveProbabilities.fit(thinned, thinned.indicators, sample.shares)
    coarse = model.predict(sample.rows)
    ratio = coarse / np.maximum(propensity, DEFAULT_FLOOR * coarse)
    # Where an arm cannot occur, no weight restores it, and the rows would vote for no effect.
    lacks_an_arm = (propensity < ABSENT * sample.shares).any(axis=1)
    return ratio[sample.indicators] * np.where(lacks_an_arm, NEGLIGIBLE, 1), coarse


def _thinned(sample: Sample) -> Array:
    """Whether each row is among an even selection of at most `ENOUGH_ROWS`."""
    step = math.ceil(len(sample) / ENOUGH_ROWS)
    return np.arange(len(sample)) % step == 0
