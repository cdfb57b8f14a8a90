"""A fitted additive model: sums of products of one-feature lookup tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcf.data.grid import Array, Index
from mcf.parallel import checkpoint
from mcf.smoothing.kernels import BLOCK, add_up, evaluate


@dataclass(frozen=True)
class Basis:
    """Columns, each a product of up to three shapes. A shape is a table over a feature's codes."""

    tables: Array  # (shapes, codes)
    feature: Array  # (shapes,)
    factors: Array  # (columns, 3) shapes, or -1
    role: Array  # (columns,) which of the model's functions the column belongs to

    def blocks(self, codes: Array) -> Iterator[tuple[slice, Array]]:
        """The design matrix (columns, rows), a few rows at a time."""
        codes = np.ascontiguousarray(codes)
        for start in range(0, codes.shape[1], BLOCK):
            checkpoint()
            design = evaluate(codes, start, self.tables, self.feature, self.factors)
            yield slice(start, start + BLOCK), design

    def combine(self, codes: Array, coefficients: Array) -> Array:
        """(rows, roles): the value of each function."""
        sums = add_up(codes, self.tables, self.feature, self.factors, self.role, coefficients)
        return np.ascontiguousarray(sums.T)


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
        for rows, design in self.basis.blocks(self._extended(codes)):
            for r, mine in enumerate(own):
                products = self.covariance[:, mine] @ design[mine] * design
                # Single precision hides how BLAS rounds a row differently among other rows.
                found[rows, r] = (own @ products).T.astype(np.float32)
        return found

    def _extended(self, codes: Array) -> Array:
        if self.first_pass is None or self.index is None:
            return codes
        return self.index.append(codes, self.first_pass.predict(codes))
