"""Checks a training frame once, and keeps what is needed to read later frames alike."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from mcf.checking import Expected, expect
from mcf.config import Config
from mcf.data.arms import Arms
from mcf.data.clusters import renumber
from mcf.data.columns import cluster_codes, has_order, number_columns
from mcf.data.copies import find_copies, join_clusters
from mcf.data.features import Features, Reader
from mcf.data.grid import Array
from mcf.data.identity import mix
from mcf.data.propensities import read_propensities
from mcf.data.reach import reaches
from mcf.data.sample import Frames, Rows, Sample
from mcf.state import Saved, State

LEAST_ROWS = 20


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What happened to each row of a frame, as a design reads it."""

    arm: Array  # (rows,)
    outcome: Array  # (rows, outcomes)
    columns: dict[str, Array] = field(default_factory=dict)  # any further roles


@dataclass(frozen=True, kw_only=True)
class Schema(Saved, kind="schema"):
    """How a frame's features become codes."""

    features: Features
    modifiers: int  # the first so many features may drive effects

    @classmethod
    def learn(cls, frame: pd.DataFrame, config: Config) -> Self:
        ordered = {name: orderedness(frame[name], config) for name in config.confounders}
        features = Features.learn(frame, ordered)
        modifiers = sum(name in config.features for name in features.names)
        return cls(features=features, modifiers=modifiers)

    @property
    def modifier_readers(self) -> list[Reader]:
        return self.features.readers[: self.modifiers]

    def name_of(self, features: tuple[int, ...]) -> str:
        """What a combination of features is called, such as "region × year"."""
        return " × ".join(str(self.features.names[feature]) for feature in features)

    def far_outside(self, frame: pd.DataFrame) -> Array:
        """Whether each row has a number far beyond the range that training saw."""
        outside = np.zeros(len(frame), bool)
        for reader, (low, high) in zip(self.features.readers, self._reaches, strict=True):
            if np.isfinite(high - low) and reader.name in frame.columns:
                values, _ = reader.read(frame[reader.name])
                outside |= np.isfinite(values) & ((values < low) | (values > high))
        return outside

    @cached_property
    def _reaches(self) -> Array:
        return reaches(self.features)

    def rows(self, frame: pd.DataFrame, arms: Arms, config: Config) -> Rows:
        """A frame to predict. It needs only the features that may drive effects."""
        columns = set(frame.columns)
        complete = columns.issuperset(self.features.names[self.modifiers :])
        codes, values = self.features.encode(frame, None if complete else self.modifiers)
        known = None
        if config.var_propensity_name and columns.issuperset(config.var_propensity_name):
            known = read_propensities(frame, config.var_propensity_name, arms)
        frames = None
        if config.has_learners and columns.issuperset(config.confounders):
            given = frame[list(config.confounders)]
            frames = Frames(given=given, features=self.features, varying=self.features.names)
        return Rows(
            codes=codes, values=values, complete=complete, known_propensity=known, frames=frames
        )

    def sample(
        self,
        frame: pd.DataFrame,
        observed: Observed,
        arms: Arms,
        config: Config,
        may_have_copies: bool = True,
    ) -> tuple[Sample, Array]:
        """The sample, and the position in the frame of each of its rows.

        Copies of rows are sought only if the frame `may_have_copies`.
        """
        if config.var_propensity_name:
            number_columns(frame, config.var_propensity_name, "propensity")  # refuses gaps
        rows = self.rows(frame, arms, config)
        values = [reader.read(frame[reader.name])[0] for reader in self.features.readers]
        # Copies of a row are not independent, so they stay together as a cluster's rows do.
        together = None
        if may_have_copies:
            together = find_copies(values, [observed.arm, *observed.outcome.T])
        if config.var_cluster_name is not None:
            given = cluster_codes(frame[config.var_cluster_name])
            together = given if together is None else join_clusters(given, together)

        # By cluster, then by what the rows hold: sorting the frame then changes no result.
        sort_keys = [*values[:2], mix([*rows.codes, observed.arm])]
        if together is None:
            order = np.lexsort(sort_keys)
            cluster = np.arange(len(frame))
        else:
            order = np.lexsort([*sort_keys, together])
            cluster = renumber(together[order])

        rows = rows.take(order)
        sample = Sample(
            codes=rows.codes,
            values=rows.values,
            grid=self.features.grid,
            modifiers=self.modifiers,
            arms=len(arms.labels),
            arm=observed.arm[order],
            outcome=observed.outcome[order],
            weight=read_weights(frame, config.var_w_name)[order],
            cluster=cluster,
            columns={role: values[order] for role, values in observed.columns.items()},
            known_propensity=rows.known_propensity,
            frames=rows.frames,
        )
        return sample, order

    def check(self, expected: Expected) -> None:
        self.features.check(expected)
        expect(0 <= self.modifiers <= len(expected.sizes), "modifiers among the features")

    def state(self) -> State:
        return {"features": self.features, "modifiers": self.modifiers}


def read_weights(frame: pd.DataFrame, name: Hashable) -> Array:
    """Sampling weights, of which the largest is 1."""
    if name is None:
        return np.ones(len(frame))
    weight = number_columns(frame, [name], "weight")[:, 0]
    if (weight < 0).any() or not weight.any():
        raise ValueError(
            f"Weights must be 0 or more, and not all 0, but {name!r} has {(weight < 0).sum():,} "
            f"negative and {(weight > 0).sum():,} positive values."
        )
    return weight / weight.max()


def orderedness(column: pd.Series, config: Config) -> bool:
    """As the keywords say; for a column that they do not class, as its dtype suggests."""
    if column.name in config.features:
        return column.name in config.var_x_name_ord
    return has_order(column)


def require_enough_rows(sample: Sample, arms: Arms, config: Config) -> None:
    """Every fold, and every share that is set aside, must get some of each arm."""
    for label, count in zip(arms.labels, sample.units_by_arm(), strict=True):
        if count < config.least_units:
            raise ValueError(
                f"Arm {label!r} of {arms.name!r} has {count} {sample.unit}, too few for "
                f"{config.lc_cs_cv_k} folds: it needs {config.least_units}. Drop the arm, merge "
                "it with another, or lower lc_cs_cv_k."
            )
    if len(sample) < LEAST_ROWS:
        raise ValueError(f"Training needs at least {LEAST_ROWS} rows, not {len(sample)}.")
