"""What a learner is given, and what it gives back.

A `Learner` fits `Lesson`s. For each it returns a `Predictor` for new rows, and predictions of the
training rows that never saw them. A prediction has one or more parts, which a stack then weighs.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from mcf.config import Config
from mcf.data import Array, Partition, Rows, Sample
from mcf.data.grouping import Grouping
from mcf.learners.moments import Moments
from mcf.parallel import Pool
from mcf.state import Saved

ROWS_AT_ONCE = 2_000_000  # summed over the lessons whose predictions are in memory together


@dataclass(frozen=True, kw_only=True)
class Context:
    """What all the lessons of a stage share."""

    sample: Sample
    partition: Partition
    config: Config
    pool: Pool
    intervals: bool = False  # whether `Predictor.covariance` must be prepared


class Outcome(NamedTuple):
    """What the y of an equation of effects was before it was centred."""

    values: Array  # (rows,) in the units of y
    scale: float  # of those units
    prognosis: Predictor | None  # the stack that centred it, in the original units


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """One equation to solve, with what may help."""

    moments: Moments
    indices: Array | None = None  # (indices, rows) codes of predictions that serve as features
    arm_means: Array | None = None  # (rows, arms) rough expected outcomes, to match rows on
    outcome: Outcome | None = None  # only if the features hold all that confounds
    first: Learnt | None = None  # what a stack's first member made of it


class Prior(NamedTuple):
    """A normal prior for a part's weight. With infinite precision, the weight is fixed."""

    mean: float
    precision: float = math.inf


class Part(NamedTuple):
    """How a stack uses one part of a prediction."""

    prior: Prior = Prior(1)
    rival: Prior = Prior(1)  # in a second estimate, whose gap to the first hints at bias
    corrects: bool = False  # whether it is a change to the first member's prediction
    unpooled: bool = False  # noisy, but never shrunk to a constant; it can rank rows that tie
    rough: bool = False  # whether its weight shows that the function is rough


@dataclass(frozen=True, kw_only=True)
class Learnt:
    """The result of one lesson."""

    predictor: Predictor
    out_of_sample: Array  # (rows, parts, terms)
    parts: tuple[Part, ...]
    indices_of: int | None = None  # the lesson whose indices it reads, if not its own


class Learner(ABC):
    """A way to fit f(x) in a moment equation. Most are `FoldLearner`s."""

    name = "other"  # in tables for the caller

    @abstractmethod
    def learn(self, lessons: list[Lesson], context: Context) -> list[Learnt]:
        """Fit all the lessons, handing the pool flat lists of tasks."""

    def in_stack(self, terms: int) -> list[Learner]:
        """What it stands for in a stack whose equations have so many terms."""
        return [self]

    def add_variance(
        self, learnt: list[Learnt], lessons: list[Lesson], residuals: list[Array], context: Context
    ) -> list[Predictor]:
        """The predictors, ready to give a covariance now that a stack's residuals are known."""
        return [each.predictor for each in learnt]

    def learn_each(self, lessons: Iterable[Lesson], context: Context) -> Iterator[Learnt]:
        """As `learn`, but only as many lessons at a time as keep memory in bounds."""
        waiting = iter(lessons)
        at_once = max(1, ROWS_AT_ONCE // len(context.sample))
        while batch := list(islice(waiting, at_once)):
            yield from self.learn(batch, context)


class Predictor(Saved, ABC):
    """A fitted function."""

    @abstractmethod
    def predict(self, query: Query) -> Array:
        """(folds, rows, parts, terms). One that is not fitted by fold has a single fold."""

    def can_predict(self, rows: Rows) -> bool:
        """Whether the rows bring all that it needs."""
        return rows.complete

    def covariance(self, query: Query, weights: Array) -> Array | float:
        """(rows, terms, terms): the noise in its parts, when they get these `weights`."""
        return 0.0

    def disagreement(self, query: Query, weights: Array) -> Array | None:
        """(folds, rows, terms): each fold's prediction less their mean, if it has folds."""
        return None

    def leaves(self, query: Query, trees: int) -> Array | None:
        """(halves, trees, rows): each row's leaf, if it has trees that were grown on halves."""
        return None

    def trimmed(self, weights: Array) -> Predictor:
        """What is worth keeping for new rows, given its parts' weights."""
        return self

    def sketch(self, number: int, weights: Array) -> Predictor:
        """A quicker stand-in, given its parts' weights. Over all numbers, they average to it."""
        return self

    def basis(self, rows: Rows) -> list[Array]:
        """Blocks of columns (rows, any) in whose span its error is likely to lie.

        A column is scaled so that a coefficient of one noise's standard deviation is plausible.
        """
        return []

    def groupings(self) -> list[Grouping]:
        """The ways to group rows into cells for which it has found effects."""
        return []

    def without_groups(self) -> Predictor:
        """The same function without the effects of cells and of features' many levels."""
        return self

    def interactions(self, rows: Rows) -> list[Interaction]:
        """The parts of its function that are more than a sum of single features' shapes."""
        return []

    def records(self) -> list[list[Record]]:
        """For each stack that it holds, what each learner there achieved."""
        return []


class Interaction(NamedTuple):
    """A function of a few features that a learner has found."""

    features: tuple[int, ...]
    values: Array  # (rows,)


def sum_by_features(features: Iterable[Iterable[int]], parts: Iterable[Array]) -> list[Interaction]:
    """Add up the parts (rows,) that are of the same two or more features."""
    sums: dict[tuple[int, ...], Array] = {}
    for each, part in zip(features, parts, strict=True):
        key = tuple(sorted({int(feature) for feature in each}))
        if len(key) > 1:
            sums[key] = sums.get(key, 0) + part
    return [Interaction(key, values) for key, values in sums.items()]


class Record(NamedTuple):
    """What a learner achieved in a stack."""

    learner: str
    weight: float
    loss: float  # out of sample; NaN for a learner that dropped out after its trial


@dataclass(frozen=True, kw_only=True)
class Query:
    """Rows put to one predictor. It remembers the answer, which several steps need."""

    predictor: Predictor
    rows: Rows
    first: Query | None = None  # to its stack's first member
    fold: int | None = None  # ask only the model that never saw this fold

    @cached_property
    def prediction(self) -> Array:
        """(folds, rows, parts, terms)"""
        return self.predictor.predict(self)

    @property
    def guess(self) -> Array | None:
        """(folds, rows, terms): what the first member predicts."""
        if self.first is None:
            return None
        return self.first.prediction.sum(axis=2)


def ask(predictors: Sequence[Predictor], rows: Rows, fold: int | None = None) -> list[Query]:
    """A query for each member of a stack. Nothing is computed until it is needed."""
    first = Query(predictor=predictors[0], rows=rows, fold=fold)
    others = (Query(predictor=each, rows=rows, first=first, fold=fold) for each in predictors[1:])
    return [first, *others]
