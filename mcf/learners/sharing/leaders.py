"""Finds the few weighted sums of outcomes that hold all which the features clearly explain.

They are the first canonical variates (Hotelling 1936) between the outcomes Y and some simple
functions of the features. With those sums Z = Y × weights,

    Y = Z × loadings + rest,

where the rest is uncorrelated with Z, and those functions explain no more of it than of noise.
"""

from typing import NamedTuple

import numpy as np

from mcf.data import Array, Rows, Sample
from mcf.learners.kernel.inputs import Inputs
from mcf.learners.moments import Moments
from mcf.learners.sharing.tuning import TUNING
from mcf.parallel import sum_over_rows

NEGLIGIBLE = 1e-6  # of the largest eigenvalue; the sums are in single precision
ROUNDING = 1e-8  # of an outcome's largest value
TINY = 1e-300
BLOCK = 2048  # rows whose columns are held at once


class Leaders(NamedTuple):
    """Each sum has a variance of one, beyond the equation's constants."""

    weights: Array  # (outcomes, leaders)
    loadings: Array  # (leaders, outcomes)
    missed: Array  # (outcomes,) the mean square of a pattern in the rest that was too faint to lead
    typical: int  # the outcome that goes most with the first sum


def find_leaders(
    moments: Moments, varying: slice, sample: Sample, rng: np.random.Generator
) -> Leaders | None:
    """For an equation whose y is (rows, outcomes), and whose `varying` terms depend on x.

    There are none if the outcomes have too little in common, or the rows are too few to tell.
    """
    root = np.sqrt(moments.weight / moments.weight.mean())[:, None]
    residual = moments.residual()
    # Of an outcome that the arm alone decides only rounding is left, which must not be scaled up.
    is_noisy = residual.std(axis=0) > ROUNDING * np.abs(moments.y).max(axis=0)
    y = root * residual * is_noisy
    whitening = _whitening(y.T @ y / len(y))
    most = whitening.shape[1] // TUNING.outcomes_a_leader
    if not most or not len(sample.grid):
        return None

    white = y @ whitening
    multipliers = root * moments.w[:, varying]
    probes = Probes.choose(sample, white[:, -1] * multipliers.sum(axis=1))
    columns = len(probes.of(sample.rows.take(np.arange(1)))) * multipliers.shape[1]
    if TUNING.rows_a_column * columns > len(sample):
        return None
    signs = sample.draw_signs(TUNING.flips, rng)
    explained, *by_chance = _explained(probes, sample, multipliers, white, signs)

    strengths, directions = np.linalg.eigh(explained)
    count = np.sum(strengths > TUNING.margin * np.linalg.eigvalsh(by_chance).max())
    if count > most:
        return None
    # Where nothing shows, the first principal component is the likeliest to hold something finer.
    weights = whitening @ directions[:, ::-1][:, :count] if count else whitening[:, -1:]
    loadings = (y @ weights).T @ y / len(y)
    # A sum's sign is arbitrary, and must not turn on the order of the outcomes.
    correlations = loadings / (y.std(axis=0) + TINY)
    closest = np.abs(correlations).argmax(axis=1)
    sign = np.sign(correlations[np.arange(len(closest)), closest])

    rest = white.T @ (y - y @ weights @ loadings) / len(y)  # in terms of the white outcomes
    excess = rest.T @ (explained - np.mean(by_chance, axis=0)) @ rest
    return Leaders(
        weights=weights * sign,
        loadings=loadings * sign[:, None],
        missed=excess.diagonal().clip(0) / len(y),
        typical=int(closest[0]),
    )


def _whitening(covariance: Array) -> Array:
    """(variables, rank): the standardised principal components, of which the largest is last."""
    spread = np.sqrt(covariance.diagonal())
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    variances, directions = np.linalg.eigh(covariance * np.outer(scale, scale))
    kept = variances > NEGLIGIBLE * variances.max()
    return scale[:, None] * directions[:, kept] / np.sqrt(variances[kept])


class Probes(NamedTuple):
    """Simple functions of the features: lines, levels, kinks, steps, and products of lines."""

    single: Inputs
    paired: Inputs

    @classmethod
    def choose(cls, sample: Sample, signal: Array) -> Probes:
        """Of many features, those that go most with the `signal` (rows,)."""
        return cls(
            single=Inputs.choose(sample, signal, TUNING.most_inputs, TUNING.most_dummies),
            paired=Inputs.choose(sample, signal, TUNING.paired_inputs, most_dummies=0),
        )

    def of(self, rows: Rows) -> Array:
        """(columns, rows)"""
        linear = self.single.linear(rows)
        lines = linear[:, self.single.smooth_columns]
        paired = self.paired.smooth(rows)
        first, second = np.triu_indices(paired.shape[1], 1)
        curved = np.abs(lines), np.tanh(3 * lines), paired[:, first] * paired[:, second]
        return np.hstack([linear, *curved]).T


def _explained(
    probes: Probes, sample: Sample, multipliers: Array, white: Array, signs: Array
) -> list[Array]:
    """Y'B (B'B)⁻¹ B'Y for the outcomes as they are, and then for each column of clusters' `signs`.

    B holds each probe times each multiplier. Flipped signs keep the noise, and destroy any pattern.
    """

    def products(block: slice) -> Array:
        by_probe = probes.of(sample.rows.take(block))
        columns = np.vstack([by_probe * each for each in multipliers[block].T], dtype=np.float32)
        flipped = (white[block] * sign[:, None] for sign in signs[sample.cluster[block]].T)
        return columns @ np.hstack([columns.T, white[block], *flipped], dtype=np.float32)

    sums = sum_over_rows(products, len(sample), BLOCK)
    gram, moments = np.hsplit(sums, [len(sums)])
    rotated = _whitening(gram).T @ moments
    return [each.T @ each for each in np.hsplit(rotated, 1 + signs.shape[1])]
