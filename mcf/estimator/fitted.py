"""What `fit` returns: arrays that predict any row's effects."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mcf.centering import Centering
from mcf.data import Array, Rows
from mcf.estimator.effect_model import EffectModel
from mcf.estimator.moments import with_control
from mcf.estimator.scores import Scores

WITHOUT_ROWS = (
    "This needs the training rows, but the model was saved with include_data=False. It still "
    "gives predict(new_rows).iate() and potential_outcomes(); for more, load a full file."
)


class Effects(NamedTuple):
    """One outcome's effects against the control, whose own entries are zero."""

    estimate: Array  # (rows, arms)
    unpooled: Array  # (rows, arms)
    gap: Array  # (rows, arms - 1), which `Fit.covariance` needs


@dataclass(frozen=True)
class Training:
    """What a fit knows of its own rows."""

    used: Array  # which rows of the sample were left for estimating effects
    scores: Scores
    unpooled: Array  # (rows, outcomes, arms)
    gap: Array  # (rows, outcomes, arms - 1)


@dataclass(frozen=True)
class Fit:
    centering: Centering
    floors: Array  # (arms,) of common support
    features: Array  # those that the effect models use
    models: list[EffectModel]  # by outcome
    constant: Array  # (outcomes, arms) added to the models' variation
    shift: Array  # (outcomes, arms) makes individual effects average to the ATE
    average_covariance: Array  # (outcomes, arms, arms) the ATE's
    limits: Array  # (outcomes, 2) a binary outcome's values, else infinite
    pass_through: Array  # (outcomes,) with an instrument: a first guess of the local effect
    kept_training: Training | None

    @property
    def training(self) -> Training:
        if self.kept_training is None:
            raise ValueError(WITHOUT_ROWS)
        return self.kept_training

    def predict(self, rows: Rows, outcome: int) -> Effects:
        found = self.models[outcome].predict(self._effect_codes(rows, outcome))
        estimate = with_control(found.effects) + self.constant[outcome] + self.shift[outcome]
        return Effects(self._bounded(estimate, outcome), with_control(found.unpooled), found.gap)

    def out_of_bag(self, outcome: int, rows: Array | slice = slice(None)) -> Effects:
        own, last = (self.training.scores.effects[rows, j] for j in (outcome, -1))
        estimate = own - self.pass_through[outcome] * last + self.shift[outcome]
        unpooled, gap = self.training.unpooled[rows, outcome], self.training.gap[rows, outcome]
        return Effects(self._bounded(estimate, outcome), unpooled, gap)

    def covariance(self, rows: Rows, gap: Array, out_of_bag: Array | bool, outcome: int) -> Array:
        """(rows, arms, arms) of the effects."""
        found = self.models[outcome].covariance(self._effect_codes(rows, outcome), gap, out_of_bag)
        return with_control(with_control(found), axis=1) + self.average_covariance[outcome]

    def portable(self, outcome: int) -> Self:
        """Without the training rows and the other outcomes' trees, to send to workers."""
        models: list = [model if j == outcome else None for j, model in enumerate(self.models)]
        return replace(self, models=models, kept_training=None)

    def leaves(self, rows: Rows, outcome: int, trees: int) -> Array:
        """(trees, rows): each row's leaf in as many plain trees of each half, half by half."""
        return self.models[outcome].forests.leaves(self._effect_codes(rows, outcome), trees)

    def _effect_codes(self, rows: Rows, outcome: int) -> Array:
        codes, index = rows.codes[self.features], self.models[outcome].level_index
        prognosis = index and self.centering.prognosis(rows, outcome)
        return index.append(codes, prognosis.level[:, None]) if index and prognosis else codes

    def _bounded(self, effects: Array, outcome: int) -> Array:
        """No two arms of a binary outcome can be further apart than its values."""
        room = np.inf if self.pass_through[outcome] else np.ptp(self.limits[outcome])
        return effects / np.maximum(np.ptp(effects, axis=1, keepdims=True) / room, 1)


def standard_errors(covariance: Array) -> Array:
    """(rows, arms): of the effects against the control."""
    return np.sqrt(covariance.diagonal(axis1=1, axis2=2))
