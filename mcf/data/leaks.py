"""Features that give away the arm or the outcome, so that adjusting for them leaves no effect."""

import math
from collections.abc import Hashable

import numpy as np
import pandas as pd

from mcf.data.arms import Arms
from mcf.data.features import Features, Reader
from mcf.data.grid import Array
from mcf.data.sample import Sample
from mcf.problems import NotApplicable

# A cell lacks an arm whose share in it is below this part of its overall share, as under the
# default rule of common support. Arms are separated if nearly all rows of both are in such cells.
LEAST_RELATIVE_SHARE = 0.05
SEPARATED_SHARE = 0.98
NOTABLE_DISTANCE = 0.5  # Arms whose codes are closer, in total variation, need no further look.
LEAST_ASSIGNMENTS = 1e5  # With fewer ways to assign the units, a threshold may fit by chance.

SCREENED_ROWS = 200  # Nearly every feature is out of step with the outcome within so many rows.
LEAST_VARYING_UNITS = 10  # Fewer units off the commonest outcome may match a feature by chance.
LEAST_ROUNDED_VALUES = 20  # A feature with fewer values may well sort the outcomes into bands.
MANY_VALUES = 100  # With so many values, the same order proves a copy even if both are rounded.


def refuse_features_of_arm(
    frame: pd.DataFrame, sample: Sample, features: Features, arms: Arms, arm: Array
) -> None:
    """Refuse a feature that separates an arm from the control. `arm` has each row's number."""
    for other in range(1, len(arms.labels)):
        rows = np.flatnonzero((arm == 0) | (arm == other))
        in_other = arm[rows] == other
        cluster = sample.cluster[rows]
        units = [len(np.unique(cluster[side])) for side in (in_other, ~in_other)]
        log_assignments = math.lgamma(sum(units) + 1) - sum(math.lgamma(n + 1) for n in units)

        for reader, codes in zip(features.readers, sample.codes, strict=True):
            cell = codes[rows].astype(int)
            shares = _by_cell(cell, in_other) / np.bincount(in_other)
            if np.abs(shares[:, 1] - shares[:, 0]).sum() / 2 < NOTABLE_DISTANCE:
                continue
            separates = _separates(cell, in_other, cluster)
            if not separates and reader.ordered and log_assignments > math.log(LEAST_ASSIGNMENTS):
                values, _ = reader.read(frame[reader.name])
                separates = _separates(_best_sides(values[rows], in_other), in_other, cluster)
            if separates:
                raise NotApplicable(
                    f"Feature {reader.name!r} determines whether {arms.name!r} is "
                    f"{arms.labels[other]!r} or {arms.labels[0]!r}, so these arms have no "
                    "comparable rows. Leave it out if it records the treatment or follows from "
                    "it. If arms were assigned to whole groups, name those in var_cluster_name. "
                    "If it is the rule of assignment, these data cannot compare the two arms."
                )


def _by_cell(cell: Array, in_other: Array) -> Array:
    """Return the rows (cells, 2) of the control and of the other arm."""
    return np.bincount(2 * cell + in_other, minlength=2 * (cell.max() + 1)).reshape(-1, 2)


def _separates(cell: Array, in_other: Array, cluster: Array) -> bool:
    """Return whether both arms keep to cells that lack the other.

    A cell that is a single cluster or row shows nothing: in a trial it would have one arm too.
    """
    counts = _by_cell(cell, in_other)
    totals = counts.sum(axis=0)
    expected = counts.sum(axis=1, keepdims=True) * totals / totals.sum()
    lacks_an_arm = (counts < LEAST_RELATIVE_SHARE * expected).any(axis=1)

    one_cluster_of_cell = np.zeros(len(counts), int)
    one_cluster_of_cell[cell] = cluster
    has_several = np.bincount(cell, cluster != one_cluster_of_cell[cell]) > 0
    return bool((counts[lacks_an_arm & has_several].sum(axis=0) >= SEPARATED_SHARE * totals).all())


def _best_sides(values: Array, in_other: Array) -> Array:
    """Return each row's side, 0 or 1, of the threshold that best parts the arms; 2 for a gap."""
    distinct, position = np.unique(values, return_inverse=True)
    below = _by_cell(position, in_other).cumsum(axis=0) / np.bincount(in_other)
    threshold = distinct[np.abs(below[:, 1] - below[:, 0]).argmax()]
    return np.where(np.isnan(values), 2, values > threshold)


def refuse_features_of_outcomes(
    frame: pd.DataFrame, sample: Sample, features: Features, names: tuple[Hashable, ...]
) -> None:
    """Refuse a feature that is an outcome in other units, on another scale or in other words.

    Only an exact relation counts, so a predictor passes however strong it is.
    """
    screened = slice(None, None, max(1, len(sample) // SCREENED_ROWS))
    few_rows = frame.iloc[screened]
    for reader in features.readers:
        few_values, _ = reader.read(few_rows[reader.name])
        for name, outcome in zip(names, sample.outcome.T, strict=True):
            if not _in_step(reader, few_values, outcome[screened]):
                continue
            values, _ = reader.read(frame[reader.name])
            if _in_step(reader, values, outcome) and _is_copy(reader, values, outcome, sample):
                raise NotApplicable(
                    f"Feature {reader.name!r} is the outcome {name!r} in another form, so "
                    "adjusting for it would remove any effect. Leave it out: features must be "
                    "fixed before the treatment."
                )


def _in_step(reader: Reader, values: Array, outcome: Array) -> bool:
    """Return whether the outcome only rises or only falls along a feature, or is set by level."""
    present = ~np.isnan(values)
    values = values[present]
    outcome = outcome[present]
    if not reader.ordered:
        return _distinct_pairs(values, outcome) == len(np.unique(values))
    return any((np.diff(y[np.lexsort([y, values])]) >= 0).all() for y in (outcome, -outcome))


def _is_copy(reader: Reader, values: Array, outcome: Array, sample: Sample) -> bool:
    """Return whether a feature that is in step with the outcome is so for no innocent reason.

    Having a degree before and after a programme are in step, but neither determines the other.
    """
    present = ~np.isnan(values)
    values = values[present]
    outcome = outcome[present]
    cluster = sample.cluster[present]
    outcome_values, counts = np.unique(outcome, return_counts=True)
    if len(outcome_values) <= 1:
        return False
    varying_units = len(np.unique(cluster[outcome != outcome_values[counts.argmax()]]))
    if varying_units < LEAST_VARYING_UNITS:
        return False

    feature_values = len(np.unique(values))
    if not reader.ordered:  # A level for each cluster would fit any outcome of clusters.
        return 2 * feature_values <= len(np.unique(cluster))
    pairs = _distinct_pairs(values, outcome)
    determines_outcome = pairs == feature_values
    is_rounded_outcome = pairs == len(outcome_values) and feature_values >= LEAST_ROUNDED_VALUES
    both_are_fine = min(feature_values, len(outcome_values)) >= MANY_VALUES
    return determines_outcome or is_rounded_outcome or both_are_fine


def _distinct_pairs(first: Array, second: Array) -> int:
    first_codes, _ = pd.factorize(first)
    second_codes, _ = pd.factorize(second)
    return len(pd.unique(first_codes * len(second) + second_codes))
