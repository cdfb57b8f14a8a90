"""Bayesian ridge regression whose groups of coefficients learn their own prior variances."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from mcf.data import Array
from mcf.learners.additive.tuning import TUNING

JITTER = 2e-6  # of the Gram matrix's diagonal is added to it: it is summed in single precision
TINY_DIAGONAL = 1e-12  # gives a column of zeros a proper prior
TINY_SQUARE = 1e-100  # keeps a division by a square finite
PRIOR_GROWTH = 4  # by this factor a prior is strengthened until the equations can be solved
DIRECT_INVERSE = 64  # triangles of up to this size are inverted whole


@dataclass(frozen=True)
class Posterior:
    """The normal posterior of the coefficients, and the priors that it rests on."""

    coefficients: Array  # (columns,): zero in dropped groups
    covariance: Array  # (columns, columns)
    precision: Array  # (groups,): of the priors; infinite where dropped
    freedom: float  # the effective number of parameters


def maximise_evidence(
    gram: Array, moment: Array, group: Array, precision: Array, caution: Array
) -> Posterior:
    """Alternate between the posterior of the coefficients and MacKay's update of the priors.

    `gram` is X'X and `moment` X'y, both in units of the noise variance. `group` (columns,) says
    which prior each column has. `precision` and `caution` are (groups,), and a precision of NaN
    starts a new group. With A the diagonal matrix of the columns' precisions, the posterior is

        covariance = (X'X + A)⁻¹,    mean = covariance X'y,

    and column j has 1 − A_jj covariance_jj effective parameters.
    """
    groups = len(precision)
    diagonal = gram.diagonal() + TINY_DIAGONAL
    information = np.bincount(group, diagonal) / np.bincount(group)
    precision = np.where(np.isnan(precision), information / TUNING.first_prior_weakness, precision)

    kept = np.arange(len(group))
    kept_gram = gram
    for update in range(TUNING.prior_updates + 1):
        alive = np.isfinite(precision[group[kept]])
        if not alive.all():
            kept = kept[alive]
            kept_gram = kept_gram[alive][:, alive]
        prior = precision[group[kept]] + JITTER * diagonal[kept]
        root = inverse_root(kept_gram, prior)
        mean = root.T @ (root @ moment[kept])
        variance = np.einsum("ij,ij->j", root, root)
        freedom = np.bincount(group[kept], 1 - prior * variance, groups)
        if update == TUNING.prior_updates:
            break
        squared_length = np.bincount(group[kept], mean**2, groups)
        updated = _mackay_update(precision, caution, freedom, squared_length)
        if _has_converged(precision, updated):
            break
        precision = updated

    coefficients = np.zeros(len(group))
    coefficients[kept] = mean
    covariance = np.zeros_like(gram)
    covariance[np.ix_(kept, kept)] = root.T @ root
    return Posterior(
        coefficients=coefficients,
        covariance=covariance,
        precision=precision,
        freedom=float(freedom.sum()),
    )


def _mackay_update(
    precision: Array, caution: Array, freedom: Array, squared_length: Array
) -> Array:
    """Return each group's precision = caution × effective parameters / |coefficients|².

    A caution of 1 is MacKay's (1992) own update. Above 1 it drives idle groups to zero: a lone
    column keeps a finite precision only if its squared z-score is above the caution. A caution of
    0 keeps the group's precision as given.
    """
    updated = caution * freedom / (squared_length + TINY_SQUARE)
    updated = np.where(freedom < TUNING.idle_freedom, np.inf, updated)
    return np.where(caution > 0, updated, precision)


def _has_converged(precision: Array, updated: Array) -> bool:
    alive = np.isfinite(precision)
    change = np.abs(updated[alive] / precision[alive] - 1)
    return bool((change < TUNING.prior_tolerance).all())


def inverse_root(gram: Array, prior: Array) -> Array:
    """Return R with R'R = (gram + diag(prior))⁻¹, for a quarter of the work of the inverse."""
    while np.isfinite(prior).all():
        try:
            return _lower_inverse(np.linalg.cholesky(gram + np.diag(prior)))
        except np.linalg.LinAlgError:  # rounding has made collinear columns worse than singular
            prior = PRIOR_GROWTH * prior
    raise FloatingPointError("The additive model's equations are not finite.")


def _lower_inverse(lower: Array) -> Array:
    """Invert a lower triangle by halves: SciPy's routine holds the GIL, and products do not.

    The inverse of [[A, 0], [B, C]] is [[A⁻¹, 0], [−C⁻¹ B A⁻¹, C⁻¹]].
    """
    if len(lower) <= DIRECT_INVERSE:
        return lapack.dtrtri(lower, lower=True)[0]
    half = len(lower) // 2
    first = _lower_inverse(lower[:half, :half])
    second = _lower_inverse(lower[half:, half:])
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = first
    inverse[half:, half:] = second
    inverse[half:, :half] = -second @ lower[half:, :half] @ first
    return inverse
