"""Gives each row predictions from models that never saw it."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from mcf.centering.outcome import OutcomeModel, Prognosis
from mcf.centering.own_learners import OwnLearner
from mcf.centering.propensity import PropensityModel, proper
from mcf.config import Config
from mcf.data import Array, Rows, Sample, Stream, generator, mean_of
from mcf.parallel import Pool


@dataclass(frozen=True)
class Nuisances:
    """Out-of-sample predictions for some rows."""

    propensity: Array  # (rows, arms)
    mean: Array  # (rows, outcomes)
    prognosis: Array  # (rows, outcomes, arms): the outcome's level, then first guesses of effects


@dataclass(frozen=True)
class Centering:
    """The models of every fold. New rows get their average; `None` where they cannot."""

    shares: Array
    propensity_models: list[Any]  # `PropensityModel` or `OwnLearner`; none for known propensities
    outcome_models: list[list[Any]]  # by outcome: `OutcomeModel` or `OwnLearner`

    def propensity(self, rows: Rows) -> Array | None:
        models, shares = self.propensity_models, self.shares
        if not models:
            return None if rows.known_propensity is None else proper(rows.known_propensity, shares)
        if not _can_predict(models[0], rows):
            return None
        return mean_of([proper(model.propensity(rows, len(shares)), shares) for model in models])

    def prognosis(self, rows: Rows, outcome: int) -> Prognosis | None:
        models = self.outcome_models[outcome]
        if not _can_predict(models[0], rows):
            return None
        found = [model.prognosis(rows, len(self.shares)) for model in models]
        return Prognosis(*map(mean_of, zip(*found, strict=True)))

    def mean(self, rows: Rows, outcome: int) -> Array | None:
        prognosis, propensity = self.prognosis(rows, outcome), self.propensity(rows)
        return None if prognosis is None or propensity is None else prognosis.mean(propensity)

    def level_variance(self, rows: Rows, outcome: int) -> Array | None:
        """The additive models' posterior variance, and the folds' disagreement on top."""
        models = self.outcome_models[outcome]
        if not rows.complete or not isinstance(models[0], OutcomeModel):
            return None
        levels = [model.prognosis(rows, len(self.shares)).level for model in models]
        return mean_of([model.level_variance(rows) for model in models]) + 2 * np.var(levels, 0)


def centre(sample: Sample, fold: Array, config: Config, pool: Pool) -> tuple[Centering, Nuisances]:
    """Fit a model without each fold, and predict the fold. Rows in fold -1 only train."""
    folds, propensity_models = range(fold.max() + 1), []
    if sample.known_propensity is not None:
        propensity = proper(sample.known_propensity, sample.shares)
    else:
        propensity = np.empty((len(sample), sample.arms))
        fitted = pool.map(_fit_propensity, folds, sample, fold, config, label="Propensities")
        for k, (model, predicted) in enumerate(fitted):
            propensity_models.append(model)
            propensity[_served(fold, k)] = predicted

    outcome_models: list[list] = [[] for _ in sample.outcome.T]
    jobs = list(product(range(len(outcome_models)), folds))
    centred = pool.map(_fit_outcome, jobs, sample, fold, propensity, config, label="Centering")
    mean, guesses = np.zeros(sample.outcome.shape), np.zeros((*sample.outcome.shape, sample.arms))
    for (j, k), (model, prognosis) in zip(jobs, centred, strict=True):
        outcome_models[j].append(model)
        mean[fold == k, j] = prognosis.mean(propensity[fold == k])
        guesses[fold == k, j] = np.column_stack([prognosis.level, prognosis.effects])
    used = fold >= 0
    centering = Centering(sample.shares, propensity_models, outcome_models)
    return centering, Nuisances(propensity[used], mean[used], guesses[used])


def _can_predict(model: Any, rows: Rows) -> bool:
    """A saved file holds `None` in place of a caller's learner."""
    lacks_frames = isinstance(model, OwnLearner) and rows.frames is None
    return rows.complete and model is not None and not lacks_frames


def _served(fold: Array, k: int) -> Array:
    """Rows that only train need a propensity too, to fit the outcome's effect terms."""
    return (fold == k) | (fold < 0)


def _fit_propensity(k: int, sample: Sample, fold: Array, config: Config) -> tuple[Any, Array]:
    train, rng = sample.take(fold != k), generator(config.gen_seed, Stream.LEARNERS, 0, k)
    if config.lc_propensity_estimator is None:
        model: Any = PropensityModel.fit(train)
    else:
        model = OwnLearner.fit(config.lc_propensity_estimator, train, train.arm, rng)
    predicted = model.propensity(sample.take(_served(fold, k)).rows, sample.arms)
    return model, proper(predicted, sample.shares)


def _fit_outcome(
    job: tuple[int, int], sample: Sample, fold: Array, propensity: Array, config: Config
) -> tuple[Any, Prognosis]:
    j, k = job
    train, rng = sample.take(fold != k), generator(config.gen_seed, Stream.LEARNERS, 1, k)
    if config.lc_estimator is None:
        treated = train.centred_arms(propensity[fold != k])
        model: Any = OutcomeModel.fit(train, train.outcome[:, j], treated, rng)
    else:
        model = OwnLearner.fit(config.lc_estimator, train, train.outcome[:, j], rng)
    return model, model.prognosis(sample.take(fold == k).rows, sample.arms)
