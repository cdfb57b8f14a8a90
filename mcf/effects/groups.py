"""Cutting rows into groups."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcf.config import Names, as_names
from mcf.data import Array
from mcf.data.columns import (
    as_labels,
    as_numbers,
    holds_text,
    is_categorical,
    labels_in_order,
    time_kind,
)
from mcf.data.expansion import SECONDS_PER_DAY
from mcf.disclosure import FEWEST_ROWS, shareable_cuts
from mcf.effects.endogeneity import refuse_endogenous
from mcf.effects.population import Population
from mcf.problems import check_count
from mcf.tables import number

MISSING_GROUP = "(missing)"
RARE_GROUP = "(rare values)"
MAX_DISCRETE = 20  # numbers with more values than this are cut at quantiles
MAX_GROUPS = 2000  # the covariance grows with the square of their number
SMALLEST_SHARE = 0.05  # of the rows, in each group beside a value that most rows have
TRIAL_BINS = 5  # a column that is used uncut is checked as if it were cut into so many groups

type Column = Hashable | pd.Series
type Columns = Column | list[Column]


@dataclass(frozen=True)
class Groups:
    """A division of a population's rows into groups, which are numbered from 0."""

    name: str
    labels: pd.DataFrame  # a row for each group
    member: Array  # each predicted row's group
    # For a new population that is grouped by features: each scored row's group. Any other number
    # means that the row is in none.
    training_member: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)


class Grouping(NamedTuple):
    """A rule that puts the values of a column into labelled groups.

    `assign` returns each value's position in `labels`. A missing value gets `len(labels)`, and a
    level that the rule does not know gets −1.
    """

    labels: list[Any]
    assign: Callable[[pd.Series], Array]


def everyone(population: Population) -> Groups:
    """Return a single group, without a label, of all rows."""
    member = np.zeros(len(population.frame), int)
    return Groups(name="", labels=pd.DataFrame(index=[0]), member=member)


def make_groups(population: Population, by: Columns, bins: int, shareable: bool = False) -> Groups:
    """Group the rows by one column, or by each combination of two that occurs.

    A column of many different numbers is cut into `bins` groups of about equal size. If the groups
    must be `shareable`, the cuts are rounded, the outer groups open, and rare values pooled.
    """
    return cross_columns(
        by, bins, lambda each: _groups_by_column(population, each, bins, shareable)
    )


def cross_columns(by: Columns, bins: int, groups_by: Callable[[Column], Groups]) -> Groups:
    """Return the groups of one column, or the combinations of two columns' groups."""
    check_count("bins", bins, 2)
    columns = by if isinstance(by, list) else [by]
    if not 1 <= len(columns) <= 2:
        raise ValueError(f"Groups are formed by one column or two, not {len(columns)}.")
    groups = reduce(_crossed, map(groups_by, columns))
    if len(groups) > MAX_GROUPS:
        raise ValueError(
            f"{groups.name} forms {len(groups):,} groups; the limit is {MAX_GROUPS:,}. Merge some."
        )
    return groups


def exogenous(population: Population, by: Column) -> pd.Series:
    """Return the column, or raise an error if groups cut from it would be refused."""
    if not is_named(by, population.study.config.confounders):
        _groups_by_column(population, by, TRIAL_BINS)
    return population.column(by)


def listed(columns: Any) -> list[Column]:
    """Return one column or several as a list."""
    return [columns] if isinstance(columns, pd.Series) else list(as_names(columns))


def is_named(by: Column, names: Names) -> bool:
    """Say whether `by` is one of these column names. A Series never is, whatever its name."""
    return not isinstance(by, pd.Series) and by is not None and by in names


def _groups_by_column(
    population: Population, by: Column, bins: int, shareable: bool = False
) -> Groups:
    """Group the rows by one column, unless it follows from the treatment or the outcome."""
    study = population.study
    column = population.column(by)
    unordered = is_named(by, study.config.var_x_name_unord)
    grouping = _choose_grouping(column[population.counted], unordered, bins, shareable)

    # Rows that do not count enter no aggregate, so any group will do for them.
    member = np.where(population.counted, grouping.assign(column), 0)

    training_member = None
    if not is_named(by, study.config.confounders):
        name = None if isinstance(by, pd.Series) else by
        refuse_endogenous(population, name, member)
    elif not population.is_training:
        study.require_rows()
        training_member = grouping.assign(study.frame[by])[study.position]

    groups = replace(_labelled(column, grouping, member), training_member=training_member)
    return _rare_pooled(groups, population.counted) if shareable else groups


def groups_of_values(column: pd.Series, unordered: bool, bins: int, shareable: bool) -> Groups:
    """Group a column in which every row counts, and that is known to precede the treatment."""
    grouping = _choose_grouping(column, unordered, bins, shareable)
    groups = _labelled(column, grouping, grouping.assign(column))
    return _rare_pooled(groups, np.ones(len(column), bool)) if shareable else groups


def _labelled(column: pd.Series, grouping: Grouping, member: Array) -> Groups:
    labels = grouping.labels
    if (member == len(labels)).any():
        labels = [*labels, MISSING_GROUP]
    return Groups(
        name="group" if column.name is None else str(column.name),
        labels=pd.DataFrame({"group": pd.Series(labels, dtype=object)}),
        member=member,
    )


def _rare_pooled(groups: Groups, counted: Array) -> Groups:
    """Pool the groups of a few rows. If they are still few, they join the smallest other group.

    Leaving them out would not do: all rows less the other groups would give them away.
    """
    rows = np.bincount(groups.member[counted], minlength=len(groups))
    pooled = rows < FEWEST_ROWS
    if not pooled.any():
        return groups
    labels = groups.labels.group.to_numpy()
    pool_label = RARE_GROUP
    if rows[pooled].sum() < FEWEST_ROWS:
        smallest = np.where(pooled, np.inf, rows).argmin()
        pooled[smallest] = True
        pool_label = f"{labels[smallest]} and {RARE_GROUP}"

    pool = np.count_nonzero(~pooled)  # it comes last
    new_number = np.where(pooled, pool, np.cumsum(~pooled) - 1)
    training_member = groups.training_member
    if training_member is not None:
        is_grouped = np.isin(training_member, np.arange(len(groups)))
        training_member = np.where(is_grouped, new_number.take(training_member, mode="clip"), -1)
    return replace(
        groups,
        labels=pd.DataFrame({"group": pd.Series([*labels[~pooled], pool_label], dtype=object)}),
        member=new_number[groups.member],
        training_member=training_member,
    )


def _choose_grouping(column: pd.Series, unordered: bool, bins: int, shareable: bool) -> Grouping:
    """Give labels and few numbers a group each, and cut many numbers at quantiles."""
    labelled = unordered or is_categorical(column) or holds_text(column)
    if labelled or column.nunique() <= MAX_DISCRETE:
        return _by_level(column)
    return _by_round_cuts(column, bins) if shareable else _by_quantile(column, bins)


def _by_level(column: pd.Series) -> Grouping:
    """Make a group of each value that occurs."""
    codes, sorted_labels = as_labels(column)
    labels = labels_in_order(column, codes, sorted_labels)
    group_of = {label: group for group, label in enumerate(labels)}

    def assign(values: pd.Series) -> Array:
        codes, levels = as_labels(values)
        groups = [group_of.get(level, -1) for level in levels]
        # A missing value has the code −1, which picks the last entry.
        return np.array([*groups, len(labels)])[codes]

    return Grouping(labels=labels, assign=assign)


def _by_quantile(column: pd.Series, bins: int) -> Grouping:
    """Make up to `bins` groups, such as "0", "1 to 30" and "31 to 45"."""
    numbers = as_numbers(column)
    present = np.count_nonzero(~np.isnan(numbers))
    order = numbers.argsort()[:present]  # missing values sort last
    ranked = numbers[order]
    tops = _tops(ranked, bins)

    # Labels show the column's own values, so that dates stay dates.
    ends = [0, *ranked.searchsorted(tops, side="right")]
    ranges = [column.iloc[order[[start, end - 1]]].tolist() for start, end in pairwise(ends)]

    def assign(values: pd.Series) -> Array:
        numbers = as_numbers(values)
        # The last group is open above, to take values beyond those seen here.
        return np.where(np.isnan(numbers), len(tops), tops[:-1].searchsorted(numbers))

    return Grouping(labels=_range_labels(ranges), assign=assign)


def _tops(ranked: Array, bins: int) -> Array:
    """Return the largest value of each of up to `bins` groups. Equal values stay together.

    Groups are of about equal size. But a value that most rows have, such as zero earnings, is a
    group by itself, and the rows below and above it share the other groups.
    """
    middle = ranked[len(ranked) // 2]
    sides = [side for side in (ranked[ranked < middle], ranked[ranked > middle]) if len(side)]
    others = sum(map(len, sides))
    if 2 * others >= len(ranked):
        return _quantile_tops(ranked, bins)
    if len(sides) == bins:  # There is no group left for the value itself.
        return np.array([middle, ranked[-1]])
    tops = [np.array([middle])]
    for side in sides:
        due = 1 + (bins - 1 - len(sides)) * len(side) // others
        large_enough = int(len(side) / (SMALLEST_SHARE * len(ranked)))
        tops.append(_quantile_tops(side, max(1, min(due, large_enough))))
    return np.sort(np.concatenate(tops))


def _quantile_tops(ranked: Array, bins: int) -> Array:
    """For example, the tops of 1 1 2 2 2 3 in three bins are its 2nd, 4th and 6th values."""
    top_ranks = np.arange(1, bins + 1) * len(ranked) // bins
    return np.unique(ranked[top_ranks[top_ranks > 0] - 1])


def _by_round_cuts(column: pd.Series, bins: int) -> Grouping:
    """Make up to `bins` groups, such as "up to 30", "over 30 to 45" and "over 45"."""
    unit = SECONDS_PER_DAY if time_kind(column) in ("date", "duration") else 1
    numbers = as_numbers(column) / unit
    ranked = np.sort(numbers[~np.isnan(numbers)])
    distinct = np.unique(ranked)
    tops = _tops(ranked, bins)[:-1]
    # A cut lies just above a top; or at it, if so many rows have that value that it is no one's.
    halfway = tops / 2 + distinct[distinct.searchsorted(tops, side="right")] / 2
    is_common = ranked.searchsorted(tops, side="right") - ranked.searchsorted(tops) >= FEWEST_ROWS
    cuts = shareable_cuts(ranked, np.where(is_common, tops, halfway))
    if (ranked == np.floor(ranked)).all():
        cuts = np.floor(cuts)

    def assign(values: pd.Series) -> Array:
        numbers = as_numbers(values) / unit
        return np.where(np.isnan(numbers), len(cuts) + 1, cuts.searchsorted(numbers))

    texts = [_cut_text(cut * unit, column) for cut in cuts.tolist()]
    if not texts:
        return Grouping(labels=["any value"], assign=assign)
    inner = [f"over {low} to {high}" for low, high in pairwise(texts)]
    lowest = texts[0] if cuts[0] == ranked[0] else f"up to {texts[0]}"
    return Grouping(labels=[lowest, *inner, f"over {texts[-1]}"], assign=assign)


def _cut_text(cut: float, column: pd.Series) -> str:
    """Write a cut in full, as a value of the column's own kind."""
    example = column.dropna().iloc[0]
    match time_kind(column):
        case "date":
            return _short(pd.Timestamp(round(cut), unit="s", tz=getattr(example, "tzinfo", None)))
        case "duration":
            return _short(pd.Timedelta(seconds=cut))
        case "period":
            return str(pd.Period(ordinal=int(cut), freq=example.freq))
    return str(cut).removesuffix(".0")


def _range_labels(ranges: list[list[Any]]) -> list[str]:
    """Label each pair of a lowest and a highest value, rounded unless two would look alike."""
    rounded = [(_short(low), _short(high)) for low, high in ranges]
    labels = [low if low == high else f"{low} to {high}" for low, high in rounded]
    if len(set(labels)) == len(labels):
        return labels
    return [f"{low} to {high}" for low, high in ranges]


def _short(value: Any) -> str:
    """Write a number with few digits, and a date without its midnight."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else number(value)
    return str(value).removesuffix(" 00:00:00")


def _crossed(first: Groups, second: Groups) -> Groups:
    """Make a group of each combination that occurs.

    Combinations are numbered as the cells of a table, row by row. If `second` has three groups,
    group 2 of `first` and group 1 of `second` meet in cell 2 × 3 + 1 = 7.
    """
    width = len(second)
    cells, member = np.unique(first.member * width + second.member, return_inverse=True)
    labels = {
        "group": first.labels.group.to_numpy()[cells // width],
        "subgroup": second.labels.group.to_numpy()[cells % width],
    }

    training_member = None
    if first.training_member is not None and second.training_member is not None:
        in_first = np.isin(first.training_member, np.arange(len(first)))
        in_second = np.isin(second.training_member, np.arange(width))
        cell = first.training_member * width + second.training_member
        cell = np.where(in_first & in_second, cell, -1)
        training_member = pd.Index(cells).get_indexer(pd.Index(cell))

    return Groups(
        name=f"{first.name} and {second.name}",
        labels=pd.DataFrame(labels),
        member=member,
        training_member=training_member,
    )
