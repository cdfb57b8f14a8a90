"""Weights for the parts of a stack, by their loss out of sample."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy.optimize import nnls

from mcf.data import Array
from mcf.learners.learner import Part, Prior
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
        moments = replace(moments, weight=moments.weight / moments.weight.mean())
        y = moments.residual()
        unit = np.sqrt(np.mean(moments.weight * y**2)) or 1
        scale = np.sqrt(moments.weight) / unit
        y = scale * y
        # In place, as copies of this table would set the peak of a large study's memory.
        fitted = np.einsum("ijk,ik->ij", parts, moments.w)
        fitted -= moments.w @ moments.best_constant(fitted)
        fitted *= scale[:, None]
        gram = fitted.T @ fitted
        moment = y @ fitted
        rough = _non_negative(gram, moment, np.ones(len(gram)))
        noise = np.mean(moments.weight * (y - fitted @ rough) ** 2) + 1e-12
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


@dataclass(frozen=True)
class Weighing:
    """A stack's parts, with their predictions (rows, parts, terms) out of sample."""

    parts: list[Part]
    predictions: Array
    moments: Moments

    @cached_property
    def _loss(self) -> Loss:
        return Loss.of(self.predictions, self.moments.around(self.predictions[:, 0]))

    def _best(self, priors: list[Prior]) -> Array:
        if all(np.isinf(prior.precision) for prior in priors):
            return np.array([prior.mean for prior in priors], float)
        return self._loss.best_weights(priors)

    def weights(self) -> Array:
        return self._best([part.prior for part in self.parts])

    def rival_weights(self) -> Array:
        return self._best([part.rival for part in self.parts])

    def constant(self, weights: Array) -> Array:
        """(terms,): the best beside these weights. A first part with a fixed weight has its own."""
        if np.isinf(self.parts[0].prior.precision):
            return np.zeros(self.predictions.shape[2])
        variation = weighted_sum(weights, self.predictions)
        return self.moments.best_constant(self.moments.y - self.moments.fitted(variation))

    def loss(self, weights: Array) -> float:
        return self.moments.loss(weighted_sum(weights, self.predictions) + self.constant(weights))

    def loss_of(self, own: Array) -> float:
        """The loss with the parts at these positions alone, beside any that they correct."""
        priors = [part.prior if j in own else Prior(0) for j, part in enumerate(self.parts)]
        if self.parts[own[0]].corrects:
            priors[0] = self.parts[0].prior
        return self.loss(self._best(priors))


def weighted_sum(weights: Array, parts: Array) -> Array:
    """Σ_j weights[j] × parts[:, j]. Unlike BLAS, it rounds a row alike among any other rows."""
    return reduce(np.add, (weight * parts[:, j] for j, weight in enumerate(weights)))


def _non_negative(gram: Array, moment: Array, precision: Array) -> Array:
    """The b ≥ 0 that minimises b'(gram + diag(precision))b - 2 b'moment."""
    root = np.linalg.cholesky(gram + np.diag(precision + JITTER * gram.diagonal()))
    return nnls(root.T, np.linalg.solve(root, moment), maxiter=1000)[0]
