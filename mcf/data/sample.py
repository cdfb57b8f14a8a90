"""The validated arrays that every stage works on."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from mcf.checking import ANY, Expected, expect, expect_floats, expect_indices
from mcf.data.clusters import deal, draw_share, renumber, starts
from mcf.data.features import Features
from mcf.data.grid import CODE, INDEX_VALUES, Array, Grid
from mcf.state import Saved, State


@dataclass(frozen=True)
class Frames:
    """The features as a caller's learners get them."""

    given: pd.DataFrame  # the caller's own columns
    features: Features
    varying: list[Hashable]  # the names of the sample's features, in its order

    @property
    def numeric(self) -> pd.DataFrame:
        """Floats, with a dummy for each level."""
        return self.features.as_numbers(self.given)

    def take(self, rows: Array) -> Self:
        return replace(self, given=self.given.iloc[rows])

    def with_features(self, features: Array) -> Self:
        return self.keeping([self.varying[f] for f in features])

    def keeping(self, varying: list[Hashable]) -> Self:
        """The others are held constant, not dropped: a pipeline may ask for them by name."""
        given = self.given.copy()
        for name in set(self.varying) - set(varying):
            first_present = given[name].notna().argmax()
            given[name] = given[name].array.take(np.full(len(given), first_present))
        return replace(self, given=given, varying=varying)


@dataclass(frozen=True, kw_only=True)
class Rows:
    """What is known of rows to predict."""

    codes: Array  # (features, rows)
    values: Array  # (features, rows) standardised, but not rounded to a bin
    complete: bool = True  # whether the features that only adjust are among them
    known_propensity: Array | None = None  # (rows, arms)
    frames: Frames | None = None

    def __len__(self) -> int:
        return self.codes.shape[1]

    def take(self, rows: Array | slice) -> Self:
        """The rows at these positions."""
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        known = self.known_propensity
        return replace(
            self,
            codes=self.codes.take(rows, axis=1),
            values=self.values.take(rows, axis=1),
            known_propensity=None if known is None else known[rows],
            frames=None if self.frames is None else self.frames.take(rows),
        )

    def with_indices(self, indices: Array) -> Self:
        """The rows with further features, whose codes (indices, rows) an `Index` has made."""
        values = np.vstack([self.values, INDEX_VALUES[indices]], dtype=np.float32)
        return replace(self, codes=np.vstack([self.codes, indices]), values=values)


@dataclass(frozen=True, kw_only=True)
class Sample(Saved, kind="sample"):
    """Rows with positive weight, each cluster's side by side. Arm 0 is the control."""

    codes: Array  # (features, rows)
    values: Array  # (features, rows) standardised, but not rounded to a bin
    grid: Grid
    modifiers: int  # the first so many features may drive effects; the rest only adjust
    arms: int
    arm: Array  # (rows,) what was assigned
    outcome: Array  # (rows, outcomes)
    weight: Array  # (rows,) ones without sampling weights
    cluster: Array  # (rows,) counts up from 0; each row is its own without clusters
    columns: dict[str, Array] = field(default_factory=dict)  # further roles, for the design
    known_propensity: Array | None = None  # (rows, arms)
    frames: Frames | None = None

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def clusters(self) -> int:
        return int(self.cluster[-1]) + 1

    @property
    def unit(self) -> str:
        """What the independent units are called."""
        return "clusters" if self.clusters < len(self) else "rows"

    @property
    def rows(self) -> Rows:
        return Rows(
            codes=self.codes,
            values=self.values,
            known_propensity=self.known_propensity,
            frames=self.frames,
        )

    @property
    def indicators(self) -> Array:
        """(rows, arms): whether the row is in the arm."""
        return self.arm[:, None] == np.arange(self.arms)

    @property
    def shares(self) -> Array:
        """(arms,): each arm's share of the weight."""
        return np.bincount(self.arm, self.weight, self.arms) / self.weight.sum()

    def centred_arms(self, propensity: Array) -> Array:
        """(rows, arms - 1): W̃_k = 1{D = k} - e_k(X), for each arm but the control."""
        return (self.indicators - propensity)[:, 1:]

    def take(self, keep: Array) -> Self:
        """The rows where `keep` is true."""
        if keep.all():
            return self
        positions = np.flatnonzero(keep)
        rows = self.rows.take(positions)
        return replace(
            self,
            codes=rows.codes,
            values=rows.values,
            arm=self.arm[positions],
            outcome=self.outcome[positions],
            weight=self.weight[positions],
            cluster=renumber(self.cluster[positions]),
            columns={role: values[positions] for role, values in self.columns.items()},
            known_propensity=rows.known_propensity,
            frames=rows.frames,
        )

    def with_features(self, features: Array) -> Self:
        """The sample with these features only, in rising order."""
        if len(features) == len(self.grid):
            return self
        return replace(
            self,
            codes=self.codes[features],
            values=self.values[features],
            grid=self.grid.take(features),
            modifiers=int((features < self.modifiers).sum()),
            frames=None if self.frames is None else self.frames.with_features(features),
        )

    def with_indices(self, indices: Array | None) -> Self:
        """The sample with further features, whose codes (indices, rows) an `Index` has made."""
        if indices is None:
            return self
        rows = self.rows.with_indices(indices)
        grid = self.grid.with_indices(len(indices))
        return replace(self, codes=rows.codes, values=rows.values, grid=grid)

    def units_by_arm(self) -> Array:
        """How many clusters (or rows) have each arm."""
        return np.array([len(starts(self.cluster[self.arm == k])) for k in range(self.arms)])

    def folds(self, count: int, rng: np.random.Generator) -> Array:
        """Each row's fold: even, stratified by arm, with clusters whole."""
        return deal(self.arm, self.cluster, count, rng)

    def draw_share(self, share: float, rng: np.random.Generator) -> Array:
        """Whether each row is in a random share: stratified by arm, with clusters whole."""
        return draw_share(self.arm, self.cluster, share, rng)

    def draw_signs(self, count: int, rng: np.random.Generator) -> Array:
        """(clusters, count): 1 or -1 at random."""
        return 2 * rng.integers(2, size=(self.clusters, count), dtype=np.int8) - 1

    def check(self, expected: Expected) -> None:
        features = len(expected.sizes)
        self.grid.check(expected)
        expect(self.arms == expected.arms and 0 <= self.modifiers <= features, "the study's sizes")
        expect_indices(self.arm, ANY, below=self.arms)
        expect(np.bincount(self.arm, minlength=self.arms) > 0, "rows in every arm")
        rows = len(self)
        expect_indices(self.codes, features, rows, below=expected.sizes[:, None], dtype=CODE)
        expect_floats(self.values, features, rows, dtype=np.float32)
        expect_floats(self.outcome, rows, ANY)
        expect_floats(self.weight, rows)
        expect(self.weight > 0, "positive weights")
        expect_indices(self.cluster, rows, below=rows)
        expect(self.cluster == renumber(self.cluster), "each cluster's rows side by side")
        for values in self.columns.values():
            expect(len(values) == rows and np.isfinite(values).all(), "a number for each row")
        if self.known_propensity is not None:
            expect_floats(self.known_propensity, rows, self.arms)

    def state(self) -> State:
        return {
            "codes": self.codes,
            "values": self.values,
            "grid": self.grid,
            "modifiers": self.modifiers,
            "arms": self.arms,
            "arm": self.arm,
            "outcome": self.outcome,
            "weight": self.weight,
            "cluster": self.cluster,
            "columns": self.columns,
            "known_propensity": self.known_propensity,
        }
