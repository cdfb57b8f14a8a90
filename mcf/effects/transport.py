"""Weights that make training rows stand for a new population.

A training row first counts by how often it shares a leaf with the population. That only leans
towards the population, and only where trees split. So the weights are then raked: to the leaves
again, and to each feature's distribution where that clearly differs.
"""

from typing import NamedTuple

import numpy as np

from mcf.data import MISSING, Array, Grid

TREES = 80  # at most so many are read
FEATURE_BINS = 12  # an ordered feature with more codes is raked in about so many bins
PASSES = 2  # over the leaves, and then over the features
CAUTION = 2  # a feature is raked if it differs by more than this multiple of what chance gives


class FeatureBins(NamedTuple):
    """One feature, cut into the same `size` bins in both sets of rows."""

    new: Array  # (new rows,)
    training: Array  # (training rows,)
    size: int


class Margin(NamedTuple):
    """A feature's distribution, to which the donors are raked."""

    bins: Array  # (donors,)
    wanted: Array  # (bins,) the shares among the new rows
    trust: float  # how much of the way a pass goes, from 0 to 1


class Reweighting:
    """Weights training rows to resemble any group of new rows.

    Args:
        new_leaves: (trees, new rows) each row's leaf. The trees come half by half, with equally
            many of each: those grown on side 0 of the first halving, then on its side 1, then on
            side 0 of the second halving, and so on.
        training_leaves: (trees, training rows) the leaves in the same trees.
        sides: (halvings, training rows) the side, 0 or 1, that each row is on.
        new_codes: (features, new rows), which may lack the last features.
        training_codes: (features, training rows).
        grid: What the codes stand for.
        weight: (training rows,) the sampling weights.
    """

    def __init__(
        self,
        *,
        new_leaves: Array,
        training_leaves: Array,
        sides: Array,
        new_codes: Array,
        training_codes: Array,
        grid: Grid,
        weight: Array,
    ) -> None:
        empty_leaf = max(new_leaves.max(), training_leaves.max()) + 1
        self.leaf_count = empty_leaf + 1
        self.new_leaves = new_leaves
        self.training_leaves = _without_growers(training_leaves, sides, empty_leaf)
        self.features = [
            _bin_feature(codes, training_codes[feature], grid.size[feature], grid.ordered[feature])
            for feature, codes in enumerate(new_codes)
        ]
        self.weight = weight

    def weights(self, members: Array, member_weight: Array, donors: Array) -> Array:
        """Return weights with which the training rows `donors` resemble the new rows `members`.

        Both are given by position, and `member_weight` has an entry for each member. The weights
        are non-negative and sum to one. They are all zero if no donor is like any member.
        """
        if not len(members):
            return np.zeros(len(donors))
        member_share = _normalised(member_weight)
        share = _normalised(self.weight[donors])
        margins = self._differing_margins(members, member_share, donors, share)
        share = self._rake_to_leaves(members, member_share, donors, share)
        return _rake_to_margins(share, margins)

    def _differing_margins(
        self, members: Array, member_share: Array, donors: Array, share: Array
    ) -> list[Margin]:
        """Return the features in which members and donors differ by more than chance.

        The distance is the symmetric chi-square, Σ (p − q)² / ((p + q) / 2) over the bins. If the
        members were drawn from the donors, it would be about bins / n, where n = 1 / Σ share² is
        Kish's effective number of members. The trust is 1 − chance / distance, as in James and
        Stein's shrinkage, so that the weights do not chase the noise of a small group.
        """
        inverse_size = member_share @ member_share
        margins = []
        for feature in self.features:
            bins = feature.training[donors]
            wanted = np.bincount(feature.new[members], member_share, feature.size)
            held = np.bincount(bins, share, feature.size)
            distance = _ratio_or_zero((wanted - held) ** 2, (wanted + held) / 2).sum()
            chance = CAUTION * np.count_nonzero(held) * inverse_size
            if distance > chance:
                margins.append(Margin(bins=bins, wanted=wanted, trust=1 - chance / distance))
        return margins

    def _rake_to_leaves(
        self, members: Array, member_share: Array, donors: Array, share: Array
    ) -> Array:
        """Multiply each donor's share by the sum of its raking factors over the trees."""
        wanted_by_tree = [
            np.bincount(leaves[members], member_share, self.leaf_count)
            for leaves in self.new_leaves
        ]
        donor_leaves = self.training_leaves.take(donors, axis=1)
        for _ in range(PASSES):
            factor = np.zeros(len(donors))
            for leaves, wanted in zip(donor_leaves, wanted_by_tree, strict=True):
                factor += _raking_factor(share, leaves, wanted)
            share = _normalised(share * factor)
        return share


def _without_growers(leaves: Array, sides: Array, empty_leaf: int) -> Array:
    """Move each row to `empty_leaf`, where no new row is, in the trees that its side grew.

    In those trees the row's noise has shaped its leaf, and its weight must not depend on its noise.
    """
    leaves = leaves.copy()
    by_half = np.split(leaves, 2 * len(sides))
    for half, trees in enumerate(by_half):
        halving, side = divmod(half, 2)
        trees[:, sides[halving] == side] = empty_leaf
    return leaves


def _bin_feature(new: Array, training: Array, codes: int, ordered: bool) -> FeatureBins:
    """Bin a feature with so many `codes`. Gaps and unordered levels keep their own bins."""
    if ordered and codes > FEATURE_BINS:
        # Chebyshev's spacing makes the bins finer in the tails.
        shares = (1 - np.cos(np.pi * np.arange(1, FEATURE_BINS) / FEATURE_BINS)) / 2
        edges = np.unique(np.append(MISSING, np.quantile(training, shares)))
    else:
        edges = np.arange(codes)
    return FeatureBins(
        new=edges.searchsorted(new),
        training=edges.searchsorted(training),
        size=len(edges) + 1,
    )


def _rake_to_margins(share: Array, margins: list[Margin]) -> Array:
    """Move the shares towards each margin in turn: iterative proportional fitting, damped."""
    for _ in range(PASSES):
        for margin in margins:
            factor = _raking_factor(share, margin.bins, margin.wanted)
            share = _normalised(share * (1 + margin.trust * (factor - 1)))
    return share


def _raking_factor(share: Array, bins: Array, wanted: Array) -> Array:
    """Return the factor for each row that would give its bin the wanted share."""
    held = np.bincount(bins, share, len(wanted))
    return _ratio_or_zero(wanted, held)[bins]


def _ratio_or_zero(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)


def _normalised(weights: Array) -> Array:
    """Scale the weights to sum to one, unless they are all zero."""
    return weights / (weights.sum() or 1)
