"""Plots of a panel: the event study, and bounds under trends that are not parallel."""

import pandas as pd

from mcf.plots import Axes, style
from mcf.plots.estimates import INTERVAL_WIDTH
from mcf.plots.fonts import with_fallback_fonts

SERIES_SPREAD = 0.5  # of a period, over which several outcomes are spread
JOINT_WIDTH = 7  # of the line that shows the simultaneous band
MOST_TICKS = 12


@with_fallback_fonts
def plot_event_study(table: pd.DataFrame, title: str, level: float, ax: Axes | None) -> Axes:
    """Draw each period's interval within its simultaneous one, and mark the start."""
    outcomes = table.outcome.unique()
    caption = (
        f"Periods since the start\n{level:.0%} intervals: each alone (dark), all at once (light)"
    )
    value = f"Effect on {outcomes[0]}" if len(outcomes) == 1 else "Effect"
    ax = style.axes(ax, title, x_label=caption, y_label=value)
    handles = {}
    for series, (name, part) in enumerate(table.groupby("outcome", sort=False)):
        x = part.period + SERIES_SPREAD * (series - (len(outcomes) - 1) / 2) / len(outcomes)
        colour = style.colour(series)
        light = colour, style.BAND_OPACITY
        ax.vlines(x, part.joint_lower, part.joint_upper, color=light, linewidth=JOINT_WIDTH)
        ax.vlines(x, part.lower, part.upper, color=colour, linewidth=INTERVAL_WIDTH)
        handles[name] = ax.plot(x, part.estimate, **style.marker(series))[0]
    ax.plot(-1, 0, marker="o", markerfacecolor="white", **style.THIN_LINE, zorder=3)
    ax.axhline(0, **style.THIN_LINE)
    ax.axvline(-0.5, linestyle="--", **style.THIN_LINE)
    ax.locator_params(axis="x", integer=True, nbins=MOST_TICKS)
    style.legend(ax, handles)
    return ax


@with_fallback_fonts
def plot_trend_bounds(
    table: pd.DataFrame, title: str, outcome: str, level: float, ax: Axes | None
) -> Axes:
    """Draw the bounds within their confidence limits, against the multiple."""
    caption = (
        "Drift in each period, as a multiple of the largest before the start\n"
        f"Bounds (dark), and their {level:.0%} limits (light)"
    )
    ax = style.axes(ax, title, x_label=caption, y_label=f"Effect on {outcome}")
    style.band(ax, table.multiple, table.lower, table.upper, series=0, series_count=1)
    style.band(ax, table.multiple, table.lower_bound, table.upper_bound, series=0, series_count=1)
    ax.plot(table.multiple, table[["lower_bound", "upper_bound"]], marker=".", **style.line(0))
    ax.axhline(0, **style.THIN_LINE)
    return ax
