"""A stack of learners, which is a learner too. Every nuisance and every effect comes from one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from mcf.checking import ANY, Expected, expect, expect_floats
from mcf.data import Array, Rows, Sample, mean_of
from mcf.data.grouping import Grouping
from mcf.data.partition import NO_FOLD
from mcf.disclosure import Pooling
from mcf.learners.blend import Weighing, weighted_sum
from mcf.learners.corrections import Correction
from mcf.learners.error_left import ErrorLeft
from mcf.learners.learner import (
    Context,
    Interaction,
    Learner,
    Learnt,
    Lesson,
    Part,
    Predictor,
    Prior,
    Query,
    Record,
    ask,
)
from mcf.learners.moments import Moments
from mcf.learners.trials import learn_corrections
from mcf.state import State

# A stack's own prediction has three parts, each a weighted sum of its members' parts.
ESTIMATE, RIVAL, UNPOOLED = range(3)
PARTS = (
    Part(prior=Prior(1), rival=Prior(0)),
    Part(prior=Prior(0), rival=Prior(1)),
    Part(prior=Prior(0), rival=Prior(0), unpooled=True),
)
STACK = "stack"  # what a record calls all the learners together


@dataclass(frozen=True)
class Stack(Learner):
    """The first member learns, the others may build on it, and then all their parts are weighed.

    A member that is a `Correction` is first tried on a subsample, and drops out of a lesson in
    which it gains nothing there.
    """

    members: tuple[Learner, ...]

    def learn(self, lessons: list[Lesson], context: Context) -> list[Learnt]:
        terms = lessons[0].moments.w.shape[1]
        members = [each for member in self.members for each in member.in_stack(terms)]
        first, *others = members
        firsts = first.learn(lessons, context)
        following = list(map(_following, lessons, firsts, strict=True))

        corrections = [member for member in others if isinstance(member, Correction)]
        corrected = iter(learn_corrections(corrections, following, context))
        by_member: list[Sequence[Learnt | None]] = [firsts]
        for member in others:
            is_correction = isinstance(member, Correction)
            by_member.append(next(corrected) if is_correction else member.learn(following, context))

        names = [member.name for member in members]
        in_a_fold = context.partition.fold != NO_FOLD
        judges = slice(None) if in_a_fold.all() else in_a_fold  # A slice makes no copies.
        stacked = [
            _weigh(names, learnt, lesson.moments, judges)
            for lesson, *learnt in zip(lessons, *by_member, strict=True)
        ]
        if not context.intervals:
            return list(map(_without_idle, stacked))

        residuals = [
            lesson.moments.residual(learnt.out_of_sample[:, ESTIMATE])
            for lesson, learnt in zip(lessons, stacked, strict=True)
        ]
        taught = [lessons, *(following for _ in others)]
        predictors = [
            _with_variance(member, learnt, seen, residuals, context)
            for member, learnt, seen in zip(members, by_member, taught, strict=True)
        ]
        tasks = enumerate(map(_roughness, stacked, zip(*by_member, strict=True), strict=True))
        shared = context.sample, lessons, [learnt.out_of_sample for learnt in stacked]
        errors = context.pool.map(_error_left, tasks, *shared, label="Variances")
        stacked = list(
            map(_with_intervals, stacked, zip(*predictors, strict=True), errors, strict=True)
        )
        return list(map(_without_idle, stacked))


def _following(lesson: Lesson, first: Learnt) -> Lesson:
    """The lesson for the other members, which is always one of least squares."""
    guess = first.out_of_sample.sum(axis=1)
    return replace(lesson, first=first, moments=lesson.moments.around(guess))


def _with_variance(
    member: Learner,
    learnt: Sequence[Learnt | None],
    lessons: list[Lesson],
    residuals: list[Array],
    context: Context,
) -> Sequence[Predictor | None]:
    if isinstance(member, Correction):
        return [None if each is None else each.predictor for each in learnt]
    return member.add_variance([each for each in learnt if each], lessons, residuals, context)


def _roughness(stacked: Learnt, members: tuple[Learnt | None, ...]) -> float:
    """The weight of the parts that only a rough function needs."""
    is_rough = [part.rough for member in members if member is not None for part in member.parts]
    return float(np.hstack(blend_of(stacked).weights)[ESTIMATE, is_rough].sum())


def _error_left(
    task: tuple[int, float], sample: Sample, lessons: list[Lesson], predicted: list[Array]
) -> ErrorLeft:
    position, roughness = task
    function = predicted[position][:, ESTIMATE]
    gap = gap_of(predicted[position])
    return ErrorLeft.estimate(sample, lessons[position].moments, function, gap, roughness)


def _with_intervals(
    learnt: Learnt, members: tuple[Predictor | None, ...], error_left: ErrorLeft
) -> Learnt:
    blend = blend_of(learnt)
    present = (member for member in members if member is not None)
    pairs = zip(present, blend.weights, strict=True)
    trimmed = [member.trimmed(weights[ESTIMATE]) for member, weights in pairs]
    return replace(learnt, predictor=replace(blend, members=trimmed, error_left=error_left))


def _without_idle(learnt: Learnt) -> Learnt:
    """A member without any weight need not be kept or asked, unless it has found groups."""
    blend = blend_of(learnt)
    kept = [0]
    for j, member in enumerate(blend.members[1:], start=1):
        if blend.weights[j].any() or member.groupings():
            kept.append(j)
    members = [blend.members[j] for j in kept]
    weights = [blend.weights[j] for j in kept]
    return replace(learnt, predictor=replace(blend, members=members, weights=weights))


def blend_of(learnt: Learnt) -> Blend:
    """The predictor that a stack has learnt."""
    assert isinstance(learnt.predictor, Blend)
    return learnt.predictor


def _weigh(
    names: list[str], learnt: list[Learnt | None], moments: Moments, judges: Array | slice
) -> Learnt:
    """Choose the weights that the members leave open, by their loss on the rows that judge."""
    members = [member for member in learnt if member is not None]
    parts = [part for member in members for part in member.parts]
    predictions = np.concatenate([member.out_of_sample for member in members], axis=1)
    weighing = Weighing(parts, predictions[judges], moments.take(judges))
    unpooled = [part.unpooled for part in parts]
    weights = np.array([weighing.weights(), weighing.rival_weights(), unpooled], float)
    constant = weighing.constant(weights[ESTIMATE])

    ends = np.cumsum([len(member.parts) for member in members])
    named = zip(names, learnt, strict=True)
    owners = np.array([name for name, member in named if member for _ in member.parts])
    record = []
    for name in dict.fromkeys(names):
        own = np.flatnonzero(owners == name)
        loss = weighing.loss_of(own) if len(own) else np.nan
        record.append(Record(name, float(weights[ESTIMATE, own].sum()), loss))
    record.append(Record(STACK, weight=np.nan, loss=weighing.loss(weights[ESTIMATE])))

    out_of_sample = with_constant(_three_parts(weights, predictions), constant)
    blend = Blend(
        members=[member.predictor for member in members],
        weights=np.hsplit(weights, ends[:-1]),
        constant=constant,
        error_left=ErrorLeft.none(len(constant)),
        record=record,
    )
    return Learnt(predictor=blend, out_of_sample=out_of_sample, parts=PARTS)


def _three_parts(weights: Array, parts: Array) -> Array:
    """(rows, 3, terms) from the members' parts (rows, parts, terms)."""
    return np.stack([weighted_sum(row, parts) for row in weights], axis=1)


def with_constant(variation: Array, constant: Array) -> Array:
    """(rows, 3, terms): the estimate and its rival get the constant; the unpooled has its own."""
    prediction = variation.copy()
    prediction[:, [ESTIMATE, RIVAL]] += constant
    return prediction


def gap_of(prediction: Array) -> Array:
    """(rows, terms): the estimate less its rival, from a stack's prediction (rows, 3, terms)."""
    return prediction[:, ESTIMATE] - prediction[:, RIVAL]


@dataclass(frozen=True, kw_only=True)
class Blend(Predictor, kind="blend"):
    """A fitted stack."""

    members: list[Predictor]
    weights: list[Array]  # by member: (3, its parts), for the estimate, its rival and the unpooled
    constant: Array  # (terms,)
    error_left: ErrorLeft
    record: list[Record]  # of every learner that was tried, and last of the stack

    @property
    def leaders(self) -> list[Blend]:
        """The stacks that it shares with other outcomes. See `Follower`."""
        return []

    def with_leaders(self, leaders: list[Blend]) -> Self:
        return self

    def read(self, rows: Rows, fold: int | None = None) -> Reading:
        """Its answers for some rows; with a `fold`, those of the models that never saw it."""
        return Reading(self, ask(self.members, rows, fold))

    def out_of_fold(self, rows: Rows, fold: Array) -> Array:
        """(rows, terms): each row's estimate by the models that never saw its fold."""
        predicted = np.empty((len(rows), len(self.constant)))
        for k in np.unique(fold).tolist():
            own = np.flatnonzero(fold == k)
            predicted[own] = self.read(rows.take(own), k).prediction[:, ESTIMATE]
        return predicted

    def can_predict(self, rows: Rows) -> bool:
        return all(member.can_predict(rows) for member in self.members)

    def predict(self, query: Query) -> Array:
        return self.read(query.rows, query.fold).prediction[None]

    def covariance(self, query: Query, weights: Array) -> Array:
        reading = self.read(query.rows)
        return reading.noise() + self.error_left.disagreement_factor * reading.disagreement()

    def sketched(self, number: int) -> Self:
        """With a `sketch` of each member, which serves for estimates alone."""
        pairs = zip(self.members, self.weights, strict=True)
        members = [member.sketch(number, weights[ESTIMATE]) for member, weights in pairs]
        leaders = [leader.sketched(number) for leader in self.leaders]
        return replace(self, members=members).with_leaders(leaders)

    @property
    def _in_use(self) -> list[Predictor]:
        pairs = zip(self.members, self.weights, strict=True)
        return [member for member, weights in pairs if weights[ESTIMATE].any()]

    def basis(self, rows: Rows) -> list[Array]:
        return [block for member in self._in_use for block in member.basis(rows)]

    def interactions(self, rows: Rows) -> list[Interaction]:
        return [each for member in self._in_use for each in member.interactions(rows)]

    def groupings(self) -> list[Grouping]:
        return [grouping for member in self.members for grouping in member.groupings()]

    def without_groups(self) -> Self:
        return replace(self, members=[member.without_groups() for member in self.members])

    def records(self) -> list[list[Record]]:
        """Those of the stacks inside it, if it only wraps some; else its own."""
        return self.members[0].records() or [self.record]

    def check(self, expected: Expected) -> None:
        expect(len(self.members) > 0 and expected.parts == len(PARTS), "a stack with members")
        expect_floats(self.constant, expected.terms)
        self.error_left.check(expected)
        for position, (member, weights) in enumerate(zip(self.members, self.weights, strict=True)):
            expect_floats(weights, len(PARTS), ANY)
            member.check(replace(expected, parts=weights.shape[1], has_guess=position > 0))

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, members=[member.pooled(pooling) for member in self.members])

    def state(self) -> State:
        return {
            "members": self.members,
            "weights": self.weights,
            "constant": self.constant,
            "error_left": self.error_left,
            "record": self.record,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        record = [Record(str(name), *map(float, figures)) for name, *figures in state["record"]]
        return replace(cls(**state), record=record)


@dataclass(frozen=True)
class Reading:
    """A fitted stack's answers for some rows. Each member predicts them once at most."""

    blend: Blend
    queries: list[Query]

    @cached_property
    def variation(self) -> Array:
        """(rows, 3, terms): the weighted sums of the members' parts."""
        parts = np.concatenate([mean_of(query.prediction) for query in self.queries], axis=1)
        return _three_parts(np.hstack(self.blend.weights), parts)

    @property
    def prediction(self) -> Array:
        """(rows, 3, terms): the estimate, its rival and the unpooled part."""
        return with_constant(self.variation, self.blend.constant)

    def covariance(self, gap: Array, single_fold: bool) -> Array:
        """(rows, terms, terms) of the estimate: noise + disagreement + the error that is left.

        - The noise is each member's own `covariance`: the guide's posterior, and the trees'
          Σ weight² × residual². It counts more than once where the function is complex.
        - The disagreement is the covariance between the folds' models. It counts once more for an
          estimate from a `single_fold`'s model, as a training row's is.
        - The error that is left is estimated from the training rows' residuals. More of it goes to
          rows with a large `gap` (rows, terms) to the rival estimate, which is the plain trees'.

        The sum is widened in the tails of the features that matter. For an individual effect,
        `EffectModel.covariance` then adds the ATE's own variance.
        """
        left = self.blend.error_left
        disagreement = (left.disagreement_factor + single_fold) * self.disagreement()
        allowance = left.allowance(gap)
        noise = np.broadcast_to(self.noise(), allowance.shape)
        total = left.noise_factor(noise)[:, None, None] * noise + disagreement + allowance
        return total * left.widening(self.queries[0].rows)[:, None, None]

    def noise(self) -> Array:
        """The sum of the members' own covariances."""
        pairs = zip(self.queries, self.blend.weights, strict=True)
        each = (query.predictor.covariance(query, weights[ESTIMATE]) for query, weights in pairs)
        return np.asarray(sum(each))

    def disagreement(self) -> Array:
        """The covariance between the folds' models, which differ in the terms that they chose."""
        pairs = zip(self.queries, self.blend.weights, strict=True)
        each = (query.predictor.disagreement(query, weights[ESTIMATE]) for query, weights in pairs)
        by_member = list(_present(each))
        if not by_member:
            return np.zeros(())
        by_fold = reduce(np.add, by_member)
        return outer_squares(np.moveaxis(by_fold, 0, -1)) / len(by_fold)

    def leaves(self, trees: int) -> Array | None:
        """(halves, trees, rows), from the first member that has trees."""
        return next(_present(query.predictor.leaves(query, trees) for query in self.queries), None)


def _present(answers: Iterator[Array | None]) -> Iterator[Array]:
    return (answer for answer in answers if answer is not None)


def outer_squares(draws: Array) -> Array:
    """(rows, terms, terms): the sum of d d' over the draws d in (rows, terms, draws)."""
    return np.einsum("ikr,ilr->ikl", draws, draws)
