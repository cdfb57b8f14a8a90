"""Which models of the arms' outcomes suit a lesson, and how much is expected of each.

The equation of effects says next to nothing about a row whose arm was all but certain. Yet that row
does tell of its own arm's mean, and so of one side of the effect. These learners use that, and
are judged by the arms' own outcomes before the stack weighs them.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import linregress

from mcf.checking import Expected, expect_floats
from mcf.data import Array, Rows, Sample
from mcf.disclosure import Pooling
from mcf.learners.arm_outcomes.means import ScaledMeans, SeparateMeans
from mcf.learners.blocks import by_blocks
from mcf.learners.clusters import by_cluster, variance_ratio
from mcf.learners.corrections import Anew, Correction, change, subsample
from mcf.learners.folds import Fold, FoldModel, Trial
from mcf.learners.learner import Outcome, Part
from mcf.learners.pursuit import RidgeSum, ridge_sums
from mcf.learners.stack import ESTIMATE, Blend
from mcf.state import State

# These were set by simulation on the designs for tuning.
MOST_ROWS = 100_000  # a limit on cost
FEWEST_IN_AN_ARM = 30
WORSE_Z = 2.0  # by so many standard errors, a trial's loss on own outcomes may exceed the present
PURSUIT_PRECISION = 10  # of the prior for its weight
LEAST_VARIATION = 0.5  # of an outcome that is modelled by its logarithm: deviation over mean
UNLIKELY = 0.05  # overlap is poor if an arm has a smaller chance than this ...
POOR_SHARE = 0.25  # ... in this share of the rows
FOLLOWING_Z = 2.0  # by so many standard errors, an arm that goes its own way has a slope below 1
TRIMMED = 0.03  # of each tail in that regression, so that no few rows decide it


@dataclass(frozen=True, kw_only=True)
class Differences(FoldModel, kind="differences"):
    """Each arm's mean outcome less the control's, and less the mean of those differences."""

    means: FoldModel  # it predicts (rows, arms)
    average: Array  # (arms - 1,)

    @classmethod
    def of(cls, means: FoldModel, fold: Fold) -> Self:
        uncentred = cls(means=means, average=np.zeros(fold.everyone.arms - 1))
        predicted = by_blocks(uncentred.predict, fold.everyone.rows)
        average = np.average(predicted, axis=0, weights=fold.lesson.moments.weight)
        return replace(uncentred, average=average)

    def predict(self, rows: Rows, guess: Array | None = None) -> Array:
        means = self.means.predict(rows, None)
        return means[:, 1:] - means[:, :1] - self.average

    def check(self, expected: Expected) -> None:
        expect_floats(self.average, expected.terms)
        self.means.check(replace(expected, terms=expected.terms + 1, has_guess=False))

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, means=self.means.pooled(pooling))

    def state(self) -> State:
        return {"means": self.means, "average": self.average}


class ArmOutcomes(Correction):
    """Learns the effects anew, as differences of the arms' mean outcomes."""

    @abstractmethod
    def means(self, fold: Fold, outcome: Outcome) -> FoldModel:
        """A model without the fold that predicts (rows, arms)."""

    def fit(self, fold: Fold) -> FoldModel:
        assert fold.lesson.outcome is not None
        means = self.means(fold.thinned(MOST_ROWS), fold.lesson.outcome)
        return Anew(Differences.of(means, fold))

    def _judged(self, fold: Fold, outcome: Outcome) -> Trial | None:
        """A trial, unless it predicts the fold's outcomes clearly worse than the others do."""
        means = self.means(subsample(fold), outcome)
        judges = fold.held_out
        own_mean = means.predict(judges.sample.rows, None)[judges.sample.indicators]
        squares = (outcome.values[judges.trains] - own_mean) ** 2
        excess = judges.sample.weight * (squares - judges.moments.residual(judges.own_guess) ** 2)
        if excess.sum() > WORSE_Z * np.linalg.norm(by_cluster(excess, judges.sample.cluster)):
            return None
        return Trial(learner=self, model=None)


@dataclass(frozen=True)
class ArmPursuit(ArmOutcomes):
    """Takes over the centering's projection pursuit, which the arms' own outcomes have judged.

    The more it is preferred there to the additive model, the more weight is expected here.
    """

    models: tuple[RidgeSum, ...] = ()  # by fold
    part: Part = Correction.part
    name = "outcomes by projection pursuit"

    def trial(self, fold: Fold) -> Trial | None:
        outcome = fold.lesson.outcome
        if outcome is None or not isinstance(outcome.prognosis, Blend):
            return None
        stack = outcome.prognosis
        if stack.leaders:  # then its own members have learnt only a part of the outcome
            return None
        for member, weights in zip(stack.members, stack.weights, strict=True):
            models = ridge_sums(member)
            weight = min(float(weights[ESTIMATE, 0]), 1)
            if models and weight > 0:
                part = change(mean=max(2 * weight - 1, 0), precision=PURSUIT_PRECISION)
                return Trial(learner=replace(self, models=models, part=part), model=None)
        return None

    def means(self, fold: Fold, outcome: Outcome) -> FoldModel:
        model = self.models[fold.number % len(self.models)]  # a share for centering has just one
        arms = fold.everyone.arms
        loadings = np.eye(arms, len(model.constant))
        loadings[:, 0] = 1
        return model.mapped(loadings / outcome.scale, np.zeros(arms))


class OwnScale(ArmOutcomes):
    """Events on the scale of log odds, and counts and amounts on that of logarithms.

    An effect that is simple there varies with everything that moves the outcome itself.
    """

    name = "outcomes on their own scale"
    part = change(mean=0.9, precision=60)

    def trial(self, fold: Fold) -> Trial | None:
        outcome = fold.lesson.outcome
        if outcome is None or not _has_own_scale(outcome.values, fold.everyone):
            return None
        if _go_their_own_ways(outcome.values, fold):
            return None
        return self._judged(fold, outcome)

    def means(self, fold: Fold, outcome: Outcome) -> FoldModel:
        return ScaledMeans.fit(fold.sample, outcome.values[fold.trains])


def _has_own_scale(outcome: Array, sample: Sample) -> bool:
    """Whether it is an event, or has one sign and varies much; and whether each arm tells of it."""
    if np.bincount(sample.arm, outcome != np.median(outcome)).min() < FEWEST_IN_AN_ARM:
        return False
    if len(np.unique(outcome)) == 2:
        return True
    has_one_sign = outcome.min() >= 0 or outcome.max() <= 0
    return bool(has_one_sign and outcome.std() > LEAST_VARIATION * abs(outcome.mean()))


class SeparateArms(ArmOutcomes):
    """Where overlap is poor, and the arms' outcomes go their own ways.

    Beyond the overlap, the other learners take the effect to stay as it is. That is the simpler
    guess only if a small arm's outcomes follow the largest arm's means. Where they do not, it is
    simpler that they themselves stay as they are.
    """

    name = "each arm's outcome alone"
    part = change(mean=1, precision=100)

    def trial(self, fold: Fold) -> Trial | None:
        outcome = fold.lesson.outcome
        if outcome is None or not _go_their_own_ways(outcome.values, fold):
            return None
        return Trial(learner=self, model=None)

    def means(self, fold: Fold, outcome: Outcome) -> FoldModel:
        return SeparateMeans.fit(fold.sample, outcome.values[fold.trains])


def _go_their_own_ways(outcome: Array, fold: Fold) -> bool:
    """Whether overlap is poor, and the smallest arm's outcomes do not follow the largest's means.

    That is so if their slope on those means is nearer to 0 than to 1, and clearly below 1.
    """
    sample = fold.everyone
    of_treatments = sample.indicators[:, 1:] - fold.lesson.moments.w
    least = np.minimum(of_treatments.min(axis=1), 1 - of_treatments.sum(axis=1))
    if np.mean(least < UNLIKELY) < POOR_SHARE or sample.units_by_arm().min() < FEWEST_IN_AN_ARM:
        return False
    few = subsample(fold)
    smallest = sample.arm == sample.shares.argmin()
    model = SeparateMeans.fit(few.sample, outcome[few.trains])
    of_smallest = sample.take(smallest)
    means = model.predict(of_smallest.rows)[:, sample.shares.argmax()]
    if not np.ptp(means):
        return False
    own = outcome[smallest]
    own = own.clip(*np.quantile(own, [TRIMMED, 1 - TRIMMED]))
    line = linregress(means, own)
    scores = (means - means.mean()) * (own - line.intercept - line.slope * means)
    se = line.stderr * np.sqrt(variance_ratio(scores, of_smallest.cluster))
    return bool(line.slope < min(1 / 2, 1 - FOLLOWING_Z * se))
