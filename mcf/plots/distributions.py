"""Histograms. No bar, and no end of an axis, rests on only a few rows."""

from typing import Any

import numpy as np

from mcf.data import Array
from mcf.disclosure import rounded_outwards, tails_drawn_in, too_few
from mcf.plots import Axes, style
from mcf.plots.fonts import with_fallback_fonts

type WeightedValues = tuple[Array, Array]  # values, and their weights

BINS = 40
FILL_OPACITY = 0.4  # of all histograms together
OUTLINE_WIDTH = 1.5
SHOWN_QUANTILES = (0.001, 0.999)  # effects beyond these do not stretch the axis
MARGIN = 0.05  # the empty space beside the values, as a share of their span
LEAST_SPAN = 0.2  # as a share of the effects' size, so that a constant effect looks constant


@with_fallback_fonts
def plot_effects(
    effects: dict[str, Array], weight: Array, title: str, outcome: Any, ax: Axes | None
) -> Axes:
    """Draw the distribution of each contrast's individual effects."""
    ax = style.axes(ax, title, x_label=f"Predicted effect on {outcome}", y_label="Rows (%)")
    effects = {name: tails_drawn_in(values) for name, values in effects.items()}
    low, high = np.quantile(np.concatenate(list(effects.values())), SHOWN_QUANTILES)
    span = max(high - low, LEAST_SPAN * abs(high))
    margin = MARGIN * span if span > 0 else 1
    samples = {name: (values, weight) for name, values in effects.items()}
    handles = _draw_histograms(ax, samples, low - margin, high + margin)
    ax.axvline(0, **style.THIN_LINE)
    style.legend(ax, handles, always=True)
    return ax


@with_fallback_fonts
def plot_overlap(
    by_arm: dict[Any, WeightedValues], arm: Any, floors: list[float], ax: Axes | None
) -> Axes:
    """Draw the propensities of one `arm` among the rows of each arm, and the limits of support."""
    ax = style.axes(ax, "Overlap", x_label=f"Propensity of {arm}", y_label="Rows of the arm (%)")
    samples = {
        f"in {name}": (tails_drawn_in(propensities), weight)
        for name, (propensities, weight) in by_arm.items()
    }
    largest = max(propensities.max() for propensities, _ in samples.values())
    high = min(1, (1 + MARGIN) * largest)
    handles = _draw_histograms(ax, samples, 0, high)
    for floor in floors:
        if 0 < floor < high:
            handles["limit of support"] = ax.axvline(floor, linestyle="--", **style.THIN_LINE)
    style.legend(ax, handles)
    return ax


def _draw_histograms(
    ax: Axes, samples: dict[str, WeightedValues], low: float, high: float
) -> dict[str, Any]:
    """Draw each sample in percent, and return the legend's handles.

    Values outside the range from `low` to `high` count in the outer bins.
    """
    edges = np.linspace(*rounded_outwards(low, high), BINS + 1)
    opacity = FILL_OPACITY / len(samples)
    handles = {}
    for series, (name, (values, weight)) in enumerate(samples.items()):
        within = values.clip(edges[0], edges[-1])
        percent, _ = np.histogram(within, edges, weights=100 * weight / weight.sum())
        rows, _ = np.histogram(within[weight > 0], edges)
        percent = _thin_bars_merged(percent, rows)
        ax.stairs(percent, edges, fill=True, color=style.colour(series), alpha=opacity)
        handles[name] = ax.stairs(percent, edges, linewidth=OUTLINE_WIDTH, **style.line(series))
    return handles


def _thin_bars_merged(heights: Array, rows: Array) -> Array:
    """Give neighbouring bars their mean height, until each run of them has enough rows.

    Bars of 0, 12, 3, 0, 9 and 20 rows become 0, 12, 4, 4, 4 and 20.
    """
    if too_few(rows.sum()):
        return heights
    runs: list[list[int]] = []  # the bars with rows in each run
    for bar in np.flatnonzero(rows).tolist():
        if runs and too_few(rows[runs[-1]].sum()):
            runs[-1].append(bar)
        else:
            runs.append([bar])
    if len(runs) > 1 and too_few(rows[runs[-1]].sum()):
        runs[-2:] = [runs[-2] + runs[-1]]

    merged = heights.copy()
    for run in runs:
        bars = slice(run[0], run[-1] + 1)
        merged[bars] = heights[bars].mean()
    return merged
