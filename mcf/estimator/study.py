"""A fit together with the caller's names and rows: all that a trained model is."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd

from mcf.config import Config
from mcf.data import Array, Partition, Rows
from mcf.data.arms import Arms
from mcf.data.columns import require_columns
from mcf.data.recognition import KnownRows
from mcf.data.schema import Schema, read_weights
from mcf.designs import Design, Question, Scores, Target
from mcf.estimator.effect_model import Effects
from mcf.estimator.fitted import WITHOUT_ROWS, Fit
from mcf.estimator.fitting import Recipe, fit
from mcf.estimator.guards import check_study
from mcf.learners import Learners, learners_for
from mcf.learners.own import UnsavedEstimator
from mcf.parallel import open_pool
from mcf.problems import NotApplicable, listing, require_among, suggestion
from mcf.state import Saved, State

SET_ASIDE = -2  # a training row that had no weight, or served only centering or selection
ESTIMATOR_KEYWORDS = ("lc_estimator", "lc_propensity_estimator")


class Which(TypedDict, total=False):
    """The keywords that pick among a model's effects."""

    treatment: Any
    control: Any
    outcome: Hashable


@dataclass(frozen=True, kw_only=True)
class Study(Saved, kind="study"):
    """A trained model. Later stages ask it, and never look inside its `fit`."""

    recipe: Recipe
    schema: Schema
    fit: Fit
    frame: pd.DataFrame  # the training rows' columns that have a role
    position: Array  # where each row of the scores is in that frame

    @classmethod
    def train(
        cls, frame: pd.DataFrame, config: Config, kind: type[Design], learners: Learners
    ) -> Self:
        require_columns(frame, config.columns)
        kept = frame[list(config.columns)].copy()
        position = np.flatnonzero(read_weights(kept, config.var_w_name) > 0)
        present = kept if len(position) == len(kept) else kept.iloc[position]

        with open_pool(config) as pool:
            design = kind.learn(present, config)
            observed = design.read(present)
            schema = Schema.learn(present, config)
            sample, order = schema.sample(present, observed, design.arms, config)
            check_study(present.iloc[order], sample, schema, design, config)
            recipe = Recipe(design=design, learners=learners, config=config)
            fitted = fit(sample, recipe, pool)
        position = position[order][fitted.training.estimates]
        return cls(recipe=recipe, schema=schema, fit=fitted, frame=kept, position=position)

    def retrain(self, frame: pd.DataFrame, config: Config) -> "Study":
        """Another study of the same design, with the same learners."""
        return Study.train(frame, config, type(self.design), self.recipe.learners)

    def without_rows(self) -> Self:
        fit = replace(self.fit, kept_training=None)
        return replace(self, fit=fit, frame=pd.DataFrame(), position=self.position[:0])

    # What it is

    @property
    def config(self) -> Config:
        return self.recipe.config

    @property
    def design(self) -> Design:
        return self.recipe.design

    @property
    def arms(self) -> Arms:
        """Those that were assigned."""
        return self.design.arms

    @property
    def effect_features(self) -> Array:
        """The features that effects may vary with, after any selection."""
        return self.fit.features

    @property
    def floors(self) -> Array:
        """(arms,): the least propensities that count as support."""
        return self.fit.floors

    def limits(self, response: int) -> Array:
        """(2,): the least and the greatest value that a response can take."""
        return self.fit.limits[response]

    def read_rows(self, frame: pd.DataFrame) -> Rows:
        return self.schema.rows(frame, self.arms, self.config)

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """Costly results that several methods share, such as the validator's refits."""
        return {}

    # Its scored rows

    @property
    def trained(self) -> "Study":
        """The study whose rows trained the model. It is another if these rows were held out."""
        return self

    @property
    def is_held_out(self) -> bool:
        return self.trained is not self

    @property
    def has_rows(self) -> bool:
        return self.fit.kept_training is not None

    def require_rows(self) -> None:
        if not self.has_rows:
            raise NotApplicable(WITHOUT_ROWS)

    @property
    def lacks_learners(self) -> bool:
        """Whether it was trained with a caller's learners, and loaded without them."""
        learners = (getattr(self.config, name) for name in ESTIMATOR_KEYWORDS)
        return any(isinstance(learner, UnsavedEstimator) for learner in learners)

    def require_learners(self, method: str) -> None:
        if self.lacks_learners:
            raise NotApplicable(
                f"{method} retrains with your own learners, and a saved file does not hold "
                "them. Train the model again with lc_estimator and lc_propensity_estimator."
            )

    @property
    def scores(self) -> Scores:
        return self.fit.training.scores

    @cached_property
    def partition(self) -> Partition:
        """That of the scored rows."""
        training = self.fit.training
        return training.partition.take(training.estimates)

    def out_of_bag(self, equation: int) -> Effects:
        """The scored rows' effects, from models that did not see them."""
        if self.is_held_out:
            return self.fit.predict(self.scores.sample.rows, equation)
        return self.fit.out_of_bag(equation)

    def leaves(self, rows: Rows, equation: int, trees: int) -> Array:
        """(trees, rows): each row's leaf in about so many trees, half by half."""
        by_half = self.fit.leaves(rows, equation, trees)
        if by_half is None:  # without trees, all rows are alike
            return np.zeros((len(self.partition.halves), len(rows)), int)
        return np.concatenate(by_half)

    @cached_property
    def score_row(self) -> Array:
        """For each row of the training frame, its row in the scores, or SET_ASIDE."""
        rows = np.full(len(self.frame), SET_ASIDE)
        rows[self.position] = np.arange(len(self.scores.sample))
        return rows

    @property
    def observed_columns(self) -> list[Hashable]:
        """Those that say what happened to a row, such as its arm and its outcomes."""
        config = self.config
        baseline = (*config.confounders, *config.var_propensity_name)
        sampling = (config.var_w_name, config.var_cluster_name)
        return [name for name in config.columns if name not in (*baseline, *sampling)]

    @cached_property
    def known_rows(self) -> KnownRows:
        return KnownRows(
            frame=self.frame,
            readers=self.schema.modifier_readers,
            baseline=(*self.config.var_x_name_adjust, *self.config.var_propensity_name),
            observed=self.observed_columns,
        )

    # From the caller's labels to targets

    def outcomes(self, name: Hashable = None) -> list[int]:
        """The position of the named outcome, or of all."""
        names = self.design.outcomes
        if name is None:
            return list(range(len(names)))
        require_among(name, names, "an outcome of this model")
        return [names.index(name)]

    def outcome(self, name: Hashable = None, keyword: str = "outcome") -> int:
        """The position of the named outcome, or of the only one."""
        first, *others = self.outcomes(name)
        if others:
            names = listing(self.design.outcomes)
            raise ValueError(f"Say which outcome: {keyword}= one of {names}.")
        return first

    def targets(self, treated: bool = False, /, **which: Unpack[Which]) -> list[Target]:
        """A target for each outcome and contrast that the caller's labels allow."""
        for name in which.keys() - Which.__annotations__.keys():
            raise TypeError(f"{name!r} is not a keyword. {suggestion(name, Which.__annotations__)}")
        if treated:
            self.design.require(Question.TREATED, "An effect on the treated")
        pairs = self.design.contrasts(which.get("treatment"), which.get("control"))
        return [
            Target(outcome=outcome, arm=arm, control=control, treated=treated)
            for outcome in self.outcomes(which.get("outcome"))
            for arm, control in pairs
        ]

    def outcome_targets(self, **which: Unpack[Which]) -> list[Target]:
        """As `targets`, where these must all be of one outcome."""
        targets = self.targets(**which)
        self.outcome(which.get("outcome"))
        return targets

    def target(self, **which: Unpack[Which]) -> Target:
        """The only target that the labels allow, or an error that says which is missing."""
        targets = self.outcome_targets(**which)
        if len(targets) > 1:
            labels = listing(self.arms.labels[target.arm] for target in targets)
            raise ValueError(f"Say which arm: treatment= one of {labels}.")
        return targets[0]

    # Saving

    def state(self) -> State:
        keywords = self.config.all_keywords()
        for name in ESTIMATOR_KEYWORDS:
            if keywords[name] is not None:
                keywords[name] = UnsavedEstimator(repr(keywords[name]))
        return {
            "keywords": keywords,
            "design": self.design,
            "schema": self.schema,
            "fit": self.fit,
            "frame": self.frame,
            "position": self.position,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        entries = dict(state)
        config = Config.parse(entries.pop("keywords"))
        recipe = Recipe(design=entries.pop("design"), learners=learners_for(config), config=config)
        return cls(recipe=recipe, **entries)
