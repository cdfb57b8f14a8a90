"""Learns the metric: a matrix A, by which the kernel measures distances between inputs z as |ΔzA|.

A few rounds set A'A to the fit's own mean outer product of gradients (Radhakrishnan et al. 2024),
which is cheap and finds the features that matter. The evidence is then climbed from there, once
among diagonal matrices and once among all.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mcf.data import Array
from mcf.learners.kernel.matern import matern
from mcf.learners.kernel.ridge import BLOCK, Ridge
from mcf.learners.kernel.tuning import TUNING
from mcf.parallel import sum_over_rows


class Metric(NamedTuple):
    matrix: Array  # (inputs, dimensions)
    fit: Ridge


@dataclass(frozen=True, kw_only=True)
class MetricSearch:
    """Some rows, of which a few serve as centres."""

    inputs: Array  # (rows, inputs)
    centres: Array  # (centres, inputs)
    y: Array
    weight: Array
    design_effect: float = 1

    @cached_property
    def covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.inputs.T))

    def fit(self, matrix: Array) -> Ridge:
        matrix = matrix.astype(np.float32)
        points = self.inputs @ matrix
        return Ridge.fit(points, self.centres @ matrix, self.y, self.weight, self.design_effect)

    def root(self, outer: Array, spread: float, power: float = 0.5) -> Array:
        """A power of a positive matrix, scaled so that the inputs have this `spread` under it."""
        eigenvalues, directions = np.linalg.eigh(outer)
        matrix = (directions * eigenvalues.clip(0) ** power) @ directions.T
        return matrix * spread / np.sqrt(np.trace(matrix @ self.covariance @ matrix) + 1e-300)

    def mean_outer_gradient(self) -> Array:
        """(inputs, inputs): the mean of ∇f ∇f' after the first rounds."""
        # Among correlated inputs, a difference may matter as much as the sum that dwarfs it.
        outer = np.linalg.inv(
            self.covariance + TUNING.whitening_ridge * np.eye(len(self.covariance))
        )
        for _ in range(TUNING.gradient_rounds):
            matrix = _leading(self.root(outer, TUNING.spread), least=1e-2)
            points = self.inputs @ matrix.astype(np.float32)
            centres = self.centres @ matrix.astype(np.float32)
            _, decay = matern(points, centres)
            pull = decay * self.fit(matrix).coefficients.astype(np.float32)
            gradients = (pull @ centres - pull.sum(axis=1)[:, None] * points) @ matrix.T
            outer = (gradients.T * self.weight) @ gradients
            outer = outer / (np.trace(outer) or 1) + 1e-9 * np.eye(len(outer))
        return outer

    def best_metric(self, outer: Array) -> Metric:
        """The better of a diagonal and a full metric, starting from the outer gradients."""
        start = self.root(np.diag(outer.diagonal()), TUNING.diagonal_spread, power=0.25)
        diagonal = self._climb(start, free=np.eye(len(outer), dtype=bool))
        start = self.root(outer, TUNING.full_spread, TUNING.full_power)
        if self.fit(start).evidence < diagonal.fit.evidence:
            start = diagonal.matrix
        full = self._climb(start, free=np.ones(outer.shape, bool))

        lengths = np.linalg.norm(full.matrix, axis=1)
        features = np.count_nonzero(lengths > 0.1 * lengths.max())
        cost = TUNING.rotation_cost * features * (features - 1) / 2 + TUNING.feature_cost
        best = full if full.fit.evidence - cost > diagonal.fit.evidence else diagonal
        lengths = np.linalg.norm(best.matrix, axis=1, keepdims=True)
        pruned = best.matrix * (lengths >= TUNING.least_length * lengths.max())
        return best._replace(matrix=_leading(pruned, TUNING.least_length))

    def _climb(self, start: Array, free: Array) -> Metric:
        """A few steps of L-BFGS up the evidence less the penalty, in the `free` entries."""
        visited = []

        def descent(entries: Array) -> tuple[float, Array]:
            matrix = np.zeros(start.shape)
            matrix[free] = entries
            fit = self.fit(matrix)
            penalty, slope = _penalty(matrix)
            visited.append((penalty - fit.evidence, Metric(matrix, fit)))
            return penalty - fit.evidence, (slope - self.evidence_gradient(matrix, fit))[free]

        limits = {"maxfun": TUNING.steps, "maxiter": TUNING.steps, "maxls": TUNING.steps}
        minimize(descent, start[free], jac=True, method="L-BFGS-B", options=limits)
        return min(visited, key=lambda pair: pair[0])[1]

    def evidence_gradient(self, matrix: Array, fit: Ridge) -> Array:
        """The derivative of the log evidence by the metric, through K and through C.

        With Σ = (K'WK + ridge × C)⁻¹ and the residual r, the derivative by K is W (r β'/σ² - K Σ),
        and that by C is (C⁻¹ - ridge × (β β'/σ² + Σ)) / 2. An entry of either changes with A by
        -exp(-d) Δz'Δz A.
        """
        centres = self.centres @ matrix.astype(np.float32)
        beta = fit.coefficients
        sigma = (fit.directions / (fit.eigenvalues + fit.ridge)) @ fit.directions.T

        def scatter_of(rows: slice) -> Array:
            values, decay = matern(self.inputs[rows] @ matrix.astype(np.float32), centres)
            residual = self.y[rows] - values @ beta - fit.constant
            by_rows = np.outer((residual / fit.noise).astype(np.float32), beta.astype(np.float32))
            by_rows -= (values - fit.mean_kernel.astype(np.float32)) @ sigma.astype(np.float32)
            by_rows *= decay
            by_rows *= self.weight[rows, None].astype(np.float32)
            return _scatter(by_rows, self.inputs[rows], self.centres)

        scatter = sum_over_rows(scatter_of, len(self.y), BLOCK)
        by_centres = fit.directions @ fit.directions.T
        by_centres -= fit.ridge * (np.outer(beta, beta) / fit.noise + sigma)
        by_centres *= matern(centres, centres)[1] / 2
        scatter += _scatter(by_centres, self.centres, self.centres)
        return -scatter @ matrix


def _scatter(weights: Array, a: Array, b: Array) -> Array:
    """Σ_ij weights_ij (a_i - b_j)(a_i - b_j)'"""
    cross = a.T @ (weights @ b)
    return (a.T * weights.sum(axis=1)) @ a + (b.T * weights.sum(axis=0)) @ b - cross - cross.T


def _penalty(matrix: Array) -> tuple[float, Array]:
    """What the prior charges for long rows and for entries off the diagonal, and its slope."""
    lengths = np.sqrt((matrix**2).sum(axis=1, keepdims=True) + 1e-3)
    of_rows = TUNING.feature_cost * np.log1p(lengths / TUNING.feature_length).sum()
    slope = TUNING.feature_cost * matrix / (lengths * (lengths + TUNING.feature_length))
    off_diagonal = matrix - np.diag(matrix.diagonal())
    scale = TUNING.rotation_scale * np.mean(lengths**2)
    of_rotation = np.log1p(off_diagonal**2 / scale).sum() / 2
    return float(of_rows + of_rotation), slope + off_diagonal / (scale + off_diagonal**2)


def _leading(matrix: Array, least: float) -> Array:
    """A matrix that gives the same distances, but for directions that are much shorter."""
    directions, lengths, _ = np.linalg.svd(matrix, full_matrices=False)
    kept = lengths >= least * lengths[0]
    return directions[:, kept] * lengths[kept]
