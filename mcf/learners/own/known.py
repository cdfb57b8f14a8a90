"""Propensities that are known by design, so that nothing is learnt."""

from dataclasses import dataclass
from typing import Self

from mcf.checking import Expected, expect, expect_floats
from mcf.data import Array, Rows
from mcf.disclosure import Pooling
from mcf.learners.folds import CrossFitted, FoldModel
from mcf.learners.learner import Context, Learner, Learnt, Lesson, Part
from mcf.learners.moments import proper
from mcf.state import State


@dataclass(frozen=True)
class GivenPropensities(FoldModel, kind="given_propensities"):
    """Reads the propensities that the rows bring."""

    shares: Array  # (arms,)

    def predict(self, rows: Rows, guess: Array | None = None) -> Array:
        assert rows.known_propensity is not None
        return proper(rows.known_propensity, self.shares)

    def can_predict(self, rows: Rows) -> bool:
        return rows.known_propensity is not None

    def check(self, expected: Expected) -> None:
        expect(expected.terms == expected.arms, "given propensities for the arms only")
        expect_floats(self.shares, expected.arms)

    def pooled(self, pooling: Pooling) -> Self:
        return self

    def state(self) -> State:
        return {"shares": self.shares}


class KnownPropensities(Learner):
    """Stands in for a learner of the propensities."""

    name = "known by design"

    def learn(self, lessons: list[Lesson], context: Context) -> list[Learnt]:
        model = GivenPropensities(context.sample.shares)
        given = model.predict(context.sample.rows)[:, None]
        return [Learnt(predictor=CrossFitted([model]), out_of_sample=given, parts=(Part(),))]
