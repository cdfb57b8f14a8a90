"""A stack of learners, which is a learner too. Every nuisance and every effect comes from one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from mcf.checking import (
    ANY,
    Expected,
    expect,
    expect_floats,
)
from mcf.data import Array, Rows, mean_of
from mcf.disclosure import Pooling
from mcf.learners.blend import Loss
from mcf.learners.learner import (
    Context,
    Learner,
    Learnt,
    Lesson,
    Part,
    Predictor,
    Prior,
    Query,
    ask,
)
from mcf.learners.moments import Moments
from mcf.remembering import cached_property
from mcf.state import State

# A stack's own prediction has three parts, each a weighted sum of its members' parts.
ESTIMATE, RIVAL, UNPOOLED = range(3)
PARTS = (
    Part(prior=Prior(1), rival=Prior(0)),
    Part(prior=Prior(0), rival=Prior(1)),
    Part(prior=Prior(0), rival=Prior(0), unpooled=True),
)
BIAS_SHARE = 1 / 10  # of the squared gap to the rival; set by simulation, so that intervals cover


@dataclass(frozen=True)
class Stack(Learner):
    """Members learn in turn, and each may build on the one before. Their parts are then weighed."""

    members: tuple[Learner, ...]

    def learn(self, lessons: list[Lesson], context: Context) -> list[Learnt]:
        taught = []  # by member: the lessons as it saw them
        results: list[list[Learnt]] = []  # by member, then by lesson
        for member in self.members:
            if results:
                lessons = list(map(_after, lessons, results[-1]))
            taught.append(lessons)
            results.append(member.learn(lessons, context))

        by_lesson = zip(zip(*results, strict=True), lessons, strict=True)
        stacked = [_weigh(learnt, lesson.moments) for learnt, lesson in by_lesson]
        if not context.intervals:
            return stacked

        residuals = [
            lesson.moments.residual(learnt.out_of_sample[:, ESTIMATE])
            for lesson, learnt in zip(lessons, stacked, strict=True)
        ]
        by_member = [
            member.add_variance(learnt, seen, residuals, context)
            for member, learnt, seen in zip(self.members, results, taught, strict=True)
        ]
        return list(map(_with_members, stacked, zip(*by_member, strict=True)))


def _after(lesson: Lesson, learnt: Learnt) -> Lesson:
    return replace(lesson, earlier=(*lesson.earlier, learnt))


def _with_members(learnt: Learnt, members: tuple[Predictor, ...]) -> Learnt:
    return replace(learnt, predictor=replace(blend_of(learnt), members=list(members)))


def blend_of(learnt: Learnt) -> "Blend":
    """The predictor that a stack has learnt."""
    assert isinstance(learnt.predictor, Blend)
    return learnt.predictor


def _weigh(members: tuple[Learnt, ...], moments: Moments) -> Learnt:
    """Choose the weights that the members leave open, and the constant that goes with them."""
    parts = [part for member in members for part in member.parts]
    predictions = np.concatenate([member.out_of_sample for member in members], axis=1)
    fixed = [(part.prior.mean, part.rival.mean, part.unpooled) for part in parts]
    weights = np.array(fixed, float).T
    constant = np.zeros(predictions.shape[2])
    if any(np.isfinite(part.prior.precision) for part in parts):
        loss = Loss.of(predictions, moments)
        weights[ESTIMATE] = loss.best_weights([part.prior for part in parts])
        weights[RIVAL] = loss.best_weights([part.rival for part in parts])
        variation = weighted_sum(weights[ESTIMATE], predictions)
        constant = moments.best_constant(moments.y - moments.fitted(variation))

    out_of_sample = _three_parts(weights, constant, predictions)
    gap = gap_of(out_of_sample)
    ends = np.cumsum([len(member.parts) for member in members])
    blend = Blend(
        members=[member.predictor for member in members],
        weights=np.hsplit(weights, ends[:-1]),
        constant=constant,
        mean_gap=gap.T @ gap / len(gap),
    )
    return Learnt(predictor=blend, out_of_sample=out_of_sample, parts=PARTS)


def weighted_sum(weights: Array, parts: Array) -> Array:
    """Σ_j weights[j] × parts[:, j]. Unlike BLAS, it rounds a row alike among any other rows."""
    return reduce(np.add, (weight * parts[:, j] for j, weight in enumerate(weights)))


def _three_parts(weights: Array, constant: Array, parts: Array) -> Array:
    """(rows, 3, terms) from the members' parts (rows, parts, terms)."""
    combined = np.stack([weighted_sum(row, parts) for row in weights], axis=1)
    combined[:, ESTIMATE] += constant
    combined[:, RIVAL] += constant
    return combined


def gap_of(prediction: Array) -> Array:
    """(rows, terms): the estimate less its rival, from a stack's prediction (rows, 3, terms)."""
    return prediction[:, ESTIMATE] - prediction[:, RIVAL]


@dataclass(frozen=True, kw_only=True)
class Blend(Predictor, kind="blend"):
    """A fitted stack."""

    members: list[Predictor]
    weights: list[Array]  # by member: (3, its parts), for the estimate, its rival and the unpooled
    constant: Array  # (terms,)
    mean_gap: Array  # (terms, terms) the mean square of the training rows' gaps

    def read(self, rows: Rows) -> "Reading":
        """Its answers for some rows."""
        return Reading(self, ask(self.members, rows))

    def can_predict(self, rows: Rows) -> bool:
        return all(member.can_predict(rows) for member in self.members)

    def predict(self, query: Query) -> Array:
        return Reading(self, ask(self.members, query.rows, query.fold)).prediction[None]

    def covariance(self, query: Query, weights: Array) -> Array:
        reading = self.read(query.rows)
        return reading.noise() + reading.disagreement()

    def check(self, expected: Expected) -> None:
        expect(len(self.members) > 0 and expected.parts == len(PARTS), "a stack with members")
        expect_floats(self.constant, expected.terms)
        expect_floats(self.mean_gap, expected.terms, expected.terms)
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
            "mean_gap": self.mean_gap,
        }


@dataclass(frozen=True)
class Reading:
    """A fitted stack's answers for some rows. Each member predicts them once at most."""

    blend: Blend
    queries: list[Query]

    @cached_property
    def prediction(self) -> Array:
        """(rows, 3, terms): the estimate, its rival and the unpooled part."""
        parts = np.concatenate([mean_of(query.prediction) for query in self.queries], axis=1)
        return _three_parts(np.hstack(self.blend.weights), self.blend.constant, parts)

    def covariance(self, gap: Array, single_fold: bool) -> Array:
        """(rows, terms, terms) of the estimate: noise + disagreement + an allowance for bias.

        - The noise is each member's own `covariance`: the guide's posterior, and the trees'
          Σ weight² × residual².
        - The disagreement is the covariance between the folds' models. It counts twice for an
          estimate from a `single_fold`'s model, as a training row's is.
        - The allowance is a share of the squared `gap` (rows, terms) to the rival estimate, at the
          row itself plus on average. The rival of the guide and the trees is the plain trees alone.

        For an individual effect, `EffectModel.covariance` then adds the ATE's own variance.
        """
        disagreement = self.disagreement() * (2 if single_fold else 1)
        bias = BIAS_SHARE * (outer_squares(gap[..., None]) + self.blend.mean_gap)
        return self.noise() + disagreement + bias

    def noise(self) -> Array:
        """The sum of the members' own covariances."""
        pairs = zip(self.queries, self.blend.weights, strict=True)
        each = (query.predictor.covariance(query, weights[ESTIMATE]) for query, weights in pairs)
        return np.asarray(sum(each))

    def disagreement(self) -> Array:
        """The covariance between the folds' models, which differ in the terms that they chose."""
        by_member = list(_present(query.predictor.disagreement(query) for query in self.queries))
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
