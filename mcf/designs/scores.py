"""Doubly robust scores: a number for each training row, whose means are the aggregate effects."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from mcf.checking import ANY, Expected, expect, expect_floats
from mcf.data import Array, Sample
from mcf.learners import Moments
from mcf.state import Saved, State

Among = Literal["all", "controls", "overlap"]


class Target(NamedTuple):
    """An arm's mean response less a control's; without a control, the arm's mean response."""

    outcome: int  # its position among the design's responses
    arm: int
    control: int | None = 0
    treated: bool = False  # among those who received `arm`
    also_supported: tuple[int, ...] = ()  # further arms in which a row needs support to count
    population: Among = "all"

    @property
    def arms(self) -> list[int]:
        return [self.arm] if self.control is None else [self.arm, self.control]

    @property
    def recipients(self) -> int | None:
        """The arm whose rows it is for, if it is not for all."""
        if self.treated:
            return self.arm
        return self.control if self.population == "controls" else None

    @property
    def needs_support(self) -> list[int]:
        """Those who received an arm need no counterparts in it, and overlap weights need none."""
        if self.population == "overlap":
            return []
        return [*(arm for arm in self.arms if arm != self.recipients), *self.also_supported]

    def density(self, propensity: Array) -> Array:
        """(rows,): of its population at each row's features, relative to that of all rows."""
        if self.population == "overlap":
            return 1 / (1 / propensity[:, self.arms]).sum(axis=1)
        if self.recipients is None:
            return np.ones(len(propensity))
        return propensity[:, self.recipients]

    def of(self, by_arm: Array) -> Array:
        """The target's value from those of every arm (rows, arms)."""
        if self.control is None:
            return by_arm[:, self.arm]
        return by_arm[:, self.arm] - by_arm[:, self.control]


class RowScores(NamedTuple):
    """One target's scores. Over any rows, its estimate is Σ numerator / Σ denominator."""

    numerator: Array  # (rows,)
    denominator: Array
    leverage: Array  # the weight that a row's noise has in the numerator
    residual: Array  # that noise


def potential_outcomes(mean: Array, effects: Array, propensity: Array) -> Array:
    """μ_k = m + τ_k - Σ_j e_j τ_j, (rows, arms), from effects whose first column is zero."""
    control = mean - (propensity * effects).sum(axis=1)
    return control[:, None] + effects


@dataclass(frozen=True, kw_only=True)
class Scores(Saved, kind="scores"):
    """Augmented inverse-propensity weighting (AIPW).

    No prediction saw the row that it is for, except through the means of an absorbed group.
    """

    sample: Sample
    labels: list[Any]  # of the arms
    response: Array  # (rows, responses) Y
    mean: Array  # (rows, responses) m(x) = E[Y | x]
    effects: Array  # (rows, responses, arms) τ_k(x), zero for the control
    propensity: Array  # (rows, arms) e_k(x)
    floors: Array  # (arms,) the least propensity that counts as support
    remainder: Array  # (rows, responses) a noisy but unbiased estimate of the error in m(x)
    further: dict[str, list[Array]] = field(default_factory=dict)  # the design's other nuisances
    of_events: list[int] = field(default_factory=list)  # the responses that stand for 0 or 1

    @cached_property
    def support(self) -> Array:
        """(rows, arms): whether a row has counterparts in each arm."""
        return self.propensity >= self.floors

    @cached_property
    def inverse(self) -> Array:
        """(rows, arms): 1{D = k} / e_k."""
        return self.sample.indicators / self.propensity

    @property
    def chances(self) -> Array:
        """(rows, arms): the probability of each value of the sample's `arm`."""
        return self.propensity

    @property
    def presence(self) -> Array:
        """(rows, arms): how much a row tells of each arm. Among like rows, its mean is one."""
        return self.inverse

    @property
    def unit(self) -> float:
        """How much of the treatment one step in `centred_terms` stands for."""
        return 1.0

    @property
    def centred_terms(self) -> Array:
        """(rows, arms - 1): W̃."""
        return self.sample.centred_arms(self.propensity)

    def expected_square(self, target: Target) -> Array:
        """(rows,): that of the `representer` given x, with which a score's variance grows."""
        return (1 / self.propensity[:, target.arms]).sum(axis=1)

    def of_responses(self, responses: list[int]) -> Self:
        """The scores of these responses alone."""
        return replace(
            self,
            response=self.response[:, responses],
            mean=self.mean[:, responses],
            effects=self.effects[:, responses],
            remainder=self.remainder[:, responses],
            of_events=[new for new, old in enumerate(responses) if old in self.of_events],
        )

    def as_counted(self, outcome: int) -> Array:
        """(rows,): the response; rounded if it stands for events, so that rare ones show as such."""
        response = self.response[:, outcome]
        return np.rint(response) if outcome in self.of_events else response

    def supported(self, target: Target) -> Array:
        """(rows,): whether each row counts for the target."""
        return np.logical_and.reduce(self.support[:, target.needs_support], axis=1)

    def fitted(self, outcome: int) -> Array:
        """(rows, arms): μ_k(x), the expected response in each arm."""
        mean = self.mean[:, outcome] + self.remainder[:, outcome]
        return potential_outcomes(mean, self.effects[:, outcome], self.propensity)

    def residual(self, outcome: int) -> Array:
        """(rows,): Y - μ_D(x)."""
        return self._residual(outcome, self.fitted(outcome))

    def _residual(self, outcome: int, fitted: Array) -> Array:
        return self.response[:, outcome] - fitted[np.arange(len(fitted)), self.sample.arm]

    def by_arm(self, outcome: int) -> Array:
        """(rows, arms): the AIPW score Γ_k = μ_k + 1{D = k} (Y - μ_k) / e_k."""
        fitted = self.fitted(outcome)
        return fitted + self.inverse * self._residual(outcome, fitted)[:, None]

    def of(self, target: Target) -> Array:
        """(rows,): Γ_arm - Γ_control, whose mean given x is the effect at x."""
        return target.of(self.by_arm(target.outcome))

    def representer(self, target: Target) -> Array:
        """(rows,): the Riesz representer, which is the inverse-propensity weight on a residual.

        Among those in arm a, every row counts by e_a(x), their density relative to all rows'.
        """
        return target.of(self.inverse) * target.density(self.propensity)

    def membership(self, target: Target) -> Array:
        """(rows,): how far each row is in the target's population. Its mean is the `density`.

        For overlap weights h(e), it is h + h'(e) (D - e), which is (D - e)² for two arms.
        """
        if target.population == "overlap":
            return self.representer(target) ** 2
        if target.recipients is None:
            return np.ones(len(self.sample))
        return self.sample.arm == target.recipients

    def correction(self, target: Target) -> Array:
        """(rows,): what the remainder adds to the scores of the target, among all rows."""
        return -target.of(self.inverse) * self.remainder[:, target.outcome]

    def rows(self, target: Target) -> RowScores:
        """What each row adds to the target: its predicted effect, and its weighted residual."""
        weight = self.sample.weight * self.supported(target)
        denominator = weight * self.membership(target)
        leverage = weight * self.representer(target)
        fitted = self.fitted(target.outcome)
        residual = self._residual(target.outcome, fitted)
        return RowScores(
            numerator=denominator * target.of(fitted) + leverage * residual,
            denominator=denominator,
            leverage=leverage,
            residual=residual,
        )

    def moments(self, outcome: int) -> Moments:
        """The plain equation of a response's effects: Y - m(X) = W̃'τ(X) + noise."""
        return Moments(
            y=self.response[:, outcome] - self.mean[:, outcome],
            w=self.centred_terms,
            weight=self.sample.weight,
        )

    def check(self, expected: Expected) -> None:
        """The `terms` that are expected are the responses."""
        self.sample.check(expected)
        rows = len(self.sample)
        expect(len(self.labels) == expected.arms, "a label for each arm")
        expect_floats(self.response, rows, expected.terms)
        expect_floats(self.mean, rows, expected.terms)
        expect_floats(self.effects, rows, expected.terms, expected.arms)
        expect_floats(self.propensity, rows, expected.classes or expected.arms)
        for functions in self.further.values():
            for values in functions:
                expect_floats(values, rows, ANY)
        expect((self.propensity > 0) & (self.propensity <= 1), "probabilities")
        expect_floats(self.remainder, rows, expected.terms)
        expect_floats(self.floors, expected.arms)

    def state(self) -> State:
        return {
            "sample": self.sample,
            "labels": self.labels,
            "response": self.response,
            "mean": self.mean,
            "effects": self.effects,
            "propensity": self.propensity,
            "floors": self.floors,
            "remainder": self.remainder,
            "further": self.further,
            "of_events": self.of_events,
        }
