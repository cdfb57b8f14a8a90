"""Gives each row predictions from models that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcf.centering.arms import centred_arms
from mcf.centering.outcome import OutcomeModel, Prognosis
from mcf.centering.own_learners import OwnLearner
from mcf.centering.propensity import PropensityModel, proper
from mcf.config import Config
from mcf.data.grid import Array
from mcf.data.sample import Rows, Sample, Stream, generator, mean_of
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
    propensity_models: list[PropensityModel | OwnLearner | None]  # none for known propensities
    outcome_models: list[list[OutcomeModel | OwnLearner | None]]  # by outcome

    def propensity(self, rows: Rows) -> Array | None:
        if not self.propensity_models:
            known = rows.known_propensity
            return None if known is None else proper(known, self.shares)
        if not _can_predict(self.propensity_models, rows):
            return None
        found = [_propensity(model, rows, self.shares) for model in self.propensity_models]
        return mean_of(found)

    def prognosis(self, rows: Rows, outcome: int) -> Prognosis | None:
        models = self.outcome_models[outcome]
        if not _can_predict(models, rows):
            return None
        by_model = zip(
            *(_prognosis(model, rows, len(self.shares)) for model in models), strict=True
        )
        return Prognosis(*map(mean_of, by_model))

    def level_variance(self, rows: Rows, outcome: int) -> Array | None:
        """The additive models' posterior variance, and the folds' disagreement on top."""
        models = [
            model for model in self.outcome_models[outcome] if isinstance(model, OutcomeModel)
        ]
        if not rows.complete or not models:
            return None
        posterior = [
            model.scale**2 * model.additive.uncertainty(rows.codes)[:, 0, 0] for model in models
        ]
        return np.mean(posterior, axis=0) + 2 * np.var(
            [model.predict(rows.codes).level for model in models], axis=0
        )


def centre(sample: Sample, fold: Array, config: Config, pool: Pool) -> tuple[Centering, Nuisances]:
    """Fit a model without each fold, and predict the fold. Rows in fold -1 only train."""
    folds = range(fold.max() + 1)
    propensity_models: list[PropensityModel | OwnLearner | None] = []
    propensity = np.empty((len(sample), sample.arms))
    if sample.known_propensity is not None:
        propensity = proper(sample.known_propensity, sample.shares)
    else:
        fitted = pool.map(_fit_propensity, folds, sample, fold, config, label="Propensities")
        for k, (model, predicted) in enumerate(fitted):
            propensity_models.append(model)
            propensity[_served(fold, k)] = predicted

    outcomes = sample.outcome.shape[1]
    jobs = [(j, k) for j in range(outcomes) for k in folds]
    centred = pool.map(_fit_outcome, jobs, sample, fold, propensity, config, label="Centering")
    outcome_models: list[list[OutcomeModel | OwnLearner | None]] = [[] for _ in range(outcomes)]
    mean, scores = np.zeros(sample.outcome.shape), np.zeros((*sample.outcome.shape, sample.arms))
    for (j, k), (outcome_model, prognosis) in zip(jobs, centred, strict=True):
        outcome_models[j].append(outcome_model)
        mean[fold == k, j] = prognosis.mean(propensity[fold == k])
        scores[fold == k, j] = np.column_stack([prognosis.level, prognosis.effects])
    used = fold >= 0
    centering = Centering(sample.shares, propensity_models, outcome_models)
    return centering, Nuisances(propensity[used], mean[used], scores[used])


def _can_predict(models: Sequence[object], rows: Rows) -> bool:
    lacks_frames = isinstance(models[0], OwnLearner) and rows.frames is None
    return rows.complete and models[0] is not None and not lacks_frames


def _served(fold: Array, k: int) -> Array:
    """Rows that only train need a propensity too, to fit the outcome's effect terms."""
    return (fold == k) | (fold < 0)


def _fit_propensity(
    k: int, sample: Sample, fold: Array, config: Config
) -> tuple[PropensityModel | OwnLearner, Array]:
    train = sample.take(fold != k)
    model: PropensityModel | OwnLearner
    if config.lc_propensity_estimator is None:
        model = PropensityModel.fit(train)
    else:
        rng = generator(config.gen_seed, Stream.LEARNERS, 0, k)
        model = OwnLearner.fit(config.lc_propensity_estimator, train, train.arm, rng)
    return model, _propensity(model, sample.take(_served(fold, k)).rows, sample.shares)


def _fit_outcome(
    job: tuple[int, int], sample: Sample, fold: Array, propensity: Array, config: Config
) -> tuple[OutcomeModel | OwnLearner, Prognosis]:
    j, k = job
    train, rng = sample.take(fold != k), generator(config.gen_seed, Stream.LEARNERS, 1, k)
    model: OutcomeModel | OwnLearner
    if config.lc_estimator is None:
        treated = centred_arms(train.indicators, propensity[fold != k])
        model = OutcomeModel.fit(train, train.outcome[:, j], treated, rng)
    else:
        model = OwnLearner.fit(config.lc_estimator, train, train.outcome[:, j], rng)
    return model, _prognosis(model, sample.take(fold == k).rows, sample.arms)


def _propensity(model: PropensityModel | OwnLearner | None, rows: Rows, shares: Array) -> Array:
    if isinstance(model, PropensityModel):
        return proper(model.predict(rows.codes), shares)
    assert model is not None
    return proper(model.probabilities(rows, len(shares)), shares)


def _prognosis(model: OutcomeModel | OwnLearner | None, rows: Rows, arms: int) -> Prognosis:
    if isinstance(model, OutcomeModel):
        return model.predict(rows.codes)
    assert model is not None
    return Prognosis(
        model.mean(rows), np.zeros(arms - 1), np.zeros((rows.codes.shape[1], arms - 1))
    )
