"""Estimates the error that all the learners have left in a function, for its intervals.

Let δ(x) be that error, and s_i the score of row i's residual, whose mean is δ(x_i). Two rows'
noises are independent, so the mean of s_i s_j is δ(x_i) δ(x_j), and that is near δ² if the rows are
near each other. This finds error that is local in a few features. Error that is spread thinly over
many features shows instead as an excess in the tests of all products of two features.

Each sees only the coarser part of the error, and so is scaled up, the more the rougher the function
is. The stack shows that by the weight that it gives to small nodes of the trees.

What is finer still leaves no trace in the residuals. It is taken to grow with the learners' own
noise: a function that has needed many parameters probably has further terms, too weak to be found.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcf.checking import ANY, Expected, expect, expect_floats, expect_indices
from mcf.data import Array, Rows, Sample
from mcf.learners.clusters import by_cluster
from mcf.learners.moments import Moments
from mcf.learners.patterns import product_tests, ranks
from mcf.parallel import spread
from mcf.state import Saved, State


@dataclass(frozen=True)
class ErrorTuning:
    """Set by simulation on the designs for tuning, so that intervals cover and score best."""

    # Each estimate is lowered by so many standard errors, and then multiplied by its factor and
    # by the roughness.
    least_roughness: float = 0.07
    most_roughness: float = 0.6
    neighbours_caution: float = 0.2
    neighbours_factor: float = 14
    products_caution: float = 1.0
    products_factor: float = 20
    most_left: float = 1.2  # of the variance of the function that was found

    # A row's noise, over that of a mean, is the number of parameters that its estimate rests on.
    # Between these numbers, the factor on the noise rises along a line. Roughness adds to it.
    parameters: tuple[float, float] = (4, 20)
    noise_factors: tuple[float, float] = (0.7, 3.2)
    roughness_factor: float = 3.5

    # Neighbours share a cell. Cells are halved again and again, along the important features.
    importance_bins: int = 8
    least_importance: float = 0.04  # of the largest
    importance_power: float = 0.25  # a feature's width is this power of its importance
    first_halvings: int = 4
    cell_rows: int = 4  # in the smallest cells
    shifts: tuple[float, ...] = (0, 0.07, 0.16, 0.27)  # of the cells' edges, for a steadier mean
    most_features: int = 20  # in products; a limit on cost

    disagreement: float = 1.7  # the folds' models share most rows, and so differ too little
    gap_share: float = 0.25  # of the error left, which goes where the learners disagree
    tail_start: float = 1.7  # in standard deviations of a feature; beyond, the variance grows
    tail_end: float = 5


TUNING = ErrorTuning()


@dataclass(frozen=True, kw_only=True)
class ErrorLeft(Saved, kind="error_left"):
    """variance = (a × noise + b × disagreement + everywhere + per_gap × gap²) × (1 + tails)."""

    noise_line: Array  # (2, 2): two sizes of the noise, and a at each; it is flat beyond them
    everywhere: Array  # (terms, terms)
    per_gap: float
    disagreement_factor: float
    features: Array  # (any,) in whose tails the variance grows,
    importance: Array  # (any,) by these shares

    @classmethod
    def none(cls, terms: int) -> Self:
        return cls(
            noise_line=np.ones((2, 2)),
            everywhere=np.zeros((terms, terms)),
            per_gap=0.0,
            disagreement_factor=TUNING.disagreement,
            features=np.zeros(0, int),
            importance=np.zeros(0),
        )

    @classmethod
    def estimate(
        cls, sample: Sample, moments: Moments, function: Array, gap: Array, roughness: float
    ) -> Self:
        """From a function's values out of sample, and its gap to a rival, both (rows, terms)."""
        terms = function.shape[1]
        if not len(sample.grid) or not np.ptp(function, axis=0).any():
            return cls.none(terms)
        positions = ranks(sample.codes)
        residual = moments.residual(function)
        importance = np.array([_importance(positions, values) for values in function.T])
        roughness = float(np.clip(roughness, TUNING.least_roughness, TUNING.most_roughness))
        left = np.zeros(terms)
        noise_of_means = 0.0
        design_effects = []
        for k, values in enumerate(function.T):
            z = moments.own_part(k)
            information = moments.weight * z**2
            scores = TermScores(
                score=moments.weight * z * residual / information.mean(),
                information=information / information.mean(),
                cluster=sample.cluster,
            )
            local = TUNING.neighbours_factor * scores.of_neighbours(positions, importance[k])
            diffuse = TUNING.products_factor * scores.of_products(positions, importance[k])
            left[k] = min(roughness * (local + diffuse), TUNING.most_left * values.var())
            noise_of_means += scores.noise_of_a_mean
            design_effects.append(scores.design_effect(values))

        # The guide's posterior takes the rows as independent.
        design_effect = np.mean(design_effects)
        noises = np.multiply(TUNING.parameters, noise_of_means / design_effect)
        factors = design_effect * np.add(TUNING.noise_factors, TUNING.roughness_factor * roughness)
        # Half of an effect's error is taken to be the control's, which all effects share.
        correlation = (1 + np.eye(terms)) / 2
        features = np.flatnonzero(sample.grid.ordered)
        return cls(
            noise_line=np.array([noises, factors]),
            everywhere=(1 - TUNING.gap_share) * correlation * np.sqrt(np.outer(left, left)),
            per_gap=TUNING.gap_share * float(left.mean() / (np.mean(gap**2) or np.inf)),
            disagreement_factor=TUNING.disagreement,
            features=features,
            importance=importance.mean(axis=0)[features],
        )

    def noise_factor(self, noise: Array) -> Array:
        """(rows,): how often the noise (rows, terms, terms) counts."""
        return np.interp(np.trace(noise, axis1=1, axis2=2), *self.noise_line)

    def allowance(self, gap: Array) -> Array:
        """(rows, terms, terms), given the gap (rows, terms) between the estimate and its rival."""
        return self.everywhere + self.per_gap * gap[:, :, None] * gap[:, None, :]

    def widening(self, rows: Rows) -> Array:
        """(rows,): 1 + Σ importance × (how far the feature is beyond the start of its tail)²."""
        factor = np.ones(len(rows))
        for feature, importance in zip(self.features, self.importance, strict=True):
            distance = np.abs(rows.values[feature]).clip(TUNING.tail_start, TUNING.tail_end)
            factor += importance * (distance - TUNING.tail_start) ** 2
        return factor

    def check(self, expected: Expected) -> None:
        expect_floats(self.everywhere, expected.terms, expected.terms)
        expect_floats(self.noise_line, 2, 2)
        factors = *self.noise_line[1], self.per_gap, self.disagreement_factor
        expect(all(0 <= factor < np.inf for factor in factors), "factors of variances")
        expect_indices(self.features, ANY, below=len(expected.sizes))
        expect_floats(self.importance, len(self.features))

    def state(self) -> State:
        return {
            "noise_line": self.noise_line,
            "everywhere": self.everywhere,
            "per_gap": self.per_gap,
            "disagreement_factor": self.disagreement_factor,
            "features": self.features,
            "importance": self.importance,
        }


def _importance(positions: Array, values: Array) -> Array:
    """(features,): shares of the variance in the function, and in its size, between bins."""
    centred = values - values.mean()
    size = np.abs(centred) - np.abs(centred).mean()
    between = np.zeros(len(positions))
    for feature, position in enumerate(positions):
        bins = (position * TUNING.importance_bins).astype(int)
        squares = np.bincount(bins, centred) ** 2 + np.bincount(bins, size) ** 2
        between[feature] = (squares / np.bincount(bins).clip(1)).sum()
    return between / (between.sum() or 1)


@dataclass(frozen=True, kw_only=True)
class TermScores:
    """One term's scores, each with the mean information × δ(x). The information averages one."""

    score: Array
    information: Array
    cluster: Array

    @property
    def noise_of_a_mean(self) -> float:
        return float(np.sum(by_cluster(self.score, self.cluster) ** 2)) / len(self.score) ** 2

    def design_effect(self, function: Array) -> float:
        """By how much clusters raise the variance of a slope on the function, if they do."""
        along = self.score * (function - function.mean())
        return max(1, float(np.sum(by_cluster(along, self.cluster) ** 2) / (along @ along or 1)))

    def of_neighbours(self, positions: Array, importance: Array) -> float:
        """The mean product of two scores in a cell, at the size of cell where it is largest."""

        def by_size(shift: float) -> list[float]:
            return list(map(self._in_cells, _ever_smaller_cells(positions, importance, shift)))

        cautious = np.mean(spread(by_size, TUNING.shifts), axis=0)
        return float(cautious.max(initial=0))

    def _in_cells(self, cell: Array) -> float:
        """Over all pairs of rows from two clusters that share a cell, less a little for noise."""
        values = [self.score, self.information]
        if self.cluster[-1] + 1 < len(cell):  # each cluster's rows in a cell count as one
            keys = self.cluster * (cell.max() + 1) + cell
            _, example, unit = np.unique(keys, return_index=True, return_inverse=True)
            values = [np.bincount(unit, each) for each in values]
            cell = cell[example]
        score, information = values

        def over_pairs(values: Array) -> float:
            return float(np.sum(np.bincount(cell, values) ** 2) - values @ values)

        pairs = over_pairs(information)
        if pairs < 1:
            return 0.0
        error = np.sqrt(2 * abs(over_pairs(score**2)))
        return (over_pairs(score) - TUNING.neighbours_caution * error) / pairs

    def of_products(self, positions: Array, importance: Array) -> float:
        """The variance of the error along products of two features' soft steps."""
        features = np.argsort(-importance, kind="stable")[: TUNING.most_features]
        steps = np.tanh(7 * (positions[features] - 0.5), dtype=float)
        steps -= steps.mean(axis=1, keepdims=True)
        tests = product_tests(steps, self.score, self.cluster)
        count = np.count_nonzero(tests)
        excess = tests.sum() - count - TUNING.products_caution * np.sqrt(2 * count)
        return max(excess, 0) * self.noise_of_a_mean


def _ever_smaller_cells(positions: Array, importance: Array, shift: float) -> Iterator[Array]:
    """Each row's cell, as one feature after another is halved, the widest first."""
    rows = positions.shape[1]
    features = np.flatnonzero(importance >= TUNING.least_importance * importance.max())
    widths = importance[features] ** TUNING.importance_power
    within = positions[features] + shift  # the position within the cell
    within -= np.floor(within)
    cell = np.zeros(rows, int)
    for halvings in range(1, int(np.log2(rows / TUNING.cell_rows)) + 1):
        widest = widths.argmax()
        widths[widest] /= 2
        side = within[widest] >= 1 / 2
        within[widest] = 2 * within[widest] - side
        cell = 2 * cell + side
        if halvings >= TUNING.first_halvings:
            yield cell
