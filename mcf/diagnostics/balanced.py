"""Balanced group effects (Bearth and Lechner): groups compared at the same other features.

The groups take the place of arms, and the scores that of the outcome. A balanced group effect is
then a mean potential outcome, and has a doubly robust score of its own.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mcf.config import as_names
from mcf.data.arms import MAX_ARMS
from mcf.data.features import Features
from mcf.data.grid import Array
from mcf.data.sample import Sample
from mcf.data.schema import orderedness
from mcf.diagnostics.shared import centering_scores
from mcf.effects import Estimates, Population
from mcf.effects.aggregates import among_compliers, target_labels
from mcf.effects.groups import Column, Groups, exogenous, make_groups
from mcf.effects.inference import gather
from mcf.effects.means import score_means
from mcf.estimator.scores import Target
from mcf.plots.estimates import Layout
from mcf.problems import listing

FOLDS = 3
MOST_LOST = 0.2  # the share of rows that may lack counterparts in some group


def balanced_effects(
    population: Population,
    by: Column,
    balance: Sequence[Hashable],
    bins: int,
    targets: list[Target],
) -> Estimates:
    population.require_training("bgate")
    groups, names = make_groups(population, by, bins), as_names(balance)
    if not names or groups.name in map(str, names):
        raise ValueError(f"Name at least one column to balance, other than {groups.name!r} itself.")
    if len(groups) > MAX_ARMS:
        raise ValueError(
            f"{groups.name!r} has {len(groups)} groups; balancing takes at most {MAX_ARMS}."
        )
    study = population.study
    frame = pd.DataFrame({name: exogenous(population, name) for name in names})
    features = Features.learn(
        frame, {name: orderedness(frame[name], study.config) for name in names}
    )
    codes = population.on_scores(features.encode(frame).T, 0).T
    base = replace(
        study.scores.sample,
        codes=codes,
        grid=features.grid,
        modifiers=len(codes),
        known_propensity=None,
        frames=None,
    )
    return among_compliers(
        study, targets, lambda both: _estimate(population, base, groups, both, names)
    )


def _estimate(
    population: Population,
    base: Sample,
    groups: Groups,
    targets: list[Target],
    names: Sequence[Hashable],
) -> Estimates:
    study, scores = population.study, population.study.scores
    supported = np.all([scores.supported(target) for target in targets], axis=0)
    member = np.where(supported, population.on_scores(groups.member, -1), -1)
    note = _obstacles(population, member, len(groups), targets)
    usable = np.flatnonzero(note == "")
    if len(usable) < 2:
        raise ValueError(f"Fewer than two groups of {groups.name!r} have enough rows in each arm.")

    effects = np.column_stack([target.of(scores.by_arm(target.outcome)) for target in targets])
    sample = replace(base, outcome=effects, arm=usable.searchsorted(member), arms=len(usable))
    derived = centering_scores(study, sample.take(np.isin(member, usable)), FOLDS)
    lost = 1 - derived.support.all(axis=1).mean()
    if lost > MOST_LOST:
        worst = groups.labels.iloc[usable[derived.support.mean(axis=0).argmin()], 0]
        raise ValueError(
            f"The groups of {groups.name!r} do not overlap in {listing(names)}: {lost:.0%} of the "
            f"rows have no counterparts in some group, above all in {worst!r}. Balance fewer "
            "columns, or use fewer groups."
        )
    together, every, parts = np.zeros(len(derived.sample), int), tuple(range(len(usable))), []
    for j in range(len(targets)):
        for g in range(len(groups)):
            arm = min(int(usable.searchsorted(g)), len(usable) - 1)
            part = score_means(
                derived, Target(j, arm, None, also_supported=every), together, 1, list(every)
            )
            own_rows = (derived.support.all(axis=1) & (derived.sample.arm == arm)).sum() * (
                note[g] == ""
            )
            parts.append(
                part._replace(note=note[[g]] if note[g] else part.note, n=np.array([own_rows]))
            )
    title = f"Effects by {groups.name}, balanced in {listing(names, 4)}"
    return gather(parts, title, target_labels(study, targets, groups.labels), Layout(groups.name))


def _obstacles(population: Population, member: Array, groups: int, targets: list[Target]) -> Array:
    study, note = population.study, np.full(groups, "", object)
    for target in targets:
        found = score_means(study.scores, target, member, groups, study.schema.arms.labels).note
        note = np.where(note == "", found, note)
    return note
