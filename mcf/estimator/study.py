"""A fit together with the caller's names and rows: all that a trained model is."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data.features import refuse_ids
from mcf.data.grid import Array
from mcf.data.identity import KnownRows
from mcf.data.schema import Schema, orderedness, read_training_frame
from mcf.estimator.fitting import Fit, fit
from mcf.estimator.memory import check_memory
from mcf.estimator.scores import Scores
from mcf.parallel import open_pool
from mcf.problems import listing, suggestion

SET_ASIDE = -2  # a training row that had no weight, or served only centering or selection


@dataclass(frozen=True)
class Study:
    config: Config
    schema: Schema
    fit: Fit
    kept_frame: pd.DataFrame | None  # the training rows' columns that have a role
    position: Array | None  # where each row of the scores is in that frame

    @classmethod
    def train(cls, frame: pd.DataFrame, config: Config) -> Self:
        check_memory(frame, config)
        unordered = [x for x in config.confounders if not orderedness(frame[x], config)]
        refuse_ids(frame, unordered)
        return cls.retrain(frame, config)

    @classmethod
    def retrain(cls, frame: pd.DataFrame, config: Config) -> Self:
        """On part of a frame that has passed `train`, where many levels to a row prove nothing."""
        schema, sample, position = read_training_frame(frame, config)
        with open_pool(config) as pool:
            fitted = fit(sample, config, pool)
        assert fitted.training is not None
        kept = frame[list(config.columns)].copy()
        return cls(config, schema, fitted, kept, position[fitted.training.used])

    @property
    def frame(self) -> pd.DataFrame:
        if self.kept_frame is None:
            raise _without_data()
        return self.kept_frame

    @property
    def scores(self) -> Scores:
        if self.fit.training is None:
            raise _without_data()
        return self.fit.training.scores

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """Costly results that several methods share, such as the validator's refits."""
        return {}

    @cached_property
    def portable(self) -> Fit:
        """The fit without its rows: all that predicting needs, and all that workers are sent."""
        return replace(self.fit, training=None)

    @cached_property
    def score_row(self) -> Array:
        """For each row of the training frame, its row in the scores, or SET_ASIDE."""
        rows = np.full(len(self.frame), SET_ASIDE)
        rows[self.position] = np.arange(len(self.scores.sample))
        return rows

    @cached_property
    def known_rows(self) -> KnownRows:
        readers = self.schema.features.readers[: self.schema.modifiers]
        return KnownRows(self.frame, readers, self.config.columns)

    def outcomes(self, name: Hashable = None) -> list[int]:
        names = self.config.var_y_name
        if name is not None and name not in names:
            raise ValueError(f"{name!r} is not an outcome of this model. {suggestion(name, names)}")
        return list(range(len(names))) if name is None else [names.index(name)]

    def outcome(self, name: Hashable = None) -> int:
        if len(self.outcomes(name)) > 1:
            raise ValueError(
                f"Say which outcome: outcome= one of {listing(self.config.var_y_name)}."
            )
        return self.outcomes(name)[0]

    def refuse_instrument(self, method: str) -> None:
        if self.config.var_iv_name is not None:
            raise ValueError(
                f"{method} has no meaning with an instrument, which identifies effects among "
                "compliers only. Use ate, gate or iate; or, to study the instrument's own effect, "
                f"train with var_d_name={self.config.var_iv_name!r}."
            )

    def require_learners(self, method: str) -> None:
        centering = self.fit.centering
        if None in centering.propensity_models or None in centering.outcome_models[0]:
            raise ValueError(
                f"{method} retrains with your own learners, and a saved file does not hold "
                "them. Train the model again with lc_estimator and lc_propensity_estimator."
            )


def _without_data() -> ValueError:
    return ValueError(
        "This needs the training rows, but the model was saved with include_data=False. It still "
        "gives predict(new_rows).iate() and potential_outcomes(); for more, load a full file."
    )
