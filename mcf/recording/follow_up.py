"""Each row's doubly robust chance of being without the event, step by step up to the horizon.

With λ the hazard of the event, and G the chance of not yet being censored, it starts at 1 and is

    A(s) = (1 - λ(s)) A(s - 1) - (event in s - at risk in s × λ(s)) / G(s - 1).

It has the mean of 1{T > s} if either hazard is right. This is the transformation of Cui, Kosorok,
Sverdrup, Wager and Zhu (2023), summed by parts. Within a step, events come before censoring.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcf.data import Array
from mcf.learners import Context, Learners
from mcf.parallel import checkpoint
from mcf.recording.hazards import Hazard

MOST_STEPS = 400  # more different times are put into so many steps
LEAST_FOLLOWED = 0.02  # no G counts as less


class Step(NamedTuple):
    """The rows at the end of a step, each (rows,)."""

    alive: Array  # A
    modelled: Array  # the same by the event's hazard alone
    followed: Array  # G at its start


@dataclass(frozen=True, kw_only=True)
class FollowUp:
    """A sample's times, in steps, with the hazards of the event and of censoring."""

    ends: Array  # (steps,) the latest time in each
    step: Array  # (rows,) in which each row leaves; one more than the last if it outlasts them
    has_event: Array  # (rows,) up to the horizon
    of_event: Hazard
    of_censoring: Hazard
    received: Array
    context: Context

    @classmethod
    def learn(
        cls,
        time: Array,
        event: Array,
        horizon: float,
        received: Array,
        learners: Learners,
        context: Context,
    ) -> Self:
        has_event = event & (time <= horizon)
        is_censored = ~event & (time < horizon)
        leaves = has_event | is_censored
        ends = np.unique(time[leaves]) if leaves.any() else np.array([horizon])
        if len(ends) > MOST_STEPS:
            shares = np.arange(1, MOST_STEPS + 1) / MOST_STEPS
            ends = np.unique(np.quantile(time[leaves], shares, method="higher"))
        steps = len(ends)
        step = np.where(leaves, ends.searchsorted(time), steps)
        last = step.clip(max=steps - 1)
        given = steps, received, learners, context
        return cls(
            ends=ends,
            step=step,
            has_event=has_event,
            of_event=Hazard.learn(last, has_event, *given),
            of_censoring=Hazard.learn(last - has_event, is_censored, *given),
            received=received,
            context=context,
        )

    def walk(self) -> Iterator[Step]:
        """The steps in turn. Only one is in memory at a time."""
        event_ratios = self.of_event.ratios(self.received, self.context)
        censoring_ratios = self.of_censoring.ratios(self.received, self.context)
        alive = modelled = followed = np.ones(len(self.step))
        for step in range(len(self.ends)):
            checkpoint()
            hazard = self.of_event.in_step(step, event_ratios)
            surprise = (self.has_event & (self.step == step)) - (self.step >= step) * hazard
            alive = (1 - hazard) * alive - surprise / np.maximum(followed, LEAST_FOLLOWED)
            modelled = (1 - hazard) * modelled
            yield Step(alive=alive, modelled=modelled, followed=followed)
            followed = followed * (1 - self.of_censoring.in_step(step, censoring_ratios))

    def last_steps(self, times: Array) -> Array:
        """(times,): how many steps have ended by each."""
        return self.ends.searchsorted(times, side="right")

    def at(self, times: Array) -> Array:
        """(2, rows, times): A, and then G."""
        by_step = (np.array([step.alive, step.followed]) for step in self.walk())
        return _at(self.last_steps(times), by_step, shape=(2, len(self.step)))

    def modelled_at(self, times: Array, received: Array) -> Array:
        """(rows, times): the chance of being without the event, had the rows received these."""
        ratios = self.of_event.ratios(received, self.context)

        def by_step() -> Iterator[Array]:
            modelled = np.ones(len(self.step))
            for step in range(len(self.ends)):
                modelled = modelled * (1 - self.of_event.in_step(step, ratios))
                yield modelled

        return _at(self.last_steps(times), by_step(), shape=self.step.shape)


def _at(ended: Array, by_step: Iterator[Array], shape: tuple[int, ...]) -> Array:
    """(*shape, times): the values after so many steps, which are 1 before the first."""
    values = np.ones((*shape, len(ended)))
    for count, step in enumerate(by_step, start=1):
        values[..., ended == count] = step[..., None]
    return values
