"""Cutting rows into groups."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mcf.config import Names
from mcf.data import Array
from mcf.data.columns import as_labels, as_numbers, holds_text, is_categorical, labels_in_order
from mcf.effects.endogeneity import refuse_endogenous
from mcf.effects.population import Population
from mcf.problems import check_count
from mcf.tables import number

MISSING_GROUP = "(missing)"
MAX_DISCRETE = 20  # numbers with more values than this are cut at quantiles
MAX_GROUPS = 2000
Column: TypeAlias = Hashable | pd.Series
Columns: TypeAlias = Column | list[Column]


@dataclass(frozen=True)
class Groups:
    name: str
    labels: pd.DataFrame  # a row for each group
    member: Array  # each predicted row's group
    training_member: Array | None = None  # each scored row's (-1: none), where that can be told

    def __len__(self) -> int:
        return len(self.labels)


def everyone(population: Population) -> Groups:
    return Groups("", pd.DataFrame(index=[0]), np.zeros(len(population.frame), int))


def make_groups(population: Population, by: Columns, bins: int) -> Groups:
    """Groups by one column, or by each combination of two that occurs."""
    check_count("bins", bins, 2)
    columns = by if isinstance(by, list) else [by]
    if not 1 <= len(columns) <= 2:
        raise ValueError(f"Groups are formed by one column or two, not {len(columns)}.")
    groups = reduce(_crossed, (_by_one(population, column, bins) for column in columns))
    if len(groups) > MAX_GROUPS:
        limit = f"the limit is {MAX_GROUPS:,}. Merge some"
        raise ValueError(f"{groups.name} forms {len(groups):,} groups; {limit}.")
    return groups


def exogenous(population: Population, by: Column) -> pd.Series:
    """The column, if groups cut from it would be allowed."""
    if not is_named(by, population.study.config.confounders):
        _by_one(population, by, 5)
    return population.column(by)


def is_named(by: Column, names: Names) -> bool:
    return not isinstance(by, pd.Series) and by is not None and by in names


def _by_one(population: Population, by: Column, bins: int) -> Groups:
    column, study, config = population.column(by), population.study, population.study.config
    counted = column[population.counted]
    labelled = is_named(by, config.var_x_name_unord) or is_categorical(column)
    discrete = labelled or holds_text(counted) or counted.nunique() <= MAX_DISCRETE
    labels, assign = _discrete(counted) if discrete else _quantiles(counted, bins)
    member, training = np.where(population.counted, assign(column), 0), None
    labels = labels + [MISSING_GROUP] * bool((member == len(labels)).any())
    if not is_named(by, config.confounders):
        refuse_endogenous(population, None if isinstance(by, pd.Series) else by, member)
    elif not population.is_training:
        study.require_rows()
        training = assign(study.frame[by])[study.position]
    name = "group" if column.name is None else str(column.name)
    return Groups(name, pd.DataFrame({"group": pd.Series(labels, dtype=object)}), member, training)


def _discrete(column: pd.Series) -> tuple[list[Any], Callable[[pd.Series], Array]]:
    labels = labels_in_order(column, *as_labels(column))
    position = {label: k for k, label in enumerate(labels)}

    def assign(values: pd.Series) -> Array:
        codes, found = as_labels(values)
        return np.array([position.get(label, -1) for label in found] + [len(labels)])[codes]

    return labels, assign


def _quantiles(column: pd.Series, bins: int) -> tuple[list[Any], Callable[[pd.Series], Array]]:
    values = as_numbers(column)
    order = values.argsort()[: np.count_nonzero(~np.isnan(values))]
    ranked = values[order]
    tops = np.unique(ranked[np.arange(1, bins + 1) * len(ranked) // bins - 1])
    if len(tops) == 1:  # most rows are at the maximum
        tops = np.unique(ranked)[-2:]
    ends = [0, *ranked.searchsorted(tops, side="right")]
    ranges = [column.iloc[order[[start, end - 1]]].tolist() for start, end in pairwise(ends)]
    labels = [" to ".join(dict.fromkeys(map(_short, pair))) for pair in ranges]
    if len(set(labels)) < len(labels):
        labels = [f"{low} to {high}" for low, high in ranges]

    def assign(values: pd.Series) -> Array:
        numbers = as_numbers(values)
        return np.where(np.isnan(numbers), len(tops), tops[:-1].searchsorted(numbers))

    return labels, assign


def _short(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else number(value)
    return str(value).removesuffix(" 00:00:00")


def _crossed(first: Groups, second: Groups) -> Groups:
    cells, member = np.unique(first.member * len(second) + second.member, return_inverse=True)
    outer, inner = first.labels.group.to_numpy(), second.labels.group.to_numpy()
    labels = {"group": outer[cells // len(second)], "subgroup": inner[cells % len(second)]}
    a, b, training = first.training_member, second.training_member, None
    if a is not None and b is not None:
        inside = (a >= 0) & (a < len(first)) & (b >= 0) & (b < len(second))
        training = pd.Index(cells).get_indexer(pd.Index(np.where(inside, a * len(second) + b, -1)))
    return Groups(f"{first.name} and {second.name}", pd.DataFrame(labels), member, training)
