"""The predictions by which a row's best arm is chosen. Only this module asks a model for any."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.effects import Population
from mcf.estimator import Study, standard_errors
from mcf.policy.problem import AllocationProblem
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

    def take(self, rows: Array) -> Self:
        se = None if self.se is None else self.se[rows]
        return type(self)(estimate=self.estimate[rows], se=se)


@dataclass(frozen=True, kw_only=True)
class SequentialPredictions:
    """Predictions for each fold from a model that was trained on the earlier folds alone."""

    fold: Array  # rows in fold 0 have no prediction
    effects: ArmPredictions
    priorities: Array  # (rows, arms): the validator's ranking, which also follows faint signs


def study_of(problem: AllocationProblem) -> Study | None:
    """Return the trained model behind a problem; a frame of scores has none."""
    return None if problem.population is None else problem.population.study


def predict_effects(
    study: Study | None, frame: pd.DataFrame, arms: list[Any], outcome: Hashable, with_se: bool
) -> ArmPredictions:
    """Predict the effects of these arms on the named outcome; out of bag for training rows."""
    if study is None or study.arms.labels != arms:
        raise ValueError("This rule needs its model's predictions: Rule.from_json(text, model).")
    predictions = Population(study, frame).predictions
    outcome_number = study.outcome(outcome)
    se = standard_errors(predictions.covariance(outcome_number)) if with_se else None
    return ArmPredictions(estimate=predictions.effects(outcome_number), se=se)


def predict_sequentially(
    problem: AllocationProblem, folds: int, with_se: bool, purpose: str
) -> SequentialPredictions:
    """Retrain the problem's model fold by fold. `purpose` names the caller in an error."""
    population = problem.population
    if population is None:
        raise ValueError(
            f"{purpose} cannot be judged on a frame of scores: the same numbers would choose each "
            "row's arm and value it. Pass model.predict(), or a rule that other numbers chose."
        )
    study = population.study
    outcome_number = study.outcome(problem.outcome_name)
    refits = folded_refits(study, folds, outcome_number, sequential=True, intervals=with_se)

    # Rows that training set aside have a negative `score_row`. They join fold 0.
    score_row = population.score_row[problem.position]
    return SequentialPredictions(
        fold=np.where(score_row >= 0, refits.split.fold[score_row], 0),
        effects=ArmPredictions(estimate=refits.effects, se=refits.se).take(score_row),
        priorities=refits.priorities[score_row],
    )
