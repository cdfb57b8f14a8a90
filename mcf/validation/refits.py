"""Predictions for each fold from a model that was retrained without it, centering included."""

from dataclasses import dataclass, replace

import numpy as np

from mcf.config import Config
from mcf.data import Array, Sample, Stream, generator
from mcf.data.schema import LEAST_ROWS
from mcf.estimator import Study, fit, standard_errors
from mcf.parallel import Pool, open_pool, single_blas_thread
from mcf.problems import check_count
from mcf.validation.priorities import faint_trend, priorities

AMPLE_ROWS = 15_000  # with more, three centering folds rank as well as five in half the time
REFIT_TREES = 80  # more do not rank better


@dataclass(frozen=True)
class Split:
    """Which rows train for which. Every fold from `first` on is predicted."""

    fold: Array
    first: int
    sequential: bool  # whether a fold's model sees the earlier folds only, or all others

    @property
    def tested(self) -> range:
        return range(self.first, self.fold.max() + 1)

    def trains(self, k: int) -> Array:
        return self.fold < k if self.sequential else (self.fold != k) | (self.fold.max() == 0)


def split_into_folds(study: Study, folds: int, sequential: bool) -> Split:
    check_count("folds", folds, 2)
    sample = study.scores.sample
    if folds > (fewest := sample.units_by_arm().min()) // 2:
        raise _too_few(sample, f"its smallest arm has {fewest}, and each of {folds} folds needs 2")
    fold = sample.folds(folds, generator(study.config.gen_seed, Stream.VALIDATION))
    return Split(fold, int(sequential), sequential)


def split_once(study: Study, share: float) -> Split:
    sample = study.scores.sample
    tested = sample.draw_share(share, generator(study.config.gen_seed, Stream.VALIDATION))
    if not tested.any():
        raise _too_few(sample, "none would be held out")
    return Split(tested.astype(int), 1, True)


@dataclass(frozen=True)
class Refits:
    """Each tested row's out-of-sample effects and priorities, (rows, arms); zero for the rest."""

    split: Split
    effects: Array
    priorities: Array
    se: Array | None = None  # of the effects against the control, if asked for


def folded_refits(
    study: Study, folds: int, outcome: int, sequential: bool, intervals: bool = False
) -> Refits:
    key = ("refits", folds, outcome, sequential, intervals)
    if key not in study.memo:
        split = split_into_folds(study, folds, sequential)
        study.memo[key] = refit(study, split, outcome, intervals)
    return study.memo[key]


def out_of_bag(study: Study, outcome: int) -> Refits:
    """The trained model's own predictions, as a single fold."""
    sample, effects = study.scores.sample, study.fit.out_of_bag(outcome)
    fold = sample.folds(study.config.lc_cs_cv_k, generator(study.config.gen_seed, Stream.FOLDS))
    trend = np.empty_like(effects.estimate)
    with single_blas_thread():
        for test in fold == np.arange(fold.max() + 1)[:, None]:
            trend[test] = faint_trend(study.fit, outcome, ~test, sample.codes[:, test])
    return Refits(Split(0 * fold, 0, False), effects.estimate, priorities(effects, trend))


def refit(study: Study, split: Split, outcome: int, intervals: bool = False) -> Refits:
    study.require_learners("This method")
    sample = study.scores.sample
    sample = replace(sample, outcome=sample.outcome[:, [outcome]])
    # The largest first, so that workers finish together.
    jobs = [(k, _settings(study.config, sample, split, k)) for k in reversed(split.tested)]
    with open_pool(study.config) as pool:
        found = pool.map(_predict_fold, jobs, sample, split, intervals, label="Refits")
    predicted = np.zeros((2 + intervals, len(sample), sample.arms))
    for (k, _), predictions in zip(jobs, found, strict=True):
        predicted[:, split.fold == k] = predictions
    return Refits(split, *predicted)


def _settings(config: Config, sample: Sample, split: Split, k: int) -> Config:
    """The model's own, with fewer centering folds if an arm is too small, or rows are ample."""
    train, test = sample.take(split.trains(k)), sample.take(split.fold == k)
    fewest = min(train.units_by_arm())
    if len(train) >= LEAST_ROWS and min(test.units_by_arm()) >= 2:
        most = min(config.lc_cs_cv_k, 3) if len(train) > AMPLE_ROWS else config.lc_cs_cv_k
        for folds in range(most, 1, -1):
            settings = replace(config, lc_cs_cv_k=folds, cf_boot=min(config.cf_boot, REFIT_TREES))
            if settings.least_units <= fewest:
                return settings
    sizes = f"{len(train)} rows, with {fewest} in the smallest arm, and be tested on {len(test)}"
    raise _too_few(sample, f"one model would train on {sizes}")


def _too_few(sample: Sample, detail: str) -> ValueError:
    return ValueError(
        f"The sample has too few {sample.unit} for this split: {detail}. Use fewer folds, or "
        "holdout(share=0.5), or oob(), which needs no split."
    )


def _predict_fold(job: tuple[int, Config], sample: Sample, split: Split, intervals: bool) -> list:
    k, config = job
    model = fit(sample.take(split.trains(k)), config, Pool(), intervals)
    rows, every = sample.take(split.fold == k).rows, np.ones(len(model.training.gap), bool)
    effects = model.predict(rows, 0)
    se = [standard_errors(model.covariance(rows, effects.gap, False, 0))] if intervals else []
    return [effects.estimate, priorities(effects, faint_trend(model, 0, every, rows.codes)), *se]
