"""The variance of events that did not happen.

With a rare outcome, a group that has few events by chance gets a low estimate and a low variance
at once, and so seems precise just when it is furthest off. As in Agresti and Caffo's interval, its
variance therefore counts a few events more than were seen. Estimates themselves do not change.
"""

import numpy as np

from mcf.data import Array
from mcf.designs import Scores
from mcf.effects.sources import reciprocal

# Events that are added to each arm of a group, or to each arm for each term of a regression. With
# one, a band over 20 groups of Poisson counts misses too often; two cost power for nothing.
ADDED_EVENTS = 1.5
# Values with a larger kurtosis are taken to hold rare events. The normal distribution has 3, and
# the scores of an experiment that treats one row in five have about 10.
ORDINARY_KURTOSIS = 10


def added_variance(response: Array, residual: Array) -> float:
    """Return the squared size of the added events; zero unless most responses are equal.

    If a share p of the rows have an event, which is any other response, then a typical one has the
    squared size σ² / p. The factor 1 − 2p fades the addition out along with the skewness.
    """
    share = np.mean(response != np.median(response))
    if not 0 < share < 1 / 2:
        return 0.0
    return float(ADDED_EVENTS * np.mean(residual**2) / share * (1 - 2 * share))


def df_with_events(df: Array, added: Array, variance: Array) -> Array:
    """Lower the degrees of freedom of variances, of which the part `added` is the added events'.

    A variance that rests on m events has about 2m degrees of freedom, however many rows there are.
    The added share stands for 1 / m, and the two kinds of imprecision add up.
    """
    return np.maximum(1 / (1 / df + added * reciprocal(variance) / 2), 1)


def typical_square(residual: Array) -> float:
    """Return Σr⁴ / Σr², the square of the residuals that make up the variance."""
    squares = residual**2
    return float(squares @ (squares / (squares.sum() or 1)))


def event_sizes(scores: Scores, outcome: int) -> Array:
    """Return (rows,): how far the added events would move each row's score in its own arm."""
    added = added_variance(scores.as_counted(outcome), scores.residual(outcome))
    return np.sqrt(added) * scores.inverse.sum(axis=1)


def unseen_of_size(influence: Array) -> Array:
    """Spread the added events over the rows, given the `influence` (rows, columns) of each's."""
    squares = influence**2
    return influence * np.sqrt(squares * reciprocal(squares.sum(axis=0)))


def unseen_in_tails(by_row: Array) -> Array:
    """Return the added events' influences, where only the rows' own, (rows, columns), are known.

    The events are spread over the rows in proportion to their shares in the variance, so they are
    like those that were seen. They fade out as the kurtosis falls to an ordinary one.
    """
    squares = by_row**2
    share = squares * reciprocal(squares.sum(axis=0))
    kurtosis = np.count_nonzero(by_row.any(axis=1)) * (share**2).sum(axis=0)
    rarity = (1 - ORDINARY_KURTOSIS * reciprocal(kurtosis)).clip(0)
    return by_row * np.sqrt(ADDED_EVENTS * rarity * share)
