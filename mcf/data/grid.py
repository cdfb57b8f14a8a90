"""Features as small integer codes: the only form in which the learners see them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mcf.checking import Expected, expect, expect_array, expect_floats, expect_indices
from mcf.state import Saved, State

Array = np.ndarray

CODE = np.uint16  # A byte would not hold hundreds of levels.
MISSING = 0  # This is the code of a gap. Values take the codes from 1.
BINS = 255  # An ordered feature has at most so many codes besides MISSING.

INDEX_RANGE = 4.0  # An `Index` spans so many standard deviations either side of its mean.
NEGLIGIBLE_SPREAD = 1e-6  # Predictions that vary by less than this share of the noise are constant.
INDEX_VALUES = np.append(0, np.linspace(-INDEX_RANGE, INDEX_RANGE, BINS))  # By code.


@dataclass(frozen=True)
class Grid(Saved, kind="grid"):
    """What the codes of each feature stand for.

    Attributes:
        ordered: (features,) Whether the feature's codes have an order.
        size: (features,) The number of its codes, `MISSING` included.
        value: (features, BINS + 1) The value of each code of an ordered feature, roughly
            standardised. It is 0 for `MISSING`, and throughout for an unordered feature.
    """

    ordered: Array
    size: Array
    value: Array

    def __len__(self) -> int:
        return len(self.size)

    def take(self, features: Array) -> Self:
        """Return the grid of these features only."""
        return type(self)(
            ordered=self.ordered[features],
            size=self.size[features],
            value=self.value[features],
        )

    def values_of(self, codes: Array) -> Array:
        """Return the values (features, rows) that the codes stand for; 0 for unordered features."""
        return np.take_along_axis(self.value, codes.clip(max=BINS), axis=1).astype(np.float32)

    def joined(self, other: Grid) -> Self:
        """Return the grid with another's features after its own."""
        return type(self)(
            ordered=np.append(self.ordered, other.ordered),
            size=np.append(self.size, other.size),
            value=np.vstack([self.value, other.value]),
        )

    def with_indices(self, count: int) -> Self:
        """Return the grid with `count` more features, each made by an `Index`."""
        size = np.full(count, BINS + 1)
        return self.joined(Grid(np.ones(count, bool), size, np.tile(INDEX_VALUES, (count, 1))))

    def check(self, expected: Expected) -> None:
        features = len(expected.sizes)
        expect_indices(self.size, features, least=2, below=np.iinfo(CODE).max)
        expect(self.size == expected.sizes, "each feature's number of codes")
        expect_array(self.ordered, [np.bool_], (features,))
        expect_floats(self.value, features, BINS + 1)

    def state(self) -> State:
        return {"ordered": self.ordered, "size": self.size, "value": self.value}


@dataclass(frozen=True)
class Index(Saved, kind="index"):
    """Turns a model's predictions (rows, columns) into further ordered features.

    The bins are evenly spaced: a prediction at the mean gets the middle code, 128, and one that is
    `INDEX_RANGE` or more standard deviations away gets the code 1 or 255.

    Attributes:
        centre: (columns,) The mean of the training rows' predictions.
        scale: (columns,) Their standard deviation. It is infinite for constant predictions, so
            that all rows get the middle code.
    """

    centre: Array
    scale: Array

    @classmethod
    def of(cls, predictions: Array, noise: float = 1) -> Self:
        """Return the index of these predictions, of an outcome whose noise is of this size."""
        spread = predictions.std(axis=0)
        varies = spread > NEGLIGIBLE_SPREAD * noise
        return cls(centre=predictions.mean(axis=0), scale=np.where(varies, spread, np.inf))

    def append(self, codes: Array, predictions: Array) -> Array:
        """Return `codes` (features, rows) with one more feature for each column of predictions."""
        share_of_range = (predictions - self.centre) / (self.scale * INDEX_RANGE)
        # Unlike `clip`, these leave no NaN, which could turn into any code.
        share_of_range = np.fmax(np.fmin(share_of_range, 1), -1)
        bins_below = np.rint((share_of_range.T + 1) * (BINS - 1) / 2)
        return np.vstack([codes, (1 + bins_below).astype(CODE)])

    def checked(self, expected: Expected, columns: int) -> Expected:
        """Check an index of so many columns, and return what the parts that read it may expect."""
        expect_floats(self.centre, columns)
        expect_floats(self.scale, columns, infinite=True)
        return expected.with_sizes([BINS + 1] * columns)

    def state(self) -> State:
        return {"centre": self.centre, "scale": self.scale}
