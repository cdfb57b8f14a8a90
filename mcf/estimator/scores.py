"""Doubly robust scores: a number for each training row, whose means are the aggregate effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcf.data import Array, Sample


class Target(NamedTuple):
    """An arm's mean outcome less a control's; without a control, the arm's mean outcome."""

    outcome: int
    arm: int
    control: int | None = 0
    treated: bool = False  # among those who received `arm`
    also_supported: tuple[int, ...] = ()

    @property
    def arms(self) -> list[int]:
        return [self.arm] if self.control is None else [self.arm, self.control]

    @property
    def needs_support(self) -> list[int]:
        return [*self.arms[int(self.treated) :], *self.also_supported]

    def of(self, by_arm: Array) -> Array:
        """The target's value from those of every arm (rows, arms)."""
        return by_arm[:, self.arm] - (0 if self.control is None else by_arm[:, self.control])


def potential_outcomes(mean: Array, effects: Array, propensity: Array) -> Array:
    """μ_k = m + τ_k - Σ_j e_j τ_j, (rows, arms), from effects whose first column is zero."""
    return (mean - (propensity * effects).sum(axis=1))[:, None] + effects


@dataclass(frozen=True)
class Scores:
    """Predictions for the rows of a sample, none of which saw the row that it is for."""

    sample: Sample
    propensity: Array  # (rows, arms)
    support: Array  # (rows, arms)
    mean: Array  # (rows, outcomes)
    effects: Array  # (rows, outcomes, arms), zero for the control

    def fitted(self, outcome: int) -> Array:
        return potential_outcomes(self.mean[:, outcome], self.effects[:, outcome], self.propensity)

    def residual(self, outcome: int) -> Array:
        own_arm = np.arange(len(self.sample)), self.sample.arm
        return self.sample.outcome[:, outcome] - self.fitted(outcome)[own_arm]

    @cached_property
    def inverse(self) -> Array:
        """1{D = k} / e_k, (rows, arms)."""
        return self.sample.indicators / self.propensity

    def by_arm(self, outcome: int) -> Array:
        """Γ_k = μ_k + 1{D = k} (Y - μ_k) / e_k, (rows, arms)."""
        return self.fitted(outcome) + self.inverse * self.residual(outcome)[:, None]

    def of(self, target: Target) -> Array:
        return target.of(self.by_arm(target.outcome))

    def supported(self, target: Target) -> Array:
        return np.logical_and.reduce(self.support[:, target.needs_support], axis=1)

    def representer(self, target: Target) -> Array:
        """The inverse-propensity weight on each row's residual."""
        return target.of(self.inverse) * (self.propensity[:, target.arm] if target.treated else 1)

    def ratio(self, target: Target) -> tuple[Array, Array]:
        """Each row's share of a numerator and of a denominator, whose sums give the target."""
        weight = self.sample.weight * self.supported(target)
        counts = self.sample.arm == target.arm if target.treated else 1
        fitted = target.of(self.fitted(target.outcome))
        correction = self.representer(target) * self.residual(target.outcome)
        return weight * (counts * fitted + correction), weight * counts
