"""Limits on shares and spending, and the shadow prices at which a free choice keeps to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.optimize import linprog

from mcf.data import Array

SLACK = 1e-9  # in rows; rounding must not break a limit that is met exactly
CANNOT_BE_MET = "The limits in other_max_shares and other_budget cannot be met together"


@dataclass(frozen=True)
class Limits:
    """Σ_rows use[limit, row, its arm] ≤ room[limit], each in units of about one row."""

    use: Array  # (limits, rows, arms)
    room: Array
    capped: Array  # the arms whose shares are the first limits; a budget comes last
    cost_unit: float

    @classmethod
    def of(cls, weight: Array, costs: Array, max_shares: Array, budget: float) -> Self:
        capped, cost_unit = np.flatnonzero(max_shares < 1), costs.max() or 1.0
        use = [np.outer(weight, np.arange(len(max_shares)) == k) for k in capped]
        room = max_shares[capped]
        if np.isfinite(budget):
            use.append(weight[:, None] * costs / cost_unit)
            room = np.append(room, budget / cost_unit)
        return cls(np.reshape(use, (-1, *costs.shape)), room * weight.sum(), capped, cost_unit)

    def excess(self, arm: Array) -> Array:
        return self.use[:, np.arange(len(arm)), arm].sum(axis=1) - self.room

    def hold(self, arm: Array) -> bool:
        return bool((self.excess(arm) <= SLACK).all())

    def charged(self, reward: Array, prices: Array) -> Array:
        return reward - np.tensordot(prices, self.use, 1)

    def in_units(self, prices: Array) -> tuple[Array, float]:
        """The price of a place in each arm, and of a unit of spending."""
        places = np.zeros(self.use.shape[2])
        places[self.capped] = prices[: len(self.capped)]
        return places, float(prices[len(self.capped) :].sum() / self.cost_unit)


def price_search(reward: Array, limits: Limits, choose: Callable, rounds: int) -> Array:
    """Kelley's cutting planes on the dual. `choose` answers each set of prices with its best arms.

    Every allocation gives a plane, value - prices × excess, below the dual function.
    """
    per_row = limits.use.max(axis=2, initial=0)
    scale = np.abs(reward).mean() or 1.0
    ceiling = 4 * np.ptp(reward, axis=1).max() / np.min(per_row[per_row > 0], initial=1) + scale
    prices, rows, values, excesses = np.zeros(len(limits.room)), np.arange(len(reward)), [], []
    for _ in range(rounds):
        arm = choose(limits.charged(reward, prices))
        values.append(reward[rows, arm].sum())
        excesses.append(limits.excess(arm))
        # The programme is posed around the current prices, so its tolerance bites ever less.
        heights = (np.array(values) - np.array(excesses) @ prices) / scale
        if len(values) > 1 and heights[-1] <= heights[:-1].max() + 1e-10:
            break
        planes = np.column_stack([-np.array(excesses), -np.ones(len(values))])
        bounds = [*zip(-prices / scale, (ceiling - prices) / scale, strict=True), (None, None)]
        found = linprog(np.eye(len(bounds))[-1], planes, heights[-1] - heights, bounds=bounds)
        if not found.success:
            break
        prices = (prices + scale * found.x[:-1]).clip(0)
    return prices


def lowest_price(exceeds: Callable[[float], bool], low: float, step: float, halvings: int) -> float:
    """The lowest price from `low` up at which a limit holds; infinite if there is none."""
    for _ in range(80):
        if not exceeds(low + step):
            break
        low, step = low + step, 2 * step
    else:
        return np.inf
    for _ in range(halvings):
        step /= 2
        low += step * exceeds(low + step)
    return low + step


def row_prices(reward: Array, limits: Limits) -> Array:
    """Prices at which rows' own best arms keep to the limits, and are all but the best that do."""

    def exceeds(limit: int, at_others: Array, price: float) -> bool:
        return limits.excess((at_others - price * limits.use[limit]).argmax(axis=1))[limit] > SLACK

    prices = price_search(reward, limits, partial(np.argmax, axis=1), rounds=1000)
    # At the optimum a few rows are indifferent. Raising prices a hair tips them the safe way.
    hair = 1e-11 * (np.abs(reward).mean() or 1.0)
    for attempt in range(200):
        excess = limits.excess(limits.charged(reward, prices).argmax(axis=1))
        if (excess <= SLACK).all():
            return prices
        k = int(excess.argmax())
        at_others = limits.charged(reward, prices * (np.arange(len(prices)) != k))
        lowest = lowest_price(partial(exceeds, k, at_others), prices[k], hair, 20)
        prices[k] = lowest + hair * 1.15**attempt
        if np.isinf(lowest):
            break
    raise ValueError(f"{CANNOT_BE_MET} by whole rows. Loosen one of them.")
