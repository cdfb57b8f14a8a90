"""How much each row counts in learning the effects."""

import numpy as np

from mcf.centering import DEFAULT_FLOOR, PropensityModel, proper
from mcf.data import Array, Sample
from mcf.learners.additive import GAMMA, STRICT, Problem, fit_additive

ENOUGH_ROWS = 20_000  # these models only steer weights, so a rough fit will do
FLOOR = 0.3  # of the mean variance; it keeps a few quiet rows from taking over


def _thinned(sample: Sample) -> Array:
    return np.arange(len(sample)) % -(-len(sample) // ENOUGH_ROWS) == 0


def precision(sample: Sample, residual: Array) -> Array:
    """Weights that fall where the noise is large. They depend on x alone, so τ(x) is unchanged."""
    size = np.abs(residual)
    size = np.minimum(size, np.quantile(size, 0.995))
    if not size.any():
        return np.ones(len(sample))
    keep = _thinned(sample)
    problem = Problem(sample.take(keep), size[keep] / size.mean() + 0.05, GAMMA, level=STRICT)
    variance = np.exp(2 * fit_additive(problem, products=False).predict(sample.codes)[:, 0])
    return 1 / (variance + FLOOR * variance.mean())


def average_over_adjusters(sample: Sample, propensity: Array) -> tuple[Array, Array]:
    """Weights under which arms depend on the sample's features alone, and those propensities.

    Without them an effect would average over the other confounders where overlap is best.
    """
    model = PropensityModel.fit(sample.take(_thinned(sample)))
    coarse = proper(model.propensity(sample.rows, sample.arms), sample.shares)
    ratio = coarse / np.maximum(propensity, DEFAULT_FLOOR * coarse)
    return ratio[sample.indicators], coarse
