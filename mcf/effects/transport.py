"""Weights that make training rows stand for a new population."""

import numpy as np

from mcf.data.grid import MISSING, Array
from mcf.effects.population import Population

TREES = 40
BINS = 10
PASSES = 2


class Transport:
    """A training row first counts by how often it shares a leaf with the population.

    That only leans towards the population, and only where trees split. So the weights are then
    raked: to the leaves again, and to each feature's distribution where that clearly differs.
    """

    def __init__(self, population: Population, outcome: int) -> None:
        sample, fit = population.study.scores.sample, population.study.fit
        self.weight = sample.weight
        self.leaves = [fit.leaves(rows, outcome, TREES) for rows in (population.rows, sample.rows)]
        self.bins = []
        for f, new in enumerate(population.rows.codes):
            own, edges = sample.codes[f], np.arange(sample.grid.size[f])
            if sample.grid.ordered[f] and len(edges) > BINS:
                edges = np.unique(np.append(MISSING, np.quantile(own, np.arange(1, BINS) / BINS)))
            self.bins.append((edges.searchsorted(new), edges.searchsorted(own), len(edges) + 1))

    def weights(self, members: Array, member_weight: Array, donors: Array) -> Array:
        """Non-negative weights of the scored rows `donors`; they sum to one, or are all zero."""
        if not len(members):
            return np.zeros(len(donors))
        share, member_weight = self.weight[donors], member_weight / member_weight.sum()
        new, own = self.leaves[0][:, members], self.leaves[1][:, donors]
        size = max(new.max(), own.max(initial=0)) + 1
        for _ in range(PASSES):
            ratios = (
                _ratio(np.bincount(theirs, member_weight, size), np.bincount(ours, share, size))[
                    ours
                ]
                for theirs, ours in zip(new, own, strict=True)
            )
            share = _normalised(share * sum(ratios))
        for theirs, ours, size in self.bins * PASSES:
            wanted = np.bincount(theirs[members], member_weight, size)
            held = np.bincount(ours[donors], share, size)
            chi_square = _ratio((wanted - held) ** 2, (wanted + held) / 2).sum() / (
                member_weight @ member_weight
            )
            trust = max(0, 1 - 2 * np.count_nonzero(held) / max(chi_square, 1e-9))
            share = _normalised(share * (1 + trust * (_ratio(wanted, held) - 1))[ours[donors]])
        return share


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)


def _normalised(weights: Array) -> Array:
    return weights / (weights.sum() or 1)
