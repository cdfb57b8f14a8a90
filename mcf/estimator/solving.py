"""Puts a design's equations to the stack that learns effects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcf.data import Array, Index
from mcf.designs import Equation, Equations
from mcf.estimator.effect_model import LevelFeature
from mcf.learners import Blend, Context, Lesson, Stack, with_control
from mcf.learners.learner import Outcome
from mcf.learners.stack import ESTIMATE, UNPOOLED, blend_of, gap_of


@dataclass(frozen=True, kw_only=True)
class Solved:
    """One equation's fitted stack, and its predictions out of sample in the outcome's units."""

    stack: Blend
    scale: float
    level: LevelFeature | None
    effects: Array  # (rows, arms - 1)
    unpooled: Array  # (rows, arms - 1)
    gap: Array  # (rows, arms - 1)


def solve_equations(
    equations: Equations,
    features: Array,
    stack: Stack,
    context: Context,
    prognoses: list[Blend] | None,
    factor: Array | None,
) -> list[Solved]:
    """The effects in each equation, as functions of these features.

    With the responses' `prognoses`, the level is a feature too, and the outcomes are modelled.
    With a `factor` (rows,), the stack learns the effects over it.
    """
    sample = context.sample
    scales: list[float] = []
    levels: list[LevelFeature | None] = []

    def lessons() -> Iterator[Lesson]:
        for weights, equation in zip(equations.mixing, equations.each, strict=True):
            moments = equation.moments
            if factor is not None:
                moments = replace(moments, w=moments.w * factor[:, None])
                equation = equation._replace(moments=moments, outcome=None)
            scale = float(np.sqrt(np.mean(moments.weight * moments.y**2)))
            scales.append(scale / equations.unit)
            lesson = _lesson(equation, scale or 1)
            if prognoses is None:
                levels.append(None)
                yield lesson
                continue
            index = Index.of(equation.level[:, None], scale or 1)
            levels.append(LevelFeature(weights=weights, index=index))
            first, *others = np.flatnonzero(weights)
            outcome = None
            if equation.outcome is not None:
                outcome = Outcome(
                    values=equation.outcome / (scale or 1),
                    scale=scale or 1,
                    prognosis=None if others else prognoses[first],
                )
            indices = index.append(sample.codes[:0], equation.level[:, None])
            yield replace(lesson, indices=indices, outcome=outcome)

    # Ray stores an object once, but a copy of it again.
    bare = sample if sample.frames is None else replace(sample, frames=None)
    if equations.arm is not None:
        bare = replace(bare, arm=equations.arm)
    narrow = replace(context, sample=bare.with_features(features))
    solved = []
    for e, learnt in enumerate(stack.learn_each(lessons(), narrow)):
        predicted = scales[e] * learnt.out_of_sample
        gap = gap_of(predicted)
        if factor is not None:
            predicted *= factor[:, None, None]
        solved.append(
            Solved(
                stack=blend_of(learnt),
                scale=scales[e],
                level=levels[e if learnt.indices_of is None else learnt.indices_of],
                effects=predicted[:, ESTIMATE],
                unpooled=predicted[:, UNPOOLED],
                gap=gap,
            )
        )
    return solved


def _lesson(equation: Equation, scale: float) -> Lesson:
    """The equation with an outcome of order one, so that no learner depends on its units."""
    level = equation.level[:, None]
    return Lesson(
        moments=replace(equation.moments, y=equation.moments.y / scale),
        arm_means=(level + with_control(equation.effects)) / scale,
    )
