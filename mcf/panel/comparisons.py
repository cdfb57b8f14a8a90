"""Compares a cohort with untreated units, time by time, as in Callaway and Sant'Anna (2021).

A cell is a cohort at a time. Its rows are the changes since its base, which is the last time
before the cohort's start, less what the features predict of them. The comparison units are weighted
by their odds of being in the cohort. The effect on the treated is the difference of the two sides'
means, which is right if either the predictions or the odds are.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from mcf.centering.support import floor_of_share
from mcf.config import Config
from mcf.data import Array
from mcf.effects.inference import inflation
from mcf.effects.sources import reciprocal
from mcf.panel.layout import ABSENT, Panel
from mcf.panel.trends import Trends

ALONE = 1 - 1e-9  # a cluster with this share of the comparisons' weight is the only one


@dataclass(frozen=True, kw_only=True)
class Cells:
    """One cohort's cells, as tables (units, times). Each group of units has cells of its own."""

    start: int
    treated: Array  # each row's weight on that side; zero without common support
    others: Array  # the comparisons' weights, which add up to the treated's in each cell
    odds: Array  # of being treated in the cell, scaled as those weights are
    hat: Array  # the share of the comparisons' weight that is in the row's cluster
    member: Array  # (units,) each one's group

    @classmethod
    def of(cls, panel: Panel, trends: Trends, start: int, member: Array, config: Config) -> Self:
        time = np.arange(len(panel.times))
        present = (panel.row != ABSENT) & (panel.row[:, [start - 1]] != ABSENT)
        weight = panel.weight[:, None] * present * (time != start - 1)
        untreated_until = np.maximum(time, time[-1] if panel.against_never else start)
        treated = weight * (panel.start == start)[:, None]
        others = weight * (panel.start[:, None] > untreated_until)

        # P(starts then | x) / P(is still untreated | x), which is infinite where nobody is.
        staying = (1 - trends.hazard[:, start:]).cumprod(axis=1)[:, untreated_until - start]
        odds = trends.hazard[:, [start]] * reciprocal(staying)
        share_of_others = others.sum(axis=0) * reciprocal((treated + others).sum(axis=0))
        supported = 1 / (1 + odds) >= floor_of_share(share_of_others, config)
        others = others * odds * supported

        per_total = reciprocal(totals(others, member))
        hat = totals(others, panel.cluster * (member.max() + 1) + member) * per_total
        # The comparisons' noise cannot be told from a single cluster.
        has_several = (per_total > 0) & (totals(others * hat, member) * per_total < ALONE)
        treated = treated * supported * has_several
        scale = totals(treated, member) * per_total
        return cls(
            start=start,
            treated=treated,
            others=others * scale,
            odds=odds * scale,
            hat=hat,
            member=member,
        )

    def changes(self, path: Array) -> Array:
        """A path's changes since the base, less their mean among the cell's comparisons."""
        change = np.nan_to_num(path - path[:, [self.start - 1]])
        per_total = reciprocal(totals(self.others, self.member))
        return change - totals(self.others * change, self.member) * per_total


def totals(values: Array, group: Array) -> Array:
    """For each row of `values` (units, any), the sums over all units of its group."""
    if not group.any():
        return values.sum(axis=0, keepdims=True)
    _, number = np.unique(group, return_inverse=True)
    in_group = sparse.csr_array((np.ones(len(group)), (number, np.arange(len(group)))))
    return (in_group @ values)[number]


class Sides(NamedTuple):
    """What each unit adds to some estimates, as tables (units, estimates)."""

    treated: Array  # its weight among the treated
    others: Array  # and among the comparisons
    treated_sum: Array  # of weight × change
    others_sum: Array
    others_noise: Array  # that sum, corrected for its cluster's pull on the cells' means
    correction: Array  # what removing the remainder has added to the treated's sum

    @classmethod
    def of(cls, cells: Cells, panel: Panel, trends: Trends, outcome: int, counts: Array) -> Self:
        """`counts` (times, estimates) says which of the cohort's cells are in which estimate."""
        remainder = trends.remainder[outcome]
        change = cells.changes(panel.outcome[outcome] - trends.path[outcome] - remainder)
        return cls(
            treated=cells.treated @ counts,
            others=cells.others @ counts,
            treated_sum=(cells.treated * change) @ counts,
            others_sum=(cells.others * change) @ counts,
            others_noise=(cells.others * change * inflation(cells.hat)) @ counts,
            correction=-(cells.treated * cells.changes(remainder)) @ counts,
        )

    def plus(self, other: Sides) -> Sides:
        return Sides(*map(np.add, self, other, strict=True))

    def by_group(self, member: Array, groups: int) -> Sides:
        """One estimate for each group, from a single one for all."""
        in_group = member[:, None] == np.arange(groups)
        return Sides(*(values * in_group for values in self))
