"""Cutting rows into groups, and refusing groups that would give a wrong answer."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mcf.config import check_count
from mcf.data.columns import as_labels, as_numbers, holds_text, is_categorical, labels_in_order
from mcf.data.grid import Array
from mcf.effects.population import Population
from mcf.tables import number

MISSING_GROUP = "(missing)"
MAX_DISCRETE = 20  # numbers with more values than this are cut at quantiles
MAX_GROUPS = 2000
Column: TypeAlias = Hashable | pd.Series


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


def make_groups(population: Population, by: Column | list[Column], bins: int) -> Groups:
    """Groups by one column, or by each combination of two that occurs."""
    check_count("bins", bins, 2)
    columns = by if isinstance(by, list) else [by]
    if not 1 <= len(columns) <= 2:
        raise ValueError(f"Groups are formed by one column or two, not {len(columns)}.")
    first, *rest = (_by_one(population, column, bins) for column in columns)
    groups = _crossed(first, rest[0]) if rest else first
    if len(groups) > MAX_GROUPS:
        raise ValueError(
            f"{groups.name} forms {len(groups):,} groups; the limit is {MAX_GROUPS:,}. Merge some."
        )
    return groups


def exogenous(population: Population, by: Column) -> pd.Series:
    """The column, if groups cut from it would be allowed."""
    if isinstance(by, pd.Series) or by not in population.study.config.confounders:
        _by_one(population, by, 5)
    return population.column(by)


def _by_one(population: Population, by: Column, bins: int) -> Groups:
    column, study = population.column(by), population.study
    unordered = not isinstance(by, pd.Series) and by in study.config.var_x_name_unord
    counted = column[population.counted]
    discrete = unordered or _is_discrete(counted)
    labels, assign = _discrete(counted) if discrete else _quantiles(counted, bins)
    member, training = np.where(population.counted, assign(column), 0), None
    if (member == len(labels)).any():
        labels = [*labels, MISSING_GROUP]
    if (
        not isinstance(by, pd.Series)
        and by in study.config.confounders
        and not population.is_training
    ):
        training = assign(study.frame[by])[study.position]
    refuse_endogenous(population, by, member)
    name = "group" if column.name is None else str(column.name)
    return Groups(name, pd.DataFrame({"group": pd.Series(labels, dtype=object)}), member, training)


def _is_discrete(column: pd.Series) -> bool:
    return is_categorical(column) or holds_text(column) or column.nunique() <= MAX_DISCRETE


def _discrete(column: pd.Series) -> tuple[list[Any], Callable[[pd.Series], Array]]:
    codes, labels = as_labels(column)
    labels = labels_in_order(column, codes, labels) if is_categorical(column) else labels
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
    labels = pd.DataFrame(
        {"group": outer[cells // len(second)], "subgroup": inner[cells % len(second)]}
    )
    training = None
    if first.training_member is not None and second.training_member is not None:
        a, b = first.training_member, second.training_member
        inside = (a >= 0) & (a < len(first)) & (b >= 0) & (b < len(second))
        training = pd.Index(cells).get_indexer(pd.Index(np.where(inside, a * len(second) + b, -1)))
    return Groups(f"{first.name} and {second.name}", labels, member, training)


def refuse_endogenous(population: Population, by: Column, member: Array) -> None:
    """Groups must be fixed before treatment, and without a look at the same rows' outcomes."""
    config, name = population.study.config, None if isinstance(by, pd.Series) else by
    if name in config.confounders:
        return
    kind = (
        "treatment"
        if name is not None and name in (config.var_d_name, config.var_iv_name)
        else None
    )
    kind = "outcome" if name in config.var_y_name else kind
    if kind is None and population.is_training:
        kind = _source(population, population.on_scores(member, -1))
    if kind == "treatment":
        raise ValueError(
            "These groups follow from the treatment. For effects among the treated use atet(), "
            "or gate(z, treated=True)."
        )
    if kind:
        raise ValueError(
            f"These groups follow from the {kind} of the same rows, which biases their effects. To "
            "group by predicted effect use model.validator.quantile_groups(); for the treated, "
            "atet()."
        )


def _source(population: Population, member: Array) -> str | None:
    """What the groups are cut from, if it is something that they must not be."""
    scores, inside = population.study.scores, member >= 0
    sample, member = scores.sample, member[inside]
    sizes = np.bincount(member)
    if (sizes >= 10).sum() < 2:
        return None

    def cut_from(values: Array) -> bool:
        ranges = (
            pd.Series(values[inside])
            .groupby(member)
            .agg(["min", "max"])
            .sort_values(["min", "max"])
        )
        return bool((ranges["min"].to_numpy()[1:] > ranges["max"].to_numpy()[:-1]).all())

    def cuts_feature(codes: Array) -> bool:
        """Whether groups are ranges of these codes, but for the few rows in a bin that is cut."""
        codes = codes[inside]
        ranges = pd.Series(codes).groupby(member).agg(["min", "max"]).sort_values(["min", "max"])
        lows, highs = ranges["min"].to_numpy()[1:], ranges["max"].to_numpy()[:-1]
        shared = np.isin(codes, lows[lows == highs]).mean()
        return bool((lows >= highs).all() and shared <= 0.03 * len(lows))

    suspects = [("treatment", arm) for arm in (sample.arm, *sample.indicators.T.astype(int))]
    for j, outcome in enumerate(sample.outcome.T):
        effects = population.study.fit.out_of_bag(j).estimate
        suspects.append(("outcome", outcome))
        suspects += [
            ("individual effects", effects[:, a] - effects[:, b])
            for a in range(sample.arms)
            for b in range(a)
        ]
    kind = next((kind for kind, values in suspects if cut_from(values)), None)
    # A cut of one feature is legitimate, however well it separates something else.
    return None if kind is None or any(map(cuts_feature, sample.codes)) else kind
