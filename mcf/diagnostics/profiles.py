"""Who the rows with low and high predicted effects are."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mcf.designs import Target
from mcf.diagnostics.features import feature_terms, term_mean, term_variance
from mcf.effects import Estimates, Population
from mcf.effects.labels import glossary_of
from mcf.plots import Axes
from mcf.plots.diagnostics import plot_profiles
from mcf.problems import check_count
from mcf.sheets import Sheet
from mcf.tables import Table, as_text, number
from mcf.validation.calibration import UNRANKED, rank_group_effects, rank_groups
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
        """Return a row for each group: its effect, then the mean of each feature."""
        effects = self.effects.to_frame()
        # A feature may have the name of one of the effects' columns, such as "n".
        distinct_names = {name: f"{name} (feature)" for name in effects.columns}
        return effects.join(self.means.T.rename(columns=distinct_names), on="group")

    def sheet(self) -> Sheet:
        """The groups side by side: their effects, and below those the features' means."""
        effects = self.effects.sheet()
        by_group = effects.cells.set_index("Group").T
        means = self._by_label(self.means).map(number).set_axis(by_group.columns, axis=1)
        cells = pd.concat([by_group, means]).reset_index(names="Group")
        return replace(effects, cells=cells.rename_axis(columns=None))

    def _by_label(self, by_feature: pd.DataFrame) -> pd.DataFrame:
        return by_feature.rename(index=self.glossary.averaged)

    def __repr__(self) -> str:
        means = as_text(self._by_label(self.means).reset_index(names="feature"))
        return f"{self.effects!r}\n\n{self.title}\n{means}"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the features that set the groups apart most, with each group's effect."""
        means = self._by_label(self.means)
        standardised = self._by_label(self.standardised)
        effects = self.effects.in_units(self.effects.to_frame())
        return plot_profiles(means, standardised, effects, self.title, ax)


def profile(population: Population, target: Target, groups: int, folds: int) -> Profile:
    """Cut the sequential folds into groups by predicted effect, and describe each group."""
    population.require_training("analyse")
    check_count("groups", groups, 2)
    study = population.study
    refits = folded_refits(study, folds, target.outcome, sequential=True)
    member = rank_groups(study.scores, refits, target, groups, population.in_scores)

    ranked_weight = study.scores.sample.weight * (member != UNRANKED)
    group_weights = [ranked_weight * (member == group) for group in range(groups)]
    means = {}
    standardised = {}
    for name, values in feature_terms(study).items():
        means[name] = np.array([term_mean(values, weight) for weight in group_weights])
        overall_mean = term_mean(values, ranked_weight)
        deviation = np.sqrt(term_variance(values, ranked_weight))
        standardised[name] = (means[name] - overall_mean) / (deviation or 1)

    group_labels = range(1, groups + 1)
    effects = rank_group_effects(study, refits, [target], groups, population.in_scores)
    return Profile(
        effects=effects.labelled(glossary_of(study)),
        means=pd.DataFrame(means, index=group_labels).T,
        standardised=pd.DataFrame(standardised, index=group_labels).T,
    )
