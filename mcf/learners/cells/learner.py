"""Adds the effects of cells, such as region by year, to what a stack's first member predicts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.checking import ANY, Expected, expect, expect_array, expect_floats, expect_indices
from mcf.data import Array, Rows
from mcf.data.grouping import Grouping
from mcf.disclosure import FEWEST_ROWS, Pooling
from mcf.learners.cells.search import CellSearch, shrunken_means
from mcf.learners.corrections import Correction
from mcf.learners.folds import Fold, FoldModel, Trial
from mcf.learners.learner import Interaction
from mcf.learners.moments import as_level
from mcf.state import Saved, State


@dataclass(frozen=True, kw_only=True)
class CellTable(Saved, kind="cell_table"):
    """The effect of each cell that training saw. Any other cell's is zero."""

    grouping: Grouping
    keys: Array  # (cells,) rising
    effects: Array  # (cells,)
    sizes: Array  # (cells,) their training rows

    def predict(self, rows: Rows) -> Array:
        keys = self.grouping.keys(rows)
        if not len(self.keys):
            return np.zeros(len(keys))
        position = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[position] == keys, self.effects[position], 0)

    def check(self, expected: Expected) -> None:
        self.grouping.check(expected)
        expect_array(self.keys, [np.uint64], (ANY,))
        expect_floats(self.effects, len(self.keys))
        expect_indices(self.sizes, len(self.keys), below=np.inf)

    def pooled(self, pooling: Pooling) -> Self:
        """Only cells of enough rows keep their effects, under the keys of their pooled codes."""
        before = self.grouping.keys(Rows(codes=pooling.codes, values=pooling.values))
        after = self.grouping.keys(Rows(codes=pooling.pooled_codes, values=pooling.pooled_values))
        distinct, example = np.unique(before, return_index=True)
        large = np.flatnonzero(self.sizes >= FEWEST_ROWS)
        keys = after[example[distinct.searchsorted(self.keys[large])]]
        large = large[keys.argsort()]
        return replace(
            self, keys=np.sort(keys), effects=self.effects[large], sizes=self.sizes[large]
        )

    def state(self) -> State:
        return {
            "grouping": self.grouping,
            "keys": self.keys,
            "effects": self.effects,
            "sizes": self.sizes,
        }


@dataclass(frozen=True)
class CellTables(FoldModel, kind="cell_tables"):
    """The sum of a few groupings' effects."""

    tables: list[CellTable]

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        assert guess is not None
        level = sum((table.predict(rows) for table in self.tables), np.zeros(len(rows)))
        return as_level(level, guess.shape[1])

    def groupings(self) -> list[Grouping]:
        return [table.grouping for table in self.tables]

    def interactions(self, rows: Rows) -> list[Interaction]:
        return [Interaction(table.grouping.features, table.predict(rows)) for table in self.tables]

    def without_groups(self) -> Self:
        return replace(self, tables=[])

    def check(self, expected: Expected) -> None:
        expect(expected.has_guess, "a level to correct")
        for table in self.tables:
            table.check(expected)

    def pooled(self, pooling: Pooling) -> Self:
        return replace(self, tables=[table.pooled(pooling) for table in self.tables])

    def state(self) -> State:
        return {"tables": self.tables}


@dataclass(frozen=True)
class CellEffects(Correction):
    """Its trial finds the groupings, on all rows; each fold then estimates their effects."""

    winners: tuple[Grouping, ...] = ()
    name = "cell effects"

    def trial(self, fold: Fold) -> Trial | None:
        lesson = fold.lesson
        assert lesson.first is not None
        guess = lesson.first.out_of_sample[:, 0]
        residual = lesson.moments.y - lesson.moments.fitted(guess)
        winners = CellSearch(fold.everyone, guess[:, 0]).winners(residual, lesson.moments.weight)
        if not winners:
            return None
        # It stays even if no other fold can profit, as where each cell lies within one cluster.
        learner = replace(self, winners=tuple(winners))
        return Trial(learner=learner, model=learner.fit(fold), least_z=-np.inf)

    def fit(self, fold: Fold) -> FoldModel:
        residual = fold.residual
        tables = []
        for grouping in self.winners:
            keys = grouping.keys(fold.sample.rows)
            cells = grouping.cells(fold.sample)
            effects = shrunken_means(cells, residual, fold.moments.weight)
            if cells.nested:  # No fold can judge these, and they would move only new rows.
                effects = np.zeros(len(effects))
            residual = residual - effects[cells.cell]
            distinct, example = np.unique(keys, return_index=True)
            order = cells.cell[example]
            table = CellTable(
                grouping=grouping, keys=distinct, effects=effects[order], sizes=cells.sizes[order]
            )
            tables.append(table)
        return CellTables(tables)
