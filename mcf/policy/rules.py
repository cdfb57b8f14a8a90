"""Rules that allocate rows to arms: a tree, or each row's best score at given prices.

A rule's JSON holds what the `state` methods here, in `nodes` and in `Objective` spell out. Its
words are fixed by the format, whatever the classes and their fields are called.
"""

import html
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mcf.data import Array
from mcf.data.columns import require_columns
from mcf.data.features import Reader, read_values
from mcf.data.foreign import as_pandas
from mcf.data.identity import lottery, tickets_of
from mcf.effects.labels import glossary_of
from mcf.estimator import Study
from mcf.glossary import PLAIN, Glossary
from mcf.plots import Axes
from mcf.plots.policies import Outline, plot_shares, plot_tree
from mcf.policy.cells import NO_CELL, NO_CELLS, Cells
from mcf.policy.entries import LARGEST_AMOUNT, Entries, as_json
from mcf.policy.memory import Trace
from mcf.policy.nodes import Answers, Fork, Leaf, Node, read_node
from mcf.policy.predictions import (
    ArmPredictions,
    PredictingModel,
    given_scores,
    predict_effects,
    traces_of_model,
)
from mcf.policy.problem import AllocationProblem, Objective
from mcf.policy.provenance import mark
from mcf.tables import number

FORMAT_VERSION = 2
LAST_VERSION = 999  # A higher number is damage, and not a later release's.
TREE_KIND = "TreeRule"  # the JSON's names for the two kinds of rule
SCORE_KIND = "ScoreRule"
TIME_KINDS = ("", "date", "duration", "period")
FORMAT_1_OBJECTIVE = ("costs", "deduct_costs", "maximize")
WHERE_TO_GET_VALUE = (
    "On the rows that chose it, a rule looks too good. For its value out of sample, call "
    "policy.evaluate(results)."
)


# Both are multiples of a rule's typical gain. Saved prices depend on them.
INSIGNIFICANT_MERIT = -1000  # so low that only a limit can force a row into such an arm
LOTTERY_SIZE = 1e-6  # so small that a draw parts only rows that all but tie


@dataclass(frozen=True, repr=False, kw_only=True)
class Rule(ABC):
    """An allocation rule, as `OptimalPolicy.solve` returns it.

    Attributes:
        arms: The arms' labels, the control first.
        reached: Each arm's share of the training rows, in that order; see also `shares`.
        spending: The total cost on the training rows.
        gap: A proven bound on what the rule loses against the best one of its kind on the training
            rows, as a share of that one's gain over giving everyone the control. It is 0 if the
            rule is optimal there, and None for a rule that release 0.1.0 saved.
        cells: The protected groups, if any were named.
        cell_shares: Each arm's share of each of them; see `group_shares`.
        remarks: What to know in reading the rule, such as why it is not proven optimal.
        learnt_on: Traces of the rows that chose it, by which an evaluation on them is refused.
        row_hashes: What a rule of format 1 has in their place: the hashes of a few of those rows.
        glossary: The model's labels, with which the rule is shown. They are not part of the JSON.
    """

    arms: list[Any]
    reached: list[float] = field(default_factory=list)
    spending: float = 0
    gap: float | None = None
    cells: Cells = NO_CELLS
    cell_shares: list[list[float]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    learnt_on: list[Trace] = field(default_factory=list)
    row_hashes: list[int] = field(default_factory=list)
    glossary: Glossary = field(default=PLAIN, compare=False)

    @property
    def shares(self) -> pd.Series:
        """Each arm's share of the training rows."""
        return pd.Series(self.reached, index=self.arms, name="share")

    @property
    def group_shares(self) -> pd.DataFrame:
        """Each arm's share of the training rows of each protected group, with a column an arm."""
        arms = pd.Index(self.arms, tupleize_cols=False)
        return pd.DataFrame(self.cell_shares, index=self.cells.names(), columns=arms)

    def allocate(self, data: Any) -> pd.Series:
        """Each row's arm, on the caller's index. The frame may be of pandas, polars or Arrow."""
        data = as_pandas(data)
        require_columns(data, [])  # refuses what is not a frame
        labels = pd.Series(self.arms, name="allocation")
        allocation = labels.take(self.choose(data)).set_axis(data.index)
        mark(allocation, self.learnt_on)
        return allocation

    @abstractmethod
    def choose(self, data: pd.DataFrame) -> Array:
        """Each row's position in `arms`."""

    @abstractmethod
    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the tree; or, for a rule by best score, the arms' shares."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """The entries that `to_json` writes."""

    def to_json(self) -> str:
        """The rule as text that `Rule.from_json` reads."""
        return as_json(self.state(), indent=1)

    @staticmethod
    def from_json(text: str, model: PredictingModel | None = None) -> Rule:
        """Read a rule. One that goes by a model's predictions needs that `model` again.

        Any rule is shown with the labels of the `model`.
        """
        entries = Entries.parse(text)
        version = entries["version"].whole_number(1, LAST_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(f"The rule has version {version}. Upgrade modified-causal-forest.")
        kind = entries["rule"].choice((TREE_KIND, SCORE_KIND))
        if version == 1:
            entries = _from_format_1(entries, kind)
        study = None if model is None else model.study
        rule = TreeRule.read(entries) if kind == TREE_KIND else ScoreRule.read(entries, study)
        return rule if study is None else replace(rule, glossary=glossary_of(study))

    def _common_state(self, kind: str) -> dict[str, Any]:
        """Return the entries with which the JSON of every rule begins."""
        return {
            "rule": kind,
            "version": FORMAT_VERSION,
            "arms": self.arms,
            "reached": self.reached,
            "spending": self.spending,
            "gap": self.gap,
            "cells": self.cells.state(),
            "cell_shares": self.cell_shares,
            "remarks": self.remarks,
            "learnt_on": [trace.state() for trace in self.learnt_on],
            "row_hashes": self.row_hashes,
        }

    @staticmethod
    def _common_fields(entries: Entries) -> dict[str, Any]:
        """Read what `_common_state` wrote, as keywords for a rule of either kind."""
        arms = entries["arms"].distinct([arm.name() for arm in entries["arms"].each()])
        if len(arms) < 2:
            raise entries["arms"].error("a list of two or more")
        cells = Cells.read(entries["cells"])
        return {
            "arms": arms,
            "reached": [share.share() for share in entries["reached"].each(len(arms))],
            "spending": entries["spending"].amount(),
            "gap": None if entries["gap"].value is None else entries["gap"].number(0, np.inf),
            "cells": cells,
            "cell_shares": [
                [share.share() for share in cell.each(len(arms))]
                for cell in entries["cell_shares"].each(len(cells))
            ],
            "remarks": [remark.text() for remark in entries["remarks"].each()],
            "learnt_on": [Trace.read(trace) for trace in entries["learnt_on"].each()],
            "row_hashes": [key.position(2**64) for key in entries["row_hashes"].each()],
        }

    @property
    def _shown_arms(self) -> list[Any]:
        return list(map(self.glossary.arm, self.arms))

    @abstractmethod
    def _lines(self) -> Iterator[str]:
        """Yield the lines of text that say who gets which arm."""

    def __repr__(self) -> str:
        lines = [*self._lines(), *self._record(), *self.remarks]
        if any("optimal" in remark.lower() for remark in self.remarks):
            lines.append(WHERE_TO_GET_VALUE)
        return "\n".join(lines)

    def _record(self) -> Iterator[str]:
        """Yield what the rule did on its training rows. It has no shares until `solve` is done."""

        def in_words(shares: list[float]) -> str:
            by_arm = zip(self._shown_arms, shares, strict=False)
            return ", ".join(f"{arm} {share:.1%}" for arm, share in by_arm)

        cost = f"; total cost {number(self.spending)}" if self.spending else ""
        yield f"On the training rows: {in_words(self.reached)}{cost}."
        for name, shares in zip(self.cells.names(self.glossary), self.cell_shares, strict=False):
            yield f"    {name}: {in_words(shares)}"
        if self.cell_shares:
            gap = self.cells.largest_gap(np.array(self.cell_shares))
            yield f"The groups' shares differ by up to {100 * gap:.1f} percentage points."

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


@dataclass(frozen=True, repr=False, kw_only=True)
class TreeRule(Rule):
    """A policy tree.

    Attributes:
        features: A reader for each feature that it could have asked about.
        pooled: The positions of the features whose readers leave out rare levels.
    """

    tree: Node
    features: list[Reader]
    pooled: list[int]

    @property
    def features_used(self) -> set[int]:
        """The positions of the features that the tree asks about."""
        return {node.feature for node in self.tree.nodes() if isinstance(node, Fork)}

    @property
    def columns(self) -> set[Hashable]:
        """The columns that the tree reads."""
        names = {self.features[feature].name for feature in self.features_used}
        return names.union(self.cells.columns) if self._has_cell_cuts else names

    @property
    def _has_cell_cuts(self) -> bool:
        return any(isinstance(n, Fork) and n.cell_cuts is not None for n in self.tree.nodes())

    def choose(self, data: pd.DataFrame) -> Array:
        return self._arms(data, tickets_of(data.index), warns=True)

    def arms_in(self, problem: AllocationProblem) -> Array:
        """Return the position in `arms` of each of a problem's rows, without any warning."""
        return self._arms(problem.frame, problem.tickets, warns=False)

    def _arms(self, data: pd.DataFrame, tickets: Array, warns: bool) -> Array:
        answers = self._answers(data, warns)._replace(draws=leaf_draws(tickets))
        return np.full(len(data), self.tree.allocate(answers))

    def leaves(self, data: pd.DataFrame) -> list[Array]:
        """Return the positions of each leaf's rows."""
        return self.tree.leaves(self._answers(data, warns=False), np.arange(len(data)))

    def _answers(self, data: pd.DataFrame, warns: bool) -> Answers:
        """Read what the tree asks about, and no more: a blind one needs no protected column."""
        # Where levels were pooled, one that the rule does not know may well have been seen.
        pooled = sorted(self.features_used.intersection(self.pooled))
        complete = sorted(self.features_used.difference(self.pooled))
        return Answers(
            values=self._values(pooled, data, warns=False) | self._values(complete, data, warns),
            cell=self.cells.of(data, warns) if self._has_cell_cuts else None,
        )

    def _values(self, features: list[int], data: pd.DataFrame, warns: bool) -> dict[int, Array]:
        columns = read_values([self.features[feature] for feature in features], data, warns)
        return dict(zip(features, columns, strict=True))

    def plot(self, ax: Axes | None = None) -> Axes:
        return plot_tree(self._outline(self.tree), ax)

    def state(self) -> dict[str, Any]:
        return self._common_state(TREE_KIND) | {
            "tree": self.tree.state(),
            "features": [_reader_state(reader) for reader in self.features],
            "pooled": self.pooled,
        }

    @classmethod
    def read(cls, entries: Entries) -> TreeRule:
        """Read what `state` wrote."""
        common = cls._common_fields(entries)
        features = [_read_reader(feature) for feature in entries["features"].each()]
        return cls(
            **common,
            tree=read_node(entries["tree"], len(common["arms"]), features, len(common["cells"])),
            features=features,
            pooled=[feature.position(len(features)) for feature in entries["pooled"].each()],
        )

    def _outline(self, node: Node, condition: str = "everyone") -> Outline:
        """Put into words the subtree that takes the rows which meet a condition."""
        if isinstance(node, Leaf):
            verdict = node.verdict(self._shown_arms)
            return Outline(condition=condition, branches=[], arm=node.arm, verdict=verdict)
        pools_levels = node.feature in self.pooled
        reader = self.features[node.feature]
        if_left, if_right = node.conditions(reader, pools_levels, self.cells, self.glossary)
        branches = [self._outline(node.left, if_left), self._outline(node.right, if_right)]
        return Outline(condition=condition, branches=branches)

    def _lines(self) -> Iterator[str]:
        root = self._outline(self.tree)
        if root.branches:
            yield from _branch_lines(root, indent="")
        else:
            yield f"{root.condition}: {root.verdict}"


def leaf_draws(tickets: Array) -> Array:
    """Return the number that each row draws in a leaf's lottery."""
    return lottery(tickets, 1)[:, 0]


class Prices(NamedTuple):
    """The shadow prices of a place in each arm, and of a unit of money.

    `cells` holds what each cell pays further for a place in each arm, or gets if it is negative.
    It is empty unless a limit on the gap between groups binds.
    """

    places: list[float]
    money: float
    cells: list[list[float]]

    @classmethod
    def of(cls, places: Array, money: float) -> Prices:
        """Return the prices of a tariff, whose `places` are (cells + 1, arms)."""
        further = places[:NO_CELL] - places[NO_CELL]
        cells = further.tolist() if further.any() else []
        return cls(places=places[NO_CELL].tolist(), money=money, cells=cells)

    def charged(self, merit: Array, costs: Array, cell: Array | None) -> Array:
        """Return each arm's merit (rows, arms), less the price of its place and of its cost."""
        places = np.array(self.places)
        if self.cells:
            places = np.vstack([places + self.cells, places])[cell]
        return merit - places - self.money * costs

    def state(self) -> dict[str, Any]:
        return {"places": self.places, "money": self.money, "cells": self.cells}

    @classmethod
    def read(cls, entries: Entries, arms: int, cells: int) -> Prices:
        """Read what `state` wrote."""
        by_cell = entries["cells"].each(cells if entries["cells"].value else 0)
        return cls(
            places=[price.amount() for price in entries["places"].each(arms)],
            money=entries["money"].amount(),
            cells=[
                [price.number(-LARGEST_AMOUNT, LARGEST_AMOUNT) for price in cell.each(arms)]
                for cell in by_cell
            ],
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class ScoreRule(Rule):
    """Gives each row the arm with the best score or predicted effect, after charging prices.

    Attributes:
        alpha: The one-sided level at which an arm must beat the control, if any.
        scale: The typical gain: the mean difference between a row's best and worst arm.
        prices: Those at which new rows keep to the limits.
        training_prices: Those for the model's training rows. Their predictions are out of bag, and
            so come from smaller models, and are spread more widely.
        lottery: Whether a draw by index label parts rows that tie, as a limit may require.
        outcome: The model's outcome that is predicted, or None if the rule reads score columns.
        study: That model. It is not part of the JSON.
    """

    objective: Objective
    alpha: float | None
    scale: float
    prices: Prices
    training_prices: Prices
    lottery: bool = False
    outcome: Hashable = None
    study: Study | None = field(default=None, compare=False)

    def choose(self, data: pd.DataFrame) -> Array:
        if self.outcome is None:
            predicted = given_scores(data, self.arms, self.objective)
        else:
            with_se = self.alpha is not None or self.objective.risk > 0
            predicted = predict_effects(self.study, data, self.arms, self.outcome, with_se)
        return self._arms(data, tickets_of(data.index), predicted, warns=True)

    def arms_in(self, problem: AllocationProblem, predicted: ArmPredictions) -> Array:
        """Return the position in `arms` of each of a problem's rows, without any warning."""
        return self._arms(problem.frame, problem.tickets, predicted, warns=False)

    def _arms(
        self, data: pd.DataFrame, tickets: Array, predicted: ArmPredictions, warns: bool
    ) -> Array:
        """Return each row's arm of the highest merit, after the prices of its place and cost."""
        merit = self.merit(data, tickets, predicted)
        costs = self.objective.row_costs(data)
        by_cell = self.prices.cells or self.training_prices.cells
        cell = self.cells.of(data, warns) if by_cell else None
        charged = np.where(
            predicted.is_training[:, None],
            self.training_prices.charged(merit, costs, cell),
            self.prices.charged(merit, costs, cell),
        )
        return charged.argmax(axis=1)

    def merit(self, data: pd.DataFrame, tickets: Array, predicted: ArmPredictions) -> Array:
        """Return each arm's gain over the control, (rows, arms); very low if not significant."""
        reward = self.objective.reward(predicted.estimate, self.objective.row_costs(data))
        cautious = self.objective.less_risk(reward, predicted.se)
        gain = cautious - cautious[:, :1]
        if self.alpha is not None and predicted.se is not None:
            is_significant = reward - reward[:, :1] >= ndtri(1 - self.alpha) * predicted.se
            gain = np.where(is_significant, gain, INSIGNIFICANT_MERIT * self.scale)
        if self.lottery:
            # The draws are negative, so that none makes an arm without gain beat the control.
            draws = lottery(tickets, len(self.arms) - 1) - 1
            gain[:, 1:] += LOTTERY_SIZE * self.scale * draws
        return gain

    def plot(self, ax: Axes | None = None) -> Axes:
        return plot_shares(pd.Series(self.reached, index=self._shown_arms), ax)

    def state(self) -> dict[str, Any]:
        return self._common_state(SCORE_KIND) | {
            "objective": self.objective.state(),
            "alpha": self.alpha,
            "scale": self.scale,
            "prices": self.prices.state(),
            "training_prices": self.training_prices.state(),
            "lottery": self.lottery,
            "outcome": self.outcome,
        }

    @classmethod
    def read(cls, entries: Entries, study: Study | None) -> ScoreRule:
        """Read what `state` wrote, and join it to the model that predicts for it."""
        common = cls._common_fields(entries)
        arms = len(common["arms"])
        alpha = None if entries["alpha"].value is None else entries["alpha"].share()
        if alpha in (0, 1):
            raise entries["alpha"].error("between 0 and 1")
        outcome = None if entries["outcome"].value is None else entries["outcome"].name()

        # The model need not be the one that the rule was solved with, and its rows now choose too.
        if study is not None and outcome is not None:
            traces = traces_of_model(study, outcome)
            common["learnt_on"] += [trace for trace in traces if trace not in common["learnt_on"]]
        return cls(
            **common,
            objective=Objective.read(entries["objective"], arms),
            alpha=alpha,
            scale=entries["scale"].amount(),
            prices=Prices.read(entries["prices"], arms, len(common["cells"])),
            training_prices=Prices.read(entries["training_prices"], arms, len(common["cells"])),
            lottery=entries["lottery"].flag(),
            outcome=outcome,
            study=study,
        )

    def _lines(self) -> Iterator[str]:
        best = "highest" if self.objective.maximize else "lowest"
        arms = self._shown_arms
        criterion = "score"
        if self.outcome is not None:
            criterion = f"predicted {self.glossary.measure(self.outcome).removeprefix('the ')}"
        if self.objective.deduct_costs and any(self.objective.costs):
            criterion += ", costs included"
        if self.objective.risk:
            criterion += f", taken as worse by {self.objective.risk:g} times its standard error"
        yield f"Each row gets the arm with the {best} {criterion}."

        if self.alpha is not None:
            yield f"An arm must beat {arms[0]} at the one-sided {self.alpha:.0%} level."

        charges = [
            f"{number(price)} for a place in {arm}"
            for arm, price in zip(arms, self.prices.places, strict=True)
            if price
        ]
        if self.prices.money:
            charges.append(f"{number(self.prices.money)} for each unit spent")
        if charges:
            yield f"To keep to the limits, it is charged {', and '.join(charges)}."
        if self.prices.cells:
            yield f"To keep to the gap, each group is charged further, against {arms[0]}:"
        for name, prices in zip(self.cells.names(self.glossary), self.prices.cells, strict=False):
            by_arm = zip(arms[1:], prices[1:], strict=True)
            further = [f"{number(price - prices[0])} for {arm}" for arm, price in by_arm]
            yield f"    {name}: {', '.join(further)}"


def _branch_lines(outline: Outline, indent: str) -> Iterator[str]:
    """Yield a line for every branch below this point, each level indented further."""
    for branch in outline.branches:
        yield f"{indent}if {branch.condition}: {branch.verdict}".rstrip()
        yield from _branch_lines(branch, indent + "    ")


def _reader_state(reader: Reader) -> dict[str, Any]:
    return {
        "name": reader.name,
        "ordered": reader.ordered,
        "levels": reader.levels,
        "time_kind": reader.time_kind,
    }


def _read_reader(entries: Entries) -> Reader:
    """Read what `_reader_state` wrote. Only an ordered feature may lack levels."""
    ordered = entries["ordered"].flag()
    given = entries["levels"]
    levels = None
    if given.value is not None or not ordered:
        levels = given.distinct([level.label() for level in given.each()])
    return Reader(
        name=entries["name"].name(),
        ordered=ordered,
        levels=levels,
        time_kind=entries["time_kind"].choice(TIME_KINDS),
    )


def _from_format_1(entries: Entries, kind: str) -> Entries:
    """Restate format 1, which pools no levels and has the same prices for all rows."""
    changed = {
        "learnt_on": [],
        "row_hashes": entries["learnt_on"].value,
        "gap": None,
        "cells": NO_CELLS.state(),
        "cell_shares": [],
    }
    if kind == TREE_KIND:
        changed["pooled"] = []
    else:
        places = entries["place_prices"].value
        prices = {"places": places, "money": entries["cost_price"].value, "cells": []}
        objective = {key: entries["objective"][key].value for key in FORMAT_1_OBJECTIVE}
        objective |= {"risk": 0, "se_columns": []}
        changed |= {"prices": prices, "training_prices": prices, "objective": objective}
    return Entries(entries.value | changed, entries.path)
