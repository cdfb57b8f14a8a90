"""How precisely a covariance is known, for any combination of the estimates.

Each estimate's error is written as a sum of uncorrelated sources, such as the errors of separate
groups. A source's variance is estimated from the clusters (or rows) that it draws on. If cluster c
has the share v_cj in the variance of source j, all that matters is the overlap

    O_jk = Σ_c v_cj v_ck.

Its diagonal holds one over each source's degrees of freedom, and it is zero for two sources without
a common cluster. Its size does not depend on the number of rows.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mcf.data import Array

RANK_TOLERANCE = 1e-9  # an eigenvalue below this share of the largest counts as zero
LARGEST_DF = 1e9  # stands for infinite degrees of freedom, which the F distribution does not take
DENSE_SHARE = 0.1  # a matrix with a larger share of non-zero entries is multiplied as a dense one
TINY = 1e-300  # turns 0 / 0 into 0


class Sources(NamedTuple):
    """The sources of some estimates' errors."""

    # (estimates, sources), in units of each estimate's standard error, so that rescaling the
    # estimates leaves it as it is.
    loading: sparse.csr_array
    overlap: sparse.csr_array  # (sources, sources)

    @classmethod
    def of_shared_data(cls, covariance: Array, df: Array) -> Sources:
        """Return cautious sources for a bare covariance: they all draw on the same clusters."""
        covariance = np.nan_to_num(covariance)
        per_se = reciprocal(np.sqrt(covariance.diagonal().clip(0)))
        variances, directions = np.linalg.eigh(covariance * np.outer(per_se, per_se))
        root = (directions * np.sqrt(variances.clip(0))) @ directions.T
        overlap = np.outer(df**-0.5, df**-0.5)
        return cls(loading=sparse.csr_array(root), overlap=sparse.csr_array(overlap))

    def take(self, positions: Array) -> Sources:
        return self._replace(loading=self.loading[positions])

    def combine(self, weights: Array) -> Sources:
        """Return the sources of combinations, whose `weights` are in standard errors too."""
        return self._replace(loading=sparse.csr_array(weights) @ self.loading)

    def degrees_of_freedom(self) -> Array:
        """Return Satterthwaite's 1 / a'Oa, where a has the sources' shares in a variance."""
        variance = self.loading.power(2).toarray()
        share = variance * reciprocal(variance.sum(axis=1))[:, None]
        overlap = self.overlap.toarray() if is_dense(self.overlap) else self.overlap
        inverse_df = (share @ overlap * share).sum(axis=1)
        return 1 / inverse_df.clip(1 / LARGEST_DF, 1)

    def span(self) -> Array:
        """Return an orthonormal basis (estimates, rank) of the values that the errors can take.

        For example, the differences of four groups from their average have only rank three.
        """
        loading = self.loading.toarray()
        length = np.linalg.norm(loading, axis=1)
        unit = loading * reciprocal(length)[:, None]
        correlation = unit @ unit.T
        if not length.all() or _has_full_rank(correlation):
            return np.eye(len(loading))
        _, directions = principal_axes(correlation)
        return np.linalg.qr(length[:, None] * directions).Q

    def hotelling_df(self, directions: Array) -> float:
        """Return the degrees of freedom η of the covariance along q `directions` (estimates, q).

        They are Pustejovsky and Tipton's: those of the Wishart matrix whose entries have the same
        total variance. With H the projection on the sources that the directions load on,

            η = q (q + 1) / Σ_jk O_jk (H_jk² + H_jj H_kk).
        """
        count = directions.shape[1]
        basis = np.linalg.qr(self.loading.T @ directions).Q
        projection = basis @ basis.T
        weight = projection**2 + np.outer(projection.diagonal(), projection.diagonal())
        total_variance = self.overlap.multiply(weight).sum()
        return float(min(count * (count + 1) / max(total_variance, TINY), LARGEST_DF))


def principal_axes(matrix: Array) -> tuple[Array, Array]:
    """Return a covariance's eigenvalues that are not zero, and their eigenvectors as columns."""
    variances, directions = np.linalg.eigh(matrix)
    kept = variances > RANK_TOLERANCE * variances[-1]
    return variances[kept], directions[:, kept]


def _has_full_rank(correlation: Array) -> bool:
    """Tell by Cholesky's method, which is far quicker than finding the eigenvalues."""
    try:
        np.linalg.cholesky(correlation - RANK_TOLERANCE * np.eye(len(correlation)))
    except np.linalg.LinAlgError:
        return False
    return True


def is_dense(matrix: sparse.csc_array | sparse.csr_array) -> bool:
    return bool(matrix.nnz > DENSE_SHARE * np.prod(matrix.shape))


def reciprocal(values: Array) -> Array:
    """Return 1 / value where it is positive, and 0 elsewhere."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 0)
