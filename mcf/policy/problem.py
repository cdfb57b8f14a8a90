"""An allocation problem as arrays."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data import Array, renumber
from mcf.data.arms import Arms
from mcf.data.clusters import deal
from mcf.data.columns import number_columns
from mcf.effects import Population
from mcf.effects.labels import glossary_of
from mcf.glossary import PLAIN, Glossary
from mcf.policy.cells import Cells
from mcf.policy.entries import Entries
from mcf.policy.limits import Limits, budget_limit, gap_limits, share_limit
from mcf.policy.memory import Evidence, evidence_of


@dataclass(frozen=True, kw_only=True)
class Objective:
    """What makes one arm better than another for a row."""

    costs: list[Any]  # by arm: a number, or the name of a column
    deduct_costs: bool
    maximize: bool
    risk: float = 0.0  # the standard errors by which each score counts as worse
    se_columns: list[Hashable] = field(default_factory=list)  # by arm, in a frame of scores

    @property
    def sign(self) -> int:
        """The factor that turns an outcome into something to maximise."""
        return 1 if self.maximize else -1

    def row_costs(self, frame: pd.DataFrame) -> Array:
        """Return what each arm costs for each row, (rows, arms)."""
        costs = np.empty((len(frame), len(self.costs)))
        for arm, cost in enumerate(self.costs):
            if isinstance(cost, Real):
                costs[:, arm] = cost
            else:
                costs[:, arm] = number_columns(frame, [cost], "cost")[:, 0]
        return costs

    def reward(self, outcomes: Array, costs: Array) -> Array:
        """Return what is maximised: the signed outcomes, less the costs if these are deducted."""
        signed = self.sign * outcomes
        return signed - costs if self.deduct_costs else signed

    def row_se(self, frame: pd.DataFrame) -> Array | None:
        """Return the standard errors of a frame's scores, (rows, arms), if they count."""
        if not self.se_columns:
            return None
        se = number_columns(frame, self.se_columns, "standard error")
        if (se < 0).any():
            raise ValueError("The standard errors in var_polscore_se_name must be 0 or more.")
        return se

    def less_risk(self, reward: Array, se: Array | None) -> Array:
        """Return the reward, less the charge for what is uncertain in it."""
        return reward - self.risk * se if self.risk and se is not None else reward

    def state(self) -> dict[str, Any]:
        """Return the objective's entries in a rule's JSON."""
        return {
            "costs": self.costs,
            "deduct_costs": self.deduct_costs,
            "maximize": self.maximize,
            "risk": self.risk,
            "se_columns": self.se_columns,
        }

    @classmethod
    def read(cls, entries: Entries, arms: int) -> Self:
        """Read what `state` wrote."""
        costs = [
            cost.amount() if isinstance(cost.value, Real) else cost.name()
            for cost in entries["costs"].each(arms)
        ]
        se_columns = entries["se_columns"].each(arms if entries["se_columns"].value else 0)
        return cls(
            costs=costs,
            deduct_costs=entries["deduct_costs"].flag(),
            maximize=entries["maximize"].flag(),
            risk=entries["risk"].amount(),
            se_columns=[name.name() for name in se_columns],
        )


@dataclass(frozen=True, kw_only=True)
class Offer:
    """The arms on offer, what they are judged by, and how much of them may be given out."""

    arms: Arms
    objective: Objective
    max_shares: list[float]  # by arm
    budget: float  # for a row of weight 1; infinite if there is none
    cells: Cells
    max_gap: float  # between cells' shares in an arm; 1 if there is no limit
    max_treated: float = 1.0  # the share of all arms but the control


@dataclass(frozen=True, kw_only=True)
class AllocationProblem:
    """Rows that each need an arm, with the evidence on what every arm would do for them.

    Attributes:
        frame: The rows that have weight, sorted by cluster if they come from a frame of scores,
            and in the order of the model's scores otherwise. All arrays are in this order.
        position: Where each row is in the caller's frame.
        tickets: Each row's key in a lottery, as in the caller's frame, whose order they depend on.
        weight: The rows' weights, with mean 1 in a problem as it was read.
        cluster: Each row's cluster, numbered from 0.
        cell: Each row's cell among the protected groups.
        costs: What each arm costs, (rows, arms).
        scores: An estimate of the outcome in each arm, (rows, arms).
        steadied: Less noisy scores to choose by, if the design has some.
        se: The standard errors of the rows' effects or scores, if the objective counts risk.
        has_evidence: Whether a row has scores and common support in every arm. The other rows
            use up places and money, but their scores count for nothing.
        observed_arm: The arm that each row received, if that is known.
        observed_outcome: The outcome in that arm.
        population: The model's rows, if the problem was read from its results. They are its
            training rows, or rows that were held out.
    """

    offer: Offer
    frame: pd.DataFrame
    position: Array
    tickets: Array
    weight: Array
    cluster: Array
    cell: Array
    costs: Array
    scores: Array
    steadied: Array | None = None
    se: Array | None = None
    has_evidence: Array
    observed_arm: Array | None
    observed_outcome: Array | None
    outcome_name: Hashable
    population: Population | None

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def evidence_weight(self) -> Array:
        """The weight of each row's scores, which is 0 for a row without evidence."""
        return np.where(self.has_evidence, self.weight, 0.0)

    @property
    def glossary(self) -> Glossary:
        """The labels and units of the model whose results pose the problem, if any."""
        return PLAIN if self.population is None else glossary_of(self.population.study)

    @cached_property
    def evidence(self) -> Evidence:
        """The rows whose scores count, in the caller's order, as a rule remembers them."""
        rows = np.flatnonzero(self.has_evidence)
        rows = rows[self.position[rows].argsort()]
        frame = self.frame.iloc[rows]
        if self.population is None:
            return Evidence(frame=frame, responses=pd.DataFrame(self.scores[rows]))
        study = self.population.study
        score_row = self.population.score_row[self.position[rows]]
        return evidence_of(study, study.outcome(self.outcome_name), score_row, frame)

    @cached_property
    def reward(self) -> Array:
        """What each arm adds to the weighted total, compared with the control, (rows, arms)."""
        scores = self.scores if self.steadied is None else self.steadied
        objective = self.offer.objective
        reward = objective.less_risk(objective.reward(scores, self.costs), self.se)
        return (reward - reward[:, :1]) * self.evidence_weight[:, None]

    @cached_property
    def limits(self) -> Limits:
        """The limits on shares, spending and gaps, for these rows."""
        offer = self.offer
        arms = np.arange(len(offer.max_shares))
        each = []
        for arm, share in enumerate(offer.max_shares):
            each += share_limit(arms == arm, share, self.weight)
        each += share_limit(arms > 0, offer.max_treated, self.weight)
        each += budget_limit(offer.budget, self.costs, self.weight)
        each += gap_limits(offer.max_gap, offer.cells, self.cell, self.weight, len(arms))
        return Limits(
            each=each, cells=offer.cells, cell=self.cell, weight=self.weight, costs=self.costs
        )

    def deal(self, folds: int, rng: np.random.Generator) -> Array:
        """Return each row's fold. Folds keep clusters whole, and are even in the observed arms."""
        strata = np.zeros(len(self), int) if self.observed_arm is None else self.observed_arm
        return deal(strata, self.cluster, folds, rng)

    def take(self, rows: Array) -> Self:
        """Return the problem of some rows, whose budget is in proportion to their weight."""
        return replace(
            self,
            frame=self.frame.iloc[rows],
            position=self.position[rows],
            tickets=self.tickets[rows],
            weight=self.weight[rows],
            cluster=renumber(self.cluster[rows]),
            cell=self.cell[rows],
            costs=self.costs[rows],
            scores=self.scores[rows],
            steadied=None if self.steadied is None else self.steadied[rows],
            se=None if self.se is None else self.se[rows],
            has_evidence=self.has_evidence[rows],
            observed_arm=None if self.observed_arm is None else self.observed_arm[rows],
            observed_outcome=None if self.observed_outcome is None else self.observed_outcome[rows],
        )
