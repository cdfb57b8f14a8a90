"""Who the rows with low and high predicted effects are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcf.diagnostics.shared import feature_terms, moments
from mcf.effects import Estimates, Population
from mcf.estimator import Target
from mcf.plots import Axes
from mcf.plots.diagnostics import plot_profiles
from mcf.problems import check_count
from mcf.tables import Table, as_text
from mcf.validation.calibration import rank_group_effects, rank_groups
from mcf.validation.refits import folded_refits


@dataclass(frozen=True, repr=False, eq=False)
class Profile(Table):
    """Groups of rising predicted effect, formed by models that never saw their rows.

    Attributes:
        effects: Each group's doubly robust effect.
        means: Each feature's mean (rows) in each group (columns).
        standardised: Those means less the overall mean, in standard deviations.
    """

    effects: Estimates
    means: pd.DataFrame
    standardised: pd.DataFrame
    title: str = "Who is in each group of predicted effect"

    def to_frame(self) -> pd.DataFrame:
        """A row for each group: its effect, then the mean of each feature."""
        effects = self.effects.to_frame()
        means = self.means.T.rename(columns={name: f"{name} (feature)" for name in effects})
        return effects.join(means, on="group")

    def __repr__(self) -> str:
        means = as_text(self.means.reset_index(names="feature"))
        return f"{self.effects!r}\n\n{self.title}\n{means}"

    def plot(self, ax: Axes | None = None) -> Axes:
        """The features that set the groups apart most, with each group's effect."""
        return plot_profiles(self.means, self.standardised, self.effects.to_frame(), self.title, ax)


def profile(population: Population, target: Target, groups: int, folds: int) -> Profile:
    population.require_training("analyse")
    study, weight = population.study, population.study.scores.sample.weight
    check_count("groups", groups, 2)
    refits = folded_refits(study, folds, target.outcome, sequential=True)
    member = rank_groups(study, refits, target, groups, population.in_scores)
    means, standardised = {}, {}
    for name, values in feature_terms(study).items():
        mean, variance = moments(values, weight * (member >= 0))
        means[name] = np.array([moments(values, weight * (member == g))[0] for g in range(groups)])
        standardised[name] = (means[name] - mean) / (np.sqrt(variance) or 1)
    effects = rank_group_effects(study, refits, [target], groups, population.in_scores)
    tables = (pd.DataFrame(table, range(1, groups + 1)).T for table in (means, standardised))
    return Profile(effects, *tables)
