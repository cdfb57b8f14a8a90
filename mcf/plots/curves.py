"""Curves with a pointwise band."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from mcf.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_curves(curves: dict[str, pd.DataFrame], along: str, ax: Axes) -> Axes:
    handles = {}
    for k, (name, curve) in enumerate(curves.items()):
        alpha = 0.2 * min(1, 2 / len(curves))
        ax.fill_between(
            curve[along], curve.lower, curve.upper, color=style.colour(k), alpha=alpha, linewidth=0
        )
        (handles[name],) = ax.plot(curve[along], curve.estimate, **style.line(k))
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    style.legend(ax, handles)
    return ax


def plot_toc(curves: dict[str, pd.DataFrame], title: str, value: str, ax: Axes | None) -> Axes:
    ax = style.axes(
        ax, title, "Top share of rows, by priority", f"{value}: top share minus all rows"
    )
    return plot_curves(curves, "q", ax)
