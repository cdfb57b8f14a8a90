"""A treatment that is an amount, and the knots on which its distribution and its curve are held.

A dose between two knots belongs to both, each by its nearness: 12 between 10 and 20 is 0.8 of the
first and 0.2 of the second. These memberships have the dose itself as their mean. So a probability
for each knot describes any distribution, be it skewed, of counts, or with a mass at zero.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.checking import ANY, Expected, expect, expect_floats
from mcf.data.columns import number_columns, time_kind
from mcf.data.grid import Array
from mcf.disclosure import FEWEST_ROWS, rounded_outwards, shareable_cuts
from mcf.state import Saved, State
from mcf.tables import number

FEWEST_DOSES = 3  # with two values, a curve is one difference
MOST_VALUES = 45  # so few different doses are the knots themselves
QUANTILE_KNOTS = 25  # among more, so many knots are at quantiles ...
EVEN_KNOTS = 20  # ... and so many evenly spaced, which serves the tails
MASS_SHARE = 0.05  # a dose is a mass if this share of the rows has it
WIDE_GAP = 0.15  # a stretch without rows is a gap if it spans this share of the doses


def read_doses(frame: pd.DataFrame, name: Hashable) -> Array:
    """Return the doses (rows,). Gaps, text and times are errors."""
    if time_kind(frame[name]):
        raise ValueError(f"The dose {name!r} holds times. Convert it to numbers, such as days.")
    return number_columns(frame, [name], "dose")[:, 0]


def require_varied(doses: Array, name: Hashable) -> None:
    if (count := len(np.unique(doses))) < FEWEST_DOSES:
        raise ValueError(
            f"A dose needs {FEWEST_DOSES} values or more, but {name!r} has {count}. For two arms, "
            "leave out gen_d_type."
        )


def masses_of(doses: Array) -> Array:
    """Return the doses that many rows have, in rising order."""
    values, rows = np.unique(doses, return_counts=True)
    return values[rows >= MASS_SHARE * len(doses)]


@dataclass(frozen=True, kw_only=True)
class Dose(Saved, kind="dose"):
    """The range of a dose, and the numbers that scale it."""

    name: Hashable
    knots: Array  # rising; the outer two enclose every training row
    middle: float  # a higher dose is in the upper half; folds are stratified by the halves
    unit: float  # twice the standard deviation, in which it varies as much as two even arms
    has_mass: bool  # whether many rows have exactly the lowest dose
    gaps: Array = field(default_factory=lambda: np.zeros((0, 2)))  # wide stretches without rows

    @classmethod
    def learn(cls, doses: Array, name: Hashable) -> Self:
        require_varied(doses, name)
        ranked = np.sort(doses)
        has_mass = ranked[0] in masses_of(ranked)
        knots = _knots(ranked, has_mass)
        below = ranked.searchsorted(knots[:-1], side="right") / len(ranked)
        return cls(
            name=name,
            knots=knots,
            middle=float(knots[np.abs(below - 1 / 2).argmin()]),
            unit=float(2 * ranked.std()),
            has_mass=has_mass,
            gaps=_gaps(ranked),
        )

    def in_gap(self, doses: Array) -> Array:
        """(doses,): whether each lies where no row's does."""
        starts, ends = self.gaps.T
        return starts.searchsorted(doses, side="right") > ends.searchsorted(doses)

    def half(self, doses: Array) -> Array:
        """(rows,): 1 in the upper half, and 0 in the lower."""
        return (doses > self.middle).astype(int)

    def scaled(self, doses: Array) -> Array:
        """The doses as the learners see them."""
        return (doses - self.middle) / self.unit

    def memberships(self, doses: Array) -> Array:
        """(rows, knots): how far each dose belongs to each knot."""
        position = np.interp(doses, self.knots, np.arange(len(self.knots)))
        return (1 - np.abs(position[:, None] - np.arange(len(self.knots)))).clip(0)

    def interpolate(self, at_knots: Array, doses: Array) -> Array:
        """The values of a broken line at these doses."""
        return np.interp(doses, self.knots, at_knots)

    def mean(self, distribution: Array) -> Array:
        """(rows,): the expected dose, from the knots' probabilities (rows, knots)."""
        return expectation(distribution, self.knots)

    def variance(self, distribution: Array) -> Array:
        """(rows,): the dose's variance."""
        return self.covariance(distribution, self.knots)

    def covariance(self, distribution: Array, at_knots: Array) -> Array:
        """(rows,): that of the dose with a function of it."""
        deviation = self.knots - self.middle
        shifted = at_knots - self.interpolate(at_knots, np.array(self.middle))
        product = expectation(distribution, deviation) * expectation(distribution, shifted)
        return expectation(distribution, deviation * shifted) - product

    def checked(self, doses: Any) -> Array:
        """The caller's doses as an array, if all are numbers within the range."""
        given = np.atleast_1d(np.asarray(doses, object))
        if given.ndim > 1 or not len(given) or not all(isinstance(d, Real) for d in given):
            raise ValueError(f"Doses of {self.name!r} are numbers, not {doses!r}.")
        values = given.astype(float)
        outside = ~((values >= self.knots[0]) & (values <= self.knots[-1]))
        if outside.any():
            raise ValueError(
                f"The dose {values[outside][0]:g} lies outside the range of {self.name!r}, which "
                f"is {number(self.knots[0])} to {number(self.knots[-1])}."
            )
        return values

    def check(self, expected: Expected) -> None:
        expect_floats(self.knots, ANY)
        expect_floats(self.gaps, ANY, 2)
        expect(len(self.knots) >= FEWEST_DOSES and (np.diff(self.knots) > 0).all(), "rising knots")
        expect(np.isfinite(self.middle) and 0 < self.unit < np.inf, "a middle and a unit")

    def state(self) -> State:
        return {
            "name": self.name,
            "knots": self.knots,
            "middle": self.middle,
            "unit": self.unit,
            "has_mass": self.has_mass,
            "gaps": self.gaps,
        }


def expectation(distribution: Array, at_knots: Array) -> Array:
    """(rows,): a function's mean. Unlike BLAS, this rounds a row alike among any other rows."""
    return np.einsum("ij,j->i", distribution, at_knots)


def _knots(ranked: Array, has_mass: bool) -> Array:
    """A knot is a round number, or a value that enough rows share, so it is no one's own dose."""
    values, rows = np.unique(ranked, return_counts=True)
    is_shared = rows >= FEWEST_ROWS
    low, high = rounded_outwards(values[0], values[-1])
    margin = (high - low) / EVEN_KNOTS  # for a rare end that is round already
    low = values[0] if is_shared[0] or has_mass else low - margin * (low >= values[0])
    high = values[-1] if is_shared[-1] else high + margin * (high <= values[-1])
    if len(values) <= MOST_VALUES and is_shared.any():
        inner = values[is_shared]
    else:
        masses = np.flatnonzero(is_shared & np.isin(values, masses_of(ranked))).tolist()
        spread = ranked[~np.isin(ranked, values[masses])]
        at_quantiles = np.quantile(spread, np.arange(1, QUANTILE_KNOTS) / QUANTILE_KNOTS)
        even = np.linspace(low, high, EVEN_KNOTS)
        inner = shareable_cuts(spread, np.union1d(at_quantiles, even))
        for mass in masses:
            inner = np.append(inner, _around(values, mass))
    if has_mass:
        inner = np.append(inner, _around(values, 0))
    knots = np.union1d(inner, [low, high])
    return knots if len(knots) >= FEWEST_DOSES else np.linspace(low, high, FEWEST_DOSES)


def _around(values: Array, mass: int) -> Array:
    """Knots at a value and just short of its neighbours, which keep its many rows to themselves."""
    steps = values[max(mass - 1, 0) : mass + 2] - values[mass]
    powers = 2.0 ** np.floor(np.log2(np.abs(steps[steps != 0])))
    return values[mass] + np.append(0, np.sign(steps[steps != 0]) * powers)


def _gaps(ranked: Array) -> Array:
    """(any, 2): the ends of wide stretches without rows, rounded inwards."""
    low, high = np.quantile(ranked, [0.01, 0.99], method="nearest")
    wide = np.flatnonzero(np.diff(ranked) > WIDE_GAP * ((high - low) or np.ptp(ranked)))
    ends = np.column_stack([ranked[wide], ranked[wide + 1]])
    step = 2.0 ** np.floor(np.log2(np.diff(ends) / 8))
    return step * (np.round(ends / step) + np.array([1, -1]))
