"""Branch and bound for trees of up to three levels under limits.

At any prices λ ≥ 0, a tree that keeps to the limits has

    reward ≤ reward − λ'(used − room) = priced value + λ'room.

So only a tree with a high priced value can beat the best one known. That value is a sum over
leaves, and the free search gives its maximum under every split. The few subtrees that come close
enough are listed in menus, and paired at the root, where the limits are checked.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcf.data import Array
from mcf.parallel import Pool, checkpoint
from mcf.policy.kernels import COUNT
from mcf.policy.limits import Limits
from mcf.policy.menus import Allocated, Menu, carry_out
from mcf.policy.pairing import NONE, best_pair_under_limits, best_pair_under_one_limit
from mcf.policy.search import TreeSearch, with_count_lane

# A search that may be cut short rules out trees from the top down, so that each pass that it ends
# lowers the bound. These are the parts of the way from the first bound to the best tree known.
PASSES = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)

# Effort is counted and not timed, so that results repeat. A unit takes about a nanosecond.
EFFORT_A_MENU = 200_000
EFFORT_AN_ENTRY = 40  # of a menu, which also bounds the memory that menus take
EFFORT_A_PAIR = 2


class _Exhausted(Exception):
    """The search has used up its effort."""


@dataclass(kw_only=True)
class _Context:
    """What all nodes of a search share."""

    priced: TreeSearch  # on the rewards less the prices of what they use
    itemised: TreeSearch  # with lanes for the rewards, and for each limit's uses
    limits: Limits
    prices: Array  # by limit, and negative where a lower side binds
    effort_left: float

    def spend(self, effort: float) -> None:
        checkpoint()
        self.effort_left -= effort
        if self.effort_left < 0:
            raise _Exhausted

    def leaves(self, rows: Array, levels: int) -> Menu:
        totals = self.itemised.loads[rows, COUNT + 1 :].sum(axis=0)
        return Menu.of_leaves(totals.reshape(1 + len(self.limits), -1), levels, self.prices)


class _OneLevel:
    """The subtrees with at most one split on the rows that a table sums."""

    def __init__(self, context: _Context, sums: Array) -> None:
        self.limits = context.limits
        self.menu = Menu.of_one_level(sums, context.priced.min_leaf, context.prices)
        self.best = self.menu.priced.max()
        context.spend(EFFORT_A_MENU + EFFORT_AN_ENTRY * self.menu.used.size)

    def above(self, floor: float) -> Menu:
        return self.menu.shortlist(floor, self.limits)


class _Deeper:
    """The subtrees of two or three levels on some rows, which are listed only on demand.

    `ceilings` holds the highest priced value under each root split.
    """

    def __init__(self, context: _Context, rows: Array, levels: int, ceilings: Array) -> None:
        self.context = context
        self.rows = rows
        self.levels = levels
        self.ceilings = ceilings
        self.leaves = context.leaves(rows, levels)
        self.best = max(ceilings.max(), self.leaves.priced.max())
        self._tabled_feature = NONE
        self._tables = np.empty(0)  # of that feature's bins
        self._sums = np.empty(0)

    def roots(self, floor: float) -> Iterator[int]:
        """Yield the root splits that may pass the floor: feature by feature, the best first."""
        roots = np.flatnonzero(self.ceilings > floor)
        roots = roots[np.argsort(-self.ceilings[roots], kind="stable")]
        features = self.context.priced.candidates.feature_of[roots]
        for feature in dict.fromkeys(features.tolist()):
            yield from roots[features == feature].tolist()

    def menus_under(self, root: int, floor: float) -> tuple[Menu, Menu]:
        """Return either side's subtrees that pass the floor together with the other side's best."""
        left, right = self._last_level(root) if self.levels == 2 else self._two_levels(root)
        return left.above(floor - right.best), right.above(floor - left.best)

    def above(self, floor: float) -> Menu:
        """Return the shortlist of the subtrees whose priced value passes the floor."""
        menus = [self.leaves]
        for root in self.roots(floor):
            left, right = self.menus_under(root, floor)
            right = right.take(np.argsort(-right.priced, kind="stable"))
            partners = _partners(left, right, floor)
            entries = len(self.context.limits) + self.leaves.plans.shape[1]
            self.context.spend(EFFORT_AN_ENTRY * entries * partners.sum())

            left_picks = np.repeat(np.arange(len(left)), partners)
            first_of_each = np.cumsum(partners) - partners
            right_picks = np.arange(len(left_picks)) - first_of_each[left_picks]
            menus.append(left.joined(root, right, left_picks, right_picks))
        return Menu.chained(menus).shortlist(floor, self.context.limits)

    def _last_level(self, root: int) -> tuple[_OneLevel, _OneLevel]:
        """Read both sides from the tables of the root's feature, which its other roots share."""
        search = self.context.itemised
        feature = int(search.candidates.feature_of[root])
        if feature != self._tabled_feature:
            self.context.spend(len(self.rows) * search.loads.shape[1] * search.feature_count)
            self._tables = search.sums_by_bin_of(feature, self.rows)
            self._sums = self._tables.sum(axis=0)
            self._tabled_feature = feature
        self.context.spend(self._tables.size)
        left = self._tables[search.candidates.own_left_bins(root)].sum(axis=0)
        return _OneLevel(self.context, left), _OneLevel(self.context, self._sums - left)

    def _two_levels(self, root: int) -> tuple[_Deeper, _Deeper]:
        is_left = self.context.priced.candidates.goes_left(root, self.rows)
        return self._side(self.rows[is_left]), self._side(self.rows[~is_left])

    def _side(self, rows: Array) -> _Deeper:
        search = self.context.priced
        steps = len(rows) * search.feature_count**2 + len(search.candidates) ** 2
        self.context.spend(steps * search.loads.shape[1])
        return _Deeper(self.context, rows, 2, search.two_level_values(search.sums_by_bin(rows)))


class BoundedSearch:
    """Looks for a better tree than the best one known, and proves how good any can be.

    Args:
        prices: By side of the limits. Any will do, but the shadow prices rule out the most.
        to_beat: The reward of the best tree known, or -inf.
    """

    def __init__(self, search: TreeSearch, limits: Limits, prices: Array, to_beat: float) -> None:
        uses = [limits.use(limit) for limit in range(len(limits))]
        self.context = _Context(
            priced=replace(search, loads=with_count_lane(limits.charged(search.reward, prices))),
            itemised=replace(search, loads=np.column_stack([search.loads, *uses])),
            limits=limits,
            prices=prices @ limits.sides,
            effort_left=np.inf,
        )
        self.worth_of_room = prices @ (limits.room + limits.slack)
        self.tolerance = search.tolerance
        self.worst = search.reward.min(axis=1).sum() - 2 * self.tolerance
        self.reward = to_beat
        self.plan: Array | None = None

    @property
    def found(self) -> Allocated | None:
        """The best tree found, if it beats the one that was known."""
        return None if self.plan is None else carry_out(self.plan, self.context.priced.candidates)

    def run(self, depth: int, effort: float, pool: Pool) -> float:
        """Search, and return a reward that no tree within the limits exceeds."""
        context = self.context
        rows = np.arange(len(context.priced.loads))
        self._consider(context.leaves(rows, 0))
        if depth == 1:
            self._consider(_OneLevel(context, context.itemised.node_sums(rows)).menu)
        if depth <= 1:
            return self.reward

        top = _Deeper(context, rows, depth, context.priced.root_values(rows, depth, pool))
        context.effort_left = effort
        first_bound = top.best
        try:
            for part in PASSES if np.isfinite(effort) else (1,):
                self._rule_out(top, floor=first_bound - part * (first_bound - self._bar))
        except _Exhausted:
            return max(self.reward, top.ceilings.max() + self.worth_of_room)
        return self.reward

    @property
    def _bar(self) -> float:
        """The priced value that a tree must pass to be better than the best one known."""
        return max(self.reward + self.tolerance, self.worst) - self.worth_of_room

    def _rule_out(self, top: _Deeper, floor: float) -> None:
        """Consider every tree whose priced value passes the floor, and lower the ceilings to it."""
        for root in top.roots(floor):
            floor = max(floor, self._bar)
            if top.ceilings[root] > floor:
                left, right = top.menus_under(root, floor)
                i, j = self._best_pair(left, right, floor)
                if i != NONE:
                    self._consider(left.joined(root, right, np.array([i]), np.array([j])))
                top.ceilings[root] = floor

    def _best_pair(self, left: Menu, right: Menu, floor: float) -> tuple[int, int]:
        limits = self.context.limits
        sides = ((left.reward, left.used), (right.reward, right.used))
        least = limits.least - limits.slack
        most = limits.most + limits.slack
        if len(limits) == 1:
            return best_pair_under_one_limit(*sides, least[0], most[0])
        partners = _partners(left, right, floor)
        self.context.spend(EFFORT_A_PAIR * partners.sum())
        return best_pair_under_limits(*sides, partners, least, most)

    def _consider(self, trees: Menu) -> None:
        """Keep the best of these whole trees, if the limits allow it and it is truly better."""
        reward = np.where(self.context.limits.allow(trees.used), trees.reward, -np.inf)
        if reward.max() > self.reward + self.tolerance:
            best = np.argmax(reward >= reward.max() - self.tolerance / 2)
            self.reward = float(reward[best])
            self.plan = trees.plans[best]


def _partners(left: Menu, right: Menu, floor: float) -> Array:
    """Count the right subtrees, which fall in priced value, that pass the floor with each left."""
    return np.searchsorted(-right.priced, left.priced - floor)
