"""Refuses, before the heavy work, a study whose estimates would mislead."""

import pandas as pd

from mcf.config import Config
from mcf.data import Sample
from mcf.data.propensities import check_propensities
from mcf.data.schema import Schema, require_enough_rows
from mcf.designs import Design


def check_study(
    frame: pd.DataFrame, sample: Sample, schema: Schema, design: Design, config: Config
) -> None:
    """`frame` has the sample's rows, in its order."""
    require_enough_rows(sample, design.arms, config)
    check_propensities(sample, design.arms, config.var_propensity_name)
