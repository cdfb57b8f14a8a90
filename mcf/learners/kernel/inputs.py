"""What the kernel and its linear part read of the rows: the values themselves, not their bins."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from mcf.checking import ANY, Expected, expect, expect_floats, expect_indices
from mcf.data import MISSING, Array, Rows, Sample
from mcf.disclosure import Pooling, nearby_means
from mcf.learners.kernel.tuning import TUNING
from mcf.state import Saved, State


@dataclass(frozen=True, kw_only=True)
class Inputs(Saved, kind="kernel_inputs"):
    """Ordered features, each through a rising broken line; and dummies for levels and gaps."""

    features: Array  # (inputs,)
    knots: list[Array]  # for each: (2, points), values and what they become
    dummies: Array  # (dummies, 2): a feature and a code

    @classmethod
    def choose(cls, sample: Sample, guess: Array, most: int, most_dummies: int) -> Self:
        """Where there are too many, those that go most with the `guess` (rows,) are kept."""
        ordered = np.flatnonzero(sample.grid.ordered)
        values = sample.values[ordered].clip(-3, 3)
        centred = guess - guess.mean()
        relevance = (values @ centred) ** 2 + (values**2 @ centred) ** 2 / 2
        features = np.sort(ordered[np.argsort(-relevance, kind="stable")[:most]])
        knots = [_knots(sample, feature) for feature in features]
        return cls(features=features, knots=knots, dummies=_dummies(sample)[:most_dummies])

    def smooth(self, rows: Rows) -> Array:
        """(rows, inputs), each of order one."""
        lowest, highest, bent = self._ranges
        inputs = rows.values[self.features].clip(lowest, highest, dtype=np.float32)
        for j in bent:  # the others' lines are the identity
            inputs[j] = np.interp(rows.values[self.features[j]], *self.knots[j])
        return inputs.T

    @cached_property
    def _ranges(self) -> tuple[Array, Array, list[int]]:
        """Each input's first and last knot (inputs, 1), and the inputs that are bent."""
        ends = np.reshape([knots[0, [0, -1]] for knots in self.knots], (-1, 2)).astype(np.float32)
        bent = [j for j, knots in enumerate(self.knots) if not np.array_equal(*knots)]
        return ends[:, :1], ends[:, 1:], bent

    def linear(self, rows: Rows) -> Array:
        """(rows, columns): a constant, the inputs, the values that those bend, and the dummies."""
        bent = [
            rows.values[feature].clip(knots[0, 0], knots[0, -1])
            for feature, knots in zip(self.features, self.knots, strict=True)
            if knots.shape[1] > 2
        ]
        dummies = [rows.codes[feature] == code for feature, code in self.dummies]
        return np.vstack([np.ones(len(rows)), self.smooth(rows).T, *bent, *dummies]).T

    @property
    def smooth_columns(self) -> slice:
        """Where the inputs are among the `linear` columns."""
        return slice(1, 1 + len(self.features))

    @property
    def linear_columns(self) -> int:
        bent = sum(knots.shape[1] > 2 for knots in self.knots)
        return 1 + len(self.features) + bent + len(self.dummies)

    def check(self, expected: Expected) -> None:
        expect_indices(self.features, len(self.knots), below=len(expected.sizes))
        for knots in self.knots:
            expect_floats(knots, 2, ANY)
            expect(knots.shape[1] >= 2, "two knots or more")
        expect_indices(self.dummies, ANY, 2, below=np.array([len(expected.sizes), np.inf]))

    def pooled(self, pooling: Pooling) -> Self:
        knots = []
        for feature, (values, inputs) in zip(self.features, self.knots, strict=True):
            moved = nearby_means(pooling.values[feature], values)
            knots.append(np.array([moved, np.interp(moved, values, inputs)]))
        dummies = self.dummies.copy()
        for position, (feature, code) in enumerate(self.dummies):
            example = np.argmax(pooling.codes[feature] == code)
            dummies[position, 1] = pooling.pooled_codes[feature, example]
        return replace(self, knots=knots, dummies=dummies)

    def state(self) -> State:
        return {"features": self.features, "knots": self.knots, "dummies": self.dummies}


def _knots(sample: Sample, feature: int) -> Array:
    """(2, points): the identity, or for a skewed feature the map to its normal scores.

    Either goes on beyond the outer bins, for half their range. So the tails keep their order, and
    a wild value cannot run away.
    """
    counts = np.bincount(sample.codes[feature], minlength=sample.grid.size[feature])[1:]
    centres = sample.grid.value[feature, 1 : len(counts) + 1]
    margin = np.ptp(centres) / 2 or 1
    ends = np.array([centres[0] - margin, centres[-1] + margin])
    shares = counts / (counts.sum() or 1)
    is_plain = (
        abs(shares @ centres**3) <= TUNING.most_skewness
        and shares @ centres**4 <= TUNING.most_kurtosis
    )
    occupied = np.flatnonzero(counts)
    if is_plain or len(occupied) < 3:
        return np.array([ends, ends])

    scores = ndtri(shares.cumsum() - shares / 2)[occupied]
    scores /= np.sqrt(shares[occupied] @ (scores - shares[occupied] @ scores) ** 2)
    wanted = np.linspace(scores[0], scores[-1], TUNING.knots)
    chosen = np.unique(scores.searchsorted(wanted).clip(max=len(scores) - 1))
    values = np.concatenate([ends[:1], centres[occupied[chosen]], ends[1:]])
    return np.array([values, [scores[0] - 1, *scores[chosen], scores[-1] + 1]])


def _dummies(sample: Sample) -> Array:
    """(dummies, 2): unordered features' levels and ordered ones' gaps, the most common first."""
    candidates = []
    for feature, codes in enumerate(sample.codes):
        if sample.grid.ordered[feature]:
            counts = np.array([np.count_nonzero(codes == MISSING)])
        else:
            counts = np.bincount(codes)
        common = np.flatnonzero(counts >= TUNING.fewest_rows)
        candidates += [(-counts[code], feature, code) for code in common]
    return np.array(sorted(candidates), int).reshape(-1, 3)[:, 1:]
