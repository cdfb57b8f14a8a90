"""What every design offers: its nuisances, its equations, its scores, and its own words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from mcf.centering import Nuisance, Predicted
from mcf.checking import Expected, expect
from mcf.config import Config, Names
from mcf.data import Array, Sample
from mcf.data.arms import Arms
from mcf.data.outcomes import Classes
from mcf.data.schema import Observed
from mcf.designs.scores import Scores, Target
from mcf.learners import Learners, Moments
from mcf.problems import NotApplicable
from mcf.state import Saved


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
    outcome: Array  # (rows,) before it was centred
    level: Array  # (rows,) of that outcome
    effects: Array  # (rows, arms - 1) a first guess


class Equations(NamedTuple):
    """As many equations as responses. Each one's outcome is a weighted sum of the responses."""

    mixing: Array  # (equations, responses) those weights; the identity in most designs
    each: Iterable[Equation]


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

    def estimate(self, target: Target) -> Array: ...

    def variance(self, target: Target) -> Array: ...

    def average(self, target: Target) -> float:
        """Over the training rows."""


@dataclass(frozen=True, kw_only=True)
class Design(Saved, ABC):
    """A study's design. It holds the caller's names and labels, and nothing that is fitted.

    The methods with a body describe the simplest case, in which the assigned arm is the treatment
    and each outcome is one equation.
    """

    arms: Arms  # what was assigned
    outcomes: Names  # a column of classes gives one for each class
    classes: Classes = field(default_factory=list)

    # From a frame to scores

    @classmethod
    @abstractmethod
    def learn(cls, frame: pd.DataFrame, config: Config) -> Self:
        """The design, with the labels that a training frame has."""

    @abstractmethod
    def read(self, frame: pd.DataFrame) -> Observed:
        """What happened to the rows of a frame."""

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

    def check(self, expected: Expected) -> None:
        self.arms.check(expected)
        self.treatment.check(expected)
        expect(len(self.treatment.labels) == expected.arms, "as many treatments as arms")

    # Words

    @property
    def treatment(self) -> Arms:
        """The arms that effects are said to be of."""
        return self.arms

    @property
    def assignment(self) -> str:
        """What a summary calls the assigned arms."""
        return "Arms"

    @property
    def whom(self) -> str:
        """Whom the effects are for, if not for everyone; it follows the word "effects"."""
        return ""

    def title(self, title: str) -> str:
        """The title of a table of its effects."""
        return title

    @property
    def remark(self) -> str:
        """What a reader must know to understand its average effects."""
        return ""

    @property
    @abstractmethod
    def assumption(self) -> str:
        """A sentence that says when its effects are causal."""
