"""Balanced group effects (Bearth and Lechner): groups compared at the same other features.

The groups take the place of arms, and the scores that of the outcome. A balanced group effect is
then a mean potential outcome, and has a doubly robust score of its own.
"""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from mcf.config import Names
from mcf.data import Sample
from mcf.data.arms import MAX_ARMS
from mcf.data.features import Features
from mcf.data.schema import orderedness
from mcf.diagnostics.shared import centering_scores
from mcf.effects import Estimates, Population, gather, obstacles, score_means, target_labels
from mcf.effects.aggregates import among_compliers
from mcf.effects.groups import Column, Groups, exogenous, make_groups
from mcf.estimator import Target
from mcf.plots.estimates import Layout
from mcf.problems import listing

FOLDS = 3
MOST_LOST = 0.2  # the share of rows that may lack counterparts in some group


def balanced_effects(
    population: Population, by: Column, names: Names, bins: int, targets: list[Target]
) -> Estimates:
    population.require_training("bgate", instruments=True)
    study, groups = population.study, make_groups(population, by, bins)
    if not names or groups.name in map(str, names):
        raise ValueError(f"Name at least one column to balance, other than {groups.name!r} itself.")
    if len(groups) > MAX_ARMS:
        limit = f"balancing takes at most {MAX_ARMS}"
        raise ValueError(f"{groups.name!r} has {len(groups)} groups; {limit}.")
    frame = pd.DataFrame({name: exogenous(population, name) for name in names})
    features = Features.learn(frame, {x: orderedness(frame[x], study.config) for x in names})
    codes = np.ascontiguousarray(population.on_scores(features.encode(frame).T, 0).T)
    base = replace(study.scores.sample, known_propensity=None, frames=None)
    base = replace(base, codes=codes, grid=features.grid, modifiers=len(codes))
    return among_compliers(study, targets, partial(_estimate, population, base, groups, names))


def _estimate(
    population: Population, base: Sample, groups: Groups, names: Names, targets: list[Target]
) -> Estimates:
    study, scores = population.study, population.study.scores
    supported = np.all([scores.supported(target) for target in targets], axis=0)
    member = np.where(supported, population.on_scores(groups.member, -1), -1)
    note = np.full(len(groups), "", object)
    for target in targets:
        found = obstacles(scores, target, member, len(groups), study.schema.arms.labels)
        note = np.where(note == "", found, note)
    usable = np.flatnonzero(note == "")
    if len(usable) < 2:
        raise ValueError(f"Fewer than two groups of {groups.name!r} have enough rows in each arm.")

    effects = np.column_stack([scores.of(target) for target in targets])
    sample = replace(base, outcome=effects, arm=usable.searchsorted(member), arms=len(usable))
    derived = centering_scores(study, sample.take(np.isin(member, usable)), FOLDS)
    overlaps = np.asarray(derived.support.all(axis=1))
    if (lost := 1 - overlaps.mean()) > MOST_LOST:
        worst = groups.labels.iloc[usable[derived.support.mean(axis=0).argmin()], 0]
        raise ValueError(
            f"The groups of {groups.name!r} do not overlap in {listing(names)}: {lost:.0%} of the "
            f"rows have no counterparts in some group, above all in {worst!r}. Balance fewer "
            "columns, or use fewer groups."
        )
    n = np.bincount(usable[derived.sample.arm[overlaps]], minlength=len(groups))
    arm, parts = usable.searchsorted(range(len(groups))).clip(max=len(usable) - 1), []
    for j, g in product(range(len(targets)), range(len(groups))):
        part = score_means(derived, Target(j, arm[g], None), overlaps - 1, 1, usable.tolist())
        parts.append(part._replace(note=note[[g]] if note[g] else part.note, n=n[[g]]))
    title = f"Effects by {groups.name}, balanced in {listing(names, 4)}"
    return gather(parts, title, target_labels(study, targets, groups.labels), Layout(groups.name))
