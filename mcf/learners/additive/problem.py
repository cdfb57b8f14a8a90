"""What the additive model is asked to fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from mcf.data import Array, Sample
from mcf.learners.additive.search import LENIENT, Standard


@dataclass(frozen=True)
class Family:
    """A likelihood, as what a Newton step needs."""

    start: Callable[[float], float]  # the link, applied to the target's mean
    derivatives: Callable[[Array, Array], tuple[Array, Array]]  # gradient and curvature by row
    loss: Callable[[Array, Array], Array]
    known_dispersion: bool = False


def _logistic_derivatives(target: Array, link: Array) -> tuple[Array, Array]:
    probability = expit(link)
    return target - probability, np.maximum(probability * (1 - probability), 1e-6)


GAUSSIAN = Family(
    start=float,
    derivatives=lambda target, link: (target - link, np.ones(len(link))),
    loss=lambda target, link: (target - link) ** 2,
)
LOGISTIC = Family(
    start=lambda mean: float(logit(np.clip(mean, 1e-9, 1 - 1e-9))),
    derivatives=_logistic_derivatives,
    loss=lambda target, link: np.maximum(link, 0) + np.log1p(np.exp(-np.abs(link))) - target * link,
    known_dispersion=True,
)
GAMMA = Family(
    start=lambda mean: float(np.log(mean)),
    derivatives=lambda target, link: (target * np.exp(-link) - 1, np.ones(len(link))),
    loss=lambda target, link: target * np.exp(-link) + link,
)


@dataclass(frozen=True)
class Problem:
    """link(target) = level(x) + Σ_r multipliers[r] × effect_r(x); either part may be absent.

    The target should be of order one. The model's roles are the level, then the effects.
    """

    sample: Sample
    target: Array
    family: Family = GAUSSIAN
    level: Standard | None = LENIENT  # the evidence that its terms need
    treated: Array | None = None  # W̃, from which the multipliers follow

    @classmethod
    def of_effects(cls, sample: Sample, centred: Array, treated: Array) -> Self:
        return cls(sample, centred, level=None, treated=treated)

    @cached_property
    def multipliers(self) -> Array:
        """(rows, effects)"""
        if self.treated is None:
            return np.empty((len(self.target), 0))
        return self.treated @ effect_loadings(self.sample.arms)


def effect_loadings(arms: int) -> Array:
    """(arms - 1, effects): each arm's effect against control, as a sum of the model's functions.

    With several arms one more function is common to all. It is the control's own, sign reversed,
    so the prior treats all arms alike.
    """
    own = np.eye(arms - 1)
    return own if arms == 2 else np.column_stack([own, np.ones(arms - 1)])
