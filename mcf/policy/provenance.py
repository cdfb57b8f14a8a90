"""Carries what a rule remembers of its rows along with the allocations that it makes.

An allocation's values cannot say who made it: a rule that was fixed in advance may give the very
same ones. So a Series bears its rule's traces, and a function is watched for the rules it applies.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import pandas as pd

from mcf.policy.entries import Entries, as_json
from mcf.policy.memory import Trace

ATTRIBUTE = "mcf_learnt_on"  # in `Series.attrs`, as text, which pandas can copy, compare and save

_watched: ContextVar[list[Trace] | None] = ContextVar("watched", default=None)


def mark(allocation: pd.Series, traces: list[Trace]) -> None:
    """Record in an allocation, and for whoever is `watching`, which rows chose its rule."""
    allocation.attrs[ATTRIBUTE] = as_json([trace.state() for trace in traces])
    watched = _watched.get()
    if watched is not None:
        watched.extend(trace for trace in traces if trace not in watched)


def marks_of(allocation: pd.Series) -> list[Trace]:
    """Return the traces that an allocation bears, if any."""
    entries = Entries.parse(allocation.attrs.get(ATTRIBUTE, "[]"))
    return [Trace.read(trace) for trace in entries.each()]


@contextmanager
def watching() -> Iterator[list[Trace]]:
    """Collect the traces of all rules that allocate within the block."""
    traces: list[Trace] = []
    token = _watched.set(traces)
    try:
        yield traces
    finally:
        _watched.reset(token)
