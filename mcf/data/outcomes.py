"""Outcome columns as numbers. A column of classes gives an outcome of 0 or 1 for each class."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from mcf.config import Names
from mcf.data import columns
from mcf.data.grid import Array
from mcf.data.meanings import plain_answers
from mcf.problems import listing, require_among

MAX_CLASSES = 20  # Each class gets a forest of its own.

Classes = list[tuple[Hashable, list[Any]]]  # each column of classes, with its labels


def learn_outcomes(frame: pd.DataFrame, names: Names) -> tuple[Names, Classes]:
    """Return the names of the outcomes in these columns, and the columns that hold classes.

    A column "status" with the classes "ill" and "well" gives "status=ill" and "status=well".
    """
    labelled = ((name, _class_labels(frame[name])) for name in names)
    classes = [(name, labels) for name, labels in labelled if labels]
    outcomes = outcome_names(names, classes)
    if len(set(outcomes)) < len(outcomes):
        raise ValueError(f"Two of the outcomes {listing(outcomes)} share a name. Rename a column.")
    return outcomes, classes


def outcome_names(names: Names, classes: Classes) -> Names:
    """Return the outcomes in these columns: one for each class, or else the column itself."""
    labels_of = dict(classes)
    outcomes: list[Hashable] = []
    for name in names:
        outcomes += [_class_outcome(name, label) for label in labels_of.get(name, [])] or [name]
    return tuple(outcomes)


def read_outcomes(frame: pd.DataFrame, outcomes: Names, classes: Classes) -> Array:
    """Return the outcomes (rows, outcomes). Gaps and unknown classes are errors."""
    indicators: dict[Hashable, Array] = {}
    for name, known in classes:
        columns.require_columns(frame, [name])
        codes, labels = columns.complete_labels(frame[name], "outcome")
        for label in labels:
            require_among(label, known, f"a class that the outcome {name!r} had in training")
        class_of_row = np.array([known.index(label) for label in labels])[codes]
        for position, label in enumerate(known):
            indicators[_class_outcome(name, label)] = class_of_row == position
    values = [
        indicators[each] if each in indicators else read_amounts(frame, each) for each in outcomes
    ]
    return np.column_stack(values).astype(float)


def _class_outcome(name: Hashable, label: Any) -> str:
    return f"{name}={label}"


def read_amounts(frame: pd.DataFrame, name: Hashable, role: str = "outcome") -> Array:
    """Return an outcome (rows,) that is a column of numbers, or of two plain answers."""
    columns.require_columns(frame, [name])
    if columns.holds_text(frame[name]):
        answers = plain_answers(columns.as_labels(frame[name])[1])
        if answers is not None:
            codes, _ = columns.complete_labels(frame[name], role)
            return np.array(answers)[codes]
    return columns.number_columns(frame, [name], role)[:, 0]


def _class_labels(column: pd.Series) -> list[Any]:
    """Return the column's classes in the order shown, or none if it is a single outcome."""
    is_text = columns.holds_text(column)
    if not is_text and columns.has_order(column):
        return []
    codes, labels = columns.as_labels(column)
    if plain_answers(labels) is not None:
        return []
    if not is_text:
        are_codes = all(isinstance(label, int) for label in labels)
        if not are_codes or set(labels) <= {0, 1}:
            return []
    elif not columns.is_categorical(column) and any(map(_looks_like_number, labels)):
        return []  # Reading it as numbers says how to convert it.

    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"The outcome {column.name!r} has {len(labels):,} classes, such as {labels[0]!r}, and "
            f"the limit is {MAX_CLASSES}. Merge classes or, if they are amounts, convert the "
            "column with pandas.to_numeric."
        )
    return columns.labels_in_order(column, codes, labels)


def _looks_like_number(label: Any) -> bool:
    """Return whether a label is digits and separators, as "-1.5" and "1,5" are."""
    return str(label).translate(str.maketrans("", "", "+-.,' $€£%")).isdigit()
