"""The arms of a study: the caller knows them by label, and the estimator by number."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.checking import Expected, expect, expect_labels
from mcf.data.columns import as_labels, complete_labels, has_order, is_categorical, labels_in_order
from mcf.data.grid import Array
from mcf.data.meanings import untreated_labels
from mcf.problems import listing, require_among
from mcf.state import Saved, State

MAX_ARMS = 20  # A column with more values is taken for a continuous one.
MAX_LABELS = 500  # in a file; pairs of two columns may be so many


@dataclass(frozen=True)
class Arms(Saved, kind="arms"):
    """Translates between the arms' labels and their numbers. Arm 0 is the control.

    For a column with the categories "low", "high" and "none", of which "none" is the control,
    `labels` is ["none", "high", "low"] and `shown` is [2, 1, 0].

    Attributes:
        name: The column that holds the arms.
        labels: The label of each arm number: the control, then the rest sorted.
        shown: The arm numbers in the order in which tables list them. That is the order of the
            column's categories if it has any, and that of the sorted labels otherwise.
    """

    name: Hashable
    labels: list[Any]
    shown: list[int]

    @classmethod
    def learn(cls, column: pd.Series, control: Hashable, role: str, most: int = MAX_ARMS) -> Self:
        """Return the arms that occur in a column.

        Without a `control`, the column must have an `evident_control`. Errors call the column by
        its `role`, such as "treatment".
        """
        codes, sorted_labels = complete_labels(column, role)
        _check_arm_count(codes, sorted_labels, f"The {role} {column.name!r}", most)

        shown_labels = labels_in_order(column, codes, sorted_labels)
        if control is None:
            control = evident_control(column)
        if control is None:
            raise ValueError(
                f"The {role} {column.name!r} has the arms {listing(shown_labels)}, and it is not "
                "plain which is the control. Name it in gen_control."
            )
        require_among(control, sorted_labels, f"an arm of {column.name!r}", "gen_control=")

        labels = sorted_labels.copy()
        labels.insert(0, labels.pop(labels.index(control)))
        shown = [labels.index(label) for label in shown_labels]
        return cls(name=column.name, labels=labels, shown=shown)

    @property
    def shown_labels(self) -> list[Any]:
        """The labels in the order in which tables list them."""
        return [self.labels[arm] for arm in self.shown]

    def number(self, label: Any) -> int:
        """Return the number of the arm with this label."""
        require_among(label, self.labels, f"an arm of {self.name!r}")
        return self.labels.index(label)

    def read(self, column: pd.Series) -> Array:
        """Return each row's arm number. Gaps and unknown labels are errors."""
        codes, labels = complete_labels(column, "treatment")
        return np.array([self.number(label) for label in labels])[codes]

    def contrasts(self, treatment: Any = None, control: Any = None) -> list[tuple[int, int]]:
        """Return the (treatment, control) pairs of arm numbers that two labels ask for.

        Without a `control`, arm 0 serves. Without a `treatment`, every other arm is compared.
        """
        control_arm = 0 if control is None else self.number(control)
        if treatment is None:
            return [(arm, control_arm) for arm in self.shown if arm != control_arm]
        treatment_arm = self.number(treatment)
        if treatment_arm == control_arm:
            raise ValueError(f"Arm {treatment!r} is the control here. Name another in control=.")
        return [(treatment_arm, control_arm)]

    def check(self, expected: Expected) -> None:
        expect_labels(self.labels)
        expect(2 <= len(self.labels) <= MAX_LABELS, "a few arms")
        expect(sorted(self.shown) == list(range(len(self.labels))), "each arm shown once")

    def state(self) -> State:
        return {"name": self.name, "labels": self.labels, "shown": self.shown}


def evident_control(column: pd.Series) -> Any:
    """Return the label of the control if the column says which it is, and else None.

    It is the first of numbers, or of categories in an order that someone chose. The alphabet says
    nothing, so among other text it is the one label that plainly means no treatment.
    """
    codes, sorted_labels = as_labels(column)
    labels = labels_in_order(column, codes, sorted_labels)
    if has_order(column) or not any(isinstance(label, str) for label in labels):
        return labels[0] if labels else None

    untreated = untreated_labels(labels)
    plain_control = untreated[0] if len(untreated) == 1 else None
    if not is_categorical(column):
        return plain_control
    categories = [str(category) for category in column.cat.categories]
    if categories in (sorted(categories), sorted(categories, key=str.casefold)):
        return plain_control
    # Arrow and polars list categories as they first appear. If that may be so here, and the
    # order contradicts the labels' meaning, neither can be trusted.
    as_they_appear = pd.Index(column.cat.codes.unique()).is_monotonic_increasing
    if as_they_appear and plain_control not in (None, labels[0]):
        return None
    return labels[0]


def _check_arm_count(codes: Array, labels: list[Any], subject: str, most: int) -> None:
    """Refuse a column with one arm, or with more than `most`. `subject` opens the message."""
    if len(labels) == 1:
        raise ValueError(
            f"{subject} is constant: all {len(codes):,} rows are in arm {labels[0]!r}. "
            "Effects need at least two arms."
        )
    if len(labels) > most:
        limit = "2 arms with an instrument or in a panel" if most == 2 else f"{most} arms"
        remedy = (
            "If it is an amount, pass gen_d_type='continuous'. If these are versions of a few "
            "programmes, name both columns, with gen_d_type='nested'."
        )
        if most == 2:
            remedy = (
                "It must be 1 in the rows that are treated, and else 0. With an instrument, it may "
                "also be an amount, with gen_d_type='continuous'."
            )
        rows_by_arm = np.bincount(codes)
        rarest = labels[rows_by_arm.argmin()]
        raise ValueError(
            f"{subject} has {len(labels):,} values, and the limit is {limit}; arm {rarest!r} has "
            f"{rows_by_arm.min()} rows. {remedy}"
        )
