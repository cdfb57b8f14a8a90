"""Recognises training rows in a frame to predict, by their index label and features.

A training row must be predicted by models that did not see it, wherever it turns up. So each row
gets a key, a 64-bit hash, and two rows with the same key count as the same row.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from mcf.data.columns import as_labels, as_numbers, has_number_dtype
from mcf.data.features import Reader
from mcf.data.grid import Array

NEW = -1  # This is the position of a row that training did not see, as pandas reports it.

# Fibonacci hashing multiplies by 2^64 over the golden ratio, which stirs the high bits. A shift
# then folds those into the low ones.
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
SHIFT = np.uint64(29)
KEY_RANGE = 2.0**64

SAME_NUMBER_TOLERANCE = 1e-6  # It is relative, and allows for a trip through single precision.


def mix(columns: Iterable[Array]) -> Array:
    """Return a hash (rows,) of each row's whole numbers. The order of the columns matters."""
    key = np.zeros(1, np.uint64)
    for column in columns:
        # Without the 1, leading zeros would leave the key at 0.
        key = (key + column.astype(np.uint64) + 1) * MULTIPLIER
        key ^= key >> SHIFT
    return key


def row_keys(frame: pd.DataFrame, readers: Sequence[Reader]) -> Array:
    """Return a hash (rows,) of each row's index label and features."""
    feature_keys = mix(_feature_bits(frame, reader) for reader in readers)
    return mix([_label_keys(frame.index), feature_keys])


def _label_keys(index: pd.Index) -> Array:
    return pd.util.hash_pandas_object(index).to_numpy()


def _feature_bits(frame: pd.DataFrame, reader: Reader) -> Array:
    """Return the bits of a feature's values, as whole numbers.

    They are those of single precision, so that a trip through a text file leaves them as they were.
    """
    values, _ = reader.read(frame[reader.name])
    # Equal values need equal bits: there are many NaNs, and adding 0.0 turns -0.0 into 0.0.
    canonical = np.where(np.isnan(values), np.nan, values + 0.0)
    with np.errstate(over="ignore"):
        return canonical.astype(np.float32).view(np.uint32)


class KnownRows:
    """The rows of a training frame, ready to be looked up.

    Args:
        frame: The training frame.
        readers: The features that, with the index label, identify a row.
        further: Other columns. They tell apart twins, which are rows that share a key.
    """

    def __init__(
        self, frame: pd.DataFrame, readers: Sequence[Reader], further: Sequence[Hashable]
    ) -> None:
        self.frame = frame
        self.readers = readers
        self.further = further
        self.keys = pd.Index(row_keys(frame, readers))

    def find(self, frame: pd.DataFrame) -> Array:
        """Return each row's position in the training frame, or `NEW`."""
        keys = row_keys(frame, self.readers)
        if self.keys.is_unique:
            return self.keys.get_indexer(pd.Index(keys))

        names = [name for name in self.further if name in frame.columns]
        training_keys = _twins_apart(self.keys.to_numpy(), self.frame[names])
        keys = _twins_apart(keys, frame[names])
        return pd.Index(training_keys).get_indexer(pd.Index(keys))

    def differs(self, frame: pd.DataFrame, position: Array, names: Iterable[Hashable]) -> Array:
        """Return whether each row has changed since training in any of these columns.

        `position` is what `find` returned. New rows, and columns that `frame` lacks, are unchanged.
        """
        is_known = position != NEW
        changed = np.zeros(len(frame), bool)
        for name in names:
            if name in frame.columns:
                now = frame[name][is_known]
                in_training = self.frame[name].iloc[position[is_known]]
                changed[is_known] |= ~_same_values(now, in_training)
        return changed


def _same_values(first: pd.Series, second: pd.Series) -> Array:
    """Return whether two columns agree in each row, whatever their dtypes. Two gaps agree."""
    if has_number_dtype(first) and has_number_dtype(second):
        return np.isclose(
            as_numbers(first),
            as_numbers(second),
            rtol=SAME_NUMBER_TOLERANCE,
            atol=0,
            equal_nan=True,
        )
    codes, _ = as_labels(pd.concat([first.astype(object), second.astype(object)]))
    first_codes, second_codes = np.split(codes, 2)
    return first_codes == second_codes


def _twins_apart(keys: Array, further: pd.DataFrame) -> Array:
    """Return keys that are made unique by further columns and, failing that, by their order."""
    if len(further.columns):
        keys = mix([keys, pd.util.hash_pandas_object(further, index=False).to_numpy()])
    return _repeats_apart(keys)


def _repeats_apart(keys: Array) -> Array:
    """Return unique keys, by mixing each with the number of times that it has occurred before."""
    earlier_repeats = pd.Series(keys).groupby(keys).cumcount().to_numpy()
    return mix([keys, earlier_repeats])


def lottery(index: pd.Index, columns: int) -> Array:
    """Return uniform draws (rows, columns) from [0, 1) that follow from each row's label alone.

    A row thus draws the same lots whichever other rows come with it.
    """
    keys = _repeats_apart(_label_keys(index))
    lots = [mix([keys, np.array([column]), keys]) for column in range(columns)]
    return np.column_stack(lots) / KEY_RANGE
