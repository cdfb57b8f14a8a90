"""A learner that the package knows nothing of: f(x) is linear, in any equation."""

from dataclasses import dataclass

import numpy as np

from mcf.checking import ANY, expect, expect_floats
from mcf.learners import FoldLearner, FoldModel, Part, Prior


def lines(values, codes):
    """(rows, 1 + features): a constant, and the features' standardised values."""
    looked_up = np.take_along_axis(values, codes.astype(int), axis=1)
    return np.column_stack([np.ones(codes.shape[1]), *looked_up])


@dataclass(frozen=True)
class Lines(FoldModel, kind="test_lines"):
    values: np.ndarray  # (features, codes)
    slopes: np.ndarray  # (1 + features, terms)

    def predict(self, rows, guess):
        return lines(self.values, rows.codes) @ self.slopes

    def check(self, expected):
        features = len(expected.sizes)
        expect_floats(self.values, features, ANY)
        expect(expected.sizes <= self.values.shape[1], "a value for each code")
        expect_floats(self.slopes, 1 + features, expected.terms)

    def pooled(self, pooling):
        values = self.values.copy()
        for feature, recoding in enumerate(pooling.recodings):
            values[feature] = 0
            values[feature, : recoding.pooled_size] = recoding.table(self.values[feature])
        return Lines(values, self.slopes)

    def state(self):
        return {"values": self.values, "slopes": self.slopes}


class LinearLearner(FoldLearner):
    """Ridge regression of y on every product of a line and a term of w."""

    part = Part(prior=Prior(mean=1, precision=10))

    def fit(self, fold):
        moments = fold.moments
        basis = lines(fold.sample.grid.value, fold.sample.codes)
        products = np.einsum("if,it->ift", basis, moments.w).reshape(len(basis), -1)
        weighted = products.T * moments.weight
        ridge = np.eye(len(weighted))
        slopes = np.linalg.solve(weighted @ products + ridge, weighted @ moments.y)
        return Lines(fold.sample.grid.value, slopes.reshape(basis.shape[1], -1))
