"""Estimates in plain sentences."""

from collections.abc import Iterator

import numpy as np

from mcf.effects import Estimates
from mcf.tables import number

MOST_SENTENCES = 9


def _interval(lower: float, upper: float) -> str:
    if not np.isfinite(upper - lower):
        return "the data cannot bound it"
    return f"95% interval {number(lower)} to {number(upper)}"


def average_effects(estimates: Estimates, compliers: bool) -> Iterator[str]:
    table, who = estimates.to_frame(), "Among compliers, compared" if compliers else "Compared"
    for row in table.head(MOST_SENTENCES).itertuples():
        start = f"{who} with {row.control}, {row.treatment}"
        if np.isnan(row.estimate):
            yield f"{start} has an effect on {row.outcome} that {row.note}."
        elif row.lower <= 0 <= row.upper:
            yield (
                f"{start} has no clear effect on {row.outcome}: the estimate is "
                f"{number(row.estimate)} ({_interval(row.lower, row.upper)})."
            )
        else:
            verb = "raises" if row.estimate > 0 else "lowers"
            lower, upper = sorted([abs(row.lower), abs(row.upper)])
            yield (
                f"{start} {verb} {row.outcome} by {number(abs(row.estimate))} on average "
                f"({_interval(lower, upper)})."
            )
    if len(table) > MOST_SENTENCES:
        yield f"The other {len(table) - MOST_SENTENCES} average effects are in the table below."


def policy_value(gains: Estimates) -> str:
    row = next(gains.to_frame().itertuples())
    return (
        f"{gains.title}: against {row.against}, the "
        f"{gains.layout.value[0].lower()}{gains.layout.value[1:]} "
        f"is {number(row.estimate)} ({_interval(row.lower, row.upper)})."
    )
