"""Tests of all rows' scores for patterns in the features. None of them splits the sample.

Under the null, each cluster's centred score is as likely to have the other sign. So a test that
squares sums of scores times functions of x has a known law, whatever the functions are. It is what
a test of a ranking that is linear in the scores becomes when it is averaged over all splits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from mcf.data import MISSING, Array, Sample
from mcf.designs import Scores, Target
from mcf.learners.clusters import by_cluster
from mcf.learners.patterns import product_tests, ranks

# The shares of the test's level that go to each kind of pattern. Set by simulation.
TREND_SHARE = 0.7
SHAPES_SHARE = 0.18
PAIRS_SHARE = 0.12

WAVES = 5  # along an ordered feature; the shortest has so many half periods
MOST_LEVELS = 60  # of an unordered feature; the rarer ones count as one
FEW_LEVELS = 8  # with no more, a feature's levels are in the trend too
MOST_PAIRED = 50  # features, which are those with the clearest shapes; a limit on cost
FEWEST_ROWS = 30  # in a level
INDEX_WEIGHT = 1.2  # in the trend, of the predicted outcome and the propensity, against a feature
FAINT_MEAN = 0.3  # spreads of those two, as shares of the noise's
FAINT_PROPENSITY = 0.2
TREND_RIDGE = 0.3  # correlated features count as fewer, but not their faintest differences


class Pattern(NamedTuple):
    """The test of one pattern."""

    kind: str
    features: tuple[int, ...]
    p_value: float  # times the number of its kind, over that kind's share of the level


class CentredScores(NamedTuple):
    """The supported rows, with weight × (score - the weighted mean of the scores)."""

    sample: Sample
    score: Array
    weight: Array
    indices: Array  # (any, rows) predictions that effects often vary with, each of order one

    @classmethod
    def of(cls, scores: Scores, target: Target, values: Array) -> CentredScores:
        supported = scores.supported(target)
        sample = scores.sample.take(supported)
        weight = sample.weight
        indices = np.zeros((0, len(sample)))
        # Anything that follows a feature that only adjusts would change the effect that is tested.
        if sample.modifiers == len(sample.grid):
            propensity = scores.chances[supported][:, target.arms]
            weight = weight / scores.expected_square(target)[supported]
            mean = scores.mean[supported, target.outcome]
            noise = scores.residual(target.outcome).std()
            share = propensity[:, 0] / propensity.sum(axis=1)
            noise_of_arm = np.sqrt(share.mean() * (1 - share.mean()))
            by_mean = _faded(mean, weight, FAINT_MEAN * noise)
            by_share = _faded(share, weight, FAINT_PROPENSITY * noise_of_arm)
            indices = np.array([by_mean, by_share])
        values = values[supported]
        score = weight * (values - np.average(values, weights=weight))
        return cls(sample=sample, score=score, weight=weight, indices=indices)

    def standardised(self, columns: Array) -> Array:
        """Those of the columns (any, rows) that vary, with a mean of 0 and a variance of 1."""
        shares = self.weight / self.weight.sum()
        varying = columns[np.ptp(columns.astype(np.float32), axis=1) > 0]
        centred = varying - (varying @ shares)[:, None]
        return centred / np.sqrt(centred**2 @ shares)[:, None]

    def p_value(self, columns: Array) -> float:
        """Of the sum of the squares of Σ score × column, for standardised columns."""
        return sign_flip_p_value(by_cluster(columns * self.score, self.sample.cluster))


def _faded(prediction: Array, weight: Array, faint: float) -> Array:
    """A prediction, standardised; but near zero if its spread is `faint`, and so mostly noise."""
    centred = prediction - np.average(prediction, weights=weight)
    return centred / (np.sqrt(np.average(centred**2, weights=weight) + faint**2) or 1)


def sign_flip_p_value(sums: Array) -> float:
    """The chance that |Σ_c ± sums_c|² is as large as it is with all signs positive.

    With K the products of the clusters' sums (any, clusters), less its diagonal, the statistic less
    its mean has the cumulants 2 tr K² and 8 tr K³. A χ² law is matched to them (Buckley and
    Eagleson 1988).
    """
    sums = sums / (np.abs(sums).max(initial=0) or 1)
    own = (sums**2).sum(axis=0)
    gram = sums @ sums.T
    second = (gram**2).sum() - own @ own
    if second <= 1e-9 * (own @ own):
        return 1.0
    third = ((gram @ gram) * gram).sum() - 3 * own @ ((gram @ sums) * sums).sum(axis=0)
    third += 2 * (own**3).sum()
    # No law of this kind is less skewed than that of equally important columns.
    freedom = len(sums) if third <= 0 else min(second**3 / third**2, len(sums))
    excess = (sums.sum(axis=1) ** 2).sum() - own.sum()
    return float(chdtrc(freedom, max(freedom + excess * np.sqrt(freedom / second), 0)))


def clearest_patterns(scores: Scores, target: Target, values: Array) -> list[Pattern]:
    """The trend in all features, the clearest shape of one, and the clearest pattern in two."""
    if not scores.supported(target).any() or not scores.sample.modifiers:
        return []
    centred = CentredScores.of(scores, target, values)
    sample = centred.sample
    positions = ranks(sample.codes[: sample.modifiers])
    shapes = (centred.standardised(_shapes(sample, f, each)) for f, each in enumerate(positions))
    by_feature = np.array([centred.p_value(each) for each in shapes])
    clearest = int(by_feature.argmin())
    patterns = [
        Pattern("trend", (), _trend_p_value(centred, positions) / TREND_SHARE),
        Pattern("shape", (clearest,), by_feature[clearest] * len(by_feature) / SHAPES_SHARE),
    ]
    paired = np.sort(np.argsort(by_feature, kind="stable")[:MOST_PAIRED])
    return [*patterns, *_clearest_pair(centred, positions, paired)]


def _levels(codes: Array, most: int) -> Array:
    """(levels, rows): whether each row has each of the most common codes."""
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:most]
    return codes == common[counts[common] >= FEWEST_ROWS, None]


def _shapes(sample: Sample, feature: int, position: Array) -> Array:
    """(any, rows): a feature's levels; or waves along it, as in Neyman's test, and its gaps."""
    codes = sample.codes[feature]
    if not sample.grid.ordered[feature] or sample.grid.size[feature] <= 1 + FEW_LEVELS:
        return _levels(codes, MOST_LEVELS)
    waves = np.cos(np.pi * np.outer(np.arange(1, WAVES + 1), position))
    is_gap = codes == MISSING
    return np.vstack([waves, is_gap]) if is_gap.sum() >= FEWEST_ROWS else waves


def _trend_p_value(centred: CentredScores, positions: Array) -> float:
    """Of lines in all ordered features' ranks and in the indices, with the others' levels."""
    grid = centred.sample.grid.take(np.arange(len(positions)))
    few_levels = np.flatnonzero(~grid.ordered & (grid.size <= 1 + FEW_LEVELS))
    levels = [_levels(centred.sample.codes[feature], FEW_LEVELS) for feature in few_levels]
    columns = centred.standardised(np.vstack([positions[grid.ordered], *levels]))
    correlation = (columns * centred.weight) @ columns.T / centred.weight.sum()
    eigenvalues, directions = np.linalg.eigh(correlation)
    lines = (directions * np.sqrt((1 + TREND_RIDGE) / (eigenvalues + TREND_RIDGE))).T @ columns
    return centred.p_value(np.vstack([lines, INDEX_WEIGHT * centred.indices]))


def _waves(sample: Sample, feature: int, position: Array) -> Array:
    """(any, rows): waves of a half to two periods along a feature, or its most common levels."""
    if not sample.grid.ordered[feature]:
        return _levels(sample.codes[feature], 4)
    distinct = np.count_nonzero(np.bincount(sample.codes[feature]))
    waves = [np.cos(np.pi * position), np.cos(2 * np.pi * position)]
    waves += [np.cos(3 * np.pi * position), np.sin(4 * np.pi * position)]
    return np.array(waves)[: distinct - 1]


def _clearest_pair(centred: CentredScores, positions: Array, features: Array) -> Iterator[Pattern]:
    """The largest test of a product of two features' waves, if there is one."""
    sample = centred.sample
    waves = [centred.standardised(_waves(sample, f, positions[f])) for f in features]
    owner = np.repeat(features, [len(each) for each in waves])
    of_two = owner[:, None] < owner
    if of_two.any():
        tests = product_tests(np.vstack(waves), centred.score, sample.cluster) * of_two
        a, b = np.unravel_index(tests.argmax(), tests.shape)
        p_value = chdtrc(1, tests[a, b]) * of_two.sum() / PAIRS_SHARE
        yield Pattern("pair", (int(owner[a]), int(owner[b])), float(p_value))
