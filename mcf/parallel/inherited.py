"""What a task inherits from the thread that hands it out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn


@dataclass(frozen=True)
class Inherited:
    """Settings that libraries keep for each thread, so that a worker would start without them.

    They come from `sklearn.set_config` and `np.seterr`, or from the matching `with` blocks.
    """

    scikit_learn: dict[str, Any]
    numpy_errors: dict[str, Any]

    @classmethod
    def from_this_thread(cls) -> Self:
        return cls(
            scikit_learn=sklearn.get_config(),
            numpy_errors={**np.geterr(), "call": np.geterrcall()},
        )

    @contextmanager
    def applied(self) -> Iterator[None]:
        with sklearn.config_context(**self.scikit_learn), np.errstate(**self.numpy_errors):
            yield
