"""A treatment in two columns, whose arms are the pairs of labels that occur."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from mcf.data.arms import Arms, evident_control
from mcf.data.columns import GAP, as_labels, complete_labels, labels_in_order, refuse_lookalikes
from mcf.data.grid import Array
from mcf.problems import listing, require_among


def pair_column(frame: pd.DataFrame, names: Any) -> pd.Series:
    """Return each row's pair of labels, as categories in the order of the two columns.

    The second label is None for a programme that has a gap there in every row, as the untreated
    have no provider.
    """
    first, second = (frame[name] for name in names)
    first_codes, first_labels = complete_labels(first, "treatment")
    second_codes, second_labels = as_labels(second)
    refuse_lookalikes(second_labels, second.name)
    gaps = np.bincount(first_codes, second_codes == GAP)
    for code in np.flatnonzero((gaps > 0) & (gaps < np.bincount(first_codes))):
        raise ValueError(
            f"{second.name!r} is missing in {gaps[code]:,.0f} of the rows in which {first.name!r} "
            f"is {first_labels[code]!r}, but not in all. Fill those, perhaps with 'unknown'."
        )

    first_rank, firsts = _in_order(first, first_codes, first_labels)
    second_rank, seconds = _in_order(second, second_codes, second_labels)
    cells, codes = np.unique(first_rank * len(seconds) + second_rank, return_inverse=True)
    pairs = [(firsts[cell // len(seconds)], seconds[cell % len(seconds)]) for cell in cells]
    categories = pd.Index(pairs, dtype=object, tupleize_cols=False)
    return pd.Series(pd.Categorical.from_codes(codes, categories), frame.index, name=tuple(names))


def _in_order(column: pd.Series, codes: Array, labels: list[Any]) -> tuple[Array, list[Any]]:
    """Each row's position among the labels as tables list them, which end with None for a gap."""
    shown = labels_in_order(column, codes, labels)
    rank_of = {label: rank for rank, label in enumerate(shown)}
    return np.array([*(rank_of[label] for label in labels), len(shown)])[codes], [*shown, None]


def learn_pairs(frame: pd.DataFrame, names: Any, control: tuple | None, most: int) -> Arms:
    """Return the pairs that occur as arms. Without a `control`, the first is arm 0."""
    shown = pair_column(frame, names).cat.categories.tolist()
    if len(shown) > most:
        raise ValueError(
            f"{listing(names)} form {len(shown):,} pairs, and the limit is {most}. Merge some."
        )
    labels = list(shown)
    if control is not None:
        require_among(control, shown, f"a pair of {listing(names)}", "gen_control=")
        labels.insert(0, labels.pop(labels.index(control)))
    return Arms(name=tuple(names), labels=labels, shown=[labels.index(pair) for pair in shown])


def plain_control(column: pd.Series, role: str = "treatment") -> Hashable:
    """Return the label that evidently means no treatment, or ask for it."""
    control = evident_control(column)
    if control is None:
        raise ValueError(
            f"It is not plain which value of the {role} {column.name!r} is the control. Name the "
            "pair in gen_control."
        )
    return control
