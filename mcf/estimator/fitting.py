"""The whole estimator, from a sample to a model that predicts. All retraining calls `fit`."""

from collections.abc import Iterator

import numpy as np

from mcf.centering import Nuisances, centre, support_floors
from mcf.config import Config
from mcf.data import Array, Sample, Stream, generator, standardise
from mcf.estimator.effect_model import EffectModel, Outcome
from mcf.estimator.fitted import Fit, Training
from mcf.estimator.moments import Centred, with_control
from mcf.estimator.scores import Scores, Target
from mcf.estimator.weighting import average_over_adjusters, precision
from mcf.learners.additive.fitting import promising_features
from mcf.learners.additive.problem import Problem
from mcf.parallel import Pool


def fit(sample: Sample, config: Config, pool: Pool, intervals: bool = True) -> Fit:
    used, features = np.ones(len(sample), bool), np.arange(sample.modifiers)
    aside = generator(config.gen_seed, Stream.SET_ASIDE)
    if config.fs_yes:
        used = ~sample.draw_share(config.fs_share, aside)
        features = _select_features(sample.take(~used), config, pool)
        sample = sample.take(used)

    # Step 1: centre, out of fold or with a share of the rows that serves nothing else.
    held = sample.draw_share(0 if config.lc_cs_cv else config.lc_cs_share, aside)
    fold = sample.take(~held).folds(config.lc_cs_cv_k, generator(config.gen_seed, Stream.FOLDS))
    centering, found = centre(sample, fold if config.lc_cs_cv else -1 * held, config, pool)
    used[used], sample = ~held, sample.take(~held)
    floors = support_floors(sample, found.propensity, config)
    pass_through = _pass_through(sample, found, config)

    # Steps 2 to 4, for each outcome: the guide, the forests and their blend.
    narrow, models, constants, variations = sample.with_features(features), [], [], []
    for outcome in _outcomes(sample, narrow, found, pass_through, fold, config):
        model, variation = EffectModel.fit(narrow, outcome, config, pool, intervals)
        models.append(model)
        constants.append(outcome.centred.constant_beside(variation.effects))
        variations.append(variation)
    constant = with_control(np.array(constants))
    effects, unpooled, gap = (np.stack(part, axis=1) for part in zip(*variations, strict=True))
    effects = with_control(effects) + constant
    effects += pass_through[:, None] * effects[:, -1:]

    # Step 5: the scores, whose means also anchor the individual effects.
    scores = Scores(sample, found.propensity, found.propensity >= floors, found.mean, effects)
    shift, covariance = _anchor(scores, pass_through)
    training, limits = Training(used, scores, with_control(unpooled), gap), _limits(sample.outcome)
    averages = constant, shift, covariance
    return Fit(centering, floors, features, models, *averages, limits, pass_through, training)


def _select_features(sample: Sample, config: Config, pool: Pool) -> Array:
    """Those with any sign of changing an effect. The centering keeps all the others too."""
    fold = sample.folds(2, generator(config.gen_seed, Stream.FOLDS))
    _, nuisances = centre(sample, fold, config, pool)
    treated = sample.centred_arms(nuisances.propensity)
    narrow = sample.with_features(np.arange(sample.modifiers))
    keep = np.zeros(sample.modifiers, bool)
    for outcome in (sample.outcome - nuisances.mean).T:
        standard = outcome / (outcome.std() or 1)
        keep |= promising_features(Problem.of_effects(narrow, standard, treated))
    return np.flatnonzero(keep)


def _outcomes(
    sample: Sample, narrow: Sample, found: Nuisances, through: Array, fold: Array, config: Config
) -> Iterator[Outcome]:
    """Each outcome centred, with rows weighted by their precision. `narrow` lacks the adjusters."""
    adjusts = sample.modifiers < len(sample.grid)
    weight, propensity = sample.weight, found.propensity
    if adjusts:
        ratio, propensity = average_over_adjusters(narrow, propensity)
        weight = weight * ratio
    treated = sample.centred_arms(propensity)
    # The level is a feature only if it can be had for any row that has the effects' features.
    use_level = config.lc_yes and not (adjusts or config.fs_yes) and config.lc_estimator is None

    means = found.mean if config.lc_yes else [standardise(y, weight)[0] for y in sample.outcome.T]
    outcomes = sample.outcome - means
    outcomes -= through * outcomes[:, -1:]
    for j, outcome in enumerate(outcomes.T):
        prognosis = found.prognosis[:, j] - through[j] * found.prognosis[:, -1]
        efficient = weight * precision(narrow, outcome - (treated * prognosis[:, 1:]).sum(axis=1))
        centred = Centred(outcome, treated, efficient / efficient.mean())
        yield Outcome(centred, prognosis, fold, use_level)


def _pass_through(sample: Sample, nuisances: Nuisances, config: Config) -> Array:
    """With an instrument, the arms are its values and the last outcome is the treatment.

    The effect models then learn outcome - pass_through × treatment, which is flat unless local
    effects vary, however much compliance does.
    """
    guess = np.zeros(sample.outcome.shape[1])
    if config.var_iv_name is not None:
        instrument = sample.centred_arms(nuisances.propensity)[:, 0]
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
        influence = np.zeros((sample.arms, sample.clusters))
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
