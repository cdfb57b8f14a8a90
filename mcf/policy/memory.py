"""How a rule knows the rows that chose it, without a record of any one of them.

Each row gets a *key*, a hash of some of its values, and from its key a sign s_j = ±1 for each of m
positions. The *sketch* of n rows keeps a single bit for each position, which rests on all rows:

    b_j = sign(Σ_rows s_j).

This is Charikar's (2002) SimHash. Other rows have the sums T_j, and if k of those n' rows are among
the n, then √(πn / 2) × mean(b_j T_j) estimates k, with a standard error of √(πn n' / 2m). A rule's
sketches have under one bit for each row, so many shared rows show, and a single one does not.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.columns import as_labels, as_numbers, holds_text
from mcf.data.identity import mix
from mcf.estimator import Study
from mcf.policy.entries import Entries

# Saved rules depend on these.
KEPT_BITS = 14  # of a fraction, so that it survives single precision and mild rounding
DIGEST_RANGE = 2**24  # so small that a digest fits countless sets of rows
SIGNS_A_HASH = 64

# These are conventions.
BITS_A_ROW = 2 / 3  # in all the sketches of a rule together
MOST_BYTES = 128  # in one sketch
FEWEST_KINDS = 8  # With fewer kinds of row, another sample may well have as many of each.
IDENTIFYING_SHARE = 0.5  # Values identify rows if this share of the rows are the only ones so,
IDENTIFYING_CHANCE = 0.02  # and at most this share of another sample's rows would have them.
UNSEEN_PAIRS = 3  # A count of 0 pairs of equal rows leaves room for a mean of 3.
CHANCE_FACTOR = 2  # Shared rows must be so many times those that chance explains,
STANDARD_ERRORS = 4.5  # and more by this margin, which chance passes 3 times in a million.


class View(NamedTuple):
    """Which of a row's values go into its key."""

    columns: tuple[Hashable, ...] = ()
    responses: bool = False
    labels: bool = False  # of the index


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Rows that choose a rule, or that are to value one."""

    frame: pd.DataFrame
    responses: pd.DataFrame  # each row's outcome and arm; or its scores, if that is all there is

    def keys(self, view: View) -> Array:
        """Return each row's key."""
        parts = [self._column_bits(name) for name in view.columns]
        if view.responses:
            parts += [_bits(column) for _, column in self.responses.items()]
        if view.labels:
            parts.append(pd.util.hash_pandas_object(self.frame.index).to_numpy())
        return mix(parts)

    def _column_bits(self, name: Hashable) -> Array:
        if name not in self._bits_by_column:
            self._bits_by_column[name] = _bits(self.frame[name])
        return self._bits_by_column[name]

    @cached_property
    def _bits_by_column(self) -> dict[Hashable, Array]:
        return {}


def evidence_of(study: Study, outcome: int, score_row: Array, frame: pd.DataFrame) -> Evidence:
    """Return some of a study's scored rows, whose columns `frame` has, with their responses."""
    scores = study.scores
    # Labels stay the same with another control, and the arms' numbers do not.
    labels = np.array([str(label) for label in study.arms.labels], object)
    responses = {
        "outcome": scores.response[score_row, outcome],
        "arm": labels[scores.sample.arm[score_row]],
    }
    return Evidence(frame=frame, responses=pd.DataFrame(responses))


@dataclass(frozen=True, kw_only=True)
class Trace:
    """What a rule keeps of its rows, in one view of them.

    Attributes:
        digest: A short hash of all keys together, whatever their order; None for too few kinds.
        rows: The number of keys that only one row has. Only these are sketched.
        chance: The probability that a row of another sample has one of them.
        keys: Those keys. They show even a small overlap, but are never saved or pickled.
    """

    view: View
    digest: int | None
    rows: int
    chance: float
    sketch: bytes = b""
    keys: Array | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, evidence: Evidence, view: View) -> Self:
        """Return the trace of these rows, as yet without a sketch."""
        keys = evidence.keys(view)
        distinct, counts = np.unique(keys, return_counts=True)
        if view.labels:
            chance = _chance_of_agreeing(evidence.keys(view._replace(labels=False)))
        else:
            # Good and Turing: a new row is of a kind seen once with probability 2 N_2 / n.
            chance = min(1.0, 2 * (np.count_nonzero(counts == 2) + UNSEEN_PAIRS) / len(keys))
        return cls(
            view=view,
            digest=_digest(keys) if len(distinct) >= FEWEST_KINDS else None,
            rows=int(np.count_nonzero(counts == 1)),
            chance=float(chance),
            keys=distinct[counts == 1],
        )

    def identifies(self, rows: int) -> bool:
        """Return whether most of all the `rows` are told apart, and seldom matched by chance."""
        is_seldom = self.chance <= IDENTIFYING_CHANCE + 2 * UNSEEN_PAIRS / rows
        return is_seldom and self.rows >= IDENTIFYING_SHARE * rows

    def sketched(self, bits_a_row: float) -> Self:
        """Return the trace with its sketch."""
        assert self.keys is not None
        size = min(MOST_BYTES, int(bits_a_row * self.rows) // 8)
        return replace(self, sketch=np.packbits(_sign_sums(self.keys, size) > 0).tobytes())

    def recognises(self, evidence: Evidence) -> bool:
        """Return whether these rows share more with the remembered ones than chance explains."""
        if not all(name in evidence.frame.columns for name in self.view.columns):
            return False
        keys = evidence.keys(self.view)
        if _digest(keys) == self.digest:
            return True
        shared, variance = self._shared_keys(np.unique(keys))
        by_chance = self.chance * len(keys)
        margin = STANDARD_ERRORS * np.sqrt(by_chance + variance)
        return bool(shared > CHANCE_FACTOR * by_chance + margin)

    def _shared_keys(self, distinct: Array) -> tuple[float, float]:
        """Return how many of these keys are remembered, and the variance of that figure."""
        if self.keys is not None:
            return int(np.isin(distinct, self.keys, assume_unique=True).sum()), 0
        if not self.sketch:
            return 0, 0
        signs = 2.0 * np.unpackbits(np.frombuffer(self.sketch, np.uint8)) - 1
        scale = np.sqrt(np.pi * self.rows / 2)
        shared = scale * np.mean(signs * _sign_sums(distinct, len(self.sketch)))
        return shared, scale**2 * len(distinct) / len(signs)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"keys": None}

    def state(self) -> dict[str, Any]:
        """Return the trace's entries in a rule's JSON."""
        return {
            "columns": self.view.columns,
            "responses": self.view.responses,
            "labels": self.view.labels,
            "digest": self.digest,
            "rows": self.rows,
            "chance": self.chance,
            "sketch": self.sketch.hex(),
        }

    @classmethod
    def read(cls, entries: Entries) -> Self:
        """Read what `state` wrote."""
        view = View(
            columns=tuple(name.name() for name in entries["columns"].each()),
            responses=entries["responses"].flag(),
            labels=entries["labels"].flag(),
        )
        digest = entries["digest"]
        sketch = entries["sketch"]
        if not re.fullmatch(f"([0-9a-f]{{2}}){{0,{MOST_BYTES}}}", sketch.text()):
            raise sketch.error(f"up to {MOST_BYTES} bytes in hexadecimal digits")
        return cls(
            view=view,
            digest=None if digest.value is None else digest.position(DIGEST_RANGE),
            rows=entries["rows"].position(np.iinfo(np.int64).max),
            chance=entries["chance"].share(),
            sketch=bytes.fromhex(sketch.value),
        )


def remember(
    evidence: Evidence, rule_features: Sequence[Hashable], model_features: Sequence[Hashable]
) -> list[Trace]:
    """Return traces by which these rows are known again, also to a model of other columns.

    Responses know the rows where the features have changed, and features where the outcome has.
    Responses that say little, such as yes or no, get ever more columns until rows are told apart.
    """
    rule_columns = tuple(rule_features)
    all_columns = tuple(dict.fromkeys([*rule_features, *model_features]))
    widening = [
        View(responses=True),
        View(columns=rule_columns, responses=True),
        View(columns=all_columns, responses=True),
        View(columns=all_columns, responses=True, labels=True),
    ]
    rows = len(evidence.frame)
    traces = []
    for view in dict.fromkeys(widening):
        trace = Trace.of(evidence, view)
        if trace.digest is not None:
            traces.append(trace)
        if trace.identifies(rows):
            break
    for columns in dict.fromkeys([rule_columns, all_columns]):
        sampled = tuple(name for name in columns if not _is_by_design(evidence.frame[name]))
        trace = Trace.of(evidence, View(columns=sampled))
        if trace.identifies(rows):
            traces.append(trace)
            break

    sketched_rows = max(rows, sum(trace.rows for trace in traces))
    return [trace.sketched(BITS_A_ROW * rows / sketched_rows) for trace in traces]


def _is_by_design(column: pd.Series) -> bool:
    """Say whether another sample may well have the same values, as of dates or running numbers.

    Such values are about equally frequent and, if they are numbers, come in even steps.
    """
    counts = column.value_counts().to_numpy()
    counts = counts[counts > 0]  # Unused categories are counted too.
    if len(counts) < 2 or np.ptp(counts) > 1:
        return len(counts) < 2
    if holds_text(column):
        return True
    values = as_numbers(column)
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    return len(steps) == 0 or bool(np.isclose(np.median(steps), steps.min(), atol=0))


def _bits(column: pd.Series) -> Array:
    """Return whole numbers that stand for a column's values, whatever its dtype."""
    if holds_text(column):
        codes, labels = as_labels(column)
        return pd.util.hash_array(np.array([*map(str, labels), ""], object))[codes]
    values = as_numbers(column)
    mantissa, exponent = np.frexp(values)
    with np.errstate(over="ignore"):
        rounded = np.ldexp(np.round(mantissa * 2**KEPT_BITS), exponent - KEPT_BITS)
    kept = np.where(values == np.round(values), values, rounded)
    # Equal values need equal bits: there are many NaNs, and adding 0.0 turns -0.0 into 0.0.
    return pd.util.hash_array(np.where(np.isnan(kept), np.nan, kept + 0.0))


def _digest(keys: Array) -> int:
    return int(keys.sum()) % DIGEST_RANGE


def _chance_of_agreeing(keys: Array) -> float:
    """Return how often another sample's row would be like the one with its index label here.

    Any two rows are alike with probability Σ share². In sorted data, neighbours are so more often.
    """
    _, counts = np.unique(keys, return_counts=True)
    any_two = np.sum((counts / len(keys)) ** 2)
    neighbours = np.count_nonzero(keys[1:] == keys[:-1]) / len(keys)
    return float(max(any_two, neighbours))


def _sign_sums(keys: Array, size: int) -> Array:
    """Return the sum of the keys' signs at each position of a sketch of `size` bytes."""
    positions = 8 * size
    ones = [np.zeros(0, int)]
    for first in range(0, positions, SIGNS_A_HASH):
        hashes = pd.util.hash_array(mix([keys, np.array([first])])).astype("<u8")
        bits = np.unpackbits(hashes.view(np.uint8)).reshape(len(keys), SIGNS_A_HASH)
        ones.append(bits.sum(axis=0, dtype=np.int32))
    return 2 * np.concatenate(ones)[:positions] - len(keys)
