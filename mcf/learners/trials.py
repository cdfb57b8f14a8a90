"""Spends time only where it pays: corrections are tried on a subsample before cross-fitting."""

from itertools import product

import numpy as np

from mcf.data import Array, Partition, Sample
from mcf.learners.corrections import Correction
from mcf.learners.folds import Fold, FoldLearner, Trial, cross_fit_all
from mcf.learners.learner import Context, Learnt, Lesson

FEWEST_ROWS = 100  # with fewer, nothing beyond the first member can be learnt


def learn_corrections(
    corrections: list[Correction], lessons: list[Lesson], context: Context
) -> list[list[Learnt | None]]:
    """By correction and then by lesson: what it learnt, or None where it dropped out."""
    learnt: list[list[Learnt | None]] = [[None for _ in lessons] for _ in corrections]
    if not corrections or len(context.sample) < FEWEST_ROWS:
        return learnt
    tasks = list(product(range(len(lessons)), corrections))
    shared = context.sample, context.partition, lessons, context.config.gen_seed
    tried = iter(context.pool.map(_try, tasks, *shared, label="Trying learners"))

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
    }
    while changes:
        z = _z_scores(np.column_stack(list(changes.values())), held_out)
        margin = z - [trials[c].least_z for c in changes]
        if margin.min() >= 0:
            break
        del changes[list(changes)[margin.argmin()]]
    return {c: trials[c].learner for c in changes}


def _z_scores(changes: Array, held_out: Fold) -> Array:
    """Those of the slopes in a regression of the first member's residual on the changes."""
    root = np.sqrt(held_out.moments.weight)
    centred = changes - np.average(changes, axis=0, weights=held_out.moments.weight)
    columns = centred * root[:, None]
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns / np.where(lengths > 0, lengths, 1)
    residual = root * held_out.residual
    inverse = np.linalg.inv(columns.T @ columns + 1e-6 * np.eye(len(lengths)))
    slopes = inverse @ (columns.T @ residual)
    noise = np.mean((residual - columns @ slopes) ** 2)
    return slopes / np.sqrt(noise * inverse.diagonal() + 1e-300)
