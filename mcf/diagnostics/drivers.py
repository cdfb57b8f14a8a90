"""Which features the effects vary with, by what is lost out of sample without each."""

from collections.abc import Hashable
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from mcf.data.grid import Array
from mcf.data.sample import Sample, Stream, generator, standardise
from mcf.diagnostics.shared import feature_sets
from mcf.effects import Estimates, Population
from mcf.effects.aggregates import target_labels
from mcf.effects.inference import dense_influence, gather
from mcf.effects.means import obstacle
from mcf.effects.ratios import ratios
from mcf.estimator.scores import Target
from mcf.parallel import open_pool
from mcf.plots.estimates import Layout
from mcf.smoothing import Problem, fit_additive

FOLDS = 4
NOTHING_TO_EXPLAIN = "cannot be estimated: no variation in effects was found out of sample"


def importance(population: Population, features: Any, targets: list[Target]) -> Estimates:
    """Additive models of the scores are cross-fitted with all features, and without each set."""
    population.require_training("importance")
    study, scores = population.study, population.study.scores
    study.refuse_instrument("importance")
    allowed = study.config.features
    sets = feature_sets(study, allowed if features is None else features, allowed)
    if not sets:
        raise ValueError("Name at least one feature, or leave out `features` to get all.")
    sample = scores.sample.with_features(np.arange(scores.sample.modifiers))
    fold = sample.folds(FOLDS, generator(study.config.gen_seed, Stream.DIAGNOSTICS))

    parts, labels, total = [], [], len(sets)
    for target in targets:
        rows = population.in_scores & scores.supported(target)
        effect = target.of(scores.by_arm(target.outcome))
        if len(np.unique(fold[rows])) < 2 or obstacle(study, target, rows):
            raise ValueError("Too few rows in each arm have common support to judge importance.")
        centre, scale = standardise(effect[rows], sample.weight[rows])
        effect = (effect - centre) / scale
        problem = replace(sample, outcome=effect[:, None]).take(rows)
        with open_pool(study.config) as pool:
            found = pool.map(_losses, range(FOLDS), problem, fold[rows], sets, label="Importance")
        excess = np.zeros((len(sample), total + 1))
        for k, losses in enumerate(found):
            excess[rows & (fold == k)] = losses

        weight = sample.weight * rows / sample.weight[rows].sum()
        mean = weight @ excess
        order = np.append(np.argsort(-mean[:total], kind="stable"), total)
        part = dense_influence(
            mean[order], (weight[:, None] * (excess - mean))[:, order], weight, sample.cluster
        )
        explained = mean[total] > np.sqrt(part.by_cluster[:, [total]].power(2).sum())
        parts.append(
            part if explained else part._replace(note=np.full(total + 1, NOTHING_TO_EXPLAIN))
        )
        names = pd.Series([*sets, None], dtype=object).iloc[order]
        labels.append(target_labels(study, [target], pd.DataFrame({"feature": names})))

    both = gather(
        parts, "", pd.concat(labels, ignore_index=True), Layout(value="Share of variation")
    )
    top = np.flatnonzero(np.arange(len(both)) % (total + 1) < total)
    bottom = top // (total + 1) * (total + 1) + total
    shares = ratios(
        both, top, bottom, "Share of the effects' variation that is lost without each feature"
    )
    return Estimates(*(getattr(shares, field.name) for field in fields(Estimates)))


def _losses(k: int, sample: Sample, fold: Array, sets: dict[Hashable, Array]) -> Array:
    """(rows of fold k, sets + 1): the extra squared error without each set, then without all."""
    train, test, every = sample.take(fold != k), fold == k, np.arange(len(sample.grid))

    def squared_errors(features: Array) -> tuple[Array, Array]:
        few = train.with_features(features)
        model = fit_additive(
            Problem(
                few.codes, few.grid, few.outcome[:, 0], few.weight, few.cluster, strict_level=True
            )
        )
        return (sample.outcome[test] - model.predict(sample.codes[features][:, test]))[
            :, 0
        ] ** 2, model.features

    full, used = squared_errors(every)
    without = [
        squared_errors(np.setdiff1d(every, s))[0] if np.isin(s, used).any() else full
        for s in [*sets.values(), every]
    ]
    return np.column_stack(without) - full[:, None]
