"""Learning each feature's codes in training, and applying them to any frame."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data import columns
from mcf.data.grid import BINS, CODE, MISSING, Array, Grid
from mcf.problems import UnseenLevelWarning, listing, warn

MAX_LEVELS = 5000
FEW_VALUES = 12
TAIL_ROWS = 5  # rows that share each outer bin, so that no outlier has a bin to itself
ELSE_UNORDERED = ", or name it in var_x_name_unord if its values are categories"


@dataclass(frozen=True)
class Reader:
    """Reads one feature as floats: its values, or its positions among known levels."""

    name: Hashable
    ordered: bool
    levels: list[Any] | None
    time_kind: str = ""

    @classmethod
    def learn(cls, column: pd.Series, ordered: bool) -> Self:
        if ordered and not (columns.is_categorical(column) and columns.holds_text(column)):
            return cls(column.name, ordered, None, columns.time_kind(column))
        if ordered and not column.cat.ordered:
            raise ValueError(
                f"Column {column.name!r} has categories without an order, such as "
                f"{column.dropna().iloc[0]!r}. Give them one (ordered=True){ELSE_UNORDERED}."
            )
        codes, levels = columns.as_labels(column)
        columns.refuse_lookalikes(levels, column.name)
        if not ordered and len(levels) > MAX_LEVELS:
            raise _too_many_levels(column, f"the limit is {MAX_LEVELS:,}")
        levels = columns.labels_in_order(column, codes, levels) if ordered else levels
        return cls(column.name, ordered, levels)

    def read(self, column: pd.Series) -> tuple[Array, list[Any]]:
        """The values, and any labels that were not seen in training."""
        if self.levels is None:
            values = columns.as_numbers(column, ELSE_UNORDERED)
            if self.time_kind != columns.time_kind(column) and not np.isnan(values).all():
                raise ValueError(
                    f"Feature {self.name!r} held {self.time_kind or 'number'}s in training, but "
                    f"now has dtype {column.dtype}. Convert it."
                )
            return values, []
        codes, labels = columns.as_labels(column)
        known = {level: float(k) for k, level in enumerate(self.levels)}
        values = np.array([known.get(label, np.nan) for label in labels] + [np.nan])[codes]
        return values, [label for label in labels if label not in known]


def refuse_ids(frame: pd.DataFrame, names: Iterable[Hashable]) -> None:
    for name in names:
        if frame[name].nunique() > max(20, len(frame) // 2):
            raise _too_many_levels(frame[name], "the limit is half the rows")


def _too_many_levels(column: pd.Series, limit: str) -> ValueError:
    return ValueError(
        f"Unordered feature {column.name!r} has {column.nunique():,} levels (such as "
        f"{column.dropna().tolist()[0]!r}) in {len(column):,} rows; {limit}. Leave it out if it "
        "is an id; else merge levels or treat it as ordered."
    )


def read_values(readers: list[Reader], frame: pd.DataFrame, warns: bool = True) -> Iterator[Array]:
    """Each feature's values in turn, with one warning at the end for all unseen levels."""
    columns.require_columns(frame, [reader.name for reader in readers])
    unseen = []
    for reader in readers:
        values, labels = reader.read(frame[reader.name])
        if labels:
            unseen.append(f"{reader.name!r}: {listing(labels, 5)}")
        yield values
    if warns and (levels := "; ".join(unseen)):
        warn(f"Levels not seen in training count as missing ({levels}).", UnseenLevelWarning)


@dataclass(frozen=True)
class Features:
    """The features that vary in the training data, and their codes."""

    readers: list[Reader]
    edges: list[Array]  # a value's code is one more than the number of edges below it
    grid: Grid

    @classmethod
    def learn(cls, frame: pd.DataFrame, ordered: dict[Hashable, bool]) -> Self:
        readers, edges, values = [], [], []
        for name, is_ordered in ordered.items():
            reader = Reader.learn(frame[name], is_ordered)
            column, _ = reader.read(frame[name])
            present = np.sort(column[~np.isnan(column)])
            if not len(present) or (len(present) == len(column) and present[0] == present[-1]):
                continue
            centres = _bin_centres(present) if is_ordered else np.unique(present)
            readers.append(reader)
            edges.append(centres[:-1] / 2 + centres[1:] / 2)
            values.append(_standardised(centres, present) if is_ordered else np.zeros(BINS + 1))
        kinds = np.array([reader.ordered for reader in readers], bool)
        sizes = np.array([len(cuts) + 2 for cuts in edges], int)
        return cls(readers, edges, Grid(kinds, sizes, np.reshape(values, (-1, BINS + 1))))

    @property
    def names(self) -> list[Hashable]:
        return [reader.name for reader in self.readers]

    def encode(self, frame: pd.DataFrame, count: int | None = None) -> Array:
        """Codes (features, rows) of the first `count` features."""
        readers = self.readers[:count]
        codes = np.empty((len(readers), len(frame)), CODE)
        for f, values in enumerate(read_values(readers, frame)):
            codes[f] = np.where(np.isnan(values), MISSING, 1 + self.edges[f].searchsorted(values))
        return codes

    def as_numbers(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The features as floats, with a dummy for each level of an unordered one."""
        numbers = {}
        for reader in self.readers:
            values, _ = reader.read(frame[reader.name])
            if reader.ordered:
                numbers[str(reader.name)] = values
            else:
                for k, level in enumerate(reader.levels or []):
                    numbers[f"{reader.name}={level}"] = (values == k).astype(float)
        return pd.DataFrame(numbers)


def _bin_centres(present: Array) -> Array:
    """Every value if there are few. Else quantiles, and an even grid that resolves the tails."""
    finite = present[np.isfinite(present)]
    if not len(finite):
        return np.zeros(1)
    firsts = np.flatnonzero(np.append(True, finite[1:] > finite[:-1]))
    shared = np.median(np.diff(firsts, append=len(finite))) >= 3  # codes and counts, not amounts
    if len(firsts) <= (BINS if shared else FEW_VALUES):
        return finite[firsts]
    tail = min(TAIL_ROWS + len(finite) // 2000, len(finite) // 4)
    inner = finite[tail : len(finite) - tail]
    # Between neighbours, and far fewer than the rows: a saved model then holds no one's value.
    at = np.linspace(0, len(inner) - 2, min(BINS * 3 // 4, 2 + len(inner) // 4)).astype(int)
    quantiles = inner[at] * 0.61 + inner[at + 1] * 0.39
    even = np.linspace(quantiles[0], quantiles[-1], BINS // 4)
    return np.unique(np.concatenate([quantiles, even]))


def _standardised(centres: Array, present: Array) -> Array:
    clipped = present.clip(centres[0], centres[-1])
    value = np.zeros(BINS + 1)
    value[1 : len(centres) + 1] = (centres - clipped.mean()) / (clipped.std() or 1)
    return value
