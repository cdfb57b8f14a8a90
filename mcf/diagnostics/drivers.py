"""Which features the effects vary with, by what is lost out of sample without each."""

from collections.abc import Hashable
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array, Sample, Stream, generator, standardise
from mcf.diagnostics.shared import feature_sets
from mcf.effects import CANNOT, Estimates, Population, column_means, gather, obstacle, target_labels
from mcf.effects.ratios import ratios
from mcf.estimator import Target
from mcf.learners.additive import STRICT, Problem, fit_additive
from mcf.parallel import open_pool
from mcf.plots.estimates import Layout

FOLDS = 4
TITLE = "Share of the effects' variation that is lost without each feature"
NO_VARIATION = f"{CANNOT}no variation in effects was found out of sample"


def importance(population: Population, features: Any, targets: list[Target]) -> Estimates:
    """Additive models of the scores are cross-fitted with all features, and without each set."""
    population.require_training("importance")
    study, allowed = population.study, population.study.config.features
    scores = study.scores
    sets = feature_sets(study, allowed if features is None else features, allowed)
    if not sets:
        raise ValueError("Name at least one feature, or leave out `features` to get all.")
    sample = scores.sample.with_features(np.arange(scores.sample.modifiers))
    fold = sample.folds(FOLDS, generator(study.config.gen_seed, Stream.DIAGNOSTICS))

    parts, labels, total = [], [], len(sets)
    for target in targets:
        rows, effect = population.in_scores & scores.supported(target), scores.of(target)
        if len(np.unique(fold[rows])) < 2 or obstacle(study, target, rows):
            raise ValueError("Too few rows in each arm have common support to judge importance.")
        centre, scale = standardise(effect[rows], sample.weight[rows])
        problem = replace(sample, outcome=(effect[:, None] - centre) / scale).take(rows)
        with open_pool(study.config) as pool:
            found = pool.map(_losses, range(FOLDS), problem, fold[rows], sets, label="Importance")
        excess = np.zeros((len(sample), total + 1))
        for k, losses in enumerate(found):
            excess[rows & (fold == k)] = losses

        weight = sample.weight * rows
        order = np.append(np.argsort(-weight @ excess[:, :total], kind="stable"), total)
        part = column_means(excess[:, order], weight, sample.cluster)
        explained = part.estimate[total] > np.sqrt(part.by_cluster[:, [total]].power(2).sum())
        parts.append(part if explained else part._replace(note=np.full(total + 1, NO_VARIATION)))
        names = pd.Series([*sets, None], dtype=object).iloc[order]
        labels.append(target_labels(study, [target], {"feature": names}))

    both = gather(parts, "", pd.concat(labels), Layout(value="Share of variation"))
    top = np.flatnonzero(np.arange(len(both)) % (total + 1) < total)
    shares = ratios(both, top, top // (total + 1) * (total + 1) + total, TITLE)
    return Estimates(*(getattr(shares, field.name) for field in fields(Estimates)))


def _losses(k: int, sample: Sample, fold: Array, sets: dict[Hashable, Array]) -> Array:
    """(rows of fold k, sets + 1): the extra squared error without each set, then without all."""
    train, test, every = sample.take(fold != k), sample.take(fold == k), np.arange(len(sample.grid))

    def squared_errors(kept: Array) -> tuple[Array, Array]:
        model = fit_additive(Problem(train.with_features(kept), train.outcome[:, 0], level=STRICT))
        errors = test.outcome - model.predict(test.codes[kept])
        return errors**2, np.intersect1d(model.features, every)

    full, used = squared_errors(every)
    dropped = (np.setdiff1d(every, features) for features in [*sets.values(), every])
    without = [full if np.isin(used, kept).all() else squared_errors(kept)[0] for kept in dropped]
    return np.hstack(without) - full
