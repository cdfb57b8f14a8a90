"""Finds the features whose cells differ in what a model leaves."""

import math
from itertools import combinations

import numpy as np
import pandas as pd

from mcf.data import Array, Sample
from mcf.data.grouping import Cells, Grouping
from mcf.learners.cells.tuning import TUNING
from mcf.parallel import checkpoint


class CellSearch:
    """Tries single features and pairs, and adds a feature at a time to the best of them."""

    def __init__(self, sample: Sample, guess: Array) -> None:
        self.sample = sample
        self.levels = _repeated_values(sample)  # by feature: each row's level
        self.counts = {feature: level.max() + 1 for feature, level in self.levels.items()}
        # Where there are too many pairs to try, those of the features that matter come first.
        matters = {feature: _between(level, guess) for feature, level in self.levels.items()}
        pairs = [pair for pair in combinations(self.levels, 2) if self._is_allowed(pair)]
        pairs.sort(key=lambda pair: -(matters[pair[0]] + matters[pair[1]]))
        most = np.clip(
            TUNING.rows_times_pairs // len(sample), TUNING.fewest_pairs, TUNING.most_pairs
        )
        self.pairs = pairs[:most]

    def winners(self, residual: Array, weight: Array) -> list[Grouping]:
        """The best grouping, then the best for what its cell means leave, and so on."""
        winners: list[Grouping] = []
        while self.levels and len(winners) < TUNING.most_winners:
            residual = residual - np.average(residual, weights=weight)
            scores = self._scores(weight * residual)
            best = max(scores, key=scores.__getitem__, default=None)
            if best is None or scores[best] < TUNING.least_z:
                break
            winners.append(Grouping(best))
            cells = self._cells(best)
            residual = residual - shrunken_means(cells, residual, weight)[cells.cell]
        return winners

    def _scores(self, weighted: Array) -> dict[tuple[int, ...], float]:
        """The z-score of each set of features that is tried."""

        def score_each(candidates: list) -> dict:
            checkpoint()
            return {features: self._cells(features).spread(weighted) for features in candidates}

        scores = score_each([(f,) for f in self.levels if self._is_allowed((f,))])
        latest = score_each(self.pairs)
        for _ in range(2, TUNING.most_features):
            scores |= latest
            best = sorted(latest, key=lambda features: -latest[features])[: TUNING.extended]
            larger = {tuple(sorted({*features, f})) for features in best for f in self.levels}
            latest = score_each(
                [each for each in sorted(larger - {*best}) if self._is_allowed(each)]
            )
        return scores | latest

    def _is_allowed(self, features: tuple[int, ...]) -> bool:
        cells = math.prod(int(self.counts[feature]) for feature in features)
        return TUNING.fewest_cells <= cells <= len(self.sample) / TUNING.fewest_rows_a_cell

    def _cells(self, features: tuple[int, ...]) -> Cells:
        key = np.zeros(len(self.sample), int)
        for feature in features:
            key = key * self.counts[feature] + self.levels[feature]
        return Cells.of(key, self.sample)


def _repeated_values(sample: Sample) -> dict[int, Array]:
    """Each row's level, for the features whose values several rows share."""
    levels = {}
    for feature in range(len(sample.grid)):
        first_values = sample.values[feature, : TUNING.screened_rows]
        if len(np.unique(first_values)) < 0.999 * len(first_values):
            level, distinct = pd.factorize(Grouping((feature,)).keys(sample.rows))
            if len(distinct) <= len(sample) / TUNING.fewest_rows_a_cell:
                levels[feature] = level
    return levels


def _between(level: Array, values: Array) -> float:
    """The sum of squares between levels, less what chance would give."""
    centred = values - values.mean()
    sizes = np.bincount(level)
    return float(np.bincount(level, centred) ** 2 @ (1 / sizes) - len(sizes) * centred.var())


def shrunken_means(cells: Cells, residual: Array, weight: Array) -> Array:
    """(cells,): the best linear unbiased predictors of the cells' effects."""
    weight = weight / weight.mean()
    between, within = cells.variances(residual, weight)
    return between * cells.total(weight * residual) / (between * cells.total(weight) + within)
