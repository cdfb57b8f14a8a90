"""One outcome's function, as its leaders' functions plus a small one of its own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mcf.checking import Expected, expect_floats
from mcf.data import Array, Rows
from mcf.data.grouping import Grouping
from mcf.learners.blend import weighted_sum
from mcf.learners.learner import Interaction
from mcf.learners.stack import Blend, Reading, gap_of
from mcf.state import State


@dataclass(frozen=True, kw_only=True)
class Follower(Blend, kind="follower"):
    """f(x) = constant + Σ_k loadings[k] × the variation of stack k: the leaders, and last its own.

    All outcomes have the same leaders, so whatever holds the outcomes saves and pools those.
    """

    followed: list[Blend]
    weight_in_sums: Array  # (leaders,) of its outcome, in those that the leaders learnt
    loadings: Array  # (leaders + 1,)
    variance_factors: Array  # (leaders + 1,) of each stack's covariance
    sharing_error: Array  # (terms, terms) from the loadings' noise, and what the leaders missed

    @property
    def leaders(self) -> list[Blend]:
        return self.followed

    def with_leaders(self, leaders: list[Blend]) -> Self:
        return replace(self, followed=leaders)

    def read(self, rows: Rows, fold: int | None = None) -> Reading:
        readings = [*(leader.read(rows, fold) for leader in self.leaders), super().read(rows, fold)]
        return SummedReading(blend=self, queries=readings[-1].queries, readings=readings)

    def interactions(self, rows: Rows) -> list[Interaction]:
        shared = [
            each._replace(values=loading * each.values)
            for loading, leader in zip(self.loadings[:-1], self.leaders, strict=True)
            for each in leader.interactions(rows)
        ]
        return shared + super().interactions(rows)

    def groupings(self) -> list[Grouping]:
        return [
            each for leader in self.leaders for each in leader.groupings()
        ] + super().groupings()

    def without_groups(self) -> Self:
        leaders = [leader.without_groups() for leader in self.leaders]
        return super().without_groups().with_leaders(leaders)

    def check(self, expected: Expected) -> None:
        super().check(expected)
        expect_floats(self.weight_in_sums, len(self.leaders))
        expect_floats(self.loadings, len(self.leaders) + 1)
        expect_floats(self.variance_factors, len(self.leaders) + 1)
        expect_floats(self.sharing_error, expected.terms, expected.terms)
        for leader in self.leaders:
            leader.check(expected)

    def state(self) -> State:
        return super().state() | {
            "weight_in_sums": self.weight_in_sums,
            "loadings": self.loadings,
            "variance_factors": self.variance_factors,
            "sharing_error": self.sharing_error,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return super().from_state(state | {"followed": []})


@dataclass(frozen=True)
class SummedReading(Reading):
    """The answers of the leaders and, last, of the follower's own stack."""

    blend: Follower
    readings: list[Reading]

    @cached_property
    def variation(self) -> Array:
        variations = [each.variation for each in self.readings]
        return weighted_sum(self.blend.loadings, np.stack(variations, axis=1))

    def covariance(self, gap: Array, single_fold: bool) -> Array:
        """Each stack has its own gap to its rival."""
        parts = [each.covariance(gap_of(each.variation), single_fold) for each in self.readings]
        summed = weighted_sum(self.blend.variance_factors, np.stack(parts, axis=1))
        return summed + self.blend.sharing_error

    def leaves(self, trees: int) -> Array | None:
        return self.readings[0].leaves(trees)
