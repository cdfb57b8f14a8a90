"""What a part of a model uses to check itself after loading.

Compiled loops trust their indices, so a damaged file must be refused before any of them runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

ANY = None  # in a shape, any length


class Damage(ValueError):
    """A file holds what no trained model does."""


@dataclass(frozen=True, kw_only=True)
class Expected:
    """What a part will be given, and what it must give back."""

    sizes: np.ndarray  # (features,) the number of each feature's codes, the missing one included
    arms: int
    classes: int = 0  # that propensities are for, if those are not the arms
    terms: int = 1  # the columns of a prediction
    parts: int = 1  # of a prediction, as its stack weighs them
    has_guess: bool = False  # whether a member comes before it in its stack

    def with_sizes(self, sizes: Sequence[int]) -> Self:
        """Return it with further features, which have so many codes each."""
        return replace(self, sizes=np.append(self.sizes, np.array(sizes, int)))


def expect(condition: Any, what: str) -> None:
    """Refuse the file unless the condition holds, in every entry if it is an array."""
    if not np.all(condition):
        raise Damage(f"Expected {what}.")


def expect_floats(
    values: Any, *shape: int | None, dtype: type = np.float64, infinite: bool = False
) -> None:
    """Expect an array of this shape, without NaN, and finite unless it may be `infinite`."""
    expect_array(values, [dtype], shape)
    expect(~np.isnan(values) if infinite else np.isfinite(values), "finite numbers")


def expect_indices(
    values: Any, *shape: int | None, below: Any, least: int = 0, dtype: type | None = None
) -> None:
    """Expect an array of whole numbers from `least` up to `below`, which may be an array too."""
    expect_array(values, [dtype] if dtype else [np.int32, np.int64], shape)
    expect((values >= least) & (values < below), "indices within their range")


def expect_array(values: Any, dtypes: list[type], shape: tuple[int | None, ...]) -> None:
    """Expect an array of one of these types, and of this shape."""
    expect(isinstance(values, np.ndarray), "an array")
    fits = values.ndim == len(shape) and all(
        wanted in (ANY, length) for wanted, length in zip(shape, values.shape, strict=True)
    )
    if not fits or values.dtype not in dtypes:
        wanted = f"{np.dtype(dtypes[-1])} {shape}"
        raise Damage(f"Expected an array of {wanted}, not of {values.dtype} {values.shape}.")


def expect_labels(labels: list[Any]) -> None:
    """Expect labels as `as_labels` makes them: numbers or text, and no two alike."""
    pairs = [label for label in labels if isinstance(label, tuple)]
    parts = [part for pair in pairs for part in pair if part is not None] if pairs else labels
    expect(len(pairs) in (0, len(labels)), "pairs for all labels or for none")
    expect(all(isinstance(part, str | Real) for part in parts), "numbers or text as labels")
    expect(len(set(labels)) == len(labels), "distinct labels")
