"""A panel's time column: whole numbers, dates, periods or ordered categories, perhaps with gaps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data.columns import is_categorical, number_columns, time_kind
from mcf.data.grid import Array

ON_A_TICK = 0.1  # of a step: how far a time may be from a regular grid, as months differ in length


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
            months = np.array([12 * date.year + date.month for date in labels])
            distinct = months if np.diff(months).all() else distinct
        return cls(position=position, labels=labels, ticks=_ticks(distinct))

    def __len__(self) -> int:
        return len(self.labels)


def _ticks(times: Array) -> Array:
    steps = (times - times[0]) / np.diff(times.astype(float)).min(initial=np.inf)
    is_regular = np.abs(steps - steps.round()).max() <= ON_A_TICK
    return steps.round().astype(int) if is_regular else np.arange(len(times))
