"""From an allocation problem to a rule."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mcf.data.grid import Array
from mcf.parallel import Pool
from mcf.policy.limits import row_prices
from mcf.policy.rules import Rule, ScoreRule, TreeRule, predictions
from mcf.policy.settings import PolicySettings
from mcf.policy.task import Task
from mcf.policy.trees import learn_tree

REMEMBERED_ROWS = 24  # by their hashes; enough to notice an overlap of a fifth


def solve(task: Task, settings: PolicySettings, pool: Pool) -> Rule:
    if settings.gen_method == "policy_tree":
        return solve_tree(task, settings, pool)
    study = None if task.population is None else task.population.study
    if study is None and settings.bps_alpha is not None:
        raise ValueError(
            "bps_alpha needs standard errors, which a frame of scores lacks. Pass model.predict()."
        )
    outcome = study and study.config.var_y_name[task.outcome]
    predicted, se = predictions(
        task.frame, task.arms.labels, study, outcome, settings.bps_alpha is not None
    )
    return replace(solve_scores(task, settings, predicted, se), study=study, outcome=outcome)


def solve_tree(task: Task, settings: PolicySettings, pool: Pool) -> TreeRule:
    tree, candidates, caveats = learn_tree(task, settings, pool)
    verdict = (
        f"Not proven optimal: {'; '.join(caveats)}."
        if caveats
        else (
            f"Optimal on these rows among trees of depth {settings.pt_depth}, over "
            f"{len(candidates.walk):,} candidate splits."
        )
    )
    readers = [feature.reader for feature in candidates.features]
    time_kinds = [_time_kind(task.frame[reader.name]) * reader.holds_times for reader in readers]
    rule = TreeRule(
        arms=task.arms.labels,
        reached=[],
        spending=0,
        remarks=[],
        tree=tree,
        features=readers,
        time_kinds=time_kinds,
    )
    return replace(rule, **_record(task, rule.choose(task.frame), [verdict]))


def solve_scores(
    task: Task, settings: PolicySettings, predicted: Array, se: Array | None
) -> ScoreRule:
    scale = float(np.ptp(task.objective.reward(predicted, task.costs), axis=1).mean()) or 1.0
    rule = ScoreRule(
        arms=task.arms.labels,
        reached=[],
        spending=0,
        remarks=[],
        objective=task.objective,
        outcome=None,
        alpha=settings.bps_alpha,
        scale=scale,
        place_prices=[0.0] * predicted.shape[1],
        cost_price=0.0,
        lottery=False,
    )
    limits = task.limits
    if not limits.hold(rule.best(task.frame, predicted, se)):
        rule = replace(rule, lottery=True)
        places, cost_price = limits.in_units(
            row_prices(task.weight[:, None] * rule.merit(task.frame, predicted, se), limits)
        )
        rule = replace(rule, place_prices=places.tolist(), cost_price=cost_price)
    return replace(rule, **_record(task, rule.best(task.frame, predicted, se), []))


def _record(task: Task, arm: Array, remarks: list[str]) -> dict[str, Any]:
    """What a rule does on the rows that it was learnt from."""
    if unsupported := np.count_nonzero(~task.evidence):
        remarks = [
            *remarks,
            f"{unsupported:,} rows were set aside in training or lack common support in some arm, "
            "so they did not shape the rule.",
        ]
    return {
        "reached": (
            np.bincount(arm, task.weight, len(task.arms.labels)) / task.weight.sum()
        ).tolist(),
        "spending": float(task.weight @ task.costs[np.arange(len(task)), arm]),
        "remarks": remarks,
        "learnt_on": np.unique(task.keys)[:REMEMBERED_ROWS].tolist(),
    }


def _time_kind(column: pd.Series) -> str:
    value = column.dropna().iloc[0]
    return "duration" if hasattr(value, "total_seconds") else "date" * hasattr(value, "toordinal")
