"""Cross-fitting: a learner fits a model without each fold, and that model predicts the fold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mcf.checking import Expected, expect
from mcf.data import Array, Partition, Rows, Sample, Stream, effective_size, generator, mean_of
from mcf.data.grouping import Grouping
from mcf.data.partition import NO_FOLD
from mcf.disclosure import Pooling
from mcf.learners.blocks import by_blocks
from mcf.learners.clusters import MoultonFactor
from mcf.learners.learner import (
    Context,
    Interaction,
    Learner,
    Learnt,
    Lesson,
    Part,
    Predictor,
    Query,
    ask,
)
from mcf.learners.moments import Moments
from mcf.state import Saved, State

MOST_JUDGING_ROWS = 20_000  # of a fold, in a trial; a limit on cost
MOST_MOULTON = 20  # so that one feature of a few huge clusters does not silence the others
AMPLE_COLUMNS = 200  # the basis of no further fold's model is added to so many


@dataclass(frozen=True, kw_only=True)
class Fold:
    """A lesson without one fold's rows."""

    number: int
    own: Array  # (rows,) whether the row is in the fold
    trains: Array  # (rows,) whether it trains, as all or some of the others do
    everyone: Sample  # with the lesson's indices among the features
    lesson: Lesson
    seed: int

    @classmethod
    def of(cls, k: int, fold: Array, sample: Sample, lesson: Lesson, seed: int) -> Self:
        """Fold `k`, given each row's fold."""
        everyone = sample.with_indices(lesson.indices)
        own = fold == k
        return cls(number=k, own=own, trains=~own, everyone=everyone, lesson=lesson, seed=seed)

    @cached_property
    def sample(self) -> Sample:
        """The training rows."""
        return self.everyone.take(self.trains)

    @cached_property
    def moments(self) -> Moments:
        """The training rows' equation."""
        return self.lesson.moments.take(self.trains)

    @property
    def shares(self) -> Array:
        """(classes,): where y holds classes, each one's share among all rows."""
        return np.average(self.lesson.moments.y, axis=0, weights=self.lesson.moments.weight)

    def guess(self, rows: Rows) -> Array | None:
        """(rows, terms): what the stack's first member predicts, also fitted without the fold."""
        if self.lesson.first is None:
            return None
        (query,) = ask([self.lesson.first.predictor], rows, self.number)
        return query.prediction[0].sum(axis=1)

    @cached_property
    def own_guess(self) -> Array:
        """(rows, terms): that prediction for the training rows."""
        guess = self.guess(self.sample.rows)
        assert guess is not None
        return guess

    @cached_property
    def residual(self) -> Array:
        """(rows,): what it leaves of their y."""
        return self.moments.y - self.moments.fitted(self.own_guess)

    @cached_property
    def cluster_effect(self) -> float:
        """The factor by which clusters overstate the evidence that a flexible learner sees.

        It is the mean of the features' Moulton factors, which are near 1 but for features of whole
        clusters, such as schools or a panel's units.
        """
        if self.sample.clusters == len(self.sample):
            return 1
        score = self.moments.weight * self.moments.w[:, 0] * self.moments.residual(self.own_guess)
        factors = MoultonFactor(self.sample.codes, self.sample.cluster).of(score)
        return _in_tenths(factors.clip(max=MOST_MOULTON).mean())

    @cached_property
    def design_effect(self) -> float:
        """That factor times Kish's, for a likelihood that would take weights as precisions."""
        kish = len(self.sample) / effective_size(self.sample.weight)
        return self.cluster_effect * _in_tenths(kish)

    @cached_property
    def held_out(self) -> Fold:
        """The fold's own rows, in the place of the training rows."""
        return replace(self, trains=self.own).thinned(MOST_JUDGING_ROWS)

    def thinned(self, rows: int) -> Fold:
        """The fold with at most so many training rows, evenly spread."""
        positions = np.flatnonzero(self.trains)
        if len(positions) <= rows:
            return self
        trains = np.zeros_like(self.trains)
        trains[positions[np.linspace(0, len(positions) - 1, rows).astype(int)]] = True
        return replace(self, trains=trains)

    def generator(self) -> np.random.Generator:
        """Random numbers for this fold: one stream for probabilities, another for the rest."""
        stream = 0 if self.lesson.moments.y.ndim == 2 else 1
        return generator(self.seed, Stream.LEARNERS, stream, self.number)


def _in_tenths(factor: float) -> float:
    """Rounded alike in any units of the data, also where it lies halfway, as 1.25 does."""
    return round(round(float(factor), 6), 1)


class FoldModel(Saved, ABC):
    """A function that was fitted without one fold."""

    @abstractmethod
    def predict(self, rows: Rows, guess: Array | None) -> Array:
        """(rows, terms). `guess` is what the first member of its stack predicts."""

    def can_predict(self, rows: Rows) -> bool:
        """Whether the rows bring all that it needs."""
        return rows.complete

    def covariance(self, rows: Rows) -> Array | float:
        """(rows, terms, terms) of its predictions."""
        return 0.0

    def uses(self, features: Array) -> bool:
        """Whether its predictions may depend on any of these features."""
        return True

    def basis(self, rows: Rows) -> Array | None:
        """(rows, any): see `Predictor.basis`."""
        return None

    def groupings(self) -> list[Grouping]:
        """See `Predictor.groupings`."""
        return []

    def interactions(self, rows: Rows) -> list[Interaction]:
        """See `Predictor.interactions`."""
        return []

    def without_groups(self) -> Self:
        """See `Predictor.without_groups`."""
        return self


class Trial(NamedTuple):
    """A learner's first look at a lesson, on some of the rows."""

    learner: FoldLearner  # for the folds, with any structure that the trial has chosen
    model: FoldModel | None  # None if it is to go on without being compared with the others
    least_z: float = 1.5  # that its slope needs on the fold's own rows, beside the other trials


class FoldLearner(Learner):
    """A learner that only has to say how one model is fitted."""

    part = Part()  # by default its prediction counts in full

    @abstractmethod
    def fit(self, fold: Fold) -> FoldModel:
        """A model of the fold's training rows."""

    def trial(self, fold: Fold) -> Trial | None:
        """A first look, or None if it has nothing to add. Only a `Correction` is given one."""
        raise NotImplementedError

    def learn(self, lessons: list[Lesson], context: Context) -> list[Learnt]:
        return cross_fit_all(list(enumerate([self] * len(lessons))), lessons, context)


def cross_fit_all(
    jobs: list[tuple[int, FoldLearner]], lessons: list[Lesson], context: Context
) -> list[Learnt]:
    """Cross-fit each job, a lesson's position and its learner, in one flat list of tasks."""
    partition = context.partition
    tasks = [(position, learner, k) for position, learner in jobs for k in partition.folds]
    shared = context.sample, partition, lessons, context.config.gen_seed
    rows = len(context.sample)
    fitted = iter(context.pool.map(_fit_fold, tasks, *shared, label="Cross-fitting", rows=rows))
    return [
        _assemble([next(fitted) for _ in partition.folds], learner.part, partition)
        for _, learner in jobs
    ]


def _assemble(by_fold: list[tuple[FoldModel, Array]], part: Part, partition: Partition) -> Learnt:
    terms = by_fold[0][1].shape[1]
    out_of_fold = np.empty((len(partition.fold), 1, terms))
    for k, (_, predicted) in enumerate(by_fold):
        out_of_fold[_served(partition, k), 0] = predicted
    predictor = CrossFitted([model for model, _ in by_fold])
    return Learnt(predictor=predictor, out_of_sample=out_of_fold, parts=(part,))


def _served(partition: Partition, k: int) -> Array:
    """A fold's rows, and those that only train: a later nuisance may need their predictions."""
    return (partition.fold == k) | (partition.fold == NO_FOLD)


def _fit_fold(
    task: tuple[int, FoldLearner, int],
    sample: Sample,
    partition: Partition,
    lessons: list[Lesson],
    seed: int,
) -> tuple[FoldModel, Array]:
    """The model of one lesson without one fold, and its predictions for that fold."""
    position, learner, k = task
    fold = Fold.of(k, partition.fold, sample, lessons[position], seed)
    model = learner.fit(fold)
    rows = fold.everyone.rows.take(np.flatnonzero(_served(partition, k)))
    return model, by_blocks(model.predict, rows, fold.guess(rows))


@dataclass(frozen=True)
class CrossFitted(Predictor, kind="cross_fitted"):
    """The models of all folds. New rows get their mean."""

    models: list[FoldModel]

    def predict(self, query: Query) -> Array:
        models = self.models if query.fold is None else [self.models[query.fold]]
        guess = query.guess
        by_fold = []
        for k, model in enumerate(models):
            own_guess = None if guess is None else guess[k % len(guess)]
            by_fold.append(by_blocks(model.predict, query.rows, own_guess))
        return np.stack(by_fold)[:, :, None]

    def can_predict(self, rows: Rows) -> bool:
        return all(model.can_predict(rows) for model in self.models)

    def covariance(self, query: Query, weights: Array) -> Array:
        """The folds' mean. It counts in full: a weight below one shrinks the noise into bias."""
        return mean_of([np.asarray(model.covariance(query.rows)) for model in self.models])

    def disagreement(self, query: Query, weights: Array) -> Array:
        by_fold = query.prediction[:, :, 0]
        weight = 1 if query.first is None else weights[0]
        return weight * (by_fold - mean_of(by_fold))

    def basis(self, rows: Rows) -> list[Array]:
        """The folds' own columns. Those that few folds chose are the likeliest to be wanting."""
        blocks: list[Array] = []
        for model in self.models:
            if sum(block.shape[1] for block in blocks) >= AMPLE_COLUMNS:
                break
            columns = model.basis(rows)
            if columns is not None:
                blocks.append(columns)
        return [block / np.float32(np.sqrt(len(blocks))) for block in blocks]

    def groupings(self) -> list[Grouping]:
        return self.models[0].groupings()

    def interactions(self, rows: Rows) -> list[Interaction]:
        return self.models[0].interactions(rows)

    def without_groups(self) -> Predictor:
        return CrossFitted([model.without_groups() for model in self.models])

    def check(self, expected: Expected) -> None:
        expect(len(self.models) > 0 and expected.parts == 1, "a model for each fold, as one part")
        for model in self.models:
            model.check(expected)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, models=[model.pooled(pooling) for model in self.models])

    def state(self) -> State:
        return {"models": self.models}
