"""Gives each row predictions of the nuisances from models that never saw it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from mcf.checking import Expected, expect
from mcf.data import Array, Rows, Sample
from mcf.data.grouping import Grouping
from mcf.data.partition import NO_FOLD
from mcf.disclosure import Pooling
from mcf.learners import Blend, Context, Lesson, Moments, Prognosis, Stack
from mcf.learners.stack import ESTIMATE, PARTS, blend_of
from mcf.state import Saved, State

# Every design has these two nuisances, and may add others.
PROPENSITY = "propensity"  # one function: each arm's probability
OUTCOME = "outcome"  # one function for each response: its `Prognosis`

Predicted = dict[str, list[Array]]  # by nuisance: its functions' values, each (rows, terms)


class Nuisance(NamedTuple):
    """Functions that a design needs, but that nobody asked about."""

    name: str
    learner: Stack
    equations: Callable[[Predicted], Iterable[Moments]]  # given the nuisances before it


@dataclass(frozen=True)
class Centering(Saved, kind="centering"):
    """The nuisances' models. Each method gives `None` where rows lack what the models need."""

    models: dict[str, list[Blend]]
    absorbed: list[Grouping] = field(default_factory=list)  # in the training rows' predictions

    @property
    def leaders(self) -> list[Blend]:
        """The stacks that all outcomes' models share."""
        return self.models[OUTCOME][0].leaders

    def _with_leaders(self, leaders: list[Blend]) -> Self:
        of_outcomes = [model.with_leaders(leaders) for model in self.models[OUTCOME]]
        return replace(self, models=self.models | {OUTCOME: of_outcomes})

    def predict(self, name: str, rows: Rows, position: int = 0) -> Array | None:
        """(rows, terms) of one of a nuisance's functions."""
        model = self.models[name][position]
        if not model.can_predict(rows):
            return None
        return model.read(rows).prediction[:, ESTIMATE]

    def propensity(self, rows: Rows) -> Array | None:
        """(rows, arms)"""
        return self.predict(PROPENSITY, rows)

    def prognosis(self, rows: Rows, response: int) -> Prognosis | None:
        predicted = self.predict(OUTCOME, rows, response)
        return None if predicted is None else Prognosis.of(predicted)

    def level_variance(self, rows: Rows, response: int) -> Array | None:
        """(rows,): that of the prognosis's level, with the caution due to a single fold's."""
        model = self.models[OUTCOME][response]
        if not model.can_predict(rows):
            return None
        no_gap = np.zeros((len(rows), len(model.constant)))
        return model.read(rows).covariance(no_gap, single_fold=True)[:, 0, 0]

    def out_of_fold(self, name: str, sample: Sample, fold: Array) -> list[Array]:
        """A nuisance's functions (rows, terms) for the training rows, given each row's fold."""
        return [model.out_of_fold(sample.rows, fold) for model in self.models[name]]

    def groupings(self) -> list[Grouping]:
        """Those for which any learner has found effects."""
        return [each for models in self.models.values() for m in models for each in m.groupings()]

    def without_groups(self) -> Self:
        models = {name: [m.without_groups() for m in self.models[name]] for name in self.models}
        return replace(self, models=models)

    def check(self, expected: Expected) -> None:
        expect(len(self.models[PROPENSITY]) == 1, "one model of the propensities")
        known_terms = {
            PROPENSITY: expected.classes or expected.arms,
            OUTCOME: 2 * expected.arms - 1,
        }
        for name, models in self.models.items():
            for model in models:
                terms = known_terms.get(name, len(model.constant))
                model.check(replace(expected, terms=terms, parts=len(PARTS)))

    def pooled(self, pooling: Pooling) -> Self:
        models = {
            name: [model.pooled(pooling) for model in models]
            for name, models in self.models.items()
        }
        leaders = [leader.pooled(pooling) for leader in self.leaders]
        return replace(self, models=models)._with_leaders(leaders)

    def state(self) -> State:
        return {"models": self.models, "absorbed": self.absorbed, "leaders": self.leaders}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state["models"], state["absorbed"])._with_leaders(state["leaders"])


def cross_fit(nuisances: Iterable[Nuisance], context: Context) -> tuple[Centering, Predicted]:
    """The models, and their predictions for the rows that are in a fold."""
    models: dict[str, list[Blend]] = {}
    predicted: Predicted = {}
    for nuisance in nuisances:
        name = nuisance.name
        equations = nuisance.equations(dict(predicted))
        models[name], predicted[name] = learn_nuisance(nuisance.learner, equations, context)

    in_a_fold = context.partition.fold != NO_FOLD
    if not in_a_fold.all():
        predicted = {name: [each[in_a_fold] for each in predicted[name]] for name in predicted}
    return Centering(models), predicted


def learn_nuisance(
    learner: Stack, equations: Iterable[Moments], context: Context
) -> tuple[list[Blend], list[Array]]:
    """Each equation's model, and its predictions (rows, terms) out of fold."""
    models = []
    predictions = []
    for learnt in learner.learn_each((Lesson(moments=each) for each in equations), context):
        models.append(blend_of(learnt))
        predictions.append(learnt.out_of_sample[:, ESTIMATE].copy())
    return models, predictions
