"""Frames and columns of other libraries, such as polars and Arrow, as those of pandas."""

from typing import Any

import narwhals.stable.v1 as narwhals
import pandas as pd


def as_pandas(data: Any, index: pd.Index | None = None) -> Any:
    """Return another library's frame or column as a pandas one, and anything else as it is.

    Such data have no index. They get `index`, row by row, or else one that counts from 0.
    """
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    wrapped = narwhals.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, narwhals.Series):
        converted = _with_sorted_categories(wrapped.to_pandas()).rename(wrapped.name or None)
    elif isinstance(wrapped, narwhals.DataFrame):
        converted = wrapped.to_pandas()
        for name in converted.select_dtypes("category"):
            converted[name] = _with_sorted_categories(converted[name])
    else:
        return data

    if index is None:
        return converted
    if len(converted) != len(index):
        raise ValueError(
            f"Data without an index are matched by position, so they need {len(index):,} rows, "
            f"not {len(converted):,}."
        )
    return converted.set_axis(index)


def _with_sorted_categories(column: pd.Series) -> pd.Series:
    """Unordered categories arrive in the order in which they first occur, which nobody chose."""
    if not isinstance(column.dtype, pd.CategoricalDtype) or column.cat.ordered:
        return column
    return column.cat.reorder_categories(column.cat.categories.sort_values())
