"""Plots of estimates with their intervals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcf.plots import Axes, style

MANY_OUTCOMES = 4
ALWAYS_NAMED = ("group", "minus", "feature", "term", "quantile")
JOINTS = {"control": " vs ", "minus": " minus "}


class Layout(NamedTuple):
    """How a table of estimates is best drawn."""

    group: str = ""  # what its `group` column holds
    curve: bool = False  # whether that is a point on a continuous axis
    value: str = "Effect"
    zero: bool = True  # whether zero is worth marking


def describe(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Each row's labels in these columns, as a phrase."""
    rows = table.to_dict("records")
    phrases = ("".join(JOINTS.get(name, ", ") + str(row[name]) for name in columns) for row in rows)
    return pd.Series([phrase.removeprefix(", ") for phrase in phrases], table.index, dtype=object)


def plot_estimates(
    table: pd.DataFrame, title: str, layout: Layout, level: float, ax: Axes | None
) -> Axes:
    """The table's columns before `estimate` are its labels."""
    labels = list(table)[: table.columns.get_loc("estimate")]
    varying = [x for x in labels if x in ALWAYS_NAMED or table[x].nunique(dropna=False) > 1]
    contrast: list[str] = [name for name in ("treatment", "control") if name in labels]
    inner = [name for name in varying if name not in ("outcome", "arm", "subgroup", *contrast)]
    value = layout.value
    if "outcome" in labels and "outcome" not in varying:
        value += f"{' on' if value == 'Effect' else ':'} {table.outcome.iloc[0]}"
    if contrast and ("treatment" not in varying) and (inner or "outcome" in varying):
        value += f" ({describe(table, contrast).iloc[0]})"
    elif contrast:
        varying = [name for name in labels if name in varying or name in contrast]

    many_outcomes = "outcome" in varying and table.outcome.nunique() >= MANY_OUTCOMES
    if layout.curve or (many_outcomes and not inner):
        along = "group" if layout.curve else "outcome"
        series = describe(table, [name for name in varying if name != along])
        caption = f"{layout.group}\nBands: {level:.0%} pointwise (dark) and simultaneous (light)"
        return _bands(table, table[along], series, layout, style.axes(ax, title, caption, value))
    rows = inner or [name for name in varying if name != "outcome"] or varying or labels
    names, series = describe(table, rows), describe(table, [x for x in varying if x not in rows])
    ax = style.axes(ax, title, f"{value}, with {level:.0%} intervals", layout.group, style.SHORTEST)
    return _points(table, names, series, layout, ax)


def _points(table: pd.DataFrame, names: Any, series: Any, layout: Layout, ax: Axes) -> Axes:
    row, row_names = pd.factorize(names)
    handles, count, margin = {}, series.nunique(), ax.get_yaxis_transform()
    for k, (name, part) in enumerate(table.assign(y=row).groupby(series, sort=False)):
        y, colour = part.y + 0.7 * (k - (count - 1) / 2) / count, style.colour(k)
        ax.hlines(y, part.lower, part.upper, color=colour, linewidth=1.6)
        (handles[name],) = ax.plot(part.estimate, y, **style.marker(k))
        for at, estimate in part.estimate[~np.isfinite(part.lower)].items():
            remark = "cannot be estimated" if np.isnan(estimate) else "interval unbounded"
            ax.text(0.01, y[at], remark, transform=margin, color=colour, fontsize=8, va="center")
    if layout.zero:
        ax.axvline(0, **style.RULE)
    style.label_rows(ax, row_names, count)
    style.legend(ax, handles)
    return ax


def _bands(table: pd.DataFrame, x: Any, series: Any, layout: Layout, ax: Axes) -> Axes:
    handles, count, marker = {}, series.nunique(), "" if layout.curve else "."
    if not layout.curve:
        x, names = pd.factorize(x)
        ticks = [style.text(name, 24) for name in names]
        ax.set_xticks(range(len(ticks)), ticks, rotation=45, ha="right", rotation_mode="anchor")
    for k, (name, part) in enumerate(table.assign(x=x).groupby(series, sort=False)):
        style.band(ax, part.x, part.joint_lower, part.joint_upper, k, count, alpha=0.12)
        style.band(ax, part.x, part.lower, part.upper, k, count)
        (handles[name],) = ax.plot(part.x, part.estimate, marker=marker, **style.line(k))
    if layout.zero:
        ax.axhline(0, **style.RULE)
    style.legend(ax, handles)
    return ax
