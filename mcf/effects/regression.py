"""Least squares of doubly robust scores on a few columns."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mcf.data import Array
from mcf.designs import Scores, Target
from mcf.effects.estimates import CANNOT
from mcf.effects.events import added_variance
from mcf.effects.inference import Influence, dense_influence, inflation
from mcf.effects.noise import Noise, as_sparse, degrees_of_freedom, sum_by_cluster
from mcf.effects.obstacles import obstacle
from mcf.effects.sources import principal_axes, reciprocal

UNIDENTIFIED = f"{CANNOT}constant, or a combination of other terms"
LEAST_INFORMED = 0.1  # a term's weight on an arm's rows, where 1 is what their propensity promises
SMALL_HAT = 0.02  # a cluster whose hat values sum to less is corrected row by row
COLLINEAR = 1e-10  # a column is dropped if earlier ones leave no more than this share of its square


class LeastSquares(NamedTuple):
    """A weighted regression. A term that is not `identified` has zeros throughout."""

    coefficients: Array  # (terms,)
    sensitivity: Array  # (rows, terms): each coefficient's derivative by each row's response
    influence: Array  # (rows, terms), corrected for the pull of the row's cluster
    identified: Array  # (terms,): whether the column is independent of those before it


def regress_scores(scores: Scores, target: Target, rows: Array, regressors: Array) -> Influence:
    """Regress the target's scores on `regressors`, which is (scored rows, terms).

    Only rows in the mask `rows` that have common support count. A coefficient that they cannot
    tell gets a note.
    """
    weight = scores.sample.weight * rows * scores.supported(target)
    fit = least_squares(scores.of(target), regressors, weight, scores.sample.cluster)
    noise = _noise(scores, target, fit.sensitivity)

    terms = regressors.shape[1]
    note = np.full(terms, obstacle(scores, target, rows), object)
    for arm in target.arms:
        thin = _thinly_informed(fit.sensitivity, scores.presence[:, arm])
        note[thin] = f"{CANNOT}too few rows in arm {scores.labels[arm]!r}"
    note[~fit.identified] = UNIDENTIFIED
    return Influence(
        estimate=fit.coefficients,
        by_cluster=sum_by_cluster(as_sparse(fit.influence), noise.cluster),
        df=degrees_of_freedom(noise.loading, noise.cluster),
        n=np.full(terms, np.count_nonzero(weight)),
        note=note,
        noise=noise,
        correction=scores.correction(target) @ fit.sensitivity,
    )


def regress_ratio(
    scores: Scores, target: Target, divisor: Target, rows: Array, regressors: Array
) -> Influence:
    """The β that solves Σ x (Γ_target - x'β Γ_divisor) = 0: a projection among the compliers."""
    plain = regress_scores(scores, target, rows, regressors)
    weight = scores.sample.weight * rows * scores.supported(target)
    top = scores.of(target)
    bottom = scores.of(divisor)
    sensitivity = least_squares(top, regressors, weight).sensitivity
    sensitivity = sensitivity @ np.linalg.pinv((sensitivity.T * bottom) @ regressors).T
    coefficients = sensitivity.T @ top
    by_row = sensitivity * (top - bottom * (regressors @ coefficients))[:, None]
    leverage = sensitivity * scores.representer(target)[:, None]
    ratio = dense_influence(coefficients, by_row, leverage, scores.sample.cluster)
    return ratio._replace(note=plain.note, n=plain.n)


def least_squares(
    response: Array, regressors: Array, weight: Array, cluster: Array | None = None
) -> LeastSquares:
    """Fit β = S'y, where S = WX (X'WX)⁻¹ is the sensitivity and X the (rows, terms) regressors.

    A row pulls the fit towards itself by its hat value h, so its residual understates its noise.
    Its influence is therefore S × residual / √(1 − h), which gives MacKinnon and White's HC2.
    A cluster's residuals are corrected together, which gives Bell and McCaffrey's CR2.
    """
    # Columns of equal length can be judged and solved alike, whatever their units.
    scale = np.sqrt(weight @ regressors**2)
    columns = regressors / np.where(scale > 0, scale, 1)
    identified = _independent_columns((columns.T * weight) @ columns)
    columns = columns[:, identified]

    weighted = columns * weight[:, None]
    inverse_gram = np.linalg.inv(weighted.T @ columns)
    scaled_sensitivity = weighted @ inverse_gram
    plain_residual = response - columns @ (scaled_sensitivity.T @ response)
    hat = np.einsum("ij,ij->i", scaled_sensitivity, columns)
    residual = plain_residual * inflation(hat)
    if cluster is not None:
        whitening = _root(inverse_gram)
        for rows in _influential_clusters(cluster, hat):
            basis = columns[rows] @ whitening
            residual[rows] = _cluster_residuals(plain_residual[rows], basis, weight[rows])

    sensitivity = np.zeros(regressors.shape)
    sensitivity[:, identified] = scaled_sensitivity / scale[identified]
    return LeastSquares(
        coefficients=sensitivity.T @ response,
        sensitivity=sensitivity,
        influence=sensitivity * residual[:, None],
        identified=identified,
    )


def _root(matrix: Array) -> Array:
    """Return R with RR' = `matrix`, which is symmetric and may be all but singular."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(0))


def _influential_clusters(cluster: Array, hat: Array) -> list[Array]:
    """Return the rows that count in each cluster that has several, and pulls the fit notably."""
    counted = np.flatnonzero(hat > 0)
    size = np.bincount(cluster[counted])
    end = size.cumsum()  # a cluster's rows are side by side
    notable = (size > 1) & (np.bincount(cluster[counted], hat[counted]) > SMALL_HAT)
    return [counted[end[c] - size[c] : end[c]] for c in np.flatnonzero(notable)]


def _cluster_residuals(residual: Array, basis: Array, weight: Array) -> Array:
    """Multiply one cluster's residuals by (I − H)^(−1/2), where H is its block of the hat matrix.

    `basis` has the cluster's rows of regressors that are orthonormal under the weights.
    """
    root_weight = np.sqrt(weight)
    directions, singular, _ = np.linalg.svd(basis * root_weight[:, None], full_matrices=False)
    along = directions.T @ (residual * root_weight)
    return residual + directions @ ((inflation(singular**2) - 1) * along) / root_weight


def _noise(scores: Scores, target: Target, sensitivity: Array) -> Noise:
    """Describe the coefficients' noise.

    Each arm gets the added events once for each term, spread over its rows by their hat values
    within that arm, as in Firth's penalty. With a dummy for each group, that is `group_noise`.
    """
    leverage = sensitivity * scores.representer(target)[:, None]
    residual = scores.residual(target.outcome)
    added = added_variance(scores.as_counted(target.outcome), residual)
    unseen = sparse.csc_array(leverage.shape)
    if added:
        hat = np.zeros(len(leverage))
        for arm in target.arms:
            inside = scores.sample.arm == arm
            hat[inside] = _hat_values(leverage[inside])
        unseen = as_sparse(leverage * np.sqrt(added * hat)[:, None])
    return Noise(
        loading=as_sparse(leverage * (residual.std() or 1)),
        unseen=unseen,
        cluster=scores.sample.cluster,
        response=target.outcome,
    )


def _hat_values(columns: Array) -> Array:
    """Return the diagonal of the projection on these columns, which may be dependent."""
    unit = columns * reciprocal(np.linalg.norm(columns, axis=0))
    variances, directions = principal_axes(unit.T @ unit)
    return (unit @ directions) ** 2 @ (1 / variances)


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
