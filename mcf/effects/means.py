"""Group means of the training rows' scores."""

import numpy as np

from mcf.data import Array
from mcf.designs import Scores, Target
from mcf.effects.inference import Influence, degrees_of_freedom
from mcf.effects.obstacles import Grouped, obstacles


def score_means(scores: Scores, target: Target, member: Array, groups: int) -> Influence:
    """The target in each group of scored rows; `member` is -1 for rows in none.

    The estimate is θ = Σ numerator / Σ denominator, so a row's influence on it is
    (numerator - θ × denominator) / Σ denominator.
    """
    grouped = Grouped.of(scores, target, member, groups)
    by_row = scores.rows(target)
    numerator = by_row.numerator[grouped.rows]
    denominator = by_row.denominator[grouped.rows]
    leverage = np.abs(by_row.leverage[grouped.rows])

    total = grouped.total(denominator)
    total[total == 0] = np.inf
    estimate = grouped.total(numerator) / total
    group = grouped.group
    return Influence(
        estimate=estimate,
        by_cluster=grouped.by_cluster((numerator - estimate[group] * denominator) / total[group]),
        df=degrees_of_freedom(grouped.by_cluster(leverage)),
        n=np.bincount(group[denominator > 0], minlength=groups),
        note=obstacles(grouped, target),
        unseen=unseen_variance(grouped, target, by_row.residual, leverage / total[group]),
    )


def unseen_variance(grouped: Grouped, target: Target, residual: Array, share: Array) -> Array:
    """(groups,): where an arm of a group has no event, the variance of one.

    Its rows alone would claim none. `share` is each grouped row's weight in its estimate, and
    `residual` is for all scored rows.
    """
    sample = grouped.scores.sample
    cell = grouped.group * sample.arms + sample.arm[grouped.rows]
    response = grouped.scores.response[grouped.rows, target.outcome]
    example = np.zeros(grouped.count * sample.arms)
    example[cell] = response
    is_constant = np.bincount(cell, response != example[cell])[cell] == 0
    squares = residual**2
    event = squares @ (squares / (squares.sum() or 1))  # Σr⁴ / Σr²: near 1 for a rare event
    return event * grouped.total(is_constant * share**2 / np.bincount(cell)[cell])
