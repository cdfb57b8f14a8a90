"""Menus of subtrees, each with its reward and with what it uses of the limits.

A subtree is written down as a *plan*: its root split, the plan of its left side, and that of its
right side. A plan of no levels is an arm. All plans in a menu are equally long, so a leaf that
could have had levels below it is `NO_SPLIT` in every place but the last, which holds its arm.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np

from mcf.data import Array
from mcf.policy.candidates import CandidateSplits
from mcf.policy.kernels import COUNT
from mcf.policy.limits import Limits
from mcf.policy.search import NO_SPLIT, Branch

SAME_USE_DIGITS = 10  # uses that agree in so many decimals of a row differ only by rounding


class Allocated(NamedTuple):
    """A tree, with the arm that it gives each row."""

    tree: Branch
    arm: Array


@dataclass(frozen=True, kw_only=True)
class Menu:
    """Subtrees on the same rows."""

    priced: Array  # (subtrees,): the reward, less the price of what is used
    reward: Array  # (subtrees,)
    used: Array  # (subtrees, limits)
    plans: Array  # (subtrees, 2^(levels + 1) - 1)

    @classmethod
    def of_leaves(cls, totals: Array, levels: int, prices: Array) -> Self:
        """Return a leaf for each arm, from the rows' `totals`, which are (1 + limits, arms)."""
        arms = totals.shape[1]
        plans = np.full((arms, 2 ** (levels + 1) - 1), NO_SPLIT)
        plans[:, -1] = np.arange(arms)
        return cls._of(totals, plans, prices)

    @classmethod
    def of_one_level(cls, sums: Array, min_leaf: int, prices: Array) -> Self:
        """Return every subtree with at most one split, from a table of sums.

        After the count, its lanes hold each arm's reward, and then each arm's use of each limit.
        """
        left_rows = sums[COUNT, :-1]
        splits = np.flatnonzero(np.minimum(left_rows, sums[COUNT, -1] - left_rows) >= min_leaf)
        by_arm = sums[COUNT + 1 :].reshape(1 + len(prices), -1, sums.shape[1])
        left = by_arm[:, :, splits]
        right = by_arm[:, :, -1:] - left

        menus = [cls.of_leaves(by_arm[:, :, -1], 1, prices)]
        for left_arm, right_arm in permutations(range(by_arm.shape[1]), 2):
            plans = np.tile([NO_SPLIT, left_arm, right_arm], (len(splits), 1))
            plans[:, 0] = splits
            menus.append(cls._of(left[:, left_arm] + right[:, right_arm], plans, prices))
        return cls.chained(menus)

    @classmethod
    def chained(cls, menus: list[Self]) -> Self:
        return cls(
            priced=np.concatenate([menu.priced for menu in menus]),
            reward=np.concatenate([menu.reward for menu in menus]),
            used=np.concatenate([menu.used for menu in menus]),
            plans=np.concatenate([menu.plans for menu in menus]),
        )

    @classmethod
    def _of(cls, totals: Array, plans: Array, prices: Array) -> Self:
        used = totals[1:].T
        return cls(priced=totals[0] - used @ prices, reward=totals[0], used=used, plans=plans)

    def __len__(self) -> int:
        return len(self.reward)

    def take(self, chosen: Array) -> Self:
        return type(self)(
            priced=self.priced[chosen],
            reward=self.reward[chosen],
            used=self.used[chosen],
            plans=self.plans[chosen],
        )

    def shortlist(self, floor: float, limits: Limits) -> Self:
        """Return the subtrees with a priced value above `floor` that a best tree might need.

        Under one limit they come by rising use, and under several by falling priced value.
        """
        kept = np.flatnonzero(self.priced > floor)
        if len(limits) > 1 or len(kept) == 0:
            return self.take(kept[np.argsort(-self.priced[kept], kind="stable")])

        used = self.used[kept, 0].round(SAME_USE_DIGITS)
        order = np.lexsort((-self.reward[kept], used))
        kept = kept[order]
        if np.isfinite(limits.least[0]):
            # Using less may break the limit's lower side, so each use keeps its best subtree.
            rising = used[order]
        else:
            # A subtree must earn more than all that use less.
            rising = np.maximum.accumulate(self.reward[kept])
        return self.take(kept[np.diff(rising, prepend=-np.inf) > 0])

    def joined(self, split: int, right: Self, left_picks: Array, right_picks: Array) -> Self:
        """Return the trees that have `split` at the root, and these pairs of subtrees below it."""
        root = np.full((len(left_picks), 1), split)
        return type(self)(
            priced=self.priced[left_picks] + right.priced[right_picks],
            reward=self.reward[left_picks] + right.reward[right_picks],
            used=self.used[left_picks] + right.used[right_picks],
            plans=np.hstack([root, self.plans[left_picks], right.plans[right_picks]]),
        )


def carry_out(plan: Array, candidates: CandidateSplits) -> Allocated:
    """Return the tree of a plan on all rows."""
    arm = np.zeros(len(candidates.bins), int)

    def branch(plan: Array, rows: Array) -> Branch:
        if len(plan) == 1 or plan[0] == NO_SPLIT:
            arm[rows] = plan[-1]
            return Branch(rows=rows)
        split = int(plan[0])
        is_left = candidates.goes_left(split, rows)
        left_plan, right_plan = np.split(plan[1:], 2)
        sides = (branch(left_plan, rows[is_left]), branch(right_plan, rows[~is_left]))
        return Branch(rows=rows, split=split, sides=sides)

    return Allocated(branch(plan, np.arange(len(arm))), arm)
