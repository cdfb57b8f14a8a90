"""One look for every plot, set on the axes themselves and never in matplotlib's global settings.

Lengths are in inches, font sizes and line widths in points, and widths of text in characters.
"""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mcf.plots import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart; markers and dashes help.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP<X>*"
DASHES = ("-", "--", ":")
MARKER_SIZE = 5
THIN_LINE: dict[str, Any] = {"color": "#666666", "linewidth": 0.8}  # for zero, limits and branches
GRID_LINE: dict[str, Any] = {"color": "#e8e8e8", "linewidth": 0.6}
BAND_OPACITY = 0.2
FULL_BANDS = 2  # with more series than this, each one's band is fainter

TITLE_FONT = 11
SMALL_FONT = 9
TINY_FONT = 8

# Text is wrapped at these widths.
TITLE_WIDTH = 60
X_LABEL_WIDTH = 80
Y_LABEL_WIDTH = 45
ROW_LABEL_WIDTH = 32
LEGEND_WIDTH = 26

FIGURE_WIDTH = 8
USUAL_HEIGHT = 4.2
LEAST_HEIGHT = 2.6  # where a plot starts that grows with its rows
PANEL_HEIGHT = 1.5  # the least of each of several plots in one figure
MOST_HEIGHT = 60
CURVE_HEIGHT = 1.8  # of a panel's plot that has no rows
FRAME_HEIGHT = 1.4  # of the title and the horizontal axis together
ROW_GAP = 0.18
ROW_LINE_HEIGHT = 0.17  # for each line of a row's label
ROW_SERIES_HEIGHT = 0.14  # for each series that is drawn in a row
LEGEND_ENTRY_HEIGHT = 0.2
LEGEND_LINE_HEIGHT = 0.15  # for each line of an entry after its first

OUR_AXES = "mcf"  # the id of axes in a figure that we made, and so may resize
_detached = ContextVar("detached", default=False)


@contextmanager
def fresh_figures() -> Iterator[None]:
    """Keep new figures unknown to pyplot meanwhile, so that no window or notebook shows them."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def colour(series: int) -> str:
    return COLOURS[series % len(COLOURS)]


def line(series: int) -> dict[str, Any]:
    """Return the keywords for a series' line. The dashes change when the colours run out."""
    round_of_colours = series // len(COLOURS)
    return {"color": colour(series), "linestyle": DASHES[round_of_colours % len(DASHES)]}


def marker(series: int) -> dict[str, Any]:
    """Return the keywords for a series' points."""
    return {
        "color": colour(series),
        "marker": MARKERS[series % len(MARKERS)],
        "markersize": MARKER_SIZE,
        "linestyle": "none",
    }


def text(label: Any, width: int) -> str:
    """Return a caller's label as typed: wrapped, and never read as mathematics."""
    paragraphs = [textwrap.fill(paragraph, width) for paragraph in str(label).splitlines()]
    return "\n".join(paragraphs).replace("$", r"\$")


def line_count(wrapped: str) -> int:
    return wrapped.count("\n") + 1


def band(
    ax: Axes,
    x: Any,
    lower: Any,
    upper: Any,
    series: int,
    series_count: int,
    opacity: float = BAND_OPACITY,
) -> None:
    """Shade the area between two curves, the fainter the more series there are."""
    alpha = opacity * min(1, FULL_BANDS / series_count)
    ax.fill_between(x, lower, upper, color=colour(series), alpha=alpha, linewidth=0)


def axes(
    ax: Axes | None, title: str, x_label: Any = "", y_label: Any = "", height: float = USUAL_HEIGHT
) -> Axes:
    """Label and style the caller's axes or, without any, those of a new figure of this height."""
    if ax is None:
        ax = _new_axes(height)
    elif height == USUAL_HEIGHT:
        _make_room(ax, CURVE_HEIGHT)
    ax.set_title(text(title, TITLE_WIDTH), loc="left", fontsize=TITLE_FONT, fontweight="bold")
    ax.set_xlabel(text(x_label, X_LABEL_WIDTH))
    ax.set_ylabel(text(y_label, Y_LABEL_WIDTH))
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(**GRID_LINE)
    return ax


def in_panels(plots: Sequence[Callable[[Axes | None], Axes]], ax: Axes | None) -> Axes:
    """Draw each plot on axes of its own, one below the other, in the place of `ax`."""
    if len(plots) == 1:
        return plots[0](ax)
    first: Any = ax or _new_axes(PANEL_HEIGHT * len(plots))
    if first.get_subplotspec() is None:
        raise ValueError("Several outcomes need axes from pyplot.subplots. Or name one outcome.")
    grid = first.get_subplotspec().subgridspec(len(plots), 1)
    first.set_subplotspec(grid[0])
    plots[0](first)
    for panel, plot in enumerate(plots[1:], start=1):
        below = first.figure.add_subplot(grid[panel], gid=first.get_gid())
        plot(below).set_title("", loc="left")
    return first


def label_rows(ax: Axes, labels: Sequence[Any], series_count: int = 1) -> None:
    """Give each label a row, from the top down, with room for so many series in it."""
    texts = [text(label, ROW_LABEL_WIDTH) for label in labels]
    most_lines = max((line_count(label) for label in texts), default=1)
    row_height = ROW_GAP + max(ROW_LINE_HEIGHT * most_lines, ROW_SERIES_HEIGHT * series_count)
    _make_room(ax, len(texts) * row_height)
    ax.set_yticks(range(len(texts)), texts)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    ax.grid(axis="y", visible=False)


def legend(ax: Axes, handles: dict[Any, Any], always: bool = False) -> None:
    """Name what was drawn, beside the plot. A single series is named only if `always`."""
    if len(handles) <= 1 and not always:
        return
    # The labels go in afterwards: matplotlib would hide those that start with an underscore.
    placeholders = ["-"] * len(handles)
    box = ax.legend(
        handles.values(),
        placeholders,
        fontsize=SMALL_FONT,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    texts = [text(label, LEGEND_WIDTH) for label in handles]
    for entry, label in zip(box.get_texts(), texts, strict=True):
        entry.set_text(label)
    heights = [LEGEND_ENTRY_HEIGHT + LEGEND_LINE_HEIGHT * label.count("\n") for label in texts]
    _make_room(ax, sum(heights))


def _new_axes(height: float) -> Axes:
    from matplotlib import figure, pyplot

    new_figure: Any = figure.Figure if _detached.get() else pyplot.figure
    size = (FIGURE_WIDTH, min(height, MOST_HEIGHT))
    return new_figure(figsize=size, layout="constrained").add_subplot(gid=OUR_AXES)


def _panels(ax: Any) -> int:
    return ax.get_subplotspec().get_gridspec().nrows if ax.get_gid() == OUR_AXES else 1


def _make_room(ax: Any, content_height: float) -> None:
    """Make the figure tall enough for its content, unless the figure is the caller's."""
    needed = (FRAME_HEIGHT + content_height) * _panels(ax)
    if ax.get_gid() == OUR_AXES and needed > ax.figure.get_figheight():
        ax.figure.set_figheight(min(needed, MOST_HEIGHT))
