"""An amount that was assigned, whose effect is the slope of the best line through a row's curve.

    Y - m(X) = (D - e(X)) τ(X) + noise,   e(x) = E[D | x],   τ(x) = Cov(Y, D | x) / Var(D | x).

That is the equation of two arms. So a slope takes the place of arm 1's effect against arm 0, and
the upper and lower half of the doses stand for the arms where rows are dealt out or counted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from mcf.centering import OUTCOME, PROPENSITY, Nuisance, Predicted, efficient
from mcf.centering.exposure import DoseExposure
from mcf.centering.support import DEFAULT_FLOOR
from mcf.checking import Expected, expect, expect_floats
from mcf.config import Config
from mcf.data import Array, Sample
from mcf.data.arms import Arms
from mcf.data.doses import Dose, expectation
from mcf.designs.design import Design, Equation, Equations, mixed
from mcf.designs.scores import Scores, Target
from mcf.learners import Learners, Moments, Prognosis, Stack, with_control
from mcf.learners.doses import DoseDistribution
from mcf.parallel import spread
from mcf.state import State

DOSE = "dose"  # the sample's column that holds the amount
SLOPE = Target(outcome=0, arm=1)


def halves_of(name: Any) -> Arms:
    return Arms(name=name, labels=["lower half", "upper half"], shown=[0, 1])


def one_more(name: Any) -> Arms:
    """The labels of a slope, as in "hours + 1" against "hours"."""
    return Arms(name=name, labels=[str(name), f"{name} + 1"], shown=[0, 1])


def variance_support(dose: Dose, distribution: Array, floors: Array) -> Array:
    """(rows, 2): a row has a slope if the doses of rows like it vary enough."""
    return dose.variance(distribution)[:, None] >= floors


@dataclass(frozen=True, kw_only=True)
class SlopeScores(Scores, kind="slope_scores"):
    """Γ = τ + (D - e) (Y - m - τ (D - e)) / Var(D | x). The propensities are the knots'."""

    dose: Dose

    @cached_property
    def centred(self) -> Array:
        """(rows,): D - e(X)."""
        return self.sample.columns[DOSE] - self.dose.mean(self.propensity)

    @cached_property
    def variance(self) -> Array:
        """(rows,): Var(D | x), scaled so that (D - e)² over it has a mean of one."""
        modelled = self.dose.variance(self.propensity)
        floored = np.maximum(modelled, max(self.floors[0], 1e-3 * modelled.mean()))
        weight = self.sample.weight * self.support[:, 0]
        return floored * (weight @ (self.centred**2 / floored) / (weight.sum() or 1) or 1)

    @cached_property
    def support(self) -> Array:
        return variance_support(self.dose, self.propensity, self.floors)

    @cached_property
    def inverse(self) -> Array:
        """(rows, 2): rows below their expected dose are set against those above it."""
        return np.column_stack([-self.centred, self.centred]).clip(0) / self.variance[:, None]

    @cached_property
    def chances(self) -> Array:
        # The rows that belong to the middle knot lie in both halves.
        memberships = self.dose.memberships(self.sample.columns[DOSE])
        by_knot = self.sample.arm @ memberships / memberships.sum(axis=0).clip(1e-300)
        upper = expectation(self.propensity, by_knot)
        return np.column_stack([1 - upper, upper])

    @property
    def side(self) -> Array:
        return (self.centred > 0).astype(int)

    @property
    def presence(self) -> Array:
        return np.tile((self.centred**2 / self.variance)[:, None], 2)

    @property
    def unit(self) -> float:
        return self.dose.unit

    @property
    def centred_terms(self) -> Array:
        return self.centred[:, None] / self.unit

    def expected_square(self, target: Target) -> Array:
        return 1 / self.variance

    def fitted(self, outcome: int) -> Array:
        """(rows, 2): the line at the expected dose, and one unit above it."""
        mean = self.mean[:, outcome] + self.remainder[:, outcome]
        return mean[:, None] + self.effects[:, outcome]

    def _residual(self, outcome: int, fitted: Array) -> Array:
        line = fitted[:, 0] + self.effects[:, outcome, 1] * self.centred
        return self.response[:, outcome] - line

    def check(self, expected: Expected) -> None:
        super().check(expected)
        self.dose.check(expected)
        expect(len(self.dose.knots) == expected.classes, "a probability for each knot")
        expect_floats(self.sample.columns[DOSE], len(self.sample))

    def state(self) -> State:
        return super().state() | {"dose": self.dose}


@dataclass(frozen=True, kw_only=True)
class SlopeDesign(Design):
    """What doses and instruments with many values share."""

    dose: Dose

    @property
    def classes_assigned(self) -> int:
        return len(self.dose.knots)

    def exposure(self, sample: Sample) -> DoseExposure:
        return DoseExposure(sample, self.dose, sample.columns[DOSE])

    def shape(self, response: int) -> Array:
        """(knots,): a first estimate of the curve that all rows share, which is taken out."""
        return np.zeros(len(self.dose.knots))

    def nuisances(self, sample: Sample, learners: Learners) -> list[Nuisance]:
        of_doses = Stack((DoseDistribution(self.dose, learners.means),))
        knots = Moments.of_mean(self.dose.memberships(sample.columns[DOSE]), sample.weight)
        return [
            Nuisance(PROPENSITY, of_doses, lambda predicted: [knots]),
            Nuisance(OUTCOME, learners.outcomes, partial(self._prognoses, sample)),
        ]

    def _prognoses(self, sample: Sample, predicted: Predicted) -> Iterator[Moments]:
        w = self.exposure(sample).prognosis_terms(predicted[PROPENSITY][0])
        for y in self.prognosis_targets(sample, predicted).T:
            yield Moments(y=y, w=w, weight=sample.weight)

    def prognosis_targets(self, sample: Sample, predicted: Predicted) -> Array:
        doses = sample.columns[DOSE]
        shapes = [self.dose.interpolate(self.shape(j), doses) for j in range(len(self.responses))]
        return self.response(sample, predicted) - np.column_stack(shapes)

    def mean(self, prognosis: Prognosis, propensity: Array, response: int) -> Array:
        line = prognosis.constant[:, 0] * self.dose.scaled(self.dose.mean(propensity))
        return prognosis.level + line + expectation(propensity, self.shape(response))

    def shape_slope(self, distribution: Array, response: int) -> Array:
        """(rows,): β(x), the slope of the best line through the shape at each row's doses."""
        covariance = self.dose.covariance(distribution, self.shape(response))
        return covariance / (self.dose.variance(distribution) + 1e-9 * self.dose.unit**2)

    def bend(self, sample: Sample, predicted: Predicted, response: int) -> Array:
        """(rows,): the shape at each row's dose, less that best line. It is no part of a slope."""
        (distribution,) = predicted[PROPENSITY]
        doses = sample.columns[DOSE]
        shape = self.shape(response)
        line = self.shape_slope(distribution, response) * (doses - self.dose.mean(distribution))
        return self.dose.interpolate(shape, doses) - expectation(distribution, shape) - line

    def first_slopes(self, predicted: Predicted, response: int) -> Array:
        """(rows,): the nuisances' guess."""
        beyond_shape = Prognosis.of(predicted[OUTCOME][response]).effects[:, 0] / self.dose.unit
        return beyond_shape + self.shape_slope(predicted[PROPENSITY][0], response)

    def moments(
        self, sample: Sample, predicted: Predicted, features: Array, config: Config
    ) -> Equations:
        narrow = sample.with_features(features)
        (distribution,) = predicted[PROPENSITY]
        w = self.exposure(sample).centred(distribution)
        weight = sample.weight
        if sample.modifiers < len(sample.grid):  # else rows with varied doses would count more
            variance = self.dose.variance(distribution)
            weight = weight / np.maximum(variance, DEFAULT_FLOOR * variance.mean())

        response = self.response(sample, predicted)
        centred = self.centred(response, predicted, weight, config)

        def equation(weights: Array) -> Equation:
            y = mixed(weights, lambda j: centred[:, j] - self.bend(sample, predicted, j))
            slopes = self.dose.unit * mixed(weights, partial(self.first_slopes, predicted))
            outcome = mixed(weights, lambda j: response[:, j])
            plain = Moments(y=y, w=w, weight=weight)
            return Equation(
                moments=efficient(plain, slopes[:, None], outcome, narrow),
                outcome=None,
                level=mixed(weights, lambda j: predicted[OUTCOME][j][:, 0]),
                effects=slopes[:, None],
            )

        mixing = self.mixing(sample, predicted)
        above = (w[:, 0] > 0).astype(int)
        return Equations(
            mixing=mixing, each=spread(equation, list(mixing)), arm=above, unit=self.dose.unit
        )

    def scores(
        self, sample: Sample, predicted: Predicted, effects: Array | None, config: Config
    ) -> SlopeScores:
        (distribution,) = predicted[PROPENSITY]
        if effects is None:
            guesses = [self.first_slopes(predicted, j) for j in range(len(self.responses))]
            effects = with_control(np.column_stack(guesses)[:, :, None])
        variance = np.average(self.dose.variance(distribution), weights=sample.weight)
        return SlopeScores(
            sample=sample,
            labels=self.arms.labels,
            response=self.response(sample, predicted),
            mean=self.mean_responses(predicted),
            effects=effects,
            propensity=distribution,
            floors=np.full(2, 0.0 if config.cs_type == "off" else DEFAULT_FLOOR * variance),
            remainder=np.zeros(effects.shape[:2]),
            further=self.further(predicted),
            dose=self.dose,
        )

    def centering_columns(self, scores: Scores) -> dict[str, Array]:
        name = self.dose.name
        return {
            f"{name}_predicted": self.dose.mean(scores.propensity),
            f"{name}_variance": self.dose.variance(scores.propensity),
        }

    @property
    def has_bounds(self) -> bool:
        """An effect for each unit may exceed the outcome's range."""
        return False

    def support(self, propensity: Array, floors: Array) -> Array:
        return variance_support(self.dose, propensity, floors)

    def check(self, expected: Expected) -> None:
        super().check(expected)
        self.dose.check(expected)

    def state(self) -> State:
        return super().state() | {"dose": self.dose}


def refuse_keywords_of_arms(config: Config, subject: str) -> None:
    """Refuse what only describes arms. `subject` names the amount."""
    given = {
        "var_propensity_name": bool(config.var_propensity_name),
        "lc_propensity_estimator": config.lc_propensity_estimator is not None,
        "cs_min_p": config.cs_min_p is not None,
        "cs_type='min_max'": config.cs_type == "min_max",
    }
    for keyword in (keyword for keyword, is_given in given.items() if is_given):
        raise ValueError(
            f"{keyword} has no meaning for {subject}, which has no arms. Leave it out."
        )
