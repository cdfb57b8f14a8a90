"""Individual effects as tables on the caller's index."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mcf.config import check_share
from mcf.data.grid import Array
from mcf.effects.population import Population
from mcf.estimator.scores import Target

LEAST_COMPLIANCE = 0.2  # of the average; a local effect divides by it


def contrast(population: Population, target: Target) -> tuple[Array, Array]:
    """Each row's estimate and variance."""
    found = population.effects_with_covariance(target.outcome)
    assert found.covariance is not None
    return target.of(found.estimate), target.of(target.of(found.covariance)).clip(0)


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
    if population.study.schema.treatment is None:
        return target.of(population.effects(target.outcome))
    return _local(population, target)[0]


def individual_effects(population: Population, target: Target, level: float = 0.95) -> pd.DataFrame:
    check_share("level", level)
    study = population.study
    estimate, variance = (contrast if study.config.var_iv_name is None else _local)(
        population, target
    )
    se, supported = np.sqrt(variance), population.supported(target)
    half_width, room = ndtri((1 + level) / 2) * se, np.ptp(study.fit.limits[target.outcome])
    table = pd.DataFrame(
        {
            "estimate": estimate,
            "se": se,
            "lower": (estimate - half_width).clip(-room, room),
            "upper": (estimate + half_width).clip(-room, room),
            "on_support": pd.array([None] * len(se), "boolean") if supported is None else supported,
        },
        index=population.frame.index,
    )
    table.attrs["estimand"] = "individual effects" + " among compliers" * (
        study.config.var_iv_name is not None
    )
    return table
