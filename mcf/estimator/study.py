"""A fit together with the caller's names and rows: all that a trained model is."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data import Array
from mcf.data.identity import KnownRows
from mcf.data.schema import Schema, read_training_frame
from mcf.estimator.fitted import WITHOUT_ROWS, Fit
from mcf.estimator.fitting import fit
from mcf.estimator.scores import Scores, Target
from mcf.parallel import open_pool
from mcf.problems import listing, require_among, suggestion

SET_ASIDE = -2  # a training row that had no weight, or served only centering or selection


class Which(TypedDict, total=False):
    """The keywords that pick among a model's effects."""

    treatment: Any
    control: Any
    outcome: Hashable


@dataclass(frozen=True)
class Study:
    config: Config
    schema: Schema
    fit: Fit
    frame: pd.DataFrame  # the training rows' columns that have a role
    position: Array  # where each row of the scores is in that frame

    @classmethod
    def train(cls, frame: pd.DataFrame, config: Config) -> Self:
        with open_pool(config) as pool:
            schema, sample, position = read_training_frame(frame, config)
            fitted = fit(sample, config, pool)
        kept = frame[list(config.columns)].copy()
        return cls(config, schema, fitted, kept, position[fitted.training.used])

    def without_rows(self) -> Self:
        fit = replace(self.fit, kept_training=None)
        return replace(self, fit=fit, frame=pd.DataFrame(), position=self.position[:0])

    def require_rows(self) -> None:
        if not self.has_rows:
            raise ValueError(WITHOUT_ROWS)

    @property
    def has_rows(self) -> bool:
        return self.fit.kept_training is not None

    @property
    def instrumented(self) -> bool:
        return self.schema.treatment is not None

    @property
    def scores(self) -> Scores:
        return self.fit.training.scores

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """Costly results that several methods share, such as the validator's refits."""
        return {}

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
        if name is None:
            return list(range(len(names)))
        require_among(name, names, "an outcome of this model")
        return [names.index(name)]

    def outcome(self, name: Hashable = None, keyword: str = "outcome") -> int:
        first, *others = self.outcomes(name)
        if others:
            names = listing(self.config.var_y_name)
            raise ValueError(f"Say which outcome: {keyword}= one of {names}.")
        return first

    def targets(self, treated: bool = False, /, **which: Unpack[Which]) -> list[Target]:
        """A target for each outcome and contrast that the caller's labels allow."""
        for name in which.keys() - Which.__annotations__.keys():
            raise TypeError(f"{name!r} is not a keyword. {suggestion(name, Which.__annotations__)}")
        treatment, control = which.get("treatment"), which.get("control")
        if self.instrumented and (treatment is not None or control is not None):
            raise ValueError("An instrument gives one contrast; leave out treatment and control.")
        pairs = self.schema.arms.contrasts(treatment, control)
        return [Target(j, *p, treated) for j in self.outcomes(which.get("outcome")) for p in pairs]

    def outcome_targets(self, **which: Unpack[Which]) -> list[Target]:
        """As `targets`, where these must all be of one outcome."""
        targets = self.targets(**which)
        self.outcome(which.get("outcome"))
        return targets

    def target(self, **which: Unpack[Which]) -> Target:
        """The only target that the labels allow, or an error that says which is missing."""
        first, *others = self.outcome_targets(**which)
        if others:
            labels = listing(self.schema.arms.labels[target.arm] for target in (first, *others))
            raise ValueError(f"Say which arm: treatment= one of {labels}.")
        return first

    def refuse_instrument(self, method: str) -> None:
        if self.instrumented:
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
