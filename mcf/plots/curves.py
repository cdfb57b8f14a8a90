"""Curves with pointwise bands."""

import pandas as pd

from mcf.data import Array
from mcf.plots import Axes, style


def plot_toc(curves: dict[str, pd.DataFrame], title: str, value: str, ax: Axes | None) -> Axes:
    along, handles = "Top share of rows, by priority", {}
    ax = style.axes(ax, title, along, f"{value}: top share minus all rows")
    for k, (name, curve) in enumerate(curves.items()):
        style.band(ax, curve.q, curve.lower, curve.upper, k, len(curves))
        (handles[name],) = ax.plot(curve.q, curve.estimate, **style.line(k))
    ax.axhline(0, **style.RULE)
    style.legend(ax, handles)
    return ax


def plot_bounds(shares: Array, curves: dict[str, Array], value: str, ax: Axes | None) -> Axes:
    """Each curve has four columns: the lower limit, both bounds, and the upper limit."""
    along, handles = "Strength of the confounder (% on both scales); shaded: confidence limits", {}
    ax = style.axes(ax, "Bounds under omitted confounding", along, value)
    for k, (name, curve) in enumerate(curves.items()):
        handles[name], _ = ax.plot(100 * shares, curve[:, 1:3], **style.line(k))
        for side in (0, 2):
            style.band(ax, 100 * shares, curve[:, side], curve[:, side + 1], k, len(curves))
    ax.axhline(0, **style.RULE)
    style.legend(ax, handles, always=True)
    return ax
