"""The default model of m(x) = E[Y | x]: an additive model, then a random forest on the rest."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcf.centering.arms import effect_loadings
from mcf.centering.random_forest import RandomForest
from mcf.data.grid import Array, Index
from mcf.data.sample import Sample, standardise
from mcf.smoothing import AdditiveModel, Problem, fit_additive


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
        assigned, weighted = sample.indicators[:, 1:], treated.T * sample.weight
        weighted -= np.outer(weighted.sum(axis=1), sample.weight / sample.weight.sum())
        lift = np.linalg.lstsq(weighted @ assigned, weighted @ (outcome - outcome[0]), rcond=None)[
            0
        ]
        outcome = outcome - assigned @ lift
        centre, scale = standardise(outcome, sample.weight)
        target = (outcome - centre) / scale
        multipliers = treated @ effect_loadings(sample.arms)
        additive = fit_additive(
            Problem(
                sample.codes,
                sample.grid,
                target,
                sample.weight,
                sample.cluster,
                multipliers=multipliers,
            )
        )
        functions = additive.predict(sample.codes)
        level = functions[:, :1]
        residual = target - level[:, 0] - (functions[:, 1:] * multipliers).sum(axis=1)

        index = Index.of(level)
        codes = index.append(sample.codes, level)
        # Whole clusters are held out: out-of-bag rows would reward learning a cluster's noise.
        held = sample.folds(4, rng) == 0
        grown = ~held if not held.all() else held
        forest = RandomForest.fit(
            codes.compress(grown, axis=1), residual[grown], sample.weight[grown], rng
        )
        guess = forest.predict(codes.compress(held, axis=1))
        slope = _cautious_slope(guess, residual[held], sample.weight[held], sample.cluster[held])
        return cls(centre, scale, lift, additive, index, forest, slope)

    def predict(self, codes: Array) -> Prognosis:
        functions = self.additive.predict(codes)
        level, effects = functions[:, :1], functions[:, 1:] @ effect_loadings(len(self.lift) + 1).T
        if self.slope:
            level = (
                level + self.slope * self.forest.predict(self.index.append(codes, level))[:, None]
            )
        return Prognosis(
            self.centre + self.scale * level[:, 0], self.lift, self.lift + self.scale * effects
        )


def _cautious_slope(guess: Array, residual: Array, weight: Array, cluster: Array) -> float:
    """The least-squares slope less half its standard error, kept within [0, 1]."""
    by_cluster = np.bincount(cluster, weight * guess * residual)
    margin = by_cluster.sum() - np.sqrt(by_cluster @ by_cluster) / 2
    return float(min(margin / (weight @ guess**2), 1)) if margin > 0 else 0.0
