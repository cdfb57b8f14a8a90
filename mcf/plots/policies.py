"""Drawings of allocation rules."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from mcf.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
    width = max(14, 72 // depth)

    def height(node: Outline) -> float:
        lines = style.text(node.condition, width).count("\n") + 1
        return max(lines / LINES_A_ROW + 0.2, sum(map(height, node.branches)), 1)

    def draw(node: Outline, level: int, top: float) -> float:
        """Draws a branch in the band that starts at `top`; returns the height of its line."""
        y = top + height(node) - 0.3
        if node.branches:
            start = top + height(node) - sum(map(height, node.branches))
            ends = [
                draw(node.branches[0], level + 1, start),
                draw(node.branches[1], level + 1, start + height(node.branches[0])),
            ]
            drawn.plot([level, level], ends, color=style.GREY, linewidth=1)
            y = max(
                sum(ends) / 2,
                min(
                    top + style.text(node.condition, width).count("\n") / LINES_A_ROW + 0.4, ends[1]
                ),
            )
        else:
            box = {
                "boxstyle": "round",
                "facecolor": style.colour(node.arm) + "33",
                "edgecolor": style.colour(node.arm),
            }
            drawn.text(
                depth + 0.03, y, style.text(node.verdict, 24), va="center", fontsize=9, bbox=box
            )
        if level:
            drawn.plot(
                [level - 1, level if node.branches else depth],
                [y, y],
                color=style.GREY,
                linewidth=1,
            )
            drawn.text(
                level - 0.97, y - 0.05, style.text(node.condition, width), va="bottom", fontsize=8
            )
        return y

    drawn = style.axes(
        ax, "Allocation rule (share of rows)", height=0.8 + 0.5 * max(height(root), 2)
    )
    draw(root, 0 if root.branches else 1, 0)
    drawn.set(xlim=(-0.02, depth * 1.3), ylim=(height(root), 0))
    drawn.set_axis_off()
    return drawn


def plot_shares(shares: pd.Series, ax: Axes | None) -> Axes:
    ax = style.axes(
        ax, "Allocation by best score", "Rows (%)", height=style.rows_height(len(shares))
    )
    ax.barh(range(len(shares)), 100 * shares, color=[style.colour(k) for k in range(len(shares))])
    style.label_rows(ax, list(shares.index))
    return ax
