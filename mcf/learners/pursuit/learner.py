"""Projection pursuit as a learner of effects, and of each arm's outcome."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.checking import ANY, Expected, expect_floats
from mcf.data import Array, Rows, standardise
from mcf.disclosure import Pooling
from mcf.learners.corrections import Anew, Correction, subsample
from mcf.learners.folds import CrossFitted, Fold, FoldModel, Trial
from mcf.learners.kernel.inputs import Inputs
from mcf.learners.learner import Interaction, Predictor, sum_by_features
from mcf.learners.moments import Moments, Prognosis
from mcf.learners.projecting import project
from mcf.learners.pursuit.curves import SHAPES, shapes
from mcf.learners.pursuit.search import Data, pursue
from mcf.learners.pursuit.tuning import TUNING
from mcf.learners.ranges import informed_range, rounded_outward
from mcf.state import State

NAME = "projection pursuit"
INDEX_STEP = 0.25  # to which an index's bounds are rounded


@dataclass(frozen=True, kw_only=True)
class RidgeSum(FoldModel, kind="ridge_sum"):
    """f_k(x) = constant_k + Σ_r curves_rk × shapes(index_r), where index = columns × directions."""

    inputs: Inputs
    directions: Array  # (directions, the inputs' linear columns)
    bounds: Array  # (directions, 2) of each index
    curves: Array  # (directions, terms, shapes)
    constant: Array  # (terms,)

    def _shapes(self, rows: Rows) -> Array:
        """(directions, shapes, rows)"""
        index = project(self.inputs.linear(rows), self.directions.T)
        return shapes(index.clip(*self.bounds.T).T)

    def predict(self, rows: Rows, guess: Array | None = None) -> Array:
        columns = self._shapes(rows).reshape(-1, len(rows)).T
        coefficients = self.curves.swapaxes(1, 2).reshape(-1, len(self.constant))
        return self.constant + project(columns, coefficients)

    def mapped(self, loadings: Array, offset: Array) -> Self:
        """The model of offset + loadings × f, for loadings (new terms, terms)."""
        return replace(
            self, curves=loadings @ self.curves, constant=offset + loadings @ self.constant
        )

    def basis(self, rows: Rows) -> Array:
        columns = self._shapes(rows).reshape(-1, len(rows)).T
        return (TUNING.basis_scale * columns).astype(np.float32)

    def interactions(self, rows: Rows) -> list[Interaction]:
        sizes = np.abs(self.directions[:, self.inputs.smooth_columns])
        features = [self.inputs.features[each >= TUNING.named_size] for each in sizes]
        bends = np.einsum("rs,rsi->ri", self.curves[:, 0, 1:], self._shapes(rows)[:, 1:])
        return sum_by_features(features, bends)

    def check(self, expected: Expected) -> None:
        self.inputs.check(expected)
        expect_floats(self.directions, ANY, self.inputs.linear_columns)
        expect_floats(self.bounds, len(self.directions), 2)
        expect_floats(self.curves, len(self.directions), expected.terms, SHAPES)
        expect_floats(self.constant, expected.terms)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, inputs=self.inputs.pooled(pooling))

    def state(self) -> State:
        return {
            "inputs": self.inputs,
            "directions": self.directions,
            "bounds": self.bounds,
            "curves": self.curves,
            "constant": self.constant,
        }


@dataclass(frozen=True)
class Pursuit(Correction):
    """Learns how effects vary. Each fold's search starts from the directions of the trial."""

    start: RidgeSum | None = None
    name = NAME
    least_z = 0.0

    def trial(self, fold: Fold) -> Trial | None:
        model = self._model(subsample(fold))
        if not len(model.directions):
            return None
        return Trial(learner=replace(self, start=model), model=Anew(model), least_z=self.least_z)

    def fit(self, fold: Fold) -> FoldModel:
        return Anew(self._model(fold.thinned(TUNING.most_rows)))

    def _model(self, fold: Fold) -> RidgeSum:
        moments = replace(fold.moments, y=fold.moments.residual())
        return self._search(fold, moments, moments.residual(fold.own_guess))

    def _search(self, fold: Fold, moments: Moments, residual: Array) -> RidgeSum:
        """For an equation whose y is of order one, of which the first member leaves `residual`."""
        if self.start is None:
            # Features are chosen by the sum of the terms' scores.
            signal = moments.w.sum(axis=1) * moments.y
            inputs = Inputs.choose(fold.sample, signal, TUNING.most_inputs, TUNING.most_dummies)
            start = np.zeros((0, inputs.linear_columns))
            most = TUNING.trial_directions
        else:
            inputs = self.start.inputs
            start = self.start.directions
            most = TUNING.most_directions

        columns = inputs.linear(fold.sample.rows)[:, 1:].T
        means = columns.mean(axis=1)
        data = Data.of(columns - means[:, None], moments, fold.design_effect)
        rival = float(np.average(residual**2, weights=moments.weight))
        ridges = pursue(data, start[:, 1:], most, rival, fold.generator())
        information = (data.w.astype(float) ** 2).sum(axis=0)
        # Beyond the rows, a steep curve would soon run wild. So its index gets no margin.
        indices = data.index(ridges.directions)
        bounds = [informed_range(index, information, margin=0) for index in indices]
        return RidgeSum(
            inputs=inputs,
            directions=np.column_stack([-ridges.directions @ means, ridges.directions]),
            bounds=rounded_outward(np.reshape(bounds, (-1, 2)), INDEX_STEP),
            curves=ridges.curves,
            constant=ridges.constant,
        )


class OutcomePursuit(Pursuit):
    """Learns a `Prognosis` whose level is the control's outcome, and whose constants may vary."""

    least_z = 1.5

    def _model(self, fold: Fold) -> RidgeSum:
        sample = fold.sample
        centre, scale = standardise(fold.moments.y, sample.weight)
        _, assigned, _ = Prognosis.of(fold.moments.w)
        shares = np.average(assigned, axis=0, weights=sample.weight)
        w = np.column_stack([np.ones(len(sample)), assigned - shares])
        moments = Moments(y=(fold.moments.y - centre) / scale, w=w, weight=sample.weight)
        model = self._search(fold, moments, fold.residual / scale)

        terms = fold.moments.w.shape[1]
        loadings = np.eye(terms, sample.arms)
        loadings[0, 1:] = -shares
        return model.mapped(scale * loadings, centre * np.eye(terms)[0])


def ridge_sums(predictor: Predictor) -> tuple[RidgeSum, ...]:
    """Each fold's model, if the predictor is that of a `Pursuit`."""
    by_fold = predictor.models if isinstance(predictor, CrossFitted) else []
    models = (each.model for each in by_fold if isinstance(each, Anew))
    return tuple(model for model in models if isinstance(model, RidgeSum))
