"""Reads an allocation problem from a model's results, or from any frame of scores."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array, renumber
from mcf.data.arms import Arms
from mcf.data.columns import cluster_codes, number_columns, require_columns
from mcf.data.features import refuse_ids
from mcf.data.schema import read_weights
from mcf.effects import Population
from mcf.effects.groups import exogenous
from mcf.policy.settings import PolicySettings
from mcf.policy.task import Objective, Task
from mcf.problems import listing


def read_task(data: Any, settings: PolicySettings) -> Task:
    if isinstance(data, pd.DataFrame):
        return _from_frame(data, settings)
    if not isinstance(getattr(data, "population", None), Population):
        kind = type(data).__name__
        raise ValueError(f"Pass model.predict(), or a frame of scores, not a {kind}.")
    return _from_results(data.population, settings)


def _from_results(population: Population, settings: PolicySettings) -> Task:
    for name in ("var_polscore_name", "var_d_name", "var_w_name", "var_cluster_name"):
        if getattr(settings, name) not in (None, ()):
            raise ValueError(f"{name} is for frames of scores; results bring their own.")
    population.require_training("Policy learning")
    for feature in settings.ordered:
        exogenous(population, feature)
    study, scores = population.study, population.study.scores
    # Rows that training set aside have no scores, but the rule will spend on them too.
    source = np.flatnonzero(population.weight > 0)
    source = source[population.score_row[source].argsort(kind="stable")]
    row, sample = population.score_row[source], scores.sample
    j = study.outcome(settings.var_y_name, "OptimalPolicy's var_y_name")
    evidence = (row >= 0) & scores.support[row].all(axis=1)
    if not evidence.any():
        raise ValueError("No row has common support in every arm. Train without the rarest arm.")
    cluster = renumber(np.where(row >= 0, sample.cluster[row], -1 - source))
    task = _posed(population.frame, source, population.weight, study.schema.arms, settings)
    observed = sample.arm[row], sample.outcome[row, j]
    return task(scores.by_arm(j)[row], cluster, evidence, *observed, population, j)


def _from_frame(frame: pd.DataFrame, settings: PolicySettings) -> Task:
    names = list(settings.var_polscore_name)
    if not names:
        raise ValueError("Name the score columns in var_polscore_name, or pass model.predict().")
    others = (settings.var_d_name, settings.var_w_name, settings.var_cluster_name)
    require_columns(frame, [*names, *settings.ordered, *(x for x in others if x is not None)])
    weight = read_weights(frame, settings.var_w_name)
    source, cluster = np.flatnonzero(weight > 0), np.arange(np.count_nonzero(weight))
    if settings.var_cluster_name is not None:
        cluster = cluster_codes(frame[settings.var_cluster_name].iloc[source])
        source, cluster = source[cluster.argsort(kind="stable")], renumber(np.sort(cluster))
    arms = Arms("var_polscore_name", names, list(range(len(names))))
    scores, every = number_columns(frame.iloc[source], names, "score"), np.ones(len(source), bool)
    task = _posed(frame, source, weight, arms, settings)
    if settings.var_d_name is None:
        return task(scores, cluster, every)
    observed = arms.read(frame[settings.var_d_name].iloc[source])
    return task(scores, cluster, every, observed, scores[np.arange(len(source)), observed])


def _posed(
    frame: pd.DataFrame, source: Array, weight: Array, arms: Arms, settings: PolicySettings
) -> partial[Task]:
    """The task of these rows with its costs and limits checked; it still needs the evidence."""
    frame, weight = frame.iloc[source], weight[source] / weight[source].mean()
    refuse_ids(frame, settings.var_x_name_unord)
    by_arm = _by_arm("other_costs_of_treat", settings.other_costs_of_treat, arms, 0)
    objective = Objective(by_arm, settings.other_deduct_costs, settings.maximize)
    costs = objective.row_costs(frame)
    if not (np.isfinite(costs) & (costs >= 0)).all():
        raise ValueError("Costs must be finite and 0 or more; add a constant to all if needed.")
    shares = _by_arm("other_max_shares", settings.other_max_shares, arms, 1)
    if not all(isinstance(share, float) and 0 <= share <= 1 for share in shares):
        raise ValueError(f"other_max_shares must lie between 0 and 1, not {listing(shares)}.")
    if sum(shares) < 1 - 1e-9:
        reason = "so the limits cannot be met: every row needs an arm"
        raise ValueError(f"other_max_shares add up to {sum(shares):g}, {reason}.")
    budget = np.inf if settings.other_budget is None else settings.other_budget
    if budget * (1 + 1e-9) < (least := weight @ costs.min(axis=1)):
        raise ValueError(f"other_budget cannot be met: the cheapest allocation costs {least:,g}.")
    return partial(Task, frame, source, arms, objective, costs, weight, shares, budget / len(frame))


def _by_arm(keyword: str, given: Any, arms: Arms, default: float) -> list[Any]:
    """From a dict by label, or a list in the order in which results show the arms."""
    if given is None or isinstance(given, Mapping | pd.Series):
        by_label = dict({} if given is None else given)
    elif np.ndim(given) == 1 and len(given) == len(arms.labels):
        by_label = dict(zip(arms.shown_labels, given, strict=True))
    else:
        labels = listing(arms.shown_labels)
        raise ValueError(f"{keyword} takes a dict by arm, or a value for each of {labels}.")
    by_number = {arms.number(label): value for label, value in by_label.items()}
    values = (by_number.get(k, default) for k in range(len(arms.labels)))
    return [float(value) if isinstance(value, Real) else value for value in values]
