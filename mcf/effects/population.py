"""The rows of a frame to predict, and which of them trained the model."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array, Rows
from mcf.data.columns import aligned, require_columns
from mcf.data.identity import NEW
from mcf.data.schema import read_weights
from mcf.designs import Question, Target
from mcf.effects.predictions import Predictions
from mcf.estimator import Study
from mcf.problems import NotApplicable


class Population:
    """A frame's rows beside a study's. Without a frame, they are the study's own."""

    def __init__(self, study: Study, frame: pd.DataFrame | None) -> None:
        self.study = study
        self.obstacle = ""  # why the rows' own scores cannot stand for them
        if frame is None:
            self.frame = study.frame
            self.score_row = study.score_row
            return
        require_columns(frame, [])
        self.frame = frame.copy()
        self.score_row = np.full(len(frame), NEW)
        self.rows = study.read_rows(self.frame)
        if study.has_rows:
            self._recognise()
        else:
            self.obstacle = "the model has none"

    def _recognise(self) -> None:
        known = self.study.known_rows
        config = self.study.config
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
        elif known.differs(self.frame, position, [self.study.arms.name]).any():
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
        return self.study.read_rows(self.frame)

    @cached_property
    def predictions(self) -> Predictions:
        """Each row's effects, propensities and outcomes."""
        return Predictions(self.study.fit, self.study.config, self.score_row, lambda: self.rows)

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
        name = self.study.arms.name
        if name not in self.frame.columns:
            raise NotApplicable(
                f"Effects on the treated among new rows need their column {name!r}."
            )
        return self.study.arms.read(self.column(name))

    def supported(self, target: Target) -> Array | None:
        """Whether each row has common support; None if the rows' propensities cannot be had."""
        propensity = self.predictions.propensity
        if propensity is None:
            return None
        arms = target.needs_support
        return np.asarray((propensity[:, arms] >= self.study.floors[arms]).all(axis=1))

    def require_training(self, method: str, question: Question | None = None) -> None:
        """Refuse a method that works on the rows' own scores, unless they have some."""
        self.study.require_rows()
        if question is not None:
            self.study.design.require(question, method)
        if not self.is_training:
            raise NotApplicable(
                f"{method} works on the scores of training rows, but {self.obstacle}. "
                "Use model.predict()."
            )

    def column(self, column: Hashable | pd.Series) -> pd.Series:
        """A column of the frame, or a Series aligned with it by index."""
        if isinstance(column, pd.Series):
            return aligned(column, self.frame.index)
        if not isinstance(column, Hashable):
            raise ValueError(f"Pass a column name or a Series, not a {type(column).__name__}.")
        hint = ""
        if self.frame is self.study.frame:
            hint = " The model keeps only columns with a role; for others, use model.predict(df)."
        require_columns(self.frame, [column], hint)
        return self.frame[column]

    def on_scores(self, values: Array, absent: Any) -> Array:
        """Values by row of the frame, rearranged by row of the scores."""
        shape = (len(self.study.scores.sample), *values.shape[1:])
        arranged = np.full(shape, absent, values.dtype)
        arranged[self.score_row[self.scored]] = values[self.scored]
        return arranged
