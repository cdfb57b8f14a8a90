"""A ranking's targeting operator characteristic (TOC), and its area (Yadlowsky et al. 2021)."""

from typing import Literal

import numpy as np

from mcf.data import Array

Weighting = Literal["autoc", "qini"]
WINDOW = 0.05  # the effect at a threshold is the mean score within this share of it


class Ranking:
    """Rows by falling priority. Tied rows share their mean score, so their order is moot."""

    def __init__(self, scores: Array, priorities: Array, weight: Array) -> None:
        self.order = np.lexsort([weight, -priorities])
        ranked = priorities[self.order]
        self.tie = np.cumsum(np.append(False, ranked[1:] != ranked[:-1]))
        self.weight = weight[self.order] / weight.sum()
        self.share = self.weight.cumsum()
        scores = scores[self.order] - scores[0]
        self.scores = scores - self.weight @ scores
        # A constant ranking has a TOC of exactly zero, whatever rounding would leave.
        self.sums = (self.weight * self._over_ties(self.scores)).cumsum() * (self.tie[-1] > 0)

    def _over_ties(self, values: Array) -> Array:
        means = np.bincount(self.tie, self.weight * values) / np.bincount(self.tie, self.weight)
        return means[self.tie]

    def _influence(self, slope: Array, rest: Array) -> Array:
        """weight × (slope × score + rest), centred and in the caller's order of rows."""
        values = (self._over_ties(slope) * self.scores + self._over_ties(rest)) * (self.tie[-1] > 0)
        influence = np.empty(len(values))
        influence[self.order] = self.weight * (values - self.weight @ values)
        return influence

    def area(self, weighting: Weighting) -> tuple[float, Array]:
        """The RATE, and each row's influence: the derivative by its log weight."""

        def from_here_on(values: Array) -> Array:
            return values[::-1].cumsum()[::-1]

        toc = self.sums / self.share
        emphasis = self.share if weighting == "qini" else 1
        mass = self.weight * emphasis
        slope = from_here_on(mass / self.share) - mass.sum()
        rest = emphasis * toc - from_here_on(mass * toc / self.share)
        if weighting == "qini":
            rest += from_here_on(self.weight * toc)
        return float(mass @ toc), self._influence(slope, rest)

    def toc(self, q: float) -> tuple[float, Array]:
        """The mean score of the top share `q` less that of all rows, and each row's influence."""

        def total(share: float) -> float:
            return float(np.interp(share, np.append(0, self.share), np.append(0, self.sums)))

        inside = self._over_ties(((q - self.share) / self.weight + 1).clip(0, 1))
        low, high = max(q - WINDOW, 0), min(q + WINDOW, 1)
        at_threshold = (total(high) - total(low)) / (high - low)
        return total(q) / q, self._influence(inside / q - 1, -at_threshold * inside / q)
