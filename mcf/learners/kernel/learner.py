"""Learns a level anew, as lines plus a kernel. The lines leave the metric to what is not linear."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from mcf.checking import ANY, Expected, expect, expect_floats
from mcf.data import Array, Rows, Sample
from mcf.disclosure import Pooling
from mcf.learners.blocks import ROWS_A_BLOCK, by_blocks
from mcf.learners.corrections import Correction, subsample
from mcf.learners.folds import Fold, FoldModel, Trial
from mcf.learners.kernel.inputs import Inputs
from mcf.learners.kernel.matern import matern
from mcf.learners.kernel.metric import MetricSearch
from mcf.learners.kernel.ridge import BLOCK, Ridge, among_centres
from mcf.learners.kernel.tuning import TUNING
from mcf.learners.learner import Interaction, sum_by_features
from mcf.learners.moments import as_level
from mcf.learners.projecting import project
from mcf.parallel import join_over_rows, sum_over_rows
from mcf.state import State

PANEL = 96  # columns of a triangular matrix that are multiplied at once


@dataclass(frozen=True, kw_only=True)
class KernelModel(FoldModel, kind="kernel"):
    """level(x) = linear columns × slopes + kernel(inputs × metric, centres) × coefficients."""

    inputs: Inputs
    metric: Array  # (inputs, dimensions)
    centres: Array  # (centres, dimensions)
    slopes: Array  # (linear columns,)
    coefficients: Array  # (centres,)
    ridge: float

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        assert guess is not None
        linear = self.inputs.linear(rows)
        smooth = linear[:, self.inputs.smooth_columns]
        lines = project(linear, self.slopes[:, None])[:, 0]
        return as_level(lines + self._curved(smooth) - guess[:, 0], guess.shape[1])

    def _curved(self, smooth: Array) -> Array:
        """(rows,): the kernel's own part."""
        points = project(smooth, self.metric)

        def of_block(rows: slice) -> Array:
            values, _ = matern(points[rows], self.centres)
            return (values * self.coefficients).sum(axis=1)  # unlike BLAS, alike among any rows

        return join_over_rows(of_block, len(points), BLOCK)

    def interactions(self, rows: Rows) -> list[Interaction]:
        lengths = np.linalg.norm(self.metric, axis=1)
        features = self.inputs.features[lengths >= TUNING.named_length * lengths.max()]
        return sum_by_features([features], [self._curved(self.inputs.smooth(rows))])

    @cached_property
    def _whitening(self) -> Array:
        """An upper triangle that makes the coefficients' prior standard normal, in noise units."""
        root = np.linalg.cholesky(among_centres(self.centres))
        return solve_triangular(root, np.eye(len(root)), lower=True).T / np.sqrt(self.ridge)

    def basis(self, rows: Rows) -> Array:
        values, _ = matern(project(self.inputs.smooth(rows), self.metric), self.centres)
        upper = (TUNING.basis_scale * self._whitening).astype(np.float32)
        # Panel by panel, the product skips most of the triangle's zeros.
        ends = range(PANEL, len(upper) + PANEL, PANEL)
        return np.hstack([values[:, :end] @ upper[:end, end - PANEL : end] for end in ends])

    def check(self, expected: Expected) -> None:
        expect(expected.has_guess and 0 < self.ridge < np.inf, "a level to correct, and a ridge")
        self.inputs.check(expected)
        expect_floats(self.metric, len(self.inputs.features), ANY)
        expect_floats(self.centres, ANY, self.metric.shape[1])
        expect(self.centres.size > 0, "a centre")
        expect_floats(self.slopes, self.inputs.linear_columns)
        expect_floats(self.coefficients, len(self.centres))

    def pooled(self, pooling: Pooling) -> Self:
        """Each centre is the mean of enough rows already."""
        return replace(self, inputs=self.inputs.pooled(pooling))

    def state(self) -> State:
        return {
            "inputs": self.inputs,
            "metric": self.metric,
            "centres": self.centres,
            "slopes": self.slopes,
            "coefficients": self.coefficients,
            "ridge": self.ridge,
        }


@dataclass(frozen=True)
class Kernel(Correction):
    """Its trial chooses the metric and the centres; each fold then fits the coefficients."""

    insists: bool = False  # whether it goes on where the first member seems to leave nothing
    name = "kernel"

    def trial(self, fold: Fold) -> Trial | None:
        few = subsample(fold, TUNING.search_rows_share)
        inputs = Inputs.choose(
            few.sample, few.own_guess[:, 0], TUNING.most_inputs, TUNING.most_dummies
        )
        if not len(inputs.features):
            return None
        smooth = inputs.smooth(few.sample.rows)
        if not np.ptp(smooth, axis=0).any():
            return None
        _, rest = _fit_lines(inputs, few)
        count = min(TUNING.search_centres, len(smooth) // TUNING.rows_a_search_centre + 1)
        centres = smooth[fold.generator().choice(len(smooth), count, replace=False)]
        weight = few.moments.weight / few.moments.weight.mean()
        y = _standardised(rest, weight)
        search = MetricSearch(
            inputs=smooth,
            centres=centres,
            y=y,
            weight=_on_grid(weight),
            design_effect=few.design_effect,
        )

        outer = search.mean_outer_gradient()
        importance = outer.diagonal()
        kept = np.sort(np.argsort(-importance, kind="stable")[: TUNING.most_features])
        kept = kept[importance[kept] > TUNING.least_importance * importance.max()]
        search = replace(search, inputs=smooth[:, kept], centres=centres[:, kept])
        outer = outer[np.ix_(kept, kept)]

        matrix = search.root(outer, TUNING.full_spread)
        freedom = 0.0
        if self.insists or search.fit(matrix).evidence > TUNING.least_evidence:
            matrix, fit = search.best_metric(outer)
            freedom = fit.freedom * (len(fold.everyone) / len(smooth)) ** TUNING.freedom_growth
        elif weight @ rest**2 > weight @ few.residual**2:  # nor do the lines beat the bins
            return None
        metric = np.zeros((len(inputs.features), matrix.shape[1]))
        metric[kept] = matrix
        learner = PlacedKernel(inputs, metric, _centres(fold.everyone, inputs, metric, freedom))
        return Trial(learner=learner, model=learner.fit(subsample(fold)))

    def fit(self, fold: Fold) -> FoldModel:
        raise NotImplementedError("The learner that its trial returns does the fitting.")


@dataclass(frozen=True)
class PlacedKernel(Correction):
    """A kernel whose metric and centres are chosen."""

    inputs: Inputs
    metric: Array
    centres: Array

    def fit(self, fold: Fold) -> FoldModel:
        fold = fold.thinned(TUNING.most_rows)
        slopes, rest = _fit_lines(self.inputs, fold)
        points = by_blocks(
            lambda rows: project(self.inputs.smooth(rows), self.metric), fold.sample.rows
        )
        weight = fold.moments.weight / fold.moments.weight.mean()
        fit = Ridge.fit(points, self.centres, rest, weight, fold.design_effect)
        slopes[0] += fit.constant
        return KernelModel(
            inputs=self.inputs,
            metric=self.metric,
            centres=self.centres,
            slopes=slopes,
            coefficients=fit.coefficients,
            ridge=fit.ridge,
        )


def _standardised(y: Array, weight: Array) -> Array:
    return _on_grid(y / (np.sqrt(np.mean(weight * y**2)) or 1))


def _on_grid(values: Array) -> Array:
    """On a grid, a change of units leaves the search's input, and so its path, exactly as it is."""
    return np.rint(values * TUNING.steps_a_unit) / TUNING.steps_a_unit


def _fit_lines(inputs: Inputs, fold: Fold) -> tuple[Array, Array]:
    """The slopes, and what they leave of the level with its noise.

    They start from those of the first member's level, which has little noise. The slopes of its
    residual are added, shrunk by James and Stein's factor.
    """
    weight = fold.moments.weight / fold.moments.weight.mean()
    level = fold.own_guess[:, 0]
    centre = np.average(level, weights=weight)
    targets = np.column_stack([level - centre, fold.residual])

    def products(block: slice) -> Array:
        columns = inputs.linear(fold.sample.rows.take(block))
        return (columns.T * weight[block]) @ np.hstack([columns, targets[block]])

    sums = sum_over_rows(products, len(weight), ROWS_A_BLOCK)
    gram = sums[:, :-2] + 1e-2 * np.eye(len(sums))
    slopes, extra = np.linalg.solve(gram, sums[:, -2:]).T
    explained = extra @ gram @ extra
    by_chance = fold.design_effect * len(gram) * np.average(fold.residual**2, weights=weight)
    if explained > by_chance:
        slopes = slopes + (1 - by_chance / explained) * extra
    slopes[0] += centre
    lines = by_blocks(lambda rows: inputs.linear(rows) @ slopes, fold.sample.rows)
    return slopes, level + fold.residual - lines


def _centres(sample: Sample, inputs: Inputs, metric: Array, freedom: float) -> Array:
    """(centres, dimensions): the means of equally large sets of rows that lie close together."""
    count = np.clip(TUNING.centres_a_freedom * freedom, TUNING.fewest_centres, TUNING.most_centres)
    count = int(min(count, len(sample) // TUNING.fewest_rows))
    enough = np.arange(0, len(sample), max(1, len(sample) // (4 * TUNING.fewest_rows * count)))
    waiting = [(project(inputs.smooth(sample.rows.take(enough)), metric), count)]
    centres = []
    while waiting:
        points, count = waiting.pop()
        if count == 1:
            centres.append(points.mean(axis=0))
            continue
        order = points[:, points.var(axis=0).argmax()].argsort(kind="stable")
        cut = len(points) * (count // 2) // count
        waiting += [(points[order[:cut]], count // 2), (points[order[cut:]], count - count // 2)]
    return np.array(centres)
