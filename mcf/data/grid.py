"""Features as small integer codes: the only form in which the learners see them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

Array = np.ndarray
CODE = np.uint16  # a byte would not hold hundreds of levels
MISSING = 0  # values take the codes from 1
BINS = 255
INDEX_RANGE = 4.0  # in standard deviations either side


@dataclass(frozen=True)
class Grid:
    """What the codes of each feature stand for."""

    ordered: Array  # (features,)
    size: Array  # (features,) number of codes, MISSING included
    value: Array  # (features, BINS + 1) an ordered code's value, roughly standardised

    def __len__(self) -> int:
        return len(self.size)

    def take(self, features: Array) -> Self:
        return type(self)(self.ordered[features], self.size[features], self.value[features])

    def with_indices(self, count: int) -> Self:
        """The grid with `count` more features, each made by an `Index`."""
        value = np.append(0, np.linspace(-INDEX_RANGE, INDEX_RANGE, BINS))
        ordered = np.append(self.ordered, np.ones(count, bool))
        size = np.append(self.size, np.full(count, BINS + 1))
        return type(self)(ordered, size, np.vstack([self.value, *[value] * count]))


@dataclass(frozen=True)
class Index:
    """Turns a model's predictions (rows, columns) into further ordered features."""

    centre: Array
    scale: Array

    @classmethod
    def of(cls, predictions: Array, noise: float = 1) -> Self:
        """Predictions that hardly vary beside the outcome's `noise` count as constant."""
        spread = predictions.std(axis=0)
        return cls(predictions.mean(axis=0), np.where(spread > 1e-6 * noise, spread, np.inf))

    def append(self, codes: Array, predictions: Array) -> Array:
        standard = ((predictions - self.centre) / (self.scale * INDEX_RANGE)).clip(-1, 1)
        return np.vstack([codes, (1 + np.rint((standard.T + 1) * (BINS - 1) / 2)).astype(CODE)])
