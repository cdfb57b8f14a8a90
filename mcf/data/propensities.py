"""Propensities that are known by design, as in a randomised trial."""

import numpy as np
import pandas as pd

from mcf.config import Names
from mcf.data.arms import Arms
from mcf.data.columns import as_numbers, require_columns
from mcf.data.grid import Array
from mcf.data.sample import Sample
from mcf.problems import listing

SUM_TOLERANCE = 0.02  # Rounded propensities, such as 0.33 three times, may miss 1 by this much.
IMPLAUSIBLE = 5  # A test statistic of so many standard errors is not put down to chance.
DECIMALS = 9  # Rounding to these makes a constant propensity, less its mean, exactly 0.


def read_propensities(frame: pd.DataFrame, names: Names, arms: Arms) -> Array:
    """Return the propensities (rows, arms) by arm number.

    `names` has a column for each arm in the order shown or, with two arms, just that of the
    treated arm. A row to predict may have gaps, and then lacks support.
    """
    require_columns(frame, names)
    given = np.column_stack([as_numbers(frame[name]) for name in names])
    if len(names) == 1 and len(arms.labels) == 2:
        propensity = np.column_stack([1 - given, given])
    elif len(names) == len(arms.labels):
        column_of_arm = np.argsort(arms.shown)
        propensity = given[:, column_of_arm]
    else:
        raise ValueError(_expected_columns(arms))

    has_negative = (propensity < 0).any(axis=1)
    misses_one = np.abs(propensity.sum(axis=1) - 1) > SUM_TOLERANCE
    is_invalid = has_negative | misses_one
    if is_invalid.any():
        example = given[is_invalid][0].tolist()
        raise ValueError(
            f"Propensities must lie between 0 and 1 and sum to 1, but in {is_invalid.sum():,} rows "
            f"those in {listing(names)} do not, such as {example}."
        )
    return propensity


def check_propensities(sample: Sample, arms: Arms, names: Names) -> None:
    """Refuse propensities that the assignment contradicts, as when columns are swapped."""
    if sample.known_propensity is None:
        return
    for arm, propensity in enumerate(sample.known_propensity.T):
        in_arm = sample.arm == arm
        if _is_contradicted(propensity, in_arm, sample.weight, sample.cluster):
            raise ValueError(
                f"The propensities in {listing(names)} do not fit who is in arm "
                f"{arms.labels[arm]!r} ({in_arm.mean():.1%} of rows; they average "
                f"{propensity.mean():.1%}). {_expected_columns(arms)}"
            )


def _is_contradicted(propensity: Array, in_arm: Array, weight: Array, cluster: Array) -> bool:
    """Return whether one arm's assignment is impossible or implausible under its propensity e.

    If e is right, the residual 1{in the arm} - e has mean 0, and is uncorrelated with e. Each is
    checked by a score test: with s the weighted sum of the moment in a cluster, z = Σs / √Σs².
    """
    if (propensity[in_arm] == 0).any():
        return True
    residual = weight * (in_arm - propensity)
    centred_propensity = (propensity - propensity.mean()).round(DECIMALS)
    for moment in (residual, residual * centred_propensity):
        cluster_sums = np.bincount(cluster, moment)
        standard_error = np.sqrt(cluster_sums @ cluster_sums)
        if abs(cluster_sums.sum()) > IMPLAUSIBLE * standard_error:
            return True
    return False


def _expected_columns(arms: Arms) -> str:
    return (
        "var_propensity_name takes a column for each arm, in the order "
        f"{listing(arms.shown_labels)}; with two arms, that of {arms.labels[1]!r} will do."
    )
