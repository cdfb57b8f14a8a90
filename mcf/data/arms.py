"""The arms under the caller's labels."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data.columns import complete_labels, labels_in_order
from mcf.data.grid import Array
from mcf.problems import require_among

MAX_ARMS = 20


@dataclass(frozen=True)
class Arms:
    name: Hashable
    labels: list[Any]  # by arm number: the control, then the rest sorted
    shown: list[int]  # arm numbers in the caller's order

    @classmethod
    def learn(
        cls, column: pd.Series, control: Hashable, role: str, most: int = MAX_ARMS
    ) -> tuple[Self, Array]:
        """The arms, and each row's."""
        codes, labels = complete_labels(column, role)
        if len(labels) == 1:
            raise ValueError(
                f"The {role} {column.name!r} is constant: all {len(column):,} rows are in arm "
                f"{labels[0]!r}. Effects need at least two arms."
            )
        if len(labels) > most:
            counts = np.bincount(codes)
            raise ValueError(
                f"The {role} {column.name!r} has {len(labels):,} values, and the limit is {most} "
                f"arms{' with an instrument' * (most == 2)}; arm {labels[counts.argmin()]!r} has "
                f"{counts.min()} rows. Continuous values are not supported: group them first."
            )
        shown = labels_in_order(column, codes, labels)
        control = shown[0] if control is None else control
        require_among(control, labels, f"an arm of {column.name!r}", "gen_control=")
        numbered = sorted(labels, key=lambda label: label != control)
        arms = cls(column.name, numbered, [numbered.index(label) for label in shown])
        return arms, np.array([numbered.index(label) for label in labels])[codes]

    @property
    def shown_labels(self) -> list[Any]:
        return [self.labels[k] for k in self.shown]

    def number(self, label: Any) -> int:
        require_among(label, self.labels, f"an arm of {self.name!r}")
        return self.labels.index(label)

    def read(self, column: pd.Series) -> Array:
        codes, labels = complete_labels(column, "treatment")
        return np.array([self.number(label) for label in labels])[codes]

    def contrasts(self, treatment: Any = None, control: Any = None) -> list[tuple[int, int]]:
        """Pairs of arm numbers: one arm, or each of the others, against a control."""
        against = 0 if control is None else self.number(control)
        if treatment is None:
            return [(k, against) for k in self.shown if k != against]
        if self.number(treatment) == against:
            raise ValueError(f"Arm {treatment!r} is the control here. Name another in control=.")
        return [(self.number(treatment), against)]
