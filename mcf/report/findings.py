"""Estimates in plain sentences."""

from typing import Any

import numpy as np

from mcf.effects import Estimates
from mcf.tables import number

# Further average effects appear in their table only.
MOST_SENTENCES = 9


def average_effects(estimates: Estimates, whom: str) -> list[str]:
    """Return a sentence for each of the first few average effects."""
    table = estimates.to_frame()
    opening = f"{whom.capitalize()}, compared" if whom else "Compared"
    sentences = [
        f"{opening} with {row.control}, {row.treatment} {_what_it_does(row)}."
        for row in table.head(MOST_SENTENCES).itertuples()
    ]
    remaining = len(table) - MOST_SENTENCES
    if remaining > 0:
        sentences.append(f"The other {remaining} average effects are in the table below.")
    return sentences


def dose_curve(curve: Estimates, dose: Any) -> list[str]:
    """Say what the mean outcome is at the curve's two ends."""
    table = curve.to_frame().dropna(subset="estimate")
    if len(table) < 2:
        return []
    first, *_, last = table.itertuples()
    return [
        f"The mean of {first.outcome} would be {_with_interval(first)} if {dose} were "
        f"{first.dose:g} for everyone, and {_with_interval(last)} if it were {last.dose:g}."
    ]


def attrition(bounds: Estimates) -> list[str]:
    """Say between which limits each effect lies if missing outcomes are not random."""
    rows: list[Any] = list(bounds.to_frame().itertuples())
    return [
        f"If its gaps are not random, the effect of {low.treatment} on {low.outcome} is bounded by "
        f"{number(low.estimate)} and {number(high.estimate)} ({_interval(low.lower, high.upper)})."
        for low, high in zip(rows[::2], rows[1::2], strict=True)
    ]


def policy_value(gains: Estimates) -> str:
    """Say what a rule gains against the first and last allocations: nobody treated, and chance."""
    against_nobody, *_, against_chance = gains.to_frame().itertuples()
    text = (
        f"{gains.title}. {gains.layout.value} per row: "
        f"{_with_interval(against_nobody)} against {against_nobody.against}, and "
        f"{_with_interval(against_chance)} against filling the same places at random."
    )
    if _covers_zero(against_chance):
        text += " So it is not shown to beat chance."
    return text


def _what_it_does(row: Any) -> str:
    """Describe a row of a table of effects, as in "raises pay by 3 on average (...)"."""
    if np.isnan(row.estimate):
        return f"has an effect on {row.outcome} that {row.note}"
    if _covers_zero(row):
        return f"has no clear effect on {row.outcome}: the estimate is {_with_interval(row)}"
    # The verb carries the sign, so the numbers are sizes.
    verb = "raises" if row.estimate > 0 else "lowers"
    smallest, largest = sorted([abs(row.lower), abs(row.upper)])
    size = number(abs(row.estimate))
    return f"{verb} {row.outcome} by {size} on average ({_interval(smallest, largest)})"


def _covers_zero(row: Any) -> bool:
    return row.lower <= 0 <= row.upper


def _with_interval(row: Any) -> str:
    return f"{number(row.estimate)} ({_interval(row.lower, row.upper)})"


def _interval(lower: float, upper: float) -> str:
    if not np.isfinite(upper - lower):
        return "the data cannot bound it"
    return f"95% interval {number(lower)} to {number(upper)}"
