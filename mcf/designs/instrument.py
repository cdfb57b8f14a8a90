"""An instrument for a binary treatment or a dose. Effects are among compliers (LATE).

The instrument is what was assigned, and the treatment D is one more response. An effect is then
Wald's ratio: the instrument's effect on the outcome over its effect on the treatment. With two
values, those are effects of arms; with more, they are slopes.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.centering import OUTCOME, PROPENSITY, Predicted
from mcf.checking import Expected, expect
from mcf.config import Config
from mcf.data import Array, Sample, Stream, generator
from mcf.data.arms import Arms, evident_control
from mcf.data.columns import complete_labels, has_order, is_categorical, number_columns
from mcf.data.doses import Dose, read_doses, require_varied
from mcf.designs.arms import ArmsDesign
from mcf.designs.design import Assignment, Design, Question, RowEffects, Stage
from mcf.designs.encouragement import FARTHEST, encouragement
from mcf.designs.multiplier import Multiplier, away_from_zero
from mcf.designs.scores import Scores, Target
from mcf.designs.slopes import DOSE, SlopeDesign, halves_of, one_more, refuse_keywords_of_arms
from mcf.learners import Context, Learners, Prognosis
from mcf.state import State

TAKEN = "taken"  # the sample's column that holds the treatment
VALUE = "instrument"  # and that of an instrument's many values, as numbers or codes
KNOTS = 25  # for the distribution of an instrument with many values


@dataclass(frozen=True, kw_only=True)
class Instrumented(Design):
    """The instrument is as good as random given the features, and works only through D."""

    taken: Arms  # the treatment's labels
    takes_dose: bool = False

    @staticmethod
    def treatment_in(frame: pd.DataFrame, config: Config) -> dict[str, Any]:
        name = config.var_d_name
        if config.gen_d_type == "continuous":
            require_varied(read_doses(frame, name), name)
            return {"taken": one_more(name), "takes_dose": True}
        return {"taken": Arms.learn(frame[name], config.gen_control, "treatment", most=2)}

    @staticmethod
    def read_taken(frame: pd.DataFrame, taken: Arms, takes_dose: bool = False) -> Array:
        return read_doses(frame, taken.name) if takes_dose else taken.read(frame[taken.name])

    def choices(self, sample: Sample) -> list[tuple[Arms, Array]]:
        of_treatment = [] if self.takes_dose else [(self.taken, sample.columns[TAKEN])]
        return [*super().choices(sample), *of_treatment]

    def amounts(self, sample: Sample) -> dict[Hashable, Array]:
        return {self.taken.name: sample.columns[TAKEN]} if self.takes_dose else {}

    def received(self, sample: Sample) -> Array:
        return np.column_stack([super().received(sample), sample.columns[TAKEN]])

    @property
    def has_bounds(self) -> bool:
        return not self.takes_dose and super().has_bounds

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
        instrument = self.exposure(sample).centred(propensity)[:, 0]
        centred = self.response(sample, predicted) - self.mean_responses(predicted)
        covariances = (sample.weight * instrument) @ centred
        mixing = np.eye(len(self.responses))
        mixing[:-1, -1] = -covariances[:-1] / covariances[-1]
        return mixing

    def multiplier(self, predicted: Predicted) -> Multiplier | None:
        """Compliance, if it varies, and clearly has one sign."""
        response = len(self.outcomes)
        guess = Prognosis.of(predicted[OUTCOME][response]).effects[:, 0]
        if not 0 < guess.std() < abs(guess.mean()):
            return None
        return Multiplier(response=response, average=float(guess.mean()))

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
        return average * away_from_zero(effects.estimate(first_stage), average)

    def row_scores(self, scores: Scores, target: Target) -> Array:
        """θ + (Γ_Y - θ Γ_D) / τ_D(x). If all effects are θ, so is its mean, whatever τ_D is."""
        first_stage = self.divisor(target)
        average = self._average(scores, first_stage)
        effect = self._average(scores, target) / average
        compliance = average * away_from_zero(
            target.of(scores.effects[:, first_stage.outcome]), average
        )
        return effect + (scores.of(target) - effect * scores.of(first_stage)) / compliance

    def direction(self, scores: Scores) -> float:
        return float(np.copysign(1, self._average(scores, self.divisor(Target(0, 1)))))

    @staticmethod
    def _average(scores: Scores, target: Target) -> float:
        rows = scores.rows(target)
        return rows.numerator.sum() / (rows.denominator.sum() or 1)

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
        if question in (Question.STAGES, Question.SIZES):
            return ""
        if question is Question.ROW_SCORES:
            reason = "is not built for a study with an instrument"
        else:
            reason = "has no meaning with an instrument, which identifies effects among compliers"
        return (
            f"{reason}. Use ate, gate, projection or iate; or, to study the instrument's own "
            f"effect, train with var_d_name={self.arms.name!r}."
        )

    @property
    def treatment(self) -> Arms:
        return self.taken

    @property
    def control(self) -> Any:
        return None if self.takes_dose else self.taken.labels[0]

    @property
    def assignment(self) -> str:
        return f"Instrument {self.arms.name!r}"

    @property
    def whom(self) -> str:
        return "among compliers"

    def title(self, title: str) -> str:
        per_unit = f", for each further unit of {self.taken.name}" if self.takes_dose else ""
        return super().title(f"{title}{per_unit}, among compliers (LATE)")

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
            f"treatment the same way.{self.recording.assumption}"
        )

    def state(self) -> State:
        return super().state() | {"taken": self.taken, "takes_dose": self.takes_dose}


@dataclass(frozen=True, kw_only=True)
class InstrumentDesign(Instrumented, ArmsDesign, kind="instrument_design"):
    """An instrument with two values, which are the arms."""

    @classmethod
    def assignment_in(cls, frame: pd.DataFrame, config: Config) -> dict[str, Any]:
        treatment = cls.treatment_in(frame, config)
        instrument = frame[config.var_iv_name]
        control = evident_control(instrument)
        if control is None:
            control = _least_encouraging(instrument, cls.read_taken(frame, **treatment))
        return treatment | {"arms": Arms.learn(instrument, control, "instrument", most=2)}

    def read_assignment(self, frame: pd.DataFrame) -> Assignment:
        taken = self.read_taken(frame, self.taken, self.takes_dose)
        return super().read_assignment(frame)._replace(columns={TAKEN: taken})


@dataclass(frozen=True, kw_only=True)
class RichInstrumentDesign(Instrumented, SlopeDesign, kind="rich_instrument_design"):
    """An instrument with many values. Its dose is the `encouragement` that each gives."""

    is_ordered: bool

    @classmethod
    def assignment_in(cls, frame: pd.DataFrame, config: Config) -> dict[str, Any]:
        refuse_keywords_of_arms(config, "an instrument with many values")
        name = config.var_iv_name
        knots = np.linspace(-FARTHEST, FARTHEST, KNOTS)
        return cls.treatment_in(frame, config) | {
            "arms": halves_of(name),
            "dose": Dose(name=name, knots=knots, middle=0.0, unit=2.0, has_mass=False),
            "is_ordered": has_order(frame[name]) and not is_categorical(frame[name]),
        }

    def read_assignment(self, frame: pd.DataFrame) -> Assignment:
        """The arms stand in until `prepared`. They alternate, as judges are sorted by court."""
        name = self.arms.name
        if self.is_ordered:
            values = number_columns(frame, [name], "instrument")[:, 0]
        else:
            values, _ = complete_labels(frame[name], "instrument", cased=True)
        columns = {TAKEN: self.read_taken(frame, self.taken, self.takes_dose), VALUE: values}
        return Assignment(arm=np.unique(values, return_inverse=True)[1] % 2, columns=columns)

    def choices(self, sample: Sample) -> list[tuple[Arms, Array]]:
        values = Arms(name=self.arms.name, labels=["some values", "others"], shown=[0, 1])
        return [(values, sample.arm), *super().choices(sample)[1:]]

    def prepared(self, learners: Learners, context: Context) -> tuple[Self, Sample]:
        sample = context.sample
        rng = generator(context.config.gen_seed, Stream.DESIGN)
        columns = sample.columns
        doses = encouragement(sample, columns[VALUE], self.is_ordered, columns[TAKEN], rng)
        sample = replace(sample, arm=self.dose.half(doses), columns=columns | {DOSE: doses})
        return super().prepared(learners, replace(context, sample=sample))

    def assigned_sentence(self, sample: Sample, where: str) -> str:
        values = len(np.unique(sample.columns[VALUE]))
        return (
            f"{self.assignment} has {values:,} values {where}. Each counts by how far it "
            f"encourages {self.taken.name!r}, in standard deviations."
        )

    @property
    def assigned_labels(self) -> list[Any]:
        return ["as it is", "1 s.d. more encouraging"]

    def check(self, expected: Expected) -> None:
        super().check(expected)
        expect(self.dose.name == self.arms.name, "one instrument")

    def state(self) -> State:
        return super().state() | {"is_ordered": self.is_ordered}


def _least_encouraging(instrument: pd.Series, taken: Array) -> Any:
    """The instrument's label under which the fewest take the treatment.

    Which label is its control sets the signs of the two stages, and leaves their ratio as it is.
    """
    codes, labels = complete_labels(instrument, "instrument")
    take_up = np.bincount(codes, taken) / np.bincount(codes)
    return labels[take_up.argmin()]
