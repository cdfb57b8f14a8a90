"""Reading single columns, whatever their dtype, with errors that name the cause."""

from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcf.data.grid import Array
from mcf.problems import suggestion


def require_columns(frame: pd.DataFrame, names: Iterable[Hashable], hint: str = "") -> None:
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"The data must be a pandas DataFrame, not a {type(frame).__name__}.")
    if not len(frame):
        raise ValueError("The data frame has no rows.")
    repeated = set(frame.columns[frame.columns.duplicated()])
    for name in names:
        if name not in frame.columns:
            nearest = suggestion(name, frame.columns)
            raise ValueError(f"The data has no column {name!r}. {nearest}{hint}")
        if name in repeated:
            raise ValueError(f"The data has several columns named {name!r}. Keep one.")


def aligned(column: pd.Series, index: pd.Index) -> pd.Series:
    if column.index.equals(index):
        return column
    cannot = "The Series cannot be aligned with the other rows"
    if absent := np.count_nonzero(~index.isin(column.index)):
        raise ValueError(f"{cannot}: it lacks {absent:,} of their index labels.")
    if not column.index.is_unique:
        raise ValueError(f"{cannot}: it has a repeated index in another order.")
    return column.reindex(index)


def is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def holds_text(column: pd.Series) -> bool:
    values = [] if column.dtype.kind in "biufmM" else column.dropna().unique()
    return any(isinstance(value, str | bytes | pd.Interval) for value in values)


def has_order(column: pd.Series) -> bool:
    return bool(column.cat.ordered) if is_categorical(column) else not holds_text(column)


def as_numbers(column: pd.Series, remedy: str = "") -> Array:
    """Floats, with NaN for gaps. Dates and durations count in seconds."""
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = pd.to_timedelta(column) / pd.Timedelta(seconds=1)
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    codes, values = pd.factorize(column.astype(object))
    return np.append([_as_number(value, column, remedy) for value in values], np.nan)[codes]


def _as_number(value: Any, column: pd.Series, remedy: str) -> float:
    if hasattr(value, "toordinal"):
        return pd.Timestamp(value).timestamp()
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    if hasattr(value, "ordinal"):  # a pandas period
        return value.ordinal
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        texts = column.dropna().astype(str)
        unreadable = texts[pd.to_numeric(texts, errors="coerce").isna()]
        shown = unreadable.iloc[0] if len(unreadable) else value
        raise ValueError(
            f"Column {column.name!r} must hold numbers, but holds text such as {shown!r}. "
            f"Convert it with pandas.to_numeric or pandas.to_datetime{remedy}."
        )
    return float(value)


def number_columns(frame: pd.DataFrame, names: Sequence[Hashable], role: str) -> Array:
    """(rows, names), without gaps."""
    require_columns(frame, names)
    columns = [as_numbers(frame[name]) for name in names]
    for name, values in zip(names, columns, strict=True):
        _refuse_gaps(~np.isfinite(values), frame[name], role)
    return np.column_stack(columns)


def time_kind(column: pd.Series) -> str:
    """What kind of time the column holds, if any."""
    first = column.dropna().iloc[:1] if column.dtype.kind in "mMO" else []
    marks = {"toordinal": "date", "total_seconds": "duration", "ordinal": "period"}
    return next((marks[mark] for value in first for mark in marks if hasattr(value, mark)), "")


def as_labels(column: pd.Series) -> tuple[Array, list[Any]]:
    """Each row's position (-1 for a gap) among the sorted labels that occur.

    Labels become plain Python values, so 1 and 1.0, or a category and its string, are the same.
    Blank text is a gap: Stata files have no other way to write one.
    """
    codes, found = pd.factorize(column)
    plain = [_plain(label) for label in found]
    labels = sorted({label for label in plain if label is not None}, key=_sort_key)
    position = {label: k for k, label in enumerate(labels)}
    return np.array([position.get(label, -1) for label in plain] + [-1])[codes], labels


def complete_labels(column: pd.Series, role: str, cased: bool = False) -> tuple[Array, list[Any]]:
    codes, labels = as_labels(column)
    infinite = [k for k, label in enumerate(labels) if label in (np.inf, -np.inf)]
    _refuse_gaps(np.isin(codes, [-1, *infinite]), column, role)
    refuse_lookalikes(labels, column.name, cased)
    return codes, labels


def cluster_codes(column: pd.Series) -> Array:
    """Generated ids may well differ in case alone."""
    return complete_labels(column, "cluster", cased=True)[0]


def labels_in_order(column: pd.Series, codes: Array, labels: list[Any]) -> list[Any]:
    """The labels of `as_labels`; those of a categorical column in the order of its categories."""
    if not is_categorical(column):
        return labels
    rank = np.zeros(len(labels) + 1)
    rank[codes] = column.cat.codes
    return [labels[k] for k in rank[:-1].argsort()]


def refuse_lookalikes(labels: Iterable[Any], name: Hashable, cased: bool = False) -> None:
    seen: dict[str, Any] = {}
    for label in labels:
        text = str(label).strip()
        twin = seen.setdefault(text if cased else text.casefold(), label)
        if twin is not label:
            raise ValueError(
                f"Column {name!r} has the labels {twin!r} and {label!r}, which differ only in "
                "case, outer spaces or type. Spell them alike, or clearly apart."
            )


def _plain(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    if isinstance(label, Decimal):
        label = int(label) if label == label.to_integral_value() else float(label)
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if isinstance(label, Real):
        return label
    return str(label) if str(label).strip() else None


def _sort_key(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label


def _refuse_gaps(gaps: Array, column: pd.Series, role: str) -> None:
    if gaps.any():
        raise ValueError(
            f"The {role} {column.name!r} is missing or infinite in {gaps.sum():,} of {len(gaps):,} "
            "rows. Drop or fill those rows first: that choice changes whom the results are for."
        )
