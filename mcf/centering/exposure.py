"""How what a row was assigned enters the equations: as a column for each arm, or as one dose."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from mcf.data import Array, Sample
from mcf.data.doses import Dose
from mcf.data.grouping import Cells
from mcf.learners.moments import proper

MOST_ROUNDS = 200  # of proportional fitting
TOLERANCE = 1e-5
MOST_TILTS = 30
LARGEST_TILT = 4.0  # in one step; a cell whose doses are all the lowest has no finite tilt


@dataclass(frozen=True)
class Exposure(ABC):
    """A sample's assignments. Its propensities are the probabilities of arms, or of knots."""

    sample: Sample

    @property
    @abstractmethod
    def assigned(self) -> Array:
        """(rows, terms): D."""

    @abstractmethod
    def expected(self, propensity: Array) -> Array:
        """(rows, terms): E[D | x]."""

    @abstractmethod
    def given_cells(self, propensity: Array, groupings: list[Cells]) -> Array:
        """The propensities under which `centred` adds up to zero in every cell."""

    def centred(self, propensity: Array) -> Array:
        """(rows, terms): W̃ = D - E[D | x]."""
        return self.assigned - self.expected(propensity)

    def prognosis_terms(self, propensity: Array) -> Array:
        """(rows, 1 + 2 terms): the w of a `Prognosis`."""
        return np.column_stack([np.ones(len(self.sample)), self.assigned, self.centred(propensity)])


class ArmExposure(Exposure):
    """An indicator for each arm but the control."""

    @property
    def assigned(self) -> Array:
        return self.sample.indicators[:, 1:]

    def expected(self, propensity: Array) -> Array:
        return propensity[:, 1:]

    def given_cells(self, propensity: Array, groupings: list[Cells]) -> Array:
        """By proportional fitting, until they add up to each cell's weight in each arm.

        Given the counts, a cell's rows compete for its places. As in a conditional logit, that
        sharpens the differences among n rows' log odds, by about n / (n - 1).
        """
        sample = self.sample
        smallest = max(groupings, key=lambda cells: len(cells.sizes))
        sizes = smallest.sizes[smallest.cell]
        logs = np.log(propensity).T
        means = np.array([smallest.total(arm)[smallest.cell] for arm in logs]) / sizes
        conditional = np.exp(means + (logs - means) * sizes / np.maximum(sizes - 1, 1))

        observed = [
            [cells.total(sample.weight * arm) for arm in sample.indicators.T] for cells in groupings
        ]
        for _ in range(MOST_ROUNDS):
            before = conditional.copy()
            for cells, counts in zip(groupings, observed, strict=True):
                for arm, count in zip(conditional, counts, strict=True):
                    arm *= (count / cells.total(sample.weight * arm).clip(1e-300))[cells.cell]
                conditional /= conditional.sum(axis=0)
            if np.abs(conditional - before).max() < TOLERANCE:
                break
        return proper(conditional.T, sample.shares)


@dataclass(frozen=True)
class DoseExposure(Exposure):
    """The dose, in units that make it vary as much as an arm's indicator does."""

    dose: Dose
    doses: Array  # (rows,)

    @property
    def assigned(self) -> Array:
        return self.dose.scaled(self.doses)[:, None]

    def expected(self, propensity: Array) -> Array:
        return self.dose.scaled(self.dose.mean(propensity))[:, None]

    def given_cells(self, propensity: Array, groupings: list[Cells]) -> Array:
        """Each cell's distributions are tilted by exp(λ × dose), with λ by Newton's method."""
        weight = self.sample.weight
        knots = self.dose.scaled(self.dose.knots)
        conditional = propensity
        for _ in range(MOST_TILTS):
            largest = 0.0
            for cells in groupings:
                excess = cells.total(weight * self.centred(conditional)[:, 0])
                variance = self.dose.variance(conditional) / self.dose.unit**2
                tilt = excess / cells.total(weight * variance).clip(1e-300)
                tilt = tilt.clip(-LARGEST_TILT / np.ptp(knots), LARGEST_TILT / np.ptp(knots))
                conditional = conditional * np.exp(np.outer(tilt, knots))[cells.cell]
                conditional /= conditional.sum(axis=1, keepdims=True)
                largest = max(largest, np.abs(tilt).max())
            if largest < TOLERANCE:
                break
        return conditional
