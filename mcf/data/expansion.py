"""A column as numeric terms, for tables of means and for linear projections."""

import numpy as np
import pandas as pd

from mcf.data.columns import GAP, as_labels, as_numbers, has_time_dtype, holds_text, labels_in_order
from mcf.data.grid import Array

SECONDS_PER_DAY = 86_400


def expand(
    column: pd.Series, unordered: bool, most: int, reference: bool = False
) -> dict[str, Array]:
    """Return the terms of a column by name, each as floats (rows,).

    An ordered column is one term, with NaN in its gaps. An unordered one has a dummy for each
    level, such as "region: east". Either has a further dummy for its gaps, if there are any.

    Args:
        column: The values, whose name opens the name of each term.
        unordered: Whether the values are levels. Text always is.
        most: How many levels get a dummy of their own. The rarer ones share one.
        reference: Whether to leave out the first level's dummy, as a regression must.
    """
    if unordered or holds_text(column):
        terms, is_gap = _level_dummies(column, most, reference)
    else:
        terms, is_gap = _number_term(column)
    if is_gap.any():
        terms[f"{column.name}: (missing)"] = is_gap.astype(float)
    return terms


def _level_dummies(column: pd.Series, most: int, reference: bool) -> tuple[dict[str, Array], Array]:
    """Return the dummies of the levels, and whether each row is a gap."""
    codes, labels = as_labels(column)
    is_gap = codes == GAP
    rows_by_code = np.bincount(codes[~is_gap])
    common_codes = np.argsort(-rows_by_code, kind="stable")[:most]
    code_of_common_label = {labels[code]: code for code in common_codes}

    members = {
        f"{column.name}: {label}": codes == code_of_common_label[label]
        for label in labels_in_order(column, codes, labels)
        if label in code_of_common_label
    }
    if len(labels) > most:
        members[f"{column.name}: (other)"] = ~np.isin(codes, common_codes) & ~is_gap

    names = list(members)
    if reference:
        names = names[1:]
    return {name: members[name].astype(float) for name in names}, is_gap


def _number_term(column: pd.Series) -> tuple[dict[str, Array], Array]:
    """Return the one term of an ordered column, or none if it is empty, and the gaps."""
    name = str(column.name)
    values = as_numbers(column)
    if has_time_dtype(column):
        name += " (days)"
        values = values / SECONDS_PER_DAY

    is_gap = ~np.isfinite(values)
    if is_gap.all():
        return {}, is_gap
    return {name: np.where(is_gap, np.nan, values)}, is_gap
