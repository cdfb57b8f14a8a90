"""Spends time only where it pays: corrections are tried on a subsample before cross-fitting."""

from itertools import product

import numpy as np

from mcf.data import Array, Partition, Sample
from mcf.learners.clusters import variance_ratio
from mcf.learners.corrections import Correction
from mcf.learners.folds import Fold, FoldLearner, Trial, cross_fit_all
from mcf.learners.learner import Context, Learnt, Lesson

FEWEST_TO_CORRECT = 100  # with fewer rows, nothing beyond the first member can be learnt
LEAST_SLOPE = 0.12  # set by simulation


def learn_corrections(
    corrections: list[Correction], lessons: list[Lesson], context: Context
) -> list[list[Learnt | None]]:
    """By correction and then by lesson: what it learnt, or None where it dropped out."""
    learnt: list[list[Learnt | None]] = [[None for _ in lessons] for _ in corrections]
    if not corrections or len(context.sample) < FEWEST_TO_CORRECT:
        return learnt
    tasks = list(product(range(len(lessons)), corrections))
    shared = context.sample, context.partition, lessons, context.config.gen_seed
    rows = len(context.sample)
    tried = iter(context.pool.map(_try, tasks, *shared, label="Trying learners", rows=rows))

    places = []
    jobs = []
    for position, lesson in enumerate(lessons):
        trials = {c: trial for c in range(len(corrections)) if (trial := next(tried)) is not None}
        fold = Fold.of(0, context.partition.fold, context.sample, lesson, context.config.gen_seed)
        for c, learner in _survivors(trials, fold.held_out).items():
            places.append((c, position))
            jobs.append((position, learner))
    for (c, position), each in zip(places, cross_fit_all(jobs, lessons, context), strict=True):
        learnt[c][position] = each
    return learnt


def _try(
    task: tuple[int, Correction],
    sample: Sample,
    partition: Partition,
    lessons: list[Lesson],
    seed: int,
) -> Trial | None:
    """A trial without the first fold."""
    position, correction = task
    fold = Fold.of(0, partition.fold, sample, lessons[position], seed)
    if not len(sample.grid) or not np.ptp(fold.moments.y):
        return None
    return correction.trial(fold)


def _survivors(trials: dict[int, Trial], held_out: Fold) -> dict[int, FoldLearner]:
    """Drop the weakest trial, until each that is left clearly adds to the others."""
    rows = held_out.sample.rows
    changes = {
        c: held_out.moments.fitted(trial.model.predict(rows, held_out.own_guess))
        for c, trial in trials.items()
        if trial.model is not None
    }
    dropped = set()
    while changes:
        slopes, errors = _regress(np.column_stack(list(changes.values())), held_out)
        least_z = np.array([trials[c].least_z for c in changes])
        # A slope that is surely positive but small would not repay the cross-fitting.
        needed = np.where(least_z < 0, least_z, np.maximum(least_z, LEAST_SLOPE / errors))
        margin = slopes / errors - needed
        if margin.min() >= 0:
            break
        weakest = list(changes)[margin.argmin()]
        dropped.add(weakest)
        del changes[weakest]
    return {c: trial.learner for c, trial in trials.items() if c not in dropped}


def _regress(changes: Array, held_out: Fold) -> tuple[Array, Array]:
    """The slopes of the first member's residual on the changes, and their standard errors."""
    root = np.sqrt(held_out.moments.weight)
    columns = held_out.moments.beyond_constant(changes) * root[:, None]
    lengths = np.linalg.norm(columns, axis=0)
    lengths[lengths == 0] = 1
    columns = columns / lengths
    residual = root * held_out.moments.beyond_constant(held_out.residual)
    inverse = np.linalg.inv(columns.T @ columns + 1e-6 * np.eye(len(lengths)))
    slopes = inverse @ (columns.T @ residual)
    left = residual - columns @ slopes
    design_effect = variance_ratio(columns.T * left, held_out.sample.cluster)
    variances = np.mean(left**2) * inverse.diagonal() * design_effect
    return slopes / lengths, np.sqrt(variances + 1e-300) / lengths
