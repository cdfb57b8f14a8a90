"""The validated arrays that every stage works on, and how their rows are dealt out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mcf.data.grid import Array, Grid

# Each use of randomness has its own stream, so that no use shifts another.
Stream = IntEnum("Stream", "SET_ASIDE FOLDS LEARNERS HALVES TREES SIGNS VALIDATION DIAGNOSTICS")


def generator(seed: int, stream: Stream, *keys: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream, *keys])


@dataclass(frozen=True)
class Frames:
    """The features as a caller's learners get them."""

    given: pd.DataFrame
    numeric: pd.DataFrame  # floats, with a dummy for each level

    def take(self, rows: Array) -> Self:
        return type(self)(self.given.iloc[rows], self.numeric.iloc[rows])


class Rows(NamedTuple):
    """What is known of rows to predict."""

    codes: Array  # (features, rows)
    complete: bool  # whether the features that only adjust are among them
    known_propensity: Array | None = None
    frames: Frames | None = None

    def take(self, rows: Array) -> "Rows":
        known = None if self.known_propensity is None else self.known_propensity[rows]
        frames = self.frames and self.frames.take(rows)
        return Rows(self.codes.take(rows, axis=1), self.complete, known, frames)


@dataclass(frozen=True)
class Sample:
    """Rows with positive weight, each cluster's side by side. Arm 0 is the control."""

    codes: Array  # (features, rows)
    grid: Grid
    modifiers: int  # the first so many features may drive effects; the rest only adjust
    arms: int
    outcome: Array  # (rows, outcomes)
    arm: Array  # (rows,)
    weight: Array  # (rows,) ones without sampling weights
    cluster: Array  # (rows,) counts up from 0; each row is its own without clusters
    known_propensity: Array | None = None  # (rows, arms)
    frames: Frames | None = None

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def clusters(self) -> int:
        return int(self.cluster[-1]) + 1

    @property
    def unit(self) -> str:
        return "clusters" if self.clusters < len(self) else "rows"

    @property
    def rows(self) -> Rows:
        return Rows(self.codes, True, self.known_propensity, self.frames)

    @property
    def indicators(self) -> Array:
        """(rows, arms): whether the row is in the arm."""
        return self.arm[:, None] == np.arange(self.arms)

    def centred_arms(self, propensity: Array) -> Array:
        """W̃ (rows, arms - 1), for which Y - m(X) = W̃'τ(X) + noise."""
        return (self.indicators - propensity)[:, 1:]

    @property
    def shares(self) -> Array:
        return np.bincount(self.arm, self.weight, self.arms) / self.weight.sum()

    def take(self, keep: Array) -> Self:
        """The rows where `keep` is true."""
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        codes, _, known, frames = self.rows.take(rows)
        by_row = self.outcome[rows], self.arm[rows], self.weight[rows], renumber(self.cluster[rows])
        return type(self)(codes, self.grid, self.modifiers, self.arms, *by_row, known, frames)

    def with_features(self, features: Array) -> Self:
        """The sample with these features only, in rising order."""
        if len(features) == len(self.grid):
            return self
        grid, modifiers = self.grid.take(features), int((features < self.modifiers).sum())
        return replace(self, codes=self.codes[features], grid=grid, modifiers=modifiers)

    def units_by_arm(self) -> Array:
        """How many clusters (or rows) have each arm."""
        return np.array([len(starts(self.cluster[self.arm == k])) for k in range(self.arms)])

    def folds(self, count: int, rng: np.random.Generator) -> Array:
        """Each row's fold: even, stratified by arm, with clusters whole."""
        return deal(self.arm, self.cluster, count, rng)

    def draw_share(self, share: float, rng: np.random.Generator) -> Array:
        """Whether each row is in a random share: stratified by arm, with clusters whole."""
        order = _shuffled_clusters(self.arm, self.cluster, rng)
        drawn = np.empty(len(order), bool)
        drawn[order] = np.diff(np.floor(0.5 + share * np.arange(len(order) + 1))) > 0
        return drawn[self.cluster]


def deal(arm: Array, cluster: Array, folds: int, rng: np.random.Generator) -> Array:
    order = _shuffled_clusters(arm, cluster, rng)
    fold = np.empty(len(order), int)
    fold[order] = np.arange(len(order)) % folds
    return fold[cluster]


def _shuffled_clusters(arm: Array, cluster: Array, rng: np.random.Generator) -> Array:
    """Clusters in random order within strata; a cluster's stratum is its rarest arm."""
    rarity = np.bincount(arm).argsort(kind="stable").argsort()
    stratum = np.minimum.reduceat(rarity.astype(np.int16)[arm], starts(cluster))
    shuffled = rng.permutation(len(stratum))
    return shuffled[stratum[shuffled].argsort(kind="stable")]


def renumber(cluster: Array) -> Array:
    """Count runs of equal values up from 0."""
    return np.cumsum(np.diff(cluster, prepend=cluster[:1]) != 0)


def starts(cluster: Array) -> Array:
    """The first row of each cluster."""
    return np.flatnonzero(np.diff(cluster, prepend=-1))


def standardise(values: Array, weight: Array) -> tuple[float, float]:
    """The weighted mean and standard deviation; a constant gets exactly itself, and 1."""
    centre = values[0] + np.average(values - values[0], weights=weight)
    return float(centre), float(np.sqrt(np.average((values - centre) ** 2, weights=weight))) or 1.0


def mean_of(arrays: Sequence[Array] | Array) -> Array:
    """Adds them in order, so that a row's mean is rounded alike among any other rows."""
    return reduce(np.add, arrays) / len(arrays)
