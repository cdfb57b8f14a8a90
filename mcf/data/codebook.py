"""The labels that a frame brings in its `attrs`, as one from `pandas.read_spss` does."""

from typing import Any

import pandas as pd

from mcf.config import Names
from mcf.disclosure import FEWEST_ROWS
from mcf.glossary import Labels, read_labels

# Each is a dict by column. The first has pyreadstat's name, and the second that of Stata's reader.
COLUMN_LABELS = ("column_names_to_labels", "variable_labels")
VALUE_LABELS = "variable_value_labels"


def labels_in(frame: pd.DataFrame, columns: Names) -> Labels | None:
    """Those of these columns. Labels are saved with a model, so rare values' are left out."""
    labels: dict = {}
    for name in (name for name in columns if name in frame):
        for source in COLUMN_LABELS:
            if label := _entry(frame, source, name, str):
                labels[name] = {"label": label}
        if values := _entry(frame, VALUE_LABELS, name, dict):
            rows = frame[name].value_counts()
            common = set(rows.index[rows >= FEWEST_ROWS])
            shown = {value: str(text) for value, text in values.items() if value in common}
            labels.setdefault(name, {})["values"] = shown
    return read_labels(labels) or None


def _entry(frame: pd.DataFrame, source: str, name: object, kind: type) -> Any:
    """A column's entry; or None, also if the attribute is someone else's and has another form."""
    entries = frame.attrs.get(source)
    entry = entries.get(name) if isinstance(entries, dict) else None
    return entry if isinstance(entry, kind) else None
