"""Wild outcomes: values so far beyond all others that no tail leads to them.

Distances are from the median. In a Pareto tail, the log of the ratio of the largest distance to
the next is exponential, and Hill's estimator gives its mean from the distances that follow. So the
heavier the tail of the other values, the wider the gap that is put down to chance.
"""

import re
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from mcf.data.grid import Array
from mcf.data.sample import Sample
from mcf.problems import NotApplicable, listing

MOST_WILD_VALUES = 5  # The gap is sought after each of so many of the largest distances.
TAIL_ROWS = 30  # Hill's estimator uses so many distances.
IMPLAUSIBLE_GAP = 8  # In Hill's means. An exact Pareto tail has such a gap once in 1,000 samples.
LEAST_RATIO = 10  # A narrower gap is accepted even after the lightest tail.
SHARED_ROWS = 10  # So many far rows are a part of the distribution, unless they hold one value.
LEAST_SHARED_RATIO = 100  # That value may be a prize or a price, so it needs a wider gap.

# Surveys write a missing value as 9, -99, 9998, 999997 and the like. Such a value needs less of a
# gap, whatever the tail; but more if many rows share it, as they might share a price.
MISSING_CODE = re.compile(r"-?(9|9+[789])")
CODE_RATIO = 3
SHARED_CODE_RATIO = 8


def wild_rows(values: Array) -> Array:
    """Return whether each value (rows,) lies beyond a gap that chance does not explain."""
    distance = np.abs(values - np.median(values))
    falling = -np.sort(-distance[distance > 0])
    rows_before_gap = 1 + np.flatnonzero(falling[:-1] > falling[1:])
    for count in reversed(rows_before_gap[:MOST_WILD_VALUES]):
        is_far = distance > falling[count]
        ratio = falling[count - 1] / falling[count]
        if ratio >= _widest_honest_ratio(values[is_far], falling[count:]):
            return is_far
    return np.zeros(len(values), bool)


def _widest_honest_ratio(far_values: Array, other_distances: Array) -> float:
    """Return the ratio of distances from which the far values count as wild."""
    are_shared = len(far_values) >= SHARED_ROWS
    honest = np.inf
    is_one_value = np.ptp(far_values) == 0
    if (is_one_value or not are_shared) and len(other_distances) > TAIL_ROWS:
        hill = np.log(other_distances[:TAIL_ROWS] / other_distances[TAIL_ROWS]).mean()
        least = LEAST_SHARED_RATIO if are_shared else LEAST_RATIO
        honest = max(least, np.exp(IMPLAUSIBLE_GAP * hill))
    if all(MISSING_CODE.fullmatch(f"{value:.15g}") for value in np.unique(far_values)):
        return min(honest, SHARED_CODE_RATIO if are_shared else CODE_RATIO)
    return honest


def refuse_wild_values(values: Array, sample: Sample, name: Hashable, role: str) -> None:
    """Refuse wild values that add more variance to a difference in means than all the others."""
    is_wild = wild_rows(values)
    influence = (values - np.median(values)) * sample.weight / sample.shares[sample.arm]
    if np.linalg.norm(influence[is_wild]) <= np.linalg.norm(influence[~is_wild]):
        return
    others = values[~is_wild]
    raise NotApplicable(
        f"The {role} {name!r} is {listing(np.unique(values[is_wild]).tolist())} in "
        f"{is_wild.sum():,} of {len(values):,} rows, while all others lie between "
        f"{others.min():.6g} and {others.max():.6g}. That alone would decide the estimates. If it "
        "is a code for a missing value or a slip, correct it or drop those rows. If it is real, "
        "pass gen_keep_outliers=True."
    )


def tamed(sample: Sample) -> Sample:
    """Return the sample with each wild outcome moved to the nearest value that is not wild."""
    outcome = sample.outcome.copy()
    for values in outcome.T:
        others = values[~wild_rows(values)]
        values.clip(others.min(), others.max(), out=values)
    return replace(sample, outcome=outcome)
