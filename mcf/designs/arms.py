"""Two or more arms, which are as good as random given the features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mcf.centering import (
    OUTCOME,
    PROPENSITY,
    Nuisance,
    Predicted,
    average_over_adjusters,
    efficient,
    support_floors,
)
from mcf.centering.exposure import ArmExposure
from mcf.config import Config
from mcf.data import Array, Sample
from mcf.data.arms import Arms
from mcf.designs.design import (
    NO_INSTRUMENT,
    UNCONFOUNDED,
    Assignment,
    Design,
    Equation,
    Equations,
    Question,
    mixed,
)
from mcf.designs.scores import Scores
from mcf.learners import Learners, Moments, Prognosis, Stack, with_control
from mcf.learners.own import KnownPropensities
from mcf.parallel import spread


@dataclass(frozen=True, kw_only=True)
class ArmsDesign(Design, kind="arms_design"):
    """Robinson's partialling out: Y - m(X) = Σ_k (1{D = k} - e_k(X)) τ_k(X) + noise."""

    @classmethod
    def assignment_in(cls, frame: pd.DataFrame, config: Config) -> dict[str, Any]:
        return {"arms": Arms.learn(frame[config.var_d_name], config.gen_control, "treatment")}

    def read_assignment(self, frame: pd.DataFrame) -> Assignment:
        return Assignment(arm=self.arms.read(frame[self.arms.name]), columns={})

    def exposure(self, sample: Sample) -> ArmExposure:
        return ArmExposure(sample)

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
        w = self.exposure(sample).prognosis_terms(propensity)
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
        centred = self.centred(response, predicted, weight, config)

        def equation(weights: Array) -> Equation:
            y = mixed(weights, lambda j: centred[:, j])
            prognosis = Prognosis.of(mixed(weights, lambda j: predicted[OUTCOME][j]))
            outcome = mixed(weights, lambda j: response[:, j])
            plain = Moments(y=y, w=centred_arms, weight=weight)
            return Equation(
                moments=efficient(plain, prognosis.effects, outcome, narrow),
                outcome=outcome,
                level=prognosis.level,
                effects=prognosis.effects,
            )

        mixing = self.mixing(sample, predicted)
        return Equations(mixing=mixing, each=spread(equation, list(mixing)))

    def scores(
        self, sample: Sample, predicted: Predicted, effects: Array | None, config: Config
    ) -> Scores:
        (propensity,) = predicted[PROPENSITY]
        if effects is None:
            guesses = [Prognosis.of(each).effects for each in predicted[OUTCOME]]
            effects = with_control(np.stack(guesses, axis=1))
        outcomes = range(len(self.outcomes))
        return Scores(
            sample=sample,
            labels=self.arms.labels,
            response=self.response(sample, predicted),
            mean=self.mean_responses(predicted),
            effects=effects,
            propensity=propensity,
            floors=support_floors(sample, propensity, config),
            remainder=np.zeros(effects.shape[:2]),
            further=self.further(predicted),
            of_events=[j for j in outcomes if self.recording.events(sample, j) is not None],
        )

    def refusal(self, question: Question) -> str:
        return NO_INSTRUMENT if question is Question.STAGES else ""

    @property
    def assumption(self) -> str:
        return f"{UNCONFOUNDED}{self.recording.assumption}"
