"""Lets the learners of a level learn effects, one term of the equation at a time.

In y = w'f(x) + noise, let z be the part of w_k that the other terms do not explain, and r what the
stack's first member leaves of y. By Frisch and Waugh's theorem, the error in its f_k is then the
mean of r / z under the weights z². That is a weighted regression, which any `Correction` can fit.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mcf.checking import Expected, expect, expect_floats
from mcf.data import Array, Rows
from mcf.disclosure import Pooling
from mcf.learners.corrections import Correction
from mcf.learners.folds import Fold, FoldModel, Trial
from mcf.learners.learner import Learner, Part
from mcf.learners.moments import Moments
from mcf.learners.ranges import informed_range, rounded_outward
from mcf.state import State

LENIENCE = 1.0  # in a trial's z-score: an effect is much harder to tell from noise than a level
RANGE_ROWS = 4000  # at most so many set a change's bounds; a limit on cost
STEP = 1 / 64  # to which those bounds are rounded
LEAST_MULTIPLIER = 1e-3  # of its root mean square; the working outcome divides by it


@dataclass(frozen=True, kw_only=True)
class TermFold(Fold):
    """A fold whose equation is that of one term's mean."""

    term: int

    @cached_property
    def _whole(self) -> Moments:
        return self.lesson.moments.take(self.trains)

    @cached_property
    def _whole_guess(self) -> Array:
        guess = self.guess(self.sample.rows)
        assert guess is not None
        return guess

    @cached_property
    def own_guess(self) -> Array:
        return self._whole_guess[:, [self.term]]

    @cached_property
    def moments(self) -> Moments:
        whole = self._whole
        z = whole.own_part(self.term)
        z = np.copysign(np.maximum(np.abs(z), LEAST_MULTIPLIER * z.std()), z)
        y = self.own_guess[:, 0] + whole.residual(self._whole_guess) / z
        return Moments.of_mean(y, whole.weight * z**2)


@dataclass(frozen=True)
class TermChange(FoldModel, kind="term_change"):
    """A change to one term of the first member's function."""

    model: FoldModel
    term: int
    bounds: Array  # (2,) of the change

    @classmethod
    def of(cls, model: FoldModel, fold: TermFold) -> Self:
        few = fold.thinned(RANGE_ROWS)
        change = model.predict(few.sample.rows, few.own_guess)[:, 0]
        bounds = np.array(informed_range(change, few.moments.weight))
        return cls(model, fold.term, rounded_outward(bounds, STEP))

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        assert guess is not None
        change = np.zeros(guess.shape)
        change[:, [self.term]] = self.model.predict(rows, guess[:, [self.term]])
        change[:, self.term] = change[:, self.term].clip(*self.bounds)
        return change

    def check(self, expected: Expected) -> None:
        expect(isinstance(self.term, int) and 0 <= self.term < expected.terms, "a term to change")
        expect_floats(self.bounds, 2)
        self.model.check(replace(expected, terms=1))

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, model=self.model.pooled(pooling))

    def state(self) -> State:
        return {"model": self.model, "term": self.term, "bounds": self.bounds}


@dataclass(frozen=True)
class ByTerm(Correction):
    """In a stack it stands for one member for each term, with its own trial and weight."""

    learner: Correction
    part: Part = Correction.part
    term: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.learner.name)

    def in_stack(self, terms: int) -> list[Learner]:
        return [replace(self, term=term) for term in range(terms)]

    def trial(self, fold: Fold) -> Trial | None:
        narrowed = self._narrowed(fold)
        trial = self.learner.trial(narrowed)
        if trial is None:
            return None
        assert trial.model is not None and isinstance(trial.learner, Correction)
        return Trial(
            learner=replace(self, learner=trial.learner),
            model=TermChange.of(trial.model, narrowed),
            least_z=trial.least_z - LENIENCE,
        )

    def fit(self, fold: Fold) -> FoldModel:
        narrowed = self._narrowed(fold)
        return TermChange.of(self.learner.fit(narrowed), narrowed)

    def _narrowed(self, fold: Fold) -> TermFold:
        return TermFold(
            number=fold.number,
            own=fold.own,
            trains=fold.trains,
            everyone=fold.everyone,
            lesson=fold.lesson,
            seed=fold.seed,
            term=self.term,
        )
