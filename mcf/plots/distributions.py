"""Histograms. They show counts only, never a single row."""

from typing import Any

import numpy as np

from mcf.data import Array
from mcf.plots import Axes, style

BINS = 40


def _histograms(samples: dict[Any, tuple[Array, Array]], edges: Array, ax: Axes) -> dict[Any, Any]:
    handles = {}
    for k, (name, (values, weight)) in enumerate(samples.items()):
        share = 100 * weight / weight.sum()
        percent, _ = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=share)
        ax.stairs(percent, edges, fill=True, color=style.colour(k), alpha=0.4 / len(samples))
        handles[name] = ax.stairs(percent, edges, linewidth=1.5, **style.line(k))
    return handles


def plot_effects(effects: dict, weight: Array, title: str, outcome: Any, ax: Axes | None) -> Axes:
    """The distribution of each contrast's individual effects."""
    ax = style.axes(ax, title, f"Predicted effect on {outcome}", "Rows (%)")
    low, high = np.quantile(np.concatenate(list(effects.values())), [0.001, 0.999])
    margin = max(high - low, abs(high) / 5) / 20 or 1
    edges = np.linspace(low - margin, high + margin, BINS + 1)
    handles = _histograms({name: (values, weight) for name, values in effects.items()}, edges, ax)
    ax.axvline(0, **style.RULE)
    style.legend(ax, handles, always=True)
    return ax


def plot_overlap(by_arm: dict, arm: Any, floors: list[float], ax: Axes | None) -> Axes:
    """One arm's propensities and weights in the rows of each arm, with the limits of support."""
    ax = style.axes(ax, "Overlap", f"Propensity of {arm}", "Rows of the arm (%)")
    top = min(1, 1.05 * max(values.max() for values, _ in by_arm.values()))
    samples = {f"in {name}": sample for name, sample in by_arm.items()}
    handles = _histograms(samples, np.linspace(0, top, BINS + 1), ax)
    for floor in (floor for floor in floors if 0 < floor < top):
        handles["limit of support"] = ax.axvline(floor, linestyle="--", **style.RULE)
    style.legend(ax, handles)
    return ax
