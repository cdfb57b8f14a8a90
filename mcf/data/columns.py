"""Reading single columns, whatever their dtype, with errors that name the cause.

A column is read either as numbers or as labels. A missing value is called a gap: it is NaN among
numbers, and has the code `GAP` among labels.
"""

from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcf.data.grid import Array
from mcf.problems import suggestion

# pandas gives gaps this code too. As an index it picks the last entry, so a table of values by
# code serves gaps as well once their value is appended: `np.append(values, np.nan)[codes]`.
GAP = -1


def require_columns(frame: pd.DataFrame, names: Iterable[Hashable], hint: str = "") -> None:
    """Refuse anything but a frame that has rows, and exactly one column of each name.

    The `hint` closes the message about a column that is absent.
    """
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"The data must be a pandas DataFrame, not a {type(frame).__name__}.")
    if len(frame) == 0:
        raise ValueError("The data frame has no rows.")
    repeated = set(frame.columns[frame.columns.duplicated()])
    for name in names:
        if name not in frame.columns:
            nearest = suggestion(name, frame.columns)
            raise ValueError(f"The data has no column {name!r}. {nearest}{hint}")
        if name in repeated:
            raise ValueError(f"The data has several columns named {name!r}. Keep one.")


def aligned(column: pd.Series, index: pd.Index) -> pd.Series:
    """Return the column's values in the order of `index`, matching rows by their labels."""
    if column.index.equals(index):
        return column
    problem = "The Series cannot be aligned with the other rows"
    absent = np.count_nonzero(~index.isin(column.index))
    if absent:
        raise ValueError(f"{problem}: it lacks {absent:,} of their index labels.")
    if not column.index.is_unique:
        raise ValueError(f"{problem}: it has a repeated index in another order.")
    return column.reindex(index)


def _refuse_gaps(is_gap: Array, column: pd.Series, role: str) -> None:
    if is_gap.any():
        or_else = " If outcomes are missing at random, pass gen_missing_outcome='at_random'."
        raise ValueError(
            f"The {role} {column.name!r} is missing or infinite in {is_gap.sum():,} of "
            f"{len(is_gap):,} rows. Drop or fill those rows first: that choice changes whom the "
            f"results are for.{or_else if role == 'outcome' else ''}"
        )


# What a column holds


def is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def has_number_dtype(column: pd.Series) -> bool:
    """Return whether the dtype is one of booleans, integers or floats."""
    return column.dtype.kind in "biuf"


def has_time_dtype(column: pd.Series) -> bool:
    """Return whether the dtype is one of dates or durations."""
    return column.dtype.kind in "mM"


def holds_text(column: pd.Series) -> bool:
    """Return whether any value is text, or an interval such as `pandas.cut` makes."""
    if has_number_dtype(column) or has_time_dtype(column):
        return False
    return any(isinstance(value, str | bytes | pd.Interval) for value in column.dropna().unique())


def has_order(column: pd.Series) -> bool:
    """Return whether the values have an order: categories say so, and text has none."""
    if is_categorical(column):
        return bool(column.cat.ordered)
    return not holds_text(column)


def time_kind(column: pd.Series) -> str:
    """Return "date", "duration" or "period" if the column's first value is one, and else ""."""
    may_hold_times = has_time_dtype(column) or column.dtype.kind == "O"
    if not may_hold_times:
        return ""
    present = column.dropna()
    return _time_kind_of_value(present.iloc[0]) if len(present) else ""


def _time_kind_of_value(value: Any) -> str:
    """Tell times by their attributes, which the types of Python and of pandas share."""
    if hasattr(value, "toordinal"):
        return "date"
    if hasattr(value, "total_seconds"):
        return "duration"
    if hasattr(value, "ordinal"):
        return "period"
    return ""


# A column as numbers


def as_numbers(column: pd.Series, remedy: str = "") -> Array:
    """Return the column as floats, with NaN for gaps. Dates and durations count in seconds.

    Text is an error, whose advice the caller can extend with a `remedy`.
    """
    if column.dtype.kind == "M":  # A date becomes the duration since 1970.
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if has_time_dtype(column):
        column = pd.to_timedelta(column) / pd.Timedelta(seconds=1)
    if has_number_dtype(column):
        return column.to_numpy(float, na_value=np.nan)

    codes, distinct = pd.factorize(column.astype(object))
    numbers = [_as_number(value, column, remedy) for value in distinct]
    return np.append(numbers, np.nan)[codes]


def _as_number(value: Any, column: pd.Series, remedy: str) -> float:
    """Convert one value of a column whose dtype does not say what it holds."""
    match _time_kind_of_value(value):
        case "date":
            return pd.Timestamp(value).timestamp()
        case "duration":
            return value.total_seconds()
        case "period":
            return value.ordinal
    if hasattr(value, "__float__") and not isinstance(value, str | bytes):
        return float(value)

    # In a column of "1", "2" and "n/a", the last is the example that explains the trouble.
    texts = column.dropna().astype(str)
    unreadable = texts[pd.to_numeric(texts, errors="coerce").isna()]
    example = unreadable.iloc[0] if len(unreadable) else value
    raise ValueError(
        f"Column {column.name!r} must hold numbers, but holds text such as {example!r}. "
        f"Convert it with pandas.to_numeric or pandas.to_datetime{remedy}."
    )


def number_columns(frame: pd.DataFrame, names: Sequence[Hashable], role: str) -> Array:
    """Return the named columns as floats (rows, names), refusing gaps and infinite values."""
    require_columns(frame, names)
    columns = [as_numbers(frame[name]) for name in names]
    for name, values in zip(names, columns, strict=True):
        _refuse_gaps(~np.isfinite(values), frame[name], role)
    return np.column_stack(columns)


# A column as labels


def as_labels(column: pd.Series) -> tuple[Array, list[Any]]:
    """Return each row's code, and the sorted labels among which the codes are positions.

    The column ["b", None, "a", "b"] has the codes [1, GAP, 0, 1] and the labels ["a", "b"].
    Labels become plain Python values, so 1 and 1.0, or a category and its string, are the same.
    Blank text is a gap: Stata files have no other way to write one.
    """
    raw_codes, raw_labels = pd.factorize(column)
    plain_labels = [_plain(label) for label in raw_labels]
    labels = sorted(set(plain_labels) - {None}, key=_numbers_before_text)

    code_of_label = {label: code for code, label in enumerate(labels)}
    code_of_raw_code = [code_of_label.get(label, GAP) for label in plain_labels]
    return np.array([*code_of_raw_code, GAP])[raw_codes], labels


def _plain(label: Any) -> Any:
    """Return the label as a Python number or string or a pair of them; None if it is blank."""
    if isinstance(label, tuple):
        return tuple(None if part is None else _plain(part) for part in label)
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    if isinstance(label, Decimal):
        label = int(label) if label == label.to_integral_value() else float(label)
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if isinstance(label, Real):
        return label
    text = str(label)
    return text if text.strip() else None


def _numbers_before_text(label: Any) -> tuple[int, Any]:
    if isinstance(label, tuple):
        return 2, repr(label)
    return isinstance(label, str), label


def complete_labels(column: pd.Series, role: str, cased: bool = False) -> tuple[Array, list[Any]]:
    """Return what `as_labels` does, refusing gaps, infinite values and lookalike labels."""
    codes, labels = as_labels(column)
    infinite_codes = [code for code, label in enumerate(labels) if label in (np.inf, -np.inf)]
    _refuse_gaps(np.isin(codes, [GAP, *infinite_codes]), column, role)
    refuse_lookalikes(labels, column.name, cased)
    return codes, labels


def cluster_codes(column: pd.Series) -> Array:
    """Return each row's cluster as a number from 0."""
    # Generated ids may well differ in case alone.
    codes, _ = complete_labels(column, "cluster", cased=True)
    return codes


def labels_in_order(column: pd.Series, codes: Array, labels: list[Any]) -> list[Any]:
    """Put the labels from `as_labels` in the order of the column's categories, if it has any."""
    if not is_categorical(column):
        return labels
    category_of_code = np.zeros(len(labels) + 1)  # Gaps write to the spare entry at the end.
    category_of_code[codes] = column.cat.codes
    return [labels[code] for code in category_of_code[:-1].argsort()]


def refuse_lookalikes(labels: Iterable[Any], name: Hashable, cased: bool = False) -> None:
    """Refuse labels that are probably one label spelt in two ways, such as "Yes" and "yes ".

    With `cased`, labels that differ in case are accepted as different.
    """
    label_of_text: dict[str, Any] = {}
    for label in labels:
        text = str(label).strip()
        if not cased:
            text = text.casefold()
        if text in label_of_text:
            raise ValueError(
                f"Column {name!r} has the labels {label_of_text[text]!r} and {label!r}, which "
                "differ only in case, outer spaces or type. Spell them alike, or clearly apart."
            )
        label_of_text[text] = label
