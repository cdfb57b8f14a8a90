"""Kernel ridge regression on a few centres (Nyström's method), with its ridge set by the evidence.

The kernel is Matérn's of order 3/2: k(a, b) = (1 + d) exp(-d), where d is the distance. With K the
kernel between rows and centres, and C that among the centres, the model is

    y = constant + K β + noise,    β ~ N(0, σ² C⁻¹ / ridge).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from mcf.data import Array
from mcf.learners.kernel.matern import matern
from mcf.learners.kernel.tuning import TUNING
from mcf.parallel import sum_over_rows

BLOCK = 512  # rows whose kernel matrix stays in the processor's cache
RIDGES = np.logspace(-7, 1, 49)  # that are tried, as multiples of the largest eigenvalue


def among_centres(centres: Array) -> Array:
    """C, steadied."""
    return matern(centres, centres)[0] + TUNING.jitter * np.eye(len(centres))


@dataclass(frozen=True, kw_only=True)
class Ridge:
    """A fit. The directions V and eigenvalues s solve K'WK V = C V diag(s), with V'CV = I."""

    coefficients: Array  # (centres,) β
    constant: float
    ridge: float
    evidence: float  # the log marginal likelihood, less that of a constant alone
    noise: float  # σ²
    directions: Array  # (centres, centres)
    eigenvalues: Array  # (centres,)
    mean_kernel: Array  # (centres,) which K is centred on

    @classmethod
    def fit(
        cls, points: Array, centres: Array, y: Array, weight: Array, design_effect: float = 1
    ) -> Self:
        """The weights should have a mean of one."""
        effective_rows = len(y) / design_effect
        mean_y = np.average(y, weights=weight)
        gram, moment, mean_kernel = _normal_equations(points, centres, y - mean_y, weight)
        eigenvalues, directions = linalg.eigh(gram, among_centres(centres), check_finite=False)
        eigenvalues = eigenvalues.clip(0)
        rotated = directions.T @ moment

        total = weight @ (y - mean_y) ** 2 + 1e-300
        ridges = (eigenvalues.max() + 1e-9) * RIDGES[:, None]
        left = (total - (rotated**2 / (eigenvalues + ridges)).sum(axis=1)).clip(1e-12 * total)
        complexity = np.log1p(eigenvalues / ridges).sum(axis=1)
        evidence = -(effective_rows * np.log(left / total) + complexity) / 2
        best = evidence.argmax()
        coefficients = directions @ (rotated / (eigenvalues + ridges[best]))
        return cls(
            coefficients=coefficients,
            constant=float(mean_y - mean_kernel @ coefficients),
            ridge=float(ridges[best, 0]),
            evidence=float(evidence[best]),
            noise=float(left[best] / effective_rows),
            directions=directions,
            eigenvalues=eigenvalues,
            mean_kernel=mean_kernel,
        )

    @property
    def freedom(self) -> float:
        """The effective number of parameters."""
        return float((self.eigenvalues / (self.eigenvalues + self.ridge)).sum())


def _normal_equations(
    points: Array, centres: Array, y: Array, weight: Array
) -> tuple[Array, Array, Array]:
    """K'WK and K'Wy for a centred K and y, and the mean of K."""
    root = np.sqrt(weight)

    def of_block(rows: slice) -> Array:
        columns = np.empty((rows.stop - rows.start, len(centres) + 2))
        columns[:, :-2] = matern(points[rows], centres)[0]
        columns[:, -2] = y[rows]
        columns[:, -1] = 1
        columns *= root[rows, None]
        return columns.T @ columns

    sums = sum_over_rows(of_block, len(y), BLOCK)[:, :-2]
    gram = sums[:-2]
    moment, total = sums[-2:]
    mean = total / weight.sum()
    return gram - np.outer(total, mean), moment, mean
