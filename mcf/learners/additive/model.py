"""A fitted additive model: sums of products of one-feature lookup tables."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.checking import Expected, expect, expect_floats
from mcf.data import Array, Index
from mcf.disclosure import Pooling
from mcf.learners.additive.basis import Basis
from mcf.learners.additive.pooling import pooled_basis, pooled_bounds
from mcf.parallel import join_over_rows
from mcf.state import Saved, State


@dataclass(frozen=True)
class AdditiveModel(Saved, kind="additive_model"):
    """One function of the features for each role, such as a level and an arm's effect.

    A model that has learnt its own link holds a first pass: a simpler model whose predictions,
    coded by `index`, are the last features of the basis. `codes` is always (features, rows).
    """

    roles: int
    basis: Basis
    coefficients: Array  # (columns,)
    covariance: Array  # (columns, columns): the coefficients' posterior
    bounds: Array  # (2, roles): predictions stay near the range that the data informed
    first_pass: AdditiveModel | None = None
    index: Index | None = None

    @property
    def features(self) -> Array:
        """The features that the predictions depend on, and any indices."""
        if self.first_pass is None:
            return np.unique(self.basis.feature)
        return np.union1d(self.basis.feature, self.first_pass.basis.feature)

    def predict(self, codes: Array) -> Array:
        """Return (rows, roles): each function's value, on the scale of the link."""
        lowest, highest = self.bounds
        functions = self.basis.combine(self._with_indices(codes), self.coefficients)
        return functions.clip(lowest, highest)

    def uncertainty(self, codes: Array) -> Array:
        """Return (rows, roles, roles): the posterior covariance of `predict(codes)`.

        Between roles r and s it is x_r' covariance x_s, where x_r holds a row's columns of role r.
        """
        codes = np.ascontiguousarray(self._with_indices(codes))
        in_role = self.basis.role == np.arange(self.roles)[:, None]  # (roles, columns)

        def of_block(rows: slice) -> Array:
            design = self.basis.design(codes, rows)
            by_role = [in_role @ ((self.covariance[:, r] @ design[r]) * design) for r in in_role]
            # Single precision hides how BLAS rounds a row differently among other rows.
            return np.array(by_role, np.float32).transpose(2, 0, 1)

        count = codes.shape[1]
        return join_over_rows(of_block, count, self.basis.block_rows(count)).astype(float)

    def columns(self, codes: Array) -> Array:
        """Return (rows, columns): those of the first function."""
        design = self.basis.design(self._with_indices(codes), slice(0, codes.shape[1]))
        return design[self.basis.role == 0].T

    def without(self, features: Array) -> AdditiveModel:
        """Return the model in which each shape of these features is constant."""
        tables = self.basis.tables.copy()
        shapes = np.isin(self.basis.feature, features)
        if not shapes.any() and self.first_pass is None:
            return self
        tables[shapes] = np.median(tables[shapes], axis=1, keepdims=True)
        first_pass = None if self.first_pass is None else self.first_pass.without(features)
        return replace(self, basis=replace(self.basis, tables=tables), first_pass=first_pass)

    def _with_indices(self, codes: Array) -> Array:
        if self.first_pass is None or self.index is None:
            return codes
        return self.index.append(codes, self.first_pass.predict(codes))

    def check(self, expected: Expected) -> None:
        expect(0 < self.roles <= expected.arms + 1, "a function for the level and each arm at most")
        expect((self.first_pass is None) == (self.index is None), "a first pass with its index")
        if self.first_pass is not None and self.index is not None:
            self.first_pass.check(expected)
            expected = self.index.checked(expected, self.first_pass.roles)
        self.basis.check(replace(expected, terms=self.roles))
        columns = len(self.basis.role)
        expect_floats(self.coefficients, columns)
        expect_floats(self.covariance, columns, columns)
        expect_floats(self.bounds, 2, self.roles, infinite=True)

    def pooled(self, pooling: Pooling) -> Self:
        codes = self._with_indices(pooling.codes)
        basis, change = pooled_basis(self.basis, self.coefficients, codes, pooling)
        model = replace(
            self,
            basis=basis,
            coefficients=change @ self.coefficients,
            covariance=change @ self.covariance @ change.T,
            first_pass=None if self.first_pass is None else self.first_pass.pooled(pooling),
        )
        return replace(
            model, bounds=pooled_bounds(model.predict(pooling.pooled_codes), self.bounds)
        )

    def state(self) -> State:
        return {
            "roles": self.roles,
            "basis": self.basis,
            "coefficients": self.coefficients,
            "covariance": self.covariance,
            "bounds": self.bounds,
            "first_pass": self.first_pass,
            "index": self.index,
        }
