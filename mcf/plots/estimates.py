"""Plots of estimates with their intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mcf.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MANY_OUTCOMES = 4
ALWAYS_NAMED = ("group", "minus", "feature", "term", "quantile")


class Layout(NamedTuple):
    """How a table of estimates is best drawn."""

    group: str = ""  # what its `group` column holds
    curve: bool = False  # whether that is a point on a continuous axis
    value: str = "Effect"
    zero: bool = True  # whether zero is worth marking


def describe(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Each row's labels in these columns, as a phrase."""

    def phrase(row: dict[Any, Any]) -> str:
        joints = {"control": " vs ", "minus": " minus "}
        return "".join(joints.get(name, ", ") + str(row[name]) for name in columns).removeprefix(
            ", "
        )

    return pd.Series(map(phrase, table.to_dict("records")), table.index, dtype=object)


def plot_estimates(
    table: pd.DataFrame,
    labels: list[str],
    title: str,
    layout: Layout,
    level: float,
    ax: Axes | None,
) -> Axes:
    varying = [
        name for name in labels if name in ALWAYS_NAMED or table[name].nunique(dropna=False) > 1
    ]
    contrast: list[str] = [name for name in ("treatment", "control") if name in labels]
    inner = [name for name in varying if name not in ("outcome", "arm", "subgroup", *contrast)]
    value = layout.value
    if "outcome" in labels and "outcome" not in varying:
        value += f"{' on' if value == 'Effect' else ':'} {table.outcome.iloc[0]}"
    if contrast and ("treatment" not in varying) and (inner or "outcome" in varying):
        value += f" ({describe(table, contrast).iloc[0]})"
    elif contrast:
        varying = [name for name in labels if name in varying or name in contrast]

    if layout.curve or (
        not inner and "outcome" in varying and table.outcome.nunique() >= MANY_OUTCOMES
    ):
        along = "group" if layout.curve else "outcome"
        series = describe(table, [name for name in varying if name != along])
        caption = f"{layout.group}\nBands: {level:.0%} pointwise (dark) and simultaneous (light)"
        ax = style.axes(ax, title, "", value)
        ax.set_xlabel("\n".join(style.text(part) for part in caption.split("\n")))
        return _bands(table, table[along], series, layout, ax)
    rows = inner or [name for name in varying if name != "outcome"] or varying or labels
    series = describe(table, [name for name in varying if name not in rows])
    names = describe(table, rows)
    height = style.rows_height(names.nunique(), series.nunique())
    ax = style.axes(ax, title, f"{value}, with {level:.0%} intervals", layout.group, height)
    return _points(table, names, series, layout, ax)


def _points(
    table: pd.DataFrame, names: pd.Series, series: pd.Series, layout: Layout, ax: Axes
) -> Axes:
    row, row_names = pd.factorize(names)
    handles, count = {}, series.nunique()
    for k, name in enumerate(series.unique()):
        mine = (series == name).to_numpy()
        part, y = table[mine], row[mine] + 0.7 * (k - (count - 1) / 2) / count
        ax.hlines(y, part.lower, part.upper, color=style.colour(k), linewidth=1.6)
        (handles[name],) = ax.plot(part.estimate, y, linestyle="none", **style.marker(k))
        for at, estimate in zip(
            y[~np.isfinite(part.lower)], part.estimate[~np.isfinite(part.lower)], strict=True
        ):
            remark = "cannot be estimated" if np.isnan(estimate) else "interval unbounded"
            ax.text(
                0.01,
                at,
                remark,
                transform=ax.get_yaxis_transform(),
                color=style.colour(k),
                fontsize=8,
                va="center",
            )
    if layout.zero:
        ax.axvline(0, color=style.GREY, linewidth=0.8)
    style.label_rows(ax, list(row_names))
    style.legend(ax, handles)
    return ax


def _bands(
    table: pd.DataFrame, along: pd.Series, series: pd.Series, layout: Layout, ax: Axes
) -> Axes:
    x, handles = along.to_numpy(), {}
    if not layout.curve:
        x, names = pd.factorize(along)
        ax.set_xticks(
            range(len(names)),
            [style.text(name, 24) for name in names],
            rotation=45,
            ha="right",
            rotation_mode="anchor",
        )
    faint = min(1, 2 / series.nunique())
    for k, name in enumerate(series.unique()):
        mine = (series == name).to_numpy()
        part = table[mine]
        fill: dict[str, Any] = {"color": style.colour(k), "linewidth": 0}
        ax.fill_between(x[mine], part.joint_lower, part.joint_upper, alpha=0.12 * faint, **fill)
        ax.fill_between(x[mine], part.lower, part.upper, alpha=0.2 * faint, **fill)
        (handles[name],) = ax.plot(
            x[mine], part.estimate, marker="" if layout.curve else ".", **style.line(k)
        )
    if layout.zero:
        ax.axhline(0, color=style.GREY, linewidth=0.8)
    style.legend(ax, handles)
    return ax
