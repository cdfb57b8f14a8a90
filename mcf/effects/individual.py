"""Results for each row: effects and potential outcomes on the caller's index, and their plot."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mcf.data import Array
from mcf.effects.labels import as_taken, target_labels
from mcf.effects.population import Population
from mcf.estimator import Target
from mcf.plots import Axes
from mcf.plots.distributions import plot_effects
from mcf.plots.estimates import describe
from mcf.problems import check_share

LEAST_COMPLIANCE = 0.2  # of the average; a local effect divides by it


def contrast(population: Population, target: Target) -> tuple[Array, Array]:
    """Each row's estimate and variance."""
    variance = target.of(target.of(population.covariance(target.outcome)))
    return target.of(population.effects(target.outcome).estimate), variance.clip(0)


def _local(population: Population, target: Target) -> tuple[Array, Array]:
    """Effects among compliers: the instrument's effect on the outcome over that on take-up."""
    fit = population.study.fit
    excess, excess_variance = contrast(population, target)
    first_stage, first_variance = contrast(population, target._replace(outcome=len(fit.models) - 1))
    average = fit.constant[-1, 1] + fit.shift[-1, 1]
    compliance = average * np.maximum(first_stage / average, LEAST_COMPLIANCE)
    deviation = excess / compliance
    variance = (excess_variance + deviation**2 * first_variance) / compliance**2
    room = np.ptp(fit.limits[target.outcome])
    return (fit.pass_through[target.outcome] + deviation).clip(-room, room), variance


def point_effects(population: Population, target: Target) -> Array:
    """The estimates alone, which for training rows need no pass through the trees."""
    if population.study.instrumented:
        return _local(population, target)[0]
    return target.of(population.effects(target.outcome).estimate)


def individual_effects(population: Population, target: Target, level: float = 0.95) -> pd.DataFrame:
    check_share("level", level)
    study = population.study
    estimate, variance = (_local if study.instrumented else contrast)(population, target)
    se, supported = np.sqrt(variance), population.supported(target)
    half_width, room = ndtri((1 + level) / 2) * se, np.ptp(study.fit.limits[target.outcome])
    lower, upper = np.clip([estimate - half_width, estimate + half_width], -room, room)
    known = pd.array([None] * len(se), "boolean") if supported is None else supported
    columns = {"estimate": estimate, "se": se, "lower": lower, "upper": upper, "on_support": known}
    table = pd.DataFrame(columns, index=population.frame.index)
    table.attrs["estimand"] = "individual effects" + " among compliers" * study.instrumented
    return table


def outcome_table(population: Population, outcome: int, se: bool) -> pd.DataFrame:
    arms = population.study.schema.arms
    values = (population.potential_variance if se else population.potential_outcomes)(outcome)
    table = pd.DataFrame(values[:, arms.shown], population.frame.index, arms.shown_labels)
    return table**0.5 if se else table


def plot_individual(population: Population, targets: list[Target], ax: Axes | None) -> Axes:
    study = population.study
    labels = as_taken(study, target_labels(study, targets))
    names = describe(labels, ["treatment", "control"])
    effects = {name: point_effects(population, t) for name, t in zip(names, targets, strict=True)}
    title = "Individual effects" + " among compliers" * study.instrumented
    return plot_effects(effects, population.weight, title, labels.outcome[0], ax)
