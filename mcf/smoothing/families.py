"""The likelihoods that the additive model can fit, each as what a Newton step needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from mcf.data import Array


@dataclass(frozen=True)
class Family:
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
