"""From an allocation problem to a rule."""

from dataclasses import replace

import numpy as np

from mcf.data import Array
from mcf.parallel import Pool
from mcf.policy.predictions import ArmPredictions, predict_effects, study_of
from mcf.policy.prices import row_prices
from mcf.policy.problem import AllocationProblem
from mcf.policy.reading import row_hashes
from mcf.policy.rules import Rule, ScoreRule
from mcf.policy.settings import PolicySettings
from mcf.policy.trees import learn_tree

# A rule keeps the hashes of this many training rows. Rows that include a fifth of the training
# rows then go unnoticed with probability 0.8^24, or about 0.5%.
REMEMBERED_ROWS = 24


def solve(problem: AllocationProblem, settings: PolicySettings, pool: Pool) -> Rule:
    """Learn a rule, and record in it what it does on the rows that it was learnt from."""
    if settings.gen_method == "policy_tree":
        tree_rule = learn_tree(problem, settings, pool)
        return _with_record(tree_rule, problem, tree_rule.choose(problem.frame))

    study = study_of(problem)
    with_se = settings.bps_alpha is not None
    if study is None:
        if with_se:
            raise ValueError("bps_alpha needs standard errors. Pass model.predict(), not a frame.")
        outcome = None
        predicted = ArmPredictions(estimate=problem.scores)
    else:
        outcome = problem.outcome_name
        arms = problem.offer.arms.labels
        predicted = predict_effects(study, problem.frame, arms, outcome, with_se)
    rule = learn_prices(problem, predicted, settings.bps_alpha)
    rule = replace(rule, study=study, outcome=outcome)
    return _with_record(rule, problem, rule.best_arms(problem.frame, predicted))


def learn_prices(
    problem: AllocationProblem, predicted: ArmPredictions, alpha: float | None
) -> ScoreRule:
    """Return the rule that gives each row its best arm, at prices that keep to the limits."""
    arms = problem.offer.arms.labels
    objective = problem.offer.objective
    spread = np.ptp(objective.reward(predicted.estimate, problem.costs), axis=1)
    rule = ScoreRule(
        arms=arms,
        objective=objective,
        alpha=alpha,
        scale=float(spread.mean()) or 1.0,
        place_prices=[0.0] * len(arms),
    )
    limits = problem.limits
    if limits.hold(rule.best_arms(problem.frame, predicted)):
        return rule

    rule = replace(rule, lottery=True)
    reward = problem.weight[:, None] * rule.merit(problem.frame, predicted)
    place_prices, cost_price = limits.in_callers_units(row_prices(reward, limits))
    return replace(rule, place_prices=place_prices.tolist(), cost_price=cost_price)


def _with_record(rule: Rule, problem: AllocationProblem, arm: Array) -> Rule:
    """Add what the rule's allocation `arm` reaches and spends, and which rows it is for."""
    remarks = list(rule.remarks)
    without_evidence = np.count_nonzero(~problem.has_evidence)
    if without_evidence:
        remarks.append(
            f"{without_evidence:,} rows were set aside in training or lack common support in some "
            "arm, so they did not shape the rule."
        )
    shares = np.bincount(arm, problem.weight, minlength=len(rule.arms)) / problem.weight.sum()
    spending = problem.weight @ problem.costs[np.arange(len(problem)), arm]
    smallest_hashes = np.unique(row_hashes(problem))[:REMEMBERED_ROWS]
    return replace(
        rule,
        reached=shares.tolist(),
        spending=float(spending),
        remarks=remarks,
        learnt_on=smallest_hashes.tolist(),
    )
