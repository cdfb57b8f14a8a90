"""From an allocation problem to a rule."""

from dataclasses import replace

import numpy as np

from mcf.data import Array
from mcf.parallel import Pool
from mcf.policy.limits import row_prices
from mcf.policy.rules import Rule, ScoreRule, predictions
from mcf.policy.settings import PolicySettings
from mcf.policy.task import Task
from mcf.policy.trees import learn_tree

REMEMBERED_ROWS = 24  # by their hashes; enough to notice an overlap of a fifth


def solve(task: Task, settings: PolicySettings, pool: Pool) -> Rule:
    """The rule, with a record of what it does on the rows that it was learnt from."""
    if settings.gen_method == "policy_tree":
        rule: Rule = learn_tree(task, settings, pool)
        arm = rule.choose(task.frame)
    else:
        rule, arm = _best_score_rule(task, settings)
    remarks = rule.remarks
    if unsupported := np.count_nonzero(~task.evidence):
        reason = "were set aside in training or lack common support in some arm"
        remarks = [*remarks, f"{unsupported:,} rows {reason}, so they did not shape the rule."]
    shares = np.bincount(arm, task.weight, len(rule.arms)) / task.weight.sum()
    cost = float(task.weight @ task.costs[np.arange(len(task)), arm])
    keys = np.unique(task.keys)[:REMEMBERED_ROWS].tolist()
    return replace(rule, reached=shares.tolist(), spending=cost, remarks=remarks, learnt_on=keys)


def _best_score_rule(task: Task, settings: PolicySettings) -> tuple[ScoreRule, Array]:
    study = task.population.study if task.population else None
    if study is None and settings.bps_alpha is not None:
        raise ValueError("bps_alpha needs standard errors. Pass model.predict(), not a frame.")
    outcome = study and task.outcome_name
    inputs = predictions(task.frame, task.arms.labels, study, outcome, bool(settings.bps_alpha))
    rule = replace(solve_scores(task, settings, *inputs), study=study, outcome=outcome)
    return rule, rule.best(task.frame, *inputs)


def solve_scores(task: Task, settings: PolicySettings, gain: Array, se: Array | None) -> ScoreRule:
    """The prices at which each row's best predicted `gain` keeps to the limits."""
    scale = float(np.ptp(task.objective.reward(gain, task.costs), axis=1).mean()) or 1.0
    arms, alpha, limits = task.arms.labels, settings.bps_alpha, task.limits
    rule = ScoreRule(task.objective, alpha, scale, [0.0] * len(arms), arms=arms)
    if limits.hold(rule.best(task.frame, gain, se)):
        return rule
    rule = replace(rule, lottery=True)
    prices = row_prices(task.weight[:, None] * rule.merit(task.frame, gain, se), limits)
    places, cost_price = limits.in_units(prices)
    return replace(rule, place_prices=places.tolist(), cost_price=cost_price)
