"""Effects that must be zero, from a model that is retrained with the same settings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data import Stream, generator, starts
from mcf.effects import Estimates, Population
from mcf.effects.aggregates import group_effects
from mcf.effects.groups import Column, everyone
from mcf.estimator import Study

TREES = 200  # an average hardly depends on more


def placebo(population: Population, column: Column) -> Estimates:
    population.require_training("placebo", instruments=column is not None)
    population.study.require_learners("placebo")
    if column is None:
        kind, (frame, config) = "arms simulated among controls", _among_controls(population)
    else:
        kind = "an outcome that treatment cannot change"
        frame, config = _on_outcome(population, column)
    rows = Population(Study.train(frame, replace(config, cf_boot=min(config.cf_boot, TREES))), None)
    found = group_effects(rows, everyone(rows), rows.study.targets())
    return replace(found, title=f"Placebo effects, which should be zero: {kind}")


def _on_outcome(population: Population, by: Column) -> tuple[pd.DataFrame, Config]:
    """A feature that becomes the outcome stops being a feature."""
    column, study, config = population.column(by), population.study, population.study.config
    name = "placebo" if column.name is None else column.name
    if name in (*config.var_y_name, config.var_d_name, config.var_iv_name):
        raise ValueError(
            f"{name!r} is an outcome or the treatment. A placebo outcome is fixed before "
            "treatment, such as past earnings."
        )
    frame = study.frame.iloc[study.position[population.score_row[population.scored]]].copy()
    frame[name] = column[population.scored].array
    roles = ("var_x_name_ord", "var_x_name_unord", "var_x_name_adjust")
    features: dict = {role: [x for x in getattr(config, role) if x != name] for role in roles}
    return frame, replace(config, var_y_name=(name,), **features)


def _among_controls(population: Population) -> tuple[pd.DataFrame, Config]:
    """Arms are drawn by the estimated propensities, by cluster if they really were."""
    study, sample = population.study, population.study.scores.sample
    draws = generator(study.config.gen_seed, Stream.DIAGNOSTICS).random((len(sample), 1))
    arm = (draws > study.scores.propensity.cumsum(axis=1)[:, :-1]).sum(axis=1)
    first = starts(sample.cluster)[sample.cluster]
    if (sample.arm == sample.arm[first]).all():
        arm = arm[first]
    rows, arms = population.in_scores & (sample.arm == 0), study.schema.arms
    frame, codes = study.frame.iloc[study.position[rows]].copy(), np.argsort(arms.shown)[arm[rows]]
    frame[arms.name] = pd.Categorical.from_codes(codes, arms.shown_labels)
    return frame, replace(study.config, gen_control=arms.labels[0])
