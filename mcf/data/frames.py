"""A data frame as plain arrays and values, so that it can be saved without pickle."""

import datetime
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data.columns import is_categorical
from mcf.data.grid import Array

# Values that JSON lacks are written as text, and read by these.
PARSERS: dict[str, Any] = {"date": datetime.date.fromisoformat, "Decimal": Decimal}
PARSERS |= {"Timestamp": pd.Timestamp, "datetime": pd.Timestamp}
PARSERS |= {"Timedelta": pd.Timedelta, "timedelta": pd.Timedelta}


@dataclass(frozen=True)
class StoredColumn:
    name: Hashable
    dtype: str
    values: Array | list[Any]  # every row's, or only the distinct ones if there are `codes`
    codes: Array | None = None  # -1 for a gap

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        name, dtype = column.name, column.dtype
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return cls(name, str(dtype), column.to_numpy())
        if is_categorical(column):
            kind, codes = "ordered" if column.cat.ordered else "category", column.cat.codes
            return cls(name, kind, [*map(_written, column.cat.categories)], codes.to_numpy())
        codes, distinct = pd.factorize(column)
        return cls(name, str(dtype), [*map(_written, distinct)], codes)

    def restored(self) -> pd.Series:
        if self.codes is None:
            return pd.Series(self.values, name=self.name)
        distinct = [PARSERS[v[0]](v[1]) if isinstance(v, list) else v for v in self.values]
        if self.dtype in ("ordered", "category"):
            categories = pd.Index(distinct, tupleize_cols=False)
            values = pd.Categorical.from_codes(self.codes, categories, self.dtype == "ordered")
            return pd.Series(values, name=self.name)
        column = pd.Series([*distinct, None], dtype=object, name=self.name).take(self.codes)
        # Arrow types would need pyarrow to be installed; the values mean the same without.
        arrow = "pyarrow" in self.dtype or self.dtype == "str"
        column = column.infer_objects() if arrow else column.astype(self.dtype)
        return column.reset_index(drop=True)


def _written(value: Any) -> Any:
    if isinstance(value, str | int | float | tuple | np.generic):
        return value
    kind = type(value).__name__
    return [kind, str(value)] if kind in PARSERS else str(value)


@dataclass(frozen=True)
class StoredFrame:
    columns: list[StoredColumn]
    levels: list[StoredColumn]  # of the index

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        levels = [pd.Series(frame.index.get_level_values(k)) for k in range(frame.index.nlevels)]
        return cls([StoredColumn.of(frame[x]) for x in frame], [*map(StoredColumn.of, levels)])

    def restored(self) -> pd.DataFrame:
        levels = [pd.Index(level.restored()) for level in self.levels]
        frame = pd.DataFrame({column.name: column.restored() for column in self.columns})
        return frame.set_axis(levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels))
