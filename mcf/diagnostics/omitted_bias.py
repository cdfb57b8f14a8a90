"""The bias from an omitted confounder (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis).

    |bias| ≤ |ρ| √(outcome_share × treatment_share / (1 - treatment_share)) × σ ν

The first factor is the confounder's strength, which has to be assumed. The second is the scale,
which the data tell: σ² is the outcome's residual variance, and ν² is the mean square of the
inverse-propensity weights α, the Riesz representer of the effect.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtrit

from mcf.data import Array
from mcf.designs import Scores, Target
from mcf.effects import Estimates, dense_influence, gather, score_means
from mcf.plots.estimates import Layout

# The largest share that is considered; at a treatment share of 1 the bound is infinite.
LARGEST_SHARE = 0.999


@dataclass(frozen=True)
class Strength:
    """How strong a confounder is."""

    outcome_share: float  # of the outcome's residual variance, which it explains
    treatment_share: float  # of the inverse-propensity weights' mean square, which it adds
    rho: float  # the correlation between what it changes in the two

    def __post_init__(self) -> None:
        shares_fit = 0 <= self.outcome_share <= 1 and 0 <= self.treatment_share < 1
        if not (shares_fit and 0 < abs(self.rho) <= 1):
            raise ValueError(f"The two shares must lie in [0, 1), and rho in (0, 1], not {self}.")

    @property
    def factor(self) -> float:
        """The largest bias, in units of the scale σ ν."""
        odds = self.treatment_share / (1 - self.treatment_share)
        return abs(self.rho) * np.sqrt(self.outcome_share * odds)


class EffectBounds(NamedTuple):
    """The two bounds on an effect, between their one-sided confidence limits."""

    lower: float
    lower_bound: float
    upper_bound: float
    upper: float


@dataclass(frozen=True)
class ConfoundedEffect:
    """An average effect, with the scale of the bias that a confounder could cause in it."""

    joint: Estimates  # two rows: the effect, and the scale σ ν

    @property
    def estimate(self) -> float:
        return self.joint.estimate[0]

    def largest_bias(self, strength: Strength) -> float:
        return strength.factor * self.joint.estimate[1]

    def bounds(self, strength: Strength, level: float) -> EffectBounds:
        """Return the effect ∓ the largest bias, with limits that allow for the errors of both."""
        ends = self.joint.combine([[1, -strength.factor], [1, strength.factor]])
        lower_bound, upper_bound = ends.estimate
        lower_margin, upper_margin = stdtrit(ends.df, level) * ends.se
        return EffectBounds(
            lower=lower_bound - lower_margin,
            lower_bound=lower_bound,
            upper_bound=upper_bound,
            upper=upper_bound + upper_margin,
        )

    def bounds_at_equal_shares(self, share: float, rho: float, level: float) -> EffectBounds:
        return self.bounds(Strength(outcome_share=share, treatment_share=share, rho=rho), level)

    def robustness(self, rho: float, level: float, of_limit: bool) -> float:
        """Return the robustness value: the equal shares at which the nearer bound reaches zero.

        With `of_limit`, it is that bound's confidence limit which has to reach zero.
        """

        def distance_from_zero(share: float) -> float:
            bounds = self.bounds_at_equal_shares(share, rho, level)
            if self.estimate > 0:
                return bounds.lower if of_limit else bounds.lower_bound
            return -(bounds.upper if of_limit else bounds.upper_bound)

        if not np.isfinite(self.estimate):
            return np.nan
        if not distance_from_zero(0) > 0:
            return 0.0
        if distance_from_zero(LARGEST_SHARE) > 0:
            return 1.0
        return brentq(distance_from_zero, 0, LARGEST_SHARE)


def confounded_effect(scores: Scores, target: Target, rows: Array) -> ConfoundedEffect:
    """Estimate the effect and the scale σ ν jointly, on those of `rows` that have support."""
    weight = scores.sample.weight * rows * scores.supported(target)
    weight = weight / weight.sum()
    values = _scale_scores(scores, target, weight)
    means = weight @ values
    sigma_squared, nu_squared = means
    scale = np.sqrt(sigma_squared * nu_squared)

    # The delta method, from the two means to √(σ² ν²).
    gradient = np.array([[nu_squared], [sigma_squared]])
    if scale > 0:
        gradient /= 2 * scale
    by_row = weight[:, None] * (values - means) @ gradient

    leverage = weight * scores.representer(target)
    parts = [
        score_means(scores, target, np.where(rows, 0, -1), 1),
        dense_influence(np.array([scale]), by_row, leverage, scores.sample.cluster),
    ]
    labels = pd.DataFrame({"term": ["effect", "scale"]})
    return ConfoundedEffect(joint=gather(parts, "", labels, Layout()))


def benchmark_strength(
    long: Scores, short: Scores, target: Target, rows: Array, rho: float
) -> Strength:
    """Return the strength of the features that the long model has and the short one lacks.

    The outcome share is 1 - σ²_long / σ²_short, and the treatment share is 1 - ν²_short / ν²_long.
    Noise can make either negative; it then counts as 0.
    """
    weight = long.sample.weight * rows * long.supported(target)
    long_sigma_squared, long_nu_squared = weight @ _scale_scores(long, target, weight)
    short_sigma_squared, short_nu_squared = weight @ _scale_scores(short, target, weight)
    outcome_share = 1 - long_sigma_squared / (short_sigma_squared or 1)
    treatment_share = 1 - short_nu_squared / long_nu_squared
    return Strength(
        outcome_share=max(outcome_share, 0),
        treatment_share=float(np.clip(treatment_share, 0, LARGEST_SHARE)),
        rho=rho,
    )


def _scale_scores(scores: Scores, target: Target, weight: Array) -> Array:
    """Return (rows, 2): values whose weighted means are σ² and ν².

    The mean of α² would inherit the errors of the propensities e. The debiased score of ν²,
    2 (1 / e_treatment + 1 / e_control) - α², does so only to the second order. With very poor
    propensities its mean is negative, and α² has to do.
    """
    plain = scores.representer(target) ** 2
    debiased = 2 * scores.expected_square(target) - plain
    nu_squared = debiased if weight @ debiased > 0 else plain
    # The remainder's own noise is no part of what a confounder could explain.
    sigma_squared = (scores.residual(target.outcome) + scores.remainder[:, target.outcome]) ** 2
    return np.column_stack([sigma_squared, nu_squared])
