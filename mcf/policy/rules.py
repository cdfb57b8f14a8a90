"""Rules that allocate rows to arms: a tree, or each row's best score at given prices.

A rule's JSON holds what the `state` methods here, in `nodes` and in `Objective` spell out. Its
words are fixed by the format, whatever the classes and their fields are called.
"""

from __future__ import annotations

import html
import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mcf.data import Array
from mcf.data.columns import number_columns, require_columns
from mcf.data.features import Reader, read_values
from mcf.data.identity import lottery
from mcf.estimator import Study
from mcf.plots import Axes
from mcf.plots.policies import Outline, plot_shares, plot_tree
from mcf.policy.nodes import Leaf, Node, node_from_state
from mcf.policy.predictions import ArmPredictions, PredictingModel, predict_effects
from mcf.policy.problem import Objective
from mcf.tables import number

FORMAT_VERSION = 1
TREE_KIND = "TreeRule"  # the JSON's names for the two kinds of rule
SCORE_KIND = "ScoreRule"
NOT_A_RULE = "This is not the JSON that rule.to_json() writes."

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
        remarks: What to know in reading the rule, such as why it is not proven optimal.
        learnt_on: Hashes of a few training rows, by which an evaluation on them is refused.
    """

    arms: list[Any]
    reached: list[float] = field(default_factory=list)
    spending: float = 0
    remarks: list[str] = field(default_factory=list)
    learnt_on: list[int] = field(default_factory=list)

    @property
    def shares(self) -> pd.Series:
        """Each arm's share of the training rows."""
        return pd.Series(self.reached, index=self.arms, name="share")

    def allocate(self, data: pd.DataFrame) -> pd.Series:
        """Each row's arm, on the caller's index."""
        require_columns(data, [])  # refuses what is not a frame
        labels = pd.Series(self.arms, name="allocation")
        return labels.take(self.choose(data)).set_axis(data.index)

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
        return json.dumps(self.state(), indent=1)

    @staticmethod
    def from_json(text: str, model: PredictingModel | None = None) -> Rule:
        """Read a rule. One that goes by a model's predictions needs that `model` again."""
        try:
            state = json.loads(text)
            version = state["version"]
            if version > FORMAT_VERSION:
                raise ValueError(f"The rule has version {version}. Upgrade modified-causal-forest.")
            if state["rule"] == TREE_KIND:
                return TreeRule.from_state(state)
            if state["rule"] == SCORE_KIND:
                return ScoreRule.from_state(state, study=None if model is None else model.study)
        except (json.JSONDecodeError, AttributeError, KeyError, TypeError) as error:
            raise ValueError(NOT_A_RULE) from error
        raise ValueError(NOT_A_RULE)

    def _common_state(self, kind: str) -> dict[str, Any]:
        """Return the entries with which the JSON of every rule begins."""
        return {
            "rule": kind,
            "version": FORMAT_VERSION,
            "arms": self.arms,
            "reached": self.reached,
            "spending": self.spending,
            "remarks": self.remarks,
            "learnt_on": self.learnt_on,
        }

    @staticmethod
    def _common_fields(state: dict[str, Any]) -> dict[str, Any]:
        """Read what `_common_state` wrote, as keywords for a rule of either kind."""
        return {
            "arms": state["arms"],
            "reached": state["reached"],
            "spending": state["spending"],
            "remarks": state["remarks"],
            "learnt_on": state["learnt_on"],
        }

    @abstractmethod
    def _lines(self) -> Iterator[str]:
        """Yield the lines of text that say who gets which arm."""

    def __repr__(self) -> str:
        # A rule has no shares until `solve` has recorded them.
        shares = zip(self.arms, self.reached, strict=False)
        record = ", ".join(f"{arm} {share:.1%}" for arm, share in shares)
        if self.spending:
            record += f"; total cost {number(self.spending)}"
        return "\n".join([*self._lines(), f"On the training rows: {record}.", *self.remarks])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


@dataclass(frozen=True, repr=False, kw_only=True)
class TreeRule(Rule):
    """A policy tree, with a reader for each feature that it could have asked about."""

    tree: Node
    features: list[Reader]

    def choose(self, data: pd.DataFrame, warns: bool = True) -> Array:
        """Return each row's position in `arms`. If `warns`, unseen levels raise a warning."""
        used = sorted(self.tree.features_used())
        columns = read_values([self.features[feature] for feature in used], data, warns)
        values = dict(zip(used, columns, strict=True))
        return np.full(len(data), self.tree.allocate(values))

    def plot(self, ax: Axes | None = None) -> Axes:
        return plot_tree(self._outline(self.tree), ax)

    def state(self) -> dict[str, Any]:
        return self._common_state(TREE_KIND) | {
            "tree": self.tree.state(),
            "features": [_reader_state(reader) for reader in self.features],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> TreeRule:
        """Read what `state` wrote."""
        return cls(
            **cls._common_fields(state),
            tree=node_from_state(state["tree"]),
            features=[_reader_from_state(feature) for feature in state["features"]],
        )

    def _outline(self, node: Node, condition: str = "everyone") -> Outline:
        """Put into words the subtree that takes the rows which meet a condition."""
        if isinstance(node, Leaf):
            verdict = f"{self.arms[node.arm]} ({node.share:.1%})"
            return Outline(condition=condition, branches=[], arm=node.arm, verdict=verdict)
        if_left, if_right = node.conditions(self.features[node.feature])
        branches = [self._outline(node.left, if_left), self._outline(node.right, if_right)]
        return Outline(condition=condition, branches=branches)

    def _lines(self) -> Iterator[str]:
        root = self._outline(self.tree)
        if root.branches:
            yield from _branch_lines(root, indent="")
        else:
            yield f"{root.condition}: {root.verdict}"


@dataclass(frozen=True, repr=False, kw_only=True)
class ScoreRule(Rule):
    """Gives each row the arm with the best score or predicted effect, after charging prices.

    Attributes:
        alpha: The one-sided level at which an arm must beat the control, if any.
        scale: The typical gain: the mean difference between a row's best and worst arm.
        place_prices: The shadow price of a place in each arm.
        cost_price: The shadow price of a unit of money.
        lottery: Whether a draw by index label parts rows that tie, as a limit may require.
        outcome: The model's outcome that is predicted, or None if the rule reads score columns.
        study: That model. It is not part of the JSON.
    """

    objective: Objective
    alpha: float | None
    scale: float
    place_prices: list[float]
    cost_price: float = 0
    lottery: bool = False
    outcome: Hashable = None
    study: Study | None = field(default=None, compare=False)

    def choose(self, data: pd.DataFrame) -> Array:
        if self.outcome is None:
            predicted = ArmPredictions(estimate=number_columns(data, self.arms, "score"))
        else:
            with_se = self.alpha is not None
            predicted = predict_effects(self.study, data, self.arms, self.outcome, with_se)
        return self.best_arms(data, predicted)

    def best_arms(self, data: pd.DataFrame, predicted: ArmPredictions) -> Array:
        """Return each row's arm of the highest merit, after the prices of its place and cost."""
        merit = self.merit(data, predicted)
        cost_charge = self.cost_price * self.objective.row_costs(data)
        return (merit - self.place_prices - cost_charge).argmax(axis=1)

    def merit(self, data: pd.DataFrame, predicted: ArmPredictions) -> Array:
        """Return each arm's gain over the control, (rows, arms); very low if not significant."""
        reward = self.objective.reward(predicted.estimate, self.objective.row_costs(data))
        gain = reward - reward[:, :1]
        if self.alpha is not None and predicted.se is not None:
            is_significant = gain >= ndtri(1 - self.alpha) * predicted.se
            gain = np.where(is_significant, gain, INSIGNIFICANT_MERIT * self.scale)
        if self.lottery:
            # The draws are negative, so that none makes an arm without gain beat the control.
            draws = lottery(data.index, len(self.arms) - 1) - 1
            gain[:, 1:] += LOTTERY_SIZE * self.scale * draws
        return gain

    def plot(self, ax: Axes | None = None) -> Axes:
        return plot_shares(self.shares, ax)

    def state(self) -> dict[str, Any]:
        return self._common_state(SCORE_KIND) | {
            "objective": self.objective.state(),
            "alpha": self.alpha,
            "scale": self.scale,
            "place_prices": self.place_prices,
            "cost_price": self.cost_price,
            "lottery": self.lottery,
            "outcome": self.outcome,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], study: Study | None) -> ScoreRule:
        """Read what `state` wrote, and join it to the model that predicts for it."""
        return cls(
            **cls._common_fields(state),
            objective=Objective.from_state(state["objective"]),
            alpha=state["alpha"],
            scale=state["scale"],
            place_prices=state["place_prices"],
            cost_price=state["cost_price"],
            lottery=state["lottery"],
            outcome=state["outcome"],
            study=study,
        )

    def _lines(self) -> Iterator[str]:
        best = "highest" if self.objective.maximize else "lowest"
        criterion = "score" if self.outcome is None else f"predicted {self.outcome}"
        if self.objective.deduct_costs and any(self.objective.costs):
            criterion += ", costs included"
        yield f"Each row gets the arm with the {best} {criterion}."

        if self.alpha is not None:
            yield f"An arm must beat {self.arms[0]} at the one-sided {self.alpha:.0%} level."

        charges = [
            f"{number(price)} for a place in {arm}"
            for arm, price in zip(self.arms, self.place_prices, strict=True)
            if price
        ]
        if self.cost_price:
            charges.append(f"{number(self.cost_price)} for each unit spent")
        if charges:
            yield f"To keep to the limits, it is charged {', and '.join(charges)}."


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


def _reader_from_state(state: dict[str, Any]) -> Reader:
    return Reader(
        name=state["name"],
        ordered=state["ordered"],
        levels=state["levels"],
        time_kind=state["time_kind"],
    )
