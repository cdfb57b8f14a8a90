"""Plots of balance, of bounds under confounding, and of groups' features."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mcf.data.grid import Array
from mcf.plots import style
from mcf.tables import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NOTABLE_IMBALANCE = 0.1
MOST_FEATURES = 20


def _title(title: str, features: int) -> str:
    return title + f" (top {MOST_FEATURES} of {features} features)" * (features > MOST_FEATURES)


def plot_balance(differences: pd.DataFrame, ax: Axes | None) -> Axes:
    size = differences[["before", "after"]].abs().groupby(differences.feature).max()
    shown = size.loc[size.max(axis=1).sort_values(ascending=False).index[:MOST_FEATURES]]
    ax = style.axes(
        ax,
        _title("Balance", len(size)),
        "Largest standardised difference between arms",
        height=1.5 + 0.33 * max(len(shown), 3),
    )
    rows, handles = np.arange(len(shown)), {}
    ax.hlines(rows, shown.before, shown.after, color="#cccccc", linewidth=1)
    for k, name in ((1, "before"), (0, "after")):
        (handles[f"{name} weighting"],) = ax.plot(
            shown[name], rows, linestyle="none", clip_on=False, **style.marker(k)
        )
    ax.axvline(NOTABLE_IMBALANCE, color=style.GREY, linestyle="--", linewidth=0.8)
    ax.set_xlim(left=0)
    style.label_rows(ax, list(shown.index))
    style.legend(ax, handles)
    return ax


def plot_bounds(shares: Array, curves: dict[str, Array], value: str, ax: Axes | None) -> Axes:
    """Each curve has four columns: the lower limit, both bounds, and the upper limit."""
    ax = style.axes(
        ax,
        "Bounds under omitted confounding",
        "Strength of the confounder (% on both scales); shaded: confidence limits",
        value,
    )
    handles = {}
    for k, (name, curve) in enumerate(curves.items()):
        handles[name], _ = ax.plot(100 * shares, curve[:, 1:3], **style.line(k))
        for low, high in ((0, 1), (2, 3)):
            ax.fill_between(
                100 * shares,
                curve[:, low],
                curve[:, high],
                color=style.colour(k),
                alpha=0.18 * min(1, 2 / len(curves)),
                linewidth=0,
            )
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    style.legend(ax, handles, always=True)
    return ax


def plot_profiles(
    means: pd.DataFrame,
    standardised: pd.DataFrame,
    effects: pd.DataFrame,
    title: str,
    ax: Axes | None,
) -> Axes:
    shown = standardised.abs().max(axis=1).sort_values(ascending=False).index[:MOST_FEATURES]
    caption = "Group, and its effect (standard error). Cells: means; red is above average"
    ax = style.axes(ax, _title(title, len(means)), caption, height=1.9 + 0.33 * max(len(shown), 3))
    ax.imshow(
        standardised.loc[shown].to_numpy(float), cmap="RdBu_r", vmin=-2, vmax=2, aspect="auto"
    )
    for (row, column), mean in np.ndenumerate(means.loc[shown].to_numpy()):
        dark = abs(standardised.loc[shown[row]].iloc[column]) > 1.2
        ax.text(
            column,
            row,
            f"{mean:.2f}" if abs(mean) < 1 else number(mean),
            ha="center",
            va="center",
            fontsize=9,
            color="white" if dark else "black",
        )
    ax.set_xticks(
        range(len(effects)),
        [f"{row.group}\n{number(row.estimate)} ({number(row.se)})" for row in effects.itertuples()],
        fontsize=9,
    )
    style.label_rows(ax, list(shown))
    ax.grid(visible=False)
    return ax
