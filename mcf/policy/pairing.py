"""Compiled loops that pick a left and a right subtree, which together keep to the limits."""

import numpy as np

from mcf.compiled import kernel
from mcf.data import Array

NONE = -1

Side = tuple[Array, Array]  # a menu's rewards (subtrees,) and uses (subtrees, limits)


@kernel
def best_pair_under_one_limit(
    left: Side, right: Side, least: float, most: float
) -> tuple[int, int]:
    """Return the pair with the highest reward, or NONE twice. Both menus are by rising use.

    As the left subtree uses less, the window of right ones that fit slides up. A queue holds those
    in the window that no later one beats, so its head is the best, and one pass is enough.
    """
    left_reward, left_used = left
    right_reward, right_used = right
    queue = np.empty(len(right_reward), np.int64)
    head = 0
    tail = 0
    entering = 0

    best = -np.inf
    best_pair = (NONE, NONE)
    for i in range(len(left_reward) - 1, -1, -1):
        while entering < len(right_reward) and left_used[i, 0] + right_used[entering, 0] <= most:
            while tail > head and right_reward[queue[tail - 1]] < right_reward[entering]:
                tail -= 1
            queue[tail] = entering
            tail += 1
            entering += 1
        while head < tail and left_used[i, 0] + right_used[queue[head], 0] < least:
            head += 1
        if head < tail and left_reward[i] + right_reward[queue[head]] > best:
            best = left_reward[i] + right_reward[queue[head]]
            best_pair = (i, queue[head])
    return best_pair


@kernel
def best_pair_under_limits(
    left: Side, right: Side, partners: Array, least: Array, most: Array
) -> tuple[int, int]:
    """Return the pair with the highest reward, or NONE twice, by trying each.

    Left subtree i is tried with the first `partners[i]` right ones.
    """
    left_reward, left_used = left
    right_reward, right_used = right
    best = -np.inf
    best_pair = (NONE, NONE)
    for i in range(len(left_reward)):
        for j in range(partners[i]):
            if left_reward[i] + right_reward[j] <= best:
                continue
            for limit in range(len(most)):
                if not least[limit] <= left_used[i, limit] + right_used[j, limit] <= most[limit]:
                    break
            else:
                best = left_reward[i] + right_reward[j]
                best_pair = (i, j)
    return best_pair
