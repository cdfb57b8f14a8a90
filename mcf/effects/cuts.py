"""Tells from their values alone what groups of rows were cut from."""

import math

import numpy as np
from scipy.optimize import linprog
from scipy.special import gammaln
from scipy.stats import hypergeom
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from mcf.data import Array

SMALL_GROUP = 10  # Groups with fewer rows may well have separate ranges by chance.
EDGE_ROWS = 40  # So many rows on either side of a subset's last value show whether it was cut off.
EDGE_BY_CHANCE = 1e-5  # An edge was cut if chance gives one so sharp less often than this.
LINED_UP_BY_CHANCE = 1e-5  # Likewise for groups of whole clusters.
MOST_ROWS = 5000  # An even selection of so many shows whether the features determine groups.
SPARE_LEAVES = 6  # A plain rule has a leaf for each group, and at most so many more.
ROWS_A_WEIGHT = 50  # With fewer, a weighted sum could be made to part any rows.
ROUGH_LEAVES = 64  # A tree of this size stands for any rule.
ROUGH_ERROR = 0.15  # It may make this share of the errors that naming the largest group would.


def is_cut_from(values: Array, member: Array) -> bool:
    """Say whether the groups are ranges of the values, or one range and all that is outside it.

    In the order of the values, the groups 0 0 1 1 2 2 change twice, and so do 0 1 1 1 1 0.
    """
    sizes = np.bincount(member)
    if np.count_nonzero(sizes >= SMALL_GROUP) < 2:
        return False
    most_changes = max(len(np.flatnonzero(sizes)) - 1, 2)
    # A selection of the rows never has more changes, and mostly settles the matter at once.
    for rows in (_evenly(np.arange(len(member))), np.arange(len(member))):
        order = rows[values[rows].argsort()]
        changes = np.diff(member[order]) != 0
        if np.count_nonzero(changes) > most_changes:
            return False
    return bool((np.diff(values[order].astype(float))[changes] > 0).all())


def may_coincide(member: Array, cluster: Array) -> bool:
    """Say whether the groups are so few whole clusters that they could line up by chance."""
    clusters, first = np.unique(cluster, return_index=True)
    if (member != member[first][clusters.searchsorted(cluster)]).any():
        return False
    _, sizes = np.unique(member[first], return_counts=True)
    log_orders = gammaln(len(clusters) + 1) - gammaln(sizes + 1).sum()
    log_lined_up = gammaln(len(sizes) + 1) + math.log(len(clusters))
    return bool(log_lined_up - log_orders > math.log(LINED_UP_BY_CHANCE))


def is_trimmed(values: Array, kept: Array) -> bool:
    """Say whether the kept rows end abruptly at some value, although other rows go on.

    Rows that were chosen by anything else thin out before they end. Fisher's exact test compares
    the share that is kept just inside the edge with the zero just outside.
    """
    if not kept.any() or len(np.unique(values)) < EDGE_ROWS:
        return False
    for signed in (values, -values):
        beyond = signed > signed[kept].max()
        outside = min(int(beyond.sum()), EDGE_ROWS)
        inside = kept[~beyond][signed[~beyond].argsort(kind="stable")][-EDGE_ROWS:]
        if hypergeom.pmf(0, len(inside) + outside, inside.sum(), outside) < EDGE_BY_CHANCE:
            return True
    return False


def follows_exactly(features: Array, ordered: Array, member: Array) -> bool:
    """Say whether a plain rule in the features (features, rows) gives every row's group."""
    if not len(features):
        return False
    rows = _evenly(np.arange(len(member)))
    # The smallest group is thinned on its own, as it might be missed altogether.
    groups, sizes = np.unique(member, return_counts=True)
    rows = np.union1d(rows, _evenly(np.flatnonzero(member == groups[sizes.argmin()])))
    member = member[rows]
    inputs = _tree_inputs(features[:, rows], ordered, member)
    leaves = len(groups) + SPARE_LEAVES
    least_rows = min(SMALL_GROUP, np.unique(member, return_counts=True)[1].min())
    tree = DecisionTreeClassifier(
        max_leaf_nodes=leaves, min_samples_leaf=least_rows, random_state=0
    )
    return bool((tree.fit(inputs, member).predict(inputs) == member).all())


def follows_a_sum(numbers: Array, side: Array) -> bool:
    """Say whether a cut in some weighted sum of the numbers (any, rows) gives every row's side."""
    if len(side) < ROWS_A_WEIGHT * len(numbers):
        return False
    rows = _evenly(np.arange(len(side)))
    terms = np.column_stack([np.ones(len(rows)), scale(np.nan_to_num(numbers[:, rows].T))])
    signed = np.where(side[rows, None], terms, -terms)
    at_least_one = {"A_ub": -signed, "b_ub": -np.ones(len(rows))}
    return bool(linprog(np.zeros(terms.shape[1]), **at_least_one, bounds=(None, None)).success)


def follows_roughly(features: Array, ordered: Array, member: Array) -> bool:
    """Say whether any rule that is learnt on half of the rows gives the others' groups."""
    if not len(features) or len(member) < 2 * SMALL_GROUP:
        return False
    rows = _evenly(np.arange(len(member)))
    features = features[:, rows]
    member = member[rows]
    learns = np.arange(len(member)) % 2 == 0
    # A tree is poor at sums of features, so it also gets the sum that fits best.
    numbers = np.nan_to_num(features[ordered].T, posinf=0, neginf=0)
    terms = np.column_stack([np.ones(len(member)), numbers - numbers.mean(axis=0)])
    index = terms @ np.linalg.lstsq(terms[learns], member[learns])[0]
    inputs = np.column_stack([_tree_inputs(features, ordered, member), index])

    leaves = len(np.unique(member)) + ROUGH_LEAVES
    tree = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0)
    guess = tree.fit(inputs[learns], member[learns]).predict(inputs[~learns])
    blind_error = 1 - np.bincount(member).max() / len(member)
    return bool((guess != member[~learns]).mean() <= ROUGH_ERROR * blind_error)


def _evenly(rows: Array) -> Array:
    """Return an even selection of at most `MOST_ROWS`."""
    return rows[:: math.ceil(len(rows) / MOST_ROWS)]


def _tree_inputs(features: Array, ordered: Array, member: Array) -> Array:
    """Return the features' ranks (rows, features).

    A level stands for its rows' mean group, so that one split can pick any set of levels.
    """
    inputs = np.empty((len(member), len(features)))
    for j, values in enumerate(features):
        _, rank, counts = np.unique(values, return_inverse=True, return_counts=True)
        as_levels = not ordered[j] and np.median(counts) >= SMALL_GROUP
        inputs[:, j] = (np.bincount(rank, member) / counts)[rank] if as_levels else rank
    return inputs
