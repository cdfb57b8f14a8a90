"""What the additive model is asked to fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mcf.data import Array, Sample
from mcf.smoothing.families import GAUSSIAN, Family
from mcf.smoothing.search import LENIENT, Standard


@dataclass(frozen=True)
class Problem:
    """link(target) = level(x) + Σ_r multipliers[r] × effect_r(x); either part may be absent.

    The target should be of order one. The model's roles are the level, then the effects.
    """

    sample: Sample
    target: Array
    family: Family = GAUSSIAN
    level: Standard | None = LENIENT  # the evidence that its terms need
    treated: Array | None = None  # W̃, from which the multipliers follow

    @classmethod
    def of_effects(cls, sample: Sample, centred: Array, treated: Array) -> Self:
        return cls(sample, centred, level=None, treated=treated)

    @cached_property
    def multipliers(self) -> Array:
        """(rows, effects)"""
        if self.treated is None:
            return np.empty((len(self.target), 0))
        return self.treated @ effect_loadings(self.sample.arms)


def effect_loadings(arms: int) -> Array:
    """(arms - 1, effects): each arm's effect against control, as a sum of the model's functions.

    With several arms one more function is common to all. It is the control's own, sign reversed,
    so the prior treats all arms alike.
    """
    own = np.eye(arms - 1)
    return own if arms == 2 else np.column_stack([own, np.ones(arms - 1)])
