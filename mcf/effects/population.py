"""The rows of a frame to predict: which of them trained the model, and their individual effects."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcf.centering import Prognosis
from mcf.data.columns import require_columns
from mcf.data.grid import Array
from mcf.data.identity import NEW
from mcf.data.sample import Rows
from mcf.data.schema import read_weights
from mcf.estimator import Fit, Study
from mcf.estimator.fitting import Effects
from mcf.estimator.scores import Target, potential_outcomes
from mcf.parallel import open_pool

BLOCK = 4096


class Population:
    """Computes what it is asked for once, in blocks of rows."""

    def __init__(self, study: Study, frame: pd.DataFrame | None) -> None:
        self.study = study
        self._effects: dict[int, Effects] = {}
        self.obstacle = ""  # why the rows' own scores cannot stand for them
        if frame is None:
            self.frame, self.score_row = study.frame, study.score_row
            return
        require_columns(frame, [])
        self.frame = frame.copy()
        self.rows = study.schema.rows(self.frame, study.config)
        self.score_row = np.full(len(frame), NEW)
        if study.kept_frame is None:
            self.obstacle = "the model has none"
        else:
            self._recognise()

    def _recognise(self) -> None:
        known, config = self.study.known_rows, self.study.config
        position = known.find(self.frame)
        if (position != NEW).any():
            further = (*config.var_x_name_adjust, *config.var_propensity_name)
            position[known.differs(self.frame, position, further)] = NEW
        self.score_row = np.where(position == NEW, NEW, self.study.score_row[position])
        if new := np.count_nonzero(position == NEW):
            self.obstacle = f"{new:,} of these rows are new"
        elif not self.scored.any():
            self.obstacle = "all of these rows were set aside"
        elif np.bincount(position).max() > 1:
            self.obstacle = "some of these rows are repeated"
        elif known.differs(self.frame, position, [self.study.schema.arms.name]).any():
            self.obstacle = "these rows' arms have changed"
        elif config.var_w_name is not None:
            then = read_weights(self.study.frame, config.var_w_name)[position]
            if config.var_w_name not in self.frame.columns:
                self.weight = then / then.max()
            elif not np.allclose(self.weight, then / then.max(), 1e-6, 0):
                self.obstacle = "these rows' weights have changed"

    @cached_property
    def rows(self) -> Rows:
        return self.study.schema.rows(self.frame, self.study.config)

    @cached_property
    def scored(self) -> Array:
        """Whether each row has a score and an out-of-bag effect."""
        return self.score_row >= 0

    @cached_property
    def in_scores(self) -> Array:
        """Whether each row of the scores is among these rows."""
        return self.on_scores(self.scored, False)

    @cached_property
    def counted(self) -> Array:
        """Whether each row enters aggregates, given support."""
        return self.scored if self.is_training else self.weight > 0

    @property
    def is_training(self) -> bool:
        """Whether aggregates are means of the rows' own scores."""
        return not self.obstacle

    @cached_property
    def weight(self) -> Array:
        """New rows count alike unless they bring the weight column."""
        name = self.study.config.var_w_name
        return read_weights(self.frame, name if name in self.frame.columns else None)

    @cached_property
    def arm(self) -> Array:
        """Each row's arm; -1 for training rows that are left out of aggregates."""
        if self.is_training:
            return np.where(self.scored, self.study.scores.sample.arm[self.score_row], -1)
        arms = self.study.schema.arms
        if arms.name not in self.frame.columns:
            raise ValueError(
                f"Effects on the treated among new rows need their column {arms.name!r}."
            )
        return arms.read(self.column(arms.name))

    def require_training(self, method: str) -> None:
        if not self.is_training:
            self.study.scores  # noqa: B018 - a model without its rows has a better error
            raise ValueError(
                f"{method} works on the scores of training rows, but "
                f"{self.obstacle}. Use model.predict()."
            )

    def column(self, column: Hashable | pd.Series) -> pd.Series:
        """A column of the frame, or a Series aligned with it by index."""
        if isinstance(column, pd.Series):
            if column.index.equals(self.frame.index):
                return column
            absent = ~self.frame.index.isin(column.index)
            if absent.any() or not column.index.is_unique:
                raise ValueError(
                    "The Series cannot be aligned with the predicted rows: it "
                    + (
                        f"lacks {absent.sum():,} of their index labels."
                        if absent.any()
                        else "has a repeated index in another order."
                    )
                )
            return column.reindex(self.frame.index)
        if not isinstance(column, Hashable):
            raise ValueError(
                f"Pass a column name or a pandas Series, not a {type(column).__name__}."
            )
        try:
            require_columns(self.frame, [column])
        except ValueError as error:
            if self.frame is not self.study.kept_frame:
                raise
            raise ValueError(
                f"{error} The model keeps only columns with a role; for others, use "
                "model.predict(df)."
            ) from None
        return self.frame[column]

    def on_scores(self, values: Array, absent: Any) -> Array:
        """Values by row of the frame, rearranged by row of the scores."""
        arranged = np.full((len(self.study.scores.sample), *values.shape[1:]), absent, values.dtype)
        arranged[self.score_row[self.scored]] = values[self.scored]
        return arranged

    def _in_blocks(self, task: Any, chosen: Array, *shared: Any, label: str) -> list[Any]:
        blocks = [
            self.rows.take(chosen[start : start + BLOCK]) for start in range(0, len(chosen), BLOCK)
        ]
        known = np.split(self.scored[chosen], range(BLOCK, len(chosen), BLOCK))
        with open_pool(self.study.config) as pool:
            return pool.map(
                task, zip(blocks, known, strict=True), self.study.portable, *shared, label=label
            )

    def _out_of_sample(self, task: Any, known: Any, *shared: Any) -> Array | None:
        """`known()` for rows with scores and `task` for the rest; None if that cannot be had."""
        if self.scored.all():
            return known()[self.score_row]
        found = self._in_blocks(task, np.flatnonzero(~self.scored), *shared, label="Predicting")
        if found[0] is None:
            return None
        values = np.empty((len(self.frame), *found[0].shape[1:]))
        values[~self.scored] = np.concatenate(found)
        if self.scored.any():
            values[self.scored] = known()[self.score_row[self.scored]]
        return values

    @cached_property
    def propensity(self) -> Array | None:
        return self._out_of_sample(_propensity, lambda: self.study.scores.propensity)

    def supported(self, target: Target) -> Array | None:
        if self.propensity is None:
            return None
        arms = target.needs_support
        return np.asarray((self.propensity[:, arms] >= self.study.fit.floors[arms]).all(axis=1))

    def effects(self, outcome: int) -> Array:
        """(rows, arms) against the control; out of bag for training rows."""
        if self.scored.all():
            return self.study.fit.out_of_bag(outcome).estimate[self.score_row]
        return self.effects_with_covariance(outcome).estimate

    def effects_with_covariance(self, outcome: int) -> Effects:
        if outcome not in self._effects:
            blocks = self._in_blocks(_effects, np.arange(len(self.frame)), outcome, label="Effects")
            found = Effects(*map(np.concatenate, zip(*blocks, strict=True)))
            if self.scored.any():
                out_of_bag = self.study.fit.out_of_bag(outcome).estimate
                found.estimate[self.scored] = out_of_bag[self.score_row[self.scored]]
            self._effects[outcome] = found
        return self._effects[outcome]

    def potential_outcomes(self, outcome: int) -> Array:
        """(rows, arms)"""
        mean = self._out_of_sample(_mean, lambda: self.study.scores.mean[:, outcome], outcome)
        if mean is None or self.propensity is None:
            raise ValueError(
                f"Potential outcomes of new rows need {self._lacking()}; iate() does not."
            )
        effects, (low, high) = self.effects(outcome), self.study.fit.limits[outcome]
        control = potential_outcomes(mean, effects, self.propensity)[:, 0]
        control = control.clip(low - effects.min(axis=1), high - effects.max(axis=1))
        return (control[:, None] + effects).clip(low, high)

    def potential_variance(self, outcome: int) -> Array:
        """(rows, arms): that of m(x) in the centering, plus that of τ_k - Σ_j e_j τ_j."""
        covariance = self.effects_with_covariance(outcome).covariance
        blocks = self._in_blocks(
            _level_variance, np.arange(len(self.frame)), outcome, label="Variances"
        )
        if blocks[0] is None or self.propensity is None or covariance is None:
            raise ValueError(
                "Standard errors of potential outcomes need the default lc_estimator, and the "
                "columns of all features and known propensities; those of iate() do not."
            )
        loadings = np.eye(self.propensity.shape[1]) - self.propensity[:, None, :]
        return np.concatenate(blocks)[:, None] + (loadings @ covariance * loadings).sum(axis=2)

    def _lacking(self) -> str:
        config = self.study.config
        absent = [
            name
            for name in (*config.confounders, *config.var_propensity_name)
            if name not in self.frame
        ]
        return (
            f"the columns {absent}"
            if absent
            else "your own learners, which a saved file does not hold"
        )


def _propensity(block: tuple[Rows, Array], fit: Fit) -> Array | None:
    return fit.centering.propensity(block[0])


def _mean(block: tuple[Rows, Array], fit: Fit, outcome: int) -> Array | None:
    prognosis: Prognosis | None = fit.centering.prognosis(block[0], outcome)
    propensity = fit.centering.propensity(block[0])
    return None if prognosis is None or propensity is None else prognosis.mean(propensity)


def _level_variance(block: tuple[Rows, Array], fit: Fit, outcome: int) -> Array | None:
    return fit.centering.level_variance(block[0], outcome)


def _effects(block: tuple[Rows, Array], fit: Fit, outcome: int) -> Effects:
    return fit.predict(block[0], outcome, single_fold=block[1])
