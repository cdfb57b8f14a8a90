"""The default model of m(x) = E[Y | x]: an additive model, then a random forest on the rest."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcf.centering.random_forest import RandomForest
from mcf.data import Array, Index, Rows, Sample, standardise
from mcf.learners.additive import AdditiveModel, Problem, effect_loadings, fit_additive


class Prognosis(NamedTuple):
    level: Array  # (rows,) m(x), less the part that is due to constant effects
    lift: Array  # (arms - 1,) those effects
    effects: Array  # (rows, arms - 1) a first guess, for matching

    def mean(self, propensity: Array) -> Array:
        return self.level + (propensity[:, 1:] * self.lift).sum(axis=1)


@dataclass(frozen=True)
class OutcomeModel:
    centre: float
    scale: float
    lift: Array  # (arms - 1,) rough constant effects
    additive: AdditiveModel
    index: Index
    forest: RandomForest
    slope: float  # how much of the forest's prediction held up on rows that it had not seen

    @classmethod
    def fit(cls, sample: Sample, outcome: Array, treated: Array, rng: np.random.Generator) -> Self:
        """`treated` is W̃. With terms for effects, these do not count as noise."""
        # With constant effects taken out first, the level need not learn the propensities again.
        weight, assigned = sample.weight, sample.indicators[:, 1:]
        weighted = treated.T * weight
        weighted -= np.outer(weighted.sum(axis=1), weight / weight.sum())
        lift, *_ = np.linalg.lstsq(weighted @ assigned, weighted @ (outcome - outcome[0]))
        outcome = outcome - assigned @ lift
        centre, scale = standardise(outcome, weight)
        problem = Problem(sample, (outcome - centre) / scale, treated=treated)
        additive = fit_additive(problem)
        level, effects = np.hsplit(additive.predict(sample.codes), [1])
        residual = problem.target - level[:, 0] - (effects * problem.multipliers).sum(axis=1)

        index = Index.of(level)
        codes = index.append(sample.codes, level)
        # Whole clusters are held out: out-of-bag rows would reward learning a cluster's noise.
        held = sample.folds(4, rng) == 0
        grown = ~held if not held.all() else held
        forest = RandomForest.fit(codes.compress(grown, 1), residual[grown], weight[grown], rng)
        guess = forest.predict(codes.compress(held, 1))
        slope = _cautious_slope(guess, residual[held], weight[held], sample.cluster[held])
        return cls(centre, scale, lift, additive, index, forest, slope)

    def prognosis(self, rows: Rows, arms: int) -> Prognosis:
        level, effects = np.hsplit(self.additive.predict(rows.codes), [1])
        if self.slope:
            level += self.slope * self.forest.predict(self.index.append(rows.codes, level))[:, None]
        effects = self.lift + self.scale * (effects @ effect_loadings(arms).T)
        return Prognosis(self.centre + self.scale * level[:, 0], self.lift, effects)

    def level_variance(self, rows: Rows) -> Array:
        return self.scale**2 * self.additive.uncertainty(rows.codes)[:, 0, 0]


def _cautious_slope(guess: Array, residual: Array, weight: Array, cluster: Array) -> float:
    """The least-squares slope less half its standard error, kept within [0, 1]."""
    by_cluster = np.bincount(cluster, weight * guess * residual)
    margin = by_cluster.sum() - np.sqrt(by_cluster @ by_cluster) / 2
    return float(min(margin / (weight @ guess**2), 1)) if margin > 0 else 0.0
