"""Random effects for features with too many levels to give each a column."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from mcf.data import Array
from mcf.learners.additive.basis import Basis
from mcf.learners.additive.model import AdditiveModel
from mcf.learners.additive.shapes import MAX_FACTORS


class LevelEffects:
    """One role's shrunken effect of each level of one feature, fitted in turn with the rest."""

    def __init__(self, role: int, feature: int, width: int) -> None:
        self.role, self.feature = role, feature
        self.mean, self.spread = np.zeros(width), np.zeros(width)

    def update(self, codes: Array, score: Array, information: Array, largest_step: float) -> Array:
        """Take a Newton step; return each row's change. The arguments are in units of the noise."""
        code = codes[self.feature]
        information = np.bincount(code, information, len(self.mean))
        total = np.bincount(code, score, len(self.mean)) + information * self.mean
        seen = information > 0
        levels = seen.sum()
        excess = (total[seen] ** 2 / information[seen]).sum() - levels - np.sqrt(2 * levels)
        prior = max(excess, 0) / information.sum()
        variance = prior / (1 + prior * information)
        step = (variance * total - self.mean).clip(-largest_step, largest_step)
        self.mean, self.spread = self.mean + step, np.sqrt(variance)
        return step[code]

    def added_to(self, model: AdditiveModel) -> AdditiveModel:
        """The model with two more columns: the effects, and their posterior spread."""
        if not self.mean.any():
            return model
        basis = model.basis
        factors = np.full((2, MAX_FACTORS), -1)
        factors[:, 0] = len(basis.tables) + np.arange(2)
        tables = np.vstack([basis.tables, self.mean, self.spread], dtype=np.float32)
        feature = np.append(basis.feature, [self.feature] * 2)
        role = np.append(basis.role, [self.role] * 2)
        basis = Basis(tables, feature, np.vstack([basis.factors, factors]), role)
        mean, covariance = np.append(model.coefficients, [1, 0]), block_diag(model.covariance, 0, 1)
        return replace(model, basis=basis, coefficients=mean, covariance=covariance)
