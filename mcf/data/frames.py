"""A data frame as plain arrays and values, so that it can be saved without pickle."""

import datetime
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.checking import ANY, expect, expect_array
from mcf.data.columns import GAP
from mcf.data.grid import Array
from mcf.data.scalars import parsed, written
from mcf.state import Saved, State

# A time zone's name. It is never a path, which dateutil would open.
ZONE = r"[\w+:-]+(?:/[\w+-]+)*"
# The dtypes that are restored by name. The values of others, such as Arrow's, mean the same without
# their dtype, which would need its library to be installed.
NAMED_DTYPE = re.compile(
    rf"object|string|boolean|(U?Int|Float)\d+|period\[[\w-]+\]|datetime64\[\w+, {ZONE}\]"
)


@dataclass(frozen=True)
class StoredColumn(Saved, kind="column"):
    """One column, in one of three forms.

    - A NumPy array is stored as it is.
    - A dtype that is made of others has a list of stored columns as its `values`: "category" and
      "ordered" their categories, "interval" the two ends, "sparse" the dense values, and "zoned"
      the times in UTC.
    - Anything else is stored as its distinct values.

    Attributes:
        name: The column's name.
        dtype: One of the words above, or else the name of its dtype.
        values: The array, the stored columns, or the distinct values.
        codes: Each row's position among the categories or distinct values, or -1 for a gap.
        detail: The side on which intervals are closed, the fill value, or the time zone.
    """

    name: Hashable
    dtype: str
    values: Array | list[Any]
    codes: Array | None = None
    detail: Any = None

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """Return the stored form of a column, without its index."""
        column = _without_arrow_times(column)
        dtype = column.dtype

        def made_of(kind: str, *parts: Any, **entries: Any) -> Any:
            stored = [cls.of(pd.Series(part, dtype=part.dtype)) for part in parts]
            return cls(name=column.name, dtype=kind, values=stored, **entries)

        match dtype:
            case np.dtype() if dtype.kind != "O":
                return cls(name=column.name, dtype=str(dtype), values=column.to_numpy())
            case pd.CategoricalDtype():
                kind = "ordered" if dtype.ordered else "category"
                return made_of(kind, dtype.categories, codes=column.cat.codes.to_numpy())
            case pd.IntervalDtype():
                ends = column.array.left, column.array.right
                return made_of("interval", *ends, detail=dtype.closed)
            case pd.SparseDtype():
                fill_value = np.nan if pd.isna(dtype.fill_value) else dtype.fill_value
                return made_of("sparse", np.asarray(column), detail=written(fill_value))
            case pd.DatetimeTZDtype() if zone := _zone_name(dtype.tz):
                return made_of("zoned", column.dt.tz_convert(None), detail=zone)
        codes, distinct = pd.factorize(column)
        values = [written(value) for value in distinct]
        return cls(name=column.name, dtype=str(dtype), values=values, codes=codes)

    def restored(self) -> pd.Series:
        """Return the column, on an index that counts from 0."""
        values = self._restored_values()
        return pd.Series(values, name=self.name, dtype=values.dtype)

    def _restored_values(self) -> Any:
        if self.codes is not None:
            expect_array(self.codes, [np.int8, np.int16, np.int32, np.int64], (ANY,))
            expect(self.codes >= GAP, "codes that are positions or gaps")
        if isinstance(self.values, np.ndarray):
            is_plain = self.values.ndim == 1 and self.values.dtype.isnative
            expect(is_plain and str(self.values.dtype) == self.dtype, "a column of its own dtype")
            return self.values

        match self.dtype, self.values:
            case "interval", [left, right]:
                return pd.arrays.IntervalArray.from_arrays(
                    left.restored(), right.restored(), closed=self.detail
                )
            case "sparse", [dense]:
                return pd.arrays.SparseArray(dense.restored(), fill_value=parsed(self.detail))
            case "zoned", [in_utc]:
                expect(re.fullmatch(ZONE, self.detail) is not None, "the name of a time zone")
                return in_utc.restored().dt.tz_localize("UTC").dt.tz_convert(self.detail)
            case "category" | "ordered", [StoredColumn() as categories]:
                return self._categorical(_as_index(categories.restored()))

        distinct = [parsed(value) for value in self.values]
        if self.dtype in ("category", "ordered"):  # format 1 lists the categories
            return self._categorical(pd.Index(distinct, tupleize_cols=False))
        # The code of a gap picks the None at the end.
        value_of_code = pd.Series([*distinct, None], dtype=object)
        column = value_of_code.take(self.codes).reset_index(drop=True)
        if NAMED_DTYPE.fullmatch(self.dtype):
            return column.astype(self.dtype)
        return column.infer_objects()

    def _categorical(self, categories: pd.Index) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, categories, ordered=self.dtype == "ordered")

    def state(self) -> State:
        return {
            "name": self.name,
            "dtype": self.dtype,
            "values": self.values,
            "codes": self.codes,
            "detail": self.detail,
        }


def _without_arrow_times(column: pd.Series) -> pd.Series:
    """Give Arrow's times with a zone pandas' own dtype, as single values would lose the zone."""
    arrow_type: Any = getattr(column.dtype, "pyarrow_dtype", None)
    if getattr(arrow_type, "tz", None) is None:
        return column
    return column.astype(pd.DatetimeTZDtype(arrow_type.unit, arrow_type.tz))


def _zone_name(zone: datetime.tzinfo) -> str | None:
    """Return the name by which pandas finds a time zone, if it has one."""
    offset = zone.utcoffset(None)
    # dateutil's zones show the file that they were read from.
    in_dateutil = re.fullmatch(rf"tzfile\('(?:.*/zoneinfo/)?({ZONE})'\)", repr(zone))
    if in_dateutil:
        return f"dateutil/{in_dateutil[1]}"
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo, or pytz
        return name if re.fullmatch(ZONE, name) else None
    if offset is not None and offset.total_seconds() % 60 == 0:
        return str(datetime.timezone(offset))
    return None


def _as_index(column: pd.Series) -> pd.Index:
    return pd.Index(column, dtype=column.dtype, tupleize_cols=False)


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
            columns=[StoredColumn.of(column) for _, column in frame.items()],
            levels=[StoredColumn.of(_level_as_column(level)) for level in index_levels],
        )

    def restored(self) -> pd.DataFrame:
        """Return the frame, on its own index."""
        columns = {column.name: column.restored() for column in self.columns}
        levels = [_as_index(level.restored()) for level in self.levels]
        lengths = {len(values) for values in [*columns.values(), *levels]}
        expect(len(lengths) == 1, "columns of equal length")
        index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
        return pd.DataFrame(columns).set_axis(index)

    def state(self) -> State:
        return {"columns": self.columns, "levels": self.levels}


def _level_as_column(level: pd.Index) -> pd.Series:
    """Times in a zone without a name are put in UTC, where they still label the same rows."""
    if isinstance(level.dtype, pd.DatetimeTZDtype) and _zone_name(level.dtype.tz) is None:
        level = level.tz_convert("UTC")
    return pd.Series(level, dtype=level.dtype)
