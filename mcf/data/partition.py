"""Which rows are set aside, and the folds and halves of the rest."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from mcf.checking import ANY, Expected, expect_indices
from mcf.config import Config
from mcf.data.grid import Array
from mcf.data.sample import Sample
from mcf.data.streams import Stream, generator
from mcf.state import Saved, State

NO_FOLD = -1  # such a row trains the model of every fold
SELECTION_FOLDS = 2
HALVINGS = 5  # more no longer smooth the forest
MANY_ROWS = 200_000
HALVINGS_OF_MANY_ROWS = 16  # to have tasks for many cores
LEAST_TREES_A_HALVING = 40


class Role(IntEnum):
    """What a row is used for. Only those that estimate get scores."""

    ESTIMATES = 0
    SELECTS_FEATURES = 1
    CENTRES = 2


@dataclass(frozen=True, kw_only=True)
class Partition(Saved, kind="partition"):
    """How a sample's rows are dealt out. It is drawn once, and all later stages read it."""

    role: Array  # (rows,)
    fold: Array  # (rows,) numbered within each role
    sides: Array  # (halvings, rows) the half, 0 or 1, that an estimating row is in

    @classmethod
    def of_folds(cls, fold: Array) -> Self:
        """For work that sets no row aside and grows no trees."""
        role = np.full(len(fold), Role.ESTIMATES, np.int8)
        return cls(role=role, fold=fold, sides=np.zeros((0, len(fold)), np.int8))

    @property
    def folds(self) -> range:
        return range(self.fold.max() + 1)

    @property
    def halves(self) -> range:
        """Halves 2h and 2h + 1 are the two sides of halving h."""
        return range(2 * len(self.sides))

    def in_half(self, half: int, rows: slice = slice(None)) -> Array:
        """Whether each of these rows is in a half."""
        halving, side = divmod(half, 2)
        return self.sides[halving, rows] == side

    def take(self, keep: Array) -> Self:
        """The rows where `keep` is true."""
        if keep.all():
            return self
        return replace(self, role=self.role[keep], fold=self.fold[keep], sides=self.sides[:, keep])

    def for_centering(self) -> Self:
        """Where rows are set aside to centre, they alone train, and the rest are one fold."""
        centres = self.role == Role.CENTRES
        if not centres.any():
            return self
        return replace(self, fold=np.where(centres, NO_FOLD, 0))

    def check(self, expected: Expected) -> None:
        expect_indices(self.role, ANY, below=len(Role), dtype=np.int8)
        rows = len(self.role)
        expect_indices(self.fold, rows, least=NO_FOLD, below=rows)
        expect_indices(self.sides, ANY, rows, below=2, dtype=np.int8)

    def state(self) -> State:
        return {"role": self.role, "fold": self.fold, "sides": self.sides}


def draw_partition(sample: Sample, config: Config) -> Partition:
    """Set aside the shares that the keywords ask for, and deal the rest into folds and halves."""
    role = np.full(len(sample), Role.ESTIMATES, np.int8)
    rng = generator(config.gen_seed, Stream.SET_ASIDE)
    if config.fs_yes:
        role[sample.draw_share(config.fs_share, rng)] = Role.SELECTS_FEATURES
    if not config.lc_cs_cv:
        left = role == Role.ESTIMATES
        drawn = sample.take(left).draw_share(config.lc_cs_share, rng)
        role[np.flatnonzero(left)[drawn]] = Role.CENTRES
    return deal_partition(sample, role, config)


def deal_partition(sample: Sample, role: Array, config: Config) -> Partition:
    """The folds and halves of rows whose roles are given."""
    seed = config.gen_seed
    fold = np.full(len(sample), NO_FOLD)
    selects = role == Role.SELECTS_FEATURES
    if selects.any():
        fold[selects] = sample.take(selects).folds(SELECTION_FOLDS, generator(seed, Stream.FOLDS))

    estimates = role == Role.ESTIMATES
    estimating = sample.take(estimates)
    fold[estimates] = estimating.folds(config.lc_cs_cv_k, generator(seed, Stream.FOLDS))
    sides = np.zeros((count_halvings(len(estimating), config.cf_boot), len(sample)), np.int8)
    for halving, side in enumerate(sides):
        side[estimates] = estimating.folds(2, generator(seed, Stream.HALVES, halving))
    return Partition(role=role, fold=fold, sides=sides)


def count_halvings(rows: int, trees: int) -> int:
    """How often a sample is halved for a forest of so many trees."""
    wanted = HALVINGS if rows < MANY_ROWS else HALVINGS_OF_MANY_ROWS
    return min(wanted, max(1, trees // LEAST_TREES_A_HALVING))
