"""A column as numeric terms, for tables of means and for linear projections."""

import numpy as np
import pandas as pd

from mcf.data.columns import as_labels, as_numbers, holds_text, is_categorical, labels_in_order
from mcf.data.grid import Array

DAY = 86_400


def expand(
    column: pd.Series, unordered: bool, *, most: int, reference: bool = False
) -> dict[str, Array]:
    """Its numbers (NaN in gaps) or a dummy for each level, and a dummy for gaps if there are any.

    Beyond `most` levels, the rarest share one dummy. With `reference`, the first level has none.
    """
    if unordered or holds_text(column):
        codes, labels = as_labels(column)
        counts, gaps = np.bincount(codes + 1, minlength=len(labels) + 1)[1:], codes < 0
        common = np.argsort(-counts, kind="stable")[:most]
        shown = labels_in_order(column, codes, labels) if is_categorical(column) else labels
        number = {labels[k]: k for k in common}
        terms = {
            f"{column.name}: {label}": 1.0 * (codes == number[label])
            for label in shown
            if label in number
        }
        if len(labels) > most:
            terms[f"{column.name}: (other)"] = 1.0 * (~np.isin(codes, common) & ~gaps)
        terms = dict(list(terms.items())[int(reference) :])
    else:
        values, times = as_numbers(column), column.dtype.kind in "mM"
        gaps = ~np.isfinite(values)
        terms = (
            {f"{column.name}{' (days)' * times}": np.where(gaps, np.nan, values / DAY**times)}
            if not gaps.all()
            else {}
        )
    return terms | ({f"{column.name}: (missing)": 1.0 * gaps} if gaps.any() else {})
