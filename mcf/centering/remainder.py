"""Estimates the error that is left in m̂, without the shrinkage that every learner has.

An average effect's bias is about E[(m - m̂)(e - ê)] / Var(W̃). A row's own residual cannot tell the
error at x from its noise, but other rows' residuals can: regressed on the learners' own columns,
with hardly any ridge, they give a noisy estimate ρ_i of (m - m̂)(x_i) that has next to no bias in
the columns' span. Adding it to m̂ removes that part of the bias from every mean of the scores. This
is the second-order correction of Robins et al. (2017), spread over the rows.

Its noise has nothing to do with the row's own arm. So it cannot bias a study whose propensities are
right, and it shows in the scores' spread, and thus in all standard errors.
"""

from functools import reduce
from itertools import pairwise

import numpy as np
from scipy import sparse

from mcf.centering.neighbours import neighbours_error
from mcf.data import Array, Sample, starts
from mcf.learners.learner import Predictor
from mcf.learners.sharing import Follower
from mcf.learners.stack import Blend
from mcf.parallel import Pool, checkpoint

BLOCK = 2048  # rows whose columns are held at once
MOST_TASKS = 32
# A direction that a ridge would fit by the share a is fitted by a + EXTRA × a (1 - a). The surplus
# stands for the finer directions that the columns lack. Set by simulation on the rough designs.
EXTRA = 4.0
LEAST_EIGENVALUE = 0.01  # directions that the rows inform less are left out
ROUNDING = 1e-7  # of the largest eigenvalue, as the sums are in single precision
MOST_LEVERAGE = 0.5
PROJECTIONS = 64  # with which a leverage has a relative error of √(2 / 64)
ROWS_A_DIRECTION = 25  # With so many, leverages are small enough for that error not to matter.
MOST_NOISE = 0.4  # the share by which each part of the correction may raise an average's variance


def estimate_remainders(
    models: list[Blend], sample: Sample, residuals: Array, centred_arms: Array, pool: Pool
) -> Array:
    """(rows, outcomes): ρ of each. The error of a model that they share is sought only once."""

    def of_each(predictors: list[Blend], targets: Array) -> Array:
        pairs = zip(predictors, targets.T, strict=True)
        return np.column_stack(
            [estimate_remainder(each, sample, y, centred_arms, pool) for each, y in pairs]
        )

    followers = [model for model in models if isinstance(model, Follower)]
    if not followers:
        return of_each(models, residuals)
    of_sums = residuals @ np.array([each.weight_in_sums for each in followers])
    loadings = np.column_stack([each.loadings[:-1] for each in followers])
    shared = of_each(followers[0].leaders, of_sums) @ loadings
    return shared + of_each(models, residuals - of_sums @ loadings)


def estimate_remainder(
    predictor: Predictor, sample: Sample, residual: Array, centred_arms: Array, pool: Pool
) -> Array:
    """(rows,): ρ, from the residuals of Y - m̂ - W̃'τ̂ and from W̃ (rows, arms - 1)."""
    if not predictor.basis(sample.rows.take(np.arange(1))) or not residual.any():
        return np.zeros(len(sample))
    smooth = _in_span(predictor, sample, residual, centred_arms, pool)
    smooth *= _affordable_share(smooth, residual, centred_arms, sample)
    fine = neighbours_error(sample, residual - smooth)
    return smooth + fine * _affordable_share(fine, residual, centred_arms, sample)


def _in_span(
    predictor: Predictor, sample: Sample, residual: Array, centred_arms: Array, pool: Pool
) -> Array:
    """(rows,): the part of the error that the learners' own columns can show."""
    weight = sample.weight / sample.weight.mean()
    targets = np.column_stack([residual, centred_arms])
    tasks = _tasks(sample)
    shared = predictor, sample, weight, targets
    sums = reduce(np.add, pool.map(_sums, tasks, *shared, label="Remaining bias"))
    gram, moment = np.hsplit(sums, [len(sums)])

    eigenvalues, directions = np.linalg.eigh(gram)
    eigenvalues = eigenvalues.clip(0)
    share = eigenvalues / (eigenvalues + 1)
    gain = (1 + EXTRA * (1 - share)) / (eigenvalues + 1)
    used = eigenvalues > LEAST_EIGENVALUE + ROUNDING * eigenvalues.max()
    root = directions[:, used] * np.sqrt(gain[used])
    coefficients = root @ (root.T @ moment)
    root = _projected(root, sample)
    by_task = pool.map(_leave_out, tasks, *shared, coefficients, root, label="Remaining bias")
    smoothed = np.concatenate(by_task)

    # τ̂ has the same bias, which the residuals bring back. So its constant is solved for anew.
    rough = (centred_arms.T * weight) @ (targets - smoothed)
    change = np.linalg.lstsq(rough[:, 1:], rough[:, 0])[0]
    return smoothed[:, 0] - smoothed[:, 1:] @ change


def _projected(root: Array, sample: Sample) -> Array:
    """A narrower R that gives rows about the same leverages |b'R|².

    Random projections keep lengths well. Clusters need the products of two rows, and so all of R.
    """
    directions = root.shape[1]
    if sample.unit != "rows" or not PROJECTIONS < directions < len(sample) / ROWS_A_DIRECTION:
        return root
    # Drawn for the columns, so that the eigenvectors' signs, which rounding decides, do not matter.
    signs = np.random.default_rng(0).choice([-1, 1], (len(root), PROJECTIONS))
    return root @ (root / np.linalg.norm(root, axis=0)).T @ signs / np.sqrt(PROJECTIONS)


def _tasks(sample: Sample) -> list[list[slice]]:
    """For each task, a few blocks of rows that cut no cluster."""
    firsts = np.unique(starts(sample.cluster)[sample.cluster[::BLOCK]])
    blocks = [slice(*ends) for ends in pairwise([*firsts, len(sample)])]
    step = -(-len(blocks) // MOST_TASKS)
    return [blocks[start : start + step] for start in range(0, len(blocks), step)]


def _columns(predictor: Predictor, sample: Sample, positions: Array) -> Array:
    checkpoint()
    rows = sample.rows.take(positions)
    return np.hstack([np.ones((len(rows), 1), np.float32), *predictor.basis(rows)])


def _sums(
    blocks: list[slice], predictor: Predictor, sample: Sample, weight: Array, targets: Array
) -> Array:
    """B'WB beside B'W × targets, over some rows, where B holds the columns."""

    def of_block(block: slice) -> Array:
        rows = block.start + np.flatnonzero(weight[block])
        root = np.sqrt(weight[rows, None]).astype(np.float32)
        columns = _columns(predictor, sample, rows)
        columns *= root
        return np.hstack([columns.T @ columns, columns.T @ (root * targets[rows])])

    return reduce(np.add, map(of_block, blocks))


def _leave_out(
    blocks: list[slice],
    predictor: Predictor,
    sample: Sample,
    weight: Array,
    targets: Array,
    coefficients: Array,
    root: Array,
) -> Array:
    """(rows, targets): the fit B × coefficients, less the part of each row's own cluster.

    The coefficients are R R' B'W × targets, where R is the `root`.
    """
    fits = []
    for block in blocks:
        rows = np.arange(block.start, block.stop)
        basis = _columns(predictor, sample, rows)
        columns = basis @ root.astype(np.float32)
        weighted = columns * weight[block, None]
        cluster = sample.cluster[block] - sample.cluster[block.start]
        own = np.column_stack(
            [_own_part(columns, weighted, target, cluster) for target in targets[block].T]
        )
        leverage = _own_part(columns, weighted, np.ones(len(columns)), cluster)
        fit = basis @ coefficients.astype(np.float32) - own
        fits.append(fit / (1 - leverage.clip(0, MOST_LEVERAGE))[:, None])
    return np.concatenate(fits)


def _own_part(columns: Array, weighted: Array, target: Array, cluster: Array) -> Array:
    """(rows,): what the rows of each row's own cluster add to its fit."""
    if cluster[-1] + 1 == len(cluster):
        return np.einsum("ij,ij->i", columns, weighted) * target
    ends = np.append(starts(cluster), len(target))
    by_cluster = sparse.csr_array((target, np.arange(len(target)), ends)) @ weighted
    return np.einsum("ij,ij->i", columns, by_cluster[cluster])


def _affordable_share(
    remainder: Array, residual: Array, centred_arms: Array, sample: Sample
) -> float:
    """The share of the correction that adds at most `MOST_NOISE` to the variance of any effect."""
    share = 1.0
    for arm in centred_arms.T:
        added, before = (
            np.bincount(sample.cluster, sample.weight * arm * x) for x in (remainder, residual)
        )
        if added @ added > MOST_NOISE * (before @ before):
            share = min(share, np.sqrt(MOST_NOISE * (before @ before) / (added @ added)))
    return share
