"""Least squares of doubly robust scores on a few columns."""

from typing import NamedTuple

import numpy as np

from mcf.data import Array
from mcf.designs import Scores, Target
from mcf.effects.estimates import CANNOT
from mcf.effects.inference import Influence, dense_influence
from mcf.effects.obstacles import obstacle

LEAST_INFORMED = 0.1  # a term's weight on an arm's rows, where 1 is what their propensity promises
LARGEST_HAT = 0.99  # keeps the correction finite for a row that alone decides its fitted value
COLLINEAR = 1e-10  # a column is dropped if earlier ones leave no more than this share of its square


class LeastSquares(NamedTuple):
    """A weighted regression. A term that is not `identified` has zeros throughout."""

    coefficients: Array  # (terms,)
    sensitivity: Array  # (rows, terms): each coefficient's derivative by each row's response
    influence: Array  # (rows, terms)
    identified: Array  # (terms,): whether the column is independent of those before it


def regress_scores(scores: Scores, target: Target, rows: Array, regressors: Array) -> Influence:
    """Regress the target's scores on `regressors`, which is (scored rows, terms).

    Only rows in the mask `rows` that have common support count. A coefficient that they cannot
    tell gets a note.
    """
    weight = scores.sample.weight * rows * scores.supported(target)
    fit = least_squares(scores.of(target), regressors, weight)
    leverage = fit.sensitivity * scores.representer(target)[:, None]
    part = dense_influence(fit.coefficients, fit.influence, leverage, scores.sample.cluster)

    terms = regressors.shape[1]
    note = np.full(terms, obstacle(scores, target, rows), object)
    for arm in target.arms:
        thin = _thinly_informed(fit.sensitivity, scores.inverse[:, arm])
        note[thin] = f"{CANNOT}too few rows in arm {scores.labels[arm]!r}"
    note[~fit.identified] = f"{CANNOT}constant, or a combination of other terms"
    return part._replace(n=np.full(terms, np.count_nonzero(weight)), note=note)


def least_squares(response: Array, regressors: Array, weight: Array) -> LeastSquares:
    """Fit β = S'y, where S = WX (X'WX)⁻¹ is the sensitivity and X the (rows, terms) regressors.

    A row pulls the fit towards itself by its hat value h, so its residual understates its noise.
    Its influence is therefore S × residual / √(1 − h), which gives MacKinnon and White's HC2.
    """
    # Columns of equal length can be judged and solved alike, whatever their units.
    scale = np.sqrt(weight @ regressors**2)
    columns = regressors / np.where(scale > 0, scale, 1)
    identified = _independent_columns((columns.T * weight) @ columns)
    columns = columns[:, identified]

    weighted = columns * weight[:, None]
    scaled_sensitivity = weighted @ np.linalg.inv(weighted.T @ columns)
    fitted = columns @ (scaled_sensitivity.T @ response)
    hat = np.einsum("ij,ij->i", scaled_sensitivity, columns).clip(0, LARGEST_HAT)
    residual = (response - fitted) / np.sqrt(1 - hat)

    sensitivity = np.zeros(regressors.shape)
    sensitivity[:, identified] = scaled_sensitivity / scale[identified]
    return LeastSquares(
        coefficients=sensitivity.T @ response,
        sensitivity=sensitivity,
        influence=sensitivity * residual[:, None],
        identified=identified,
    )


def _independent_columns(gram: Array) -> Array:
    """Sweep out each column of X'WX in turn, and mark those of which something was left."""
    independent = np.zeros(len(gram), bool)
    for column in range(len(gram)):
        remainder = gram[column, column]
        if remainder > COLLINEAR:
            independent[column] = True
            gram = gram - np.outer(gram[column], gram[column]) / remainder
    return independent


def _thinly_informed(sensitivity: Array, inverse_propensity: Array) -> Array:
    """Mark the terms that rest on rows among which an arm is all but absent.

    The arm's 1{D = k} / e_k has mean 1 among any rows picked by their features. Here its mean is
    taken with each term's squared sensitivities as weights.
    """
    return (inverse_propensity - LEAST_INFORMED) @ sensitivity**2 < 0
