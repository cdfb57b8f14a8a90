"""Gives all learners to a few sums of the outcomes, and only the quick ones to each outcome."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from mcf.config import FEWEST_TREES
from mcf.data import Array, Stream, generator
from mcf.learners.blend import Loss
from mcf.learners.learner import Context, Learnt, Lesson, Outcome, Prior, Record
from mcf.learners.moments import Moments
from mcf.learners.sharing.follower import Follower
from mcf.learners.sharing.leaders import Leaders, find_leaders
from mcf.learners.sharing.tuning import TUNING
from mcf.learners.stack import ESTIMATE, STACK, Stack, blend_of, with_constant

SHARED = "shared with other outcomes"  # in tables for the caller


class Shares(NamedTuple):
    """What the leaders' prediction of an outcome counts for, and what its own stack's does."""

    led: float
    own: float
    constant: Array  # (terms,) added to their weighted sum


@dataclass(frozen=True)
class Together(Stack):
    """A stack whose lessons have the same w, and may have much else in common.

    If they are few, or have little in common, each is learnt alone.
    """

    quick: Stack
    varying: ClassVar[slice]  # the terms whose variation the leaders must hold

    def to_lead(self, joint: Moments) -> Moments:
        """The equation of all outcomes, as it enters the leaders' sums."""
        return joint

    def loadings(self, on_sums: Array, fitted: Array, joint: Moments) -> Array:
        """(leaders, outcomes), given what the leaders predict out of sample, (rows, leaders)."""
        return on_sums

    @abstractmethod
    def own_lesson(self, lesson: Lesson, led_y: Array) -> Lesson:
        """For the quick learners, given the part of the outcome that the leaders predict."""

    @abstractmethod
    def shares(self, led: Array, own: Array, moments: Moments) -> Shares:
        """Given both predictions out of sample, (rows, terms)."""

    def learn_each(self, lessons: Iterable[Lesson], context: Context) -> Iterator[Learnt]:
        lessons = list(lessons)
        leaders = None
        if len(lessons) >= TUNING.fewest_outcomes:
            joint = self.to_lead(_joint([lesson.moments for lesson in lessons]))
            rng = generator(context.config.gen_seed, Stream.LEADERS)
            leaders = find_leaders(joint, self.varying, context.sample, rng)
        if leaders is None:
            yield from super().learn_each(lessons, context)
            return

        # A row's features must be the same for all, so all get the indices of one outcome.
        lessons = [replace(each, indices=lessons[leaders.typical].indices) for each in lessons]
        sums = [_sum_of(lessons, weights, joint) for weights in leaders.weights.T]
        led = list(super().learn_each(sums, context))

        fitted = np.column_stack([joint.fitted(each.out_of_sample[:, ESTIMATE]) for each in led])
        leaders = leaders._replace(loadings=self.loadings(leaders.loadings, fitted, joint))
        led_y = (fitted @ loadings for loadings in leaders.loadings.T)
        trees = max(round(TUNING.tree_share * context.config.cf_boot), FEWEST_TREES)
        few_trees = replace(context, config=replace(context.config, cf_boot=trees))
        own = self.quick.learn_each(map(self.own_lesson, lessons, led_y, strict=True), few_trees)
        for j, learnt in enumerate(own):
            yield self._following(learnt, led, leaders, j, lessons[j].moments)

    def _following(
        self, own: Learnt, led: list[Learnt], leaders: Leaders, outcome: int, moments: Moments
    ) -> Learnt:
        """What was learnt of an outcome, by its own stack and by its leaders'."""
        loadings = leaders.loadings[:, outcome]
        shared = np.tensordot(loadings, [each.out_of_sample for each in led], axes=1)
        shares = self.shares(shared[:, ESTIMATE], own.out_of_sample[:, ESTIMATE], moments)
        summed = shares.led * shared + shares.own * own.out_of_sample
        out_of_sample = with_constant(summed, shares.constant)

        # Each loading is one more parameter, and the leaders may have missed a faint pattern.
        residual = moments.residual(out_of_sample[:, ESTIMATE])
        noise = np.mean((moments.weight * residual) ** 2) / len(residual)
        of_sharing = shares.led * len(led) * noise + shares.led**2 * leaders.missed[outcome]

        stacks = [blend_of(each) for each in (*led, own)]
        factors = np.append(shares.led * loadings, shares.own)
        loss = moments.loss(out_of_sample[:, ESTIMATE])
        follower = Follower(
            members=stacks[-1].members,
            weights=stacks[-1].weights,
            constant=factors @ np.array([stack.constant for stack in stacks]) + shares.constant,
            error_left=stacks[-1].error_left,
            record=[Record(SHARED, shares.led, loss), Record(STACK, np.nan, loss)],
            followed=stacks[:-1],
            weight_in_sums=leaders.weights[outcome],
            loadings=factors,
            variance_factors=np.append(shares.led * loadings**2, shares.own),
            sharing_error=of_sharing * np.linalg.pinv(moments.gram) / len(moments.gram),
        )
        return replace(
            own, predictor=follower, out_of_sample=out_of_sample, indices_of=leaders.typical
        )


class LevelsTogether(Together):
    """The quick learners get what the leaders' predictions leave, which is seldom more than noise.

    Their variance is added to the leaders'.
    """

    varying = slice(1)  # only the level can confound

    def loadings(self, on_sums: Array, fitted: Array, joint: Moments) -> Array:
        """Those on the predictions, by a ridge regression that shrinks towards those on the sums.

        An outcome may go with a sum by its noise alone, and must not get that sum's pattern.
        """
        columns = joint.beyond_constant(fitted)
        weighted = columns.T * joint.weight / joint.weight.mean()
        gram = weighted @ columns + TUNING.loading_precision * np.eye(len(on_sums))
        return on_sums + np.linalg.solve(gram, weighted @ (joint.residual() - columns @ on_sums))

    def own_lesson(self, lesson: Lesson, led_y: Array) -> Lesson:
        return replace(lesson, moments=replace(lesson.moments, y=lesson.moments.y - led_y))

    def shares(self, led: Array, own: Array, moments: Moments) -> Shares:
        return Shares(led=1, own=1, constant=np.zeros(own.shape[1]))


class EffectsTogether(Together):
    """The quick learners get the whole outcome, and their estimate is averaged with the leaders'.

    An outcome whose effects are simpler than the leaders', or differ from them, thus keeps its own.
    The two variances are averaged alike, which holds however closely their errors go together.
    """

    varying = slice(None)

    def to_lead(self, joint: Moments) -> Moments:
        """Without average effects. One that dwarfs its noise would widen all intervals."""
        return replace(joint, y=joint.residual())

    def own_lesson(self, lesson: Lesson, led_y: Array) -> Lesson:
        return lesson

    def shares(self, led: Array, own: Array, moments: Moments) -> Shares:
        loss = Loss.of((led - own)[:, None], replace(moments, y=moments.residual(own)))
        (share,) = loss.best_weights([Prior(TUNING.share_mean, TUNING.share_precision)]).clip(0, 1)
        # The loadings fit how effects vary, and say nothing of an outcome's average effect.
        constant = moments.best_constant(moments.y - moments.fitted(own + share * (led - own)))
        return Shares(led=float(share), own=float(1 - share), constant=constant)


def _joint(moments: list[Moments]) -> Moments:
    """One equation whose y is (rows, outcomes)."""
    weight = np.mean([each.weight for each in moments], axis=0)
    return Moments(y=np.column_stack([each.y for each in moments]), w=moments[0].w, weight=weight)


def _sum_of(lessons: list[Lesson], weights: Array, joint: Moments) -> Lesson:
    """The lesson of a weighted sum of the outcomes."""

    def summed(arrays: list) -> Array | None:
        if any(each is None for each in arrays):
            return None
        return np.asarray(sum(map(np.multiply, weights, arrays, strict=True)))

    values = summed([each.outcome and each.outcome.values for each in lessons])
    return Lesson(
        moments=replace(joint, y=joint.y @ weights),
        indices=lessons[0].indices,
        arm_means=summed([each.arm_means for each in lessons]),
        outcome=None if values is None else Outcome(values=values, scale=1, prognosis=None),
    )
