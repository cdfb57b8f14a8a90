"""Random effects for features with too many levels to give each a column."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from mcf.data import Array
from mcf.learners.additive.basis import MAX_FACTORS, NO_FACTOR, Basis
from mcf.learners.additive.model import AdditiveModel


class LevelEffects:
    """One role's shrunken effect of each level of one feature, fitted in turn with the rest."""

    def __init__(self, role: int, feature: int, width: int) -> None:
        self.role = role
        self.feature = feature
        self.mean = np.zeros(width)  # the posterior mean of each code's effect
        self.spread = np.zeros(width)  # and its standard deviation

    def update(self, codes: Array, score: Array, information: Array, largest_step: float) -> Array:
        """Take a Newton step, and return the change in each row's effect.

        `score` and `information` are (rows,), in units of the noise. A level with information I
        and total score T has a posterior with variance 1 / (1 / prior + I) and mean variance × T.
        """
        code = codes[self.feature]
        width = len(self.mean)
        level_information = np.bincount(code, information, width)
        # The scores are those left by the present effects, which are therefore added back.
        level_score = np.bincount(code, score, width) + level_information * self.mean
        prior = _prior_variance(level_score, level_information)
        variance = prior / (1 + prior * level_information)
        step = (variance * level_score - self.mean).clip(-largest_step, largest_step)
        self.mean = self.mean + step
        self.spread = np.sqrt(variance)
        return step[code]

    def added_to(self, model: AdditiveModel) -> AdditiveModel:
        """Return the model with two more columns: the effects, and their posterior spread.

        The first has a coefficient of exactly 1, so it adds to predictions only. The second has a
        standard normal coefficient, so it adds to their uncertainty only.
        """
        if not self.mean.any():
            return model
        old = model.basis
        factors = np.full((2, MAX_FACTORS), NO_FACTOR)
        factors[:, 0] = len(old.tables) + np.arange(2)
        basis = Basis(
            tables=np.vstack([old.tables, self.mean, self.spread], dtype=np.float32),
            feature=np.append(old.feature, [self.feature, self.feature]),
            factors=np.vstack([old.factors, factors]),
            role=np.append(old.role, [self.role, self.role]),
        )
        return replace(
            model,
            basis=basis,
            coefficients=np.append(model.coefficients, [1, 0]),
            covariance=block_diag(model.covariance, 0, 1),
        )


def _prior_variance(score: Array, information: Array) -> float:
    """Estimate the variance of the levels' effects by the method of moments.

    Over L levels, χ² = Σ T² / I has the mean L + variance × Σ I. Its standard deviation without
    effects, √(2L), is taken off too, so that an idle feature mostly gets none.
    """
    seen = information > 0
    levels = seen.sum()
    chi_square = (score[seen] ** 2 / information[seen]).sum()
    excess = chi_square - levels - np.sqrt(2 * levels)
    return max(excess, 0) / information.sum()
