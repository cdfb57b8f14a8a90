"""A factor that the effects in all of a design's equations share, and that need not be learnt twice.

An instrument's effects on Y - θD and on D are both in proportion to compliance. With a first guess
k(x) at that, the learners get k(x) W̃ in the place of W̃. What is left to learn is then as simple as
the treatment's effect itself, and rows count by what the instrument tells of them.
"""

from dataclasses import dataclass

import numpy as np

from mcf.checking import Expected, expect
from mcf.data import Array
from mcf.learners import Prognosis
from mcf.state import Saved, State

LEAST = 0.2  # of the average


def away_from_zero(values: Array, average: float) -> Array:
    """The values as shares of their average, which are not near zero."""
    return np.maximum(values / average, LEAST)


@dataclass(frozen=True, kw_only=True)
class Multiplier(Saved, kind="multiplier"):
    response: int  # whose prognosis has the first guess
    average: float  # of that guess

    def of(self, prognosis: Prognosis) -> Array:
        """(rows,): k(x)."""
        return away_from_zero(prognosis.effects[:, 0], self.average)

    def check(self, expected: Expected) -> None:
        expect(0 <= self.response < expected.terms, "a response")
        expect(0 < abs(self.average) < np.inf, "an average to divide by")

    def state(self) -> State:
        return {"response": self.response, "average": self.average}
