"""Why a group of scored rows has no estimate."""

import numpy as np
from scipy import sparse

from mcf.data import Array
from mcf.designs import Scores, Target
from mcf.effects.estimates import CANNOT
from mcf.effects.inference import by_cluster

NO_SUPPORT = f"{CANNOT}no rows on common support"
FEWEST_UNITS = 2  # rows or clusters in each arm, without which there is no variance
IMPLAUSIBLE = 6  # standard errors by which a group's share in an arm may miss its propensities


class Grouped:
    """The scored rows that count for a target, each in one of `count` groups."""

    def __init__(self, scores: Scores, rows: Array, group: Array, count: int) -> None:
        self.scores = scores
        self.rows = rows  # positions in the scores
        self.group = group  # of each of those
        self.count = count

    @classmethod
    def of(cls, scores: Scores, target: Target, member: Array, count: int) -> Grouped:
        """The rows that have support, from each scored row's group; -1 is for rows in none."""
        rows = np.flatnonzero((member >= 0) & scores.supported(target))
        return cls(scores, rows, member[rows], count)

    def total(self, values: Array) -> Array:
        """(groups,): the sums of the rows' values."""
        return np.bincount(self.group, values, self.count).astype(float)  # also without any rows

    def by_cluster(self, values: Array, among: Array | slice = slice(None)) -> sparse.csc_array:
        """(clusters, groups): the sums of the rows' values."""
        sample = self.scores.sample
        cluster = sample.cluster[self.rows[among]]
        return by_cluster(values[among], cluster, self.group[among], (sample.clusters, self.count))

    def by_row(self, values: Array) -> sparse.csc_array:
        """(scored rows, groups): the rows' values."""
        kept = values != 0
        entries = (values[kept], (self.rows[kept], self.group[kept]))
        return sparse.csc_array(entries, shape=(len(self.scores.sample), self.count))


def obstacle(scores: Scores, target: Target, rows: Array) -> str:
    """Why the scored rows where `rows` is true have no average, or an empty string."""
    return obstacles(Grouped.of(scores, target, np.where(rows, 0, -1), 1), target)[0]


def obstacles(grouped: Grouped, target: Target) -> Array:
    """(groups,): why each has no estimate, or an empty string."""
    scores = grouped.scores
    sample = scores.sample
    note = np.full(grouped.count, "", object)
    for arm in target.arms:
        far = f"its share in arm {scores.labels[arm]!r} is far from what the features predict"
        note[_picked_by_arm(grouped, arm)] = CANNOT + far
    for arm in target.arms:
        inside = scores.side[grouped.rows] == arm
        units = np.diff(grouped.by_cluster(sample.weight[grouped.rows], inside).indptr)
        few = f"fewer than {FEWEST_UNITS} {sample.unit} in arm {scores.labels[arm]!r}"
        note[units < FEWEST_UNITS] = CANNOT + few
    note[np.bincount(grouped.group, minlength=grouped.count) == 0] = NO_SUPPORT
    return note


def _picked_by_arm(grouped: Grouped, arm: int) -> Array:
    """Whether each group was picked by who was treated, so that its propensities are wrong."""
    sample = grouped.scores.sample
    weight = sample.weight[grouped.rows]
    expected = grouped.scores.chances[grouped.rows, arm]
    excess = grouped.by_cluster(weight * ((sample.arm[grouped.rows] == arm) - expected))
    gap = np.abs(excess.sum(axis=0))
    significant = gap > IMPLAUSIBLE * np.sqrt(excess.power(2).sum(axis=0))
    large = gap > grouped.total(weight * expected * (1 - expected)) / 2
    return significant & large
