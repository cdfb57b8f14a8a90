"""Checks a training frame once, and keeps what is needed to read later frames alike."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data.arms import Arms
from mcf.data.columns import (
    cluster_codes,
    complete_numbers,
    holds_text,
    is_categorical,
    require_columns,
)
from mcf.data.features import Features
from mcf.data.grid import Array
from mcf.data.identity import mix
from mcf.data.propensities import check_propensities, read_propensities
from mcf.data.sample import Frames, Rows, Sample, renumber

LEAST_ROWS = 20


@dataclass(frozen=True)
class Schema:
    features: Features
    modifiers: int  # the first so many features may drive effects
    arms: Arms  # of the treatment, or of the instrument if there is one
    treatment: Arms | None  # with an instrument

    def rows(self, frame: pd.DataFrame, config: Config) -> Rows:
        """A frame to predict. It needs only the features that may drive effects."""
        complete = all(name in frame.columns for name in self.features.names[self.modifiers :])
        codes = self.features.encode(frame, None if complete else self.modifiers)
        known = None
        if config.var_propensity_name and set(config.var_propensity_name) <= set(frame.columns):
            known = read_propensities(frame, config.var_propensity_name, self.arms)
        learners = config.lc_estimator is not None or config.lc_propensity_estimator is not None
        frames = None
        if learners and all(name in frame.columns for name in config.confounders):
            frames = Frames(frame[list(config.confounders)], self.features.as_numbers(frame))
        return Rows(codes, complete, known, frames)


def read_training_frame(frame: pd.DataFrame, config: Config) -> tuple[Schema, Sample, Array]:
    """The schema, the sample, and the position in the frame of each of the sample's rows."""
    require_columns(frame, config.columns)
    frame = frame[list(config.columns)]
    weight = read_weights(frame, config.var_w_name)
    position = np.flatnonzero(weight > 0)
    if len(position) < len(frame):
        frame, weight = frame.iloc[position], weight[position]

    outcome = np.column_stack([complete_numbers(frame[y], "outcome") for y in config.var_y_name])
    treatment = None
    if config.var_iv_name is None:
        arms, arm = Arms.learn(frame[config.var_d_name], config.gen_control, "treatment")
    else:
        arms, arm = Arms.learn(frame[config.var_iv_name], None, "instrument", most=2)
        treatment, taken = Arms.learn(
            frame[config.var_d_name], config.gen_control, "treatment", most=2
        )
        outcome = np.column_stack([outcome, taken])
    cluster = np.zeros(len(frame), int)
    if config.var_cluster_name is not None:
        cluster = cluster_codes(frame[config.var_cluster_name])

    for name in config.var_propensity_name:
        complete_numbers(frame[name], "propensity")
    features = Features.learn(frame, {x: orderedness(frame[x], config) for x in config.confounders})
    schema = Schema(
        features, sum(name in config.features for name in features.names), arms, treatment
    )
    rows = schema.rows(frame, config)
    # An order that follows from the features: sorting the frame then changes no result.
    exact = [reader.read(frame[reader.name])[0] for reader in features.readers[:2]]
    order = np.lexsort([*exact, mix([*rows.codes, arm]), cluster])
    sample = Sample(
        codes=rows.codes.take(order, axis=1),
        grid=features.grid,
        modifiers=schema.modifiers,
        outcome=outcome[order],
        arm=arm[order],
        arms=len(arms.labels),
        weight=weight[order],
        cluster=np.arange(len(order))
        if config.var_cluster_name is None
        else renumber(cluster[order]),
        known_propensity=None if rows.known_propensity is None else rows.known_propensity[order],
        frames=rows.frames and rows.frames.take(order),
    )
    _check_size(sample, arms, config)
    check_propensities(sample, arms, config.var_propensity_name)
    return schema, sample, position[order]


def read_weights(frame: pd.DataFrame, name: Hashable) -> Array:
    """Sampling weights, of which the largest is 1."""
    if name is None:
        return np.ones(len(frame))
    weight = complete_numbers(frame[name], "weight")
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
    return bool(column.cat.ordered) if is_categorical(column) else not holds_text(column)


def _check_size(sample: Sample, arms: Arms, config: Config) -> None:
    needed = config.least_units
    unit = "clusters" if sample.clustered else "rows"
    for label, count in zip(arms.labels, sample.units_by_arm(), strict=True):
        if count < needed:
            raise ValueError(
                f"Arm {label!r} of {arms.name!r} has {count} {unit}, too few for "
                f"{config.lc_cs_cv_k} folds: it needs {needed}. Drop the arm, merge it with "
                "another, or lower lc_cs_cv_k."
            )
    if len(sample) < LEAST_ROWS:
        raise ValueError(f"Training needs at least {LEAST_ROWS} rows, not {len(sample)}.")
