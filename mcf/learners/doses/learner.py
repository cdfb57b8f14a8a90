"""Learns each row's distribution of doses from three predictions: centre, spread and mass.

The centre comes from a full stack. The spread is the size of what that leaves. The mass is the
log odds of having the lowest dose, if many do; the other two then describe the rest of the rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from mcf.checking import Expected, expect, expect_floats
from mcf.data import Array, Rows, standardise
from mcf.data.doses import Dose
from mcf.data.grouping import Grouping
from mcf.learners.additive.learners import AdditiveLogit, AdditiveScores
from mcf.learners.classes import ClassProbabilities
from mcf.learners.doses.tilting import fit_tilt, tilted
from mcf.learners.learner import (
    Context,
    Interaction,
    Learner,
    Learnt,
    Lesson,
    Part,
    Query,
    Record,
)
from mcf.learners.moments import Moments, proper
from mcf.learners.stack import ESTIMATE, PARTS, Stack
from mcf.learners.subsets import learn_among
from mcf.state import State

MOST_SKEWNESS = 1.0  # a more skewed dose is predicted by its normal scores
FEWEST_BEYOND_MASS = 100  # with fewer rows beyond it, a mass is not modelled apart
MOST_TILT_ROWS = 12_000  # a limit on cost
FARTHEST = 3.0  # in standard deviations; no curved term follows a prediction further
LARGEST_SIZE = 4.0  # of a residual, in mean sizes
LEAST_SPREAD = 0.25  # of the mean spread
FAINT = 0.05  # a prediction that varies less is not scaled up to look clear
FEATURES = 7  # in `_features`
# The tilt's priors, as standard deviations. Normal noise needs only the free terms.
FREE = 30.0
CURVED = 0.1


@dataclass(frozen=True)
class DoseDistribution(Learner):
    """Its lesson's y is the rows' memberships of the knots."""

    dose: Dose
    means: Stack  # learns the centre

    def learn(self, lessons: list[Lesson], context: Context) -> list[Learnt]:
        return [self._learn(lesson.moments, context) for lesson in lessons]

    def _learn(self, moments: Moments, context: Context) -> Learnt:
        weight = moments.weight
        shares = np.average(moments.y, axis=0, weights=weight).clip(1 / len(weight))
        in_mass = moments.y[:, 0] == 1
        has_mass = self.dose.has_mass and int(np.sum(~in_mass)) >= FEWEST_BEYOND_MASS
        among = ~in_mass if has_mass else np.ones(len(weight), bool)
        position = _positions(self.dose.knots, shares, has_mass)

        target = moments.y @ position
        of_centre, centre = learn_among(self.means, Moments.of_mean(target, weight), among, context)
        size = np.abs(target - centre)
        size = (size / (size[among].mean() or 1)).clip(max=LARGEST_SIZE)
        by_size = Moments.of_mean(size - 1, weight)
        of_spread, spread = learn_among(Stack((AdditiveScores(),)), by_size, among, context)
        stacks = [of_centre, of_spread]
        predictions = [centre, spread]
        if has_mass:
            by_mass = replace(Moments.of_mean(in_mass.astype(float), weight), logistic=True)
            everyone = np.ones(len(weight), bool)
            of_mass, mass = learn_among(Stack((AdditiveLogit(),)), by_mass, everyone, context)
            stacks.append(of_mass)
            predictions.append(mass)

        scaling = np.array([centre.mean(), max(centre.std(), FAINT)])
        features = _features(predictions, scaling)
        few = slice(None, None, -(-len(weight) // MOST_TILT_ROWS))
        shapes = _shapes(position, self.dose, has_mass)
        table = fit_tilt(moments.y[few], weight[few], features[few], shapes, _precision())
        predictor = DoseProbabilities(stacks=stacks, scaling=scaling, table=table, shares=shares)
        distribution = proper(tilted(features, table), shares)
        return Learnt(predictor=predictor, out_of_sample=distribution[:, None], parts=(Part(),))


def _positions(knots: Array, shares: Array, has_mass: bool) -> Array:
    """(knots,): standardised doses or, if they are skewed, normal scores. A mass is at zero."""
    start = int(has_mass)
    shares = shares[start:] / shares[start:].sum()
    values = _standardised(knots[start:], shares)
    if abs(shares @ values**3) > MOST_SKEWNESS:
        values = _standardised(ndtri(shares.cumsum() - shares / 2), shares)
    return np.append(np.zeros(start), values)


def _standardised(values: Array, weight: Array) -> Array:
    centre, scale = standardise(values, weight)
    return (values - centre) / scale


def _hermite(values: Array) -> list[Array]:
    """Polynomials of the degrees 2 to 4, which have a variance of one for normal values."""
    u = values.clip(-FARTHEST, FARTHEST)
    return [(u**2 - 1) / 2**0.5, (u**3 - 3 * u) / 6**0.5, (u**4 - 6 * u**2 + 3) / 24**0.5]


def _features(predictions: list[Array], scaling: Array) -> Array:
    """(rows, FEATURES). Normal noise has the log density (z × centre - z² / 2) × precision."""
    centre, spread, *mass = predictions
    u = (centre - scaling[0]) / scaling[1]
    precision = 1 / np.maximum(1 + spread, LEAST_SPREAD) ** 2 - 1
    square, cube, _ = _hermite(u)
    odds = mass[0] if mass else np.zeros(len(u))
    return np.column_stack([np.ones(len(u)), u, precision, u * precision, odds, square, cube])


def _shapes(position: Array, dose: Dose, has_mass: bool) -> Array:
    """(6, knots). With the dose itself among them, expected doses are calibrated."""
    is_mass = has_mass * (np.arange(len(position)) == 0)
    _, cube, fourth = _hermite(position)
    amount = (dose.knots - dose.middle) / dose.unit
    return np.array([position, position**2, is_mass, amount, cube, fourth])


def _precision() -> Array:
    """(FEATURES - 1, shapes)"""
    spread = np.full((FEATURES - 1, 6), CURVED)
    spread[0, 0] = spread[2, 0] = FREE  # the centre moves the position,
    spread[1, :2] = FREE  # the precision narrows it,
    spread[:4, 2] = FREE  # and each changes the odds of the mass
    spread[4, 2] = FREE
    spread[0, 1:] = np.maximum(spread[0, 1:], 10 * CURVED)
    return 1 / spread**2


@dataclass(frozen=True, kw_only=True)
class DoseProbabilities(ClassProbabilities, kind="dose_probabilities"):
    """Its classes are the knots. Its stacks are of the centre, the spread and perhaps the mass."""

    scaling: Array  # (2,) the centre's mean and standard deviation
    table: Array  # (FEATURES, knots)

    def predict(self, query: Query) -> Array:
        readings = (stack.read(query.rows, query.fold) for stack in self.stacks)
        features = _features([each.prediction[:, ESTIMATE, 0] for each in readings], self.scaling)
        return proper(tilted(features, self.table), self.shares)[None, :, None]

    def groupings(self) -> list[Grouping]:
        return self.stacks[0].groupings()

    def interactions(self, rows: Rows) -> list[Interaction]:
        return self.stacks[0].interactions(rows)

    def records(self) -> list[list[Record]]:
        return self.stacks[0].records()

    def check(self, expected: Expected) -> None:
        expect(len(self.stacks) in (2, 3) and expected.parts == 1, "a centre and a spread")
        expect_floats(self.scaling, 2)
        expect_floats(self.table, FEATURES, expected.terms)
        expect_floats(self.shares, expected.terms)
        expect(self.scaling[1] > 0 and (self.shares > 0).all(), "a scale, and rows at each knot")
        for stack in self.stacks:
            stack.check(replace(expected, terms=1, parts=len(PARTS)))

    def state(self) -> State:
        return {
            "stacks": self.stacks,
            "scaling": self.scaling,
            "table": self.table,
            "shares": self.shares,
        }
