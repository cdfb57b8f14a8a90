"""Cross-fitting: a learner fits a model without each fold, and that model predicts the fold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from mcf.checking import (
    Expected,
    expect,
)
from mcf.data import Array, Partition, Rows, Sample, Stream, generator, mean_of
from mcf.data.partition import NO_FOLD
from mcf.disclosure import Pooling
from mcf.learners.learner import Context, Learner, Learnt, Lesson, Part, Predictor, Query, ask
from mcf.learners.moments import Moments
from mcf.remembering import cached_property
from mcf.state import Saved, State


@dataclass(frozen=True, kw_only=True)
class Fold:
    """A lesson without one fold's rows."""

    number: int
    trains: Array  # (rows,) whether the row is outside the fold
    everyone: Sample  # with the lesson's indices among the features
    lesson: Lesson
    seed: int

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
        """(rows, terms): the prediction of the member before, also fitted without this fold."""
        if not self.lesson.earlier:
            return None
        queries = ask([each.predictor for each in self.lesson.earlier], rows, self.number)
        return queries[-1].prediction[0].sum(axis=1)

    def generator(self) -> np.random.Generator:
        """Random numbers for this fold: one stream for probabilities, another for the rest."""
        stream = 0 if self.lesson.moments.y.ndim == 2 else 1
        return generator(self.seed, Stream.LEARNERS, stream, self.number)


class FoldModel(Saved, ABC):
    """A function that was fitted without one fold."""

    @abstractmethod
    def predict(self, rows: Rows, guess: Array | None) -> Array:
        """(rows, terms). `guess` is what the member before it in a stack predicts."""

    def can_predict(self, rows: Rows) -> bool:
        """Whether the rows bring all that it needs."""
        return rows.complete

    def covariance(self, rows: Rows) -> Array | float:
        """(rows, terms, terms) of its predictions."""
        return 0.0

    def uses(self, features: Array) -> bool:
        """Whether its predictions may depend on any of these features."""
        return True


class FoldLearner(Learner):
    """A learner that only has to say how one model is fitted."""

    label = "Cross-fitting"  # on the progress bar
    part = Part()  # by default its prediction counts in full

    @abstractmethod
    def fit(self, fold: Fold) -> FoldModel:
        """A model of the fold's training rows."""

    def learn(self, lessons: list[Lesson], context: Context) -> list[Learnt]:
        partition = context.partition
        tasks = list(product(range(len(lessons)), partition.folds))
        shared = context.sample, partition, lessons, self, context.config.gen_seed
        fitted = iter(context.pool.map(_fit_fold, tasks, *shared, label=self.label))
        return [self._assemble([next(fitted) for _ in partition.folds], partition) for _ in lessons]

    def _assemble(self, by_fold: list[tuple[FoldModel, Array]], partition: Partition) -> Learnt:
        terms = by_fold[0][1].shape[1]
        out_of_fold = np.empty((len(partition.fold), 1, terms))
        for k, (_, predicted) in enumerate(by_fold):
            out_of_fold[_served(partition, k), 0] = predicted
        predictor = CrossFitted([model for model, _ in by_fold])
        return Learnt(predictor=predictor, out_of_sample=out_of_fold, parts=(self.part,))


def _served(partition: Partition, k: int) -> Array:
    """A fold's rows, and those that only train: a later nuisance may need their predictions."""
    return (partition.fold == k) | (partition.fold == NO_FOLD)


def _fit_fold(
    task: tuple[int, int],
    sample: Sample,
    partition: Partition,
    lessons: list[Lesson],
    learner: FoldLearner,
    seed: int,
) -> tuple[FoldModel, Array]:
    """The model of one lesson without one fold, and its predictions for that fold."""
    position, k = task
    lesson = lessons[position]
    everyone = sample.with_indices(lesson.indices)
    fold = Fold(number=k, trains=partition.fold != k, everyone=everyone, lesson=lesson, seed=seed)
    model = learner.fit(fold)
    rows = everyone.rows.take(np.flatnonzero(_served(partition, k)))
    return model, model.predict(rows, fold.guess(rows))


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
            by_fold.append(model.predict(query.rows, own_guess))
        return np.stack(by_fold)[:, :, None]

    def can_predict(self, rows: Rows) -> bool:
        return all(model.can_predict(rows) for model in self.models)

    def covariance(self, query: Query, weights: Array) -> Array:
        """The folds' mean. It counts in full: a weight below one shrinks the noise into bias."""
        return mean_of([np.asarray(model.covariance(query.rows)) for model in self.models])

    def disagreement(self, query: Query) -> Array:
        by_fold = query.prediction[:, :, 0]
        return by_fold - mean_of(by_fold)

    def check(self, expected: Expected) -> None:
        expect(len(self.models) > 0 and expected.parts == 1, "a model for each fold, as one part")
        for model in self.models:
            model.check(expected)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, models=[model.pooled(pooling) for model in self.models])

    def state(self) -> State:
        return {"models": self.models}
