"""The individual effects of one equation: a fitted stack, in the outcome's units."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mcf.checking import Expected, expect, expect_floats
from mcf.data import Array, Index, Rows
from mcf.disclosure import Pooling
from mcf.learners import Blend, with_control
from mcf.learners.stack import ESTIMATE, PARTS, UNPOOLED, Reading, gap_of
from mcf.state import Saved, State


class Effects(NamedTuple):
    """Some rows' effects against the control, whose own entries are zero."""

    estimate: Array  # (rows, arms)
    unpooled: Array  # (rows, arms) noisy, but never shrunk to a constant
    covariance: Array | None = None  # (rows, arms, arms), if it was asked for


def standard_errors(covariance: Array) -> Array:
    """(rows, arms): of the effects against the control."""
    return np.sqrt(covariance.diagonal(axis1=1, axis2=2))


@dataclass(frozen=True, kw_only=True)
class Anchor(Saved, kind="anchor"):
    """Ties individual effects to the average effect, which the scores estimate better."""

    shift: Array  # (arms,) makes the supported training rows' effects average to the ATE
    covariance: Array  # (arms, arms) of the ATE

    def state(self) -> State:
        return {"shift": self.shift, "covariance": self.covariance}


@dataclass(frozen=True, kw_only=True)
class LevelFeature(Saved, kind="level_feature"):
    """The outcome's predicted level, as one more feature that effects may vary with."""

    weights: Array  # (responses,) of each response's level in it
    index: Index

    def state(self) -> State:
        return {"weights": self.weights, "index": self.index}


@dataclass(frozen=True, kw_only=True)
class EffectModel(Saved, kind="effect_model"):
    """τ(x) = scale × the stack's prediction + the anchor's shift."""

    stack: Blend
    scale: float  # the root mean square of the centred outcome
    level: LevelFeature | None
    anchor: Anchor
    widest: float  # no two arms of a bounded outcome are further apart than its limits

    @property
    def average(self) -> Array:
        """(arms,): the effect where the stack predicts no variation."""
        return with_control(self.scale * self.stack.constant) + self.anchor.shift

    def predict(self, rows: Rows, factor: Array, intervals: bool) -> Effects:
        """For rows that did not train it. `factor` (rows,) multiplies the stack's prediction."""
        reading = self.stack.read(rows)
        predicted = self.scale * reading.prediction
        covariance = None
        if intervals:
            covariance = self.covariance(reading, gap_of(predicted), factor, single_fold=False)
        predicted *= factor[:, None, None]
        return Effects(
            estimate=self.anchored(with_control(predicted[:, ESTIMATE])),
            unpooled=with_control(predicted[:, UNPOOLED]),
            covariance=covariance,
        )

    def anchored(self, effects: Array) -> Array:
        """Effects (rows, arms), shifted to the ATE and kept within what the outcome allows."""
        shifted = effects + self.anchor.shift
        if np.isinf(self.widest):
            return shifted
        too_wide = np.ptp(shifted, axis=1, keepdims=True) / self.widest
        return shifted / np.maximum(too_wide, 1)

    def covariance(self, reading: Reading, gap: Array, factor: Array, single_fold: bool) -> Array:
        """(rows, arms, arms) of individual effects: the ATE's, plus that of the variation.

        `Reading.covariance` states the parts of the second.
        """
        variation = self.scale**2 * reading.covariance(gap / (self.scale or 1), single_fold)
        variation = variation * factor[:, None, None] ** 2
        return self.anchor.covariance + with_control(with_control(variation), axis=1)

    def with_leaders(self, leaders: list[Blend]) -> Self:
        return replace(self, stack=self.stack.with_leaders(leaders))

    def check(self, expected: Expected) -> None:
        arms = expected.arms
        expect(0 <= self.scale < np.inf and self.widest > 0, "a scale and a range")
        expect_floats(self.anchor.shift, arms)
        expect_floats(self.anchor.covariance, arms, arms)
        if self.level is not None:
            expected = self.level.index.checked(expected, columns=1)
        self.stack.check(replace(expected, terms=arms - 1, parts=len(PARTS)))

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, stack=self.stack.pooled(pooling))

    def state(self) -> State:
        return {
            "stack": self.stack,
            "scale": self.scale,
            "level": self.level,
            "anchor": self.anchor,
            "widest": self.widest,
        }
