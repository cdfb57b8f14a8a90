"""Plots of the features' shares in predicted effects."""

from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.plots import Axes, style
from mcf.plots.fonts import with_fallback_fonts

MOST_FEATURES = 10  # that a plot shows
MOST_POINTS = 1000  # in a feature's row
POINT_SIZE = 7
JITTER = 0.3  # as a share of a row's height
BAR_HEIGHT = 0.6
NO_RANK = "#999999"  # the colour of levels without an order, and of gaps
LABEL_MARGIN = 0.15  # of the axis, for the numbers beside the bars


@with_fallback_fonts
def plot_row_shares(
    base: float, shares: pd.Series, row: str, caption: str, ax: Axes | None
) -> Axes:
    """Draw the steps from the base to one row's effect, with the largest first."""
    ordered = shares.iloc[np.argsort(-shares.abs().to_numpy(), kind="stable")]
    steps = ordered.iloc[:MOST_FEATURES]
    if len(rest := ordered.iloc[MOST_FEATURES:]):
        steps = pd.concat([steps, pd.Series({f"other features ({len(rest)})": rest.sum()})])
    ends = base + steps.cumsum().to_numpy()

    title = f"{row}: from the base to its predicted effect"
    ax = style.axes(ax, title, x_label=f"Effect on {caption}", height=style.LEAST_HEIGHT)
    rows = 1 + np.arange(len(steps))
    colours = [style.colour(int(step < 0)) for step in steps]
    bars = ax.barh(rows, steps, BAR_HEIGHT, left=ends - steps.to_numpy(), color=colours)
    largest = np.abs(steps).max() or 1
    decimals = max(0, 2 - int(np.floor(np.log10(largest))))
    texts = [f"{step:+z,.{decimals}f}" for step in steps]
    ax.bar_label(bars, texts, padding=3, fontsize=style.TINY_FONT)
    ax.vlines([base, *ends], np.arange(len(steps) + 1), [*rows, len(steps) + 1], **style.THIN_LINE)
    ax.plot([base, ends[-1]], [0, len(steps) + 1], "o", color="black", markersize=style.MARKER_SIZE)
    ax.use_sticky_edges = False
    ax.margins(x=LABEL_MARGIN)
    first = f"base: {base:,.{decimals}f}"
    style.label_rows(ax, [first, *steps.index, f"predicted effect: {ends[-1]:,.{decimals}f}"])
    return ax


@with_fallback_fonts
def plot_all_shares(shares: pd.DataFrame, ranks: Array, caption: str, ax: Axes | None) -> Axes:
    """Draw a point for each row and feature, coloured by `ranks` (rows, features) from 0 to 1."""
    from matplotlib import colormaps

    largest = np.argsort(-shares.abs().mean().to_numpy(), kind="stable")[:MOST_FEATURES]
    title = "Each feature's share of the predicted effects"
    if len(largest) < shares.shape[1]:
        title += f" (top {len(largest)} of {shares.shape[1]})"
    x_label = (
        f"Share of the effect on {caption}\n"
        "Each point is a row, whose feature is low (blue), high (red) or unordered (grey)"
    )
    ax = style.axes(ax, title, x_label=x_label, height=style.LEAST_HEIGHT)
    rng = np.random.default_rng(0)
    shown = rng.permutation(len(shares))[:MOST_POINTS]
    look: dict[str, Any] = {"s": POINT_SIZE, "linewidths": 0}
    palette = colormaps["coolwarm"].with_extremes(bad=NO_RANK)
    for row, feature in enumerate(largest):
        height = row + rng.uniform(-JITTER, JITTER, len(shown))
        ax.scatter(shares.iloc[shown, feature], height, c=palette(ranks[shown, feature]), **look)
    ax.axvline(0, **style.THIN_LINE)
    style.label_rows(ax, list(shares.columns[largest]))
    return ax
