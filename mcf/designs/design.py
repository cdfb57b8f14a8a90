"""What every design offers: its nuisances, its equations, its scores, and its own words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from mcf.centering import OUTCOME, PROPENSITY, Nuisance, Predicted
from mcf.centering.exposure import Exposure
from mcf.checking import Expected, expect
from mcf.config import Config, Names
from mcf.data import Array, Sample, standardise
from mcf.data.arms import Arms
from mcf.data.grouping import Cells
from mcf.data.outcomes import Classes
from mcf.data.schema import Observed
from mcf.designs.multiplier import Multiplier
from mcf.designs.options import Options
from mcf.designs.scores import Scores, Target
from mcf.learners import Context, Learners, Moments, Prognosis
from mcf.problems import NotApplicable
from mcf.recording import Recording, recording_for
from mcf.state import Saved, State

NO_INSTRUMENT = "has no meaning here: the model has no instrument. Name one in var_iv_name."
UNCONFOUNDED = (
    "These are causal effects if the features capture everything that influences both the "
    "treatment and the outcome."
)


class Question(Enum):
    """What a method needs of a design, beyond average, group and individual effects."""

    LEVELS = auto()  # mean outcomes in each arm
    TREATED = auto()  # effects on those who received an arm
    ROW_SCORES = auto()  # a score for each row, whose mean given x is the effect at x
    SIZES = auto()  # scores that tell how large effects are, and not only how they differ
    SIMULATED_ARMS = auto()  # a placebo that deals arms among the controls
    STAGES = auto()  # the parts of an effect that is a ratio


class Equation(NamedTuple):
    """One equation for the learners of effects."""

    moments: Moments
    outcome: Array | None  # (rows,) before it was centred, if each arm's can be modelled
    level: Array  # (rows,) of that outcome
    effects: Array  # (rows, arms - 1) a first guess


class Equations(NamedTuple):
    """As many equations as responses. Each one's outcome is a weighted sum of the responses."""

    mixing: Array  # (equations, responses) those weights; the identity in most designs
    each: Iterable[Equation]
    arm: Array | None = None  # (rows,) what trees compare, if not the sample's own arms
    unit: float = 1.0  # how much of the treatment one step in w stands for


class Assignment(NamedTuple):
    """What the rows of a frame were assigned."""

    arm: Array  # (rows,)
    columns: dict[str, Array]  # anything finer, such as their doses


def mixed(weights: Array, values_of: Callable[[int], Array]) -> Array:
    """Σ_j weights[j] × values_of(j). It asks only for the values that have a weight."""
    first, *others = (weights[j] * values_of(j) for j in np.flatnonzero(weights).tolist())
    return sum(others, first)


class Stage(NamedTuple):
    """Effects of the assigned arm that a design's own effects are made of."""

    title: str
    targets: list[Target]


class RowEffects(Protocol):
    """The effects in a design's equations, for some rows. A target's outcome is an equation."""

    @property
    def mixing(self) -> Array: ...

    @property
    def propensity(self) -> Array | None: ...

    def nuisance(self, name: str, position: int) -> Array | None: ...

    def effects(self, equation: int) -> Array: ...

    def estimate(self, target: Target) -> Array: ...

    def variance(self, target: Target) -> Array: ...

    def average(self, target: Target) -> float:
        """Over the training rows."""


@dataclass(frozen=True, kw_only=True)
class Design(Saved, ABC):
    """A study's design. It holds the caller's names and labels, and at most a few fitted numbers.

    The methods with a body describe the simplest case, in which the assigned arm is the treatment
    and each outcome is one equation.
    """

    arms: Arms  # what was assigned
    outcomes: Names  # a column of classes gives one for each class
    classes: Classes = field(default_factory=list)
    recording: Recording = field(default_factory=Recording)  # how much of the outcomes was seen

    # From a frame to scores

    @classmethod
    def learn(cls, frame: pd.DataFrame, config: Config) -> Self:
        """The design, with the labels that a training frame has."""
        assignment = cls.assignment_in(frame, config)
        recording = recording_for(config)
        outcomes, classes = recording.learn_outcomes(frame, config.var_y_name)
        return cls(**assignment, outcomes=outcomes, classes=classes, recording=recording)

    @classmethod
    @abstractmethod
    def assignment_in(cls, frame: pd.DataFrame, config: Config) -> dict[str, Any]:
        """The fields that describe what was assigned."""

    @abstractmethod
    def read_assignment(self, frame: pd.DataFrame) -> Assignment: ...

    def read(self, frame: pd.DataFrame) -> Observed:
        """What happened to the rows of a frame."""
        arm, assigned = self.read_assignment(frame)
        outcome, recorded = self.recording.read(frame, self.outcomes, self.classes)
        return Observed(arm=arm, outcome=outcome, columns=assigned | recorded)

    def amounts(self, sample: Sample) -> dict[Hashable, Array]:
        """The treatments that are numbers, by name; a wild one would decide the estimates."""
        return {}

    def received(self, sample: Sample) -> Array:
        """(rows, any): all that happened to the rows between their features and their outcomes."""
        return self.exposure(sample).assigned.astype(float)

    def all_in(self, sample: Sample, arm: int) -> Sample:
        """The sample, had all its rows been in this arm."""
        return replace(sample, arm=np.full(len(sample), arm))

    def prepared(self, learners: Learners, context: Context) -> tuple[Self, Sample]:
        """The design and the sample, with all that is estimated before the centering."""
        sample = context.sample
        outcome = self.recording.completed(
            self.received(sample), self.arms, self.outcomes, learners, context
        )
        return self, replace(sample, outcome=outcome)

    def unexplained(self, scores: Scores, response: int) -> Array:
        """(rows,): what the models leave of a response, in which their error is sought."""
        return scores.residual(response)

    def finished(self, scores: Scores, absorbed: list[Cells]) -> Self:
        """The design with what its finer questions need to know of the training rows."""
        return self

    def of_outcome(self, outcome: int) -> Self:
        """For a sample that has this outcome alone."""
        return replace(self, outcomes=(self.outcomes[outcome],))

    @property
    def classes_assigned(self) -> int:
        """How many columns the propensities have."""
        return len(self.arms.labels)

    @abstractmethod
    def exposure(self, sample: Sample) -> Exposure: ...

    def response(self, sample: Sample, predicted: Predicted) -> Array:
        """(rows, responses): the Y of the equation, given any nuisances that it needs."""
        return sample.outcome

    def prognosis_targets(self, sample: Sample, predicted: Predicted) -> Array:
        """(rows, responses): what each `Prognosis` is learnt from."""
        return self.response(sample, predicted)

    def mixing(self, sample: Sample, predicted: Predicted) -> Array:
        """(equations, responses): the weight of each response in each equation's outcome."""
        return np.eye(len(self.responses))

    def multiplier(self, predicted: Predicted) -> Multiplier | None:
        """A factor that the effects in all equations share, if one is known."""
        return None

    def mean(self, prognosis: Prognosis, propensity: Array, response: int) -> Array:
        """(rows,): m(x)."""
        return prognosis.mean(propensity)

    def centred(
        self, response: Array, predicted: Predicted, weight: Array, config: Config
    ) -> Array:
        """The responses less their predictions; without local centering, less their means."""
        if config.lc_yes:
            return response - self.mean_responses(predicted)
        return response - [standardise(y, weight)[0] for y in response.T]

    def mean_responses(self, predicted: Predicted) -> Array:
        """(rows, responses): m(x)."""
        (propensity,) = predicted[PROPENSITY]
        prognoses = map(Prognosis.of, predicted[OUTCOME])
        return np.column_stack([self.mean(each, propensity, j) for j, each in enumerate(prognoses)])

    @staticmethod
    def further(predicted: Predicted) -> Predicted:
        """The nuisances beyond the two that every design has."""
        return {name: predicted[name] for name in predicted if name not in (PROPENSITY, OUTCOME)}

    @property
    def has_bounds(self) -> bool:
        """Whether no effect can exceed the range of its outcome."""
        return True

    def support(self, propensity: Array, floors: Array) -> Array:
        """(rows, arms): whether rows with these propensities have counterparts in each arm."""
        return propensity >= floors

    def choices(self, sample: Sample) -> list[tuple[Arms, Array]]:
        """The columns of arms that must vary among like rows, each with its numbers (rows,)."""
        return [(self.arms, sample.arm)]

    @abstractmethod
    def nuisances(self, sample: Sample, learners: Learners) -> list[Nuisance]:
        """What must be predicted out of fold, in order."""

    @abstractmethod
    def moments(
        self, sample: Sample, predicted: Predicted, features: Array, config: Config
    ) -> Equations:
        """The equations whose solutions are the effects, as functions of these `features`."""

    @abstractmethod
    def scores(
        self, sample: Sample, predicted: Predicted, effects: Array | None, config: Config
    ) -> Scores:
        """The scores, given effects (rows, responses, arms), or else the nuisances' first guess."""

    # From the caller's questions to targets, and back

    @property
    def responses(self) -> list[Hashable]:
        """The names of all that the arms may change. The outcomes come first."""
        return list(self.outcomes)

    @abstractmethod
    def refusal(self, question: Question) -> str:
        """Why it cannot answer, to follow a method's name; or an empty string if it can.

        The reason says whether the question has no meaning here, or is not built.
        """

    def answers(self, question: Question) -> bool:
        return not self.refusal(question)

    def require(self, question: Question, method: str) -> None:
        if reason := self.refusal(question):
            raise NotApplicable(f"{method} {reason}")

    def contrasts(self, treatment: Any, control: Any) -> list[tuple[int, int]]:
        """The pairs of arms that the caller's labels stand for."""
        return self.arms.contrasts(treatment, control)

    def divisor(self, target: Target) -> Target | None:
        """The target that this one is divided by, where an effect is a ratio."""
        return None

    @property
    def stages(self) -> dict[str, Stage]:
        """The numerators and denominators of such ratios, by the method that shows them."""
        return {}

    def individual_estimate(self, target: Target, effects: RowEffects) -> Array:
        """(rows,): each row's effect."""
        return effects.estimate(target)

    def individual_variance(self, target: Target, effects: RowEffects) -> Array:
        """(rows,): its variance."""
        return effects.variance(target)

    def row_scores(self, scores: Scores, target: Target) -> Array:
        """(rows,): scores whose mean varies with x just if the effect does, and the same way."""
        return scores.of(target)

    def direction(self, scores: Scores) -> float:
        """1 if the effects rise with those of the equations, and -1 if they fall."""
        return 1.0

    def options(
        self, scores: Scores, outcome: int, doses: list[Any] | None, absorbed: list[Cells]
    ) -> Options:
        """What a rule picks among. `doses` are those that the caller has named."""
        if doses is not None:
            raise ValueError("other_doses needs a model with gen_d_type='continuous'.")
        return Options(
            arms=self.arms,
            scores=scores.by_arm(outcome),
            supported=np.logical_and.reduce(scores.support, axis=1),
            received=scores.sample.arm,
        )

    def option_effects(self, labels: list[Any], outcome: int, effects: RowEffects) -> Array:
        """(rows, labels): each row's effects of these options against the first."""
        by_label = effects.effects(outcome)[:, [self.arms.number(label) for label in labels]]
        return by_label - by_label[:, :1]

    def option_variances(self, labels: list[Any], outcome: int, effects: RowEffects) -> Array:
        """(rows, labels): their variances."""
        arms = [self.arms.number(label) for label in labels]
        return np.column_stack([effects.variance(Target(outcome, arm, arms[0])) for arm in arms])

    def state(self) -> State:
        return {
            "arms": self.arms,
            "outcomes": self.outcomes,
            "classes": self.classes,
            "recording": self.recording,
        }

    def check(self, expected: Expected) -> None:
        self.arms.check(expected)
        self.treatment.check(expected)
        self.recording.check(expected)
        expect(len(self.treatment.labels) == expected.arms, "as many treatments as arms")

    # Words

    @property
    def treatment(self) -> Arms:
        """The arms that effects are said to be of."""
        return self.arms

    @property
    def assigned_labels(self) -> list[Any]:
        """What its `stages` are the effects of."""
        return self.arms.labels

    @property
    def treatment_columns(self) -> Names:
        return (self.treatment.name,)

    @property
    def control(self) -> Any:
        """The `gen_control` that would give this design again."""
        return self.treatment.labels[0]

    @property
    def assignment(self) -> str:
        """What a summary calls the assigned arms."""
        return "Arms"

    def assigned_sentence(self, sample: Sample, where: str) -> str:
        """How many rows were assigned what."""
        counts = np.bincount(sample.arm)
        sizes = ", ".join(f"{self.arms.labels[arm]} {counts[arm]:,}" for arm in self.arms.shown)
        return f"{self.assignment} {where}: {sizes}."

    def centering_columns(self, scores: Scores) -> dict[str, Array]:
        """What a table of the centering shows of the assignment."""
        arms = self.arms
        return {f"propensity_{arms.labels[k]}": scores.propensity[:, k] for k in arms.shown}

    @property
    def whom(self) -> str:
        """Whom the effects are for, if not for everyone; it follows the word "effects"."""
        return ""

    def title(self, title: str) -> str:
        """The title of a table of its effects."""
        return self.recording.title(title)

    @property
    def remark(self) -> str:
        """What a reader must know to understand its average effects."""
        return ""

    @property
    @abstractmethod
    def assumption(self) -> str:
        """A sentence that says when its effects are causal."""
