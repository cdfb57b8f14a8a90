"""Learning each feature's codes in training, and applying them to any frame.

A feature takes two steps. Its `Reader` turns the caller's column into floats, and `Features`
turns those into the number of their bin. Each level of an unordered feature is a bin of its own.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.checking import Expected, expect, expect_floats, expect_labels
from mcf.data import columns
from mcf.data.grid import BINS, CODE, MISSING, Array, Grid
from mcf.disclosure import FEWEST_ROWS, Pooling, Recoding, shareable_cuts
from mcf.parallel import spread
from mcf.problems import UnseenLevelWarning, listing, warn
from mcf.state import Saved, State

MAX_LEVELS = 5000  # An unordered feature with more levels is refused.
FEW_LEVELS = 20  # So many levels are not taken for an id, however few the rows.
UNSEEN_LEVELS_SHOWN = 5  # The warning lists so many for each feature.

# Each value of an ordered feature is a bin if there are only a few, or if they fit into the bins
# and the median value occurs in several rows, as codes and counts do but amounts do not.
FEW_VALUES = 12
ROWS_PER_SHARED_VALUE = 3

# Otherwise most bins are centred on quantiles, and the rest evenly, which resolves the tails.
QUANTILE_BINS = BINS * 3 // 4
EVEN_BINS = BINS // 4

# Several rows share each outer bin, so that no outlier has a bin to itself.
TAIL_ROWS = 5
ROWS_PER_FURTHER_TAIL_ROW = 2000

# Quantiles are far fewer than the rows, and each lies at an uneven point between two neighbouring
# values. A saved model's bins then hold no one's value.
ROWS_PER_QUANTILE = 4
LOWER_NEIGHBOUR_WEIGHT = 0.61

ELSE_UNORDERED = ", or name it in var_x_name_unord if its values are categories"
FARTHEST_VALUE = 1e6  # In standard deviations; it keeps infinite values out of sums.


@dataclass(frozen=True)
class Reader(Saved, kind="reader"):
    """Reads one feature as floats: its values, or its positions among known levels.

    Attributes:
        name: The feature's column.
        ordered: Whether its values have an order.
        levels: The labels seen in training, or None if the column is read as numbers.
        time_kind: The `columns.time_kind` of a column that is read as numbers.
        lacks_rare_levels: Whether some levels were left out, for a file without data.
    """

    name: Hashable
    ordered: bool
    levels: list[Any] | None
    time_kind: str = ""
    lacks_rare_levels: bool = False

    @classmethod
    def learn(cls, column: pd.Series, ordered: bool) -> Self:
        """Return the reader of a training column."""
        if not ordered:
            return cls(name=column.name, ordered=False, levels=_unordered_levels(column))
        if columns.is_categorical(column) and columns.holds_text(column):
            return cls(name=column.name, ordered=True, levels=_ordered_levels(column))
        return cls(name=column.name, ordered=True, levels=None, time_kind=columns.time_kind(column))

    def read(self, column: pd.Series) -> tuple[Array, list[Any]]:
        """Return the values (rows,), and the labels that were not seen in training.

        Gaps and unseen labels are NaN.
        """
        if self.levels is None:
            return self._read_numbers(column), []
        codes, labels = columns.as_labels(column)
        position_of_level = {level: position for position, level in enumerate(self.levels)}
        positions = [position_of_level.get(label, np.nan) for label in labels]
        unseen = [label for label in labels if label not in position_of_level]
        return np.append(positions, np.nan)[codes], unseen

    def _read_numbers(self, column: pd.Series) -> Array:
        """Return the values, refusing dates where training had numbers, and the like."""
        values = columns.as_numbers(column, ELSE_UNORDERED)
        kind_changed = columns.time_kind(column) != self.time_kind
        if kind_changed and not np.isnan(values).all():  # An empty column may have any dtype.
            raise ValueError(
                f"Feature {self.name!r} held {self.time_kind or 'number'}s in training, but "
                f"now has dtype {column.dtype}. Convert it."
            )
        return values

    def state(self) -> State:
        return {
            "name": self.name,
            "ordered": self.ordered,
            "levels": self.levels,
            "time_kind": self.time_kind,
            "lacks_rare_levels": self.lacks_rare_levels,
        }


def _unordered_levels(column: pd.Series) -> list[Any]:
    """Return the labels that occur, sorted."""
    _, levels = columns.as_labels(column)
    columns.refuse_lookalikes(levels, column.name)
    if len(levels) > MAX_LEVELS:
        raise _too_many_levels(column, limit=f"{MAX_LEVELS:,}")
    return levels


def _ordered_levels(column: pd.Series) -> list[Any]:
    """Return the labels that occur in a categorical column, from the lowest to the highest."""
    if not column.cat.ordered:
        raise ValueError(
            f"Column {column.name!r} has categories without an order, such as "
            f"{column.dropna().iloc[0]!r}. Give them one (ordered=True){ELSE_UNORDERED}."
        )
    codes, levels = columns.as_labels(column)
    columns.refuse_lookalikes(levels, column.name)
    return columns.labels_in_order(column, codes, levels)


def refuse_ids(frame: pd.DataFrame, names: Iterable[Hashable]) -> None:
    """Refuse unordered features that have so many levels that they are probably ids."""
    most_levels = max(FEW_LEVELS, len(frame) // 2)
    for name in names:
        if frame[name].nunique() > most_levels:
            raise _too_many_levels(frame[name], limit="half the rows")


def _too_many_levels(column: pd.Series, limit: str) -> ValueError:
    example = column.dropna().tolist()[0]
    return ValueError(
        f"Unordered feature {column.name!r} has {column.nunique():,} levels (such as {example!r}) "
        f"in {len(column):,} rows; the limit is {limit}. Leave it out if it is an id; else merge "
        "levels or treat it as ordered."
    )


def read_values(readers: list[Reader], frame: pd.DataFrame, warns: bool = True) -> Iterator[Array]:
    """Yield each feature's values in turn, with one warning at the end for all unseen levels."""
    columns.require_columns(frame, [reader.name for reader in readers])
    unseen_by_feature = []
    for reader in readers:
        values, unseen = reader.read(frame[reader.name])
        if unseen:
            unseen_by_feature.append(f"{reader.name!r}: {listing(unseen, UNSEEN_LEVELS_SHOWN)}")
        yield values
    if warns and unseen_by_feature:
        levels = "; ".join(unseen_by_feature)
        message = f"Levels not seen in training count as missing ({levels})."
        if any(reader.lacks_rare_levels for reader in readers):
            message += f" So do those of under {FEWEST_ROWS} rows, in a file without data."
        warn(message, UnseenLevelWarning)


@dataclass(frozen=True)
class Features(Saved, kind="features"):
    """The features that vary in the training data, and their codes.

    A value's code is one more than the number of edges below it. Bins centred on 10, 20 and 40
    have the edges 15 and 30, so the values 12, 25 and 99 get the codes 1, 2 and 3.

    Attributes:
        readers: The reader of each feature.
        edges: For each feature, the points (bins - 1,) midway between its bins' centres.
        grid: What the codes stand for.
        scaling: (features, 2) The origin and the unit of that scale, in a feature's own numbers.
            The unit is 0 where each code stands for one value.
        reach: (features, 2) The least and the greatest ordinary value, where the bins are pooled
            and no longer tell.
    """

    readers: list[Reader]
    edges: list[Array]
    grid: Grid
    scaling: Array
    reach: Array | None = None

    @classmethod
    def learn(cls, frame: pd.DataFrame, ordered: dict[Hashable, bool]) -> Self:
        """Choose the bins of the features that `ordered` names, leaving out constant ones."""
        readers = []
        edges = []
        code_values = []
        for name, is_ordered in ordered.items():
            reader = Reader.learn(frame[name], is_ordered)
            values, _ = reader.read(frame[name])
            present = np.sort(values[~np.isnan(values)])
            if not _varies(present, len(values)):
                continue
            if is_ordered:
                centres = _bin_centres(present)
                code_values.append(_standardised_code_values(centres, present))
            else:
                centres = np.unique(present)
                code_values.append(np.zeros(BINS + 1))
            readers.append(reader)
            edges.append(centres[:-1] / 2 + centres[1:] / 2)  # Halving first cannot overflow.

        bins = np.array([len(feature_edges) + 1 for feature_edges in edges], int)
        grid = Grid(
            ordered=np.array([reader.ordered for reader in readers], bool),
            size=bins + 1,  # MISSING is a code too.
            value=np.reshape(code_values, (len(readers), BINS + 1)),
        )
        return cls(readers, edges, grid, scaling=scaling_of(readers, edges, grid))

    @property
    def names(self) -> list[Hashable]:
        return [reader.name for reader in self.readers]

    def encode(self, frame: pd.DataFrame, count: int | None = None) -> tuple[Array, Array]:
        """Return the codes and the values (features, rows) of the first `count` features, or all.

        The values are on the scale of `Grid.value`, but not rounded to a bin. Gaps are 0.
        """
        readers = self.readers[:count]
        codes = np.empty((len(readers), len(frame)), CODE)
        exact = np.empty((len(readers), len(frame)), np.float32)

        def fill_in(column: tuple[int, Array]) -> None:
            feature, values = column
            codes[feature] = _codes(values, self.edges[feature])
            exact[feature] = self._standardised(feature, values, codes[feature])

        spread(fill_in, list(enumerate(read_values(readers, frame))))
        return codes, exact

    def _standardised(self, feature: int, values: Array, codes: Array) -> Array:
        if not self.grid.ordered[feature]:
            return np.zeros(len(values))
        origin, unit = self.scaling[feature]
        if not unit:
            return self.grid.value[feature].take(codes, mode="clip")
        with np.errstate(over="ignore"):
            standardised = (values - origin) / unit
        return np.where(codes == MISSING, 0, standardised.clip(-FARTHEST_VALUE, FARTHEST_VALUE))

    def as_numbers(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the features as floats, with a dummy for each level of an unordered one."""
        numbers = {}
        for reader in self.readers:
            values, _ = reader.read(frame[reader.name])
            if reader.ordered:
                numbers[str(reader.name)] = values
            else:
                for position, level in enumerate(reader.levels or []):
                    numbers[f"{reader.name}={level}"] = (values == position).astype(float)
        return pd.DataFrame(numbers)

    def check(self, expected: Expected) -> None:
        self.grid.check(expected)
        expect_floats(self.scaling, len(self.grid), 2)
        if self.reach is not None:
            expect_floats(self.reach, len(self.grid), 2, infinite=True)
        expect(len(set(self.names)) == len(self.grid), "a reader for each feature")
        for feature, (reader, edges) in enumerate(zip(self.readers, self.edges, strict=True)):
            expect_floats(edges, self.grid.size[feature] - 2)
            expect(edges[1:] >= edges[:-1], "rising edges")
            expect(reader.ordered == self.grid.ordered[feature], "the grid's kind of feature")
            expect(reader.ordered or reader.levels is not None, "an unordered feature's levels")
            expect_labels(reader.levels or [])

    def shareable(self, frame: pd.DataFrame) -> tuple[Self, Pooling]:
        """Return features with no level or bin of a few training rows, and how the codes change."""
        readers = []
        edges = []
        pooled_codes = np.empty((len(self.readers), len(frame)), CODE)
        for feature, reader in enumerate(self.readers):
            column = frame[reader.name]
            reader, feature_edges = _shareable_bins(reader, self.edges[feature], column)
            pooled_codes[feature] = _codes(reader.read(column)[0], feature_edges)
            readers.append(reader)
            edges.append(feature_edges)

        codes, values = self.encode(frame)
        sizes = np.array([len(feature_edges) + 2 for feature_edges in edges], int)
        recodings = list(map(Recoding.of, codes, pooled_codes, self.grid.size, sizes, strict=True))
        # The bins' values would show the rare ones, so only those that are read stay.
        value = np.zeros_like(self.grid.value)
        for feature in np.flatnonzero(self.grid.ordered & (self.scaling[:, 1] == 0)).tolist():
            of_levels = recodings[feature].table(self.grid.value[feature])[1 : BINS + 1]
            value[feature, 1 : len(of_levels) + 1] = of_levels
        grid = replace(self.grid, size=sizes, value=value)
        shareable = replace(self, readers=readers, edges=edges, grid=grid)
        pooled_values = np.zeros_like(values)
        for feature, read in enumerate(read_values(readers, frame, warns=False)):
            pooled_values[feature] = shareable._standardised(feature, read, pooled_codes[feature])
        return shareable, Pooling(
            recodings=recodings,
            codes=codes,
            values=values,
            pooled_codes=pooled_codes,
            pooled_values=pooled_values,
        )

    def state(self) -> State:
        return {
            "readers": self.readers,
            "edges": self.edges,
            "grid": self.grid,
            "scaling": self.scaling,
            "reach": self.reach,
        }


def scaling_of(readers: list[Reader], edges: list[Array], grid: Grid) -> Array:
    """Return `Features.scaling`. On the grid's scale, each edge is midway between two bins."""
    scaling = np.zeros((len(readers), 2))
    for feature, (reader, between) in enumerate(zip(readers, edges, strict=True)):
        if reader.levels is None and len(between) > 1:
            centres = grid.value[feature]
            first = (centres[1] + centres[2]) / 2
            last = (centres[len(between)] + centres[len(between) + 1]) / 2
            unit = (between[-1] / 2 - between[0] / 2) / ((last - first) / 2)
            scaling[feature] = between[0] - first * unit, unit
    return scaling


def _codes(values: Array, edges: Array) -> Array:
    return np.where(np.isnan(values), MISSING, 1 + edges.searchsorted(values))


def _shareable_bins(reader: Reader, edges: Array, column: pd.Series) -> tuple[Reader, Array]:
    """Return a reader without the rare levels and its edges; or, for numbers, shareable edges."""
    values, _ = reader.read(column)
    present = values[~np.isnan(values)]
    if reader.levels is None:
        return reader, shareable_cuts(np.sort(present), edges)
    rows = np.bincount(present.astype(int), minlength=len(reader.levels))
    common = [reader.levels[position] for position in np.flatnonzero(rows >= FEWEST_ROWS)]
    reader = replace(reader, levels=common, lacks_rare_levels=len(common) < len(rows))
    return reader, np.arange(1, len(common)) - 0.5


def _varies(present: Array, rows: int) -> bool:
    """Return whether rows differ, given their sorted values without the gaps.

    A single value varies if some rows lack it, as being missing is information.
    """
    if len(present) == 0:
        return False
    return len(present) < rows or present[0] != present[-1]


def _bin_centres(present: Array) -> Array:
    """Return the rising centres of an ordered feature's bins, given its sorted values."""
    finite = present[np.isfinite(present)]
    if len(finite) == 0:
        return np.zeros(1)

    is_new_value = np.append(True, finite[1:] > finite[:-1])
    first_rows = np.flatnonzero(is_new_value)
    rows_by_value = np.diff(first_rows, append=len(finite))
    values_are_shared = np.median(rows_by_value) >= ROWS_PER_SHARED_VALUE
    most_values = BINS if values_are_shared else FEW_VALUES
    if len(first_rows) <= most_values:
        return finite[first_rows]

    quantiles = _inner_quantiles(finite)
    even = np.linspace(quantiles[0], quantiles[-1], EVEN_BINS)
    return np.unique(np.concatenate([quantiles, even]))


def _inner_quantiles(values: Array) -> Array:
    """Return evenly spaced quantiles of sorted values, once the tails are set aside."""
    rows = len(values)
    tail = TAIL_ROWS + rows // ROWS_PER_FURTHER_TAIL_ROW
    tail = min(tail, rows // 4)  # The middle half always remains.
    inner = values[tail : rows - tail]

    count = min(QUANTILE_BINS, 2 + len(inner) // ROWS_PER_QUANTILE)  # Both ends are among them.
    lower = np.linspace(0, len(inner) - 2, count).astype(int)
    return inner[lower] * LOWER_NEIGHBOUR_WEIGHT + inner[lower + 1] * (1 - LOWER_NEIGHBOUR_WEIGHT)


def _standardised_code_values(centres: Array, present: Array) -> Array:
    """Return each code's value (BINS + 1,), in standard deviations from the feature's mean.

    Both moments are of the values clipped to the outer centres, so outliers hardly move them.
    `MISSING` and the unused codes have the value 0.
    """
    clipped = present.clip(centres[0], centres[-1])
    spread = clipped.std() or 1
    code_values = np.zeros(BINS + 1)
    code_values[1 : len(centres) + 1] = (centres - clipped.mean()) / spread
    return code_values
