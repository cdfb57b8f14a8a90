"""Histograms. They show counts only, never a single row."""

from typing import Any, TypeAlias

import numpy as np

from mcf.data import Array
from mcf.plots import Axes, style
from mcf.plots.fonts import with_fallback_fonts

WeightedValues: TypeAlias = tuple[Array, Array]  # values, and their weights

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
    largest = max(propensities.max() for propensities, _ in by_arm.values())
    high = min(1, (1 + MARGIN) * largest)
    samples = {f"in {name}": sample for name, sample in by_arm.items()}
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
    edges = np.linspace(low, high, BINS + 1)
    opacity = FILL_OPACITY / len(samples)
    handles = {}
    for series, (name, (values, weight)) in enumerate(samples.items()):
        row_percent = 100 * weight / weight.sum()
        percent, _ = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=row_percent)
        ax.stairs(percent, edges, fill=True, color=style.colour(series), alpha=opacity)
        handles[name] = ax.stairs(percent, edges, linewidth=OUTLINE_WIDTH, **style.line(series))
    return handles
