"""One look for every plot, set on the axes themselves and never in matplotlib's global settings."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mcf.plots import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart; markers and dashes help.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP<X>*"
DASHES = ("-", "--", ":")
GREY = "#666666"
SHORTEST, TALLEST = 2.6, 60  # inches
OURS = "mcf"
RULE: dict[str, Any] = {"color": GREY, "linewidth": 0.8}
_detached = ContextVar("detached", default=False)


@contextmanager
def fresh_figures() -> Iterator[None]:
    """New figures are unknown to pyplot meanwhile, so no window or notebook shows them."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def colour(series: int) -> str:
    return COLOURS[series % len(COLOURS)]


def line(series: int) -> dict[str, Any]:
    return {"color": colour(series), "linestyle": DASHES[series // len(COLOURS) % len(DASHES)]}


def marker(series: int) -> dict[str, Any]:
    shape = MARKERS[series % len(MARKERS)]
    return {"color": colour(series), "marker": shape, "markersize": 5, "linestyle": "none"}


def text(label: Any, width: int = 60) -> str:
    """A caller's label as typed: wrapped, and never read as mathematics."""
    lines = (textwrap.fill(line, width) for line in str(label).splitlines())
    return "\n".join(lines).replace("$", r"\$")


def band(ax: Axes, x: Any, lower: Any, upper: Any, k: int, of: int, alpha: float = 0.2) -> None:
    """For series `k`; the more there are, the fainter."""
    ax.fill_between(x, lower, upper, color=colour(k), alpha=alpha * min(1, 2 / of), lw=0)


def axes(ax: Axes | None, title: str, x: Any = "", y: Any = "", height: float = 4.2) -> Axes:
    if ax is None:
        from matplotlib import figure, pyplot

        maker: Any = figure.Figure if _detached.get() else pyplot.figure
        ax = maker(figsize=(8, min(height, TALLEST)), layout="constrained").add_subplot(gid=OURS)
    ax.set_title(text(title), loc="left", fontsize=11, fontweight="bold")
    ax.set(xlabel=text(x, 80), ylabel=text(y, 45), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8", linewidth=0.6)
    return ax


def _make_room(ax: Any, inches: float) -> None:
    """Only in a figure that we made."""
    if ax.get_gid() == OURS and 1.4 + inches > ax.figure.get_figheight():
        ax.figure.set_figheight(min(1.4 + inches, TALLEST))


def label_rows(ax: Axes, labels: Sequence[Any], series: int = 1) -> None:
    """A labelled row for each, from the top down."""
    texts = [text(label, 32) for label in labels]
    lines = 1 + max((label.count("\n") for label in texts), default=0)
    _make_room(ax, len(texts) * (0.18 + max(0.17 * lines, 0.14 * series)))
    ax.set_yticks(range(len(texts)), texts)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    ax.grid(axis="y", visible=False)


def legend(ax: Axes, handles: dict[Any, Any], always: bool = False) -> None:
    if len(handles) > 1 or always:
        # Labels go in afterwards: matplotlib would hide those that start with an underscore.
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        box = ax.legend(handles.values(), ["-"] * len(handles), fontsize=9, **beside)
        for entry, label in zip(box.get_texts(), handles, strict=True):
            entry.set_text(text(label, 26))
        _make_room(ax, sum(0.2 + 0.15 * entry.get_text().count("\n") for entry in box.get_texts()))
