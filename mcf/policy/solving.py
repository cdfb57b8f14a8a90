"""From an allocation problem to a rule."""

from dataclasses import replace

import numpy as np

from mcf.data import Array
from mcf.disclosure import FEWEST_ROWS
from mcf.effects import Population
from mcf.parallel import Pool
from mcf.policy.limits import CANNOT_BE_MET, Limits, LimitsNotMet
from mcf.policy.memory import remember
from mcf.policy.predictions import ArmPredictions, effects_as_if_new, own_effects, traces_of_model
from mcf.policy.prices import Tariff, gap_to, row_prices
from mcf.policy.problem import AllocationProblem
from mcf.policy.rules import Prices, Rule, ScoreRule
from mcf.policy.search import TIE
from mcf.policy.settings import PolicySettings
from mcf.policy.sizing import learn_tree

# Whole rows cannot close a gap exactly. It gets room for the first of these counts that will do.
ROWS_OF_GAP = (1, 2, 4)


def solve(problem: AllocationProblem, settings: PolicySettings, pool: Pool) -> Rule:
    """Learn a rule, and record in it what it does on the rows that it was learnt from."""
    if settings.gen_method == "policy_tree":
        return _solve_tree(problem, settings, pool)
    if problem.population is not None:
        return _solve_by_effects(problem, problem.population, settings.bps_alpha)

    if settings.bps_alpha is not None:
        raise ValueError("bps_alpha needs standard errors. Pass model.predict(), not a frame.")
    scores = ArmPredictions.of_new_rows(problem.scores, problem.se)
    rule = learn_prices(problem, scores, alpha=None)
    return _with_record(rule, problem, rule.arms_in(problem, scores))


def _solve_tree(problem: AllocationProblem, settings: PolicySettings, pool: Pool) -> Rule:
    rule = learn_tree(problem, settings, pool)
    model_features = () if problem.population is None else problem.population.study.config.features
    traces = remember(problem.evidence, list(settings.is_ordered), model_features)
    return _with_record(replace(rule, learnt_on=traces), problem, rule.arms_in(problem))


def _solve_by_effects(
    problem: AllocationProblem, population: Population, alpha: float | None
) -> Rule:
    """Price the limits twice: for these rows' own effects, and for those of new rows like them.

    Out-of-bag effects also vary from fold to fold. Where effects vary little, a price that a fifth
    of them pass may be passed by no new row, or by a third.
    """
    outcome = problem.outcome_name
    arms = problem.offer.arms.labels
    with_se = alpha is not None or problem.offer.objective.risk > 0
    own = own_effects(population, arms, outcome, with_se).take(problem.position)
    new = None
    if own.is_training.any() and len(problem.limits) > 0:
        new = effects_as_if_new(population, arms, outcome, with_se).take(problem.position)
    rule = learn_prices(problem, own, alpha, new)

    study = population.study.trained
    rule = replace(rule, study=study, outcome=outcome, learnt_on=traces_of_model(study, outcome))
    return _with_record(rule, problem, rule.arms_in(problem, own))


def learn_prices(
    problem: AllocationProblem,
    predicted: ArmPredictions,
    alpha: float | None,
    as_if_new: ArmPredictions | None = None,
) -> ScoreRule:
    """Return the rule that gives each row its best arm, at prices that keep to the limits.

    If new rows like these would get other predictions, `as_if_new`, they get prices of their own.
    """
    arms = problem.offer.arms.labels
    objective = problem.offer.objective
    spread = np.ptp(objective.reward(predicted.estimate, problem.costs), axis=1)
    free = Prices(places=[0.0] * len(arms), money=0.0, cells=[])
    rule = ScoreRule(
        arms=arms,
        gap=0.0,
        cells=problem.offer.cells,
        objective=objective,
        alpha=alpha,
        scale=float(spread.mean()) or 1.0,
        prices=free,
        training_prices=free,
    )
    limits = problem.limits
    both = [predicted] if as_if_new is None else [predicted, as_if_new]
    if all(limits.hold(rule.arms_in(problem, each)) for each in both):
        return rule

    rule = replace(rule, lottery=True)
    merits = [rule.merit(problem.frame, problem.tickets, each) for each in both]
    rewards = [problem.weight[:, None] * merit for merit in merits]
    tariffs = [_prices_for_whole_rows(reward, limits) for reward in rewards]
    prices = [Prices.of(tariff.places, tariff.money) for tariff in tariffs]
    rule = replace(rule, training_prices=prices[0], prices=prices[-1])

    reached = rewards[0][np.arange(len(problem)), rule.arms_in(problem, predicted)].sum()
    return replace(rule, gap=gap_to(tariffs[0].bound, reached, TIE * np.abs(rewards[0]).sum()))


def _prices_for_whole_rows(reward: Array, limits: Limits) -> Tariff:
    # A gap that is wide already stays as it is, and needs only one try.
    by_room = {tuple(each.room): each for each in map(limits.widened, ROWS_OF_GAP)}
    for widened in by_room.values():
        tariff = row_prices(reward, widened)
        if tariff is not None:
            return tariff
    raise LimitsNotMet(
        f"{CANNOT_BE_MET} by whole rows, at any prices found. Loosen one.{_heavy_row(limits)}"
    )


def _heavy_row(limits: Limits) -> str:
    """Return a sentence on the row with the largest share of its group, if it is too heavy."""
    _, cell, rows = np.unique(limits.cell, return_inverse=True, return_counts=True)
    share = limits.weight / np.bincount(cell, limits.weight)[cell]
    is_heavy = share * rows[cell] > ROWS_OF_GAP[-1]
    if not is_heavy.any():
        return ""
    return (
        f" One row has {share[is_heavy].max():.1%} of its group's weight, and cannot be divided "
        "between arms. Trimming the largest weights may help."
    )


def _with_record(rule: Rule, problem: AllocationProblem, arm: Array) -> Rule:
    """Add what the rule's allocation `arm` reaches and spends."""
    remarks = list(rule.remarks)
    without_evidence = np.count_nonzero(~problem.has_evidence)
    if without_evidence:
        remarks.append(
            f"{without_evidence:,} rows were set aside in training or lack common support in some "
            "arm, so they did not shape the rule."
        )
    cells = problem.offer.cells
    if len(cells) and not cells.is_complete:
        remarks.append(f"Groups of under {FEWEST_ROWS} rows are not compared with the others.")
    if not problem.limits.hold(arm):
        remarks.append("The gap is passed by a few rows. Read the groups' shares for its size.")
    shares = np.bincount(arm, problem.weight, minlength=len(rule.arms)) / problem.weight.sum()
    return replace(
        rule,
        reached=shares.clip(max=1).tolist(),
        cell_shares=cells.shares(problem.cell, arm, problem.weight, len(rule.arms)).tolist(),
        spending=_spending(problem, arm),
        remarks=remarks,
        glossary=problem.glossary,
    )


def _spending(problem: AllocationProblem, arm: Array) -> float:
    """Return the total cost. If that would be a few rows' own costs, they count at the mean."""
    costs = problem.costs[np.arange(len(problem)), arm]
    if np.count_nonzero(costs) < FEWEST_ROWS:
        costs = np.where(costs > 0, problem.costs.mean(axis=0)[arm], 0)
    return float(problem.weight @ costs)
