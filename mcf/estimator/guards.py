"""Refuses, before the heavy work, a study whose estimates would mislead."""

from dataclasses import replace

import pandas as pd

from mcf.config import Config
from mcf.data import Sample
from mcf.data.hidden_panel import refuse_hidden_panel
from mcf.data.leaks import refuse_features_of_arm, refuse_features_of_outcomes
from mcf.data.outliers import refuse_wild_values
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
    for j, name in enumerate(design.outcomes):
        seen = design.recording.seen(sample, j)
        own = replace(sample, outcome=sample.outcome[:, [j]]).take(seen)
        if not len(own):  # The recording says why that will not do.
            continue
        refuse_features_of_outcomes(
            frame if seen.all() else frame[seen], own, schema.features, (name,)
        )
        if not config.gen_keep_outliers:
            refuse_wild_values(own.outcome[:, 0], own, name, "outcome")
    if not config.gen_keep_outliers:
        for name, values in design.amounts(sample).items():
            refuse_wild_values(values, sample, name, "dose")
