"""A curve through noisy means along a dose: the average of many Gaussian processes.

Each is a line plus a smooth or rough departure, on the scale of the doses or of their ranks, with
or without one jump. They count by their evidence. So a line is estimated nearly as well as by a
regression, and a threshold is still found; the posterior allows for not knowing which it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.special import softmax

from mcf.data import Array
from mcf.data.doses import MOST_VALUES, masses_of

MOST_BINS = 100
ROWS_A_BIN = 10
JUMPS_A_BIN = 4  # places at which a jump is tried

# The priors are in units of the noise of a single row, or of the curve's spread if that is larger.
# They were set by simulation, on curves whose bends are only just visible.
LINE_SPREAD = 30.0
JUMP_SPREAD = 0.4
JUMP_CHANCE = 0.7
MASS_SPREAD = 0.3  # of the gap between a dose that many rows have and the doses beside it
AMPLITUDES = np.geomspace(0.15, 12, 5)
SMOOTH_LENGTHS = (0.2, 0.5, 1.2)  # as shares of the range
ROUGH_LENGTHS = (0.15, 0.6)
NEGLIGIBLE = 1e-4  # a model with less of the posterior is left out


@dataclass(frozen=True, kw_only=True)
class Bins:
    """Rows in bins of about equal size along their doses. Equal doses stay together."""

    bin: Array  # (rows,)
    share: Array  # (rows,) of its bin's weight
    doses: Array  # (bins,) their means
    ranks: Array  # (bins,) the share of the rows below each one's middle
    jumps: Array  # (places,) doses above which the curve may jump
    beside: Array  # (places,) the rows in the larger group next to each
    above: Array  # (bins, places) the share of each bin beyond each
    masses: Array  # doses that many rows have, if there are many others

    @classmethod
    def of(cls, doses: Array, weight: Array) -> Self:
        count = int(np.clip(len(doses) // ROWS_A_BIN, 2, MOST_BINS))
        place = _quantile_groups(doses, count * JUMPS_A_BIN)
        _, bin_ = np.unique(_quantile_groups(doses, count), return_inverse=True)
        share = weight / np.bincount(bin_, weight)[bin_]
        _, place = np.unique(place, return_inverse=True)
        tops = np.full(place.max() + 1, -np.inf)
        np.maximum.at(tops, place, doses)
        # A jump up to a dose that many rows have, such as a cap, comes at that very dose.
        is_mass = np.isin(tops, masses_of(doses))
        is_own = is_mass[1:] & ~is_mass[:-1]
        within = np.zeros((bin_.max() + 1, len(tops)))
        np.add.at(within, (bin_, place), share)
        rows = np.bincount(bin_)
        sizes = np.bincount(place)
        return cls(
            bin=bin_,
            share=share,
            doses=np.bincount(bin_, share * doses),
            ranks=(rows.cumsum() - rows / 2) / len(doses),
            jumps=np.where(is_own, np.nextafter(tops[1:], -np.inf), tops[:-1]),
            beside=np.maximum(sizes[:-1], sizes[1:]),
            above=1 - within.cumsum(axis=1)[:, :-1],
            masses=tops[is_mass & (len(tops) > MOST_VALUES)],
        )

    def means(self, values: Array) -> Array:
        return np.bincount(self.bin, self.share * values)


def _quantile_groups(doses: Array, count: int) -> Array:
    """(rows,): rising numbers. A dose that fills a group by itself shares it with no other."""
    _, tie, rows = np.unique(doses, return_inverse=True, return_counts=True)
    group = ((rows.cumsum() - rows / 2) * count / len(doses)).astype(int)
    is_full = rows * count >= len(doses)
    starts_anew = np.append(False, (np.diff(group) > 0) | is_full[1:] | is_full[:-1])
    return starts_anew.cumsum()[tie]


class Smoothed(NamedTuple):
    """A curve at some doses."""

    estimate: Array  # (doses,)
    smoother: Array  # (doses, bins): the weight of each bin's mean in it
    doubt: Array  # (doses, doses): the posterior covariance, less that of the means' noise


def smooth(bins: Bins, means: Array, variances: Array, doses: Array, noise: float) -> Smoothed:
    """The curve at `doses`, from the bins' means. `noise` is a single row's standard deviation."""
    centre = np.average(means, weights=1 / variances)
    scale = max(noise, float(np.sqrt(np.average((means - centre) ** 2, weights=1 / variances))))
    y = (means - centre) / scale
    variances = np.maximum(variances / scale**2, 1e-8)
    steps = np.vstack([bins.above, doses[:, None] > bins.jumps])
    jump_chances = _jump_chances(bins)

    fits = [_Fit.of(prior, y, variances, steps) for prior in _priors(bins, doses)]
    chances = softmax([fit.evidence + np.log(jump_chances) for fit in fits])
    chances[chances.sum(axis=1) < NEGLIGIBLE] = 0
    chances /= chances.sum()
    used = [fit.moments(each) for fit, each in zip(fits, chances, strict=True) if each.any()]
    smoother, second = (np.sum(parts, axis=0) for parts in zip(*used, strict=True))

    estimate = smoother @ y
    doubt = second - np.outer(estimate, estimate) - (smoother * variances) @ smoother.T
    values, directions = np.linalg.eigh(doubt)
    doubt = (directions * values.clip(0)) @ directions.T
    return Smoothed(estimate=centre + scale * estimate, smoother=smoother, doubt=scale**2 * doubt)


def _jump_chances(bins: Bins) -> Array:
    """(1 + places,): the prior of no jump, and of each. One is likelier beside a common dose."""
    if not len(bins.jumps):
        return np.ones(1)
    return np.append(1 - JUMP_CHANCE, JUMP_CHANCE * bins.beside / bins.beside.sum())


def _priors(bins: Bins, doses: Array) -> Iterator[Array]:
    """Each model's covariance among the bins, which come first, and the doses."""
    both = np.append(bins.doses, doses)
    amounts = (both - bins.doses.mean()) / (np.ptp(bins.doses) or 1)
    line = LINE_SPREAD**2 * (1 + np.outer(amounts, amounts))
    ranks = np.interp(both, bins.doses, bins.ranks)
    for mass in bins.masses:
        own = np.abs(bins.doses - mass).argmin()
        in_mass = np.append(np.arange(len(bins.doses)) == own, doses == mass)
        line += MASS_SPREAD**2 * np.outer(in_mass, in_mass)
        # A dose beside a mass is like the next bin, however far their ranks are apart.
        beside = bins.ranks[max(own - 1, 0)], bins.ranks[min(own + 1, len(bins.ranks) - 1)]
        is_beside = ~in_mass & (ranks >= beside[0]) & (ranks <= beside[1])
        ranks[is_beside] = np.where(both < mass, *beside)[is_beside]
    # Beyond the outer bins, the ranks go on as the doses do.
    ranks += (both - both.clip(bins.doses[0], bins.doses[-1])) / (np.ptp(bins.doses) or 1)
    for positions in (amounts, ranks):
        distance = np.abs(positions[:, None] - positions)
        kernels = [np.exp(-((distance / length) ** 2) / 2) for length in SMOOTH_LENGTHS]
        kernels += [(1 + d) * np.exp(-d) for d in (distance / each for each in ROUGH_LENGTHS)]
        for kernel in kernels:
            for amplitude in AMPLITUDES:
                yield line + amplitude**2 * kernel


@dataclass(frozen=True, kw_only=True)
class _Fit:
    """One model, without a jump and with each. Its matrices are whitened by the means' root."""

    prior: Array
    root: Array  # (bins, bins) lower, of the prior plus the noise
    y: Array  # (bins,) whitened
    steps: Array  # (bins + doses, places)
    white_steps: Array  # (bins, places)
    jump_variance: Array  # (places,) the posterior's
    jump: Array  # (places,) its mean

    @classmethod
    def of(cls, prior: Array, y: Array, variances: Array, steps: Array) -> Self:
        bins = len(y)
        root = np.linalg.cholesky(prior[:bins, :bins] + np.diag(variances))
        white = linalg.solve_triangular(root, np.column_stack([y, steps[:bins]]), lower=True)
        variance = 1 / ((white[:, 1:] ** 2).sum(axis=0) + JUMP_SPREAD**-2)
        return cls(
            prior=prior,
            root=root,
            y=white[:, 0],
            steps=steps,
            white_steps=white[:, 1:],
            jump_variance=variance,
            jump=variance * (white[:, 0] @ white[:, 1:]),
        )

    @property
    def evidence(self) -> Array:
        """(1 + places,): the log marginal likelihoods."""
        plain = -self.y @ self.y / 2 - np.log(self.root.diagonal()).sum()
        gain = self.jump**2 / self.jump_variance + np.log(self.jump_variance / JUMP_SPREAD**2)
        return plain + np.append(0, gain / 2)

    def moments(self, chances: Array) -> tuple[Array, Array]:
        """The smoother and the curve's second moment, summed over the jumps by their chances."""
        bins = len(self.y)
        cross = linalg.solve_triangular(self.root, self.prior[:bins, bins:], lower=True).T
        mean = cross @ self.y
        second = self.prior[bins:, bins:] - cross @ cross.T + np.outer(mean, mean)

        # A jump adds its size times what the smooth part cannot mimic of its step.
        rest = self.steps[bins:] - cross @ self.white_steps
        of_jumps = chances[1:]
        shift = np.outer(rest @ (of_jumps * self.jump), mean)
        squares = (rest * of_jumps * (self.jump**2 + self.jump_variance)) @ rest.T
        white = chances.sum() * cross + (rest * of_jumps * self.jump_variance) @ self.white_steps.T
        smoother = linalg.solve_triangular(self.root, white.T, lower=True, trans="T").T
        return smoother, chances.sum() * second + shift + shift.T + squares
