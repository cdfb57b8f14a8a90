"""The model's features as the diagnostics need them: in named sets, and as numeric terms."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcf.config import Names, as_names
from mcf.data import Array
from mcf.data.columns import GAP, as_labels
from mcf.data.expansion import expand
from mcf.data.features import Reader
from mcf.disclosure import FEWEST_ROWS, too_few
from mcf.estimator import Study
from mcf.problems import require_among

# In tables of features, the rarer levels of an unordered feature share one row.
LEVELS_SHOWN = 12
# Balance is checked in the largest few interactions of each nuisance.
INTERACTIONS_A_MODEL = 4
MOST_INTERACTIONS = 12

# Features to be taken one at a time, or named groups of them.
FeatureSets = Sequence[Hashable] | Mapping[Any, Sequence[Hashable]]


def feature_sets(study: Study, wanted: FeatureSets, allowed: Names) -> dict[Hashable, Array]:
    """Return the positions in the sample of each feature, or of each named group of features.

    A constant feature is not in the sample, so it has no position.
    """
    if not isinstance(wanted, Mapping):
        wanted = {name: [name] for name in as_names(wanted)}
    in_sample = study.schema.features.names
    positions = {}
    for label, members in wanted.items():
        names = as_names(members)
        for name in names:
            require_among(name, allowed, "among the features that apply here")
        positions[label] = np.flatnonzero([name in names for name in in_sample])
    return positions


def feature_terms(study: Study, rows: Array | slice = slice(None)) -> dict[str, Array]:
    """Return the terms of these scored rows."""
    return terms_of(study.frame.iloc[study.position[rows]], study.schema.features.readers)


def terms_of(frame: pd.DataFrame, readers: Sequence[Reader]) -> dict[str, Array]:
    """Return a frame's features as numbers and dummies, each with NaN in its gaps.

    No term sets only a few rows apart. Rare levels share a dummy, which a common level joins if
    they are still few.
    """
    terms: dict[str, Array] = {}
    for reader in readers:
        column = frame[reader.name]
        most = LEVELS_SHOWN if reader.levels is None else _levels_to_show(column)
        terms |= expand(column, unordered=not reader.ordered, most=most)
    return {name: values for name, values in terms.items() if not _sets_few_apart(values)}


def _levels_to_show(column: pd.Series) -> int:
    codes, _ = as_labels(column)
    rows = np.sort(np.bincount(codes[codes != GAP]))[::-1]
    shown = min(LEVELS_SHOWN, int(np.count_nonzero(rows >= FEWEST_ROWS)))
    return shown - 1 if shown and too_few(rows[shown:].sum()) else shown


def _sets_few_apart(values: Array) -> bool:
    """Say whether only a few rows have a value, or one that is not everyone else's."""
    present = values[~np.isnan(values)]
    return len(present) < FEWEST_ROWS or bool(too_few(np.sum(present != np.median(present))))


def learnt_terms(study: Study) -> dict[str, Array]:
    """Return the largest interactions and cell effects of the centering, each (rows,)."""
    terms: dict[str, Array] = {}
    rows = study.scores.sample.rows
    for models in reversed(study.centering.models.values()):  # the outcomes' come first
        for model in models:
            largest = sorted(model.interactions(rows), key=lambda each: -each.values.var())
            for features, values in largest[:INTERACTIONS_A_MODEL]:
                name = f"{study.schema.name_of(features)} (as learnt)"
                if values.var() > 0 and len(terms) < MOST_INTERACTIONS:
                    terms.setdefault(name, values)
    return terms


def term_mean(values: Array, weight: Array) -> float:
    """Return the weighted mean of the values that are present, or NaN if there are none."""
    present = ~np.isnan(values) & (weight > 0)
    if not present.any():
        return np.nan
    return np.average(values[present], weights=weight[present])


def term_variance(values: Array, weight: Array) -> float:
    """Return the weighted variance of the values that are present, or NaN if there are none."""
    return term_mean((values - term_mean(values, weight)) ** 2, weight)
