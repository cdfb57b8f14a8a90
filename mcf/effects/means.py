"""Group means of the training rows' scores."""

import numpy as np
from scipy import sparse

from mcf.data import Array
from mcf.designs import Scores, Target
from mcf.effects.events import added_variance, typical_square
from mcf.effects.inference import Influence, inflation
from mcf.effects.noise import Noise, degrees_of_freedom
from mcf.effects.obstacles import Grouped, obstacles
from mcf.effects.sources import reciprocal


def score_means(scores: Scores, target: Target, member: Array, groups: int) -> Influence:
    """The target in each group of scored rows; `member` is -1 for rows in none.

    The estimate is θ = Σ numerator / Σ denominator, so a row's influence on it is
    (numerator - θ × denominator) / Σ denominator.
    """
    grouped = Grouped.of(scores, target, member, groups)
    by_row = scores.rows(target)
    numerator = by_row.numerator[grouped.rows]
    denominator = by_row.denominator[grouped.rows]

    total = grouped.total(denominator)
    total[total == 0] = np.inf
    estimate = grouped.total(numerator) / total
    group = grouped.group
    influence = (numerator - estimate[group] * denominator) / total[group]
    leverage = by_row.leverage[grouped.rows] / total[group]
    noise = group_noise(grouped, target.outcome, by_row.residual, leverage)
    return Influence(
        estimate=estimate,
        by_cluster=corrected_sums(grouped, influence, share=denominator / total[group]),
        df=degrees_of_freedom(noise.loading, noise.cluster),
        n=np.bincount(group[denominator > 0], minlength=groups),
        note=obstacles(grouped, target),
        noise=noise,
        correction=-grouped.total(leverage * scores.remainder[grouped.rows, target.outcome]),
    )


def corrected_sums(grouped: Grouped, influence: Array, share: Array) -> sparse.csc_array:
    """(clusters, groups): the summed influences, given each row's `share` in its group's mean."""
    sums = grouped.by_cluster(influence)
    # Both matrices are built from the same rows, so their entries are in the same places.
    sums.data *= inflation(grouped.by_cluster(share).data)
    return sums


def group_noise(grouped: Grouped, outcome: int, residual: Array, leverage: Array) -> Noise:
    """Describe the noise of group means, in which each grouped row's has the weight `leverage`.

    Each arm of each group gets the added events, spread over its rows by their hat values. Where
    its response is constant, it gets one event at least, as its rows alone would claim no variance.
    `residual` is for all scored rows.
    """
    sample = grouped.scores.sample
    response = grouped.scores.as_counted(outcome)
    cell = grouped.group * sample.arms + sample.arm[grouped.rows]
    hat = leverage**2 * reciprocal(np.bincount(cell, leverage**2))[cell]

    example = np.zeros(grouped.count * sample.arms)
    example[cell] = response[grouped.rows]
    is_constant = np.bincount(cell, response[grouped.rows] != example[cell])[cell] == 0
    least = np.where(is_constant, typical_square(residual), 0)
    added = np.maximum(added_variance(response, residual), least)
    return Noise(
        loading=grouped.by_row(leverage * (residual.std() or 1)),
        unseen=grouped.by_row(leverage * np.sqrt(hat * added)),
        cluster=sample.cluster,
        response=outcome,
    )
