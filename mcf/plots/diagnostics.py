"""Plots with a row for each feature or pattern: balance, groups' profiles, and p-values."""

from typing import Any

import numpy as np
import pandas as pd

from mcf.plots import Axes, style
from mcf.plots.fonts import with_fallback_fonts
from mcf.tables import number, rounded

NOTABLE_IMBALANCE = 0.1  # the conventional limit for a standardised difference
SMALLEST_SHOWN = 1e-4  # of p-values
MOST_FEATURES = 20  # that a plot shows
LINK_LINE: dict[str, Any] = {"color": "#cccccc", "linewidth": 1}  # from before weighting to after

# A cell's shade is its standardised mean.
DARKEST_SHADE = 2
WHITE_TEXT_SHADE = 1.2  # black text is hard to read on a darker cell


@with_fallback_fonts
def plot_balance(differences: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw each feature's largest imbalance, from the columns feature, before and after."""
    largest = differences[["before", "after"]].abs().groupby(differences.feature).max()
    caption = "Largest standardised difference between arms"
    ax, features = _feature_axes(ax, "Balance", caption, size=largest.max(axis=1))
    shown = largest.loc[features]
    rows = np.arange(len(features))

    ax.hlines(rows, shown.before, shown.after, **LINK_LINE)
    before = ax.plot(shown.before, rows, clip_on=False, **style.marker(1))[0]
    after = ax.plot(shown.after, rows, clip_on=False, **style.marker(0))[0]
    ax.axvline(NOTABLE_IMBALANCE, linestyle="--", **style.THIN_LINE)
    ax.set_xlim(left=0)
    style.label_rows(ax, features)
    style.legend(ax, {"before weighting": before, "after weighting": after})
    return ax


@with_fallback_fonts
def plot_profiles(
    means: pd.DataFrame, z: pd.DataFrame, effects: pd.DataFrame, title: str, ax: Axes | None
) -> Axes:
    """Draw the `means` (features, groups) in cells that their standardised values `z` colour.

    `effects` has a row for each group, with the columns outcome, group, estimate and se.
    """
    caption = (
        f"Group, and its effect on {effects.outcome[0]}, with the standard error\n"
        "Cells: means; red is above average"
    )
    ax, features = _feature_axes(ax, title, caption, size=z.abs().max(axis=1))
    shade = z.loc[features].to_numpy(float)
    ax.imshow(shade, cmap="RdBu_r", vmin=-DARKEST_SHADE, vmax=DARKEST_SHADE, aspect="auto")
    for (row, column), mean in np.ndenumerate(means.loc[features].to_numpy()):
        label = f"{mean:.2f}" if abs(mean) < 1 else number(mean)
        ink = "white" if abs(shade[row, column]) > WHITE_TEXT_SHADE else "black"
        ax.text(column, row, label, ha="center", va="center", fontsize=style.SMALL_FONT, color=ink)

    ticks = [
        f"{group}\n{rounded(estimate, se)} ({rounded(se, se)})"
        for group, estimate, se in zip(effects.group, effects.estimate, effects.se, strict=True)
    ]
    ax.set_xticks(range(len(ticks)), ticks, fontsize=style.SMALL_FONT)
    style.label_rows(ax, features)
    ax.grid(visible=False)
    return ax


@with_fallback_fonts
def plot_evidence(
    labels: pd.Series, p_values: pd.Series, level: float, title: str, ax: Axes | None
) -> Axes:
    """Draw p-values on a logarithmic scale, with a line at the test's `level`."""
    caption = f"p-value, allowing for all patterns tried. The dashed line is at {level}"
    ax = style.axes(ax, title, x_label=caption, height=style.LEAST_HEIGHT)
    rows = np.arange(len(labels))
    shown = p_values.clip(lower=SMALLEST_SHOWN)
    ax.hlines(rows, shown, 1, **LINK_LINE)
    ax.plot(shown, rows, clip_on=False, **style.marker(0))
    ax.axvline(level, linestyle="--", **style.THIN_LINE)
    ax.set(xscale="log", xlim=(SMALLEST_SHOWN, 1))
    ax.set_xticks([SMALLEST_SHOWN, 0.001, 0.01, 0.1, 1], ["≤ 0.0001", "0.001", "0.01", "0.1", "1"])
    style.label_rows(ax, list(labels))
    return ax


def _feature_axes(
    ax: Axes | None, title: str, caption: str, size: pd.Series
) -> tuple[Axes, pd.Index]:
    """Return axes for the features of the largest `size`, and those features, largest first."""
    features = size.sort_values(ascending=False).index[:MOST_FEATURES]
    if len(size) > MOST_FEATURES:
        title += f" (top {MOST_FEATURES} of {len(size)} features)"
    return style.axes(ax, title, x_label=caption, height=style.LEAST_HEIGHT), features
