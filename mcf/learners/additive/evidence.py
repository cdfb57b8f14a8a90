"""Bayesian ridge regression whose groups of coefficients learn their own prior variances."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from mcf.data import Array

UPDATES = 8
IDLE = 0.03  # a group with fewer effective parameters than this is dropped
JITTER = 2e-6  # the Gram matrix is summed in single precision


@dataclass(frozen=True)
class Posterior:
    coefficients: Array  # zero in dropped groups
    covariance: Array
    precision: Array  # by group; infinite where dropped
    freedom: float  # effective number of parameters


def maximise_evidence(
    gram: Array, moment: Array, group: Array, precision: Array, caution: Array
) -> Posterior:
    """MacKay's updates, precision = caution × effective parameters / |coefficients|².

    `gram` and `moment` are in units of the noise variance. A precision of NaN starts a new group.
    A caution above 1 drives idle groups to zero; one of 0 keeps the group's precision as given.
    """
    groups, diagonal = len(precision), gram.diagonal() + 1e-12
    weak = np.bincount(group, diagonal) / np.bincount(group) / 30
    precision = np.where(np.isnan(precision), weak, precision)
    learns = caution > 0
    kept, block = np.arange(len(group)), gram
    for update in range(UPDATES + 1):
        alive = np.isfinite(precision[group[kept]])
        if not alive.all():
            kept, block = kept[alive], block[alive][:, alive]
        prior = precision[group[kept]] + JITTER * diagonal[kept]
        root = _inverse_root(block, prior)
        mean = root.T @ (root @ moment[kept])
        freedom = np.bincount(group[kept], 1 - prior * np.einsum("ij,ij->j", root, root), groups)
        if update == UPDATES:
            break
        updated = caution * freedom / (np.bincount(group[kept], mean**2, groups) + 1e-100)
        updated = np.where(learns, np.where(freedom < IDLE, np.inf, updated), precision)
        changing = learns & np.isfinite(precision)
        if (np.abs(updated[changing] / precision[changing] - 1) < 0.1).all():
            break
        precision = updated
    coefficients, full = np.zeros(len(group)), np.zeros_like(gram)
    coefficients[kept], full[np.ix_(kept, kept)] = mean, root.T @ root
    return Posterior(coefficients, full, precision, float(freedom.sum()))


def _inverse_root(gram: Array, prior: Array) -> Array:
    """R with R'R = (gram + diag(prior))⁻¹: a quarter of the work of the inverse."""
    while np.isfinite(prior).all():
        try:
            return _lower_inverse(np.linalg.cholesky(gram + np.diag(prior)))
        except np.linalg.LinAlgError:  # rounding has made collinear columns worse than singular
            prior = 4 * prior
    raise FloatingPointError("The additive model's equations are not finite.")


def _lower_inverse(lower: Array) -> Array:
    """By halves, because SciPy's routine holds the GIL and NumPy's products do not."""
    if len(lower) <= 64:
        return lapack.dtrtri(lower, lower=True)[0]
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    first = inverse[:half, :half] = _lower_inverse(lower[:half, :half])
    second = inverse[half:, half:] = _lower_inverse(lower[half:, half:])
    inverse[half:, :half] = -second @ lower[half:, :half] @ first
    return inverse
