"""The whole estimator, from a sample to a model that predicts. All retraining calls `fit`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcf.centering import Centering, Nuisances, centre, support_floors
from mcf.centering.arms import centred_arms
from mcf.config import Config
from mcf.data.grid import Array
from mcf.data.sample import Rows, Sample, Stream, generator, standardise
from mcf.estimator.effect_model import EffectModel
from mcf.estimator.moments import Centred
from mcf.estimator.scores import Scores, Target
from mcf.estimator.selection import select_features
from mcf.estimator.weighting import average_over_adjusters, precision
from mcf.parallel import Pool


class Effects(NamedTuple):
    """One outcome's effects against the control, whose own entries are zero."""

    estimate: Array  # (rows, arms)
    unpooled: Array  # (rows, arms)
    covariance: Array | None = None  # (rows, arms, arms)

    @property
    def se(self) -> Array:
        assert self.covariance is not None
        return np.sqrt(self.covariance.diagonal(axis1=1, axis2=2))


@dataclass(frozen=True)
class Training:
    """What a fit knows of its own rows."""

    used: Array  # which rows of the sample were left for estimating effects
    scores: Scores
    unpooled: Array  # (rows, outcomes, arms)


@dataclass(frozen=True)
class Fit:
    centering: Centering
    floors: Array  # (arms,) of common support
    features: Array  # those that the effect models use
    models: list[EffectModel]  # by outcome
    constant: Array  # (outcomes, arms) added to the models' variation
    shift: Array  # (outcomes, arms) makes individual effects average to the ATE
    average_covariance: Array  # (outcomes, arms, arms) the ATE's
    limits: Array  # (outcomes, 2) a binary outcome's values, else infinite
    pass_through: Array  # (outcomes,) with an instrument: a first guess of the local effect
    training: Training | None

    def predict(self, rows: Rows, outcome: int, single_fold: Array | None = None) -> Effects:
        found = self.models[outcome].predict(self._effect_codes(rows, outcome), single_fold)
        estimate = _with_control(found.effects) + self.constant[outcome] + self.shift[outcome]
        covariance = None
        if found.covariance is not None:
            covariance = _with_control(_with_control(found.covariance), axis=1)
            covariance += self.average_covariance[outcome]
        return Effects(self._bounded(estimate, outcome), _with_control(found.unpooled), covariance)

    def leaves(self, rows: Rows, outcome: int, trees: int) -> Array:
        """(trees, rows): each row's leaf in as many plain trees of each half, half by half."""
        return self.models[outcome].forests.leaves(self._effect_codes(rows, outcome), trees)

    def _effect_codes(self, rows: Rows, outcome: int) -> Array:
        codes, index = rows.codes[self.features], self.models[outcome].level_index
        prognosis = index and self.centering.prognosis(rows, outcome)
        return index.append(codes, prognosis.level[:, None]) if index and prognosis else codes

    def out_of_bag(self, outcome: int) -> Effects:
        assert self.training is not None
        effects = self.training.scores.effects
        estimate = (
            effects[:, outcome] - self.pass_through[outcome] * effects[:, -1] + self.shift[outcome]
        )
        return Effects(self._bounded(estimate, outcome), self.training.unpooled[:, outcome])

    def _bounded(self, effects: Array, outcome: int) -> Array:
        """No two arms of a binary outcome can be further apart than its values."""
        room = np.inf if self.pass_through[outcome] else np.ptp(self.limits[outcome])
        return effects / np.maximum(np.ptp(effects, axis=1, keepdims=True) / room, 1)


def fit(sample: Sample, config: Config, pool: Pool, intervals: bool = True) -> Fit:
    used, features = np.ones(len(sample), bool), np.arange(sample.modifiers)
    aside = generator(config.gen_seed, Stream.SET_ASIDE)
    if config.fs_yes:
        used = ~sample.draw_share(config.fs_share, aside)
        features = select_features(sample.take(~used), config, pool)
        sample = sample.take(used)

    held = (
        np.zeros(len(sample), bool)
        if config.lc_cs_cv
        else sample.draw_share(config.lc_cs_share, aside)
    )
    fold = sample.take(~held).folds(config.lc_cs_cv_k, generator(config.gen_seed, Stream.FOLDS))
    centering, nuisances = centre(
        sample, fold if config.lc_cs_cv else -held.astype(int), config, pool
    )
    used[used], sample = ~held, sample.take(~held)

    pass_through = _pass_through(sample, nuisances, config)
    models, constant, effects, unpooled = _fit_effects(
        sample, nuisances, pass_through, features, fold, config, pool, intervals
    )
    floors = support_floors(sample, nuisances.propensity, config)
    support = nuisances.propensity >= floors
    scores = Scores(sample, nuisances.propensity, support, nuisances.mean, effects)
    shift, covariance = _anchor(scores, pass_through)
    training = Training(used, scores, unpooled)
    limits = _limits(sample.outcome)
    return Fit(
        centering,
        floors,
        features,
        models,
        constant,
        shift,
        covariance,
        limits,
        pass_through,
        training,
    )


def _fit_effects(
    sample: Sample,
    nuisances: Nuisances,
    pass_through: Array,
    features: Array,
    fold: Array,
    config: Config,
    pool: Pool,
    intervals: bool,
) -> tuple[list[EffectModel], Array, Array, Array]:
    """Each outcome's model and constant, and its rows' effects: blended, and unpooled."""
    adjusts = sample.modifiers < len(sample.grid)
    narrow, weight, propensity = sample.with_features(features), sample.weight, nuisances.propensity
    if adjusts:
        ratio, propensity = average_over_adjusters(narrow, propensity)
        weight = weight * ratio
    treated = centred_arms(sample.indicators, propensity)
    # The level is a feature only if it can be had for any row that has the effects' features.
    use_level = config.lc_yes and not (adjusts or config.fs_yes) and config.lc_estimator is None

    means = (
        nuisances.mean if config.lc_yes else [standardise(y, weight)[0] for y in sample.outcome.T]
    )
    outcomes = sample.outcome - means
    outcomes -= pass_through * outcomes[:, -1:]
    models, constants = [], np.zeros((len(pass_through), sample.arms))
    effects, unpooled = np.zeros((2, len(sample), len(pass_through), sample.arms))
    for j, outcome in enumerate(outcomes.T):
        prognosis = nuisances.prognosis[:, j] - pass_through[j] * nuisances.prognosis[:, -1]
        noise = outcome - (treated * prognosis[:, 1:]).sum(axis=1)
        efficient = weight * precision(narrow, noise)
        centred = Centred(outcome, treated, efficient / efficient.mean())
        model, variation = EffectModel.fit(
            narrow, centred, prognosis, fold, config, pool, use_level=use_level, intervals=intervals
        )
        models.append(model)
        constants[j, 1:] = centred.constant_effect(
            outcome - (treated * variation.effects).sum(axis=1)
        )
        effects[:, j] = _with_control(variation.effects) + constants[j]
        unpooled[:, j] = _with_control(variation.unpooled)
    return models, constants, effects + pass_through[:, None] * effects[:, -1:], unpooled


def _pass_through(sample: Sample, nuisances: Nuisances, config: Config) -> Array:
    """With an instrument, the arms are its values and the last outcome is the treatment.

    The effect models then learn outcome - pass_through × treatment, which is flat unless local
    effects vary, however much compliance does.
    """
    guess = np.zeros(sample.outcome.shape[1])
    if config.var_iv_name is not None:
        instrument = centred_arms(sample.indicators, nuisances.propensity)[:, 0]
        moments = (sample.weight * instrument) @ (sample.outcome - nuisances.mean)
        guess[:-1] = moments[:-1] / moments[-1]
    return guess


def _anchor(scores: Scores, pass_through: Array) -> tuple[Array, Array]:
    """The mean residual score of each arm's supported rows, and its covariance between arms."""
    sample, outcomes = scores.sample, len(pass_through)
    shift = np.zeros((outcomes, sample.arms))
    covariance = np.zeros((outcomes, sample.arms, sample.arms))
    for j in range(outcomes):
        residual = scores.residual(j) - pass_through[j] * scores.residual(-1)
        influence = np.zeros((sample.arms, sample.cluster[-1] + 1))
        for k in range(1, sample.arms):
            weight = sample.weight * scores.supported(Target(j, k))
            weight = weight / (weight.sum() or 1)
            correction = scores.representer(Target(j, k)) * residual
            shift[j, k] = weight @ correction
            influence[k] = np.bincount(sample.cluster, weight * (correction - shift[j, k]))
        covariance[j] = influence @ influence.T
    return shift, covariance


def _limits(outcomes: Array) -> Array:
    low, high = outcomes.min(axis=0), outcomes.max(axis=0)
    binary = ((outcomes == low) | (outcomes == high)).all(axis=0) & (low < high)
    return np.column_stack([np.where(binary, low, -np.inf), np.where(binary, high, np.inf)])


def _with_control(values: Array, axis: int = -1) -> Array:
    return np.insert(values, 0, 0, axis=axis)
