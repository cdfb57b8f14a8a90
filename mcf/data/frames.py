"""A data frame as plain arrays and values, so that it can be saved without pickle."""

import datetime
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data.columns import is_categorical
from mcf.data.grid import Array
from mcf.state import Saved, State

# JSON lacks these types, so a value of one is written as the pair [name of the type, text].
PARSERS: dict[str, Callable[[str], Any]] = {
    "date": datetime.date.fromisoformat,
    "datetime": pd.Timestamp,
    "Timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
    "Timedelta": pd.Timedelta,
    "Decimal": Decimal,
}


@dataclass(frozen=True)
class StoredColumn(Saved, kind="column"):
    """One column: a NumPy array as it is, and anything else as codes and distinct values.

    Attributes:
        name: The column's name.
        dtype: The name of its dtype. Categories are "ordered" if they are, and else "category".
        values: Every row's value, or only the distinct ones if there are `codes`.
        codes: Each row's position among the `values`, or -1 for a gap.
    """

    name: Hashable
    dtype: str
    values: Array | list[Any]
    codes: Array | None = None

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """Return the stored form of a column, without its index."""
        dtype = str(column.dtype)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            return cls(name=column.name, dtype=dtype, values=column.to_numpy())

        if is_categorical(column):
            dtype = "ordered" if column.cat.ordered else "category"
            codes = column.cat.codes.to_numpy()
            distinct = column.cat.categories
        else:
            codes, distinct = pd.factorize(column)
        values = [_written(value) for value in distinct]
        return cls(name=column.name, dtype=dtype, values=values, codes=codes)

    def restored(self) -> pd.Series:
        """Return the column, on an index that counts from 0."""
        if self.codes is None:
            return pd.Series(self.values, name=self.name)

        distinct = [_parsed(value) for value in self.values]
        if self.dtype in ("ordered", "category"):
            categorical = pd.Categorical.from_codes(
                self.codes,
                categories=pd.Index(distinct, tupleize_cols=False),
                ordered=self.dtype == "ordered",
            )
            return pd.Series(categorical, name=self.name)

        # The code of a gap picks the None at the end.
        value_of_code = pd.Series([*distinct, None], dtype=object, name=self.name)
        column = value_of_code.take(self.codes).reset_index(drop=True)
        if "pyarrow" in self.dtype or self.dtype == "str":
            # Arrow types would need pyarrow to be installed; the values mean the same without.
            return column.infer_objects()
        return column.astype(self.dtype)

    def state(self) -> State:
        return {"name": self.name, "dtype": self.dtype, "values": self.values, "codes": self.codes}


def _written(value: Any) -> Any:
    """Return a value in a form that can be saved. One of an unknown type becomes its text."""
    if isinstance(value, str | int | float | tuple | np.generic):
        return value
    type_name = type(value).__name__
    if type_name in PARSERS:
        return [type_name, str(value)]
    return str(value)


def _parsed(written: Any) -> Any:
    """Undo `_written`."""
    if not isinstance(written, list):
        return written
    type_name, text = written
    return PARSERS[type_name](text)


@dataclass(frozen=True)
class StoredFrame(Saved, kind="frame"):
    """A frame as its stored columns, and the levels of its index stored likewise."""

    columns: list[StoredColumn]
    levels: list[StoredColumn]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """Return the stored form of a frame."""
        index_levels = [frame.index.get_level_values(k) for k in range(frame.index.nlevels)]
        return cls(
            columns=[StoredColumn.of(frame[name]) for name in frame],
            levels=[StoredColumn.of(pd.Series(level)) for level in index_levels],
        )

    def restored(self) -> pd.DataFrame:
        """Return the frame, on its own index."""
        frame = pd.DataFrame({column.name: column.restored() for column in self.columns})
        levels = [pd.Index(level.restored()) for level in self.levels]
        index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
        return frame.set_axis(index)

    def state(self) -> State:
        return {"columns": self.columns, "levels": self.levels}
