"""What `fit` returns: models that predict any row, and what is known of the training rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcf.centering import OUTCOME, Centering
from mcf.checking import ANY, Expected, expect, expect_floats, expect_indices
from mcf.data import Array, Partition, Role, Rows
from mcf.data.grouping import Cells
from mcf.designs import Scores, mixed
from mcf.designs.multiplier import Multiplier
from mcf.disclosure import Pooling, too_few
from mcf.estimator.effect_model import EffectModel, Effects
from mcf.learners import Blend, Prognosis
from mcf.problems import NotApplicable
from mcf.state import Saved, State

PILE_ROWS = 10  # An extreme value that so many rows share is a bound, and is no one's own.
WITHOUT_ROWS = (
    "This needs the training rows, but the model was saved with include_data=False. It still "
    "gives predict(new_rows).iate() and potential_outcomes(); for more, load a full file."
)


@dataclass(frozen=True, kw_only=True)
class Training(Saved, kind="training"):
    """What a fit knows of its own rows. All but the partition is for the rows that estimate."""

    partition: Partition
    scores: Scores
    unpooled: Array  # (rows, equations, arms)
    gap: Array  # (rows, equations, arms - 1) between each effect and its rival

    @property
    def estimates(self) -> Array:
        """Whether each row of the sample was left for estimating, and so has a score."""
        return self.partition.role == Role.ESTIMATES

    def check(self, expected: Expected) -> None:
        self.partition.check(expected)
        self.scores.check(expected)
        rows = len(self.scores.sample)
        expect(self.estimates.sum() == rows, "a score for each row that estimates")
        expect(len(self.partition.halves) > 0, "the halves that grew the trees")
        expect_floats(self.unpooled, rows, expected.terms, expected.arms)
        expect_floats(self.gap, rows, expected.terms, expected.arms - 1)

    def state(self) -> State:
        return {
            "partition": self.partition,
            "scores": self.scores,
            "unpooled": self.unpooled,
            "gap": self.gap,
        }


@dataclass(frozen=True, kw_only=True)
class Fit(Saved, kind="fit"):
    """A trained estimator, on arrays. Its effects are those of the design's equations."""

    centering: Centering
    floors: Array  # (arms,) of common support
    limits: Array  # (responses, 2) the bounds that a response keeps to, else infinite
    mixing: Array  # (equations, responses)
    features: Array  # those that effects may vary with
    models: dict[int, EffectModel]  # by equation
    kept_training: Training | None
    multiplier: Multiplier | None = None

    @property
    def training(self) -> Training:
        if self.kept_training is None:
            raise NotApplicable(WITHOUT_ROWS)
        return self.kept_training

    @property
    def absorbed_cells(self) -> list[Cells]:
        """The groups within which the scored rows are compared."""
        return [each.cells(self.training.scores.sample) for each in self.centering.absorbed]

    def predict(self, rows: Rows, equation: int, intervals: bool = False) -> Effects:
        """The effects of rows that did not train it."""
        read = self._effect_rows(rows, equation)
        return self.models[equation].predict(read, self._factor(rows), intervals)

    def out_of_bag(self, equation: int, rows: Array | slice = slice(None)) -> Effects:
        """The effects of scored rows, from models that did not see them."""
        by_response = self.training.scores.effects
        effects = mixed(self.mixing[equation], lambda j: by_response[rows, j])
        return Effects(
            estimate=self.models[equation].anchored(effects),
            unpooled=self.training.unpooled[rows, equation],
        )

    def out_of_bag_covariance(self, rows: Rows, gap: Array, equation: int) -> Array:
        """(rows, arms, arms) of those effects, given their rows of `Training.gap`."""
        model = self.models[equation]
        reading = model.stack.read(self._effect_rows(rows, equation))
        return model.covariance(reading, gap, self._factor(rows), single_fold=True)

    def leaves(self, rows: Rows, equation: int, trees: int) -> Array | None:
        """(halves, trees, rows): each row's leaf in about so many trees, if there are any."""
        return self.models[equation].stack.read(self._effect_rows(rows, equation)).leaves(trees)

    def portable(self, equation: int) -> Self:
        """Without the training rows and the other equations' models, to send to workers."""
        return replace(self, models={equation: self.models[equation]}, kept_training=None)

    def sketched(self, number: int) -> Self:
        """One of many quicker fits, which give no intervals, and whose effects average to these."""
        models = {
            equation: replace(model, stack=model.stack.sketched(number))
            for equation, model in self.models.items()
        }
        return replace(self, models=models)

    def _effect_rows(self, rows: Rows, equation: int) -> Rows:
        """The rows as the learners of effects saw theirs."""
        narrow = Rows(codes=rows.codes[self.features], values=rows.values[self.features])
        feature = self.models[equation].level
        if feature is None:
            return narrow
        level = mixed(feature.weights, lambda j: self._prognosis(rows, j).level)
        return narrow.with_indices(feature.index.append(rows.codes[:0], level[:, None]))

    def _factor(self, rows: Rows) -> Array:
        """(rows,)"""
        if self.multiplier is None:
            return np.ones(len(rows))
        return self.multiplier.of(self._prognosis(rows, self.multiplier.response))

    def _prognosis(self, rows: Rows, response: int) -> Prognosis:
        prognosis = self.centering.prognosis(rows, response)
        assert prognosis is not None  # else the effects would not have been built on it
        return prognosis

    def check(self, expected: Expected) -> None:
        """The `terms` that are expected are the responses."""
        responses = expected.terms
        expect(len(self.models) == responses, "an equation for each response")
        expect(len(self.centering.models[OUTCOME]) == responses, "a prognosis for each response")
        expect_floats(self.floors, expected.arms)
        expect_floats(self.limits, responses, 2, infinite=True)
        expect_floats(self.mixing, responses, responses)
        expect(self.mixing.any(axis=1), "a response in each equation")
        expect_indices(self.features, ANY, below=len(expected.sizes))
        self.centering.check(expected)

        nothing = np.zeros((len(expected.sizes), 0))
        no_rows = Rows(codes=nothing, values=nothing)
        has_levels = all(model.can_predict(no_rows) for model in self.centering.models[OUTCOME])
        for model in self.models.values():
            model.check(replace(expected, sizes=expected.sizes[self.features]))
            if model.level is not None:
                expect_floats(model.level.weights, responses)
                expect(has_levels and model.level.weights.any(), "a level that can be predicted")
        if self.multiplier is not None:
            self.multiplier.check(expected)
            expect(all(model.level for model in self.models.values()), "a prognosis for all rows")
        if self.kept_training is not None:
            self.kept_training.check(expected)

    def pooled(self, pooling: Pooling) -> Self:
        scores = self.training.scores
        limits = np.array(list(map(_shareable_limits, self.limits, scores.response.T, strict=True)))
        rows = Rows(codes=pooling.codes, values=pooling.values)
        models = {}
        leaders: list[Blend] = []
        for equation, model in self.models.items():
            read = self._effect_rows(rows, equation)
            indices = slice(len(self.features), None)
            own = pooling.take(self.features)
            own = own.with_indices(read.codes[indices], read.values[indices])
            leaders = leaders or [leader.pooled(own) for leader in model.stack.leaders]
            models[equation] = model.pooled(own).with_leaders(leaders)
            if (limits[equation] != self.limits[equation]).any():
                models[equation] = replace(models[equation], widest=np.inf)
        centering = self.centering.pooled(pooling)
        return replace(self, centering=centering, limits=limits, models=models, kept_training=None)

    def state(self) -> State:
        return {
            "centering": self.centering,
            "floors": self.floors,
            "limits": self.limits,
            "mixing": self.mixing,
            "features": self.features,
            "models": list(self.models.values()),
            "leaders": self.models[0].stack.leaders,
            "multiplier": self.multiplier,
            "training": self.kept_training,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        entries = dict(state)
        leaders = entries.pop("leaders")
        models = {e: model.with_leaders(leaders) for e, model in enumerate(entries.pop("models"))}
        return cls(models=models, kept_training=entries.pop("training"), **entries)


def _shareable_limits(limits: Array, values: Array) -> Array:
    """(2,): without any limit, other than 0 or 1, that only a few rows have set."""
    rows_at_limit = (values[:, None] == limits).sum(axis=0)
    is_telling = too_few(rows_at_limit) & ~np.isin(limits, [0, 1])
    return np.where(is_telling, [-np.inf, np.inf], limits)


def limits_of(values: Array) -> Array:
    """(2,): the bounds that values pile up against; minus or plus infinity where there is none.

    An event is bounded by 0 and 1 however rare it is.
    """
    extremes = np.array([values.min(), values.max()])
    unbounded = np.array([-np.inf, np.inf])
    if extremes[0] == extremes[1]:
        return unbounded
    if np.isin(values, (0, 1)).all():
        return extremes.astype(float)
    rows_at_extreme = (values[:, None] == extremes).sum(axis=0)
    return np.where(rows_at_extreme >= PILE_ROWS, extremes, unbounded)
