"""How far beyond the training rows a feature's value may lie, and still be an ordinary one.

The range follows from the bins alone, which every saved model has. A file without data has pooled
bins, and holds the range itself.
"""

import numpy as np
import pandas as pd

from mcf.data.features import EVEN_BINS, Features
from mcf.data.grid import BINS, Array
from mcf.disclosure import FEWEST_ROWS, rounded_outwards, tails_drawn_in

# All are conventions, in standard deviations from the mean. With z the outermost bin's distance:
NORMAL_REACH = 4.5  # A normal feature exceeds this in 3 of a million rows.
BOUNDED_REACH = 2  # A feature with short tails reaches this multiple of z.
HEAVY_TAIL = 2.4  # One with long tails reaches z² over this.
# A continuous feature with fewer bins had so few rows that its outer bins are not in the tails.
AMPLE_BINS = 0.8 * BINS


def reaches(features: Features) -> Array:
    """Return each feature's least and greatest ordinary value (features, 2)."""
    if features.reach is not None:
        return features.reach
    return np.reshape([_reach_of(features, j) for j in range(len(features.readers))], (-1, 2))


def shareable_reach(features: Features, frame: pd.DataFrame) -> Array:
    """Return each feature's rounded reach (features, 2), without its most extreme training rows."""
    reach = np.tile([-np.inf, np.inf], (len(features.readers), 1))
    for feature, reader in enumerate(features.readers):
        values, _ = reader.read(frame[reader.name])
        present = values[~np.isnan(values)]
        if reader.levels is None and len(present) >= 2 * FEWEST_ROWS:
            tamed = Features.learn(pd.DataFrame({0: tails_drawn_in(present)}), {0: True})
            if tamed.readers:
                reach[feature] = rounded_outwards(*_reach_of(tamed, 0))
    return reach


def _reach_of(features: Features, feature: int) -> tuple[float, float]:
    edges = features.edges[feature]
    if features.readers[feature].levels is not None or len(edges) < 2:
        return -np.inf, np.inf
    return _reach(edges, features.grid.value[feature, 1 : len(edges) + 2])


def _reach(edges: Array, centres: Array) -> tuple[float, float]:
    """Return the least and the greatest ordinary value, given the bins' standardised centres."""
    standardised_edges = (centres[:-1] + centres[1:]) / 2
    below = -centres[0]
    above = centres[-1]
    if min(below, above, np.ptp(standardised_edges)) <= 0:
        return -np.inf, np.inf
    deviation = np.ptp(edges) / np.ptp(standardised_edges)
    mean = edges[0] - deviation * standardised_edges[0]
    tails_are_seen = not EVEN_BINS - 1 <= len(edges) < AMPLE_BINS

    def distance(z: float, opposite: float) -> float:
        reach = min(NORMAL_REACH, BOUNDED_REACH * z) if tails_are_seen else NORMAL_REACH
        skew = max(z / opposite, 1)
        return deviation * max(reach * skew, z**2 / HEAVY_TAIL)

    return mean - distance(below, above), mean + distance(above, below)
