"""A fitted additive model: sums of products of one-feature lookup tables."""

from dataclasses import dataclass

import numpy as np

from mcf.data import Array, Index
from mcf.learners.additive.basis import Basis


@dataclass(frozen=True)
class AdditiveModel:
    """One function of the features for each role, such as a level and an arm's effect."""

    roles: int
    basis: Basis
    coefficients: Array
    covariance: Array  # the coefficients' posterior
    bounds: Array  # (2, roles): predictions stay near the range that the data informed
    first_pass: "AdditiveModel | None" = None  # its predictions are the basis's last features
    index: Index | None = None

    @property
    def features(self) -> Array:
        """Those that the predictions depend on, and any indices."""
        return np.union1d(self.basis.feature, (self.first_pass or self).basis.feature)

    def predict(self, codes: Array) -> Array:
        """(rows, roles), on the scale of the link."""
        return self.basis.combine(self._extended(codes), self.coefficients).clip(*self.bounds)

    def uncertainty(self, codes: Array) -> Array:
        """(rows, roles, roles): the posterior covariance of `predict(codes)`."""
        own = self.basis.role == np.arange(self.roles)[:, None]
        found = np.empty((codes.shape[1], self.roles, self.roles))
        unscaled = np.ones((self.roles, codes.shape[1]))
        for rows, design in self.basis.blocks(self._extended(codes), unscaled):
            for r, mine in enumerate(own):
                products = self.covariance[:, mine] @ design[mine] * design
                # Single precision hides how BLAS rounds a row differently among other rows.
                found[rows, r] = (own @ products).T.astype(np.float32)
        return found

    def _extended(self, codes: Array) -> Array:
        if self.first_pass is None or self.index is None:
            return codes
        return self.index.append(codes, self.first_pass.predict(codes))
