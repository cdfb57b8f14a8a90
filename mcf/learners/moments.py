"""The one equation that every learner solves: E[w (y - w'f(x)) | x] = 0.

What it means depends on y and w alone:

| f(x) is                  | y                      | w                                   |
|--------------------------|------------------------|-------------------------------------|
| the effects τ(x)         | the centred outcome Ỹ  | the centred arms W̃                  |
| an outcome's `Prognosis` | the outcome Y          | 1, the arms D and the centred arms W̃ |
| class probabilities      | a column for each class | 1                                  |
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from mcf.data import Array

LEAST_PROBABILITY = 1e-3  # of a class's overall share; scores divide by probabilities
LEAST_VARIANCE = 0.1  # of the mean p (1 - p); a working outcome divides by it


@dataclass(frozen=True, kw_only=True)
class Moments:
    """The data of one equation, y = w'f(x) + noise."""

    y: Array  # (rows,), or (rows, classes) for probabilities
    w: Array  # (rows, terms)
    weight: Array  # (rows,)
    logistic: bool = False  # y is 0 or 1, and f(x) is the logit of its mean

    @classmethod
    def of_mean(cls, y: Array, weight: Array) -> Self:
        """f(x) = E[y | x], which is the case w = 1."""
        return cls(y=y, w=np.ones((len(y), 1)), weight=weight)

    def take(self, rows: Array | slice) -> Self:
        return replace(self, y=self.y[rows], w=self.w[rows], weight=self.weight[rows])

    @property
    def gram(self) -> Array:
        """(terms, terms): the mean of w w'."""
        return (self.w.T * self.weight) @ self.w / len(self.weight)

    def fitted(self, function: Array) -> Array:
        """w'f(x), from the function's values (rows, terms)."""
        return (self.w * function).sum(axis=1)

    def loss(self, function: Array) -> float:
        """The mean squared error of y, which for probabilities is Brier's score."""
        if self.y.ndim == 2:  # the function is the classes' probabilities
            squares = ((self.y - function) ** 2).mean(axis=1)
        elif self.logistic:
            squares = (self.y - expit(self.fitted(function))) ** 2
        else:
            squares = (self.y - self.fitted(function)) ** 2
        return float(np.average(squares, weights=self.weight))

    def around(self, function: Array) -> Self:
        """The least-squares equation that a step of Newton's method from `function` solves.

        With p = expit(f), it has the working outcome f + (y - p) / (p (1 - p)), and weights
        p (1 - p). An equation that is not logistic is its own.
        """
        if not self.logistic:
            return self
        logit = self.fitted(function)
        p = expit(logit)
        variance = p * (1 - p)
        variance = np.maximum(variance, LEAST_VARIANCE * variance.mean())
        y = logit + (self.y - p) / variance
        return replace(self, y=y, weight=self.weight * variance, logistic=False)

    def best_constant(self, y: Array) -> Array:
        """The constant f that fits `y` best, by least squares; `y` may have several columns."""
        moment = (self.w.T * self.weight) @ y / len(self.weight)
        return np.linalg.lstsq(self.gram, moment, rcond=None)[0]

    def beyond_constant(self, y: Array) -> Array:
        """What no constant f explains of `y`."""
        return y - self.w @ self.best_constant(y)

    def own_part(self, term: int) -> Array:
        """(rows,): what the other columns of w do not explain of this one."""
        inverse = np.linalg.pinv(self.gram, hermitian=True)[term]
        return self.w @ inverse / inverse[term]

    def residual(self, function: Array | None = None) -> Array:
        """What a function (rows, terms) and the best constant beside it leave of y."""
        if function is None:
            return self.beyond_constant(self.y)
        return self.beyond_constant(self.y - self.fitted(function))


class Prognosis(NamedTuple):
    """The parts of an outcome's equation, Y = level(x) + D'constant + W̃'variation(x) + noise.

    With the constant effects apart, the level need not learn the propensities again. With the
    effects' variation in the equation, it does not count as noise.
    """

    level: Array  # (rows,)
    constant: Array  # (rows, arms - 1)
    variation: Array  # (rows, arms - 1)

    @classmethod
    def of(cls, columns: Array) -> Self:
        """From the columns of f(x), or of w, in the order of the equation."""
        constant, variation = np.hsplit(columns[:, 1:], 2)
        return cls(level=columns[:, 0], constant=constant, variation=variation)

    @property
    def effects(self) -> Array:
        """(rows, arms - 1): a first guess."""
        return self.constant + self.variation

    def mean(self, propensity: Array) -> Array:
        """m(x) = E[Y | x] = level(x) + e(x)'constant, since W̃ has a mean of zero."""
        return self.level + (propensity[:, 1:] * self.constant).sum(axis=1)


def as_level(level: Array, terms: int) -> Array:
    """(rows, terms): a function that has a level, and zero for any other term."""
    function = np.zeros((len(level), terms))
    function[:, 0] = level
    return function


def proper(probability: Array, shares: Array) -> Array:
    """Probabilities (rows, classes) that are positive and sum to one."""
    normalised = probability / probability.sum(axis=1, keepdims=True)
    positive = np.maximum(normalised, LEAST_PROBABILITY * shares)
    return positive / positive.sum(axis=1, keepdims=True)


def with_control(effects: Array, axis: int = -1) -> Array:
    """Puts the control's own effect, zero, first."""
    return np.insert(effects, 0, 0, axis=axis)
