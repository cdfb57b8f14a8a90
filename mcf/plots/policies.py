"""Drawings of allocation rules."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import pandas as pd

from mcf.plots import Axes, style

LINES_A_ROW = 2  # of text, that fit beside a leaf


class Outline(NamedTuple):
    """A condition, followed by further branches or by an arm."""

    condition: str
    branches: list[Outline]
    arm: int = 0
    verdict: str = ""

    @property
    def depth(self) -> int:
        return 1 + max(branch.depth for branch in self.branches) if self.branches else 0


def plot_tree(root: Outline, ax: Axes | None) -> Axes:
    """From left to right, so that long conditions have room."""
    depth = max(root.depth, 1)
    condition = partial(style.text, width=max(14, 72 // depth))

    def text_height(node: Outline) -> float:
        return (condition(node.condition).count("\n") + 1) / LINES_A_ROW

    def height(node: Outline) -> float:
        return max(text_height(node) + 0.2, sum(map(height, node.branches)), 1)

    def draw(ax: Axes, node: Outline, level: int, top: float) -> float:
        """Draws a branch in the band that starts at `top`; returns the height of its line."""
        bottom = top + height(node)
        if node.branches:
            first, second = node.branches
            middle = bottom - height(second)
            upper = draw(ax, first, level + 1, middle - height(first))
            lower = draw(ax, second, level + 1, middle)
            ax.plot([level, level], [upper, lower], **style.RULE)
            y = max((upper + lower) / 2, min(top + text_height(node) - 0.1, lower))
        else:
            y, colour = bottom - 0.3, style.colour(node.arm - 1)  # as in plots of effects
            box = {"boxstyle": "round", "facecolor": colour + "33", "edgecolor": colour}
            ax.text(depth + 0.03, y, style.text(node.verdict, 24), va="center", size=9, bbox=box)
        if level:
            ax.plot([level - 1, level if node.branches else depth], [y, y], **style.RULE)
            ax.text(level - 0.97, y - 0.05, condition(node.condition), va="bottom", size=8)
        return y

    ax = style.axes(ax, "Allocation rule (share of rows)", height=0.8 + max(height(root), 2) / 2)
    draw(ax, root, 0 if root.branches else 1, 0)
    ax.set(xlim=(-0.02, depth * 1.3), ylim=(height(root), 0))
    ax.set_axis_off()
    return ax


def plot_shares(shares: pd.Series, ax: Axes | None) -> Axes:
    rows = range(len(shares))
    ax = style.axes(ax, "Allocation by best score", "Rows (%)", height=style.SHORTEST)
    ax.barh(rows, 100 * shares, color=[style.colour(k - 1) for k in rows])
    style.label_rows(ax, list(shares.index))
    return ax
