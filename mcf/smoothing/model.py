"""A fitted additive model: sums of products of one-feature lookup tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcf.data.grid import Array, Index
from mcf.smoothing.kernels import add_up, evaluate

BLOCK = 2048  # rows whose design matrix stays in the cache


@dataclass(frozen=True)
class Basis:
    """Columns, each a product of up to three shapes. A shape is a table over a feature's codes."""

    tables: Array  # (shapes, codes)
    feature: Array  # (shapes,)
    factors: Array  # (columns, 3) shapes, or -1
    role: Array  # (columns,) which of the model's functions the column belongs to

    def blocks(self, codes: Array) -> Iterator[tuple[slice, Array]]:
        """The design matrix (columns, rows), a few rows at a time."""
        used, feature = np.unique(self.feature, return_inverse=True)
        for start in range(0, codes.shape[1], BLOCK):
            rows = slice(start, start + BLOCK)
            yield rows, evaluate(codes[used, rows], self.tables, feature, self.factors)

    def combine(self, codes: Array, coefficients: Array, roles: int) -> Array:
        """(rows, roles): the value of each function."""
        values = np.empty((codes.shape[1], roles))
        for rows, design in self.blocks(codes):
            values[rows] = add_up(design, coefficients, self.role, roles).T
        return values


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
        values = self.basis.combine(self._extended(codes), self.coefficients, self.roles)
        return values.clip(*self.bounds)

    def uncertainty(self, codes: Array) -> Array:
        """(rows, roles, roles): the posterior covariance of `predict(codes)`."""
        role, ones = self.basis.role, np.ones(len(self.coefficients))
        found = np.empty((codes.shape[1], self.roles, self.roles))
        for rows, design in self.basis.blocks(self._extended(codes)):
            for r in range(self.roles):
                products = self.covariance[:, role == r] @ design[role == r] * design
                found[rows, r] = add_up(products.astype(np.float32), ones, role, self.roles).T
        return found

    def _extended(self, codes: Array) -> Array:
        if self.first_pass is None or self.index is None:
            return codes
        return self.index.append(codes, self.first_pass.predict(codes))
