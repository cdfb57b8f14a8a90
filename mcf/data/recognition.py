"""Recognises training rows in a frame, by what they hold.

A training row must be predicted by models that did not see it, and has a score of its own, wherever
it turns up. Equal content alone does not make two rows the same, because coarse columns coincide.
So a match counts only if one of these is beyond chance:

- the row's own values, which are too rare to occur twice;
- that the rows which have a training row's index label also have its content;
- how many of the frame's rows match.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from mcf.data.columns import as_labels, as_numbers, holds_text, time_kind
from mcf.data.copies import find_copies
from mcf.data.features import Reader
from mcf.data.grid import Array
from mcf.data.identity import (
    NEW,
    content_keys,
    label_keys,
    mix,
    repeats_apart,
    surprises,
    telling,
    value_bits,
)
from mcf.data.rounding import at_one_precision

BY_CHANCE = 1e-4  # A frame's matches are no coincidence if chance gives them less often than this.
LABELS_BY_CHANCE = 0.01  # The same for labels, where not one row may disagree.
CAUTION = 2  # New rows may match so many times as often as training rows match each other.
# New rows may crowd where columns are coarse. So the odds of a match must also exceed this multiple
# of those of chance, or else the plain odds.
CROWDING = 30
PLAIN_ODDS = 2
# Rows are rare if they are rarer than this share of the twins. Matches with them count if they
# exceed the multiple of what chance gives.
RARE_QUANTILE = 0.9
RARE_EXCESS = 4
SCREENS = (2, 6)  # After so many features, the search ends if no row matches in them.


class Recognised(NamedTuple):
    """What is known of each row of a frame. All arrays are (rows,)."""

    position: Array  # in the training frame, or NEW
    altered: Array  # whether it has a training row's features, but another arm or outcome
    unsure: Array  # whether it cannot be told if it is a training row, or which one


@dataclass(frozen=True)
class KnownRows:
    """The rows of a training frame, ready to be looked up.

    Attributes:
        frame: The training frame.
        readers: The features that every frame to predict has.
        baseline: Further columns that describe a row, if a frame has them.
        observed: The columns that say what happened to a row: its arms and outcomes.
    """

    frame: pd.DataFrame
    readers: Sequence[Reader]
    baseline: Sequence[Hashable]
    observed: Sequence[Hashable]

    def find(self, frame: pd.DataFrame) -> Recognised:
        """Say which of the frame's rows are training rows."""
        nowhere = np.zeros(len(frame), bool)
        all_new = Recognised(position=np.full(len(frame), NEW), altered=nowhere, unsure=nowhere)
        pairs = self._features_if_any_match(frame)
        if pairs is None:
            return all_new
        pairs += [_pair(self.frame[name], frame[name]) for name in _filled(frame, self.baseline)]
        observed = [_pair(self.frame[name], frame[name]) for name in _filled(frame, self.observed)]

        if not pairs + observed:
            return all_new
        matches = _Matches(self, pairs + observed)
        position, unsure = self._identify(matches, frame.index, bool(observed))
        if not pairs or not observed or (position != NEW).all():
            return Recognised(position=position, altered=nowhere, unsure=unsure)

        by_features = _Matches(self, pairs)
        late = (position == NEW) & by_features.is_telling
        position = np.where(late, by_features.dealt, position)
        differs = [(now != then[position]) & ~np.isnan(now) for then, now in observed]
        altered = late & np.any(differs, axis=0)
        return Recognised(position=position, altered=altered, unsure=unsure & ~late)

    def _features_if_any_match(self, frame: pd.DataFrame) -> list[tuple[Array, Array]] | None:
        """Return each feature then and now, unless no row can be a training row.

        With new rows, the first few features mostly show that, and the others are not read.
        """
        pairs = []
        for reader in self.readers:
            then, now = (reader.read(each[reader.name])[0] for each in (self.frame, frame))
            then, now = at_one_precision(then, now, bool(reader.time_kind))
            pairs.append((then, now))
            if len(pairs) in SCREENS:
                known, given = (content_keys(side) for side in zip(*pairs, strict=True))
                if not pd.Index(known).isin(given).any():
                    return None
        return pairs

    def _identify(
        self, matches: _Matches, index: pd.Index, has_outcomes: bool
    ) -> tuple[Array, Array]:
        """Return each row's position, and whether that is unsure."""
        position = np.full(len(index), NEW)
        if not matches.matched.any():
            return position, matches.matched
        labels = label_keys(index)
        training_labels = label_keys(self.frame.index)
        position = matches.by_label(training_labels, labels)
        if (position != NEW).all():
            return position, position == NEW

        labelled = position != NEW
        # A row that keeps its label has claimed its content, which a twin then shares by chance.
        in_bulk = not labelled.any() and matches.exceed_chance()
        accepted = matches.matched if in_bulk else matches.is_telling
        if has_outcomes:  # Features alone may be those of one rare school, and match in droves.
            accepted = accepted | matches.rare_beyond_chance()
        accepted = accepted & ~labelled
        position = np.where(accepted, matches.dealt, position)
        unsure = accepted & matches.may_be_swapped(self._observed_keys)
        # If only some of a set of twins are here, any choice among their scores would be a guess.
        position[unsure & (matches.taken < matches.size)[matches.set]] = NEW

        counts_from_zero = index.equals(pd.RangeIndex(len(index)))
        has_own_labels = not counts_from_zero and not np.isin(labels, training_labels).any()
        if not in_bulk and not labelled.any() and not has_own_labels and matches.all_fit():
            unsure |= position == NEW
        return position, unsure

    @cached_property
    def person(self) -> Array:
        """A number for each training row, which only its copies share."""
        features = [reader.read(self.frame[reader.name])[0] for reader in self.readers]
        copies = find_copies(features, self._observed_values)
        return np.arange(len(self.frame)) if copies is None else copies

    @property
    def _observed_values(self) -> list[Array]:
        return [_pair(self.frame[name], self.frame[name])[0] for name in self.observed]

    @cached_property
    def _observed_keys(self) -> Array:
        return content_keys(self._observed_values)


def _filled(frame: pd.DataFrame, names: Sequence[Hashable]) -> list[Hashable]:
    """Return the names of which the frame has one column, with some value."""
    columns = list(frame.columns)
    return [name for name in names if columns.count(name) == 1 and frame[name].notna().any()]


def _pair(then: pd.Series, now: pd.Series) -> tuple[Array, Array]:
    """Return two versions of a column as numbers, which are equal where the values are."""
    if _holds_numbers(then) and _holds_numbers(now):
        return at_one_precision(as_numbers(then), as_numbers(now), bool(time_kind(then)))
    codes, _ = as_labels(pd.concat([then.astype(object), now.astype(object)]))
    numbers = np.where(codes < 0, np.nan, codes)
    return numbers[: len(then)], numbers[len(then) :]


def _holds_numbers(column: pd.Series) -> bool:
    return (column.dtype.kind != "O" or bool(time_kind(column))) and not holds_text(column)


class _Matches:
    """A frame's rows beside the training rows with equal content, which form a set of twins."""

    def __init__(self, known: KnownRows, pairs: list[tuple[Array, Array]]) -> None:
        self.known = known
        self.columns = [then for then, _ in pairs]
        self.training_set, keys = pd.factorize(mix(value_bits(then) for then, _ in pairs))
        self.set = pd.Index(keys).get_indexer(mix(value_bits(now) for _, now in pairs))
        self.matched = self.set != NEW
        self.size = np.bincount(self.training_set)  # (sets,) in training
        self.taken = np.bincount(self.set[self.matched], minlength=len(keys))  # in the frame

    @cached_property
    def people(self) -> Array:
        """(sets,): how many training rows each has, if copies count once."""
        if self.size.max() == 1:
            return self.size
        return self._count_distinct(self.known.person)

    def _count_distinct(self, values: Array) -> Array:
        is_first = ~pd.Index(mix([self.training_set, values])).duplicated()
        return np.bincount(self.training_set, is_first)

    @cached_property
    def is_telling(self) -> Array:
        """(rows,): whether a row matches in values that are too rare to coincide."""
        if not self.matched.any():
            return self.matched
        return self.matched & telling(self.surprise, self.people, len(self.set))[self.set]

    @cached_property
    def surprise(self) -> Array:
        """(sets,): how rare each one's values are."""
        _, first = np.unique(self.training_set, return_index=True)
        return surprises([column[first] for column in self.columns], self.people)

    @cached_property
    def dealt(self) -> Array:
        """(rows,): a training row for each matched row. Twins take turns."""
        turn = pd.Series(self.set).groupby(self.set).cumcount().to_numpy()
        by_set = np.argsort(self.training_set, kind="stable")
        start = np.cumsum(self.size) - self.size
        return by_set[start[self.set] + turn % self.size[self.set]]

    def may_be_swapped(self, observed: Array) -> Array:
        """(rows,): whether a row's twins differ in what happened to them, so that it matters."""
        return self._count_distinct(observed)[self.set] > 1

    def by_label(self, training_labels: Array, labels: Array) -> Array:
        """Return the training row with each row's label and content, unless that may be chance."""
        training_keys = mix([training_labels, self.training_set])
        keys = mix([labels, self.set])
        position = pd.Index(repeats_apart(training_keys)).get_indexer(repeats_apart(keys))
        agrees = position != NEW
        shared = np.isin(labels, training_labels)
        all_agree = np.isin(labels[shared], labels[agrees]).all()
        log_chance = np.log(self.size[self.set[agrees]] / len(training_labels)).sum()
        if all_agree and log_chance < np.log(LABELS_BY_CHANCE):
            return position
        return np.full(len(labels), NEW)

    def exceed_chance(self) -> bool:
        """Say whether more rows match than would in a fresh sample.

        Let N_k sets have k training rows. By Good and Turing's estimate, a fresh row matches a
        single training row, and not none, with odds of 2 N_2 to N_1. A training row always matches.
        Where all sets are large, the frame gives itself away by filling them too exactly.
        """
        singles = np.count_nonzero(self.people == 1)
        odds = CAUTION * (2 * np.count_nonzero(self.people == 2) + 1) / (singles + 1)
        hits = np.count_nonzero((self.people == 1) & (self.taken > 0))
        misses = np.count_nonzero(~self.matched)
        if hits > misses * min(CROWDING * odds, PLAIN_ODDS):
            chance = special.bdtrc(hits - 1, hits + misses, odds / (1 + odds))
            if chance < BY_CHANCE:
                return True
        chi_square = ((self.taken - self.size) ** 2 / (self.taken + self.size)).sum() + misses
        return bool(special.chdtr(max(len(self.size) - 1, 1), chi_square) < BY_CHANCE)

    def rare_beyond_chance(self) -> Array:
        """(rows,): the matches with rare training rows, if there are far too many for chance.

        This finds a minority of training rows where other rows have twins. The count that is due
        is again Good and Turing's.
        """
        twins = self.surprise[self.people > 1]
        rare = self.surprise > (np.quantile(twins, RARE_QUANTILE) if len(twins) else 0)
        pairs = np.count_nonzero(rare & (self.people == 2))
        due = CAUTION * (2 * pairs + 1) * len(self.set) / self.people.sum()
        single = rare & (self.people == 1)
        hits = np.count_nonzero(single & (self.taken > 0))
        too_many = hits > RARE_EXCESS * due and special.pdtrc(hits - 1, due) < BY_CHANCE
        return self.matched & single[self.set] & too_many

    def all_fit(self) -> bool:
        """Say whether every row could be a different training row."""
        return bool(self.matched.all() and (self.taken <= self.size).all())
