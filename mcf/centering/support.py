"""Common support: where an arm is likely enough for rows to have counterparts in it."""

import numpy as np

from mcf.config import Config
from mcf.data import Array, Sample

DEFAULT_FLOOR = 1 / 20  # of the arm's overall share


def support_floors(sample: Sample, propensity: Array, config: Config) -> Array:
    """(arms,): a row has support in an arm when its propensity is at least the arm's floor."""
    if config.cs_type == "min_max":
        return np.where(sample.indicators, propensity, 1).min(axis=0)
    return floor_of_share(sample.shares, config)


def floor_of_share(share: Array, config: Config) -> Array:
    """The floors of arms that have these shares of the rows."""
    if config.cs_type == "off":
        return np.zeros(share.shape)
    if config.cs_min_p is not None:
        return np.full(share.shape, config.cs_min_p)
    return DEFAULT_FLOOR * share
