"""Recognises a panel that was passed as plain features. Its effects would be confounded."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data.columns import as_labels, as_numbers
from mcf.data.features import Features
from mcf.data.grid import Array
from mcf.data.sample import Sample
from mcf.problems import McfWarning, warn

MOST_TIMES = 200  # a feature with more values is taken for a continuous one
FEWEST_STARTS = 15  # chance would hardly let so many units start, and none stop
LEAST_FILLED = 0.4  # of a table of units by times
LEAST_ROWS_A_UNIT = 1.5  # on average


def refuse_hidden_panel(
    frame: pd.DataFrame, sample: Sample, features: Features, config: Config
) -> None:
    """Refuse it if the unit is a feature. If that is only the cluster, the caller may know."""
    is_plain = config.gen_d_type == "discrete" and config.var_iv_name is None
    if sample.arms != 2 or not is_plain or config.var_propensity_name:
        return
    times = list(_times(sample))
    for unit_name in _unit_names(frame, sample, features, config) if times else []:
        unit, _ = as_labels(frame[unit_name])
        for feature in times:
            if not _starts_and_stays(unit, sample.codes[feature], sample.arm):
                continue
            time_name = features.names[feature]
            message = (
                f"This is a panel: each {unit_name!r} has one row for each {time_name!r}, and its "
                "treatment switches on and stays on. As plain features, they leave the units' own "
                f"levels to confound the effect. Pass var_unit_name={unit_name!r} and "
                f"var_time_name={time_name!r} instead."
            )
            if unit_name in config.confounders:
                raise ValueError(message)
            warn(message, McfWarning)
            return


def _times(sample: Sample) -> Iterator[int]:
    """The features with few values, at the last of which more are treated than at the first."""
    for feature in np.flatnonzero(sample.grid.size <= MOST_TIMES).tolist():
        codes = sample.codes[feature]
        first, last = (sample.arm[codes == end].mean() for end in (codes.min(), codes.max()))
        if last > first:
            yield feature


def _unit_names(
    frame: pd.DataFrame, sample: Sample, features: Features, config: Config
) -> Iterator[Hashable]:
    """The columns of labels or whole numbers that have many values, each in several rows."""
    many = [features.names[f] for f in np.flatnonzero(sample.grid.size > FEWEST_STARTS)]
    for name in dict.fromkeys([config.var_cluster_name, *many]):
        if name is None:
            continue
        column = frame[name]
        has_fractions = column.dtype.kind == "f" and (as_numbers(column.head(100)) % 1 > 0).any()
        if not has_fractions and LEAST_ROWS_A_UNIT <= len(column) / column.nunique() <= MOST_TIMES:
            yield name


def _starts_and_stays(unit: Array, time: Array, arm: Array) -> bool:
    cells = np.count_nonzero(np.bincount(unit + 1)) * np.count_nonzero(np.bincount(time))
    if not LEAST_FILLED <= len(unit) / cells <= 1:
        return False
    order = np.lexsort([time, unit])
    same_unit = np.diff(unit[order]) == 0
    if (same_unit & (np.diff(time[order]) == 0)).any():
        return False
    switches = np.diff(arm[order])[same_unit]
    return bool(switches.min(initial=0) == 0 and switches.sum() >= FEWEST_STARTS)
