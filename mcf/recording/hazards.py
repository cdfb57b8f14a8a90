"""A hazard that depends on the features, the treatment and the time, from any stack of classes.

Time goes in steps. A row's hazard in a step is that of all rows, λ₀, times a ratio that may change
between a few pieces of time. Let the events be one class, and moments drawn from the time at risk
at a rate in proportion to λ₀ the other. The odds of the first then follow that ratio (Hanley and
Miettinen 2009). The rows to learn from do not grow with the steps. Each counts the same, as the
learners would take a few heavy events for many.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.centering.cross_fitting import learn_nuisance
from mcf.data import Array, Index, Partition, Sample, Stream, generator, renumber
from mcf.learners import Blend, Context, Learners, Moments
from mcf.recording.complete import with_columns

FEWEST_TO_MODEL = 20  # with fewer events, all rows have one hazard
EVENTS_A_PIECE = 40
MOST_PIECES = 6
FEWEST_DRAWS = 2.5  # for each event; with rare events, there is one for each row
MOST_ROWS = 60_000  # that a hazard is learnt from; a limit on cost


@dataclass(frozen=True, kw_only=True)
class Hazard:
    """The chance of an event in each step, among the rows that are at risk in it."""

    baseline: Array  # (steps,) λ₀
    piece: Array  # (steps,) counts up from 0
    draws: float  # from the time at risk, for each event that λ₀ expects in it
    model: Blend | None
    index: Index  # makes features of what the rows received, and of the piece

    @classmethod
    def learn(
        cls,
        last: Array,
        happens: Array,
        steps: int,
        received: Array,
        learners: Learners,
        context: Context,
    ) -> Self:
        """Each row is at risk up to its `last` step, or never if that is -1; there it `happens`."""
        weight = context.sample.weight
        at_risk = np.bincount(last + 1, weight, steps + 1)[:0:-1].cumsum()[::-1]
        events = np.bincount(last[happens], weight[happens], steps)
        baseline = events / at_risk.clip(1e-300)

        pieces = int(np.clip(happens.sum() // EVENTS_A_PIECE, 1, MOST_PIECES))
        share_before = (events.cumsum() - events / 2) / (events.sum() or 1)
        with_events = np.flatnonzero(events) if events.any() else np.zeros(1, int)
        own = renumber((pieces * share_before[with_events]).astype(int))
        piece = own[with_events.searchsorted(np.arange(steps)).clip(max=len(own) - 1)]
        some_pieces = np.resize(np.arange(piece[-1] + 1), len(weight))
        index = Index.of(np.column_stack([received, some_pieces]))
        draws = max(FEWEST_DRAWS, len(happens) / max(happens.sum(), 1))
        hazard = cls(baseline=baseline, piece=piece, draws=draws, model=None, index=index)
        if happens.sum() < FEWEST_TO_MODEL:
            return hazard
        return replace(hazard, model=hazard._fit(last, happens, received, learners, context))

    def _fit(
        self, last: Array, happens: Array, received: Array, learners: Learners, context: Context
    ) -> Blend:
        sample = context.sample
        cumulative = np.append(0, self.baseline.cumsum())
        kept = np.arange(len(sample)) % math.ceil(len(sample) / MOST_ROWS) == 0

        # Each row has its evenly spaced draws, and then its event if it has one.
        start = generator(context.config.gen_seed, Stream.DESIGN).random(len(sample))
        drawn = np.ceil(self.draws * cumulative[last + 1] - start).clip(0).astype(int)
        counts = kept * (drawn + happens)
        row = np.repeat(np.arange(len(sample)), counts)
        place = np.arange(len(row)) - (counts.cumsum() - counts)[row]
        is_event = place == drawn[row]
        step = cumulative.searchsorted((start[row] + place) / self.draws, side="right") - 1
        step = np.where(is_event, last[row], step)

        columns = np.column_stack([received[row], self.piece[step]])
        is_clustered = sample.clusters < len(sample)
        long = replace(
            _repeated(sample, row),
            weight=sample.weight[row],
            cluster=renumber(sample.cluster[row]) if is_clustered else np.arange(len(row)),
        )
        partition = Partition.of_folds(context.partition.fold[row])
        context = replace(
            context, sample=with_columns(long, columns, self.index), partition=partition
        )
        classes = Moments.of_mean(np.column_stack([~is_event, is_event]), long.weight)
        (model,), _ = learn_nuisance(learners.probabilities, [classes], context)
        return model

    def ratios(self, received: Array, context: Context) -> Array:
        """(pieces, rows): to the baseline, out of fold, had the rows received these."""
        sample = context.sample
        ratios = np.ones((self.piece[-1] + 1, len(sample)))
        if self.model is not None:
            shared = self, sample, received, context.partition.fold
            ratios[:] = context.pool.map(_ratio, range(len(ratios)), *shared, label="Hazards")
        return ratios

    def in_step(self, step: int, ratios: Array) -> Array:
        """(rows,)"""
        return np.minimum(self.baseline[step] * ratios[self.piece[step]], 1)


def _ratio(piece: int, hazard: Hazard, sample: Sample, received: Array, fold: Array) -> Array:
    assert hazard.model is not None
    columns = np.column_stack([received, np.full(len(sample), piece)])
    at_risk, event = hazard.model.out_of_fold(
        with_columns(sample, columns, hazard.index).rows, fold
    ).T
    return hazard.draws * event / at_risk


def _repeated(sample: Sample, row: Array) -> Sample:
    """The features and arms of the rows at these positions."""
    rows = replace(sample.rows, frames=None).take(row)
    return replace(
        sample,
        codes=rows.codes,
        values=rows.values,
        arm=sample.arm[row],
        outcome=sample.outcome[row],
        columns={},
    )
