"""Weights for the guide and for each forest's depths, by their loss out of sample."""

import numpy as np
from scipy.optimize import nnls

from mcf.data import Array
from mcf.estimator.moments import Centred

# The parts are the three depths of the plain trees, then those of the guided trees, then the guide.
# Each has a normal prior. The guide's starts high because new rows get the mean of its folds,
# which is better than the single fold by which it is judged here.
PRIOR_MEAN = np.array([0.1, 0.1, 0, 0, 0, 0, 0.9])
PRIOR_PRECISION = np.array([10, 20, 40, 10, 20, 40, 40.0])
FOREST_PRECISION = np.array([1, 2, 4.0])  # of a forest alone, around no weight at all


def blend(parts: Array, centred: Centred) -> tuple[Array, Array]:
    """Non-negative least squares of the outcome on W̃ × each part (rows, parts, arms - 1).

    That undoes shrinkage where effects vary, and pools where they don't.
    Returns the weights, and those that the plain trees would get alone.
    """
    fitted = np.einsum("ijk,ik->ij", parts, centred.treated)
    fitted -= centred.treated @ centred.constant_effect(fitted)
    outcome, weighted = centred.residual(), fitted.T * centred.weight
    gram, moment = weighted @ fitted, weighted @ outcome
    rough = _solve(gram, moment, np.ones(len(gram)))
    noise = np.mean((centred.weight * (outcome - fitted @ rough)) ** 2) + 1e-12
    gram, moment, plain = gram / noise, moment / noise, slice(len(FOREST_PRECISION))

    alone = np.zeros(len(gram))
    alone[plain] = _solve(gram[plain, plain], moment[plain], FOREST_PRECISION)
    if len(gram) == len(FOREST_PRECISION):
        return alone, alone
    return _solve(gram, moment + PRIOR_PRECISION * PRIOR_MEAN, PRIOR_PRECISION), alone


def _solve(gram: Array, moment: Array, precision: Array) -> Array:
    root = np.linalg.cholesky(gram + np.diag(precision + 1e-10 * gram.diagonal()))
    return nnls(root.T, np.linalg.solve(root, moment), maxiter=1000)[0]
