"""Row-level results in the caller's terms: potential outcomes, and plots of distributions."""

from typing import Any

import numpy as np
import pandas as pd

from mcf.effects.individual import point_effects
from mcf.effects.labels import as_taken, target_labels
from mcf.effects.population import Population
from mcf.estimator import Study, Target
from mcf.plots import Axes
from mcf.plots.distributions import plot_effects, plot_overlap
from mcf.plots.estimates import describe


def potential_outcomes(population: Population, outcome: int, se: bool) -> pd.DataFrame:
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


def plot_propensities(study: Study, label: Any, ax: Axes | None) -> Axes:
    sample, propensity, arms = study.scores.sample, study.scores.propensity, study.schema.arms
    poorest = int(np.argmin(np.quantile(propensity, 0.01, axis=0) / sample.shares))
    arm = arms.number(label) if label is not None else 1 if sample.arms == 2 else poorest
    members = {arms.labels[k]: sample.arm == k for k in arms.shown}
    by_arm = {name: (propensity[rows, arm], sample.weight[rows]) for name, rows in members.items()}
    floors = study.fit.floors
    limits = [floors[arm], 1 - floors[1 - arm]] if sample.arms == 2 else [floors[arm]]
    return plot_overlap(by_arm, arms.labels[arm], limits, ax)
