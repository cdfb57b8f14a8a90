"""A panel's time column: whole numbers, dates, periods or ordered categories, perhaps with gaps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data.columns import has_number_dtype, is_categorical, number_columns, time_kind
from mcf.data.grid import Array

ON_A_TICK = 0.1  # of a step: how far a time may be from a regular grid
SHORTEST_MONTH = 28
YEARS = range(1900, 2100)  # that a code of a month or a quarter may start with


@dataclass(frozen=True, kw_only=True)
class Times:
    """The distinct times, in order.

    The years 2000, 2002 and 2006 have the ticks 0, 1 and 3: a tick is the shortest step between
    two times. Times that lie on no regular grid, as survey waves may, are simply counted.
    """

    position: Array  # (rows,) of each row's time among them
    labels: list[Any]
    ticks: Array  # (times,)

    @classmethod
    def read(cls, column: pd.Series) -> Self:
        ordered = column
        if is_categorical(column) and column.cat.ordered:
            ordered = column.cat.codes.rename(column.name).where(column.notna())
        numbers = number_columns(ordered.to_frame(), [column.name], "time")[:, 0]
        distinct, example, position = np.unique(numbers, return_index=True, return_inverse=True)
        labels = column.iloc[example].tolist()
        if time_kind(column) == "date":
            distinct = _in_calendar_steps(labels, distinct)
        elif has_number_dtype(column):
            distinct = _decoded(distinct)
        return cls(position=position, labels=labels, ticks=_ticks(distinct))

    def __len__(self) -> int:
        return len(self.labels)


def _in_calendar_steps(dates: list[Any], seconds: Array) -> Array:
    """Count dates in months or in working days if that is how they advance, and else in seconds."""
    days = np.array([f"{date:%Y-%m-%d}" for date in dates], "datetime64[D]")
    months = days.astype("datetime64[M]")
    day_of_month = (days - months).astype(int) + 1
    is_monthly = np.ptp(day_of_month) == 0 or day_of_month.min() >= SHORTEST_MONTH
    if is_monthly and np.diff(months).all():
        return months.astype(int)
    if np.is_busday(days).all() and np.diff(days).all():
        return np.busday_count(days[0], days)
    return seconds


def _decoded(numbers: Array) -> Array:
    """Count codes such as 20214 in quarters, and those such as 202112 in months."""
    for base, a_year in ((10, 4), (100, 12)):
        year, part = np.divmod(numbers, base)
        if np.isin(year, YEARS).all() and np.isin(part, range(1, a_year + 1)).all():
            return year * a_year + part
    return numbers


def _ticks(times: Array) -> Array:
    steps = (times - times[0]) / np.diff(times.astype(float)).min(initial=np.inf)
    is_regular = np.abs(steps - steps.round()).max() <= ON_A_TICK
    return steps.round().astype(int) if is_regular else np.arange(len(times))
