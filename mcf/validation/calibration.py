"""Whether predicted effects have the right size, judged on rows that their model never saw.

Both checks follow Chernozhukov, Demirer, Duflo and Fernández-Val: the best linear predictor of the
effects from their predictions, and the average effects of groups sorted by prediction.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.designs import Scores, Target
from mcf.effects import Estimates, gather, p_values, score_means, t_ratio, target_labels
from mcf.effects.aggregates import as_effects
from mcf.effects.regression import regress_scores
from mcf.estimator import Study
from mcf.plots.estimates import Layout
from mcf.validation.refits import Refits

# A prediction within this fraction of its fold's mean differs from it by rounding alone.
RELATIVE_ROUNDING = 1e-9
# The group of a row that is not ranked.
UNRANKED = -1


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Estimates):
    """Coefficients of the mean and centred predictions. `p_value_one` tests each against 1."""

    def to_frame(self, level: float = 0.95, simultaneous: bool = False) -> pd.DataFrame:
        """Return the usual table of estimates, and the column `p_value_one`."""
        against_one = p_values(t_ratio(self.estimate - 1, self.se), self.df)
        return super().to_frame(level, simultaneous).assign(p_value_one=against_one)

    @property
    def conclusion(self) -> str:
        """How to read the slope."""
        return (
            "A slope of 1 means that predicted differences have the right size; below 1 they "
            "are exaggerated, above 1 understated. p_value tests against 0, p_value_one against 1."
        )


def calibrate(study: Study, refits: Refits, targets: list[Target]) -> Calibration:
    """Fit Γ = a τ̄ + b (τ̂ - τ̄) + noise, where τ̄ is the mean of the predictions τ̂ in a row's fold.

    If the predictions are right on average, a is 1. If their differences are right, b is 1.
    """
    scores = study.scores
    fold = refits.split.fold
    parts = []
    for target in targets:
        rows = (fold >= refits.split.first) & scores.supported(target)
        terms = _mean_and_deviation(target.of(refits.effects), scores.sample.weight * rows, fold)
        parts.append(regress_scores(study.scores, target, rows, terms))

    labels = target_labels(study.design, targets, {"term": ["mean", "slope"]})
    layout = Layout(value="Calibration coefficient")
    return Calibration.of(gather(parts, "Calibration", labels, layout))


def _mean_and_deviation(predicted: Array, weight: Array, fold: Array) -> Array:
    """Return (rows, 2): the mean prediction of each row's fold, and the row's deviation from it."""
    fold_weight = np.bincount(fold, weight)
    fold_weight[fold_weight == 0] = 1  # a fold that is not tested gets a mean of zero
    fold_mean = np.bincount(fold, weight * predicted) / fold_weight
    mean = fold_mean[fold]
    deviation = predicted - mean
    # Constant predictions have no slope, and must not get one from rounding errors.
    varies = np.abs(deviation) > RELATIVE_ROUNDING * np.abs(mean)
    return np.column_stack([mean, np.where(varies, deviation, 0)])


def rank_groups(
    scores: Scores, refits: Refits, target: Target, groups: int, among: Array | bool = True
) -> Array:
    """Return each scored row's group within its fold, from 0 for the lowest priority.

    A row is UNRANKED if its fold is not tested, if it lacks support, or if `among` leaves it out.
    """
    priority = target.of(refits.priorities)
    eligible = scores.supported(target) & among
    member = np.full(len(priority), UNRANKED)
    for fold in refits.split.tested:
        rows = np.flatnonzero((refits.split.fold == fold) & eligible)
        member[rows] = _quantile_groups(priority[rows], scores.sample.weight[rows], groups)
    return member


def _quantile_groups(values: Array, weight: Array, groups: int) -> Array:
    """Cut rows into groups of about equal weight. Tied rows go where the middle of the tie falls.

    For example, the equally weighted values 1, 2, 2, 2, 3 have their middles at the shares 0.1, 0.5
    and 0.9. Of three groups, they are in 0, 1, 1, 1 and 2.
    """
    _, tie = np.unique(values, return_inverse=True)
    mass = np.bincount(tie, weight)
    middle = mass.cumsum() - mass / 2
    group_of_tie = (groups * middle / mass.sum()).astype(int)
    return group_of_tie[tie]


def rank_group_effects(
    study: Study, refits: Refits, targets: list[Target], groups: int, among: Array | bool = True
) -> Estimates:
    """Estimate each target's average effect in each of its `rank_groups`."""
    scores = study.scores

    def estimator(targets: list[Target]) -> Estimates:
        members = (rank_groups(scores, refits, target, groups, among) for target in targets)
        parts = [score_means(scores, t, m, groups) for t, m in zip(targets, members, strict=True)]
        labels = target_labels(study.design, targets, {"group": range(1, groups + 1)})
        title = "Effects by rank of predicted effect, out of sample"
        return gather(parts, title, labels, Layout(group="Rank group (1 is lowest)"))

    return as_effects(study.design, targets, estimator)
