"""Plots with a row for each feature: balance, and groups' profiles."""

from typing import Any

import numpy as np
import pandas as pd

from mcf.plots import Axes, style
from mcf.tables import number

NOTABLE_IMBALANCE = 0.1
MOST_FEATURES = 20


def plot_balance(differences: pd.DataFrame, ax: Axes | None) -> Axes:
    size = differences[["before", "after"]].abs().groupby(differences.feature).max()
    caption = "Largest standardised difference between arms"
    ax, shown = _feature_axes(ax, "Balance", caption, size.max(axis=1))
    size, rows, handles = size.loc[shown], np.arange(len(shown)), {}
    ax.hlines(rows, size.before, size.after, color="#cccccc", linewidth=1)
    for k, name in ((1, "before"), (0, "after")):
        points = ax.plot(size[name], rows, clip_on=False, **style.marker(k))
        handles[f"{name} weighting"] = points[0]
    ax.axvline(NOTABLE_IMBALANCE, linestyle="--", **style.RULE)
    ax.set_xlim(left=0)
    style.label_rows(ax, shown)
    style.legend(ax, handles)
    return ax


def plot_profiles(
    means: pd.DataFrame, z: pd.DataFrame, effects: pd.DataFrame, title: str, ax: Axes | None
) -> Axes:
    """Cells show the features' `means` by group, and are coloured by their standardised `z`."""
    caption = "Group, and its effect (standard error). Cells: means; red is above average"
    ax, shown = _feature_axes(ax, title, caption, z.abs().max(axis=1))
    shade = z.loc[shown].to_numpy(float)
    ax.imshow(shade, cmap="RdBu_r", vmin=-2, vmax=2, aspect="auto")
    for (row, column), mean in np.ndenumerate(means.loc[shown].to_numpy()):
        label = f"{mean:.2f}" if abs(mean) < 1 else number(mean)
        ink = "white" if abs(shade[row, column]) > 1.2 else "black"
        ax.text(column, row, label, ha="center", va="center", fontsize=9, color=ink)
    ticks = [f"{e.group}\n{number(e.estimate)} ({number(e.se)})" for e in effects.itertuples()]
    ax.set_xticks(range(len(effects)), ticks, fontsize=9)
    style.label_rows(ax, shown)
    ax.grid(visible=False)
    return ax


def _feature_axes(ax: Axes | None, title: str, caption: str, size: pd.Series) -> tuple[Axes, Any]:
    """Axes with room for the features of the largest `size`, and those features."""
    shown = size.sort_values(ascending=False).index[:MOST_FEATURES]
    title += f" (top {MOST_FEATURES} of {len(size)} features)" * (len(size) > MOST_FEATURES)
    return style.axes(ax, title, caption, height=style.SHORTEST), shown
