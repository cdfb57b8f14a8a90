"""Shapley shares of a function's values, against a population of reference rows.

Start from a reference row r, and give it the features of a row x one at a time, in some order.
Each feature is credited with the change that it brings, so the credits add up to f(x) - f(r).
A feature's Shapley share is its mean credit over all orders and all reference rows.

Four things make a few quick walks enough:

- Each order is also walked backwards. That is exact for interactions of two features.
- The drawn reference rows are calibrated, as a survey is. All candidates are walked to a few probe
  rows, and the drawn ones are weighted so that their mean credits there match those of all.
- Each walk reads its own sketch of the function, such as a few of a forest's trees. Over all walks
  their errors nearly cancel.
- Features whose credits are small need fewer walks. In the others they come and go in one step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcf.data import Array, Rows

MOST_CANDIDATES = 2000  # of reference rows
PROBES = 4
RIDGE = 0.01  # keeps the weights moderate; as a share of the signatures' variance
# A feature is minor if its credits are smaller than this share of the largest. It then gets this
# share of the walks, which leaves it at most half of that feature's error.
MINOR_SHARE = 1 / 4
TINY = 1e-300
BATCH_ROWS = 100_000  # that are predicted at once


class Plan(NamedTuple):
    """The walks that every row gets."""

    references: Rows  # from which they start
    steps: Array  # (walks, features) at which each feature is exchanged
    weights: Array  # (walks,)
    by_feature: Array  # (walks, features): the same, but a minor feature has weights of its own


@dataclass(frozen=True, kw_only=True)
class Game:
    """A function of rows, and the features whose shares are sought."""

    function: Callable[[Rows, int | None], Array]  # gives (rows,): exactly, or in a numbered sketch
    features: Array  # their positions among the rows' codes

    def shares(
        self, rows: Rows, population: Rows, weight: Array, walks: int, rng: np.random.Generator
    ) -> Array:
        """(rows, features), from so many `walks` for each row."""
        plan = self._plan(population, weight, walks, rng)
        total = np.zeros((len(rows), len(self.features)))
        for walk, (steps, weights) in enumerate(zip(plan.steps, plan.by_feature, strict=True)):
            start = plan.references.take(np.full(len(rows), walk))
            total += weights * self._credits(rows, start, np.tile(steps, (len(rows), 1)), walk)

        # What the sketches leave unexplained goes to the features in proportion to their shares.
        base = plan.weights @ self.function(plan.references, None)
        left = self.function(rows, None) - base - total.sum(axis=1)
        size = np.abs(total)
        return total + left[:, None] * size / (size.sum(axis=1, keepdims=True) + TINY)

    def _plan(self, population: Rows, weight: Array, walks: int, rng: np.random.Generator) -> Plan:
        drawn = rng.permutation(len(population))[:MOST_CANDIDATES]
        candidates = population.take(drawn)
        share = weight[drawn] / weight[drawn].sum()
        # Each candidate keeps one order: the step at which each feature is exchanged.
        steps = rng.random((len(drawn), len(self.features))).argsort(axis=1)

        probes = [candidates.take(np.full(len(drawn), probe)) for probe in range(PROBES)]
        credits = np.stack([self._credits(each, candidates, steps, 0) for each in probes], axis=1)
        size = np.sqrt(share @ np.mean(credits**2, axis=1))
        is_minor = size < MINOR_SHARE * size.max()

        references = rng.choice(len(drawn), min(walks, len(drawn)), replace=False, p=share)
        full_walks = math.ceil(MINOR_SHARE * len(references))

        def weights_of(count: int, features: Array | slice) -> Array:
            signatures = credits[:, :, features].reshape(len(drawn), -1)
            weights = calibrated(signatures[references[:count]], target=share @ signatures)
            return np.pad(weights, (0, len(references) - count))

        weights = weights_of(len(references), slice(None))
        by_feature = np.where(is_minor, weights_of(full_walks, is_minor)[:, None], weights[:, None])

        orders = steps[references]
        for order in orders[full_walks:]:
            order[:] = _joined(order, is_minor)
        return Plan(candidates.take(references), orders, weights, by_feature)

    def _credits(self, rows: Rows, references: Rows, steps: Array, sketch: int) -> Array:
        """(rows, features): from each row's reference, the mean of its order and the reverse."""
        size = max(1, BATCH_ROWS // (2 * len(self.features)))
        credits = []
        for start in range(0, len(rows), size):
            part = np.arange(start, min(start + size, len(rows)))
            credits.append(self._walk(rows.take(part), references.take(part), steps[part], sketch))
        return np.concatenate(credits)

    def _walk(self, rows: Rows, references: Rows, steps: Array, sketch: int) -> Array:
        """The two walks make a round trip, on which each feature comes once and goes once.

        With the order a, b, c, the trip visits none, a, ab, abc, bc, c and none again. The credit
        of b is half of f(ab) - f(a), plus half of f(bc) - f(c).
        """
        count = steps.max() + 1
        stops = np.arange(2 * count)[:, None]
        first = np.ascontiguousarray(steps.T)[:, None]
        is_own = (first < stops) & (stops <= first + count)  # (features, stops, rows)
        mixed = self._mixed(rows, references, is_own)
        values = self.function(mixed, sketch).reshape(2 * count, len(rows))
        changes = np.diff(values, axis=0, append=values[:1])
        by_step = (changes[:count] - changes[count:]) / 2
        return np.take_along_axis(by_step.T, steps, axis=1)

    def _mixed(self, rows: Rows, references: Rows, is_own: Array) -> Rows:
        """The rows at every stop, with their references' features where they lack their own."""
        own = rows.take(np.tile(np.arange(len(rows)), is_own.shape[1]))
        for name in ("codes", "values"):
            given = getattr(rows, name)[self.features, None]
            borrowed = getattr(references, name)[self.features, None]
            mixed = np.where(is_own, given, borrowed)
            getattr(own, name)[self.features] = mixed.reshape(-1, len(own))
        return own


def _joined(steps: Array, together: Array) -> Array:
    """(features,): the same order, but with some features all at the step of one of them."""
    _, joined = np.unique(np.where(together, steps[together.argmax()], steps), return_inverse=True)
    return joined


def calibrated(points: Array, target: Array) -> Array:
    """Weights near equal that sum to one, and give the points (rows, any) about this mean.

    They are those of the regression estimator (Deville and Särndal 1992), with a ridge.
    """
    count = len(points)
    mean = points.mean(axis=0)
    centred = points - mean
    gram = centred @ centred.T
    ridge = RIDGE * np.trace(gram) / count or 1  # Equal points keep equal weights.
    return 1 / count + np.linalg.solve(gram + ridge * np.eye(count), centred @ (target - mean))
