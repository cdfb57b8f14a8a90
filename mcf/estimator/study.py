"""A fit together with the caller's names and rows: all that a trained model is."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd

from mcf.centering import Centering
from mcf.checking import Expected, expect, expect_indices
from mcf.config import Config, as_names
from mcf.data import Array, Partition, Rows
from mcf.data.arms import Arms
from mcf.data.columns import as_labels, require_columns
from mcf.data.grouping import Cells
from mcf.data.outcomes import outcome_names
from mcf.data.reach import shareable_reach
from mcf.data.recognition import KnownRows
from mcf.data.schema import Schema, read_weights
from mcf.designs import Design, Question, Scores, Target
from mcf.disclosure import FEWEST_ROWS, too_few
from mcf.estimator.effect_model import Effects
from mcf.estimator.fitted import WITHOUT_ROWS, Fit
from mcf.estimator.fitting import Recipe, fit, prepare
from mcf.estimator.guards import check_study
from mcf.learners import Learners, learners_for
from mcf.learners.learner import Record
from mcf.learners.own import UnsavedEstimator
from mcf.parallel import open_pool
from mcf.problems import NotApplicable, listing, require_among, suggestion
from mcf.state import Saved, State

SET_ASIDE = -2  # a training row that had no weight, or served only centering or selection


class Which(TypedDict, total=False):
    """The keywords that pick among a model's effects."""

    treatment: Any
    control: Any
    outcome: Any  # a name, or a list of names


def absorbed_names(centering: Centering, schema: Schema) -> list[str]:
    return [schema.name_of(grouping.features) for grouping in centering.absorbed]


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
        cls,
        frame: pd.DataFrame,
        config: Config,
        kind: type[Design],
        learners: Learners,
        is_checked: bool = False,
    ) -> Self:
        """A frame that the package has made from checked data needs no guards."""
        require_columns(frame, config.columns)
        kept = frame[list(config.columns)]  # pandas copies it only if the caller changes theirs
        position = np.flatnonzero(read_weights(kept, config.var_w_name) > 0)
        present = kept if len(position) == len(kept) else kept.iloc[position]

        with open_pool(config) as pool:
            design = kind.learn(present, config)
            observed = design.read(present)
            schema = Schema.learn(present, config)
            sample, order = schema.sample(present, observed, design.arms, config, not is_checked)
            if not is_checked:
                check_study(present.iloc[order], sample, schema, design, config)
            recipe, sample = prepare(
                sample, Recipe(design=design, learners=learners, config=config), pool
            )
            fitted = fit(sample, recipe, pool)
            recipe = recipe.finished(fitted)
        position = position[order][fitted.training.estimates]
        return cls(recipe=recipe, schema=schema, fit=fitted, frame=kept, position=position)

    def retrain(self, frame: pd.DataFrame, config: Config) -> Study:
        """Another study of the same design, with the same learners."""
        return Study.train(frame, config, type(self.design), self.recipe.learners)

    def with_recipe(self, config: Config, learners: Learners) -> Self:
        """The same fit, whose later work has these keywords and learners."""
        return replace(self, recipe=replace(self.recipe, config=config, learners=learners))

    def without_rows(self) -> Self:
        """The study for a file without data, in which nothing rests on a few rows."""
        if not self.has_rows:
            return self
        self.require_shareable("A file without data")
        present = self.frame[read_weights(self.frame, self.config.var_w_name) > 0]
        features, pooling = self.schema.features.shareable(present)
        features = replace(features, reach=shareable_reach(self.schema.features, present))
        return replace(
            self,
            schema=replace(self.schema, features=features),
            fit=replace(self.fit.pooled(pooling), floors=self.shareable_floors),
            frame=pd.DataFrame(),
            position=self.position[:0],
        )

    def require_shareable(self, product: str) -> None:
        """Refuse to let the results of an arm, or of an outcome's class, of a few rows leave."""
        counted = [
            (arms.name, arms.labels, np.bincount(arm, minlength=len(arms.labels)))
            for arms, arm in self.design.choices(self.scores.sample)
        ]
        for name, _ in self.design.classes:
            codes, labels = as_labels(self.frame[name].iloc[self.position])
            counted.append((name, labels, np.bincount(codes)))
        for name, labels, rows in counted:
            for rare in np.flatnonzero(too_few(rows)):
                raise NotApplicable(
                    f"{product} holds nothing that rests on fewer than {FEWEST_ROWS} rows, but "
                    f"{name!r} is {labels[rare]!r} in {rows[rare]}. Merge that label with another, "
                    "or train without its rows."
                )

    @property
    def shareable_floors(self) -> Array:
        """(arms,): the floors. Where one row sets each, the mean of the lowest few stands in."""
        if self.config.cs_type != "min_max" or not self.has_rows:
            return self.floors
        by_arm = zip(self.scores.propensity.T, self.scores.sample.indicators.T, strict=True)
        lowest = [np.sort(propensity[in_arm])[:FEWEST_ROWS] for propensity, in_arm in by_arm]
        # The mean of equal numbers may be rounded to just above them.
        return np.array([min(each.mean(), each.max()) for each in lowest])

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

    @property
    def centering(self) -> Centering:
        return self.fit.centering

    @property
    def absorbed(self) -> list[str]:
        """The names of the groups within which the scored rows are compared."""
        return absorbed_names(self.centering, self.schema)

    @property
    def absorbed_cells(self) -> list[Cells]:
        """Those groups."""
        return self.fit.absorbed_cells

    def effect_records(self) -> list[list[Record]]:
        """For each equation, what its learners achieved, with losses in its own units."""
        return [
            [each._replace(loss=each.loss * model.scale**2) for each in model.stack.records()[0]]
            for model in self.fit.models.values()
        ]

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
    def trained(self) -> Study:
        """The study whose rows trained the model. It is another if these rows were held out."""
        return self

    @property
    def for_tests(self) -> Study:
        """The study that tests of heterogeneity read. A panel has another."""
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
        learners = self.config.estimators.values()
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

    def outcomes(self, name: Any = None) -> list[int]:
        """The positions of the named outcome, of those in a list, or of all."""
        names = self.design.outcomes
        if name is None:
            return list(range(len(names)))
        wanted = name if isinstance(name, list) else [name]
        if not wanted:
            raise ValueError("The list of outcomes is empty. Leave it out to get all.")
        for each in wanted:
            require_among(each, names, "an outcome of this model")
        return [names.index(each) for each in dict.fromkeys(wanted)]

    def outcome(self, name: Any = None, keyword: str = "outcome") -> int:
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

    def check_parts(self) -> None:
        """Check every part of a loaded study, and that they belong together."""
        design = self.design
        config = self.config
        expect(isinstance(design, Design), "a design")
        expected = Expected(
            sizes=self.schema.features.grid.size,
            arms=len(design.arms.labels),
            classes=design.classes_assigned,
            terms=len(design.responses),
        )
        for part in (design, self.schema, self.fit):
            part.check(expected)

        named = {
            *as_names(design.arms.name),
            *design.treatment_columns,
            *self.schema.features.names,
        }
        outcomes = outcome_names(config.var_y_name, design.classes)
        expect(design.outcomes == outcomes, "the outcomes that the keywords name")
        expect(named.issubset(config.columns), "the columns that the keywords name")
        expect(self.fit.features < self.schema.modifiers, "effects that vary with modifiers only")
        if any(model.level is not None for model in self.fit.models.values()):
            expect(self.schema.modifiers == len(expected.sizes), "a level that all rows have")
        if self.has_rows:
            expect(set(self.frame.columns).issuperset(config.columns), "the training columns")
            expect(self.scores.labels == design.arms.labels, "scores of the design's arms")
            expect_indices(self.position, len(self.scores.sample), below=len(self.frame))
            expect(np.bincount(self.position) <= 1, "one score for each row")

    def state(self) -> State:
        return {
            "keywords": self.recipe.saved_keywords(),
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
