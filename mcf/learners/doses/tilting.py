"""A distribution over knots that a few predictions tilt, by Lindsey's method.

    log P(knot j | x) = Σ_a Σ_b coefficient_ab × feature_a(x) × shape_b(j) - a constant.

The first feature is 1, and has a coefficient of its own at each knot. So the overall distribution
may have any form, and only its change with x is smooth.
"""

import numpy as np
from scipy.special import softmax

from mcf.data import Array
from mcf.parallel import checkpoint

MOST_STEPS = 40
SETTLED = 0.01  # a step that raises the log likelihood by less is the last
BASE_PRECISION = 1e-3  # of the prior for the first feature's coefficients, which keeps them finite


def tilted(features: Array, table: Array) -> Array:
    """(rows, knots) from the features (rows, features) and their logits (features, knots)."""
    return softmax(np.einsum("ia,aj->ij", features, table), axis=1)


def fit_tilt(
    memberships: Array, weight: Array, features: Array, shapes: Array, precision: Array
) -> Array:
    """The logits (features, knots) at the posterior mode, by Newton's method.

    `shapes` is (shapes, knots), and `precision` is (features - 1, shapes) for the normal priors.
    """
    count = features.shape[1]
    knots = shapes.shape[1]
    # The logits, row after row, are this matrix times the coefficients.
    design = np.zeros((count * knots, knots + precision.size))
    design[:knots, :knots] = np.eye(knots)
    design[knots:, knots:] = np.kron(np.eye(count - 1), shapes.T)
    prior = np.append(np.full(knots, BASE_PRECISION), precision)
    weight = weight / weight.mean()
    weighted = features * weight[:, None]
    pairs = (weighted[:, :, None] * features[:, None, :]).reshape(len(weight), -1)
    by_knot = design.reshape(count, knots, -1)

    def evaluate(coefficients: Array) -> tuple[float, Array]:
        p = softmax(features @ (design @ coefficients).reshape(count, knots), axis=1)
        likelihood = weight @ (memberships * np.log(p + 1e-300)).sum(axis=1)
        return likelihood - prior @ coefficients**2 / 2, p

    coefficients = np.zeros(len(prior))
    coefficients[:knots] = np.log(weight @ memberships / len(weight) + 1e-9)
    posterior, p = evaluate(coefficients)
    for _ in range(MOST_STEPS):
        checkpoint()
        gradient = design.T @ (weighted.T @ (memberships - p)).ravel() - prior * coefficients
        # The information is the covariance of the design's rows under each row's distribution.
        second = (pairs.T @ p).reshape(count, count, knots)
        squares = design.T @ np.einsum("abj,bjq->ajq", second, by_knot).reshape(design.shape)
        by_shape = features[:, 1:, None] * (p @ shapes.T)[:, None, :]
        means = np.hstack([p, by_shape.reshape(len(p), -1)])
        step = np.linalg.solve(squares - (means.T * weight) @ means + np.diag(prior), gradient)

        before = posterior
        for length in (1, 0.3, 0.1, 0.01, 0):
            posterior, p = evaluate(coefficients + length * step)
            if posterior >= before:
                break
        coefficients = coefficients + length * step
        if posterior - before < SETTLED:
            break
    return (design @ coefficients).reshape(count, knots)
