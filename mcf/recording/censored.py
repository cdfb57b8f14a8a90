"""A time until an event, of which some rows show only that it is longer than their follow-up."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcf.checking import Expected, expect
from mcf.config import Names
from mcf.data import Array, Sample
from mcf.data.arms import Arms
from mcf.data.columns import number_columns, time_kind
from mcf.data.outcomes import Classes, read_amounts
from mcf.learners import Context, Learners
from mcf.problems import NotApplicable, listing
from mcf.recording.complete import Recording, built_in, shares_by_arm
from mcf.recording.follow_up import LEAST_FOLLOWED, FollowUp
from mcf.state import State

TIME = "time"  # the sample's columns
EVENT = "event"
LEAST_FOLLOWED_IN_ARM = 0.05  # the chance of not being censored, up to which a horizon may lie
MOST_WITHOUT = 0.05  # the share of the rows that may be without the event, and beyond follow-up


@dataclass(frozen=True, kw_only=True)
class Censored(Recording, kind="censored"):
    """The outcome is min(T, horizon), whose mean is the restricted mean; or 1{T > horizon}."""

    event_name: Hashable
    horizon: float
    is_survival: bool
    assumption = (
        " Censoring must be unrelated to the time of the event, given the features and the "
        "treatment."
    )

    def learn_outcomes(self, frame: pd.DataFrame, names: Names) -> tuple[Names, Classes]:
        return names, []

    def read(
        self, frame: pd.DataFrame, outcomes: Names, classes: Classes
    ) -> tuple[Array, dict[str, Array]]:
        (name,) = outcomes
        if time_kind(frame[name]):
            raise ValueError(
                f"{name!r} holds dates or durations. Convert it to numbers in the unit of "
                "gen_horizon, such as days since the start."
            )
        time = number_columns(frame, [name], "time")[:, 0]
        if (time < 0).any():
            raise ValueError(f"The time {name!r} is negative in {(time < 0).sum():,} rows.")
        event = read_amounts(frame, self.event_name, "event")
        if not np.isin(event, (0, 1)).all():
            raise ValueError(
                f"{self.event_name!r} must be 1 where the event was seen and 0 where the row was "
                f"censored, but it has the values {listing(np.unique(event).tolist())}."
            )
        event = event == 1
        outlasts = (time > self.horizon) | (~event & (time == self.horizon))
        outcome = outlasts if self.is_survival else np.minimum(time, self.horizon)
        return outcome.astype(float)[:, None], {TIME: time, EVENT: event}

    def seen(self, sample: Sample, outcome: int) -> Array:
        return sample.columns[EVENT] | (sample.columns[TIME] >= self.horizon)

    def events(self, sample: Sample, outcome: int) -> Array | None:
        return self._has_event(sample) if self.is_survival else None

    def risk(self, mean: Array) -> Array:
        return 1 - mean

    def _has_event(self, sample: Sample) -> Array:
        return sample.columns[EVENT] & (sample.columns[TIME] <= self.horizon)

    def follow_up(self, received: Array, learners: Learners, context: Context) -> FollowUp:
        columns = context.sample.columns
        given = self.horizon, received, built_in(learners, context), context
        return FollowUp.learn(columns[TIME], columns[EVENT], *given)

    def completed(
        self, received: Array, arms: Arms, names: Names, learners: Learners, context: Context
    ) -> Array:
        sample = context.sample
        if self.seen(sample, 0).all():
            return sample.outcome
        self._require_follow_up(sample, arms)
        follow_up = self.follow_up(received, learners, context)
        time = sample.columns[TIME]
        ends = follow_up.ends
        lengths = np.diff(ends, append=self.horizon)

        restricted = np.full(len(sample), ends[0])
        for step, (alive, modelled, followed) in enumerate(follow_up.walk()):
            restricted += lengths[step] * alive
            # An event counts at its own time, and not at the end of its step.
            own = follow_up.has_event & (follow_up.step == step)
            restricted[own] -= (ends[step] - time[own]) / followed[own].clip(LEAST_FOLLOWED)
            beyond = modelled * (followed < LEAST_FOLLOWED)
            if np.average(beyond, weights=sample.weight) > MOST_WITHOUT:
                whom = "rows with some features, such as a late start,"
                raise self._too_late(whom, ends[max(step - 1, 0)])
        return (alive if self.is_survival else restricted)[:, None]

    def _require_follow_up(self, sample: Sample, arms: Arms) -> None:
        """By Kaplan and Meier's curve of censoring in each arm."""
        latest = [_latest_horizon(sample.take(sample.arm == arm)) for arm in range(sample.arms)]
        if min(latest) < self.horizon:
            whom = f"the rows in {arms.labels[int(np.argmin(latest))]!r}"
            raise self._too_late(whom, min(latest))

    def _too_late(self, whom: str, latest: float) -> NotApplicable:
        return NotApplicable(
            f"Hardly any of {whom} are followed up to gen_horizon={self.horizon:g}. The latest "
            f"horizon that the data support is {float(latest)!r}."
        )

    def title(self, title: str) -> str:
        scale = "chance of lasting beyond" if self.is_survival else "mean time up to"
        return f"{title} ({scale} {self.horizon:g})"

    def risk_title(self, title: str) -> str:
        return f"{title} (of the event by {self.horizon:g})"

    def sentences(self, sample: Sample, arms: Arms, names: Names) -> Iterator[str]:
        outcome = (
            f"whether {names[0]} exceeds {self.horizon:g}"
            if self.is_survival
            else f"{names[0]}, counted up to {self.horizon:g}"
        )
        events = shares_by_arm(self._has_event(sample), sample, arms)
        censored = shares_by_arm(~self.seen(sample, 0), sample, arms)
        yield f"The outcome is {outcome}. Seen to have the event by then: {events}."
        yield f"Censored before then: {censored}."

    def check(self, expected: Expected) -> None:
        expect(0 < self.horizon < np.inf, "a horizon")

    def state(self) -> State:
        return {
            "event_name": self.event_name,
            "horizon": self.horizon,
            "is_survival": self.is_survival,
        }


def _latest_horizon(sample: Sample) -> float:
    """The time after which many rows are without the event, but too few followed; or infinity."""
    times, step = np.unique(sample.columns[TIME], return_inverse=True)
    censored = np.bincount(step, sample.weight * ~sample.columns[EVENT])
    later = np.append(np.bincount(step, sample.weight)[:0:-1].cumsum()[::-1], 0)
    followed = np.cumprod(1 - censored / (later + censored).clip(1e-300))
    events = np.bincount(step, sample.weight * sample.columns[EVENT])
    lasting = np.cumprod(1 - events / (later + censored + events))
    too_few = np.flatnonzero((followed < LEAST_FOLLOWED_IN_ARM) & (lasting > MOST_WITHOUT))
    return times[too_few[0]] if len(too_few) else np.inf
