"""The frame that a panel's results are asked for, and its columns as they were at the baseline."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.columns import aligned, as_labels, as_numbers, require_columns
from mcf.data.times import Times
from mcf.effects.groups import Column, Columns, Groups, cross_columns, groups_of_values, is_named
from mcf.effects.population import ONLY_ROLES
from mcf.panel.study import PanelStudy
from mcf.problems import NotApplicable

ROUNDING = 0.01  # of a column's standard deviation


@dataclass(frozen=True, kw_only=True)
class PanelRows:
    """The training panel, perhaps in another order and with further columns; or else new units."""

    study: PanelStudy
    frame: pd.DataFrame
    position: Array | None  # of each training row in the frame; None for new units

    @classmethod
    def of(cls, study: PanelStudy, frame: pd.DataFrame | None) -> Self:
        if frame is None:
            return cls(study=study, frame=study.frame, position=np.arange(len(study.frame)))
        require_columns(frame, [])
        return cls(study=study, frame=frame.copy(), position=_positions(study, frame))

    def require_panel(self) -> Array:
        if self.position is None:
            raise NotApplicable(
                "Averages are for the whole panel that trained the model, and these rows are not "
                "that. Use model.predict(), and gate for some of its units; or iate for new ones."
            )
        return self.position

    def baseline(self, by: Column) -> pd.Series:
        """(units,): a column of the frame, or a Series that is aligned with it."""
        config = self.study.config
        position = self.require_panel()
        if is_named(by, (*config.var_y_name, config.var_d_name, config.var_time_name)):
            raise ValueError(
                f"{by!r} does not describe a unit before its treatment. For effects over time, use "
                "event_study() or cohort_effects()."
            )
        if isinstance(by, pd.Series):
            column = aligned(by, self.frame.index)
        else:
            require_columns(self.frame, [by], ONLY_ROLES if self.frame is self.study.frame else "")
            column = self.frame[by]
        return self.study.panel.at_baseline(column.iloc[position])

    def groups(self, by: Columns, bins: int, shareable: bool = False) -> Groups:
        """Groups of units."""
        return cross_columns(by, bins, partial(self._groups_by, bins=bins, shareable=shareable))

    def _groups_by(self, by: Column, bins: int, shareable: bool) -> Groups:
        unordered = is_named(by, self.study.config.var_x_name_unord)
        return groups_of_values(self.baseline(by), unordered, bins, shareable)


def _positions(study: PanelStudy, frame: pd.DataFrame) -> Array | None:
    """Where each training row is, if the frame has just the same units, times and values."""
    unit = study.config.var_unit_name
    time = study.config.var_time_name
    if len(frame) != len(study.frame) or unit not in frame or time not in frame:
        return None
    orders = []
    keys = []
    for each in (study.frame, frame):
        codes, labels = as_labels(each[unit])
        times = Times.read(each[time])
        cell = codes * len(times) + times.position
        orders.append(cell.argsort())
        keys.append((labels, times.labels, cell[orders[-1]].tobytes()))
    if keys[0] != keys[1]:
        return None
    position = np.empty(len(frame), int)
    position[orders[0]] = orders[1]
    for name in study.frame:
        if name in frame and not _is_alike(study.frame[name], frame[name].iloc[position]):
            return None
    return position


def _is_alike(one: pd.Series, other: pd.Series) -> bool:
    """Whether two columns are equal, but for rounding."""
    if one.dtype.kind == "f" and other.dtype.kind == "f":
        tolerance = ROUNDING * one.std()
        return bool(np.allclose(as_numbers(one), as_numbers(other), atol=tolerance, equal_nan=True))
    codes, labels = as_labels(one)
    other_codes, other_labels = as_labels(other)
    return labels == other_labels and np.array_equal(codes, other_codes)
