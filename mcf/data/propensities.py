"""Propensities that are known by design."""

import numpy as np
import pandas as pd

from mcf.config import Names
from mcf.data.arms import Arms
from mcf.data.columns import as_numbers, require_columns
from mcf.data.grid import Array
from mcf.data.sample import Sample
from mcf.problems import listing

IMPLAUSIBLE = 5  # standard errors


def _order(arms: Arms) -> str:
    return (
        f"var_propensity_name takes a column for each arm, in the order "
        f"{listing(arms.shown_labels)}; with two arms, that of {arms.labels[1]!r} will do."
    )


def read_propensities(frame: pd.DataFrame, names: Names, arms: Arms) -> Array:
    """(rows, arms). A row to predict may have gaps, and then lacks support."""
    require_columns(frame, names)
    given = np.column_stack([as_numbers(frame[name]) for name in names])
    if len(names) == 1 and len(arms.labels) == 2:
        propensity = np.column_stack([1 - given, given])
    elif len(names) == len(arms.labels):
        propensity = given[:, np.argsort(arms.shown)]
    else:
        raise ValueError(_order(arms))
    wrong = (propensity < 0).any(axis=1) | (np.abs(propensity.sum(axis=1) - 1) > 0.02)
    if wrong.any():
        raise ValueError(
            f"Propensities must lie between 0 and 1 and sum to 1, but in {wrong.sum():,} rows "
            f"those in {listing(names)} do not, such as {given[wrong][0].tolist()}."
        )
    return propensity


def check_propensities(sample: Sample, arms: Arms, names: Names) -> None:
    """Refuse propensities that the assignment contradicts, as when columns are swapped."""
    for k, known in enumerate([] if sample.known_propensity is None else sample.known_propensity.T):
        assigned = sample.arm == k
        for direction in (1, (known - known.mean()).round(9)):
            sums = np.bincount(sample.cluster, sample.weight * (assigned - known) * direction)
            if not known[assigned].all() or abs(sums.sum()) > IMPLAUSIBLE * np.sqrt(sums @ sums):
                raise ValueError(
                    f"The propensities in {listing(names)} do not fit who is in arm "
                    f"{arms.labels[k]!r} ({assigned.mean():.1%} of rows; they average "
                    f"{known.mean():.1%}). {_order(arms)}"
                )
