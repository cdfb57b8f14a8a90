"""Refuses, before the heavy work, a study whose estimates would mislead."""

import pandas as pd

from mcf.config import Config
from mcf.data import Sample
from mcf.data.hidden_panel import refuse_hidden_panel
from mcf.data.leaks import refuse_features_of_arm, refuse_features_of_outcomes
from mcf.data.outliers import refuse_wild_outcome
from mcf.data.propensities import check_propensities
from mcf.data.schema import Schema, require_enough_rows
from mcf.designs import Design


def check_study(
    frame: pd.DataFrame, sample: Sample, schema: Schema, design: Design, config: Config
) -> None:
    """`frame` has the sample's rows, in its order."""
    require_enough_rows(sample, design.arms, config)
    refuse_hidden_panel(frame, sample, schema.features, config)
    check_propensities(sample, design.arms, config.var_propensity_name)
    for arms, arm in design.choices(sample):
        refuse_features_of_arm(frame, sample, schema.features, arms, arm)
    refuse_features_of_outcomes(frame, sample, schema.features, design.outcomes)
    if not config.gen_keep_outliers:
        for name, values in zip(design.outcomes, sample.outcome.T, strict=True):
            refuse_wild_outcome(values, sample, name)
