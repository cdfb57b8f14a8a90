"""Predictions for each fold from a model that was retrained without it, centering included."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mcf.data import Array, Rows, Sample, Stream, generator
from mcf.data.identity import NEW
from mcf.data.schema import LEAST_ROWS
from mcf.effects.predictions import Predictions
from mcf.estimator import Effects, Fit, Recipe, Study, fit, standard_errors
from mcf.parallel import Pool, open_pool, single_blas_thread
from mcf.problems import NotApplicable, check_count
from mcf.validation.priorities import faint_trend, priorities

AMPLE_ROWS = 15_000  # with more, fewer centering folds rank as well, in half the time
FOLDS_OF_AMPLE_ROWS = 3
REFIT_TREES = 80  # more do not rank better
WITHIN_A_TASK = {"gen_backend": "threads", "gen_mp_parallel": 1, "gen_progress": False}


@dataclass(frozen=True, kw_only=True)
class Folds:
    """Which rows train for which. Every fold from `first` on is predicted."""

    fold: Array  # (rows,)
    first: int
    sequential: bool  # whether a fold's model sees the earlier folds only, or all others
    trained_elsewhere: int = 0  # how many rows trained the model, where these were held out

    @property
    def tested(self) -> range:
        return range(self.first, self.fold.max() + 1)

    def trains(self, k: int) -> Array:
        """Whether each row trains the model that predicts fold `k`."""
        if self.sequential:
            return self.fold < k
        if self.fold.max() == 0:  # out of bag, where all rows rank each other
            return np.ones(len(self.fold), bool)
        return self.fold != k


def split_into_folds(study: Study, count: int, sequential: bool) -> Folds:
    check_count("folds", count, 2)
    sample = study.scores.sample
    fewest = sample.units_by_arm().min()
    if count > fewest // 2:
        raise _too_few(sample, f"its smallest arm has {fewest}, and each of {count} folds needs 2")
    fold = sample.folds(count, generator(study.config.gen_seed, Stream.VALIDATION))
    return Folds(fold=fold, first=1 if sequential else 0, sequential=sequential)


def split_once(study: Study, share: float) -> Folds:
    """A random `share` of the rows is tested, and the rest train."""
    sample = study.scores.sample
    tested = sample.draw_share(share, generator(study.config.gen_seed, Stream.VALIDATION))
    if not tested.any():
        raise _too_few(sample, "none would be held out")
    return Folds(fold=tested.astype(int), first=1, sequential=True)


@dataclass(frozen=True, kw_only=True)
class Refits:
    """Each tested row's out-of-sample effects and priorities, (rows, arms); zero for the rest."""

    split: Folds
    effects: Array
    priorities: Array
    se: Array | None = None  # of the effects against the control, if asked for


def folded_refits(
    study: Study,
    folds: int,
    outcome: int,
    sequential: bool,
    intervals: bool = False,
    options: list[Any] | None = None,
) -> Refits:
    """Refits on so many folds. The study remembers them for the next method that asks.

    With `options` other than the arms, such as doses, the columns are those options' effects.
    """
    finer = None if options in (None, study.arms.labels) else options
    key = ("refits", folds, outcome, sequential, intervals, tuple(finer or ()))
    if key not in study.memo:
        if study.is_held_out:
            study.memo[key] = _held_out(study, outcome, intervals, finer)
        else:
            split = split_into_folds(study, folds, sequential)
            study.memo[key] = refit(study, split, outcome, intervals, finer)
    return study.memo[key]


def _held_out(study: Study, outcome: int, intervals: bool, options: list[Any] | None) -> Refits:
    """Held-out rows need no refit. They are one fold, which the trained model itself ranks."""
    sample = study.scores.sample
    if options is None:
        effects = study.fit.predict(sample.rows, outcome, intervals)
        predicted = _of_arms(effects, study.design.direction(study.scores) * effects.estimate)
    else:
        predicted = _of_options(study.fit, study.recipe, sample.rows, outcome, intervals, options)
    split = Folds(
        fold=np.ones(len(sample), int),
        first=1,
        sequential=True,
        trained_elsewhere=len(study.trained.position),
    )
    return Refits(split=split, **predicted._asdict())


def out_of_bag(study: Study, outcome: int) -> Refits:
    """The trained model's own predictions, as a single fold."""
    scores = study.scores
    effects = study.out_of_bag(outcome)
    trend = np.empty_like(effects.estimate)
    with single_blas_thread():
        for k in study.partition.folds:
            test = study.partition.fold == k
            codes = scores.sample.codes[:, test]
            trend[test] = faint_trend(study.fit, outcome, ~test, codes)
    split = Folds(fold=np.zeros(len(trend), int), first=0, sequential=False)
    ranked = study.design.direction(scores) * priorities(effects, trend)
    return Refits(split=split, effects=effects.estimate, priorities=ranked)


def refit(
    study: Study,
    split: Folds,
    outcome: int,
    intervals: bool = False,
    options: list[Any] | None = None,
) -> Refits:
    """Train the study's design with its learners again, once for each tested fold."""
    study.require_learners("This method")
    sample = study.scores.sample
    sample = replace(sample, outcome=sample.outcome[:, [outcome]])
    recipe = study.recipe.of_outcome(outcome)
    # The largest first, so that workers finish together.
    tasks = [(k, _lighter(recipe, sample, split, k)) for k in reversed(split.tested)]
    with open_pool(study.config) as pool:
        by_fold = pool.map(_predict_fold, tasks, sample, split, intervals, options, label="Refits")

    effects, ranked, se = np.zeros((3, len(sample), len(options or study.arms.labels)))
    for (k, _), predicted in zip(tasks, by_fold, strict=True):
        effects[split.fold == k] = predicted.effects
        ranked[split.fold == k] = predicted.priorities
        if intervals:
            se[split.fold == k] = predicted.se
    ranked *= study.design.direction(study.scores)
    return Refits(split=split, effects=effects, priorities=ranked, se=se if intervals else None)


def _lighter(recipe: Recipe, sample: Sample, split: Folds, k: int) -> Recipe:
    """With fewer trees; and with fewer centering folds if an arm is small, or rows are ample."""
    train = sample.take(split.trains(k))
    test = sample.take(split.fold == k)
    fewest = min(train.units_by_arm())
    if len(train) >= LEAST_ROWS and min(test.units_by_arm()) >= 2:
        most = recipe.config.lc_cs_cv_k
        if len(train) > AMPLE_ROWS:
            most = min(most, FOLDS_OF_AMPLE_ROWS)
        trees = min(recipe.config.cf_boot, REFIT_TREES)
        for folds in range(most, 1, -1):
            lighter = recipe.with_keywords(lc_cs_cv_k=folds, cf_boot=trees)
            if lighter.config.least_units <= fewest:
                return lighter
    sizes = f"{len(train)} rows, with {fewest} in the smallest arm, and be tested on {len(test)}"
    raise _too_few(sample, f"one model would train on {sizes}")


def _too_few(sample: Sample, detail: str) -> NotApplicable:
    return NotApplicable(
        f"The sample has too few {sample.unit} for this split: {detail}. Use fewer folds, or "
        "holdout(share=0.5), or oob(), which needs no split."
    )


class _FoldPrediction(NamedTuple):
    effects: Array
    priorities: Array
    se: Array | None


def _predict_fold(
    task: tuple[int, Recipe],
    sample: Sample,
    split: Folds,
    intervals: bool,
    options: list[Any] | None,
) -> _FoldPrediction:
    k, recipe = task
    fitted = fit(sample.take(split.trains(k)), recipe, Pool(), intervals)
    rows = sample.take(split.fold == k).rows
    if options is not None:
        alone = recipe.finished(fitted).with_keywords(**WITHIN_A_TASK)
        return _of_options(fitted, alone, rows, 0, intervals, options)
    effects = fitted.predict(rows, 0, intervals)
    trend = faint_trend(fitted, 0, np.ones(len(fitted.training.scores.sample), bool), rows.codes)
    return _of_arms(effects, priorities(effects, trend))


def _of_arms(effects: Effects, ranked: Array) -> _FoldPrediction:
    se = None if effects.covariance is None else standard_errors(effects.covariance)
    return _FoldPrediction(effects=effects.estimate, priorities=ranked, se=se)


def _of_options(
    fitted: Fit, recipe: Recipe, rows: Rows, outcome: int, intervals: bool, options: list[Any]
) -> _FoldPrediction:
    design = recipe.design
    predictions = Predictions(fitted, recipe, np.full(len(rows), NEW), lambda: rows)
    se = np.sqrt(design.option_variances(options, outcome, predictions)) if intervals else None
    effects = design.option_effects(options, outcome, predictions)
    return _FoldPrediction(effects=effects, priorities=effects, se=se)
