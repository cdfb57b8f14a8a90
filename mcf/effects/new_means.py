"""Group means in a new population: its mean prediction, corrected by training rows like it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mcf.data import Array, starts
from mcf.designs import Target
from mcf.designs.options import needed
from mcf.effects.estimates import CANNOT
from mcf.effects.groups import Groups
from mcf.effects.individual import require_predicted
from mcf.effects.inference import Influence, by_cluster
from mcf.effects.means import corrected_sums, group_noise
from mcf.effects.noise import Noise, degrees_of_freedom
from mcf.effects.obstacles import FEWEST_UNITS, NO_SUPPORT, Grouped
from mcf.effects.population import Population
from mcf.effects.transport import TREES, Reweighting


def new_means(population: Population, groups: Groups, targets: list[Target]) -> list[Influence]:
    """Each target in each group of rows that do not stand for themselves."""
    own = Population(population.study, None)
    parts = {}
    for outcome in dict.fromkeys(target.outcome for target in targets):
        reweighting = _reweighting(population, outcome)  # one outcome's leaves at a time
        for target in (target for target in targets if target.outcome == outcome):
            parts[target] = _target_means(population, own, groups, target, reweighting)
    return [parts[target] for target in targets]


def _reweighting(population: Population, equation: int) -> Reweighting:
    study = population.study
    sample = study.scores.sample
    return Reweighting(
        new_leaves=study.leaves(population.rows, equation, TREES),
        training_leaves=study.leaves(sample.rows, equation, TREES),
        sides=study.partition.sides,
        new_codes=population.rows.codes,
        training_codes=sample.codes,
        grid=sample.grid,
        weight=sample.weight,
    )


class _Donors(NamedTuple):
    """The scored rows that stand for one group, and their weights, which sum to one."""

    rows: Array
    share: Array


def _target_means(
    population: Population,
    own: Population,
    groups: Groups,
    target: Target,
    reweighting: Reweighting,
) -> Influence:
    """θ = the members' mean prediction + Σ share × (score - prediction) over the donors."""
    scores = population.study.scores
    sample = scores.sample
    weight = target_weight(population, target)
    se = np.sqrt(population.predictions.variance(target))
    predicted = _predicted(population, target)
    error = scores.of(target) - own.on_scores(_predicted(own, target), 0)
    supported = np.flatnonzero(scores.supported(target))

    estimate = np.zeros(len(groups))
    note = np.full(len(groups), "", object)
    donors = []
    influences = []
    for g in range(len(groups)):
        members = np.flatnonzero((groups.member == g) & (weight > 0))
        rows = supported
        if groups.training_member is not None:
            rows = supported[groups.training_member[supported] == g]
        share = reweighting.weights(members, weight[members], rows)
        correction = share @ error[rows]
        donors.append(_Donors(rows=rows, share=share))
        influences.append(share * (error[rows] - correction))

        in_arms = (rows[(sample.arm[rows] == arm) & (share > 0)] for arm in target.arms)
        if not len(members):
            note[g] = NO_SUPPORT
        elif min(len(starts(sample.cluster[each])) for each in in_arms) < FEWEST_UNITS:
            note[g] = f"{CANNOT}too few training rows are like it"
        else:
            estimate[g] = np.average(predicted[members], weights=weight[members]) + correction

    rows = np.concatenate([each.rows for each in donors])
    group = np.repeat(np.arange(len(groups)), [len(each.rows) for each in donors])
    grouped = Grouped(scores, rows, group, len(groups))
    representer = scores.representer(target._replace(treated=False, population="all"))
    shares = np.concatenate([each.share for each in donors])
    residual = scores.residual(target.outcome)
    noise = group_noise(grouped, target.outcome, residual, shares * representer[rows])
    of_donors = corrected_sums(grouped, np.concatenate(influences), shares)
    own_errors = _own_errors(groups, weight, se)
    return Influence(
        estimate=estimate,
        by_cluster=sparse.vstack([of_donors, own_errors], format="csc"),
        df=degrees_of_freedom(noise.loading, noise.cluster),
        n=np.bincount(groups.member[weight > 0], minlength=len(groups)),
        note=note,
        noise=_with_new_rows(noise, own_errors),
        correction=grouped.total(shares * scores.correction(target)[rows]),
    )


def _with_new_rows(noise: Noise, own_errors: sparse.csc_array) -> Noise:
    """Append the new rows' own errors to the donors' noise, each row as a cluster of its own."""
    new_clusters = noise.cluster[-1] + 1 + np.arange(own_errors.shape[0])
    return noise._replace(
        loading=sparse.vstack([noise.loading, own_errors], format="csc"),
        unseen=sparse.vstack([noise.unseen, sparse.csc_array(own_errors.shape)], format="csc"),
        cluster=np.append(noise.cluster, new_clusters),
    )


def target_weight(population: Population, target: Target) -> Array:
    """(rows,): zero for the rows that the target is not for."""
    weight = population.weight
    supported = population.supported(target)
    if supported is not None:
        weight = weight * supported
    if target.recipients is not None:
        weight = weight * (population.arm == target.recipients)
    elif target.population == "overlap":
        weight = weight * target.density(needed(population.predictions.propensity))
    return weight


def _predicted(population: Population, target: Target) -> Array:
    """(rows,): the model's prediction of the target."""
    predictions = population.predictions
    if target.control is None:
        outcomes = predictions.potential_outcomes(target.outcome)
        return target.of(require_predicted(population, outcomes))
    return target.of(predictions.response_effects(target.outcome))


def _own_errors(groups: Groups, weight: Array, se: Array) -> sparse.csc_array:
    """(rows, groups). The donors remove the error that like rows share; each row's own remains."""
    share = weight / np.bincount(groups.member, weight).clip(1e-300)[groups.member]
    return by_cluster(share * se, np.arange(len(se)), groups.member, (len(se), len(groups)))
