"""Least squares of doubly robust scores on a few columns."""

import numpy as np

from mcf.data import Array
from mcf.effects.estimates import CANNOT
from mcf.effects.inference import Influence, dense_influence
from mcf.effects.means import obstacle
from mcf.estimator import Study, Target

LEAST_INFORMED = 0.1  # a term's weight on an arm's rows, where 1 is what their propensity promises


def regress_scores(study: Study, target: Target, rows: Array, design: Array) -> Influence:
    """Coefficients on some rows, with sandwich errors. Those that these cannot tell get a note."""
    scores, sample, arms = study.scores, study.scores.sample, study.schema.arms.labels
    weight = sample.weight * rows * scores.supported(target)
    scale = np.sqrt(weight @ design**2)
    columns = design / np.where(scale > 0, scale, 1)
    independent = _independent((columns.T * weight) @ columns)
    columns, response = columns[:, independent], scores.of(target)

    weighted = columns * weight[:, None]
    sensitivity = weighted @ np.linalg.inv(weighted.T @ columns)  # of each coefficient to each row
    own_share = np.einsum("ij,ij->i", sensitivity, columns).clip(0, 0.99)
    residual = (response - columns @ (sensitivity.T @ response)) / np.sqrt(1 - own_share)

    placed = np.zeros((len(weight), len(scale)))
    placed[:, independent] = sensitivity / scale[independent]
    influence, leverage = placed * residual[:, None], placed * scores.representer(target)[:, None]
    found = dense_influence(placed.T @ response, influence, leverage, sample.cluster)
    note = np.full(len(scale), obstacle(study, target, rows), object)
    for arm in target.arms:
        thin = (scores.inverse[:, arm] - LEAST_INFORMED) @ placed**2 < 0
        note[thin] = f"{CANNOT}too few rows in arm {arms[arm]!r}"
    note[~independent] = f"{CANNOT}constant, or a combination of other terms"
    return found._replace(n=np.full(len(scale), np.count_nonzero(weight)), note=note)


def _independent(gram: Array) -> Array:
    """Sweeps out each column in turn, and skips those of which nothing is left."""
    independent = np.zeros(len(gram), bool)
    for j in range(len(gram)):
        if gram[j, j] > 1e-10:
            independent[j], gram = True, gram - np.outer(gram[j], gram[j]) / gram[j, j]
    return independent
