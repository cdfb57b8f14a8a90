"""A column as numeric terms, for tables of means and for linear projections."""

import numpy as np
import pandas as pd

from mcf.data.columns import as_labels, as_numbers, holds_text, labels_in_order

DAY = 86_400


def expand(column: pd.Series, unordered: bool, most: int, reference: bool = False) -> dict:
    """Its numbers (NaN in gaps) or a dummy for each level, and a dummy for gaps if there are any.

    Beyond `most` levels, the rarest share one dummy. With `reference`, the first level has none.
    """
    if unordered or holds_text(column):
        codes, labels = as_labels(column)
        gaps = codes < 0
        common = np.argsort(-np.bincount(codes[~gaps]), kind="stable")[:most]
        number = {labels[k]: k for k in common}
        shown = [label for label in labels_in_order(column, codes, labels) if label in number]
        terms = {f"{column.name}: {label}": 1.0 * (codes == number[label]) for label in shown}
        if len(labels) > most:
            terms[f"{column.name}: (other)"] = 1.0 * (~np.isin(codes, common) & ~gaps)
        terms = dict(list(terms.items())[int(reference) :])
    else:
        values, times = as_numbers(column), column.dtype.kind in "mM"
        gaps, name = ~np.isfinite(values), f"{column.name}{' (days)' * times}"
        terms = {} if gaps.all() else {name: np.where(gaps, np.nan, values / DAY**times)}
    return terms | ({f"{column.name}: (missing)": 1.0 * gaps} if gaps.any() else {})
