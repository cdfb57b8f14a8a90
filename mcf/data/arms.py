"""The arms under the caller's labels."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data.columns import complete_labels, is_categorical, labels_in_order
from mcf.data.grid import Array
from mcf.problems import listing, suggestion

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
        shown = labels_in_order(column, codes, labels) if is_categorical(column) else labels
        control = shown[0] if control is None else control
        if control not in labels:
            raise ValueError(
                f"gen_control={control!r} is not an arm of {column.name!r}. "
                f"{suggestion(control, labels)}"
            )
        numbered = sorted(labels, key=lambda label: label != control)
        arms = cls(column.name, numbered, [numbered.index(label) for label in shown])
        return arms, np.array([numbered.index(label) for label in labels])[codes]

    def number(self, label: Any) -> int:
        if label not in self.labels:
            raise ValueError(
                f"{label!r} is not an arm of {self.name!r}. {suggestion(label, self.labels)}"
            )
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
            raise ValueError(
                f"Arm {treatment!r} is the control here. Pass control=... to compare it with "
                "another."
            )
        return [(self.number(treatment), against)]

    def contrast(self, treatment: Any = None, control: Any = None) -> tuple[int, int]:
        pairs = self.contrasts(treatment, control)
        if len(pairs) > 1:
            raise ValueError(
                f"Say which arm: treatment= one of {listing(self.labels[k] for k, _ in pairs)}."
            )
        return pairs[0]
