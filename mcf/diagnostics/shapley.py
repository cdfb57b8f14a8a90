"""Shapley shares of a function's values, against a population of reference rows.

Start from a reference row r, and give it the features of a row x one at a time, in some order.
Each feature is credited with the change that it brings, so the credits add up to f(x) - f(r).
A feature's Shapley share is its mean credit over all orders and all reference rows.

Three things make a few quick walks enough:

- Each order is also walked backwards. That is exact for interactions of two features.
- The drawn reference rows are calibrated, as a survey is. All candidates are walked to a few probe
  rows, and the drawn ones are weighted so that their mean credits there match those of all.
- Each walk reads its own sketch of the function, such as a few of a forest's trees. Over all walks
  their errors nearly cancel.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mcf.data import Array, Rows

MOST_CANDIDATES = 2000  # of reference rows
PROBES = 4
RIDGE = 0.01  # keeps the weights moderate; as a share of the signatures' variance
TINY = 1e-300
BATCH_ROWS = 100_000  # that are predicted at once


@dataclass(frozen=True, kw_only=True)
class Game:
    """A function of rows, and the features whose shares are sought."""

    function: Callable[[Rows, int | None], Array]  # gives (rows,): exactly, or in a numbered sketch
    features: Array  # their positions among the rows' codes

    def shares(
        self, rows: Rows, population: Rows, weight: Array, walks: int, rng: np.random.Generator
    ) -> Array:
        """(rows, features), from so many `walks` for each row."""
        drawn = rng.permutation(len(population))[:MOST_CANDIDATES]
        candidates = population.take(drawn)
        share = weight[drawn] / weight[drawn].sum()
        # Each candidate keeps one order: the step at which each feature is exchanged.
        steps = rng.random((len(drawn), len(self.features))).argsort(axis=1)

        probes = [candidates.take(np.full(len(drawn), probe)) for probe in range(PROBES)]
        signatures = np.hstack([self._credits(each, candidates, steps, 0) for each in probes])
        references = rng.choice(len(drawn), min(walks, len(drawn)), replace=False, p=share)
        weights = calibrated(signatures[references], target=share @ signatures)

        total = np.zeros((len(rows), len(self.features)))
        for walk, reference in enumerate(references):
            same = np.full(len(rows), reference)
            total += weights[walk] * self._credits(rows, candidates.take(same), steps[same], walk)

        # What the sketches leave unexplained goes to the features in proportion to their shares.
        base = weights @ self.function(candidates.take(references), None)
        left = self.function(rows, None) - base - total.sum(axis=1)
        size = np.abs(total)
        return total + left[:, None] * size / (size.sum(axis=1, keepdims=True) + TINY)

    def _credits(self, rows: Rows, references: Rows, steps: Array, sketch: int) -> Array:
        """(rows, features): from each row's reference, the mean of its order and the reverse."""
        count = len(self.features)
        size = max(1, BATCH_ROWS // (2 * count))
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
        count = len(self.features)
        stops = np.arange(2 * count)[:, None, None]
        is_own = (steps < stops) & (stops <= steps + count)  # (stops, rows, features)
        mixed = self._mixed(rows, references, is_own)
        values = self.function(mixed, sketch).reshape(2 * count, len(rows))
        changes = np.diff(values, axis=0, append=values[:1])
        by_step = (changes[:count] - changes[count:]) / 2
        return np.take_along_axis(by_step.T, steps, axis=1)

    def _mixed(self, rows: Rows, references: Rows, is_own: Array) -> Rows:
        """The rows at every stop, with their references' features where they lack their own."""
        position = np.tile(np.arange(len(rows)), len(is_own))
        own = rows.take(position)
        is_borrowed = ~is_own.reshape(len(position), -1).T  # (features, stops × rows)
        mixed = {}
        for name in ("codes", "values"):
            table = getattr(own, name).copy()
            borrowed = getattr(references, name)[self.features][:, position]
            table[self.features] = np.where(is_borrowed, borrowed, table[self.features])
            mixed[name] = table
        return replace(own, **mixed)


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
