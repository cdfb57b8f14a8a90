"""Where an ordered feature may be cut, at thresholds that give away no one's value."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from mcf.data import Array
from mcf.data.features import Reader

SECONDS_A_DAY = 86_400
FINER_CUTS = 3  # a group chooses among so many cuts of its own for each common one
SECOND_DIGITS = 6  # a date, held as seconds in a float, is exact to about a microsecond


def choose_cuts(present: Array, reader: Reader, most_cuts: int, fewest_rows: int) -> Array:
    """Return rising thresholds for a feature's values, with `fewest_rows` beyond the outer ones."""
    ranked = _RankedValues.of(present, fewest_rows)
    rows_below = ranked.counts.cumsum()[:-1]
    rows_below = rows_below[ranked.leaves_enough(rows_below)]
    if len(rows_below) > most_cuts:
        rows_below = _nearest_to_quantiles(rows_below, len(present), most_cuts)

    cuts = np.unique([ranked.threshold(rank, reader) for rank in rows_below])
    # Rounding moves a cut by a few rows, and may take it to the place of its neighbour.
    rows_below, first = np.unique(ranked.values.searchsorted(cuts, "right"), return_index=True)
    return cuts[first[ranked.leaves_enough(rows_below)]]


def cuts_near_ranks(
    cuts: Array, ranks: Array, leeway: float, own: Array, reader: Reader, fewest_rows: int
) -> Array:
    """Move each cut until the share of a group's `own` values below it is about its rank.

    The share may stay up to `leeway` from that. A group that cannot be cut keeps the common cuts.
    """
    own_cuts = choose_cuts(own, reader, FINER_CUTS * len(cuts), fewest_rows)
    if len(own_cuts) == 0:
        return cuts
    unmoved = shares_below(cuts, own)
    wanted = unmoved.clip(ranks - leeway, ranks + leeway)
    nearest = np.abs(shares_below(own_cuts, own) - wanted[:, None]).argmin(axis=1)
    return np.maximum.accumulate(np.where(wanted == unmoved, cuts, own_cuts[nearest]))


def shares_below(cuts: Array, values: Array) -> Array:
    """Return the share of the values up to each cut."""
    return np.sort(values).searchsorted(cuts, "right") / len(values)


@dataclass(frozen=True, kw_only=True)
class _RankedValues:
    """A feature's values in rising order. One that fewer than `fewest_rows` have is personal."""

    values: Array
    counts: Array  # of each distinct value
    fewest_rows: int

    @classmethod
    def of(cls, present: Array, fewest_rows: int) -> Self:
        _, counts = np.unique(present, return_counts=True)
        return cls(values=np.sort(present), counts=counts, fewest_rows=fewest_rows)

    def leaves_enough(self, rows_below: Array) -> Array:
        """Return whether each cut has enough rows on both sides."""
        return np.minimum(rows_below, len(self.values) - rows_below) >= self.fewest_rows

    def threshold(self, rank: int, reader: Reader) -> float:
        """Return a round number, and no personal value, that has about `rank` values up to it.

        It may lie anywhere among the `fewest_rows` values around that rank, so its digits say
        nothing of any one of them.
        """
        reach = max(1, self.fewest_rows // 2)
        low, high = self.values[[rank - reach, rank + reach - 1]].tolist()
        below, above = self.values[[rank - 1, rank]].tolist()
        counts_in_steps = bool(reader.time_kind) or (low.is_integer() and high.is_integer())
        if counts_in_steps and not self._is_personal(below):
            return below

        is_time = reader.time_kind in ("date", "duration")
        roundings = _round_times if is_time else _round_numbers
        # On a grid, such as that of ages, every round number may be someone's. Between two
        # neighbours there is no one.
        for threshold in chain(roundings(low, high), roundings(below, above)):
            if not self._is_personal(threshold):
                return threshold
        return below  # The neighbours differ in their last bit alone.

    def _is_personal(self, value: float) -> bool:
        rows = self.values.searchsorted(value, "right") - self.values.searchsorted(value, "left")
        return bool(0 < rows < self.fewest_rows)


def _nearest_to_quantiles(rows_below: Array, rows: int, quantiles: int) -> Array:
    """Return some of the possible cuts, each of which is known by the `rows_below` it.

    Each quantile takes the cut that is nearest to it in rows, on either side of its value. So a
    rare value at the top keeps its cut, though every quantile lies below it.
    """
    rows_below_quantile = rows * np.arange(1, quantiles + 1) / (quantiles + 1)
    halfway_between_cuts = (rows_below[:-1] + rows_below[1:]) / 2
    return rows_below[np.unique(halfway_between_cuts.searchsorted(rows_below_quantile))]


def _round_numbers(low: float, high: float) -> Iterator[float]:
    """Yield numbers from `low` up to but not including `high`, the roundest first.

    Between 0.4871 and 0.5236 they are 0.5, 0.51 and 0.505.
    """
    # An infinite end gives way to one that is about as far from the other as that is from 0.
    if low == -np.inf:
        low = -1.0 if high == np.inf else high - abs(high) - 1
    if high == np.inf:
        high = low + abs(low) + 1
    gap = high - low
    if not 0 < gap < np.inf:
        return
    middle = low / 2 + high / 2
    # Rounding to these digits has steps at least as wide as the gap; two more always land in it.
    gap_digits = -int(np.ceil(np.log10(gap)))
    for digits in range(gap_digits - 1, gap_digits + 3):
        rounded = round(middle, digits) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        if low <= rounded < high:
            yield rounded


def _round_times(low: float, high: float) -> Iterator[float]:
    """Yield round times between two, in seconds: whole or half days if there is room for them."""
    if high - low < SECONDS_A_DAY:
        yield from _round_numbers(low, high)
        return
    for days in _round_numbers(low / SECONDS_A_DAY, high / SECONDS_A_DAY):
        yield round(days * SECONDS_A_DAY, SECOND_DIGITS)
