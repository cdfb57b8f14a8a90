"""Limits on the arms' shares and on spending, as linear constraints."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mcf.data import Array

# Rounding must not break a limit that is met exactly, so each may be passed by a little.
SLACK = 1e-9  # in rows
ROUNDING = 1e-9  # as a share of the limit

CANNOT_BE_MET = "The limits in other_max_shares and other_budget cannot be met together"


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The constraints Σ_i use[limit, i, arm of row i] ≤ room[limit].

    The limits on shares come first, and the budget, if there is one, last. Money is counted in
    units of the highest cost, so that a row uses up to about 1 of every limit.
    """

    use: Array  # (limits, rows, arms)
    room: Array  # (limits,)
    capped_arms: Array  # the arms whose shares are limited
    cost_unit: float

    @classmethod
    def of(cls, weight: Array, costs: Array, max_shares: Array, budget: float) -> Self:
        """Build the limits from costs (rows, arms), each arm's largest share and a row's budget."""
        capped_arms = np.flatnonzero(max_shares < 1)
        cost_unit = costs.max() or 1.0
        place_in = np.eye(len(max_shares))
        use = [np.outer(weight, place_in[arm]) for arm in capped_arms]
        room_per_row = max_shares[capped_arms]
        if np.isfinite(budget):
            use.append(weight[:, None] * costs / cost_unit)
            room_per_row = np.append(room_per_row, budget / cost_unit)
        return cls(
            use=np.reshape(use, (len(use), *costs.shape)),
            room=room_per_row * weight.sum(),
            capped_arms=capped_arms,
            cost_unit=cost_unit,
        )

    def __len__(self) -> int:
        return len(self.room)

    def excess(self, arm: Array) -> Array:
        """Return by how much an allocation passes each limit; negative if room is left."""
        used = self.use[:, np.arange(len(arm)), arm].sum(axis=1)
        return used - self.room

    def hold(self, arm: Array) -> bool:
        """Return whether an allocation keeps to every limit."""
        return bool((self.excess(arm) <= SLACK).all())

    def charged(self, reward: Array, prices: Array) -> Array:
        """Return the reward (rows, arms), less a price for what it uses of each limit."""
        return reward - np.tensordot(prices, self.use, axes=1)

    def in_callers_units(self, prices: Array) -> tuple[Array, float]:
        """Turn the limits' prices into those of a place in each arm, and of a unit of money."""
        capped = len(self.capped_arms)
        place_prices = np.zeros(self.use.shape[2])
        place_prices[self.capped_arms] = prices[:capped]
        has_budget = len(self) > capped
        cost_price = float(prices[-1] / self.cost_unit) if has_budget else 0.0
        return place_prices, cost_price
