"""The guide: a sparse additive model of the effects, cross-fitted like the centering."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.data import Array, Sample
from mcf.data.sample import mean_of
from mcf.estimator.moments import Centred
from mcf.learners.additive import AdditiveModel, Problem, effect_loadings, fit_additive
from mcf.parallel import Pool


@dataclass(frozen=True)
class Guide:
    """Effects less their mean. A fold's own mean would run against the rows that it leaves out."""

    models: list[AdditiveModel]
    means: Array  # (folds, arms - 1)

    @classmethod
    def fit(
        cls, sample: Sample, indices: Array, centred: Centred, fold: Array, pool: Pool
    ) -> tuple[Self, Array]:
        """The guide, and each row's prediction by the model that never saw its fold."""
        folds = range(fold.max() + 1)
        fitted = pool.map(_fit_without, folds, sample, indices, centred, fold, label="Guide")
        models, means, predictions = zip(*fitted, strict=True)
        out_of_fold = np.empty_like(centred.treated)
        for k in folds:
            out_of_fold[fold == k] = predictions[k]
        return cls(list(models), np.array(means)), out_of_fold

    def by_fold(self, codes: Array) -> Array:
        """(folds, rows, arms - 1)"""
        arms = self.means.shape[1] + 1
        return np.stack([_effects(m, codes, arms) for m in self.models]) - self.means[:, None]

    def covariance(self, codes: Array) -> Array:
        """(rows, arms - 1, arms - 1): the posterior's, averaged over the folds."""
        loadings = effect_loadings(self.means.shape[1] + 1)
        return loadings @ mean_of([model.uncertainty(codes) for model in self.models]) @ loadings.T


def _effects(model: AdditiveModel, codes: Array, arms: int) -> Array:
    return np.einsum("ir,kr->ik", model.predict(codes), effect_loadings(arms))


def _fit_without(
    k: int, sample: Sample, indices: Array, centred: Centred, fold: Array
) -> tuple[AdditiveModel, Array, Array]:
    train, codes = fold != k, np.vstack([sample.codes, indices])
    grid = sample.grid.with_indices(len(indices))
    rows = replace(sample, codes=codes, grid=grid, weight=centred.weight).take(train)
    model = fit_additive(Problem.of_effects(rows, centred.outcome[train], centred.treated[train]))
    effects = _effects(model, codes, sample.arms)
    mean = np.average(effects, axis=0, weights=centred.weight)
    return model, mean, effects[~train] - mean
