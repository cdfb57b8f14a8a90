"""Quantiles of the predicted individual effects."""

from collections.abc import Sequence

import numpy as np

from mcf.data import Array
from mcf.designs import Target
from mcf.effects.estimates import Estimates
from mcf.effects.individual import individual_effects
from mcf.effects.labels import target_labels
from mcf.effects.population import Population
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable, check_share

NEIGHBOURHOOD = 0.02  # the share of rows on either side of a quantile that lend it their variance


def effect_quantiles(
    population: Population, shares: Sequence[float], targets: list[Target]
) -> Estimates:
    """Return each target's quantiles at `shares`, among rows not known to lack common support."""
    study = population.study
    shares = np.atleast_1d(shares).tolist()
    for share in shares:
        check_share("Each quantile", share)

    estimates = []
    variances = []
    counts = []
    for target in targets:
        table = individual_effects(population, target)
        rows = population.counted & table.on_support.fillna(True).to_numpy(bool)
        if not rows.any():
            raise NotApplicable("No rows have common support, so there are no quantiles.")
        quantiles, variance = _weighted_quantiles(
            effects=table.estimate.to_numpy()[rows],
            se=table.se.to_numpy()[rows],
            weight=population.weight[rows],
            shares=shares,
        )
        estimates.append(quantiles)
        variances.append(variance)
        counts.append(np.count_nonzero(rows))

    title = "Quantiles of predicted effects (true effects spread more)"
    if study.design.whom:
        title += f", {study.design.whom}"
    labels = target_labels(study.design, targets, {"quantile": shares})
    return Estimates(
        title=title,
        labels=labels,
        estimate=np.concatenate(estimates),
        covariance=np.diag(np.concatenate(variances)),
        df=np.full(len(labels), np.inf),
        n=np.repeat(counts, len(shares)),
        note=np.full(len(labels), ""),
        layout=Layout(group="Quantile"),
    )


def _weighted_quantiles(
    effects: Array, se: Array, weight: Array, shares: Sequence[float]
) -> tuple[Array, Array]:
    """Return the quantiles of the rows' effects, and a variance for each.

    Each row stands at the middle of its weight, which is Hazen's definition: four equal rows are
    at 1/8, 3/8, 5/8 and 7/8. A quantile's variance is the mean of those of the predictions around
    it. That is cautious, as it treats their errors as one.
    """
    order = effects.argsort()
    weight = weight[order]
    rank = (weight.cumsum() - weight / 2) / weight.sum()
    row_variance = se[order] ** 2

    variances = []
    for share in shares:
        distance = np.abs(rank - share)
        near = distance <= distance.min() + NEIGHBOURHOOD
        variances.append(row_variance[near].mean())
    return np.interp(shares, rank, effects[order]), np.array(variances)
