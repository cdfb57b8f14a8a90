"""Hashes of rows: of what they hold, and of their index labels. Each is a 64-bit key."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from mcf.data.features import Reader
from mcf.data.grid import Array

NEW = -1  # This is the position of a row that training did not see, as pandas reports it.

# Fibonacci hashing multiplies by 2^64 over the golden ratio, which stirs the high bits. A shift
# then folds those into the low ones.
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
SHIFT = np.uint64(29)
KEY_RANGE = 2.0**64

TELLING_COLUMNS = 2  # More of a row's rare values might all say the same, such as its school.
TELLING_ODDS = 1000  # A row is telling if the odds against any coincidence like it are these.


def mix(columns: Iterable[Array]) -> Array:
    """Return a hash (rows,) of each row's whole numbers. The order of the columns matters."""
    key = np.zeros(1, np.uint64)
    for column in columns:
        # Without the 1, leading zeros would leave the key at 0.
        key = (key + column.astype(np.uint64) + 1) * MULTIPLIER
        key ^= key >> SHIFT
    return key


def row_keys(frame: pd.DataFrame, readers: Sequence[Reader]) -> Array:
    """Return a hash (rows,) of each row's index label and features, as rules of format 1 hold."""
    features = content_keys([reader.read(frame[reader.name])[0] for reader in readers], np.float32)
    return mix([label_keys(frame.index), features])


def label_keys(index: pd.Index) -> Array:
    return pd.util.hash_pandas_object(index).to_numpy()


def value_bits(values: Array, precision: type = np.float64) -> Array:
    """Return the bits of floats, as whole numbers."""
    # Equal values need equal bits: there are many NaNs, and adding 0.0 turns -0.0 into 0.0.
    canonical = np.where(np.isnan(values), np.nan, values + 0.0)
    with np.errstate(over="ignore"):
        floats: Array = canonical.astype(precision)
    return floats.view(f"u{floats.itemsize}")


def content_keys(columns: Iterable[Array], precision: type = np.float64) -> Array:
    """Return a hash (rows,) of each row's values."""
    return mix(value_bits(column, precision) for column in columns)


def surprises(columns: Sequence[Array], people: Array) -> Array:
    """Return -log P of each distinct row's rarest values. `people` says how many have each row."""
    total = people.sum()
    largest = np.zeros((TELLING_COLUMNS, len(people)))
    for column in columns:
        value, _ = pd.factorize(value_bits(column))
        counts = np.bincount(value, people)
        # By Good and Turing, a value seen once is due 2 N_2 / N_1 times, if N_k are seen k times.
        due = (2 * np.count_nonzero(counts == 2) + 1) / (np.count_nonzero(counts == 1) + 1)
        surprise = -np.log(np.where(counts == 1, min(due, 1), counts) / total)[value]
        for kept in largest:
            smaller = np.minimum(kept, surprise)
            np.maximum(kept, surprise, out=kept)
            surprise = smaller
    return largest.sum(axis=0)


def telling(surprise: Array, people: Array, others: int) -> Array:
    """Return whether each distinct row is too rare for any of so many `others` to equal by chance.

    Its surprise must be large, and also well above that of all rows which have in fact coincided.
    """
    coincident = surprise[people > 1].max(initial=np.log(people.sum() * others))
    return surprise > coincident + np.log(TELLING_ODDS)


def repeats_apart(keys: Array) -> Array:
    """Return unique keys, by mixing each with the number of times that it has occurred before."""
    earlier_repeats = pd.Series(keys).groupby(keys).cumcount().to_numpy()
    return mix([keys, earlier_repeats])


def tickets_of(index: pd.Index) -> Array:
    """Return each row's key in a lottery. Rows that share a label are told apart by their order."""
    return repeats_apart(label_keys(index))


def lottery(tickets: Array, columns: int) -> Array:
    """Return uniform draws (rows, columns) from [0, 1) that follow from each row's ticket alone.

    A row with a label of its own thus draws the same lots whichever other rows come with it.
    """
    lots = [mix([tickets, np.array([column]), tickets]) for column in range(columns)]
    return np.column_stack(lots) / KEY_RANGE
