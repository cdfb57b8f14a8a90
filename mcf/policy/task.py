"""An allocation problem as arrays."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.arms import Arms
from mcf.data.columns import number_columns
from mcf.data.identity import row_keys
from mcf.effects import Population
from mcf.policy.limits import Limits


@dataclass(frozen=True)
class Objective:
    """What makes one arm better than another for a row."""

    costs: list[Any]  # by arm: a number, or the name of a column
    deduct_costs: bool
    maximize: bool

    @property
    def sign(self) -> int:
        return 1 if self.maximize else -1

    def row_costs(self, frame: pd.DataFrame) -> Array:
        costs = np.empty((len(frame), len(self.costs)))
        for k, cost in enumerate(self.costs):
            fixed = isinstance(cost, Real)
            costs[:, [k]] = cost if fixed else number_columns(frame, [cost], "cost")
        return costs

    def reward(self, outcomes: Array, costs: Array) -> Array:
        return self.sign * outcomes - costs * self.deduct_costs


@dataclass(frozen=True)
class Task:
    frame: pd.DataFrame
    source: Array  # each row's position in the caller's frame
    arms: Arms
    objective: Objective
    costs: Array  # (rows, arms)
    weight: Array
    max_shares: list[float]
    budget: float  # per unit of weight
    scores: Array  # (rows, arms)
    cluster: Array
    evidence: Array  # whether a row has scores and support in every arm; others only use up limits
    observed: Array | None = None  # the arm that each row received
    observed_outcome: Array | None = None
    population: Population | None = None
    outcome: int = 0

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def outcome_name(self) -> Hashable:
        return self.population.study.config.var_y_name[self.outcome] if self.population else "score"

    @property
    def reward(self) -> Array:
        """(rows, arms): what each arm adds to the weighted total, beside the control."""
        reward = self.objective.reward(self.scores, self.costs)
        return (reward - reward[:, :1]) * (self.weight * self.evidence)[:, None]

    @property
    def limits(self) -> Limits:
        return Limits.of(self.weight, self.costs, np.array(self.max_shares), self.budget)

    def take(self, rows: Array) -> Self:
        taken: dict = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, frame=self.frame.iloc[rows], population=None, **taken)

    @property
    def keys(self) -> Array:
        """A hash of each row, by which a rule knows those that it was learnt on."""
        if self.population is not None:
            return row_keys(self.frame, self.population.study.known_rows.readers)
        scores = pd.DataFrame(self.scores.astype(np.float32), self.frame.index)
        return pd.util.hash_pandas_object(scores).to_numpy()
