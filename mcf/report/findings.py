"""Estimates in plain sentences."""

from collections.abc import Iterator

import numpy as np

from mcf.effects import Estimates
from mcf.tables import number

MOST_SENTENCES = 9


def _interval(lower: float, upper: float) -> str:
    bounded = f"95% interval {number(lower)} to {number(upper)}"
    return bounded if np.isfinite(upper - lower) else "the data cannot bound it"


def average_effects(estimates: Estimates, compliers: bool) -> Iterator[str]:
    table, who = estimates.to_frame(), "Among compliers, compared" if compliers else "Compared"
    for row in table.head(MOST_SENTENCES).itertuples():
        start = f"{who} with {row.control}, {row.treatment}"
        if np.isnan(row.estimate):
            yield f"{start} has an effect on {row.outcome} that {row.note}."
        elif row.lower <= 0 <= row.upper:
            found = f"{number(row.estimate)} ({_interval(row.lower, row.upper)})"
            yield f"{start} has no clear effect on {row.outcome}: the estimate is {found}."
        else:
            verb, size = "raises" if row.estimate > 0 else "lowers", number(abs(row.estimate))
            interval = _interval(*sorted([abs(row.lower), abs(row.upper)]))
            yield f"{start} {verb} {row.outcome} by {size} on average ({interval})."
    if len(table) > MOST_SENTENCES:
        yield f"The other {len(table) - MOST_SENTENCES} average effects are in the table below."


def policy_value(gains: Estimates) -> str:
    nobody, *_, random = gains.to_frame().itertuples()
    sizes = [f"{number(r.estimate)} ({_interval(r.lower, r.upper)})" for r in (nobody, random)]
    unclear = " So it is not shown to beat chance." * bool(random.lower <= 0 <= random.upper)
    return (
        f"{gains.title}. {gains.layout.value} per row: {sizes[0]} against {nobody.against}, and "
        f"{sizes[1]} against filling the same places at random.{unclear}"
    )
