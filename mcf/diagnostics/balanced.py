"""Balanced group effects (Bearth and Lechner): groups compared at the same other features.

The balanced effect of group g is E[ E[Γ | group = g, W] ], where Γ is the score of the effect and W
are the balancing columns. That is a mean potential outcome, if the groups take the place of the
arms and Γ that of the outcome. So it has a doubly robust score of its own.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mcf.config import Names
from mcf.data import Array, Sample
from mcf.data.arms import MAX_ARMS, Arms
from mcf.data.features import Features
from mcf.data.schema import orderedness
from mcf.designs import ArmsDesign, Scores, Target
from mcf.diagnostics.rescoring import rescore
from mcf.effects import Estimates, Population, gather, score_means, target_labels
from mcf.effects.aggregates import as_effects
from mcf.effects.groups import Column, Groups, exogenous, make_groups
from mcf.effects.inference import Influence
from mcf.effects.labels import glossary_of
from mcf.effects.means import group_noise
from mcf.effects.noise import degrees_of_freedom
from mcf.effects.obstacles import Grouped, obstacles
from mcf.estimator import Recipe, Study
from mcf.learners import Learners
from mcf.learners.choice import regresses
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable, listing

# The folds on which the groups' propensities and mean scores are cross-fitted.
FOLDS = 3
# The share of rows that may lack counterparts in some group.
MOST_LOST = 0.2
# The title names at most this many balancing columns.
NAMES_IN_TITLE = 4
# The group of a row that is left out.
NO_GROUP = -1


def balanced_effects(
    population: Population, by: Column, names: Names, bins: int, targets: list[Target]
) -> Estimates:
    """Estimate each group's effect if it had the whole sample's distribution of `names`."""
    population.require_training("bgate")
    population.study.require_learners("bgate")
    groups = make_groups(population, by, bins)
    if not names or groups.name in [str(name) for name in names]:
        raise ValueError(f"Name at least one column to balance, other than {groups.name!r} itself.")
    if len(groups) > MAX_ARMS:
        raise ValueError(
            f"{groups.name!r} has {len(groups)} groups; balancing takes at most {MAX_ARMS}."
        )
    balancing = _balancing_sample(population, names)
    estimator = partial(_estimate, population, balancing, groups, names)
    return as_effects(population.study.design, targets, estimator)


def _balancing_sample(population: Population, names: Names) -> Sample:
    """Return the scored rows, with the balancing columns as their only features."""
    study = population.study
    frame = pd.DataFrame({name: exogenous(population, name) for name in names})
    ordered = {name: orderedness(frame[name], study.config) for name in names}
    features = Features.learn(frame, ordered)
    codes, values = (population.on_scores(each.T, 0).T.copy() for each in features.encode(frame))
    frames = study.scores.sample.frames
    are_features = frames is not None and set(features.names) <= set(frames.varying)
    return replace(
        study.scores.sample,
        codes=codes,
        values=values,
        grid=features.grid,
        modifiers=len(codes),
        known_propensity=None,
        frames=frames.keeping(features.names) if frames and are_features else None,
    )


def _recipe(study: Study, groups_as_arms: Sample, usable: Array) -> Recipe:
    """Return the study's own learners, as far as they can take these columns and this outcome."""
    learners = study.recipe.learners
    if study.config.has_learners and groups_as_arms.frames is None:
        learners = Learners()  # the caller's know only the model's features
    elif "lc_estimator" in study.config.estimators and not regresses(study.config.lc_estimator):
        learners = replace(learners, outcomes=Learners().outcomes)
    arms = Arms(name="group", labels=usable.tolist(), shown=list(range(len(usable))))
    design = ArmsDesign(arms=arms, outcomes=tuple(range(groups_as_arms.outcome.shape[1])))
    return Recipe(design=design, learners=learners, config=study.config)


def _estimate(
    population: Population, balancing: Sample, groups: Groups, names: Names, targets: list[Target]
) -> Estimates:
    """Estimate the balanced effects, target by target and within that group by group."""
    study = population.study
    scores = study.scores
    supported = np.all([scores.supported(target) for target in targets], axis=0)
    member = np.where(supported, population.on_scores(groups.member, NO_GROUP), NO_GROUP)

    notes = _group_obstacles(study, targets, member, len(groups))
    usable = np.flatnonzero(notes == "")
    if len(usable) < 2:
        raise NotApplicable(
            f"Fewer than two groups of {groups.name!r} have enough rows in each arm."
        )

    # The usable groups are numbered as arms: if they are 0, 2 and 3, then group 2 is arm 1.
    groups_as_arms = replace(
        balancing,
        outcome=np.column_stack([scores.of(target) for target in targets]),
        arm=usable.searchsorted(member),
        arms=len(usable),
    )
    rows = np.isin(member, usable)
    groups_as_arms = groups_as_arms.take(rows)
    group_scores = rescore(groups_as_arms, _recipe(study, groups_as_arms, usable), FOLDS)
    _require_overlap(group_scores, groups, usable, names)

    parts = []
    for outcome, target in enumerate(targets):
        means = _group_means(group_scores, outcome, usable, notes)
        parts += _with_outcome_noise(means, scores, target, np.flatnonzero(rows))
    glossary = glossary_of(study)
    balanced = listing([glossary.names.get(str(name), name) for name in names], NAMES_IN_TITLE)
    title = f"Effects by {groups.name}, balanced in {balanced}"
    labels = target_labels(study.design, targets, groups.labels)
    return gather(parts, title, labels, Layout(group=groups.name))


def _group_obstacles(study: Study, targets: list[Target], member: Array, groups: int) -> Array:
    """Return the first reason why each group lacks an effect, or an empty string if it has all."""
    notes = np.full(groups, "", object)
    for target in targets:
        reasons = obstacles(Grouped.of(study.scores, target, member, groups), target)
        notes = np.where(notes == "", reasons, notes)
    return notes


def _require_overlap(group_scores: Scores, groups: Groups, usable: Array, names: Names) -> None:
    """Refuse if too many rows have values of the balancing columns that some group lacks."""
    lost = 1 - group_scores.support.all(axis=1).mean()
    if lost > MOST_LOST:
        worst_arm = group_scores.support.mean(axis=0).argmin()
        worst_group = groups.labels.iloc[usable[worst_arm], 0]
        raise NotApplicable(
            f"The groups of {groups.name!r} do not overlap in {listing(names)}: {lost:.0%} of the "
            f"rows have no counterparts in some group, above all in {worst_group!r}. Balance fewer "
            "columns, or use fewer groups."
        )


def _group_means(
    group_scores: Scores, outcome: int, usable: Array, notes: Array
) -> list[Influence]:
    """Return each group's mean potential outcome, on the rows that have counterparts in all."""
    overlaps = group_scores.support.all(axis=1)
    averaged = np.where(overlaps, 0, NO_GROUP)
    group_of_row = usable[group_scores.sample.arm]
    sizes = np.bincount(group_of_row[overlaps], minlength=len(notes))

    # A group that is not usable borrows a neighbour's arm, and its note then blanks the estimate.
    arm_of_group = usable.searchsorted(range(len(notes))).clip(max=len(usable) - 1)
    means = []
    for group, arm in enumerate(arm_of_group):
        target = Target(outcome=outcome, arm=arm, control=None)
        mean = score_means(group_scores, target, averaged, 1)
        note = notes[[group]] if notes[group] else mean.note
        means.append(mean._replace(note=note, n=sizes[[group]]))
    return means


def _with_outcome_noise(
    means: list[Influence], scores: Scores, target: Target, rows: Array
) -> list[Influence]:
    """Trace each mean's noise back from the scores, of which `rows` were used, to the outcome.

    A score's noise is the outcome's times an inverse-propensity weight. Only the study's own scores
    know those weights, the arms, and whether the outcome is a rare event.
    """
    representer = scores.representer(target)[rows]
    residual = scores.residual(target.outcome)
    traced = []
    for mean in means:
        loading = mean.noise.loading.toarray().ravel()
        share = loading / (loading.sum() or 1)
        own = np.flatnonzero(share)
        grouped = Grouped(scores, rows[own], np.zeros(len(own), int), 1)
        noise = group_noise(grouped, target.outcome, residual, share[own] * representer[own])
        df = degrees_of_freedom(noise.loading, noise.cluster)
        traced.append(mean._replace(df=df, noise=noise))
    return traced
