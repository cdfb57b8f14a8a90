"""Results for each row: effects and potential outcomes on the caller's index, and their plot."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mcf.data import Array
from mcf.designs import Design, Question, Target
from mcf.effects.labels import glossary_of, label_of, target_labels
from mcf.effects.population import Population
from mcf.glossary import Glossary
from mcf.plots import Axes
from mcf.plots.distributions import plot_effects
from mcf.problems import NotApplicable, check_share


def point_effects(population: Population, target: Target) -> Array:
    """The estimates alone, which for training rows need no pass through the trees."""
    estimate = population.study.design.individual_estimate(target, population.predictions)
    return _possible(population, target, estimate)


def _possible(population: Population, target: Target, effects: Array) -> Array:
    """No effect is larger than the range of a bounded outcome."""
    widest = np.ptp(population.study.limits(target.outcome))
    return effects.clip(-widest, widest)


def individual_effects(population: Population, target: Target, level: float = 0.95) -> pd.DataFrame:
    """Each row's effect with a normal interval, and whether the row has common support."""
    design = population.study.design
    # The variances come first, as their pass through the models brings the estimates too.
    se = np.sqrt(design.individual_variance(target, population.predictions))
    estimate = point_effects(population, target)
    table = effect_table(
        design, label_of(design, target), estimate, se, population.supported(target), level
    )
    for end in ("lower", "upper"):
        table[end] = _possible(population, target, table[end].to_numpy())
    table.index = population.frame.index
    return table


def option_table(
    population: Population, outcome: int, labels: list[Any], supported: Array, level: float
) -> pd.DataFrame:
    """Each row's effect of the second of two options, such as doses, against the first."""
    design = population.study.design
    se = np.sqrt(design.option_variances(labels, outcome, population.predictions)[:, 1])
    estimate = design.option_effects(labels, outcome, population.predictions)[:, 1]
    contrast = {"outcome": design.outcomes[outcome], "treatment": labels[1], "control": labels[0]}
    table = effect_table(design, contrast, estimate, se, supported, level)
    return table.set_axis(population.frame.index)


def effect_table(
    design: Design,
    contrast: dict[str, Any],
    estimate: Array,
    se: Array,
    supported: Array | None,
    level: float,
) -> pd.DataFrame:
    """Individual effects with normal intervals, in a table that names its contrast."""
    check_share("level", level)
    half_width = ndtri((1 + level) / 2) * se
    columns = {
        "estimate": estimate,
        "se": se,
        "lower": estimate - half_width,
        "upper": estimate + half_width,
        "on_support": pd.array([None] * len(se), "boolean") if supported is None else supported,
    }
    table = pd.DataFrame(columns)
    table.attrs["estimand"] = f"individual effects {design.whom}".strip()
    table.attrs.update(contrast)
    table.columns.name = "{outcome}: {treatment} vs {control}".format_map(contrast)
    return table


def outcome_table(population: Population, outcome: int, se: bool) -> pd.DataFrame:
    """Each row's expected outcome in each arm or, with `se`, its standard error."""
    population.study.design.require(Question.LEVELS, "potential_outcomes")
    arms = population.study.arms
    if se:
        variance = population.predictions.potential_variance(outcome)
        values = np.sqrt(require_predicted(population, variance))
    else:
        values = require_predicted(population, population.predictions.potential_outcomes(outcome))
    return pd.DataFrame(values[:, arms.shown], population.frame.index, arms.shown_labels)


def require_predicted(population: Population, outcomes: Array | None) -> Array:
    """The potential outcomes, or an error that says what the rows or the model lack."""
    if outcomes is not None:
        return outcomes
    config = population.study.config
    needed = (*config.confounders, *config.var_propensity_name)
    if absent := [name for name in needed if name not in population.frame]:
        lacking = f"the columns {absent}"
    else:
        lacking = "your own learners, which a saved file does not hold"
    raise NotApplicable(f"Potential outcomes of new rows need {lacking}; iate() does not.")


def plot_individual(population: Population, targets: list[Target], ax: Axes | None) -> Axes:
    """The distribution of each target's individual effects."""
    design = population.study.design
    labels = target_labels(design, targets)
    glossary = glossary_of(population.study)
    effects = {}
    for target, row in zip(targets, labels.itertuples(), strict=True):
        contrast = f"{glossary.arm(row.treatment)} vs {glossary.arm(row.control)}"
        effects[contrast] = point_effects(population, target)
    title = f"Individual effects {design.whom}".strip()
    return plot_in_units(effects, population.weight, title, labels.outcome[0], glossary, ax)


def plot_in_units(
    effects: dict[str, Array],
    weight: Array,
    title: str,
    outcome: Any,
    glossary: Glossary,
    ax: Axes | None,
) -> Axes:
    """The distributions of effects on an outcome, under its label and in its unit."""
    unit = glossary.unit(outcome)
    scaled = {name: unit.factor * values for name, values in effects.items()}
    return plot_effects(scaled, weight, title, unit.after(glossary.name(outcome)), ax)
