"""Finds rows that are copies of each other, as repeated people and oversampled rows are.

A copy in another fold gives a row's own noise away, which looks like heterogeneity. But coarse
features make twins too, which are different people with equal values. Chance that makes twins also
makes near misses: rows that agree in some of the columns only. Copies come without those.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mcf.data.grid import Array
from mcf.data.identity import content_keys, mix, value_bits

FEWEST_PEOPLE = 40  # Fewer distinct rows are strata, not people.
FEWEST_COPIED = 10  # So many rare rows must have a twin beyond those that chance explains,
LEAST_OVERSAMPLED = 0.02  # and so large a share of them if whole rows are equal.
# Surveys have a few percent of records whose features alone are equal, so repeated people must be
# a larger share.
LEAST_REPEATED = 0.1
CAUTION = 4  # Columns that depend on each other may make so many times the expected twins.
LARGEST_SET = 5  # A set of common rows counts as copies up to this multiple of the typical size.
DENSE_RANGE = 3  # Whole numbers are codes if their range is under this multiple of their count.
FEWEST_JOINED = 10  # Copies may not join the caller's clusters into fewer than these.


def find_copies(features: Sequence[Array], observed: Sequence[Array]) -> Array | None:
    """Return a number (rows,) that copies share, or None if chance explains all twins.

    Repeated people agree in their `features`. Oversampled rows also agree in what was `observed`,
    which gives them away where the features are coarse. The numbers do not depend on the order of
    the rows.
    """
    kinds = [(features, LEAST_REPEATED), ([*features, *observed], LEAST_OVERSAMPLED)]
    for columns, least_share in kinds:
        if len(columns) < 2:
            continue
        _, first, twin_set, sizes = np.unique(
            content_keys(columns), return_index=True, return_inverse=True, return_counts=True
        )
        if np.count_nonzero(sizes > 1) < FEWEST_COPIED:
            continue
        copied = _copied_sets([column[first] for column in columns], sizes, least_share)
        if copied.any():
            place_in_set = pd.Series(twin_set).groupby(twin_set).cumcount().to_numpy()
            start = np.cumsum(sizes) - sizes
            return start[twin_set] + np.where(copied[twin_set], 0, place_in_set)
    return None


def _copied_sets(columns: list[Array], sizes: Array, least_share: float) -> Array:
    """Return whether each distinct row, which occurs `sizes` times, has been copied.

    The evidence comes from the rarer half of these rows, in which chance makes the fewest twins.
    """
    none = np.zeros(len(sizes), bool)
    if len(sizes) < FEWEST_PEOPLE:
        return none
    keys = [mix([value_bits(column), np.array([j])]) for j, column in enumerate(columns)]
    commonness = np.zeros(len(sizes))
    for column, key in zip(columns, keys, strict=True):
        alike = _count_alike(key)
        if alike.max() == 1 and _holds_codes(column):
            return none  # All other columns only describe this one's levels.
        commonness += np.log(alike)
    rare = commonness <= np.median(commonness)

    twins = np.count_nonzero(sizes[rare] > 1)
    excess = twins - max(FEWEST_COPIED, least_share * rare.sum())
    if excess < 0 or any(CAUTION * chance[rare].sum() > excess for chance in _twin_chances(keys)):
        return none
    typical_size = np.median(sizes[rare & (sizes > 1)])
    return (sizes > 1) & (rare | (sizes <= LARGEST_SET * typical_size))


def _holds_codes(distinct: Array) -> bool:
    """Say whether the values are whole numbers that lie close together, as levels and ages do."""
    are_whole = np.isfinite(distinct).all() and (distinct == distinct.round()).all()
    return bool(are_whole and np.ptp(distinct) < DENSE_RANGE * len(distinct))


def _twin_chances(keys: list[Array]) -> Iterator[Array]:
    """Yield each row's chance of a twin, for several ways to part the columns in two.

    Say that a other rows agree with it in the first part only, b in the second only, and d in
    neither. If the parts are independent, ab / d rows are expected to agree in both. One column
    against the rest allows for features of a school or a region. The columns up to some point
    against those after it allow for blocks of dummies.
    """
    whole = np.sum(keys, axis=0)
    leading = np.zeros_like(whole)
    for key in keys:
        leading = leading + key
        for part in (key, leading):
            first_only = _count_alike(part) - 1
            second_only = _count_alike(whole - part) - 1
            neither = np.maximum(len(whole) - 1 - first_only - second_only, 1)
            yield -np.expm1(-first_only * second_only / neither)


def _count_alike(keys: Array) -> Array:
    """Return how often each row's key occurs."""
    codes, _ = pd.factorize(keys)
    return np.bincount(codes)[codes]


def join_clusters(cluster: Array, copies: Array) -> Array:
    """Return each row's cluster, once the clusters that hold copies of one row are joined."""
    holds = sparse.csr_array((np.ones(len(cluster)), (cluster, copies)))
    count, joined = connected_components(holds @ holds.T, directed=False)
    if count < min(holds.shape[0], FEWEST_JOINED):
        raise ValueError(
            "Copies of the same rows occur in different clusters, so the clusters are not "
            "independent. Drop the copies, or name the person's id in var_cluster_name."
        )
    return joined[cluster]
