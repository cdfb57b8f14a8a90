"""Keeps a fitted function near the values that the data have informed."""

import numpy as np

from mcf.data import Array

# Both were set by simulation.
TAIL_ROWS = 1.5  # the information of so many typical rows is cut from each end
MARGIN = 1 / 5  # of the range, which is then added to each end


def informed_range(
    values: Array, information: Array, margin: float = MARGIN
) -> tuple[float, float]:
    """Return bounds on a function: the range of its values in rows that inform it, and a margin.

    A line or a product of shapes can run wild on a row unlike any other; this reins it in.
    """
    order = values.argsort()
    information_up_to = information[order].cumsum()
    total = information_up_to[-1]
    # A typical row's information is the mean weighted by itself, Σ I² / Σ I.
    tail = TAIL_ROWS * (information @ information) / total
    low, high = np.interp([tail, total - tail], information_up_to, values[order])
    beyond = abs(high - low) * margin
    return low - beyond, high + beyond


def rounded_outward(bounds: Array, step: float) -> Array:
    """Return bounds (..., 2) on a grid, so that they show no row's own value."""
    return step * np.stack([np.floor(bounds[..., 0] / step), np.ceil(bounds[..., 1] / step)], -1)
