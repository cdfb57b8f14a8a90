"""The rows of a frame to predict: which of them trained the model, and their individual effects."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array, Rows
from mcf.data.columns import aligned, require_columns
from mcf.data.identity import NEW
from mcf.data.schema import read_weights
from mcf.estimator import Effects, Scores, Study, Target, potential_outcomes, require_memory
from mcf.parallel import block_size, open_pool


class Population:
    """Computes what it is asked for once, in blocks of rows."""

    def __init__(self, study: Study, frame: pd.DataFrame | None) -> None:
        self.study = study
        self._effects: dict[int, Effects] = {}
        self._covariances: dict[int, Array] = {}
        self.obstacle = ""  # why the rows' own scores cannot stand for them
        if frame is None:
            self.frame, self.score_row = study.frame, study.score_row
            return
        require_columns(frame, [])
        self.frame, self.score_row = frame.copy(), np.full(len(frame), NEW)
        self.rows = study.schema.rows(self.frame, study.config)
        if study.has_rows:
            self._recognise()
        else:
            self.obstacle = "the model has none"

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
        if self.scored.all():  # no need to read the frame again
            return self.study.scores.sample.rows.take(self.score_row)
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
        name = self.study.schema.arms.name
        if name not in self.frame.columns:
            raise ValueError(f"Effects on the treated among new rows need their column {name!r}.")
        return self.study.schema.arms.read(self.column(name))

    def require_training(self, method: str, instruments: bool = False) -> None:
        self.study.require_rows()
        if not instruments:
            self.study.refuse_instrument(method)
        if not self.is_training:
            needs = f"{method} works on the scores of training rows"
            raise ValueError(f"{needs}, but {self.obstacle}. Use model.predict().")

    def column(self, column: Hashable | pd.Series) -> pd.Series:
        """A column of the frame, or a Series aligned with it by index."""
        if isinstance(column, pd.Series):
            return aligned(column, self.frame.index)
        if not isinstance(column, Hashable):
            raise ValueError(f"Pass a column name or a Series, not a {type(column).__name__}.")
        hint = " The model keeps only columns with a role; for others, use model.predict(df)."
        require_columns(self.frame, [column], hint * (self.frame is self.study.frame))
        return self.frame[column]

    def on_scores(self, values: Array, absent: Any) -> Array:
        """Values by row of the frame, rearranged by row of the scores."""
        arranged = np.full((len(self.study.scores.sample), *values.shape[1:]), absent, values.dtype)
        arranged[self.score_row[self.scored]] = values[self.scored]
        return arranged

    def _in_blocks(self, predict: Callable, chosen: Array, *by_row: Array) -> list:
        """`predict(rows, *by_row)` for the chosen rows, a block at a time."""
        rows = np.flatnonzero(chosen)
        parts = np.array_split(rows, -(-len(rows) // block_size(len(rows))))
        blocks = [(self.rows.take(part), *(values[part] for values in by_row)) for part in parts]
        with open_pool(self.study.config) as pool:
            return pool.map(_apply, blocks, predict, label="Predicting")

    def _merged(self, new: Sequence[Array], own: Array) -> Array:
        """Blocks of new rows' values and the training rows' own, in the frame's order."""
        values = np.empty((len(self.frame), *own.shape[1:]))
        values[~self.scored], values[self.scored] = np.concatenate(new), own
        return values

    def _out_of_sample(self, predict: Callable, own: Callable[[Scores], Array]) -> Array | None:
        """`own` for rows with scores and `predict` for the rest; None if that cannot be had."""
        if self.scored.all():
            return own(self.study.scores)[self.score_row]
        new = self._in_blocks(predict, ~self.scored)
        if new[0] is None or not self.scored.any():
            return None if new[0] is None else np.concatenate(new)
        return self._merged(new, own(self.study.scores)[self.score_row[self.scored]])

    @cached_property
    def propensity(self) -> Array | None:
        return self._out_of_sample(self.study.fit.centering.propensity, lambda s: s.propensity)

    def supported(self, target: Target) -> Array | None:
        if self.propensity is None:
            return None
        arms = target.needs_support
        return np.asarray((self.propensity[:, arms] >= self.study.fit.floors[arms]).all(axis=1))

    def effects(self, outcome: int) -> Effects:
        """Against the control; out of bag for training rows."""
        fit = self.study.fit
        if self.scored.all():
            return fit.out_of_bag(outcome, self.score_row)
        if outcome not in self._effects:
            predict = partial(fit.portable(outcome).predict, outcome=outcome)
            new = zip(*self._in_blocks(predict, ~self.scored), strict=True)
            if self.scored.any():
                own = fit.out_of_bag(outcome, self.score_row[self.scored])
                self._effects[outcome] = Effects(*map(self._merged, new, own))
            else:
                self._effects[outcome] = Effects(*map(np.concatenate, new))
        return self._effects[outcome]

    def covariance(self, outcome: int) -> Array:
        """(rows, arms, arms) of the effects."""
        if outcome not in self._covariances:
            needed = 16 * len(self.frame) * len(self.study.fit.floors) ** 2
            require_memory(needed, f"Predicting {len(self.frame):,} rows", "Predict them in parts.")
            predict = partial(self.study.fit.portable(outcome).covariance, outcome=outcome)
            every, gap = np.ones(len(self.frame), bool), self.effects(outcome).gap
            blocks = self._in_blocks(predict, every, gap, self.scored)
            self._covariances[outcome] = np.concatenate(blocks)
        return self._covariances[outcome]

    def potential_outcomes(self, outcome: int) -> Array:
        """(rows, arms)"""
        config, fit = self.study.config, self.study.fit
        predict = partial(fit.centering.mean, outcome=outcome)
        mean = self._out_of_sample(predict, lambda scores: scores.mean[:, outcome])
        if mean is None or self.propensity is None:
            needed = (*config.confounders, *config.var_propensity_name)
            absent = [name for name in needed if name not in self.frame]
            learners = "your own learners, which a saved file does not hold"
            lacking = f"the columns {absent}" if absent else learners
            raise ValueError(f"Potential outcomes of new rows need {lacking}; iate() does not.")
        effects, (low, high) = self.effects(outcome).estimate, fit.limits[outcome]
        control = potential_outcomes(mean, effects, self.propensity)[:, 0]
        control = control.clip(low - effects.min(axis=1), high - effects.max(axis=1))
        return (control[:, None] + effects).clip(low, high)

    def potential_variance(self, outcome: int) -> Array:
        """(rows, arms): that of m(x) in the centering, plus that of τ_k - Σ_j e_j τ_j."""
        predict = partial(self.study.fit.centering.level_variance, outcome=outcome)
        blocks = self._in_blocks(predict, np.ones(len(self.frame), bool))
        if blocks[0] is None or self.propensity is None:
            raise ValueError(
                "Standard errors of potential outcomes need the default lc_estimator, and the "
                "columns of all features and known propensities; those of iate() do not."
            )
        loadings = np.eye(self.propensity.shape[1]) - self.propensity[:, None, :]
        of_effects = (loadings @ self.covariance(outcome) * loadings).sum(axis=2)
        return np.concatenate(blocks)[:, None] + of_effects


def _apply(block: tuple, predict: Callable) -> Any:
    return predict(*block)
