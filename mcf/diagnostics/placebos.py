"""Effects that must be zero, from a model that is retrained with the same settings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data.sample import Stream, generator, starts
from mcf.effects import Estimates, Population
from mcf.effects.aggregates import effect_targets, group_effects
from mcf.effects.groups import Column, everyone
from mcf.estimator import Study

TREES = 200  # an average hardly depends on more


def placebo(population: Population, column: Column) -> Estimates:
    population.require_training("placebo")
    study = population.study
    study.require_learners("placebo")
    frame, config = (
        _among_controls(population) if column is None else _on_outcome(population, column)
    )
    retrained = Population(
        Study.retrain(frame, replace(config, cf_boot=min(config.cf_boot, TREES))), None
    )
    found = group_effects(retrained, everyone(retrained), effect_targets(retrained.study))
    kind = (
        "arms simulated among controls"
        if column is None
        else "an outcome that treatment cannot change"
    )
    return replace(found, title=f"Placebo effects, which should be zero: {kind}")


def _training_frame(population: Population, rows: np.ndarray) -> pd.DataFrame:
    assert population.study.position is not None
    return population.study.frame.iloc[population.study.position[rows]].copy()


def _on_outcome(population: Population, by: Column) -> tuple[pd.DataFrame, Config]:
    """A feature that becomes the outcome stops being a feature."""
    column, config = population.column(by), population.study.config
    name = "placebo" if column.name is None else column.name
    if name in (*config.var_y_name, config.var_d_name, config.var_iv_name):
        raise ValueError(
            f"{name!r} is an outcome or the treatment. A placebo outcome is fixed before "
            "treatment, such as past earnings."
        )
    frame = _training_frame(population, population.score_row[population.scored])
    frame[name] = column[population.scored].array
    roles = ("var_x_name_ord", "var_x_name_unord", "var_x_name_adjust")
    features = {
        role: tuple(other for other in getattr(config, role) if other != name) for role in roles
    }
    return frame, replace(config, var_y_name=(name,), **features)  # type: ignore[arg-type]


def _among_controls(population: Population) -> tuple[pd.DataFrame, Config]:
    """Arms are drawn by the estimated propensities, by cluster if they really were."""
    study, scores = population.study, population.study.scores
    study.refuse_instrument("A simulated treatment")
    sample, first = scores.sample, starts(scores.sample.cluster)
    chance = scores.propensity.cumsum(axis=1)[:, :-1]
    arm = (
        generator(study.config.gen_seed, Stream.DIAGNOSTICS).random((len(sample), 1)) > chance
    ).sum(axis=1)
    if (sample.arm == sample.arm[first][sample.cluster]).all():
        arm = arm[first][sample.cluster]
    rows, arms = np.flatnonzero(population.in_scores & (sample.arm == 0)), study.schema.arms
    frame = _training_frame(population, rows)
    frame[arms.name] = pd.Categorical.from_codes(
        np.argsort(arms.shown)[arm[rows]], [arms.labels[k] for k in arms.shown]
    )
    return frame, replace(study.config, gen_control=arms.labels[0])
