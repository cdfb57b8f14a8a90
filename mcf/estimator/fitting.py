"""The whole estimator, from a sample to a model that predicts. All retraining calls it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mcf.centering import OUTCOME
from mcf.config import Config
from mcf.data import Array, Partition, Role, Sample, Stream, draw_partition, generator
from mcf.data.outliers import tamed
from mcf.designs import Design, Scores, Target, mixed
from mcf.estimator.effect_model import Anchor, EffectModel
from mcf.estimator.fitted import Fit, Training, limits_of
from mcf.estimator.nuisances import centre, with_remainder
from mcf.estimator.solving import solve_equations
from mcf.learners import Context, Learners, Prognosis, with_control
from mcf.learners.additive import Problem, promising_features
from mcf.learners.own import UnsavedEstimator
from mcf.parallel import Pool


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that is needed to fit a sample, or to fit another in the same way."""

    design: Design
    learners: Learners
    config: Config

    def with_keywords(self, **keywords: Any) -> Self:
        return replace(self, config=replace(self.config, **keywords))

    def of_outcome(self, outcome: int) -> Self:
        """For a sample that has this outcome alone."""
        return replace(self, design=self.design.of_outcome(outcome))

    def finished(self, fitted: Fit) -> Self:
        """With a design that can answer its finer questions from this fit."""
        design = self.design.finished(fitted.training.scores, fitted.absorbed_cells)
        return replace(self, design=design)

    def saved_keywords(self) -> dict[str, Any]:
        """All keywords, with a description in the place of each of the caller's learners."""
        own = self.config.estimators
        return self.config.all_keywords() | {key: UnsavedEstimator(repr(own[key])) for key in own}


def prepare(sample: Sample, recipe: Recipe, pool: Pool) -> tuple[Recipe, Sample]:
    """Let the design estimate what it needs before the centering. Refits start from the result."""
    config = recipe.config
    fold = sample.folds(config.lc_cs_cv_k, generator(config.gen_seed, Stream.FOLDS))
    context = Context(sample=sample, partition=Partition.of_folds(fold), config=config, pool=pool)
    design, sample = recipe.design.prepared(recipe.learners, context)
    return replace(recipe, design=design), sample


def fit(sample: Sample, recipe: Recipe, pool: Pool, intervals: bool = True) -> Fit:
    """Partition the rows, centre them, learn the effects, and form the scores."""
    design = recipe.design
    config = recipe.config
    partition = draw_partition(sample, config)
    as_given = sample
    sample = _for_learning(as_given, config)

    def context_of(rows: Array) -> Context:
        part = partition.take(rows)
        return Context(sample=sample.take(rows), partition=part, config=config, pool=pool)

    selects = partition.role == Role.SELECTS_FEATURES
    features = np.arange(sample.modifiers)
    if selects.any():
        features = _select_features(sample.take(selects), partition.take(selects), recipe, pool)

    context = context_of(~selects)
    context = replace(context, partition=context.partition.for_centering())
    centering, predicted = centre(design, recipe.learners, context)

    context = replace(context_of(partition.role == Role.ESTIMATES), intervals=intervals)
    equations = design.moments(context.sample, predicted, features, config)
    # The level is a feature only if any row that has the effects' features can be given one.
    sees_all = 0 < sample.modifiers == len(sample.grid) and not config.fs_yes
    has_level = config.lc_yes and config.lc_estimator is None and not centering.absorbed
    prognoses = centering.models[OUTCOME] if sees_all and has_level else None
    multiplier = None if prognoses is None else design.multiplier(predicted)
    factor = None
    if multiplier is not None:
        factor = multiplier.of(Prognosis.of(predicted[OUTCOME][multiplier.response]))
    stack = recipe.learners.effects
    solved = solve_equations(equations, features, stack, context, prognoses, factor)

    unmixing = np.linalg.inv(equations.mixing)
    effects = [mixed(weights, lambda e: solved[e].effects) for weights in unmixing]
    by_arm = with_control(np.stack(effects, 1))
    scores = design.scores(context.sample, predicted, by_arm, config)
    scores = with_remainder(design, scores, centering, context.sample, pool)

    def limits(values: Array) -> Array:
        return limits_of(values) if design.has_bounds else np.array([-np.inf, np.inf])

    models = {}
    for e, weights in enumerate(equations.mixing):
        models[e] = EffectModel(
            stack=solved[e].stack,
            scale=solved[e].scale,
            level=solved[e].level,
            anchor=_anchor(scores, mixed(weights, scores.residual)),
            widest=float(np.ptp(limits(mixed(weights, lambda j: scores.response[:, j])))),
        )
    of_responses = np.array([limits(values) for values in scores.response.T])

    if sample is not as_given:  # Averages count every outcome in full.
        estimating = as_given.take(partition.role == Role.ESTIMATES)
        as_observed = design.scores(estimating, predicted, by_arm, config)
        scores = replace(as_observed, remainder=scores.remainder)
    training = Training(
        partition=partition,
        scores=scores,
        unpooled=with_control(np.stack([each.unpooled for each in solved], axis=1)),
        gap=np.stack([each.gap for each in solved], axis=1),
    )
    return Fit(
        centering=centering,
        floors=scores.floors,
        limits=of_responses,
        mixing=equations.mixing,
        features=features,
        models=models,
        multiplier=multiplier,
        kept_training=training,
    )


def fit_scores(
    sample: Sample, partition: Partition, recipe: Recipe, pool: Pool, corrected: bool = False
) -> Scores:
    """Scores from the nuisances alone, perhaps `corrected` for their remainder."""
    learning = _for_learning(sample, recipe.config)
    context = Context(sample=learning, partition=partition, config=recipe.config, pool=pool)
    centering, predicted = centre(recipe.design, recipe.learners, context)
    scores = recipe.design.scores(sample, predicted, None, recipe.config)
    return with_remainder(recipe.design, scores, centering, learning, pool) if corrected else scores


def _for_learning(sample: Sample, config: Config) -> Sample:
    """The sample that models learn from: a wild outcome must not move other rows' predictions."""
    return tamed(sample) if config.gen_keep_outliers else sample


def _select_features(sample: Sample, partition: Partition, recipe: Recipe, pool: Pool) -> Array:
    """Those with any sign of changing an effect. The centering keeps all the others too."""
    scores = fit_scores(sample, partition, recipe, pool)
    narrow = sample.with_features(np.arange(sample.modifiers))
    promising = np.zeros(sample.modifiers, bool)
    for response in range(len(recipe.design.responses)):
        moments = scores.moments(response)
        standardised = moments.y / (moments.y.std() or 1)
        promising |= promising_features(Problem.of_effects(narrow, standardised, moments.w))
    return np.flatnonzero(promising)


def _anchor(scores: Scores, residual: Array) -> Anchor:
    """For each arm, the mean of score - predicted effect over its supported rows."""
    sample = scores.sample
    shift = np.zeros(sample.arms)
    influence = np.zeros((sample.arms, sample.clusters))
    for arm in range(1, sample.arms):
        target = Target(outcome=0, arm=arm)
        weight = sample.weight * scores.supported(target)
        weight = weight / (weight.sum() or 1)
        correction = scores.representer(target) * residual
        shift[arm] = weight @ correction
        influence[arm] = np.bincount(sample.cluster, weight * (correction - shift[arm]))
    return Anchor(shift=shift, covariance=influence @ influence.T)
