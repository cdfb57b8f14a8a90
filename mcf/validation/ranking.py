"""A ranking's targeting operator characteristic (TOC), and its area (Yadlowsky et al. 2021).

Rows stand in order of falling priority. Row i has a weight w_i, and a score Γ_i from which the
mean score has been taken. The weights add up to 1. Then

    F_i = Σ_(j ≤ i) w_j         is the share of rows down to row i,
    S_i = Σ_(j ≤ i) w_j Γ_j     is the sum of their scores,
    TOC_i = S_i / F_i           is how much more they gain than the average row.

For example, equally weighted scores of 3, 2 and 1 are centred to 1, 0 and -1. Their TOC is 1, 1/2
and 0, and the area under it is 1/2.
"""

from typing import Literal, NamedTuple

import numpy as np

from mcf.data import Array

Weighting = Literal["autoc", "qini"]

# The effect at a threshold is taken as the mean score of the rows within this share of it.
THRESHOLD_WINDOW = 0.05


class Linearised(NamedTuple):
    """A statistic, and each row's influence: the statistic's derivative by the row's log weight."""

    estimate: float
    influence: Array  # (rows,) in the caller's order


class Ranking:
    """Rows in order of falling priority. Tied rows share their mean score."""

    def __init__(self, scores: Array, priorities: Array, weight: Array) -> None:
        # Ordering ties by weight makes F independent of the order in which the rows came.
        self._order = np.lexsort([weight, -priorities])
        ranked = priorities[self._order]
        self._tie = np.cumsum(np.append(False, ranked[1:] != ranked[:-1]))
        self._weight = weight[self._order] / weight.sum()
        self._share = self._weight.cumsum()

        # Subtracting one score first turns constant scores into exact zeros.
        shifted = scores[self._order] - scores[0]
        self._scores = shifted - self._weight @ shifted
        self._sums = (self._weight * self._mean_over_ties(self._scores)).cumsum()

    def area(self, weighting: Weighting) -> Linearised:
        """Return the RATE, Σ_i w_i α_i TOC_i, where α_i is 1 for the AUTOC and F_i for the Qini."""
        if self._all_tied:
            return self._zero()
        toc = self._sums / self._share
        emphasis = self._share if weighting == "qini" else 1
        mass = self._weight * emphasis

        # A row's score enters S from its own rank on, and the mean score at every rank.
        slope = _sums_from_here_on(mass / self._share) - mass.sum()
        # Its weight counts its own TOC, and enters F from its own rank on.
        intercept = emphasis * toc - _sums_from_here_on(mass * toc / self._share)
        if weighting == "qini":  # F is also the emphasis
            intercept += _sums_from_here_on(self._weight * toc)
        return Linearised(estimate=float(mass @ toc), influence=self._influence(slope, intercept))

    def toc(self, q: float) -> Linearised:
        """Return the mean score of the top share `q`, less that of all rows."""
        if self._all_tied:
            return self._zero()
        # The part of each row that lies in the top share: 1 above the threshold and 0 below it.
        inside = ((q - self._share) / self._weight + 1).clip(0, 1)
        inside = self._mean_over_ties(inside)

        # More weight inside the top share pushes rows at the threshold out of it.
        low = max(q - THRESHOLD_WINDOW, 0)
        high = min(q + THRESHOLD_WINDOW, 1)
        effect_at_threshold = (self._sum_down_to(high) - self._sum_down_to(low)) / (high - low)

        slope = inside / q - 1
        intercept = -effect_at_threshold * inside / q
        estimate = self._sum_down_to(q) / q
        return Linearised(estimate=estimate, influence=self._influence(slope, intercept))

    @property
    def _all_tied(self) -> bool:
        return self._tie[-1] == 0

    def _zero(self) -> Linearised:
        """Return the exact statistic of a constant ranking, which rounding would miss."""
        return Linearised(estimate=0.0, influence=np.zeros(len(self._order)))

    def _sum_down_to(self, share: float) -> float:
        """Return S at any share, interpolated between the rows."""
        return float(np.interp(share, np.append(0, self._share), np.append(0, self._sums)))

    def _mean_over_ties(self, values: Array) -> Array:
        """Replace each row's value by the weighted mean of the rows with the same priority."""
        totals = np.bincount(self._tie, self._weight * values)
        means = totals / np.bincount(self._tie, self._weight)
        return means[self._tie]

    def _influence(self, slope: Array, intercept: Array) -> Array:
        """Return the rows' influence, if the derivative by w_i is slope_i Γ_i + intercept_i."""
        derivative = self._mean_over_ties(slope) * self._scores + self._mean_over_ties(intercept)
        # The weights add up to 1, so what one row gains, all rows lose.
        centred = derivative - self._weight @ derivative
        influence = np.empty(len(centred))
        influence[self._order] = self._weight * centred
        return influence


def _sums_from_here_on(values: Array) -> Array:
    """Add to each value all later ones: [1, 2, 3] gives [6, 5, 3]."""
    return values[::-1].cumsum()[::-1]
