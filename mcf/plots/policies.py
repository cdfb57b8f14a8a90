"""Drawings of allocation rules.

A tree grows from left to right, so that long conditions have room. Its x counts levels, and its y
counts rows from the top down, where a row is the height of a leaf with a short condition.
"""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from mcf.plots import Axes, style
from mcf.plots.fonts import with_fallback_fonts

# Widths in characters.
CONDITIONS_WIDTH = 72  # of the conditions on all levels together
LEAST_CONDITION_WIDTH = 14
VERDICT_WIDTH = 24

# Heights in rows.
LINES_A_ROW = 2  # of text
CONDITION_PADDING = 0.2  # around a condition
CONDITION_RISE = 0.05  # from a line up to its condition
CONDITION_OVERHANG = 0.1  # how far a fork's condition may reach above its band
LEAF_RISE = 0.3  # from the bottom of a leaf's band up to its line
LEAST_ROWS = 2

TEXT_INDENT = 0.03  # in levels
LEFT_MARGIN = 0.02  # in levels
WIDTH_WITH_VERDICTS = 1.3  # as a multiple of the tree's width
TITLE_INCHES = 0.8
INCHES_A_ROW = 0.5
BOX_OPACITY = "33"  # a fifth, as the hexadecimal digits that follow a colour


class Outline(NamedTuple):
    """A condition, followed either by two further branches, or by an arm and its `verdict`."""

    condition: str
    branches: list[Outline]
    arm: int = 0
    verdict: str = ""

    @property
    def depth(self) -> int:
        """The number of levels below this one."""
        if not self.branches:
            return 0
        return 1 + max(branch.depth for branch in self.branches)


@with_fallback_fonts
def plot_tree(root: Outline, ax: Axes | None) -> Axes:
    """Draw a policy tree, with each condition above its branch and each arm in a box."""
    drawing = TreeDrawing(depth=max(root.depth, 1))
    rows = drawing.height(root)
    inches = TITLE_INCHES + INCHES_A_ROW * max(rows, LEAST_ROWS)
    ax = style.axes(ax, "Allocation rule (share of rows)", height=inches)
    # A tree that is only a leaf starts at level 1, so that it has a line to bear its condition.
    drawing.draw(ax, root, level=0 if root.branches else 1, top=0)
    ax.set_xlim(-LEFT_MARGIN, drawing.depth * WIDTH_WITH_VERDICTS)
    ax.set_ylim(rows, 0)
    ax.set_axis_off()
    return ax


@with_fallback_fonts
def plot_shares(shares: pd.Series, ax: Axes | None) -> Axes:
    """Draw a bar for each arm's share of the rows, the control first."""
    ax = style.axes(ax, "Allocation by best score", x_label="Rows (%)", height=style.LEAST_HEIGHT)
    arms = range(len(shares))
    ax.barh(arms, 100 * shares, color=[_arm_colour(arm) for arm in arms])
    style.label_rows(ax, list(shares.index))
    return ax


@dataclass(frozen=True)
class TreeDrawing:
    """Lays out a tree of some depth. Each subtree has a horizontal band to itself."""

    depth: int

    def height(self, node: Outline) -> float:
        """Return the height of a subtree's band: enough for its condition and for its branches."""
        for_branches = sum(self.height(branch) for branch in node.branches)
        return max(self._condition_height(node) + CONDITION_PADDING, for_branches, 1)

    def draw(self, ax: Axes, node: Outline, level: int, top: float) -> float:
        """Draw a subtree in the band that starts at `top`, and return the y of its line."""
        if node.branches:
            y = self._draw_fork(ax, node, level, top)
            line_end = level
        else:
            y = self._draw_leaf(ax, node, top)
            line_end = self.depth
        if level > 0:
            line_start = level - 1
            ax.plot([line_start, line_end], [y, y], **style.THIN_LINE)
            ax.text(
                line_start + TEXT_INDENT,
                y - CONDITION_RISE,
                self._condition(node),
                va="bottom",
                size=style.TINY_FONT,
            )
        return y

    def _draw_fork(self, ax: Axes, node: Outline, level: int, top: float) -> float:
        """Draw both branches at the bottom of the band, and return the y at which they join."""
        first, second = node.branches
        second_top = top + self.height(node) - self.height(second)
        first_top = second_top - self.height(first)
        first_y = self.draw(ax, first, level + 1, first_top)
        second_y = self.draw(ax, second, level + 1, second_top)
        ax.plot([level, level], [first_y, second_y], **style.THIN_LINE)

        # They join in the middle, unless a long condition needs more room above its line.
        middle = (first_y + second_y) / 2
        below_condition = top + self._condition_height(node) - CONDITION_OVERHANG
        return max(middle, min(below_condition, second_y))

    def _draw_leaf(self, ax: Axes, node: Outline, top: float) -> float:
        """Draw the verdict in a box of its arm's colour, and return its y."""
        y = top + self.height(node) - LEAF_RISE
        colour = _arm_colour(node.arm)
        ax.text(
            self.depth + TEXT_INDENT,
            y,
            style.text(node.verdict, VERDICT_WIDTH),
            va="center",
            size=style.SMALL_FONT,
            bbox={"boxstyle": "round", "facecolor": colour + BOX_OPACITY, "edgecolor": colour},
        )
        return y

    def _condition(self, node: Outline) -> str:
        width = max(LEAST_CONDITION_WIDTH, CONDITIONS_WIDTH // self.depth)
        return style.text(node.condition, width)

    def _condition_height(self, node: Outline) -> float:
        return style.line_count(self._condition(node)) / LINES_A_ROW


def _arm_colour(arm: int) -> str:
    """Return the colour that an arm has in plots of effects, where the control is no series."""
    return style.colour(arm - 1)
