"""Each row's curve along the dose, and the doubly robust mean of those curves.

A row's curve is its line, plus its own multiple b(x) of the bend in a shape g that all rows share:

    μ(x, d) = m(x) + τ(x) (d - e(x)) + b(x) [g(d) - E[g(D) | x] - β(x) (d - e(x))].

The mean curve is that of Kennedy, Ma, McHugh and Small (2017). It smooths, along the dose,

    mean_j μ(X_j, D) + (Y - μ(X, D)) × f(D) / f(D | X),

which has the right mean if either these curves or the densities f are right.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcf.centering.support import DEFAULT_FLOOR
from mcf.data import Array
from mcf.data.doses import Dose, expectation
from mcf.data.grouping import Cells
from mcf.designs.slopes import DOSE, SlopeScores
from mcf.learners.doses import Bins, smooth

LARGEST_RATIO = 40  # of the densities; beyond it, the rows' curves take over
POOLED_ROWS = 40  # a bin's variance is pooled with that of about so many rows on either side,
POOLED_SHARE = 0.03  # or of this share of them


@dataclass(frozen=True, kw_only=True)
class RowCurves:
    """μ(x, d) - m(x) = offset + line × d + bend × g(d), each of the three (rows,)."""

    dose: Dose
    shape: Array  # (knots,) g
    offset: Array
    line: Array
    bend: Array

    @classmethod
    def of(
        cls, dose: Dose, shape: Array, distribution: Array, slope: Array, bend: Array, beta: Array
    ) -> Self:
        line = slope - bend * beta
        offset = -line * dose.mean(distribution) - bend * expectation(distribution, shape)
        return cls(dose=dose, shape=shape, offset=offset, line=line, bend=bend)

    def at(self, doses: Array) -> Array:
        """(rows, doses)"""
        bent = np.outer(self.bend, self.dose.interpolate(self.shape, doses))
        return self.offset[:, None] + np.outer(self.line, doses) + bent

    def each_at(self, doses: Array) -> Array:
        """(rows,): each row's at its own dose."""
        bent = self.bend * self.dose.interpolate(self.shape, doses)
        return self.offset + self.line * doses + bent

    def mean_at(self, doses: Array, share: Array) -> Array:
        """(doses,): over the rows, by these shares."""
        bent = share @ self.bend * self.dose.interpolate(self.shape, doses)
        return share @ self.offset + share @ self.line * doses + bent


class MeanCurve(NamedTuple):
    """The mean outcome of some rows at some doses."""

    estimate: Array  # (doses,)
    modelled: Array  # (doses,) the mean of the rows' own curves
    influence: Array  # (rows, doses)
    leverage: Array  # (rows, doses) the weight of each row's noise
    doubt: Array  # (doses, doses) what smoothing may have missed
    unsupported: Array  # (doses,) the share of the rows that have no counterparts there


def curve_residual(
    scores: SlopeScores, outcome: int, curves: RowCurves, absorbed: list[Cells]
) -> Array:
    """(rows,): Y - μ(X, D), less the mean of the other rows in any group that confounds."""
    mean = scores.fitted(outcome)[:, 0]
    residual = scores.response[:, outcome] - mean - curves.each_at(scores.sample.columns[DOSE])
    weight = scores.sample.weight
    for cells in absorbed:
        mass = cells.total(weight)[cells.cell] - weight
        others = cells.total(weight * residual)[cells.cell] - weight * residual
        residual = np.where(mass > 0, residual - others / mass.clip(1e-300), 0)
    return residual


def mean_curve(
    scores: SlopeScores, outcome: int, curves: RowCurves, residual: Array, rows: Array, doses: Array
) -> MeanCurve:
    """Among the scored rows at the positions `rows`."""
    sample = scores.sample
    dose = scores.dose
    own = sample.columns[DOSE][rows]
    weight = sample.weight[rows]
    share = weight / weight.sum()
    everyone = np.zeros(len(sample))
    everyone[rows] = share
    level = scores.fitted(outcome)[rows, 0]

    distribution = scores.propensity[rows]
    relative = distribution / (share @ distribution)  # f(d | x) / f(d) at the knots
    ratio = (dose.memberships(own) / np.maximum(relative, 1 / LARGEST_RATIO)).sum(axis=1)
    correction = ratio * residual[rows]

    bins = Bins.of(own, weight)
    means = share @ level + curves.mean_at(bins.doses, everyone) + bins.means(correction)
    variances = bin_variances(bins, correction, sample.cluster[rows])
    smoothed = smooth(bins, means, variances, doses, noise=float(residual[rows].std()) or 1e-9)

    leverage = smoothed.smoother.T[bins.bin] * (bins.share * ratio)[:, None]
    by_row = level[:, None] + curves.at(doses)[rows]
    modelled = share @ by_row
    return MeanCurve(
        estimate=smoothed.estimate,
        modelled=modelled,
        influence=leverage * residual[rows, None] + share[:, None] * (by_row - modelled),
        leverage=leverage,
        doubt=smoothed.doubt,
        unsupported=dose.interpolate(share @ (relative < DEFAULT_FLOOR), doses),
    )


def bin_variances(bins: Bins, noise: Array, cluster: Array) -> Array:
    """(bins,): of the means of `noise`. Pooling keeps a bin's own luck from setting its weight."""
    units, unit = np.unique(cluster * len(bins.doses) + bins.bin, return_inverse=True)
    sums = np.bincount(unit, bins.share * noise)
    rows = np.bincount(bins.bin)
    of_a_row = rows * np.bincount(units % len(bins.doses), sums**2)
    width = max(POOLED_SHARE, POOLED_ROWS / len(noise))
    nearness = rows * np.exp(-(((bins.ranks[:, None] - bins.ranks) / width) ** 2) / 2)
    return (nearness @ of_a_row / nearness.sum(axis=1) / rows).clip(1e-100)
