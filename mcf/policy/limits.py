"""Limits on shares, spending and gaps between groups, as one list of linear constraints.

A new kind of limit is a function here that returns `Limit`s, and a line in the problem's `limits`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mcf.data import Array
from mcf.disclosure import FEWEST_ROWS
from mcf.policy.cells import NO_CELL, Cells

# Rounding must not break a limit that is met exactly, so each may be passed by a little.
SLACK = 1e-9  # in rows
SLACK_A_ROW = 1e-12  # and by this for each row that is summed
ROUNDING = 1e-9  # as a share of the limit

CANNOT_BE_MET = "The limits on shares, spending and gaps cannot be met together"


class LimitsNotMet(ValueError):
    """No rule of some kind was found that keeps to all limits."""


class Limit(NamedTuple):
    """The constraint  least ≤ Σ_rows weight × (places[cell, arm] + money × cost) ≤ most.

    It is scaled so that a row of weight 1 uses up to about 1.
    """

    places: Array  # (cells + 1, arms), or (arms,) if all cells count alike
    most: float
    least: float = -np.inf
    money: float = 0.0


def share_limit(counted: Array, share: float, weight: Array) -> list[Limit]:
    """Limit the share of rows in the `counted` arms together."""
    return [Limit(places=counted.astype(float), most=share * weight.sum())] if share < 1 else []


def budget_limit(budget_a_row: float, costs: Array, weight: Array) -> list[Limit]:
    """Limit the total cost, which is counted in units of the highest one."""
    if np.isinf(budget_a_row):
        return []
    unit = costs.max() or 1.0
    no_places = np.zeros(costs.shape[1])
    return [Limit(places=no_places, money=1 / unit, most=budget_a_row * weight.sum() / unit)]


def gap_limits(gap: float, cells: Cells, cell: Array, weight: Array, arms: int) -> list[Limit]:
    """Limit the difference between two cells' shares in each arm, in rows of the smaller cell."""
    if gap >= 1:
        return []
    in_a_cell = cell >= 0
    rows = np.bincount(cell[in_a_cell], minlength=len(cells))
    size = np.bincount(cell[in_a_cell], weight[in_a_cell], minlength=len(cells))
    limits = []
    for g, h in cells.pairs():
        if min(rows[g], rows[h]) < FEWEST_ROWS:  # as may be so in a fold
            continue
        smaller = min(size[g], size[h])
        # With two arms, the gap in one mirrors that in the other.
        for arm in [1] if arms == 2 else range(arms):
            places = np.zeros((len(cells) + 1, arms))
            places[g, arm] = smaller / size[g]
            places[h, arm] = -smaller / size[h]
            limits.append(Limit(places=places, least=-gap * smaller, most=gap * smaller))
    return limits


@dataclass(frozen=True, kw_only=True)
class Limits:
    """All limits on some rows.

    Each has an upper *side*, and a limit on a gap also a lower one. Excesses and prices are by
    side, so that an excess is always bad and a price never negative.
    """

    each: list[Limit]
    cells: Cells
    cell: Array  # (rows,)
    weight: Array  # (rows,)
    costs: Array  # (rows, arms)

    def __len__(self) -> int:
        return len(self.each)

    @cached_property
    def least(self) -> Array:
        return np.array([limit.least for limit in self.each])

    @cached_property
    def most(self) -> Array:
        return np.array([limit.most for limit in self.each])

    @property
    def has_gaps(self) -> bool:
        return bool(np.isfinite(self.least).any())

    @cached_property
    def sides(self) -> Array:
        """The sign with which each side counts each limit's use, (sides, limits)."""
        upper = np.eye(len(self))
        return np.vstack([upper, -upper[np.isfinite(self.least)]])

    @cached_property
    def room(self) -> Array:
        """The most that each side allows."""
        return np.append(self.most, -self.least[np.isfinite(self.least)])

    @cached_property
    def slack(self) -> float:
        return SLACK + SLACK_A_ROW * len(self.weight)

    @cached_property
    def _places(self) -> Array:
        places = np.zeros((len(self), len(self.cells) + 1, self.costs.shape[1]))
        for number, limit in enumerate(self.each):
            places[number] = limit.places
        return places

    @cached_property
    def _money(self) -> Array:
        return np.array([limit.money for limit in self.each])

    def use(self, limit: int) -> Array:
        """Return what each row would use of a limit in each arm, (rows, arms)."""
        return self._by_row(self._places[limit], self._money[limit])

    def used(self, arm: Array) -> Array:
        """Return what an allocation uses of each limit."""
        taken = self.cells.totals(self.cell, arm, self.weight, self.costs.shape[1])
        spent = self.weight @ self.costs[np.arange(len(arm)), arm]
        return (self._places * taken).sum(axis=(1, 2)) + self._money * spent

    def excess(self, arm: Array) -> Array:
        """Return by how much an allocation passes each side; negative if room is left."""
        return self.sides @ self.used(arm) - self.room

    def allow(self, used: Array) -> Array:
        """Return whether each of these uses, (..., limits), keeps to every limit."""
        return ((used >= self.least - self.slack) & (used <= self.most + self.slack)).all(axis=-1)

    def hold(self, arm: Array) -> bool:
        """Return whether an allocation keeps to every limit."""
        return bool(self.allow(self.used(arm)))

    def tariff(self, prices: Array) -> tuple[Array, float]:
        """Turn the sides' prices into those of a place, (cells + 1, arms), and of money."""
        by_limit = prices @ self.sides
        return np.tensordot(by_limit, self._places, axes=1), float(by_limit @ self._money)

    def charged(self, reward: Array, prices: Array) -> Array:
        """Return the reward (rows, arms), less a price for what it uses of each limit."""
        return reward - self._by_row(*self.tariff(prices))

    def widened(self, rows: int) -> Self:
        """Return the limits with room in each gap for so many rows of their cell's mean weight."""
        in_cell = self.cell == np.arange(len(self.cells))[:, None]
        mean_weight = in_cell @ self.weight / in_cell.sum(axis=1).clip(1)
        each = []
        for limit, places in zip(self.each, self._places, strict=True):
            room = rows * np.abs(mean_weight[:, None] * places[:NO_CELL]).max(initial=0)
            is_tighter = -room < limit.least
            each.append(limit._replace(least=-room, most=room) if is_tighter else limit)
        return replace(self, each=each)

    def towards(self, arm: int) -> Self:
        """Return a limit for each side, such that the price of a gap only moves rows towards `arm`.

        A gap's usual price charges the cell that is ahead and pays the one that is behind. These
        do just one of the two. They are for their prices alone, and need not hold.
        """
        places = np.tensordot(self.sides, self._places, axes=1)
        is_gap = np.abs(self.sides) @ np.isfinite(self.least) > 0
        is_own = np.arange(self.costs.shape[1]) == arm
        leads_away = np.where(is_own, places > 0, places < 0)
        places[is_gap[:, None, None] & leads_away] = 0
        by_side = zip(places, self.room, self.sides @ self._money, strict=True)
        each = [Limit(places=own, most=room, money=money) for own, room, money in by_side]
        return replace(self, each=each)

    def _by_row(self, places: Array, money: float) -> Array:
        return self.weight[:, None] * (places[self.cell] + money * self.costs)
