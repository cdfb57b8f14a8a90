"""A binary instrument for a binary treatment. Effects are among compliers (LATE).

The instrument's values are the arms, and the treatment D is one more response. An effect is then
Wald's ratio: the instrument's effect on the outcome over its effect on the treatment.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.centering import PROPENSITY, Predicted
from mcf.config import Config
from mcf.data import Array, Sample
from mcf.data.arms import Arms, evident_control
from mcf.data.columns import complete_labels
from mcf.data.outcomes import learn_outcomes
from mcf.data.schema import Observed
from mcf.designs.arms import ArmsDesign, mean_responses
from mcf.designs.design import Question, RowEffects, Stage
from mcf.designs.scores import Target
from mcf.state import State

TAKEN = "taken"  # the sample's column that holds the treatment
LEAST_COMPLIANCE = 0.2  # of the average; an individual effect divides by it


@dataclass(frozen=True, kw_only=True)
class InstrumentDesign(ArmsDesign, kind="instrument_design"):
    """The instrument is as good as random given the features, and works only through D."""

    taken: Arms  # the treatment's labels

    @classmethod
    def learn(cls, frame: pd.DataFrame, config: Config) -> Self:
        taken = Arms.learn(frame[config.var_d_name], config.gen_control, "treatment", most=2)
        instrument = frame[config.var_iv_name]
        control = evident_control(instrument)
        if control is None:
            control = _least_encouraging(instrument, taken.read(frame[taken.name]))
        arms = Arms.learn(instrument, control, "instrument", most=2)
        outcomes, classes = learn_outcomes(frame, config.var_y_name)
        return cls(arms=arms, taken=taken, outcomes=outcomes, classes=classes)

    def read(self, frame: pd.DataFrame) -> Observed:
        taken = self.taken.read(frame[self.taken.name])
        return replace(super().read(frame), columns={TAKEN: taken})

    def choices(self, sample: Sample) -> list[tuple[Arms, Array]]:
        return [*super().choices(sample), (self.taken, sample.columns[TAKEN])]

    @property
    def responses(self) -> list[Hashable]:
        return [*self.outcomes, self.taken.name]

    def response(self, sample: Sample, predicted: Predicted) -> Array:
        return np.column_stack([sample.outcome, sample.columns[TAKEN]])

    def mixing(self, sample: Sample, predicted: Predicted) -> Array:
        """The learners get Y - θD for each outcome, with a first estimate θ of its effect, and D.

        The instrument's effect on Y - θD is flat unless effects vary, however much compliance does.
        """
        (propensity,) = predicted[PROPENSITY]
        instrument = sample.centred_arms(propensity)[:, 0]
        centred = self.response(sample, predicted) - mean_responses(predicted)
        covariances = (sample.weight * instrument) @ centred
        mixing = np.eye(len(self.responses))
        mixing[:-1, -1] = -covariances[:-1] / covariances[-1]
        return mixing

    def divisor(self, target: Target) -> Target:
        return target._replace(outcome=len(self.outcomes))

    def individual_estimate(self, target: Target, effects: RowEffects) -> Array:
        """τ(x) = θ + τ_(Y - θD)(x) / τ_D(x)"""
        first_estimate = -effects.mixing[target.outcome, -1]
        return first_estimate + effects.estimate(target) / self._compliance(target, effects)

    def individual_variance(self, target: Target, effects: RowEffects) -> Array:
        """By the delta method, with the errors of the two effects taken as independent."""
        of_numerator = effects.variance(target)
        of_compliance = effects.variance(self.divisor(target))
        compliance = self._compliance(target, effects)
        deviation = effects.estimate(target) / compliance
        return (of_numerator + deviation**2 * of_compliance) / compliance**2

    def _compliance(self, target: Target, effects: RowEffects) -> Array:
        """τ_D(x), kept away from zero."""
        first_stage = self.divisor(target)
        average = effects.average(first_stage)
        return average * np.maximum(effects.estimate(first_stage) / average, LEAST_COMPLIANCE)

    def contrasts(self, treatment: Any, control: Any) -> list[tuple[int, int]]:
        if treatment is not None or control is not None:
            raise ValueError("An instrument gives one contrast; leave out treatment and control.")
        return [(1, 0)]

    @property
    def stages(self) -> dict[str, Stage]:
        reduced = [Target(j, 1) for j in range(len(self.outcomes))]
        effect = f"effect of {self.arms.name}"
        return {
            "first_stage": Stage(f"First stage: {effect}", [self.divisor(reduced[0])]),
            "reduced_form": Stage(f"Reduced form: {effect}", reduced),
        }

    def refusal(self, question: Question) -> str:
        if question is Question.STAGES:
            return ""
        if question is Question.ROW_SCORES:
            reason = "is not built for a study with an instrument"
        else:
            reason = "has no meaning with an instrument, which identifies effects among compliers"
        return (
            f"{reason}. Use ate, gate or iate; or, to study the instrument's own effect, "
            f"train with var_d_name={self.arms.name!r}."
        )

    @property
    def treatment(self) -> Arms:
        return self.taken

    @property
    def assignment(self) -> str:
        return f"Instrument {self.arms.name!r}"

    @property
    def whom(self) -> str:
        return "among compliers"

    def title(self, title: str) -> str:
        return f"{title}, among compliers (LATE)"

    @property
    def remark(self) -> str:
        return (
            "Compliers are those who take the treatment because of the instrument. The intervals "
            "are Anderson and Rubin's, which hold even if it is weak."
        )

    @property
    def assumption(self) -> str:
        return (
            f"These are causal effects if, given the features, {self.arms.name} is as good as "
            "random, affects the outcome only through the treatment, and moves everyone's "
            "treatment the same way."
        )

    def state(self) -> State:
        return super().state() | {"taken": self.taken}


def _least_encouraging(instrument: pd.Series, taken: Array) -> Any:
    """The instrument's label under which the fewest take the treatment.

    Which label is its control sets the signs of the two stages, and leaves their ratio as it is.
    """
    codes, labels = complete_labels(instrument, "instrument")
    take_up = np.bincount(codes, taken) / np.bincount(codes)
    return labels[take_up.argmin()]
