"""Outcomes that were seen in full, and what every other kind of recording has to say."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mcf.checking import Expected
from mcf.config import Names
from mcf.data import Array, Index, Sample
from mcf.data.arms import Arms
from mcf.data.outcomes import Classes, learn_outcomes, read_outcomes
from mcf.learners import Context, Learners
from mcf.state import Saved, State


@dataclass(frozen=True, kw_only=True)
class Recording(Saved, kind="complete_outcomes"):
    """Every outcome was seen in full."""

    assumption = ""  # it follows the design's own

    def learn_outcomes(self, frame: pd.DataFrame, names: Names) -> tuple[Names, Classes]:
        return learn_outcomes(frame, names)

    def read(
        self, frame: pd.DataFrame, outcomes: Names, classes: Classes
    ) -> tuple[Array, dict[str, Array]]:
        """The outcomes (rows, outcomes) as far as they were seen, and columns that say how far."""
        return read_outcomes(frame, outcomes, classes), {}

    def seen(self, sample: Sample, outcome: int) -> Array:
        """(rows,): whether the outcome is known in full."""
        return np.ones(len(sample), bool)

    def observed(self, sample: Sample, outcome: int) -> Array:
        """(rows,): the outcome as it was read, which counts only where it was `seen`."""
        return sample.outcome[:, outcome]

    def events(self, sample: Sample, outcome: int) -> Array | None:
        """(rows,): whether each row was seen to have the event, if the outcome is a risk."""
        values = self.observed(sample, outcome)
        seen = self.seen(sample, outcome)
        return seen & (values == 1) if np.isin(values[seen], (0, 1)).all() else None

    def risk(self, mean: Array) -> Array:
        """The chance of that event, given the outcome's mean."""
        return mean

    def completed(
        self, received: Array, arms: Arms, names: Names, learners: Learners, context: Context
    ) -> Array:
        """(rows, outcomes), given all that the rows `received`, as (rows, any) numbers."""
        return context.sample.outcome

    def title(self, title: str) -> str:
        return title

    def risk_title(self, title: str) -> str:
        return title

    def sentences(self, sample: Sample, arms: Arms, names: Names) -> Iterator[str]:
        """What a summary says of the outcomes that were not seen."""
        yield from ()

    def check(self, expected: Expected) -> None:
        """It holds nothing that code relies on."""

    def state(self) -> State:
        return {}


def with_columns(sample: Sample, columns: Array, index: Index) -> Sample:
    """The sample with further features, from numbers (rows, any). No caller's learner reads it."""
    bare = replace(sample, frames=None, known_propensity=None)
    return bare.with_indices(index.append(sample.codes[:0], columns))


def built_in(learners: Learners, context: Context) -> Learners:
    """A caller's learners know only the caller's features."""
    return Learners() if context.config.has_learners else learners


def shares_by_arm(flags: Array, sample: Sample, arms: Arms) -> str:
    """Such as "none 12.5%, course 8.0%"."""
    shares = np.bincount(sample.arm, flags) / np.bincount(sample.arm)
    return ", ".join(f"{arms.labels[arm]} {shares[arm]:.1%}" for arm in arms.shown)
