"""Least squares of doubly robust scores on a few columns."""

from typing import NamedTuple

import numpy as np

from mcf.data.grid import Array
from mcf.effects.inference import Influence, dense_influence
from mcf.effects.means import CANNOT, obstacle
from mcf.estimator import Study
from mcf.estimator.scores import Target

LEAST_INFORMED = 0.1  # a term's weight on an arm's rows, where 1 is what their propensity promises


class Design(NamedTuple):
    rows: Array  # whether each scored row takes part
    columns: Array  # (scored rows, terms)


def regress_scores(study: Study, target: Target, design: Design) -> Influence:
    """The coefficients, with sandwich errors. Those that the rows cannot tell get a note."""
    scores, sample, arms = study.scores, study.scores.sample, study.schema.arms.labels
    weight = sample.weight * design.rows * scores.supported(target)
    scale = np.sqrt(weight @ design.columns**2)
    columns = design.columns / np.where(scale > 0, scale, 1)
    independent = _independent((columns.T * weight) @ columns)
    columns, response = columns[:, independent], target.of(scores.by_arm(target.outcome))

    weighted = columns * weight[:, None]
    sensitivity = weighted @ np.linalg.inv(weighted.T @ columns)  # of each coefficient to each row
    coefficients = sensitivity.T @ response
    own_share = np.einsum("ij,ij->i", sensitivity, columns).clip(0, 0.99)
    residual = (response - columns @ coefficients) / np.sqrt(1 - own_share)

    placed = np.zeros((len(weight), len(scale)))
    placed[:, independent] = sensitivity / scale[independent]
    leverage = placed * scores.representer(target)[:, None]
    found = dense_influence(
        placed.T @ response, placed * residual[:, None], leverage, sample.cluster
    )
    note = np.full(len(scale), obstacle(study, target, design.rows), object)
    for arm in target.arms:
        inside = sample.arm == arm
        informed = (placed[inside] ** 2).T @ (1 / scores.propensity[inside, arm])
        note[informed < LEAST_INFORMED * (placed**2).sum(axis=0)] = (
            f"{CANNOT}too few rows in arm {arms[arm]!r}"
        )
    note[~independent] = f"{CANNOT}constant, or a combination of other terms"
    return found._replace(n=np.full(len(scale), np.count_nonzero(weight)), note=note)


def _independent(gram: Array) -> Array:
    """Sweeps out each column in turn, and skips those of which nothing is left."""
    independent = np.zeros(len(gram), bool)
    for j in range(len(gram)):
        if gram[j, j] > 1e-10:
            independent[j], gram = True, gram - np.outer(gram[j], gram[j]) / gram[j, j]
    return independent
