"""Group means of scores: on training rows, and carried over to a new population."""

import numpy as np
from scipy import sparse

from mcf.data.grid import Array
from mcf.effects.groups import Groups
from mcf.effects.individual import contrast
from mcf.effects.inference import Influence, by_cluster, degrees_of_freedom
from mcf.effects.population import Population
from mcf.effects.transport import Transport
from mcf.estimator import Scores, Study
from mcf.estimator.scores import Target

CANNOT = "cannot be estimated: "


def score_means(
    scores: Scores, target: Target, member: Array, groups: int, labels: list
) -> Influence:
    """The target in each group of scored rows; `member` is -1 for rows in none."""
    sample = scores.sample
    rows = np.flatnonzero((member >= 0) & scores.supported(target))
    group, cluster = member[rows], sample.cluster[rows]
    top, bottom = (part[rows] for part in scores.ratio(target))
    total = np.bincount(group, bottom, groups)
    total[total == 0] = np.inf
    estimate, shape = np.bincount(group, top, groups) / total, (sample.cluster[-1] + 1, groups)
    influence = by_cluster((top - estimate[group] * bottom) / total[group], cluster, group, shape)
    leverage = np.abs(sample.weight * scores.representer(target))[rows]
    df = degrees_of_freedom(by_cluster(leverage, cluster, group, shape))
    n = np.bincount(group[bottom > 0], minlength=groups)
    return Influence(
        estimate, influence, df, n, _obstacles(scores, target, rows, group, groups, labels)
    )


def obstacle(study: Study, target: Target, rows: Array) -> str:
    """Why these scored rows have no average, or an empty string."""
    return score_means(study.scores, target, rows - 1, 1, study.schema.arms.labels).note[0]


def _obstacles(
    scores: Scores, target: Target, rows: Array, group: Array, groups: int, labels: list
) -> Array:
    """Why each group has no estimate, or an empty string."""
    sample, note = scores.sample, np.full(groups, "", object)
    cluster, shape = sample.cluster[rows], (sample.cluster[-1] + 1, groups)
    unit, weight = "clusters" if sample.clustered else "rows", sample.weight[rows]
    for arm in target.arms:
        inside, expected = sample.arm[rows] == arm, scores.propensity[rows, arm]
        # Rows picked by who was treated would make the inverse propensities wrong.
        excess = by_cluster(weight * (inside - expected), cluster, group, shape)
        gap, variance = np.abs(excess.sum(axis=0)), excess.power(2).sum(axis=0)
        expected_spread = np.bincount(group, weight * expected * (1 - expected), groups)
        picked = (gap > 6 * np.sqrt(variance)) & (gap > expected_spread / 2)
        note[picked] = (
            f"{CANNOT}its share in arm {labels[arm]!r} is far from what the features predict"
        )
    for arm in target.arms:
        inside = sample.arm[rows] == arm
        units = np.diff(
            by_cluster(np.ones(inside.sum()), cluster[inside], group[inside], shape).indptr
        )
        note[units < 2] = f"{CANNOT}fewer than 2 {unit} in arm {labels[arm]!r}"
    note[np.bincount(group, minlength=groups) == 0] = f"{CANNOT}no rows on common support"
    return note


def population_means(
    population: Population, groups: Groups, targets: list[Target]
) -> list[Influence]:
    scores, labels = population.study.scores, population.study.schema.arms.labels
    if population.is_training:
        member = population.on_scores(groups.member, -1)
        return [score_means(scores, target, member, len(groups), labels) for target in targets]
    transports = {j: Transport(population, j) for j in {target.outcome for target in targets}}
    return [
        _new_means(population, groups, target, transports[target.outcome]) for target in targets
    ]


def _new_means(
    population: Population, groups: Groups, target: Target, transport: Transport
) -> Influence:
    """The rows' mean prediction, plus the score residuals of training rows that are like them."""
    scores = population.study.scores
    weight, supported = population.weight, population.supported(target)
    weight = weight * (1 if supported is None else supported)
    if target.treated:
        weight = weight * (population.arm == target.arm)
    predicted, se, residual = _predictions(population, target)
    plain = target._replace(treated=False)
    donors, leverage = scores.supported(target), np.abs(scores.representer(plain))
    clusters = scores.sample.cluster[-1] + 1

    estimate, note = np.zeros(len(groups)), np.full(len(groups), "", object)
    influence, leverages = [], []
    for g in range(len(groups)):
        members = np.flatnonzero((groups.member == g) & (weight > 0))
        alike = np.flatnonzero(
            donors & (groups.training_member is None or groups.training_member == g)
        )
        share = transport.weights(members, weight[members], alike)
        cluster, column = scores.sample.cluster[alike], np.zeros(len(alike), int)
        correction = share @ residual[alike]
        influence.append(
            by_cluster(share * (residual[alike] - correction), cluster, column, (clusters, 1))
        )
        leverages.append(by_cluster(share * leverage[alike], cluster, column, (clusters, 1)))
        arms = scores.sample.arm[alike]
        if not len(members):
            note[g] = f"{CANNOT}no rows on common support"
        elif any(len(np.unique(cluster[(arms == arm) & (share > 0)])) < 2 for arm in target.arms):
            note[g] = f"{CANNOT}too few training rows are like it"
        else:
            estimate[g] = np.average(predicted[members], weights=weight[members]) + correction
    df = degrees_of_freedom(sparse.hstack(leverages, format="csc"))
    n = np.bincount(groups.member[weight > 0], minlength=len(groups))
    # The correction removes the error of rows like these; each row's own remains, and averages out.
    share = weight / np.bincount(groups.member, weight).clip(1e-300)[groups.member]
    own = by_cluster(share * se, np.arange(len(se)), groups.member, (len(se), len(groups)))
    return Influence(
        estimate, sparse.vstack([sparse.hstack(influence), own], format="csc"), df, n, note
    )


def _predictions(population: Population, target: Target) -> tuple[Array, Array, Array]:
    """Each row's prediction and its error; and each scored row's score less its prediction."""
    study, j = population.study, target.outcome
    if target.control is None:
        new, own = population.potential_outcomes(j), Population(study, None)
        fitted = own.on_scores(own.potential_outcomes(j), 0)
    else:
        new, fitted = population.effects(j), study.fit.out_of_bag(j).estimate
        if through := study.fit.pass_through[j]:
            last = len(study.fit.models) - 1
            new = new + through * population.effects(last)
            fitted = fitted + through * study.fit.out_of_bag(last).estimate
    se = np.sqrt(contrast(population, target)[1])
    return target.of(new), se, target.of(study.scores.by_arm(j) - fitted)
