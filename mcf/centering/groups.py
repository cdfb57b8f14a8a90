"""Confounding by groups: levels or cells whose own rate of treatment goes with their own outcomes.

No model fitted on other rows can remove it. Shrinking a small level's effect leaves part of it in,
and a level that is a cluster is never seen by the other folds. So such groups are absorbed, as
fixed effects are: propensities are conditioned on how many of a group's rows are in each arm, which
makes the centred arms sum to zero in every group (Arkhangelsky and Imbens 2024).
"""

from collections.abc import Iterator

import numpy as np

from mcf.centering.exposure import Exposure
from mcf.data import Array, Sample
from mcf.data.grouping import Cells, Grouping
from mcf.learners import Prognosis

# Groups are absorbed if they predict the arm by this z-score. A fainter link is enough where they
# clearly predict an outcome, and the two go together.
ARM_Z = 3.5
OUTCOME_Z = 3.0
JOINT_Z = 2.5
MOST_ABSORBED = 3

# Cells that the caller did not name as levels are absorbed only if that leaves a study: if few
# rows are alone in theirs, and enough of the rarest arm's rows share theirs with another arm.
MOST_ALONE = 0.2
LEAST_MIXED = 0.3


def absorb(
    exposure: Exposure,
    candidates: list[Grouping],
    known: list[Grouping],
    response: Array,
    propensity: Array,
    prognoses: list[Array],
) -> tuple[list[Grouping], Array, list[Array]]:
    """The groupings that confound; and the propensities and prognoses, given those groups.

    The predictions that come in must be without any effects of these groups. Those among the
    candidates that are `known` to confound are absorbed without a test.
    """
    sample = exposure.sample
    cells = {grouping: grouping.cells(sample) for grouping in candidates}
    residuals = [
        _residual(exposure, y, propensity, each)
        for y, each in zip(response.T, prognoses, strict=True)
    ]
    doubtful = [each for each in candidates if each not in known]
    eligible = [each for each in doubtful if _can_absorb(sample, each, cells[each])]

    absorbed = list(known)
    conditional = propensity
    if absorbed:
        conditional = exposure.given_cells(propensity, [cells[each] for each in absorbed])
    while eligible and len(absorbed) < MOST_ABSORBED:
        centred = sample.weight[:, None] * exposure.centred(conditional)
        margins = [_margin(cells[each], centred, sample.weight, residuals) for each in eligible]
        if max(margins) < 0:
            break
        absorbed.append(eligible.pop(int(np.argmax(margins))))
        conditional = exposure.given_cells(propensity, [cells[each] for each in absorbed])
    if not absorbed:
        return [], propensity, prognoses

    moved = exposure.expected(conditional) - exposure.expected(propensity)
    adjusted = []
    for each, residual in zip(prognoses, residuals, strict=True):
        level = (moved * Prognosis.of(each).variation).sum(axis=1)
        for grouping in [*absorbed, *(other for other in candidates if other not in absorbed)]:
            effects_of = _own_effects if grouping in absorbed else _others_effects
            effects = effects_of(cells[grouping], residual, sample.weight)
            residual = residual - effects
            level += effects
        adjusted.append(np.column_stack([each[:, 0] + level, each[:, 1:]]))
    return absorbed, conditional, adjusted


def _residual(exposure: Exposure, y: Array, propensity: Array, prognosis: Array) -> Array:
    residual = y - (exposure.prognosis_terms(propensity) * prognosis).sum(axis=1)
    return residual - np.average(residual, weights=exposure.sample.weight)


def _can_absorb(sample: Sample, grouping: Grouping, cells: Cells) -> bool:
    if len(grouping.features) == 1 and not sample.grid.ordered[grouping.features[0]]:
        return True
    in_rarest = sample.arm == np.bincount(sample.arm).argmin()
    is_mixed = (cells.total(in_rarest) < cells.sizes)[cells.cell]
    alone = np.mean(cells.sizes[cells.cell] == 1)
    return bool(alone <= MOST_ALONE and is_mixed[in_rarest].mean() >= LEAST_MIXED)


def _margin(cells: Cells, centred_arms: Array, weight: Array, residuals: list[Array]) -> float:
    """By how much the strongest sign of confounding exceeds its threshold."""
    arms = centred_arms.T
    if len(arms) > 1:  # With more than two, the control is an arm to look at too.
        arms = np.vstack([-arms.sum(axis=0), arms])
    arms = arms - np.outer(arms.sum(axis=1), weight / weight.sum())
    predicted = [weight * each for each in residuals if cells.spread(weight * each) > OUTCOME_Z]
    chances = np.log(max(len(arms) * len(predicted), 1)) / JOINT_Z  # Bonferroni's, roughly

    def margins() -> Iterator[float]:
        for arm in arms:
            yield cells.spread(arm) - ARM_Z
            for residual in predicted:
                yield abs(cells.covariation(arm, residual)) - JOINT_Z - chances

    return max(margins())


def _own_effects(cells: Cells, residual: Array, weight: Array) -> Array:
    """(rows,): the share a of each cell's mean residual, with (1 - a)² = v / (between + v).

    Here v is the variance of that mean's noise. This is the transformation of generalised least
    squares: it leaves residuals that have the noise's full variance and are uncorrelated within a
    cell. So standard errors, folds and tests may go on treating the rows as independent.
    """
    between, within = cells.variances(residual, weight)
    mass = cells.total(weight)
    noise = within * cells.total(weight**2) / mass**2
    share = 1 - np.sqrt(noise / (between + noise))
    return (share * cells.total(weight * residual) / mass)[cells.cell]


def _others_effects(cells: Cells, residual: Array, weight: Array) -> Array:
    """(rows,): the shrunken mean residual of the cell's other units."""
    if cells.nested:  # they would share the row's cluster
        return np.zeros(len(residual))
    weight = weight / weight.mean()
    between, within = cells.variances(residual, weight)
    others = cells.of_others(weight * residual)
    return between * others / (between * cells.of_others(weight) + within)
