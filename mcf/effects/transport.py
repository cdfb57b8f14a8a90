"""Weights that make training rows stand for a new population."""

from functools import partial

import numpy as np

from mcf.data import MISSING, Array
from mcf.effects.population import Population
from mcf.estimator.forests import draw_sides

TREES = 80
BINS = 12
PASSES = 2


class Transport:
    """A training row first counts by how often it shares a leaf with the population.

    That only leans towards the population, and only where trees split. So the weights are then
    raked: to the leaves again, and to each feature's distribution where that clearly differs.
    """

    def __init__(self, population: Population, outcome: int) -> None:
        study, sample = population.study, population.study.scores.sample
        self.weight = sample.weight
        self.new = study.fit.leaves(population.rows, outcome, TREES)
        self.own = study.fit.leaves(sample.rows, outcome, TREES)
        # In a tree that it grew, a row's noise has shaped its leaf. Those go to an empty leaf.
        self.empty = max(self.new.max(), self.own.max()) + 1
        sides = draw_sides(sample, study.config)
        for half, leaves in enumerate(np.split(self.own, 2 * len(sides))):
            leaves[:, sides[half // 2] == half % 2] = self.empty

        self.bins = []
        for f, theirs in enumerate(population.rows.codes):
            ours, edges = sample.codes[f], np.arange(sample.grid.size[f])
            if sample.grid.ordered[f] and len(edges) > BINS:
                shares = (1 - np.cos(np.pi * np.arange(1, BINS) / BINS)) / 2  # finer in the tails
                edges = np.unique(np.append(MISSING, np.quantile(ours, shares)))
            self.bins.append((edges.searchsorted(theirs), edges.searchsorted(ours), len(edges) + 1))

    def weights(self, members: Array, member_weight: Array, donors: Array) -> Array:
        """Non-negative weights of the scored rows `donors`; they sum to one, or are all zero."""
        if not len(members):
            return np.zeros(len(donors))
        share, member_weight = _normalised(self.weight[donors]), _normalised(member_weight)
        margins = []
        for theirs, ours, size in self.bins:
            wanted = np.bincount(theirs[members], member_weight, size)
            held = np.bincount(ours[donors], share, size)
            distance = _ratio((wanted - held) ** 2, (wanted + held) / 2).sum()
            chance = 2 * np.count_nonzero(held) * (member_weight @ member_weight)
            if distance > chance:
                margins.append((ours[donors], wanted, 1 - chance / distance))

        targets = [np.bincount(leaf[members], member_weight, self.empty + 1) for leaf in self.new]
        leaves = self.own.take(donors, axis=1)
        for _ in range(PASSES):
            share = _normalised(share * sum(map(partial(_raking, share), leaves, targets)))
        for bins, wanted, trust in margins * PASSES:
            share = _normalised(share * (1 + trust * (_raking(share, bins, wanted) - 1)))
        return share


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)


def _normalised(weights: Array) -> Array:
    return weights / (weights.sum() or 1)


def _raking(share: Array, bins: Array, wanted: Array) -> Array:
    """The factor for each row that would give its bin the wanted share."""
    return _ratio(wanted, np.bincount(bins, share, len(wanted)))[bins]
