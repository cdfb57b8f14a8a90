"""Brings two versions of a column to one precision, so that equal values compare as equal.

A column may have been rounded, written as text, or stored in single precision or in another unit of
time. The rounding is read off the values: it is the coarsest that leaves them as they are.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mcf.data.grid import Array

Rounding = Callable[[Array], Array]

DECIMALS = range(9)
SIGNIFICANT_DIGITS = range(3, 9)
TIME_UNITS = (86_400, 60, 1, 1e-3)  # In seconds. Times are cut off, not rounded.
EXAMPLES = 64  # So many of a column's values show its precision.
LEAST_SHARE = 0.5  # Of those, so many must be round. The rest may come from rows that were added.
NOISE = 1e-14  # A relative change of this size is the arithmetic's own.
# A rounding that moves values by more than this many standard deviations, on average, has made
# other values of them.
LARGEST_CHANGE = 0.04


def at_one_precision(known: Array, other: Array, are_times: bool) -> tuple[Array, Array]:
    """Return both columns, rounded as the coarser one is. `known` sets the scale."""
    known_examples = _examples(known)
    if not len(known_examples):
        return known, other
    if np.array_equal(known, other, equal_nan=True):
        return known, other
    other_examples = _examples(other)
    examples = np.append(known_examples, other_examples)
    largest = LARGEST_CHANGE * known_examples.std()

    def change(rounding: Rounding) -> float:
        return float(np.abs(rounding(examples) - examples).mean())

    roundings = _TIME_ROUNDINGS if are_times else _NUMBER_ROUNDINGS
    with np.errstate(over="ignore", invalid="ignore"):
        seen = _shown_by(known_examples, roundings) + _shown_by(other_examples, roundings)
        gentle = [rounding for rounding in seen if change(rounding) <= largest]
        steps = [max(gentle, key=change)] if gentle else []
        if not are_times and change(_to_single) <= largest:
            steps.append(_to_single)
        for step in steps:
            known = step(known)
            other = step(other)
    return known, other


def _examples(values: Array) -> Array:
    """Return some finite values, evenly from the lowest to the highest."""
    distinct = np.unique(values[np.isfinite(values)])
    return distinct[np.linspace(0, len(distinct) - 1, min(EXAMPLES, len(distinct))).astype(int)]


def _shown_by(examples: Array, roundings: list[Rounding]) -> list[Rounding]:
    """Return the roundings that leave the most of these values as they are."""
    if not len(examples):
        return []
    rounded = np.array([rounding(examples) for rounding in roundings])
    shares = (np.abs(rounded - examples) <= NOISE * np.abs(examples)).mean(axis=1)
    return [roundings[k] for k in np.flatnonzero(shares >= max(shares.max(), LEAST_SHARE))]


def _to_decimals(values: Array, decimals: int) -> Array:
    return np.round(values, decimals)


def _to_digits(values: Array, digits: int) -> Array:
    size = np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
    scale = 10.0 ** (digits - 1 - np.floor(np.log10(size)))
    return np.round(values * scale) / scale


def _to_unit(seconds: Array, unit: float) -> Array:
    half_a_microsecond = 5e-7  # Floats hold a date no more exactly.
    return np.floor((seconds + half_a_microsecond) / unit) * unit


def _to_single(values: Array) -> Array:
    return values.astype(np.float32).astype(float)


_NUMBER_ROUNDINGS: list[Rounding] = [
    *(partial(_to_decimals, decimals=decimals) for decimals in DECIMALS),
    *(partial(_to_digits, digits=digits) for digits in SIGNIFICANT_DIGITS),
]
_TIME_ROUNDINGS: list[Rounding] = [partial(_to_unit, unit=unit) for unit in TIME_UNITS]
