"""Which features the effects vary with, by what is lost out of sample without each.

This is leave-one-covariate-out importance. Models of the scores are cross-fitted with all
features, without each set of features, and without any. With their mean squared errors,

    importance of a set = (error without it - full error) / (error without any - full error).
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from mcf.data import Array, Sample, Stream, generator, standardise
from mcf.designs import Target
from mcf.diagnostics.features import FeatureSets, feature_sets
from mcf.effects import CANNOT, Estimates, Population, column_means, gather, obstacle, target_labels
from mcf.effects.inference import Influence
from mcf.effects.ratios import ratios
from mcf.estimator import Recipe, Study
from mcf.learners import Fold, FoldModel, Lesson, Moments
from mcf.parallel import open_pool
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable

# The folds on which the models of the scores are cross-fitted.
FOLDS = 4

TITLE = "Share of the effects' variation that is lost without each feature"
NO_VARIATION = f"{CANNOT}no variation in effects was found out of sample"


def importance(
    population: Population, features: FeatureSets | None, targets: list[Target]
) -> Estimates:
    """Estimate the importance of each feature or set, for each target from the largest down."""
    population.require_training("importance")
    population.study.require_learners("importance")
    study = population.study
    allowed = study.config.features
    sets = feature_sets(study, allowed if features is None else features, allowed)
    if not allowed:
        raise NotApplicable("importance has no meaning here: the model has no features.")
    if not sets:
        raise ValueError("Name at least one feature, or leave out `features` to get all.")
    # As in the columns of the losses, the last entry stands for all features together.
    names = pd.Series([*sets, None], dtype=object)

    sample = study.scores.sample
    sample = sample.with_features(np.arange(sample.modifiers))
    fold = sample.folds(FOLDS, generator(study.config.gen_seed, Stream.DIAGNOSTICS))

    parts = []
    labels = []
    for target in targets:
        rows = population.in_scores & study.scores.supported(target)
        if len(np.unique(fold[rows])) < 2 or obstacle(study.scores, target, rows):
            raise NotApplicable("Too few rows in each arm have common support to judge importance.")
        losses = _cross_fitted_losses(study, target, sample, rows, fold, sets)
        weight = sample.weight * rows
        largest_first = np.argsort(-weight @ losses[:, :-1], kind="stable")
        order = np.append(largest_first, len(sets))
        parts.append(_mean_losses(losses[:, order], weight, sample.cluster))
        labels.append(target_labels(study.design, [target], {"feature": names.iloc[order]}))

    mean_losses = gather(parts, "", pd.concat(labels), Layout(value="Share of variation"))
    return _shares_of_total(mean_losses, len(sets))


def _cross_fitted_losses(
    study: Study,
    target: Target,
    sample: Sample,
    rows: Array,
    fold: Array,
    sets: dict[Hashable, Array],
) -> Array:
    """Return (scored rows, sets + 1): the `_fold_losses` of `rows`, and zero for the others."""
    effect = study.design.row_scores(study.scores, target)
    centre, scale = standardise(effect[rows], sample.weight[rows])
    of_scores = replace(sample, outcome=(effect[:, None] - centre) / scale).take(rows)
    with open_pool(study.config) as pool:
        by_fold = pool.map(
            _fold_losses,
            range(FOLDS),
            of_scores,
            fold[rows],
            sets,
            study.recipe,
            label="Importance",
        )
    losses = np.zeros((len(sample), len(sets) + 1))
    for held_out, fold_losses in enumerate(by_fold):
        losses[rows & (fold == held_out)] = fold_losses
    return losses


def _fold_losses(
    held_out: int, sample: Sample, fold: Array, sets: dict[Hashable, Array], recipe: Recipe
) -> Array:
    """Return (held-out rows, sets + 1): the extra squared error without each set, then all."""
    lesson = Lesson(moments=Moments.of_mean(sample.outcome[:, 0], sample.weight))

    def fit_with(kept: Array) -> tuple[FoldModel, Array]:
        """Return the model on these features, and its squared errors."""
        narrow = sample.with_features(kept)
        without = Fold.of(held_out, fold, narrow, lesson, recipe.config.gen_seed)
        model = recipe.learners.scores.fit(without)
        test = narrow.take(without.own)
        return model, (test.outcome - model.predict(test.rows, None)) ** 2

    every_feature = np.arange(len(sample.grid))
    full_model, full_errors = fit_with(every_feature)

    errors = []
    for dropped in [*sets.values(), every_feature]:
        if len(dropped) and full_model.uses(dropped):
            errors.append(fit_with(np.setdiff1d(every_feature, dropped))[1])
        else:  # features that the model does not use lose exactly nothing
            errors.append(full_errors)
    return np.hstack(errors) - full_errors


def _mean_losses(losses: Array, weight: Array, cluster: Array) -> Influence:
    """Average the losses. If their last, the total, is within one error of 0, all get a note."""
    means = column_means(losses, weight, cluster)
    total = losses.shape[1] - 1
    total_se = np.sqrt(means.by_cluster[:, [total]].power(2).sum())
    if means.estimate[total] > total_se:
        return means
    return means._replace(note=np.full(losses.shape[1], NO_VARIATION))


def _shares_of_total(mean_losses: Estimates, sets: int) -> Estimates:
    """Divide each set's loss by its target's total.

    With two sets and two targets, rows 0 and 1 are divided by row 2, and rows 3 and 4 by row 5.
    """
    by_target = np.arange(len(mean_losses)).reshape(-1, sets + 1)
    numerators = by_target[:, :-1].ravel()
    denominators = by_target[:, -1].repeat(sets)
    shares = ratios(mean_losses, numerators, denominators, TITLE)
    # Plain estimates get delta-method intervals; Fieller's are unbounded if the total is weak.
    return Estimates.of(shares)
