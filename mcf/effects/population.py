"""The rows of a frame to predict, and which of them trained the model."""

from collections.abc import Hashable, Iterator
from copy import copy
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data import Array, Rows
from mcf.data.columns import aligned, require_columns
from mcf.data.features import Reader
from mcf.data.foreign import as_pandas
from mcf.data.identity import NEW
from mcf.data.schema import read_weights
from mcf.designs import Question, Target
from mcf.effects.cuts import follows_exactly, is_cut_from, is_trimmed, may_coincide
from mcf.effects.predictions import Predictions
from mcf.estimator import Study
from mcf.problems import NotApplicable

# What groups must not be cut from
TREATMENT = "treatment"
OUTCOME = "outcome"
EFFECTS = "individual effects"

UNSURE = (
    "depends on which training rows these are, if any. That cannot be told, as their columns have "
    "few values. Keep the training frame's index; or, for new rows, use index labels that no "
    "training row has."
)
ONLY_ROLES = " The model keeps only columns with a role; for others, use model.predict(df)."
UNSURE_SHARE = 0.01  # so few rows may be mistaken for their twins without harm
WEIGHT_TOLERANCE = 1e-3  # weights that differ by this share were only rounded


class Population:
    """A frame's rows beside a study's. Without a frame, they are the study's own."""

    def __init__(self, study: Study, frame: pd.DataFrame | None) -> None:
        self.study = study if frame is None else study.trained
        self.obstacle = ""  # why the rows are not simply scored rows
        self.is_unsure = False  # whether it cannot be told which training rows they are, if any
        if frame is None:
            self.frame = study.frame
            self.score_row = study.score_row
            self.keeps_score = self.scored  # whether a row's score speaks for it
            return
        frame = as_pandas(frame)
        require_columns(frame, [])
        self.frame = frame.copy()
        self.score_row = np.full(len(frame), NEW)
        self.keeps_score = np.zeros(len(frame), bool)
        self.rows = self.study.read_rows(self.frame)
        if self.study.has_rows:
            self._recognise()
        else:
            self.obstacle = "the model has none"

    def _recognise(self) -> None:
        config = self.study.config
        position, altered, unsure = self.study.known_rows.find(self.frame)
        self.score_row = np.where(position == NEW, NEW, self.study.score_row[position])
        self.keeps_score = self.scored & ~altered
        self.is_unsure = unsure.mean() > UNSURE_SHARE
        if doubtful := np.count_nonzero(unsure & (position == NEW)):
            self.obstacle = (
                f"it cannot be told which training rows {doubtful:,} of these are, if any"
            )
        elif new := np.count_nonzero(position == NEW):
            self.obstacle = f"{new:,} of these rows are new"
        elif not self.scored.any():
            self.obstacle = "all of these rows were set aside"
        elif np.bincount(position).max() > 1:
            self.obstacle = "some of these rows are repeated"
        elif altered.any():
            self.obstacle = "these rows' arms or outcomes have changed"
        elif config.var_w_name is not None:
            then = read_weights(self.study.frame, config.var_w_name)[position]
            if config.var_w_name not in self.frame.columns:
                self.weight = then / then.max()
            elif not np.allclose(self.weight, then / then.max(), WEIGHT_TOLERANCE, 0):
                self.obstacle = "these rows' weights have changed"

    def only(self, rows: Array) -> Self:
        """The same population, in which only the rows where `rows` is true have weight."""
        part = copy(self)
        part.predictions = self.predictions  # They are computed once for both.
        part.weight = self.weight * rows
        return part

    @cached_property
    def rows(self) -> Rows:
        if self.scored.all():  # no need to read the frame again
            return self.study.scores.sample.rows.take(self.score_row)
        return self.study.read_rows(self.frame)

    @cached_property
    def predictions(self) -> Predictions:
        """Each row's effects, propensities and outcomes."""
        study = self.study
        out_of_bag = np.full(len(self.frame), NEW) if study.is_held_out else self.score_row
        return Predictions(study.fit, study.recipe, out_of_bag, lambda: self.rows)

    @cached_property
    def scored(self) -> Array:
        """Whether each row has a score and an out-of-bag effect."""
        return self.score_row >= 0

    @cached_property
    def in_scores(self) -> Array:
        """Whether each row of the scores is among these rows."""
        return self.on_scores(self.scored, False)

    @cached_property
    def counted(self) -> Array:
        """Whether each row enters aggregates, given support."""
        return self.scored if self.is_training else self.weight > 0

    @property
    def is_training(self) -> bool:
        """Whether aggregates are means of the rows' own scores alone, as of held-out rows too."""
        return not self.obstacle

    @property
    def is_test_set(self) -> bool:
        """Whether most rows bring arms and outcomes that no aggregate would use."""
        names = self.study.observed_columns
        if self.is_training or not set(names) <= set(self.frame.columns):
            return False
        unused = self.frame[names].notna().all(axis=1).to_numpy() & ~self.keeps_score
        return bool(unused.mean() > 0.5)

    @cached_property
    def weight(self) -> Array:
        """New rows count alike unless they bring the weight column."""
        name = self.study.config.var_w_name
        return read_weights(self.frame, name if name in self.frame.columns else None)

    @cached_property
    def arm(self) -> Array:
        """Each row's arm; -1 for training rows that are left out of aggregates."""
        if self.is_training:
            return np.where(self.scored, self.study.scores.sample.arm[self.score_row], -1)
        design = self.study.design
        for name in (name for name in design.treatment_columns if name not in self.frame.columns):
            raise NotApplicable(
                f"Effects on the treated among new rows need their column {name!r}."
            )
        return design.read_assignment(self.frame).arm

    @cached_property
    def far_outside(self) -> Array:
        """Whether each row lies far beyond the training rows in some feature."""
        unseen = (self.score_row == NEW) | self.study.is_held_out
        if self.study.config.cs_type == "off" or not unseen.any():
            return np.zeros(len(self.frame), bool)
        return unseen & self.study.schema.far_outside(self.frame)

    def supported(self, target: Target) -> Array | None:
        """Whether each row has common support; None if nothing is known of that."""
        if self.study.is_held_out:  # These rows are compared with each other.
            return self.scored & self.study.scores.supported(target)[self.score_row.clip(0)]
        propensity = self.predictions.propensity
        if propensity is None:
            return ~self.far_outside if self.far_outside.any() else None
        support = self.study.design.support(propensity, self.study.floors)
        return support[:, target.needs_support].all(axis=1) & ~self.far_outside

    # What the rows were chosen by

    def feature_values(self, rows: Array) -> tuple[Array, Array]:
        """The features (features, rows) where `rows` is true, and whether each is ordered."""
        readers = self.study.schema.features.readers[: len(self.rows.codes)]
        return _read_features(readers, self.frame[rows])

    def source_of(self, member: Array) -> str | None:
        """Name the results of these same rows that groups were cut from, if that shows.

        `member` is each row's group. A plain rule in the features is legitimate, however well it
        separates something else.
        """
        if not self.keeps_score.any():
            return None
        rows = self.score_row[self.keeps_score]
        member = member[self.keeps_score]
        for source, values in self._suspects():
            if is_cut_from(values[rows], member) and not self._by_chance(source, rows, member):
                legitimate = follows_exactly(*self.feature_values(self.keeps_score), member)
                return None if legitimate else source
        return None

    @cached_property
    def selected_by(self) -> str | None:
        """Name the results by which these rows were picked among the scored ones, if that shows."""
        if not self.keeps_score.any() or self.in_scores.all():
            return None
        study = self.study
        kept = self.in_scores
        strata = [np.ones(len(kept), bool), *study.scores.sample.indicators.T]
        for source, values in self._suspects():
            if source == TREATMENT:  # Those of one arm have effects on the treated.
                continue
            trimmed = source == OUTCOME and any(is_trimmed(values[s], kept[s]) for s in strata)
            is_cut = any(is_cut_from(values[s], kept[s].astype(int)) for s in strata)
            if trimmed or (is_cut and not self._by_chance(source, strata[0], kept)):
                everyone = study.frame.iloc[study.position]
                features, ordered = _read_features(study.schema.features.readers, everyone)
                return None if follows_exactly(features, ordered, kept.astype(int)) else source
        return None

    def _by_chance(self, source: str, rows: Array, member: Array) -> bool:
        """A cluster's rows share the models that left it out, and so their predictions' errors."""
        cluster = self.study.scores.sample.cluster[rows]
        return source == EFFECTS and may_coincide(member, cluster)

    def _suspects(self) -> Iterator[tuple[str, Array]]:
        """Yield each variable of the scored rows that must not choose them, after its kind."""
        study = self.study
        scores = study.scores
        yield TREATMENT, scores.sample.arm
        for in_arm in scores.sample.indicators.T:
            yield TREATMENT, in_arm
        for amount in study.design.amounts(scores.sample).values():
            yield TREATMENT, amount
        for response in scores.response.T:
            yield OUTCOME, response
        if study.is_held_out:  # The predicted effects owe nothing to these rows.
            return
        for equation in range(len(study.design.responses)):
            for one, other in combinations(study.out_of_bag(equation).estimate.T, 2):
                yield EFFECTS, one - other
        own = Population(study, None)
        for target in study.targets():
            if study.design.divisor(target) is not None:
                ratio = study.design.individual_estimate(target, own.predictions)
                yield EFFECTS, ratio[study.position]

    # Refusals

    def require_training(self, method: str, question: Question | None = None) -> None:
        """Refuse a method that works on the rows' own scores, unless they have some."""
        self.study.require_rows()
        if question is not None:
            self.study.design.require(question, method)
        if not self.is_training:
            raise NotApplicable(
                f"{method} works on the rows' own scores, but {self.obstacle}. Use "
                "model.predict() for the training rows, or model.evaluate(df) for held-out ones."
            )
        self.require_averages()

    @property
    def why_no_averages(self) -> str:
        """Why any aggregate of these rows would mislead; or an empty string."""
        if self.selected_by is not None:
            return (
                f"These training rows were picked by their own {self.selected_by}, and so have no "
                "averages. Use all rows, or pick them by what was fixed before treatment. To tame "
                "extreme outcomes, cap them and train again."
            )
        if self.is_unsure and not self.is_training and (self.scored.any() or self.is_test_set):
            return f"An average {UNSURE}"
        return ""

    def require_averages(self) -> None:
        if reason := self.why_no_averages:
            raise NotApplicable(reason)

    def require_sure(self, method: str) -> None:
        """Refuse a method that needs to know which training row each row is."""
        if self.is_unsure:
            raise NotApplicable(f"{method} {UNSURE}")

    def column(self, column: Hashable | pd.Series) -> pd.Series:
        """A column of the frame, or a Series aligned with it by index."""
        column = as_pandas(column, self.frame.index)
        if isinstance(column, pd.Series):
            return aligned(column, self.frame.index)
        if not isinstance(column, Hashable):
            raise ValueError(f"Pass a column name or a Series, not a {type(column).__name__}.")
        hint = ONLY_ROLES if self.frame is self.study.trained.frame else ""
        require_columns(self.frame, [column], hint)
        return self.frame[column]

    def on_scores(self, values: Array, absent: Any) -> Array:
        """Values by row of the frame, rearranged by row of the scores."""
        shape = (len(self.study.scores.sample), *values.shape[1:])
        arranged = np.full(shape, absent, values.dtype)
        arranged[self.score_row[self.scored]] = values[self.scored]
        return arranged


def _read_features(readers: list[Reader], frame: pd.DataFrame) -> tuple[Array, Array]:
    values = [reader.read(frame[reader.name])[0] for reader in readers]
    ordered = np.array([reader.ordered for reader in readers], bool)
    return np.reshape(values, (len(readers), len(frame))), ordered
