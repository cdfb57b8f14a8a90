"""An allocation problem as arrays, from a model's results or from any frame of scores."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from mcf.data.arms import Arms
from mcf.data.columns import cluster_codes, complete_numbers, require_columns
from mcf.data.features import refuse_ids
from mcf.data.grid import Array
from mcf.data.identity import row_keys
from mcf.data.sample import renumber
from mcf.data.schema import read_weights
from mcf.effects import Population
from mcf.effects.groups import exogenous
from mcf.policy.limits import Limits
from mcf.policy.settings import PolicySettings
from mcf.problems import listing

if TYPE_CHECKING:
    from mcf.results import Results


@dataclass(frozen=True)
class Objective:
    """What makes one arm better than another for a row."""

    costs: list[Any]  # by arm: a number, or the name of a column
    deduct_costs: bool
    maximize: bool

    def row_costs(self, frame: pd.DataFrame) -> Array:
        require_columns(frame, [cost for cost in self.costs if not isinstance(cost, Real)])
        return np.column_stack(
            [
                np.full(len(frame), float(cost))
                if isinstance(cost, Real)
                else complete_numbers(frame[cost], "cost")
                for cost in self.costs
            ]
        )

    def reward(self, outcomes: Array, costs: Array) -> Array:
        return (outcomes if self.maximize else -outcomes) - costs * self.deduct_costs


@dataclass(frozen=True)
class Task:
    frame: pd.DataFrame
    arms: Arms
    objective: Objective
    scores: Array  # (rows, arms)
    costs: Array  # (rows, arms)
    weight: Array
    evidence: (
        Array  # whether a row has scores, with support in every arm; others only use up limits
    )
    cluster: Array
    observed: Array | None  # the arm that each row received
    observed_outcome: Array | None
    max_shares: list[float]
    budget: float  # per unit of weight
    population: Population | None = None
    source: Array | None = None  # each row's position in the population
    outcome: int = 0

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def reward(self) -> Array:
        """(rows, arms): what each arm adds to the weighted total, beside the control."""
        reward = self.objective.reward(self.scores, self.costs)
        return (reward - reward[:, :1]) * (self.weight * self.evidence)[:, None]

    @property
    def limits(self) -> Limits:
        return Limits.of(self.weight, self.costs, np.array(self.max_shares), self.budget)

    def take(self, rows: Array) -> Self:
        by_row = {
            name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        taken: dict[str, Any] = {name: values[rows] for name, values in by_row.items()}
        return replace(self, frame=self.frame.iloc[rows], population=None, **taken)

    @property
    def keys(self) -> Array:
        """A hash of each row, by which a rule knows those that it was learnt on."""
        if self.population is not None:
            return row_keys(self.frame, self.population.study.known_rows.readers)
        scores = pd.DataFrame(self.scores.astype(np.float32), self.frame.index)
        return pd.util.hash_pandas_object(scores).to_numpy()


def read_task(data: Results | pd.DataFrame, settings: PolicySettings) -> Task:
    if isinstance(data, pd.DataFrame):
        return _from_frame(data, settings)
    if not isinstance(getattr(data, "population", None), Population):
        raise ValueError(
            f"Pass model.predict(), or a frame of scores, not a {type(data).__name__}."
        )
    return _from_results(data.population, settings)


def _from_results(population: Population, settings: PolicySettings) -> Task:
    study = population.study
    for name in ("var_polscore_name", "var_d_name", "var_w_name", "var_cluster_name"):
        if getattr(settings, name) not in (None, ()):
            raise ValueError(
                f"{name} is for frames of scores. Results bring their own; leave it out."
            )
    study.refuse_instrument("Policy learning")
    population.require_training("Policy learning")
    for feature in settings.ordered:
        exogenous(population, feature)
    scores, outcome = study.scores, study.outcome(settings.var_y_name)
    # Rows that training set aside have no scores, but the rule will spend on them too.
    source = np.flatnonzero(population.weight > 0)
    source = source[population.score_row[source].argsort(kind="stable")]
    row, sample = population.score_row[source], scores.sample
    evidence = (row >= 0) & scores.support[row].all(axis=1)
    if not evidence.any():
        raise ValueError("No row has common support in every arm. Train without the rarest arm.")
    frame, weight = population.frame.iloc[source], population.weight[source]
    cluster = renumber(np.where(row >= 0, sample.cluster[row], -1 - source))
    return replace(
        _task(frame, study.schema.arms, scores.by_arm(outcome)[row], weight, cluster, settings),
        evidence=evidence,
        observed=sample.arm[row],
        observed_outcome=sample.outcome[row, outcome],
        population=population,
        source=source,
        outcome=outcome,
    )


def _from_frame(frame: pd.DataFrame, settings: PolicySettings) -> Task:
    names = list(settings.var_polscore_name)
    if not names:
        raise ValueError(
            "Name the frame's score columns in var_polscore_name, or pass model.predict()."
        )
    others = (settings.var_d_name, settings.var_w_name, settings.var_cluster_name)
    require_columns(
        frame, [*names, *settings.ordered, *(name for name in others if name is not None)]
    )
    weight = read_weights(frame, settings.var_w_name)
    rows, cluster = np.flatnonzero(weight > 0), np.arange(np.count_nonzero(weight))
    if settings.var_cluster_name is not None:
        cluster = cluster_codes(frame[settings.var_cluster_name].iloc[rows])
        rows, cluster = rows[cluster.argsort(kind="stable")], renumber(np.sort(cluster))
    frame, arms = frame.iloc[rows], Arms("var_polscore_name", names, list(range(len(names))))
    scores = np.column_stack([complete_numbers(frame[name], "score") for name in names])
    task = _task(frame, arms, scores, weight[rows], cluster, settings)
    if settings.var_d_name is None:
        return task
    observed = arms.read(frame[settings.var_d_name])
    return replace(task, observed=observed, observed_outcome=scores[np.arange(len(rows)), observed])


def _task(
    frame: pd.DataFrame,
    arms: Arms,
    scores: Array,
    weight: Array,
    cluster: Array,
    settings: PolicySettings,
) -> Task:
    refuse_ids(frame, settings.var_x_name_unord)
    costs = _by_arm("other_costs_of_treat", settings.other_costs_of_treat, arms, 0)
    objective = Objective(costs, settings.other_deduct_costs, settings.maximize)
    row_costs, weight = objective.row_costs(frame), weight / weight.mean()
    if not (np.isfinite(row_costs) & (row_costs >= 0)).all():
        raise ValueError(
            "Costs must be finite and 0 or more; add a constant to all arms if needed."
        )
    shares = _by_arm("other_max_shares", settings.other_max_shares, arms, 1)
    if not all(isinstance(share, float) and 0 <= share <= 1 for share in shares):
        raise ValueError(
            f"Shares in other_max_shares must lie between 0 and 1, not {listing(shares)}."
        )
    if sum(shares) < 1 - 1e-9:
        raise ValueError(
            f"other_max_shares add up to {sum(shares):g}, so the limits cannot be met: every row "
            "needs an arm."
        )
    budget = np.inf if settings.other_budget is None else settings.other_budget / len(frame)
    if budget * (1 + 1e-9) < (least := np.mean(weight * row_costs.min(axis=1))):
        raise ValueError(
            f"other_budget cannot be met: the cheapest allocation costs {least * len(frame):,g}."
        )
    everyone = np.ones(len(frame), bool)
    return Task(
        frame,
        arms,
        objective,
        scores,
        row_costs,
        weight,
        everyone,
        cluster,
        None,
        None,
        shares,
        budget,
    )


def _by_arm(keyword: str, given: Any, arms: Arms, default: float) -> list[Any]:
    """From a dict by label, or a list in the order in which results show the arms."""
    if given is None or isinstance(given, Mapping | pd.Series):
        by_number = {
            arms.number(label): value
            for label, value in dict({} if given is None else given).items()
        }
    elif np.ndim(given) == 1 and len(given) == len(arms.labels):
        by_number = dict(zip(arms.shown, given, strict=True))
    else:
        raise ValueError(
            f"{keyword} takes a dict by arm, or a value for each of "
            f"{listing(arms.labels[k] for k in arms.shown)}."
        )
    values = (by_number.get(k, default) for k in range(len(arms.labels)))
    return [float(value) if isinstance(value, Real) else value for value in values]
