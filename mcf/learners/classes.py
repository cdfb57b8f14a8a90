"""Class probabilities from a stack of logits: each class against the rest, normalised."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from mcf.checking import Expected, expect, expect_floats
from mcf.data import Array, Rows
from mcf.data.grouping import Grouping
from mcf.disclosure import Pooling
from mcf.learners.learner import (
    Context,
    Interaction,
    Learner,
    Learnt,
    Lesson,
    Part,
    Predictor,
    Query,
    Record,
)
from mcf.learners.moments import proper
from mcf.learners.stack import ESTIMATE, PARTS, Blend, Stack, blend_of
from mcf.state import State


@dataclass(frozen=True)
class OneAgainstRest(Learner):
    """The stack's weights maximise the likelihood out of fold, which keeps it calibrated."""

    stack: Stack

    def learn(self, lessons: list[Lesson], context: Context) -> list[Learnt]:
        return [self._learn_classes(lesson, context) for lesson in lessons]

    def _learn_classes(self, lesson: Lesson, context: Context) -> Learnt:
        moments = lesson.moments
        shares = np.average(moments.y, axis=0, weights=moments.weight)
        classes = [1] if len(shares) == 2 else range(len(shares))
        binary = (replace(moments, y=moments.y[:, k].astype(float), logistic=True) for k in classes)
        stacks = []
        logits = []
        for learnt in self.stack.learn_each((Lesson(moments=each) for each in binary), context):
            stacks.append(blend_of(learnt))
            logits.append(learnt.out_of_sample[:, ESTIMATE, 0].copy())
        return Learnt(
            predictor=ClassProbabilities(stacks=stacks, shares=shares),
            out_of_sample=from_logits(np.column_stack(logits), shares)[:, None],
            parts=(Part(),),
        )


def from_logits(logits: Array, shares: Array) -> Array:
    """(rows, classes), from the logits of every class or, with two, of the second."""
    if len(shares) == 2:
        logits = np.hstack([-logits, logits])
    return proper(expit(logits), shares)


def check_classes(shares: Array, models: int, expected: Expected) -> None:
    """Expect the classes' shares, and a model of each class or, with two, of the second."""
    expect_floats(shares, expected.terms)
    expect(shares > 0, "rows in every class")
    expect(models == (1 if len(shares) == 2 else len(shares)), "a model for each class")
    expect(expected.parts == 1, "probabilities as one part")


@dataclass(frozen=True, kw_only=True)
class ClassProbabilities(Predictor, kind="class_probabilities"):
    stacks: list[Blend]
    shares: Array  # (classes,)

    def predict(self, query: Query) -> Array:
        readings = (stack.read(query.rows, query.fold) for stack in self.stacks)
        logits = np.hstack([reading.prediction[:, ESTIMATE] for reading in readings])
        return from_logits(logits, self.shares)[None, :, None]

    def can_predict(self, rows: Rows) -> bool:
        return all(stack.can_predict(rows) for stack in self.stacks)

    def groupings(self) -> list[Grouping]:
        return [grouping for stack in self.stacks for grouping in stack.groupings()]

    def interactions(self, rows: Rows) -> list[Interaction]:
        return [each for stack in self.stacks for each in stack.interactions(rows)]

    def without_groups(self) -> Self:
        return replace(self, stacks=[stack.without_groups() for stack in self.stacks])

    def records(self) -> list[list[Record]]:
        return [record for stack in self.stacks for record in stack.records()]

    def check(self, expected: Expected) -> None:
        check_classes(self.shares, len(self.stacks), expected)
        for stack in self.stacks:
            stack.check(replace(expected, terms=1, parts=len(PARTS)))

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, stacks=[stack.pooled(pooling) for stack in self.stacks])

    def state(self) -> State:
        return {"stacks": self.stacks, "shares": self.shares}
