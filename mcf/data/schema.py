"""Checks a training frame once, and keeps what is needed to read later frames alike."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data.arms import Arms
from mcf.data.columns import cluster_codes, has_order, number_columns, require_columns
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
        columns, known, frames = set(frame.columns), None, None
        complete = columns.issuperset(self.features.names[self.modifiers :])
        codes = self.features.encode(frame, None if complete else self.modifiers)
        if config.var_propensity_name and columns.issuperset(config.var_propensity_name):
            known = read_propensities(frame, config.var_propensity_name, self.arms)
        if config.has_learners and columns.issuperset(config.confounders):
            frames = Frames(frame[list(config.confounders)], self.features.as_numbers(frame))
        return Rows(codes, complete, known, frames)


def read_training_frame(frame: pd.DataFrame, config: Config) -> tuple[Schema, Sample, Array]:
    """The schema, the sample, and the position in the frame of each of the sample's rows."""
    require_columns(frame, config.columns)
    weight = read_weights(frame, config.var_w_name)
    position = np.flatnonzero(weight > 0)
    if len(position) < len(frame):
        frame, weight = frame[list(config.columns)].iloc[position], weight[position]

    outcome, taken = number_columns(frame, config.var_y_name, "outcome"), frame[config.var_d_name]
    if config.var_iv_name is None:
        treatment, (arms, arm) = None, Arms.learn(taken, config.gen_control, "treatment")
    else:
        arms, arm = Arms.learn(frame[config.var_iv_name], None, "instrument", most=2)
        treatment, taken = Arms.learn(taken, config.gen_control, "treatment", most=2)
        outcome = np.column_stack([outcome, taken])
    clustered = config.var_cluster_name is not None
    cluster = cluster_codes(frame[config.var_cluster_name]) if clustered else np.zeros_like(arm)
    if config.var_propensity_name:
        number_columns(frame, config.var_propensity_name, "propensity")

    features = Features.learn(frame, {x: orderedness(frame[x], config) for x in config.confounders})
    modifiers = sum(name in config.features for name in features.names)
    schema = Schema(features, modifiers, arms, treatment)
    rows = schema.rows(frame, config)
    # An order that follows from the features: sorting the frame then changes no result.
    exact = [reader.read(frame[reader.name])[0] for reader in features.readers[:2]]
    order = np.lexsort([*exact, mix([*rows.codes, arm]), cluster])
    cluster = renumber(cluster[order]) if clustered else np.arange(len(order))
    codes, _, known, frames = rows.take(order)
    by_row = outcome[order], arm[order], weight[order], cluster, known, frames
    sample = Sample(codes, features.grid, modifiers, len(arms.labels), *by_row)
    _check_size(sample, arms, config)
    check_propensities(sample, arms, config.var_propensity_name)
    return schema, sample, position[order]


def read_weights(frame: pd.DataFrame, name: Hashable) -> Array:
    """Sampling weights, of which the largest is 1."""
    if name is None:
        return np.ones(len(frame))
    (weight,) = number_columns(frame, [name], "weight").T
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


def _check_size(sample: Sample, arms: Arms, config: Config) -> None:
    for label, count in zip(arms.labels, sample.units_by_arm(), strict=True):
        if count < config.least_units:
            raise ValueError(
                f"Arm {label!r} of {arms.name!r} has {count} {sample.unit}, too few for "
                f"{config.lc_cs_cv_k} folds: it needs {config.least_units}. Drop the arm, merge "
                "it with another, or lower lc_cs_cv_k."
            )
    if len(sample) < LEAST_ROWS:
        raise ValueError(f"Training needs at least {LEAST_ROWS} rows, not {len(sample)}.")
