"""Shadow prices, at which a free choice of arms keeps to the limits.

If each limit has a price λ ≥ 0, the best allocation π can be chosen with no regard to the limits.
What it earns is the Lagrangian dual function,

    g(λ) = max_π [reward(π) − λ' excess(π)],

which is convex, and no less than the reward of any allocation within the limits. The shadow prices
minimise it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from mcf.data import Array
from mcf.policy.limits import Limits

# These numbers are conventions. Tolerances are shares of the mean absolute reward.
CEILING_FACTOR = 4  # the highest price, as a multiple of the most that any row would pay
DUAL_TOLERANCE = 1e-10  # a plane that is no higher than this above the others ends the search
MOST_DOUBLINGS = 80  # of a step, before no price is taken to be high enough
ROW_ROUNDS = 1000  # cutting planes, when each row chooses for itself
NUDGE = 1e-11  # the first rise in a price that is to tip indifferent rows
NUDGE_GROWTH = 1.15  # later rises are larger, lest two limits pass the same rows to and fro
MOST_NUDGES = 200
NUDGE_HALVINGS = 20


class Dual(NamedTuple):
    """Prices for the sides of the limits, and the bound g on the reward that they prove."""

    prices: Array
    value: float


class Tariff(NamedTuple):
    """What rows are charged, and a reward that no allocation within the limits exceeds."""

    places: Array  # (cells + 1, arms)
    money: float
    bound: float


def minimise_dual(
    reward: Array, limits: Limits, choose: Callable[[Array], Array], rounds: int
) -> Dual:
    """Return the shadow prices, by Kelley's (1960) method of cutting planes.

    `choose` takes charged rewards (rows, arms) and returns the best allocation that it can make.
    Every allocation gives a plane, reward − λ' excess, that lies below g. The next prices to try
    are those at which the highest of the planes so far is lowest.
    """
    scale = _reward_scale(reward)
    ceiling = _highest_price(reward, limits) + scale
    rows = np.arange(len(reward))
    prices = np.zeros(len(limits.room))
    lowest = Dual(prices, np.inf)
    totals = []
    excesses = []
    for _ in range(rounds):
        arm = choose(limits.charged(reward, prices))
        totals.append(reward[rows, arm].sum())
        excesses.append(limits.excess(arm))

        heights = (np.array(totals) - np.array(excesses) @ prices) / scale
        if heights[-1] * scale <= lowest.value:
            lowest = Dual(prices, float(heights[-1] * scale))
        if len(heights) > 1 and heights[-1] <= heights[:-1].max() + DUAL_TOLERANCE:
            break
        step = _step_to_lowest_point(
            heights, np.array(excesses), least=-prices / scale, most=(ceiling - prices) / scale
        )
        if step is None:
            break
        prices = (prices + scale * step).clip(0)
    return lowest


def row_prices(reward: Array, limits: Limits) -> Tariff | None:
    """Return prices at which each row's own best arm keeps to the limits, if any are found.

    At the shadow prices a few rows are indifferent between two arms, and may pick the one that
    breaks a limit, so the prices need a nudge. A gap's own price will not do for that: it moves
    two cells at once, and a heavy row then jumps from one side of the gap to the other. Nudges
    that all lead towards one arm cannot undo each other. Each arm is tried, and the best one kept.
    """
    dual = minimise_dual(reward, limits, _best_arms, ROW_ROUNDS)
    places, money = limits.tariff(dual.prices)
    charged = limits.charged(reward, dual.prices)
    best = None
    to_beat = -np.inf
    for arm in range(reward.shape[1] if limits.has_gaps else 1):
        levers = limits.towards(arm)
        nudges = _nudges(charged, limits, levers, NUDGE * _reward_scale(reward))
        if nudges is None:
            continue
        chosen = _best_arms(levers.charged(charged, nudges))
        total = reward[np.arange(len(reward)), chosen].sum()
        if total > to_beat:
            more_places, more_money = levers.tariff(nudges)
            best = Tariff(places=places + more_places, money=money + more_money, bound=dual.value)
            to_beat = total
    return best


def _best_arms(charged: Array) -> Array:
    return charged.argmax(axis=1)


def _nudges(charged: Array, limits: Limits, levers: Limits, nudge: float) -> Array | None:
    """Return prices for the `levers` at which all limits hold, or None if none are found.

    There is a lever for each side. That of the most exceeded side is raised, again and again.
    """

    def excess_at(prices: Array) -> Array:
        return limits.excess(_best_arms(levers.charged(charged, prices)))

    def exceeds(side: int, other_prices: Array, price: float) -> bool:
        prices = other_prices.copy()
        prices[side] = price
        return excess_at(prices)[side] > limits.slack

    prices = np.zeros(len(levers))
    for attempt in range(MOST_NUDGES):
        excess = excess_at(prices)
        if (excess <= limits.slack).all():
            return prices
        worst = int(excess.argmax())
        exceeds_worst = partial(exceeds, worst, prices)
        price = lowest_price(exceeds_worst, low=prices[worst], step=nudge, halvings=NUDGE_HALVINGS)
        if np.isinf(price):
            break
        prices[worst] = price + nudge * NUDGE_GROWTH**attempt
    return None


def gap_to(bound: float, reward: float, tolerance: float) -> float:
    """Return the most that a reward can fall short of the best one, as a share of that.

    Both are gains over giving everyone the control, and the best is at most `bound`. Limits may
    force a loss; if the best may then be no gain at all, no share of it bounds the shortfall.
    """
    if bound <= reward + tolerance:
        return 0.0
    return np.inf if reward < 0 <= bound else float((bound - reward) / abs(bound))


def lowest_price(exceeds: Callable[[float], bool], low: float, step: float, halvings: int) -> float:
    """Return the lowest price above `low` at which a limit holds, or infinity if there is none.

    The step doubles until the limit holds at `low + step`. Bisection then narrows that bracket.
    """
    for _ in range(MOST_DOUBLINGS):
        if not exceeds(low + step):
            break
        low += step
        step *= 2
    else:
        return np.inf
    for _ in range(halvings):
        step /= 2
        if exceeds(low + step):
            low += step
    return low + step


def _reward_scale(reward: Array) -> float:
    return np.abs(reward).mean() or 1.0


def _highest_price(reward: Array, limits: Limits) -> float:
    """Return a bound on the prices, without which the first planes would have no lowest point."""
    largest_gain = np.ptp(reward, axis=1).max()
    uses = (np.abs(limits.use(limit)).max(axis=1) for limit in range(len(limits)))
    smallest_use = min((use[use > 0].min(initial=1) for use in uses), default=1)
    return CEILING_FACTOR * largest_gain / smallest_use


def _step_to_lowest_point(
    heights: Array, excesses: Array, least: Array, most: Array
) -> Array | None:
    """Return the step in the prices to where the highest plane is lowest; None if that fails.

    The planes have these `heights` at the current prices, and slopes −`excesses` (planes, limits).
    The linear programme in the step s and a level t is

        minimise t,  where  heights − excesses s ≤ heights[-1] + t  and  least ≤ s ≤ most.

    It is posed around the current point so that the solver's tolerance matters ever less.
    """
    level_only = np.append(np.zeros(len(least)), 1)
    planes = np.column_stack([-excesses, -np.ones(len(heights))])
    step_bounds = list(zip(least, most, strict=True))
    solution = linprog(
        level_only, A_ub=planes, b_ub=heights[-1] - heights, bounds=[*step_bounds, (None, None)]
    )
    return solution.x[:-1] if solution.success else None
