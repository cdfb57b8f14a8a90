"""Reads an allocation problem from a model's results, or from any frame of scores."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array, renumber
from mcf.data.arms import Arms
from mcf.data.columns import aligned, cluster_codes, number_columns, require_columns
from mcf.data.features import refuse_ids
from mcf.data.foreign import as_pandas
from mcf.data.identity import row_keys, tickets_of
from mcf.data.schema import read_weights
from mcf.designs import Question
from mcf.effects import Population
from mcf.effects.events import event_sizes
from mcf.effects.groups import (
    Column,
    Columns,
    Groups,
    cross_columns,
    exogenous,
    groups_of_values,
    make_groups,
)
from mcf.policy.cells import Cells
from mcf.policy.limits import ROUNDING
from mcf.policy.predictions import own_effects
from mcf.policy.problem import AllocationProblem, Objective, Offer
from mcf.policy.settings import PolicySettings
from mcf.problems import NotApplicable, listing

GROUP_BINS = 5  # a convention: a column of many numbers is cut into so many groups
FRAME_KEYWORDS = (
    "var_polscore_name",
    "var_polscore_se_name",
    "var_d_name",
    "var_w_name",
    "var_cluster_name",
)


def read_problem(data: Any, settings: PolicySettings) -> AllocationProblem:
    """Read and check the problem that results, or a frame of scores, and the keywords pose."""
    data = as_pandas(data)
    if isinstance(data, pd.DataFrame):
        return _from_frame(data, settings)
    population = getattr(data, "population", None)
    if not isinstance(population, Population):
        kind = type(data).__name__
        raise ValueError(
            f"Pass model.predict(), model.evaluate(test) or a frame of scores, not a {kind}."
        )
    _check_population(population, settings)
    return _from_population(population, settings)


def read_labels(rule: Any, problem: AllocationProblem) -> pd.Series:
    """Return the label that a Series, or a function of the frame, gives each row of the problem."""
    if problem.population is not None:
        return _labels_by(rule, problem.population.frame).iloc[problem.position]
    # A column without an index goes by position, so the rows must be in the caller's order.
    in_order = problem.position.argsort()
    return _labels_by(rule, problem.frame.iloc[in_order]).iloc[in_order.argsort()]


def read_groups(by: Columns | None, problem: AllocationProblem) -> Groups:
    """Return the groups of the problem's rows by one column or two; a single one without any."""
    if by is None:
        return Groups(name="", labels=pd.DataFrame(index=[0]), member=np.zeros(len(problem), int))
    if problem.population is not None:
        groups = make_groups(problem.population, by, GROUP_BINS)
        return replace(groups, member=groups.member[problem.position])

    def groups_by(column: Column) -> Groups:
        if isinstance(column, pd.Series):
            values = read_labels(column, problem)
        else:
            require_columns(problem.frame, [column])
            values = problem.frame[column]
        return groups_of_values(values, unordered=False, bins=GROUP_BINS, shareable=False)

    return cross_columns(by, GROUP_BINS, groups_by)


def rare_event_sizes(problem: AllocationProblem) -> Array | None:
    """Return how far an event would move each row's scores, if they are a model's."""
    population = problem.population
    if population is None:
        return None
    study = population.study
    outcome = study.outcomes(problem.outcome_name)[0]
    return event_sizes(study.scores, outcome)[population.score_row[problem.position]]


def format_1_hashes(problem: AllocationProblem) -> Array:
    """Return the hash of each row by which a rule of format 1 knows those that it was learnt on."""
    if problem.population is not None:
        return row_keys(problem.frame, problem.population.study.schema.modifier_readers)
    # In single precision, scores are still recognised after a trip through a text file.
    scores = pd.DataFrame(problem.scores.astype(np.float32), index=problem.frame.index)
    return pd.util.hash_pandas_object(scores).to_numpy()


def _check_population(population: Population, settings: PolicySettings) -> None:
    """Refuse results, and features, from which no valid rule can be learnt."""
    for keyword in FRAME_KEYWORDS:
        if getattr(settings, keyword) not in (None, ()):
            raise ValueError(f"{keyword} is for frames of scores; results bring their own.")
    population.require_training("Policy learning", Question.ROW_SCORES)
    for feature in (
        *settings.is_ordered,
        *settings.var_protected_name,
        *settings.var_material_name,
    ):
        exogenous(population, feature)


def _from_population(population: Population, settings: PolicySettings) -> AllocationProblem:
    """Pose the problem on a model's training or held-out rows, with their doubly robust scores."""
    study = population.study
    scores = study.scores
    outcome = study.outcome(settings.var_y_name, "OptimalPolicy's var_y_name")

    # Rows that training set aside stay in, because the rule will spend on them too. Their
    # `score_row` is negative, so they read another row's numbers, which `has_evidence` voids.
    position = np.flatnonzero(population.weight > 0)
    position = position[population.score_row[position].argsort(kind="stable")]
    score_row = population.score_row[position]
    is_scored = score_row >= 0
    options = study.design.options(scores, outcome, settings.other_doses, study.absorbed_cells)
    has_evidence = is_scored & options.supported[score_row]
    if not has_evidence.any():
        raise NotApplicable(
            "No row has common support in every arm. Train without the rarest arm, or offer "
            "doses that lie closer together."
        )
    own_cluster = -1 - position
    cluster = np.where(is_scored, scores.sample.cluster[score_row], own_cluster)

    frame = population.frame.iloc[position]
    weight = _with_mean_one(population.weight[position])
    offer, costs = _read_offer(frame, weight, options.arms, settings)
    outcome_name = study.design.outcomes[outcome]
    se = None
    if settings.estrisk_value:
        effects = own_effects(population, options.arms.labels, outcome_name, with_se=True)
        se = effects.take(position).se
    return AllocationProblem(
        offer=offer,
        frame=frame,
        position=position,
        tickets=tickets_of(population.frame.index)[position],
        weight=weight,
        cluster=renumber(cluster),
        cell=offer.cells.of(frame),
        costs=costs,
        scores=options.scores[score_row],
        steadied=None if options.steadied is None else options.steadied[score_row],
        se=se,
        has_evidence=has_evidence,
        observed_arm=None if options.received is None else options.received[score_row],
        observed_outcome=scores.response[score_row, outcome],
        outcome_name=outcome_name,
        population=population,
    )


def _from_frame(data: pd.DataFrame, settings: PolicySettings) -> AllocationProblem:
    """Pose the problem on a frame with a score for each arm. The columns' names label the arms."""
    score_names = list(settings.var_polscore_name)
    if not score_names:
        raise ValueError("Name the score columns in var_polscore_name, or pass model.predict().")
    if settings.estrisk_value and not settings.var_polscore_se_name:
        raise ValueError("estrisk_value needs the scores' standard errors in var_polscore_se_name.")
    roles = (settings.var_d_name, settings.var_w_name, settings.var_cluster_name)
    role_names = [name for name in roles if name is not None]
    require_columns(data, [*score_names, *settings.is_ordered, *role_names])

    given_weight = read_weights(data, settings.var_w_name)
    position = np.flatnonzero(given_weight > 0)
    cluster = np.arange(len(position))
    if settings.var_cluster_name is not None:
        codes = cluster_codes(data[settings.var_cluster_name].iloc[position])
        by_cluster = codes.argsort(kind="stable")
        position = position[by_cluster]
        cluster = renumber(codes[by_cluster])

    frame = data.iloc[position]
    weight = _with_mean_one(given_weight[position])
    scores = number_columns(frame, score_names, "score")
    arms = Arms(name="var_polscore_name", labels=score_names, shown=list(range(len(score_names))))
    offer, costs = _read_offer(frame, weight, arms, settings)

    observed_arm = None
    observed_outcome = None
    if settings.var_d_name is not None:
        observed_arm = arms.read(frame[settings.var_d_name])
        observed_outcome = scores[np.arange(len(frame)), observed_arm]
    return AllocationProblem(
        offer=offer,
        frame=frame,
        position=position,
        tickets=tickets_of(data.index)[position],
        weight=weight,
        cluster=cluster,
        cell=offer.cells.of(frame),
        costs=costs,
        scores=scores,
        se=offer.objective.row_se(frame),
        has_evidence=np.ones(len(frame), bool),
        observed_arm=observed_arm,
        observed_outcome=observed_outcome,
        outcome_name="score",
        population=None,
    )


def _with_mean_one(weight: Array) -> Array:
    return weight / weight.mean()


def _read_offer(
    frame: pd.DataFrame, weight: Array, arms: Arms, settings: PolicySettings
) -> tuple[Offer, Array]:
    """Check the keywords against these rows. Return the offer, and its costs (rows, arms)."""
    refuse_ids(frame, settings.var_x_name_unord)
    objective = Objective(
        costs=_by_arm("other_costs_of_treat", settings.costs, arms, default=0),
        deduct_costs=settings.other_deduct_costs in (None, True),
        maximize=bool(settings.maximize),
        risk=float(settings.estrisk_value),
        se_columns=list(settings.var_polscore_se_name) if settings.estrisk_value else [],
    )
    costs = objective.row_costs(frame)
    if not (np.isfinite(costs) & (costs >= 0)).all():
        raise ValueError("Costs must be finite and 0 or more; add a constant to all if needed.")
    max_shares = _read_max_shares(settings.other_max_shares, arms)

    budget = np.inf if settings.other_budget is None else settings.other_budget
    cheapest = weight @ costs.min(axis=1)
    if budget * (1 + ROUNDING) < cheapest:
        raise ValueError(
            f"other_budget cannot be met: the cheapest allocation costs {cheapest:,g}."
        )
    offer = Offer(
        arms=arms,
        objective=objective,
        max_shares=max_shares,
        budget=budget / len(frame),
        cells=Cells.learn(frame, [*settings.var_protected_name], [*settings.var_material_name]),
        max_gap=1.0 if settings.fair_max_gap is None else float(settings.fair_max_gap),
    )
    return offer, costs


def _read_max_shares(given: Any, arms: Arms) -> list[float]:
    """Return each arm's largest share, which is 1 unless the caller limits it."""
    shares = _by_arm("other_max_shares", given, arms, default=1)
    if not all(isinstance(share, float) and 0 <= share <= 1 for share in shares):
        raise ValueError(f"other_max_shares must lie between 0 and 1, not {listing(shares)}.")
    if sum(shares) < 1 - ROUNDING:
        raise ValueError(
            f"other_max_shares add up to {sum(shares):g}, so the limits cannot be met: "
            "every row needs an arm."
        )
    return shares


def _by_arm(keyword: str, given: Any, arms: Arms, default: float) -> list[Any]:
    """Return a value for each arm, from a dict by label or a list in the order of the results."""
    if given is None:
        by_label = {}
    elif isinstance(given, dict):
        by_label = given
    elif np.ndim(given) == 1 and len(given) == len(arms.labels):
        by_label = dict(zip(arms.shown_labels, given, strict=True))
    else:
        labels = listing(arms.shown_labels)
        raise ValueError(f"{keyword} takes a dict by arm, or a value for each of {labels}.")

    values: list[Any] = [default] * len(arms.labels)
    for label, value in by_label.items():
        values[arms.number(label)] = value
    return [float(value) if isinstance(value, Real) else value for value in values]


def _labels_by(rule: pd.Series | Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> pd.Series:
    """Return the rule's arm labels, in the order of the frame."""
    labels = as_pandas(rule(frame.copy()) if callable(rule) else rule, frame.index)
    if callable(rule) and not isinstance(labels, pd.Series) and np.shape(labels) == (len(frame),):
        labels = pd.Series(labels, index=frame.index)
    if not isinstance(labels, pd.Series):
        raise ValueError("A rule is a Series of arm labels, or a function from a frame to one.")
    return aligned(labels, frame.index)
