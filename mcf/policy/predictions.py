"""The predictions by which a row's best arm is chosen."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.columns import number_columns
from mcf.data.identity import NEW
from mcf.effects import Population
from mcf.effects.predictions import Predictions
from mcf.estimator import Study
from mcf.policy.memory import Trace, evidence_of, remember
from mcf.policy.problem import AllocationProblem, Objective
from mcf.validation.refits import folded_refits


class PredictingModel(Protocol):
    """A trained model, whose predictions a rule by best score needs."""

    @property
    def study(self) -> Study: ...


@dataclass(frozen=True, kw_only=True)
class ArmPredictions:
    """How well each arm is predicted to do. Only differences between a row's arms matter."""

    estimate: Array  # (rows, arms): effects against the control, or a frame's scores
    se: Array | None = None  # (rows, arms): of the effects, if they were asked for
    is_training: Array  # (rows,): whether a row is one of the model's own

    @classmethod
    def of_new_rows(cls, estimate: Array, se: Array | None = None) -> Self:
        return cls(estimate=estimate, se=se, is_training=np.zeros(len(estimate), bool))

    def take(self, rows: Array) -> Self:
        se = None if self.se is None else self.se[rows]
        return type(self)(estimate=self.estimate[rows], se=se, is_training=self.is_training[rows])


@dataclass(frozen=True, kw_only=True)
class SequentialPredictions:
    """Predictions for each fold from a model that was trained on the earlier folds alone."""

    fold: Array  # rows in fold 0 have no prediction
    effects: ArmPredictions
    priorities: Array  # (rows, arms): the validator's ranking, which also follows faint signs


def given_scores(frame: pd.DataFrame, arms: list[Any], objective: Objective) -> ArmPredictions:
    """Read the scores in the columns that name the arms, and any standard errors of them."""
    return ArmPredictions.of_new_rows(number_columns(frame, arms, "score"), objective.row_se(frame))


def predict_effects(
    study: Study | None, frame: pd.DataFrame, arms: list[Any], outcome: Hashable, with_se: bool
) -> ArmPredictions:
    """Predict the effects of these arms on the named outcome; out of bag for training rows."""
    if study is None:
        raise ValueError("This rule needs its model's predictions: Rule.from_json(text, model).")
    return own_effects(Population(study, frame), arms, outcome, with_se)


def own_effects(
    population: Population, arms: list[Any], outcome: Hashable, with_se: bool
) -> ArmPredictions:
    """Return the effects that the results of these rows show."""
    study = population.study
    estimate, se = _effects(study, population.predictions, arms, outcome, with_se)
    if study.is_held_out:
        return ArmPredictions.of_new_rows(estimate, se)
    return ArmPredictions(estimate=estimate, se=se, is_training=population.score_row != NEW)


def effects_as_if_new(
    population: Population, arms: list[Any], outcome: Hashable, with_se: bool
) -> ArmPredictions:
    """Return the effects that new rows with these rows' features would get."""
    study = population.study
    all_new = np.full(len(population.frame), NEW)
    predictions = Predictions(study.fit, study.recipe, all_new, lambda: population.rows)
    return ArmPredictions.of_new_rows(*_effects(study, predictions, arms, outcome, with_se))


def _effects(
    study: Study, predictions: Predictions, arms: list[Any], outcome: Hashable, with_se: bool
) -> tuple[Array, Array | None]:
    asked = arms, study.outcome(outcome), predictions
    se = np.sqrt(study.design.option_variances(*asked)) if with_se else None
    return study.design.option_effects(*asked), se


def traces_of_model(study: Study, outcome: Hashable) -> list[Trace]:
    """Return traces of the rows that trained a model, as they chose whatever it predicts."""
    if not study.has_rows or outcome not in study.design.outcomes:
        return []
    score_row = study.position.argsort()
    frame = study.frame.iloc[study.position[score_row]]
    evidence = evidence_of(study, study.outcome(outcome), score_row, frame)
    return remember(evidence, study.config.features, study.config.features)


def predict_sequentially(
    problem: AllocationProblem, folds: int, with_se: bool, purpose: str
) -> SequentialPredictions:
    """Retrain the problem's model fold by fold. `purpose` names the caller in an error.

    Held-out rows need no retraining: they are all in fold 1, which the model itself predicts.
    """
    population = problem.population
    if population is None:
        raise ValueError(
            f"{purpose} cannot be judged on a frame of scores: the same numbers would choose each "
            "row's arm and value it. Pass model.predict(), or a rule that other numbers chose."
        )
    study = population.study
    outcome_number = study.outcome(problem.outcome_name)
    refits = folded_refits(
        study,
        folds,
        outcome_number,
        sequential=True,
        intervals=with_se,
        options=problem.offer.arms.labels,
    )

    # Rows that training set aside have a negative `score_row`. They join fold 0.
    score_row = population.score_row[problem.position]
    return SequentialPredictions(
        fold=np.where(score_row >= 0, refits.split.fold[score_row], 0),
        effects=ArmPredictions.of_new_rows(refits.effects, refits.se).take(score_row),
        priorities=refits.priorities[score_row],
    )
