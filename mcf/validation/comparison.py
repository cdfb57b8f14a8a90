"""The model's individual effects against other predictions, on rows that were held out."""

from collections.abc import Hashable, Mapping
from typing import Any, get_args

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.columns import number_columns
from mcf.data.foreign import as_pandas
from mcf.designs import Question, Target
from mcf.effects import Estimates, Population, dense_influence, gather, obstacle, target_labels
from mcf.effects.individual import point_effects
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable, check_choice
from mcf.validation.ranking import Linearised, Ranking, Weighting

TITLE = "Other predictions less the model's: a lower loss and a higher RATE are better"


def compare(
    population: Population, predictions: Any, target: Target, weighting: Weighting
) -> Estimates:
    """Estimate how each prediction's loss and RATE differ from the model's, with paired errors.

    The loss of a prediction p is the mean of (Γ - p)², where Γ are the scores. Their noise adds
    the same to every loss, so a difference is that of the squared errors against the true effects.
    """
    check_choice("target", weighting, get_args(Weighting))
    study = population.study
    study.design.require(Question.ROW_SCORES, "compare")
    if not study.is_held_out:
        raise NotApplicable(
            "compare needs rows that trained neither the model nor its rivals. Use "
            "model.evaluate(test).compare(...)."
        )
    scores = study.scores
    rows = scores.supported(target)
    if reason := obstacle(scores, target, rows):
        raise NotApplicable(f"The predictions cannot be compared, as the effect {reason}.")
    effect = scores.of(target)[rows]
    share = scores.sample.weight[rows] / scores.sample.weight[rows].sum()

    def judge(predicted: Array) -> list[Linearised]:
        predicted = predicted[study.position[rows]]
        errors = (effect - predicted) ** 2
        loss = Linearised(estimate=share @ errors, influence=share * (errors - share @ errors))
        return [loss, Ranking(effect, predicted, share).area(weighting)]

    own = judge(point_effects(population, target))
    rivals = _read_predictions(population, predictions)
    pairs = [pair for rival in rivals.values() for pair in zip(judge(rival), own, strict=True)]
    differences = dense_influence(
        np.array([other.estimate - model.estimate for other, model in pairs]),
        np.column_stack([other.influence - model.influence for other, model in pairs]),
        leverage=share,
        cluster=scores.sample.cluster[rows],
    )
    names = pd.DataFrame(
        [(name, measure) for name in rivals for measure in ("loss", f"RATE ({weighting})")],
        columns=["predictions", "measure"],
    )
    labels = target_labels(study.design, [target], names)
    return gather([differences], TITLE, labels, Layout(value="Difference from the model"))


def _read_predictions(population: Population, predictions: Any) -> dict[Hashable, Array]:
    """Return each set of predictions by its name, in the order of the population's rows."""
    index = population.frame.index
    predictions = as_pandas(predictions, index)
    if not isinstance(predictions, Mapping | pd.DataFrame):
        name = getattr(predictions, "name", None)
        predictions = {"other" if name is None else name: predictions}

    by_name = {}
    for name, given in predictions.items():
        column = as_pandas(given, index)
        if not isinstance(column, pd.Series):
            if np.shape(column) not in ((), (len(index),)):
                raise ValueError(
                    f"The predictions {name!r} need one number for each of the {len(index):,} "
                    f"rows, but have the shape {np.shape(column)}."
                )
            column = pd.Series(column, index=index)
        frame = population.column(column).to_frame(name)
        by_name[name] = number_columns(frame, [name], "prediction")[:, 0]
    if not by_name:
        raise ValueError("Pass at least one set of predictions.")
    return by_name
