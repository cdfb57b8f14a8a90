"""Reads a long frame as a table of units by times, and refuses what is no such panel."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data import Array, renumber
from mcf.data.columns import cluster_codes, complete_labels
from mcf.data.schema import Observed, read_weights
from mcf.data.times import Times

ABSENT = -1  # in the place of a row that the frame lacks
MOST_TIMES = 1000  # a column with more is taken for a continuous one

# Why a unit is left out
FROM_THE_FIRST = "treated from their first period"
START_UNKNOWN = "not seen in the period before they are first treated"
WEIGHTLESS = "without weight"


@dataclass(frozen=True, kw_only=True)
class Panel:
    """The units that count, each cluster's side by side. A time is a position among `times`."""

    times: Times
    row: Array  # (units, times) the position in the frame, or ABSENT
    start: Array  # (units,) the first treated time; the number of times for the never treated
    outcome: Array  # (outcomes, units, times), with NaN for absent rows
    weight: Array  # (units,)
    cluster: Array  # (units,)
    against_never: bool  # whether only the never treated are comparisons
    left_out: dict[str, int]  # units, by reason

    @classmethod
    def read(cls, frame: pd.DataFrame, observed: Observed, config: Config) -> Self:
        times = Times.read(frame[config.var_time_name])
        unit, names = complete_labels(frame[config.var_unit_name], "unit", cased=True)
        row = _rows_by_unit_and_time(unit, names, times, config)
        start = _starts(row, observed.arm, names, times, config)
        cluster = _clusters(frame, row, names, config)

        everyone = cls(
            times=times,
            row=row,
            start=start,
            outcome=np.where(row == ABSENT, np.nan, observed.outcome.T[:, row]),
            weight=np.ones(len(row)),
            cluster=cluster,
            against_never=config.gen_comparison == "never",
            left_out={},
        )
        panel = everyone._with_a_base()
        weight = read_weights(frame, config.var_w_name)[panel.baseline_rows()]
        panel = replace(panel, weight=weight)._without({WEIGHTLESS: weight == 0})
        panel._require_comparisons(config)
        return panel

    def _with_a_base(self) -> Self:
        """Without the units that have no untreated period to compare their treated ones with."""
        present = self.row != ABSENT
        from_the_first = self.start == present.argmax(axis=1)
        seen_before = present[np.arange(len(self)), self.start - 1]
        start_unknown = self.is_treated & ~seen_before & ~from_the_first
        return self._without({FROM_THE_FIRST: from_the_first, START_UNKNOWN: start_unknown})

    def _without(self, reasons: dict[str, Array]) -> Self:
        counts = {reason: int(units.sum()) for reason, units in reasons.items() if units.any()}
        kept = np.flatnonzero(~np.any(list(reasons.values()), axis=0))
        kept = kept[self.cluster[kept].argsort(kind="stable")]
        return replace(
            self,
            row=self.row[kept],
            start=self.start[kept],
            outcome=self.outcome[:, kept],
            weight=self.weight[kept],
            cluster=renumber(self.cluster[kept]),
            left_out=self.left_out | counts,
        )

    def _require_comparisons(self, config: Config) -> None:
        if not len(self.cohorts):
            counts = " and ".join(f"{count:,} are {why}" for why, count in self.left_out.items())
            raise ValueError(
                f"No unit is seen untreated and then treated in the next period: {counts}. "
                f"{config.var_d_name!r} must be off before a unit's start, and on from then."
            )
        if self.against_never and self.is_treated.all():
            raise ValueError(
                "There are no comparison units: every unit is treated at some time, and "
                "gen_comparison is 'never'. Use gen_comparison='not_yet'."
            )
        if (self.start == self.cohorts[0]).all():
            first = self.times.labels[self.cohorts[0]]
            raise ValueError(
                f"There are no comparison units: all are first treated at {first}. Add units that "
                "start later, or never."
            )

    def __len__(self) -> int:
        return len(self.row)

    @property
    def is_treated(self) -> Array:
        """(units,): whether each is ever treated."""
        return self.start < len(self.times)

    @property
    def compares(self) -> Array:
        """(units,): whether each is a comparison for the first cohort."""
        return ~self.is_treated if self.against_never else self.start > self.cohorts[0]

    @cached_property
    def cohorts(self) -> Array:
        """The times at which some unit starts."""
        return np.unique(self.start[self.is_treated])

    def periods(self, start: int) -> Array:
        """(times,): the time since a start, which is 0 in the first treated period."""
        return self.times.ticks - self.times.ticks[start]

    def baseline_rows(self, is_known: Array | None = None) -> Array:
        """(units,): each one's last row before any unit starts, or else its first row.

        All units are thus described at the same time, when no treatment can have changed them.
        Rows where `is_known` (frame's rows,) is false count only if there is no other.
        """
        present = self.row != ABSENT
        first = present.argmax(axis=1)
        time = np.arange(len(self.times))
        early = present & (time < self.start.min(initial=len(time)))
        if is_known is not None:
            early &= is_known[self.row]
        latest = np.maximum((early * time).max(axis=1), first)
        return self.row[np.arange(len(self)), latest]

    def at_baseline(self, column: pd.Series) -> pd.Series:
        """(units,): the last known value of one of the frame's columns, by `baseline_rows`."""
        values = column.iloc[self._baseline]
        if values.hasnans:
            values = column.iloc[self.baseline_rows(column.notna().to_numpy())]
        return values.reset_index(drop=True)

    @cached_property
    def _baseline(self) -> Array:
        return self.baseline_rows()

    def units(self, frame: pd.DataFrame, names: tuple[Hashable, ...]) -> pd.DataFrame:
        """A row for each unit, with these columns at the baseline."""
        columns = {name: self.at_baseline(frame[name]) for name in names}
        return pd.DataFrame(columns, index=range(len(self)))


def _rows_by_unit_and_time(unit: Array, names: list[Any], times: Times, config: Config) -> Array:
    if len(names) == len(unit):
        raise ValueError(
            f"No unit of {config.var_unit_name!r} is seen twice. Repeated cross-sections are not "
            "supported: average the rows by group and time, and make the groups the units."
        )
    if len(times) > MOST_TIMES:
        raise ValueError(
            f"{config.var_time_name!r} has {len(times):,} different times, and the limit is "
            f"{MOST_TIMES:,}. Round them to the periods that the units share."
        )
    row = np.full((len(names), len(times)), ABSENT)
    row[unit, times.position] = np.arange(len(unit))
    for repeat in np.flatnonzero(row[unit, times.position] != np.arange(len(unit))):
        raise ValueError(
            f"Unit {names[unit[repeat]]!r} of {config.var_unit_name!r} is there twice at "
            f"{times.labels[times.position[repeat]]}, but a panel has one row for each unit and "
            "time. Drop the copy. Repeated cross-sections are not supported: average their rows "
            "by unit and time."
        )
    return row


def _starts(row: Array, arm: Array, names: list[Any], times: Times, config: Config) -> Array:
    present = row != ABSENT
    treated = present & (arm[row] == 1)
    start = np.where(treated.any(axis=1), treated.argmax(axis=1), len(times))
    off_again = present & ~treated & (np.arange(len(times)) > start[:, None])
    for unit, time in np.argwhere(off_again):
        raise ValueError(
            f"The treatment {config.var_d_name!r} switches off in {off_again.any(axis=1).sum():,} "
            f"units, as in {names[unit]!r} at {times.labels[time]}. It must stay on once it is on. "
            "Set it on from each unit's start, or drop a unit's rows from when it ends."
        )
    return start


def _clusters(frame: pd.DataFrame, row: Array, names: list[Any], config: Config) -> Array:
    if config.var_cluster_name is None:
        return np.arange(len(row))
    codes = cluster_codes(frame[config.var_cluster_name])
    cluster = codes[row.max(axis=1)]
    for unit in np.flatnonzero(((row != ABSENT) & (codes[row] != cluster[:, None])).any(axis=1)):
        raise ValueError(
            f"Unit {names[unit]!r} is in several clusters of {config.var_cluster_name!r}. Give "
            "each unit one cluster, such as its first."
        )
    return cluster
