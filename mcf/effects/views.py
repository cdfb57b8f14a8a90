"""Row-level results in the caller's terms: potential outcomes, and plots of distributions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcf.effects.aggregates import effect_labels
from mcf.effects.individual import point_effects
from mcf.effects.population import Population
from mcf.estimator import Study
from mcf.estimator.scores import Target
from mcf.plots.distributions import plot_effects, plot_overlap
from mcf.plots.estimates import describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def potential_outcomes(population: Population, outcome: int, se: bool) -> pd.DataFrame:
    arms = population.study.schema.arms
    values = (
        np.sqrt(population.potential_variance(outcome))
        if se
        else population.potential_outcomes(outcome)
    )
    return pd.DataFrame(
        values[:, arms.shown], population.frame.index, [arms.labels[k] for k in arms.shown]
    )


def plot_individual(population: Population, targets: list[Target], ax: Axes | None) -> Axes:
    labels = effect_labels(population.study, targets)
    names = describe(labels, ["treatment", "control"])
    effects = {
        name: point_effects(population, target) for name, target in zip(names, targets, strict=True)
    }
    title = "Individual effects" + " among compliers" * (
        population.study.schema.treatment is not None
    )
    return plot_effects(effects, population.weight, title, labels.outcome[0], ax)


def plot_propensities(study: Study, label: Any, ax: Axes | None) -> Axes:
    scores, arms, floors = study.scores, study.schema.arms, study.fit.floors
    two = scores.sample.arms == 2
    poorest = (
        1
        if two
        else int(np.argmin(np.quantile(scores.propensity, 0.01, axis=0) / scores.sample.shares))
    )
    arm = poorest if label is None else arms.number(label)
    inside = scores.sample.indicators
    by_arm = {
        arms.labels[k]: (scores.propensity[inside[:, k], arm], scores.sample.weight[inside[:, k]])
        for k in arms.shown
    }
    return plot_overlap(
        by_arm, arms.labels[arm], [floors[arm], 1 - floors[1 - arm]] if two else [floors[arm]], ax
    )
