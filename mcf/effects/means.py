"""Group means of scores: on training rows, and carried over to a new population."""

from functools import lru_cache, partial

import numpy as np
from scipy import sparse

from mcf.data import Array, starts
from mcf.effects.estimates import CANNOT
from mcf.effects.groups import Groups
from mcf.effects.individual import contrast
from mcf.effects.inference import Influence, by_cluster, degrees_of_freedom
from mcf.effects.population import Population
from mcf.effects.transport import Transport
from mcf.estimator import Scores, Study, Target


def score_means(
    scores: Scores, target: Target, member: Array, groups: int, labels: list
) -> Influence:
    """The target in each group of scored rows; `member` is -1 for rows in none."""
    sample, rows = scores.sample, np.flatnonzero((member >= 0) & scores.supported(target))
    group, cluster, shape = member[rows], sample.cluster[rows], (sample.clusters, groups)
    top, bottom = (part[rows] for part in scores.ratio(target))
    total = np.bincount(group, bottom, groups)
    total[total == 0] = np.inf
    estimate = np.bincount(group, top, groups) / total
    influence = by_cluster((top - estimate[group] * bottom) / total[group], cluster, group, shape)
    leverage = np.abs(sample.weight * scores.representer(target))[rows]
    df = degrees_of_freedom(by_cluster(leverage, cluster, group, shape))
    n = np.bincount(group[bottom > 0], minlength=groups)
    unseen = _unseen(scores, target.outcome, rows, group, leverage / total[group], groups)
    note = obstacles(scores, target, member, groups, labels)
    return Influence(estimate, influence, df, n, note, unseen)


def _unseen(scores: Scores, j: int, rows: Array, group: Array, share: Array, groups: int) -> Array:
    """Where an arm of a group has no event, the variance of one; its rows would claim none."""
    sample, squares = scores.sample, scores.residual(j) ** 2
    cell, outcome = group * sample.arms + sample.arm[rows], sample.outcome[rows, j]
    example = np.zeros(groups * sample.arms)
    example[cell] = outcome
    constant = np.bincount(cell, outcome != example[cell])[cell] == 0
    event = squares @ (squares / (squares.sum() or 1))  # near 1 for a rare binary outcome
    return event * np.bincount(group, constant * share**2 / np.bincount(cell)[cell], groups)


def obstacle(study: Study, target: Target, rows: Array) -> str:
    """Why these scored rows have no average, or an empty string."""
    return obstacles(study.scores, target, rows - 1, 1, study.schema.arms.labels)[0]


def obstacles(scores: Scores, target: Target, member: Array, groups: int, labels: list) -> Array:
    """Why each group has no estimate, or an empty string."""
    sample, rows = scores.sample, np.flatnonzero((member >= 0) & scores.supported(target))
    group, cluster, shape = member[rows], sample.cluster[rows], (sample.clusters, groups)
    weight, note = sample.weight[rows], np.full(groups, "", object)
    for arm in target.arms:
        inside, expected = sample.arm[rows] == arm, scores.propensity[rows, arm]
        # Rows picked by who was treated would make the inverse propensities wrong.
        excess = by_cluster(weight * (inside - expected), cluster, group, shape)
        gap, variance = np.abs(excess.sum(axis=0)), excess.power(2).sum(axis=0)
        expected_spread = np.bincount(group, weight * expected * (1 - expected), groups)
        picked = (gap > 6 * np.sqrt(variance)) & (gap > expected_spread / 2)
        far = f"its share in arm {labels[arm]!r} is far from what the features predict"
        note[picked] = CANNOT + far
    for arm in target.arms:
        inside = sample.arm[rows] == arm
        units = np.diff(by_cluster(weight[inside], cluster[inside], group[inside], shape).indptr)
        note[units < 2] = f"{CANNOT}fewer than 2 {sample.unit} in arm {labels[arm]!r}"
    note[np.bincount(group, minlength=groups) == 0] = f"{CANNOT}no rows on common support"
    return note


def population_means(rows: Population, groups: Groups, targets: list[Target]) -> list[Influence]:
    scores, labels = rows.study.scores, rows.study.schema.arms.labels
    if rows.is_training:
        member = rows.on_scores(groups.member, -1)
        return [score_means(scores, target, member, len(groups), labels) for target in targets]
    transport = lru_cache(1)(partial(Transport, rows))  # one outcome's leaves at a time
    return [_new_means(rows, groups, target, transport(target.outcome)) for target in targets]


def _new_means(rows: Population, groups: Groups, target: Target, transport: Transport) -> Influence:
    """The rows' mean prediction, plus the score residuals of training rows that are like them."""
    scores, sample, supported = rows.study.scores, rows.study.scores.sample, rows.supported(target)
    weight = rows.weight * (1 if supported is None else supported)
    weight = weight * (not target.treated or rows.arm == target.arm)
    predicted, se, residual = _predictions(rows, target)
    donors, own_group = np.flatnonzero(scores.supported(target)), groups.training_member
    leverage = np.abs(scores.representer(target._replace(treated=False)))

    estimate, note, entries = np.zeros(len(groups)), np.full(len(groups), "", object), []
    for g in range(len(groups)):
        members = np.flatnonzero((groups.member == g) & (weight > 0))
        alike = donors if own_group is None else donors[own_group[donors] == g]
        share = transport.weights(members, weight[members], alike)
        cluster, correction = sample.cluster[alike], share @ residual[alike]
        influence = share * (residual[alike] - correction)
        entries.append((influence, share * leverage[alike], alike, np.full(len(alike), g)))
        units = [starts(cluster[(sample.arm[alike] == arm) & (share > 0)]) for arm in target.arms]
        if not len(members):
            note[g] = f"{CANNOT}no rows on common support"
        elif min(map(len, units)) < 2:
            note[g] = f"{CANNOT}too few training rows are like it"
        else:
            estimate[g] = np.average(predicted[members], weights=weight[members]) + correction
    *values, alike, column = map(np.concatenate, zip(*entries, strict=True))
    cluster, shape = sample.cluster[alike], (sample.clusters, len(groups))
    unseen = _unseen(scores, target.outcome, alike, column, values[1], len(groups))
    theirs, spread = (by_cluster(each, cluster, column, shape) for each in values)
    n = np.bincount(groups.member[weight > 0], minlength=len(groups))
    # The correction removes the error of rows like these; each row's own remains, and averages out.
    share = weight / np.bincount(groups.member, weight).clip(1e-300)[groups.member]
    own = by_cluster(share * se, np.arange(len(se)), groups.member, (len(se), len(groups)))
    both = sparse.vstack([theirs, own], format="csc")
    return Influence(estimate, both, degrees_of_freedom(spread), n, note, unseen)


def _predictions(population: Population, target: Target) -> tuple[Array, Array, Array]:
    """Each row's prediction and its error; and each scored row's score less its prediction."""
    study, j = population.study, target.outcome
    if target.control is None:
        new, own = population.potential_outcomes(j), Population(study, None)
        fitted = own.on_scores(own.potential_outcomes(j), 0)
    else:
        new, fitted = population.effects(j).estimate, study.fit.out_of_bag(j).estimate
        if through := study.fit.pass_through[j]:
            last = len(study.fit.models) - 1
            new = new + through * population.effects(last).estimate
            fitted = fitted + through * study.fit.out_of_bag(last).estimate
    se = np.sqrt(contrast(population, target)[1])
    return target.of(new), se, target.of(study.scores.by_arm(j) - fitted)
