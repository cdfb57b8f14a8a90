"""Group means in a frame that has training rows, but is not simply a part of the training frame.

Known rows count by their own scores, with the weight that the frame gives them. The others are
predicted. A group's mean is the weighted mean of these two parts, and so is its influence.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from mcf.data import Array
from mcf.designs import Target
from mcf.effects.groups import Groups
from mcf.effects.inference import Influence
from mcf.effects.means import score_means
from mcf.effects.new_means import new_means, target_weight
from mcf.effects.noise import degrees_of_freedom
from mcf.effects.population import Population


def mixed_means(population: Population, groups: Groups, targets: list[Target]) -> list[Influence]:
    """Each target in each group."""
    scores = population.study.scores
    known = population.keeps_score & population.counted
    score_row = population.score_row[known]
    member = np.full(len(scores.sample), -1)
    member[score_row] = groups.member[known]
    # A score serves one group. A repeat of its row in another group is predicted.
    known[known] = member[score_row] == groups.member[known]
    weight = np.bincount(population.score_row[known], population.weight[known], len(member))
    reweighted = replace(scores, sample=replace(scores.sample, weight=weight))
    own = [score_means(reweighted, target, member, len(groups)) for target in targets]

    # Known rows that are too few for an estimate of their own are predicted too.
    suffices = np.all([part.note == "" for part in own], axis=0)
    known &= suffices[groups.member]
    if np.array_equal(known, population.counted):
        return own
    predicted = new_means(population.only(~known), groups, targets)

    parts = []
    for target, of_known, of_new in zip(targets, own, predicted, strict=True):
        counts = target_weight(population, target)
        total = np.bincount(groups.member, counts, len(groups))
        share = np.bincount(groups.member, counts * known, len(groups)) / np.where(total, total, 1)
        parts.append(_weighted_mean(of_known, of_new, share))
    return parts


def _weighted_mean(known: Influence, new: Influence, share: Array) -> Influence:
    """Mix two parts, given the known rows' `share` (groups,) of the weight."""

    def mixed(of_known: sparse.csc_array, of_new: sparse.csc_array) -> sparse.csc_array:
        """The training rows or clusters come first in both; the new rows follow in the second."""
        scaled = sparse.csc_array(of_known @ sparse.diags_array(share))
        scaled.resize(of_new.shape)
        return sparse.csc_array(scaled + of_new @ sparse.diags_array(1 - share))

    noise = new.noise._replace(
        loading=mixed(known.noise.loading, new.noise.loading),
        unseen=mixed(known.noise.unseen, new.noise.unseen),
    )
    training_rows = len(known.noise.cluster)
    return new._replace(
        estimate=share * known.estimate + (1 - share) * new.estimate,
        by_cluster=mixed(known.by_cluster, new.by_cluster),
        df=degrees_of_freedom(noise.loading[:training_rows], known.noise.cluster),
        n=np.where(share > 0, known.n, 0) + new.n,
        note=np.where(share < 1, new.note, ""),
        noise=noise,
        correction=share * known.correction + (1 - share) * new.correction,
    )
