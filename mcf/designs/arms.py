"""Two or more arms, which are as good as random given the features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from mcf.centering import (
    OUTCOME,
    PROPENSITY,
    Nuisance,
    Predicted,
    average_over_adjusters,
    beyond_tails,
    precision,
    support_floors,
)
from mcf.config import Config
from mcf.data import Array, Sample, standardise
from mcf.data.arms import Arms
from mcf.data.outcomes import learn_outcomes, read_outcomes
from mcf.data.schema import Observed
from mcf.designs.design import Design, Equation, Equations, Question, mixed
from mcf.designs.scores import Scores
from mcf.learners import Learners, Moments, Prognosis, Stack, with_control
from mcf.learners.own import KnownPropensities
from mcf.state import State


@dataclass(frozen=True, kw_only=True)
class ArmsDesign(Design, kind="arms_design"):
    """Robinson's partialling out: Y - m(X) = Σ_k (1{D = k} - e_k(X)) τ_k(X) + noise."""

    @classmethod
    def learn(cls, frame: pd.DataFrame, config: Config) -> Self:
        arms = Arms.learn(frame[config.var_d_name], config.gen_control, "treatment")
        outcomes, classes = learn_outcomes(frame, config.var_y_name)
        return cls(arms=arms, outcomes=outcomes, classes=classes)

    def read(self, frame: pd.DataFrame) -> Observed:
        return Observed(
            arm=self.arms.read(frame[self.arms.name]),
            outcome=read_outcomes(frame, self.outcomes, self.classes),
        )

    def response(self, sample: Sample, predicted: Predicted) -> Array:
        """(rows, responses): the Y of the equation, given any nuisances that it needs."""
        return sample.outcome

    def mixing(self, sample: Sample, predicted: Predicted) -> Array:
        """(equations, responses): the weight of each response in each equation's outcome."""
        return np.eye(len(self.responses))

    def nuisances(self, sample: Sample, learners: Learners) -> list[Nuisance]:
        known = sample.known_propensity is not None
        of_arms = Stack((KnownPropensities(),)) if known else learners.probabilities
        arms = Moments.of_mean(sample.indicators, sample.weight)
        return [
            Nuisance(PROPENSITY, of_arms, lambda predicted: [arms]),
            Nuisance(OUTCOME, learners.outcomes, partial(self._prognoses, sample)),
        ]

    def _prognoses(self, sample: Sample, predicted: Predicted) -> Iterator[Moments]:
        """The equation of each response's `Prognosis`."""
        (propensity,) = predicted[PROPENSITY]
        w = prognosis_terms(sample, propensity)
        for y in self.response(sample, predicted).T:
            yield Moments(y=y, w=w, weight=sample.weight)

    def moments(
        self, sample: Sample, predicted: Predicted, features: Array, config: Config
    ) -> Equations:
        narrow = sample.with_features(features)
        weight = sample.weight
        (propensity,) = predicted[PROPENSITY]
        if sample.modifiers < len(sample.grid):
            ratio, propensity = average_over_adjusters(narrow, propensity)
            weight = weight * ratio
        centred_arms = sample.centred_arms(propensity)

        response = self.response(sample, predicted)
        if config.lc_yes:
            centred = response - mean_responses(predicted)
        else:
            centred = response - [standardise(y, weight)[0] for y in response.T]

        def equation(weights: Array) -> Equation:
            y = mixed(weights, lambda j: centred[:, j])
            prognosis = Prognosis.of(mixed(weights, lambda j: predicted[OUTCOME][j]))
            residual = y - (centred_arms * prognosis.effects).sum(axis=1)
            outcome = mixed(weights, lambda j: response[:, j])
            inverse_variance = precision(narrow, residual)
            if np.mean(outcome == np.median(outcome)) < 1 / 2:
                y = y - beyond_tails(residual, inverse_variance)
            efficient = weight * inverse_variance
            moments = Moments(y=y, w=centred_arms, weight=efficient / efficient.mean())
            return Equation(
                moments=moments,
                outcome=outcome,
                level=prognosis.level,
                effects=prognosis.effects,
            )

        mixing = self.mixing(sample, predicted)
        return Equations(mixing=mixing, each=map(equation, mixing))

    def scores(
        self, sample: Sample, predicted: Predicted, effects: Array | None, config: Config
    ) -> Scores:
        (propensity,) = predicted[PROPENSITY]
        if effects is None:
            guesses = [Prognosis.of(each).effects for each in predicted[OUTCOME]]
            effects = with_control(np.stack(guesses, axis=1))
        return Scores(
            sample=sample,
            labels=self.arms.labels,
            response=self.response(sample, predicted),
            mean=mean_responses(predicted),
            effects=effects,
            propensity=propensity,
            floors=support_floors(sample, propensity, config),
            remainder=np.zeros(effects.shape[:2]),
        )

    def refusal(self, question: Question) -> str:
        if question is Question.STAGES:
            return "has no meaning here: the model has no instrument. Name one in var_iv_name."
        return ""

    @property
    def assumption(self) -> str:
        return (
            "These are causal effects if the features capture everything that influences both "
            "the treatment and the outcome."
        )

    def state(self) -> State:
        return {"arms": self.arms, "outcomes": self.outcomes, "classes": self.classes}


def prognosis_terms(sample: Sample, propensity: Array) -> Array:
    """(rows, terms): the w of a `Prognosis`."""
    assigned = sample.indicators[:, 1:]
    return np.column_stack([np.ones(len(sample)), assigned, sample.centred_arms(propensity)])


def mean_responses(predicted: Predicted) -> Array:
    """(rows, responses): m(x)."""
    (propensity,) = predicted[PROPENSITY]
    return np.column_stack([Prognosis.of(each).mean(propensity) for each in predicted[OUTCOME]])
