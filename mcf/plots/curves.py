"""Curves with pointwise bands."""

import pandas as pd

from mcf.data import Array
from mcf.plots import Axes, style
from mcf.plots.fonts import with_fallback_fonts


@with_fallback_fonts
def plot_toc(curves: dict[str, pd.DataFrame], title: str, value: str, ax: Axes | None) -> Axes:
    """Draw targeting operator characteristics, with the columns q, estimate, lower and upper."""
    ax = style.axes(
        ax,
        title,
        x_label="Top share of rows, by priority",
        y_label=f"{value}: top share minus all rows",
    )
    handles = {}
    for series, (name, curve) in enumerate(curves.items()):
        style.band(ax, curve.q, curve.lower, curve.upper, series, len(curves))
        handles[name] = ax.plot(curve.q, curve.estimate, **style.line(series))[0]
    ax.axhline(0, **style.THIN_LINE)
    style.legend(ax, handles)
    return ax


@with_fallback_fonts
def plot_bounds(shares: Array, curves: dict[str, Array], value: str, ax: Axes | None) -> Axes:
    """Draw the bounds on effects against the strength of an omitted confounder.

    Each curve is (shares, 4): the lower confidence limit, both bounds, and the upper limit.
    """
    ax = style.axes(
        ax,
        "Bounds under omitted confounding",
        x_label="Strength of the confounder (% on both scales); shaded: confidence limits",
        y_label=value,
    )
    percent = 100 * shares
    handles = {}
    for series, (name, curve) in enumerate(curves.items()):
        lower_limit, lower_bound, upper_bound, upper_limit = curve.T
        handles[name] = ax.plot(percent, lower_bound, **style.line(series))[0]
        ax.plot(percent, upper_bound, **style.line(series))
        style.band(ax, percent, lower_limit, lower_bound, series, len(curves))
        style.band(ax, percent, upper_bound, upper_limit, series, len(curves))
    ax.axhline(0, **style.THIN_LINE)
    style.legend(ax, handles, always=True)
    return ax


@with_fallback_fonts
def plot_support(table: pd.DataFrame, name: object, ax: Axes | None) -> Axes:
    """Draw the share of the rows on support, from the columns dose, on_support and off_support."""
    ax = style.axes(ax, "Support by dose", x_label=str(name), y_label="Rows with counterparts (%)")
    percent = 100 * table.on_support / (table.on_support + table.off_support)
    ax.plot(table.dose, percent, marker=".", **style.line(0))
    ax.set_ylim(0, 105)
    return ax
