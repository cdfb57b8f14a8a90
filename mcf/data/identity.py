"""Recognises training rows in a frame to predict, by their index label and features."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from mcf.data.columns import as_labels, as_numbers
from mcf.data.features import Reader
from mcf.data.grid import Array

NEW = -1
ONE, MULTIPLIER, SHIFT = np.array([[1], [0x9E3779B97F4A7C15], [29]], np.uint64)


def mix(columns: Iterable[Array]) -> Array:
    """A hash of each row's whole numbers."""
    key = np.zeros(1, np.uint64)
    for column in columns:
        key = (key + column.astype(np.uint64) + ONE) * MULTIPLIER
        key ^= key >> SHIFT
    return key


def row_keys(frame: pd.DataFrame, readers: Sequence[Reader]) -> Array:
    """Single precision, so that a trip through a text file leaves a row recognisable."""
    labels = pd.util.hash_pandas_object(frame.index).to_numpy()
    values = (reader.read(frame[reader.name])[0] for reader in readers)
    with np.errstate(over="ignore"):
        singles = (np.where(np.isnan(v), np.nan, v + 0.0).astype(np.float32) for v in values)
        return mix([labels, mix(v.view(np.uint32) for v in singles) + np.zeros_like(labels)])


class KnownRows:
    """Finds each row's position in the training frame, or NEW."""

    def __init__(self, frame: pd.DataFrame, readers: Sequence[Reader], further: Sequence) -> None:
        self.frame, self.readers, self.further = frame, readers, further
        self.keys = pd.Index(row_keys(frame, readers))

    def find(self, frame: pd.DataFrame) -> Array:
        keys = row_keys(frame, self.readers)
        if self.keys.is_unique:
            return self.keys.get_indexer(pd.Index(keys))
        names = [name for name in self.further if name in frame.columns]  # to tell twins apart
        known = pd.Index(_numbered(self.keys.to_numpy(), self.frame[names]))
        return known.get_indexer(pd.Index(_numbered(keys, frame[names])))

    def differs(self, frame: pd.DataFrame, position: Array, names: Iterable[Hashable]) -> Array:
        """Whether each recognised row has changed in any of these columns."""
        found, changed = position != NEW, np.zeros(len(frame), bool)
        for name in (name for name in names if name in frame.columns):
            now, then = frame[name][found], self.frame[name].iloc[position[found]]
            if now.dtype.kind in "biuf" and then.dtype.kind in "biuf":
                same = np.isclose(as_numbers(now), as_numbers(then), 1e-6, 0, equal_nan=True)
            else:
                both, _ = as_labels(pd.concat([now.astype(object), then.astype(object)]))
                same = both[: len(now)] == both[len(now) :]
            changed[found] |= ~same
        return changed


def _numbered(keys: Array, further: pd.DataFrame | None = None) -> Array:
    """Keys made unique by further columns, then by their order."""
    if further is not None and len(further.columns):
        keys = mix([keys, pd.util.hash_pandas_object(further, index=False).to_numpy()])
    return mix([keys, pd.Series(keys).groupby(keys).cumcount().to_numpy()])


def lottery(index: pd.Index, columns: int) -> Array:
    """(rows, columns) of draws from [0, 1) that follow from each row's label alone."""
    keys = _numbered(pd.util.hash_pandas_object(index).to_numpy())
    return np.column_stack([mix([keys, np.array([c]), keys]) / 2.0**64 for c in range(columns)])
