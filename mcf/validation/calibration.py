"""Whether predicted effects have the right size, judged on rows that their model never saw."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.effects import Estimates, gather, p_values, score_means, t_ratio, target_labels
from mcf.effects.regression import regress_scores
from mcf.estimator import Study, Target
from mcf.plots.estimates import Layout
from mcf.validation.refits import Refits


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Estimates):
    """Coefficients of the mean and centred predictions. `p_value_one` tests each against 1."""

    def to_frame(self, level: float = 0.95, simultaneous: bool = False) -> pd.DataFrame:
        frame = super().to_frame(level, simultaneous)
        return frame.assign(p_value_one=p_values(t_ratio(self.estimate - 1, self.se), self.df))

    @property
    def conclusion(self) -> str:
        return (
            "A slope of 1 means that predicted differences have the right size; below 1 they "
            "are exaggerated, above 1 understated. p_value tests against 0, p_value_one against 1."
        )


def calibrate(study: Study, refits: Refits, targets: list[Target]) -> Calibration:
    scores, fold, parts = study.scores, refits.split.fold, []
    for target in targets:
        predicted = target.of(refits.effects)
        rows = (fold >= refits.split.first) & scores.supported(target)
        weight = scores.sample.weight * rows
        by_fold = np.bincount(fold, weight * predicted) / np.bincount(fold, weight).clip(1e-300)
        mean = by_fold[fold]
        centred = np.where(np.abs(predicted - mean) > 1e-9 * np.abs(mean), predicted - mean, 0)
        parts.append(regress_scores(study, target, rows, np.column_stack([mean, centred])))
    labels = target_labels(study, targets, {"term": ["mean", "slope"]})
    return Calibration(**vars(gather(parts, "Calibration", labels, Layout(value="Coefficient"))))


def rank_groups(
    study: Study, refits: Refits, target: Target, groups: int, among: Array | bool = True
) -> Array:
    """Each scored row's group within its fold, from 0 for the lowest priority; -1 if not ranked."""
    scores, priority = study.scores, target.of(refits.priorities)
    member = np.full(len(priority), -1)
    for k in refits.split.tested:
        rows = np.flatnonzero((refits.split.fold == k) & scores.supported(target) & among)
        _, tie = np.unique(priority[rows], return_inverse=True)
        mass = np.bincount(tie, scores.sample.weight[rows])
        member[rows] = (groups * (mass.cumsum() - mass / 2) / mass.sum()).astype(int)[tie]
    return member


def rank_group_effects(
    study: Study, refits: Refits, targets: list[Target], groups: int, among: Array | bool = True
) -> Estimates:
    members = {target: rank_groups(study, refits, target, groups, among) for target in targets}
    arms = study.schema.arms.labels
    parts = [score_means(study.scores, t, member, groups, arms) for t, member in members.items()]
    labels = target_labels(study, targets, {"group": range(1, groups + 1)})
    title = "Effects by rank of predicted effect, out of sample"
    return gather(parts, title, labels, Layout("Rank group (1 is lowest)"))
