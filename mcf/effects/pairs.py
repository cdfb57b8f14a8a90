"""Effects of a treatment in two columns: of versions, and main effects and interactions."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.averages import averaging
from mcf.designs import NestedDesign, Target
from mcf.designs.nested import VERSION
from mcf.effects.aggregates import means, warn_of_lost_rows
from mcf.effects.estimates import Estimates
from mcf.effects.groups import Groups
from mcf.effects.inference import gather
from mcf.effects.means import score_means
from mcf.effects.population import Population
from mcf.effects.sources import reciprocal
from mcf.estimator import require_memory
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable


def version_means(
    population: Population, groups: Groups, labels: list[Any], control: Any, outcome: Hashable
) -> Estimates:
    """Each label's effect against `control` in each group; without one, its mean outcome.

    That is its programme's, on the rows that could have got the version, plus its deviation.
    """
    population.require_training("An average of a version")
    study = population.study
    design = study.design
    assert isinstance(design, NestedDesign)
    scores = study.scores
    outcomes = study.outcomes(outcome)
    shape = len(outcomes), len(labels), len(groups)
    require_memory(40.0 * np.prod(shape) ** 2, "These estimates", "Pass treatment= or outcome=.")

    member = population.on_scores(groups.member, -1)
    (shares,) = scores.further[VERSION]
    has_version = design.has_version(shares, scores.floors)
    control_arm, control_version = (None, None) if control is None else design.locate(control)
    loadings = np.zeros((len(groups), len(labels), len(design.programme)))
    members = []
    for k, label in enumerate(labels):
        versions = [v for v in (design.locate(label)[1], control_version) if v is not None]
        members.append(np.where(has_version[:, versions].all(axis=1), member, -1))
        mixes = averaging(members[k], scores.sample.weight, len(groups)) @ shares
        loadings[:, k] = design.loadings(label, mixes)
        if control is not None:
            loadings[:, k] -= design.loadings(control, mixes)
    parts = [
        score_means(scores, Target(j, design.locate(label)[0], control_arm), among, len(groups))
        for j in outcomes
        for label, among in zip(labels, members, strict=True)
    ]

    named = {"arm": labels} if control is None else {"treatment": labels}
    table = pd.DataFrame({"outcome": [design.outcomes[j] for j in outcomes]})
    table = table.merge(pd.DataFrame(named), how="cross")
    if control is not None:
        table["control"] = [control] * len(table)
    if groups.name:
        table = table.merge(groups.labels, how="cross")
    title = "Average potential outcomes" if control is None else "Average effects"
    title = design.title(f"{title} by {groups.name}" if groups.name else title)
    layout = (
        Layout(groups.name, value="Mean", zero=False) if control is None else Layout(groups.name)
    )
    of_programmes = gather(parts, title, table, layout)

    deviation = np.zeros(len(table))
    covariance = np.zeros((len(table), len(table)))
    for j, by_label in zip(outcomes, np.arange(len(table)).reshape(shape), strict=True):
        for group, (rows, on_theta) in enumerate(zip(by_label.T, loadings, strict=True)):
            borrowed = design.deviations(scores, j, member == group)
            deviation[rows] = on_theta @ borrowed.mean
            covariance[np.ix_(rows, rows)] = on_theta @ borrowed.covariance @ on_theta.T
    return _with_deviations(of_programmes, deviation, covariance, scores.sample.clusters)


def _with_deviations(base: Estimates, deviation: Array, covariance: Array, units: int) -> Estimates:
    """A deviation is from its programme's mean, and so uncorrelated with it."""
    total = base.covariance + covariance * np.outer(base.note == "", base.note == "")
    share = base.covariance.diagonal() * reciprocal(total.diagonal())
    df = 1 / (share**2 / base.df + (1 - share) ** 2 / max(units - 1, 1))  # Satterthwaite's
    return replace(base, estimate=base.estimate + deviation, covariance=total, df=df, sources=None)


def main_effects(population: Population, groups: Groups, outcome: Hashable) -> Estimates:
    """Each level's effect against its column's control: its mean over the other column's levels."""
    arms = population.study.arms
    pairs = arms.labels
    contrasts = []
    for side, name in enumerate(population.study.design.treatment_columns):
        base = pairs[0][side]
        for level in dict.fromkeys(pair[side] for pair in arms.shown_labels if pair[side] != base):
            having = [pair for pair in pairs if pair[side] == level]
            matched = [(pair, _with(pair, side, base)) for pair in having]
            matched = [(pair, other) for pair, other in matched if other in pairs]
            weights = np.zeros(len(pairs))
            for pair, other in matched:
                weights[[pairs.index(pair), pairs.index(other)]] = 1, -1
            if matched:
                label = {"treatment": f"{name} = {level}", "control": f"{name} = {base}"}
                contrasts.append((label, weights / len(matched)))
    return _of_pairs(population, groups, outcome, contrasts, "Main effects")


def interactions(population: Population, groups: Groups, outcome: Hashable) -> Estimates:
    """Each pair's effect, less the effects of its two parts alone."""
    arms = population.study.arms
    pairs = arms.labels
    control = pairs[0]
    contrasts = []
    for pair in arms.shown_labels:
        corners = pair, _with(pair, 0, control[0]), _with(pair, 1, control[1]), control
        if len(set(corners)) == len(corners) and all(corner in pairs for corner in corners):
            weights = np.zeros(len(pairs))
            weights[[pairs.index(corner) for corner in corners]] = 1, -1, -1, 1
            contrasts.append(({"treatment": pair, "control": control}, weights))
    return _of_pairs(population, groups, outcome, contrasts, "Interactions")


def _with(pair: tuple, side: int, level: Any) -> tuple:
    return (level, pair[1]) if side == 0 else (pair[0], level)


def _of_pairs(
    population: Population,
    groups: Groups,
    outcome: Hashable,
    contrasts: list[tuple[dict[str, Any], Array]],
    title: str,
) -> Estimates:
    """Sums of the arms' effects by each contrast's weights, on the rows with support in all."""
    study = population.study
    if not contrasts:
        raise NotApplicable(f"{title} need pairs that differ in just one column, and none do.")
    named, by_arm = zip(*contrasts, strict=True)
    weights = np.array(by_arm)[:, 1:]
    used = (1 + np.flatnonzero(weights.any(axis=0))).tolist()
    outcomes = study.outcomes(outcome)
    targets = [Target(j, arm, also_supported=tuple(used)) for j in outcomes for arm in used]
    effects = means(population, groups, targets, title)
    warn_of_lost_rows(population, targets)

    labels = pd.DataFrame({"outcome": [study.design.outcomes[j] for j in outcomes]})
    labels = labels.merge(pd.DataFrame(list(named)), how="cross")
    if groups.name:
        labels = labels.merge(groups.labels, how="cross")
    of_outcome = np.kron(weights[:, np.subtract(used, 1)], np.eye(len(groups)))
    sums = effects.combine(np.kron(np.eye(len(outcomes)), of_outcome), labels)
    return replace(sums, title=study.design.title(effects.title))
