"""Weights for the parts of a stack, by their loss out of sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from mcf.data import Array
from mcf.learners.learner import Prior
from mcf.learners.moments import Moments

JITTER = 1e-10  # of the Gram matrix's diagonal, for parts that are all but equal


@dataclass(frozen=True)
class Loss:
    """Σ weight × (y - Σ_j b_j w'part_j)² / noise as a quadratic form in the weights b.

    A constant function is always allowed for, so only the parts' variation counts.
    """

    gram: Array  # (parts, parts)
    moment: Array  # (parts,)

    @classmethod
    def of(cls, parts: Array, moments: Moments) -> Self:
        """From the parts' predictions out of sample, (rows, parts, terms)."""
        fitted = moments.beyond_constant(np.einsum("ijk,ik->ij", parts, moments.w))
        y = moments.residual()
        weighted = fitted.T * moments.weight
        gram = weighted @ fitted
        moment = weighted @ y
        rough = _non_negative(gram, moment, np.ones(len(gram)))
        noise = np.mean((moments.weight * (y - fitted @ rough)) ** 2) + 1e-12
        return cls(gram=gram / noise, moment=moment / noise)

    def best_weights(self, priors: list[Prior]) -> Array:
        """The posterior mode among weights that are not negative.

        Weights need not sum to one: they undo shrinkage where the function varies, and pool
        where it does not.
        """
        mean, precision = np.array(priors, float).T
        free = np.isfinite(precision)
        weights = mean.copy()
        if free.any():
            explained = self.gram[np.ix_(free, ~free)] @ mean[~free]
            moment = self.moment[free] - explained + precision[free] * mean[free]
            weights[free] = _non_negative(self.gram[np.ix_(free, free)], moment, precision[free])
        return weights


def _non_negative(gram: Array, moment: Array, precision: Array) -> Array:
    """The b ≥ 0 that minimises b'(gram + diag(precision))b - 2 b'moment."""
    root = np.linalg.cholesky(gram + np.diag(precision + JITTER * gram.diagonal()))
    return nnls(root.T, np.linalg.solve(root, moment), maxiter=1000)[0]
