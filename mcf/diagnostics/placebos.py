"""Effects that must be zero, from a model that is retrained with the same settings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mcf.config import Config, Names
from mcf.data import Array, Stream, generator, starts
from mcf.designs import Question, Scores
from mcf.effects import Estimates, Population
from mcf.effects.aggregates import group_effects
from mcf.effects.groups import Column, everyone

# An average effect hardly depends on further trees.
MOST_TREES = 200


def placebo(population: Population, column: Column) -> Estimates:
    """Estimate the effects on `column`; or, without one, those of arms that nobody received."""
    population.require_training("placebo", Question.SIMULATED_ARMS if column is None else None)
    population.study.require_learners("placebo")
    if column is None:
        kind = "arms simulated among controls"
        frame, config = _with_placebo_arms(population)
    else:
        kind = "an outcome that treatment cannot change"
        frame, config = _with_placebo_outcome(population, column)

    study = population.study.retrain(
        frame, replace(config, cf_boot=min(config.cf_boot, MOST_TREES))
    )
    training_rows = Population(study, None)
    effects = group_effects(training_rows, everyone(training_rows), study.targets())
    return replace(effects, title=f"Placebo effects, which should be zero: {kind}")


def _with_placebo_outcome(population: Population, column: Column) -> tuple[pd.DataFrame, Config]:
    """Return the rows and settings that make a column the outcome, and no longer a feature."""
    study = population.study
    config = study.config
    values = population.column(column)
    name = "placebo" if values.name is None else values.name
    if name in (
        *config.var_y_name,
        *study.design.responses,
        study.arms.name,
        *config.treatment_columns,
    ):
        raise ValueError(
            f"{name!r} is an outcome or the treatment. A placebo outcome is fixed before "
            "treatment, such as past earnings."
        )

    score_rows = population.score_row[population.scored]
    frame = study.frame.iloc[study.position[score_rows]].copy()
    frame[name] = values[population.scored].array

    def without_outcome(features: Names) -> Names:
        return tuple(feature for feature in features if feature != name)

    settings = replace(
        config,
        var_y_name=(name,),
        gen_control=study.design.control,
        var_event_name=None,
        gen_horizon=None,
        gen_y_type=Config.gen_y_type,
        var_x_name_ord=without_outcome(config.var_x_name_ord),
        var_x_name_unord=without_outcome(config.var_x_name_unord),
        var_x_name_adjust=without_outcome(config.var_x_name_adjust),
    )
    return frame, settings


def _with_placebo_arms(population: Population) -> tuple[pd.DataFrame, Config]:
    """Return the control rows with simulated arms, and the settings to train on them."""
    study = population.study
    arms = study.arms
    simulated = draw_arms(study.scores, generator(study.config.gen_seed, Stream.DIAGNOSTICS))
    controls = population.in_scores & (study.scores.sample.arm == 0)
    frame = study.frame.iloc[study.position[controls]].copy()

    # Categories keep the arms in the order in which results show them.
    place_shown = np.argsort(arms.shown)
    codes = place_shown[simulated[controls]]
    frame[arms.name] = pd.Categorical.from_codes(codes, arms.shown_labels)
    return frame, replace(study.config, gen_control=arms.labels[0])


def draw_arms(scores: Scores, rng: np.random.Generator) -> Array:
    """Draw each row's arm by its propensities; by whole clusters if the real arms were."""
    sample = scores.sample
    # With propensities 0.5, 0.3 and 0.2, a draw of 0.7 passes one of the thresholds 0.5 and 0.8.
    thresholds = scores.propensity.cumsum(axis=1)[:, :-1]
    draws = rng.random((len(sample), 1))
    arm = np.count_nonzero(draws > thresholds, axis=1)

    first_of_cluster = starts(sample.cluster)[sample.cluster]
    assigned_by_cluster = (sample.arm == sample.arm[first_of_cluster]).all()
    return arm[first_of_cluster] if assigned_by_cluster else arm
