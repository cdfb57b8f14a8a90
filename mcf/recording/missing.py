"""Outcomes with gaps that are random, given the features and the treatment.

    Y* = μ + S (Y - μ) / p,

where S says whether Y was seen, p is the chance of that, and μ is the mean of Y among like rows
that were seen. Y* has the mean of Y if either p or μ is right.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mcf.centering.cross_fitting import learn_nuisance
from mcf.config import Names
from mcf.data import Array, Index, Sample
from mcf.data.arms import Arms
from mcf.data.columns import GAP, as_labels, require_columns
from mcf.data.outcomes import Classes, learn_outcomes, outcome_names, read_outcomes
from mcf.learners import Context, Learners, Moments
from mcf.learners.subsets import learn_among
from mcf.problems import NotApplicable
from mcf.recording.complete import Recording, built_in, shares_by_arm, with_columns

SEEN = "seen"  # the sample's column (rows, outcomes) of whether each was
OBSERVED = "observed"  # and that of their values
FEWEST_SEEN = 10  # in each arm
LEAST_CHANCE = 1 / 20  # of the overall share that is seen; rows with less have no counterparts
MOST_WITHOUT = 0.05  # the share of the rows that may have none


@dataclass(frozen=True, kw_only=True)
class MissingAtRandom(Recording, kind="missing_at_random"):
    """Each outcome has its own gaps."""

    assumption = (
        " Whether an outcome is missing must not depend on its value, given the features and the "
        "treatment."
    )

    def learn_outcomes(self, frame: pd.DataFrame, names: Names) -> tuple[Names, Classes]:
        for name in (name for name in names if not _is_seen(frame[name]).any()):
            raise ValueError(f"The outcome {name!r} is missing in every row.")
        return learn_outcomes(frame, names)

    def read(
        self, frame: pd.DataFrame, outcomes: Names, classes: Classes
    ) -> tuple[Array, dict[str, Array]]:
        source = {each: name for name, _ in classes for each in outcome_names((name,), classes)}
        values = np.zeros((len(frame), len(outcomes)))
        seen = np.zeros(values.shape, bool)
        for j, outcome in enumerate(outcomes):
            name = source.get(outcome, outcome)
            require_columns(frame, [name])
            own = seen[:, j] = _is_seen(frame[name])
            of_name = [each for each in classes if each[0] == name]
            values[own, j] = read_outcomes(frame.loc[own, [name]], (outcome,), of_name)[:, 0]
            values[~own, j] = np.median(values[own, j])
        return values, {SEEN: seen, OBSERVED: values}

    def seen(self, sample: Sample, outcome: int) -> Array:
        return sample.columns[SEEN][:, outcome]

    def observed(self, sample: Sample, outcome: int) -> Array:
        return sample.columns[OBSERVED][:, outcome]

    def completed(
        self, received: Array, arms: Arms, names: Names, learners: Learners, context: Context
    ) -> Array:
        sample = context.sample
        learners = built_in(learners, context)
        context = replace(context, sample=with_columns(sample, received, Index.of(received)))
        completed = sample.outcome.copy()
        chances: dict[bytes, Array] = {}  # Outcomes from one survey share their gaps.
        for j, (name, y) in enumerate(zip(names, completed.T, strict=True)):
            seen = self.seen(sample, j)
            if seen.all():
                continue
            _require_enough(name, seen, sample, arms)
            if seen.tobytes() not in chances:
                chances[seen.tobytes()] = _chance_of_being_seen(name, seen, learners, context)
            _, mean = learn_among(learners.means, Moments.of_mean(y, sample.weight), seen, context)
            y[:] = mean + seen * (y - mean) / chances[seen.tobytes()]
        return completed

    def sentences(self, sample: Sample, arms: Arms, names: Names) -> Iterator[str]:
        for j, name in enumerate(names):
            if not (seen := self.seen(sample, j)).all():
                shares = shares_by_arm(~seen, sample, arms)
                yield f"{name} is missing, which is taken to be at random, in: {shares}."


def _is_seen(column: pd.Series) -> Array:
    if column.dtype.kind == "O":  # Blank text is a gap too.
        return as_labels(column)[0] != GAP
    return column.notna().to_numpy()


def _require_enough(name: Hashable, seen: Array, sample: Sample, arms: Arms) -> None:
    by_arm = np.bincount(sample.arm, seen)
    if by_arm.min() < FEWEST_SEEN:
        raise NotApplicable(
            f"The outcome {name!r} is seen in {by_arm.min():.0f} rows of arm "
            f"{arms.labels[by_arm.argmin()]!r}, and needs {FEWEST_SEEN} in each. If an arm cannot "
            "have this outcome at all, its gaps are not random."
        )


def _chance_of_being_seen(
    name: Hashable, seen: Array, learners: Learners, context: Context
) -> Array:
    """(rows,): out of fold, and kept away from zero."""
    weight = context.sample.weight
    classes = Moments.of_mean(np.column_stack([~seen, seen]), weight)
    _, (probabilities,) = learn_nuisance(learners.probabilities, [classes], context)
    floor = LEAST_CHANCE * np.average(seen, weights=weight)
    without = np.average(probabilities[:, 1] < floor, weights=weight)
    if without > MOST_WITHOUT:
        raise NotApplicable(
            f"For {without:.0%} of the rows, {name!r} is all but never seen in rows with such "
            "features and such a treatment, so nothing stands in for them. Train without that "
            "group, or without a feature that records who was asked."
        )
    return np.maximum(probabilities[:, 1], floor)
