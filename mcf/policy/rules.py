"""Rules that allocate rows to arms: a tree, or each row's best score at given prices."""

from __future__ import annotations

import html
import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mcf.data import Array
from mcf.data.columns import number_columns, require_columns
from mcf.data.features import Reader, read_values
from mcf.data.identity import lottery
from mcf.effects import Population
from mcf.estimator import Study, standard_errors
from mcf.plots import Axes
from mcf.plots.policies import Outline, plot_shares, plot_tree
from mcf.policy import nodes
from mcf.policy.task import Objective
from mcf.tables import number

if TYPE_CHECKING:
    from mcf.model import ModifiedCausalForest

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False, kw_only=True)
class Rule(ABC):
    """An allocation rule, as `OptimalPolicy.solve` returns it.

    Attributes:
        arms: The arms' labels, the control first.
        reached: Each arm's share of the training rows, in that order; see also `shares`.
        spending: The total cost on the training rows.
        remarks: What to know in reading the rule, such as why it is not proven optimal.
    """

    arms: list[Any]
    reached: list[float] = field(default_factory=list)
    spending: float = 0
    remarks: list[str] = field(default_factory=list)
    learnt_on: list[int] = field(default_factory=list)  # to refuse an evaluation on the same rows

    @property
    def shares(self) -> pd.Series:
        """Each arm's share of the training rows."""
        return pd.Series(self.reached, self.arms, name="share")

    def allocate(self, data: pd.DataFrame) -> pd.Series:
        """Each row's arm, on the caller's index."""
        require_columns(data, [])
        return pd.Series(self.arms, name="allocation").take(self.choose(data)).set_axis(data.index)

    @abstractmethod
    def choose(self, data: pd.DataFrame) -> Array:
        """Each row's position in `arms`."""

    @abstractmethod
    def _lines(self) -> Iterator[str]: ...

    @abstractmethod
    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the tree; or, for a rule by best score, the arms' shares."""

    def to_json(self) -> str:
        """The rule as text that `Rule.from_json` reads."""
        content = {"rule": type(self).__name__, "version": FORMAT_VERSION}
        content |= {part.name: getattr(self, part.name) for part in fields(self) if part.compare}
        return json.dumps(content, default=asdict, indent=1)

    @staticmethod
    def from_json(text: str, model: ModifiedCausalForest | None = None) -> Rule:
        """Read a rule. One that goes by a model's predictions needs that `model` again."""
        try:
            content = json.loads(text)
            if (version := content.pop("version")) > FORMAT_VERSION:
                raise ValueError(f"The rule has version {version}. Upgrade modified-causal-forest.")
            if content.pop("rule") == TreeRule.__name__:
                features = [Reader(**reader) for reader in content.pop("features")]
                tree = nodes.from_dict(content.pop("tree"))
                return TreeRule(tree=tree, features=features, **content)
            objective = Objective(**content.pop("objective"))
            return ScoreRule(objective=objective, study=model.study if model else None, **content)
        except (json.JSONDecodeError, AttributeError, KeyError, TypeError) as error:
            raise ValueError("This is not the JSON that rule.to_json() writes.") from error

    def __repr__(self) -> str:
        shares = ", ".join(map("{} {:.1%}".format, self.arms, self.reached))
        spending = f"; total cost {number(self.spending)}" * bool(self.spending)
        record = f"On the training rows: {shares}{spending}."
        return "\n".join([*self._lines(), record, *self.remarks])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


@dataclass(frozen=True, repr=False, kw_only=True)
class TreeRule(Rule):
    tree: nodes.Node
    features: list[Reader]

    def choose(self, data: pd.DataFrame, warns: bool = True) -> Array:
        used = sorted(nodes.features_of(self.tree))
        values = read_values([self.features[f] for f in used], data, warns)
        return np.full(len(data), nodes.allocate(self.tree, dict(zip(used, values, strict=True))))

    def _outline(self, node: nodes.Node, condition: str = "everyone") -> Outline:
        if isinstance(node, nodes.Leaf):
            return Outline(condition, [], node.arm, f"{self.arms[node.arm]} ({node.share:.1%})")
        conditions = node.conditions(self.features[node.feature])
        return Outline(condition, [*map(self._outline, (node.left, node.right), conditions)])

    def _lines(self) -> Iterator[str]:
        def lines(outline: Outline, indent: str) -> Iterator[str]:
            yield f"{indent}if {outline.condition}: {outline.verdict}".rstrip()
            for branch in outline.branches:
                yield from lines(branch, indent + "    ")

        root = self._outline(self.tree)
        if not root.branches:
            yield f"everyone: {root.verdict}"
        for branch in root.branches:
            yield from lines(branch, "")

    def plot(self, ax: Axes | None = None) -> Axes:
        return plot_tree(self._outline(self.tree), ax)


@dataclass(frozen=True, repr=False)
class ScoreRule(Rule):
    objective: Objective
    alpha: float | None
    scale: float  # of the gains between arms
    place_prices: list[float]
    cost_price: float = 0
    lottery: bool = False  # a limit may have to part rows that tie; a draw by index label then does
    outcome: Hashable = None  # the model's outcome that is predicted; None for score columns
    study: Study | None = field(default=None, compare=False)

    def choose(self, data: pd.DataFrame) -> Array:
        inputs = predictions(data, self.arms, self.study, self.outcome, bool(self.alpha))
        return self.best(data, *inputs)

    def best(self, data: pd.DataFrame, predicted: Array, se: Array | None) -> Array:
        net = self.merit(data, predicted, se) - self.place_prices
        return (net - self.cost_price * self.objective.row_costs(data)).argmax(axis=1)

    def merit(self, data: pd.DataFrame, predicted: Array, se: Array | None) -> Array:
        """Each arm's gain over the control; far below zero where that is not significant."""
        reward = self.objective.reward(predicted, self.objective.row_costs(data))
        gain = reward - reward[:, :1]
        if self.alpha is not None and se is not None:
            gain = np.where(gain >= ndtri(1 - self.alpha) * se, gain, -1000 * self.scale)
        if self.lottery:
            gain[:, 1:] += 1e-6 * self.scale * (lottery(data.index, len(self.arms) - 1) - 1)
        return gain

    def _lines(self) -> Iterator[str]:
        best = "highest" if self.objective.maximize else "lowest"
        what = "score" if self.outcome is None else f"predicted {self.outcome}"
        costs = ", costs included" * (self.objective.deduct_costs and any(self.objective.costs))
        yield f"Each row gets the arm with the {best} {what}{costs}."
        if self.alpha is not None:
            yield f"An arm must beat {self.arms[0]} at the one-sided {self.alpha:.0%} level."
        goods = [*(f"a place in {arm}" for arm in self.arms), "each unit spent"]
        prices = zip(goods, [*self.place_prices, self.cost_price], strict=True)
        if charges := [f"{number(price)} for {good}" for good, price in prices if price]:
            yield f"To keep to the limits, it is charged {', and '.join(charges)}."

    def plot(self, ax: Axes | None = None) -> Axes:
        return plot_shares(self.shares, ax)


def predictions(
    data: pd.DataFrame, arms: list[Any], study: Study | None, outcome: Hashable, with_se: bool
) -> tuple[Array, Array | None]:
    """(rows, arms): a model's effects, or the frame's score columns; and their standard errors."""
    if outcome is None:
        return number_columns(data, arms, "score"), None
    if study is None or study.schema.arms.labels != arms:
        raise ValueError("This rule needs its model's predictions: Rule.from_json(text, model).")
    rows, j = Population(study, data), study.outcome(outcome)
    return rows.effects(j).estimate, standard_errors(rows.covariance(j)) if with_se else None
