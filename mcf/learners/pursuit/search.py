"""Fits f_k(x) = constant_k + Σ_r curve_rk(direction_r'z), after Friedman and Stuetzle (1981).

Directions are added one at a time, while the evidence rises. After each, Gauss-Newton steps move
all directions and curves together, under normal priors that MacKay's updates learn. All terms of
the equation share the directions, and each has its own curves.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from mcf.data import Array
from mcf.learners.additive.evidence import inverse_root
from mcf.learners.moments import Moments
from mcf.learners.pursuit.curves import SHAPES, shapes, slopes
from mcf.learners.pursuit.tuning import TUNING
from mcf.parallel import join_over_rows, sum_over_rows

BLOCK = 2048  # rows whose columns are held at once
FLAT = 1e-3  # the constants' prior precision
STIFF = 1e3  # that which keeps a direction's length
JITTER = 2e-6  # of the Gram matrix's diagonal, which is summed in single precision
TINY = 1e-6  # no prior variance is smaller


@dataclass(frozen=True, kw_only=True)
class Data:
    """An equation whose y and w were multiplied by the root of its weights."""

    inputs: Array  # (inputs, rows) centred
    w: Array  # (terms, rows)
    y: Array  # (rows,)
    design_effect: float  # see `Fold.design_effect`

    @classmethod
    def of(cls, inputs: Array, moments: Moments, design_effect: float = 1) -> Self:
        root = np.sqrt(moments.weight / moments.weight.mean())
        return cls(
            inputs=np.ascontiguousarray(inputs, np.float32),
            w=np.ascontiguousarray(moments.w.T * root, np.float32),
            y=(moments.y * root).astype(np.float32),
            design_effect=design_effect,
        )

    @property
    def effective_rows(self) -> float:
        return len(self.y) / self.design_effect

    def take(self, rows: slice) -> Self:
        return replace(self, inputs=self.inputs[:, rows], w=self.w[:, rows], y=self.y[rows])

    def products(self, columns_of: Callable[[Self], Array]) -> Array:
        """The sums of the products of all columns (columns, rows) that a block of rows gives."""

        def of_block(rows: slice) -> Array:
            columns = columns_of(self.take(rows))
            return columns @ columns.T

        return sum_over_rows(of_block, len(self.y), BLOCK)

    @cached_property
    def covariance(self) -> Array:
        return (self.inputs @ self.inputs.T).astype(float) / len(self.y)

    def spread(self, directions: Array) -> Array:
        """(directions, 1): the standard deviation of each one's index."""
        variance = ((directions @ self.covariance) * directions).sum(axis=1, keepdims=True)
        return np.sqrt(variance.clip(1e-30))

    def index(self, directions: Array) -> Array:
        return directions.astype(np.float32) @ self.inputs

    def stacked(self, index: Array, further: int) -> Array:
        """(coefficients + further, rows): w, and w × shape by direction, term and shape.

        The caller fills in the `further` ones, which saves a copy.
        """
        terms, rows = self.w.shape
        end = terms * (1 + len(index) * SHAPES)
        columns = np.empty((end + further, rows), np.float32)
        columns[:terms] = self.w
        products = columns[terms:end].reshape(len(index), terms, SHAPES, rows)
        np.multiply(shapes(index)[:, None], self.w[:, None], out=products)
        return columns


@dataclass(frozen=True)
class Projection:
    """The data along some directions. It outlasts a change of the priors."""

    data: Data
    directions: Array  # (directions, inputs), each with an index of variance one

    @cached_property
    def products(self) -> Array:
        """Those of the curves' columns, and last of y."""

        def columns_of(block: Data) -> Array:
            stacked = block.stacked(block.index(self.directions), further=1)
            stacked[-1] = block.y
            return stacked

        return self.data.products(columns_of)


@dataclass(frozen=True, kw_only=True)
class Ridges:
    """Some directions with their priors. The best curves along them follow."""

    projection: Projection
    entry_variance: Array  # (directions, inputs)
    curve_variance: Array  # (directions, terms, 2) of the line's coefficient, and of the kinks'
    noise: float  # the residuals' variance, times the design effect
    evidence: float = -np.inf  # Laplace's approximation, at the step before

    @classmethod
    def none(cls, data: Data) -> Self:
        nothing = np.zeros((0, len(data.inputs)))
        start = cls(
            projection=Projection(data, nothing),
            entry_variance=nothing,
            curve_variance=np.zeros((0, len(data.w), 2)),
            noise=float(data.y.var()) + TINY,
        )
        noise = start.mean_square * data.design_effect
        return replace(start, noise=noise, evidence=start._log_likelihood)

    @property
    def data(self) -> Data:
        return self.projection.data

    @property
    def directions(self) -> Array:
        return self.projection.directions

    def along(self, directions: Array) -> Self:
        return replace(self, projection=Projection(self.data, directions))

    @cached_property
    def _precision(self) -> Array:
        of_curves = 1 / np.repeat(self.curve_variance, [1, SHAPES - 1], axis=2)
        return np.append(np.full(len(self.data.w), FLAT), of_curves)

    @cached_property
    def _fit(self) -> tuple[Array, float]:
        """The coefficients, and the residuals' sum of squares."""
        sums = self.projection.products
        gram = sums[:-1, :-1]
        moment = sums[-1, :-1]
        ridge = self.noise * self._precision + JITTER * gram.diagonal()
        coefficients = np.linalg.solve(gram + np.diag(ridge), moment)
        return coefficients, sums[-1, -1] - coefficients @ (2 * moment - gram @ coefficients)

    @property
    def coefficients(self) -> Array:
        return self._fit[0]

    @property
    def constant(self) -> Array:
        return self.coefficients[: len(self.data.w)]

    @property
    def curves(self) -> Array:
        """(directions, terms, shapes)"""
        terms = len(self.data.w)
        return self.coefficients[terms:].reshape(-1, terms, SHAPES)

    @property
    def mean_square(self) -> float:
        return max(self._fit[1] / len(self.data.y), TINY)

    @property
    def _log_likelihood(self) -> float:
        return -self.data.effective_rows * np.log(self.mean_square) / 2

    def _penalised(self, priors: Self) -> float:
        """The χ² plus the penalty, under another's priors."""
        of_entries = (self.directions**2 / priors.entry_variance).sum()
        return self._fit[1] / priors.noise + self.coefficients**2 @ priors._precision + of_entries

    def residual(self, block: Data, stacked: Array) -> Array:
        return block.y - self.coefficients.astype(np.float32) @ stacked[: len(self.coefficients)]

    def with_direction(self, direction: Array) -> Self:
        curve_variance = np.full((1, len(self.data.w), 2), TUNING.first_curve_variance * self.noise)
        return replace(
            self.along(np.vstack([self.directions, direction])),
            entry_variance=np.vstack([self.entry_variance, direction**2 + 1 / len(direction)]),
            curve_variance=np.concatenate([self.curve_variance, curve_variance]),
        )

    def settled(self, most_steps: int) -> Self:
        """After steps, until they gain little."""
        ridges = self
        for step in range(most_steps):
            before = ridges
            ridges = before._stepped()
            if step > 0 and before._penalised(ridges) - ridges._penalised(ridges) < TUNING.settled:
                break
        return ridges

    def _linearised(self) -> tuple[Array, Array]:
        """J'J and J'r in units of noise, where J holds the derivatives by all parameters."""

        def columns_of(block: Data) -> Array:
            index = block.index(self.directions)
            stacked = block.stacked(index, further=self.directions.size + 1)
            by_entry = stacked[len(self.coefficients) : -1].reshape(*self.directions.shape, -1)
            np.multiply(slopes(index, self.curves, block.w)[:, None], block.inputs, out=by_entry)
            stacked[-1] = self.residual(block, stacked)
            return stacked

        sums = self.data.products(columns_of)
        return sums[:-1, :-1] / self.noise, sums[-1, :-1] / self.noise

    def _stepped(self) -> Self:
        """After one Gauss-Newton step in the directions, and one update of the priors."""
        gram, gradient = self._linearised()
        first_entry = len(self.coefficients)
        # Only a direction's turning counts, because its curves can make up for its length.
        lengthening = self.directions @ self.data.covariance
        for r, each in enumerate(lengthening):
            own = slice(first_entry + r * len(each), first_entry + (r + 1) * len(each))
            gram[own, own] += STIFF * np.outer(each, each)

        present = np.append(self.coefficients, self.directions)
        precision = np.append(self._precision, 1 / self.entry_variance)
        root = inverse_root(gram, precision + JITTER * gram.diagonal())
        mean = root.T @ (root @ (gradient + gram @ present))
        freedom = (1 - precision * (root**2).sum(axis=0)).clip(TINY)

        complexity = -2 * np.log(root.diagonal()).sum() - np.log(precision).sum()
        complexity -= np.log1p(STIFF * (self.entry_variance * lengthening**2).sum(axis=1)).sum()
        evidence = self._log_likelihood - (present**2 @ precision + complexity) / 2
        updated = replace(self._with_priors(mean, freedom), evidence=evidence)

        turn = mean[first_entry:].reshape(self.directions.shape) - self.directions
        turn /= np.maximum(1, self.data.spread(turn) / TUNING.longest_turn)
        for length in (1, 0.4, 0.1):
            directions = self.directions + length * turn
            moved = updated.along(directions / self.data.spread(directions))
            if moved._penalised(updated) < self._penalised(updated) + TUNING.settled:
                break
        return moved

    def _with_priors(self, mean: Array, freedom: Array) -> Self:
        """MacKay's update, from the posterior means and the effective numbers of parameters."""
        curves = slice(len(self.data.w), len(self.coefficients))
        entries = slice(len(self.coefficients), None)

        def by_kind(values: Array) -> Array:
            return np.add.reduceat(values[curves].reshape(self.curves.shape), [0, 1], axis=2)

        curve_variance = by_kind(mean**2) / (by_kind(freedom) + TUNING.curve_caution)
        squares = mean[entries].reshape(self.directions.shape) ** 2
        used = freedom[entries].reshape(self.directions.shape)
        of_feature = squares.sum(axis=0) / (used.sum(axis=0) + TUNING.feature_caution)
        entry_variance = squares + TUNING.borrowing * of_feature
        entry_variance /= used + TUNING.borrowing + TUNING.entry_caution
        rows = len(self.data.y)
        return replace(
            self,
            curve_variance=curve_variance + TUNING.least_curve_variance * self.noise / rows,
            entry_variance=entry_variance + TUNING.least_entry_variance,
            noise=self.data.design_effect * self.mean_square * rows / (rows - freedom.sum()),
        )


def pursue(
    data: Data, start: Array, most_directions: int, rival: float, rng: np.random.Generator
) -> Ridges:
    """Search on some of the rows, and take the last steps on all.

    The search begins with the directions in `start`. The `rival` is the mean square that another
    learner leaves of the same y.
    """
    few = data.take(slice(None, None, -(-len(data.y) // TUNING.search_rows)))
    most_parameters = min(TUNING.most_parameters, few.effective_rows // TUNING.rows_a_parameter)
    room = most_parameters // (len(data.inputs) + len(data.w) * SHAPES)
    best = Ridges.none(few)
    if len(start):
        best = reduce(Ridges.with_direction, start / few.spread(start), best).settled(TUNING.steps)
    while len(best.directions) < min(most_directions, room):
        longer = best.with_direction(_proposal(best, rng)).settled(TUNING.steps)
        if longer.evidence < best.evidence + TUNING.least_evidence:
            break
        gain = best.mean_square - longer.mean_square
        best = longer
        if best.mean_square - rival > TUNING.patience * gain:
            break
    if not len(best.directions) or len(few.y) == len(data.y):
        return best
    return replace(best, projection=Projection(data, best.directions)).settled(TUNING.last_steps)


def _proposal(ridges: Ridges, rng: np.random.Generator) -> Array:
    """The candidate direction along which a line, a kink and a step best explain the residuals."""
    data = ridges.data

    def residual(rows: slice) -> Array:
        block = data.take(rows)
        return ridges.residual(block, block.stacked(block.index(ridges.directions), further=0))

    scores = data.w * join_over_rows(residual, len(data.y), BLOCK)
    candidates = [each for score in scores for each in _stein_directions(data.inputs, score)]
    if len(ridges.directions):
        importance = np.sqrt(np.mean(ridges.directions**2, axis=0))
        candidates += list(importance * rng.normal(size=(TUNING.random_proposals, len(importance))))
    directions = np.array(candidates) / data.spread(np.array(candidates))

    tests = []
    for index in data.index(directions):
        probes = np.array([index, np.abs(index) - 0.8, np.tanh(2 * index) - 0.73 * index])
        tests.append(((probes @ scores.T) ** 2 / (probes**2 @ scores.T**2 + TINY)).sum())
    return directions[np.argmax(tests)]


def _stein_directions(inputs: Array, score: Array) -> list[Array]:
    """By Stein's lemma, the scores' first two moments point along the curves that are missing."""

    def faded(moment: Array) -> Array:
        return moment**3 / (moment**2 + TUNING.proposal_caution * (score @ score) + TINY)

    _, vectors = np.linalg.eigh(faded((inputs * score) @ inputs.T))
    return [faded(inputs @ score), *vectors.T[:2], *vectors.T[-2:]]
