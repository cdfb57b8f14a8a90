"""What the additive model is asked to fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from mcf.data import Array, Sample
from mcf.learners.additive.tuning import LENIENT, Standard

LEAST_SHARE = 1e-9  # keeps the logit of a target that is always 0, or always 1, finite
LEAST_CURVATURE = 1e-6  # keeps a Newton step finite where a probability is all but 0 or 1


@dataclass(frozen=True)
class Family:
    """A likelihood, as what a Newton step needs.

    `derivatives` and `loss` take the target and the prediction on the scale of the link, both
    (rows,), and answer row by row.
    """

    start: Callable[[float], float]  # the link, applied to the target's mean
    derivatives: Callable[[Array, Array], tuple[Array, Array]]  # gradient and expected curvature
    loss: Callable[[Array, Array], Array]
    known_dispersion: bool = False


def _gaussian_derivatives(target: Array, link: Array) -> tuple[Array, Array]:
    return target - link, np.ones(len(link))


def _gaussian_loss(target: Array, link: Array) -> Array:
    return (target - link) ** 2


GAUSSIAN = Family(start=float, derivatives=_gaussian_derivatives, loss=_gaussian_loss)


def _logistic_start(mean: float) -> float:
    return float(logit(np.clip(mean, LEAST_SHARE, 1 - LEAST_SHARE)))


def _logistic_derivatives(target: Array, link: Array) -> tuple[Array, Array]:
    probability = expit(link)
    curvature = np.maximum(probability * (1 - probability), LEAST_CURVATURE)
    return target - probability, curvature


def _logistic_loss(target: Array, link: Array) -> Array:
    """Return log(1 + exp(link)) − target × link, written so that it cannot overflow."""
    return np.maximum(link, 0) + np.log1p(np.exp(-np.abs(link))) - target * link


LOGISTIC = Family(
    start=_logistic_start,
    derivatives=_logistic_derivatives,
    loss=_logistic_loss,
    known_dispersion=True,
)


def _log_start(mean: float) -> float:
    return float(np.log(mean))


def _gamma_derivatives(target: Array, link: Array) -> tuple[Array, Array]:
    return target * np.exp(-link) - 1, np.ones(len(link))


def _gamma_loss(target: Array, link: Array) -> Array:
    return target * np.exp(-link) + link


# For positive targets, with a logarithmic link.
GAMMA = Family(start=_log_start, derivatives=_gamma_derivatives, loss=_gamma_loss)


def _poisson_derivatives(target: Array, link: Array) -> tuple[Array, Array]:
    mean = np.exp(link)
    return target - mean, np.maximum(mean, LEAST_CURVATURE)


def _poisson_loss(target: Array, link: Array) -> Array:
    return np.exp(link) - target * link


# For counts, with a logarithmic link. Their variance may be any multiple of their mean.
POISSON = Family(start=_log_start, derivatives=_poisson_derivatives, loss=_poisson_loss)


@dataclass(frozen=True)
class Problem:
    """The model link(E[target | x]) = level(x) + Σ_r multipliers[r] × effect_r(x), and its data.

    Either part may be absent. Each function of x is called a role: first the level, then the
    effects. The target should be of order one.
    """

    sample: Sample
    target: Array  # (rows,)
    family: Family = GAUSSIAN
    level: Standard | None = LENIENT  # the evidence that the level's terms need; None for no level
    treated: Array | None = None  # (rows, arms - 1): W̃; None for no effects

    @classmethod
    def of_effects(cls, sample: Sample, centred: Array, treated: Array) -> Self:
        """Return the problem Ỹ = W̃'τ(x) + noise, in which centering has removed the level."""
        return cls(sample=sample, target=centred, level=None, treated=treated)

    @cached_property
    def multipliers(self) -> Array:
        """What each effect is multiplied by in each row: (rows, effects)."""
        if self.treated is None:
            return np.empty((len(self.target), 0))
        return self.treated @ effect_loadings(self.sample.arms)


def effect_loadings(arms: int) -> Array:
    """Return (arms - 1, effects): each arm's effect against control, as a sum of the model's.

    With several arms one more function is common to all: with three, τ_1 = f_1 + f_3 and
    τ_2 = f_2 + f_3. It is the control's own, sign reversed, so the prior treats all arms alike.
    """
    own = np.eye(arms - 1)
    if arms == 2:
        return own
    return np.column_stack([own, np.ones(arms - 1)])
