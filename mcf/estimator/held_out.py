"""A trained model beside rows that it never saw, whose own outcomes give the scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from mcf.centering import Centering, Predicted
from mcf.centering.cross_fitting import learn_nuisance
from mcf.config import Config
from mcf.data import Array, Partition, Role, Sample
from mcf.data.columns import require_columns
from mcf.data.features import EVEN_BINS, Features
from mcf.data.grouping import Cells, Grouping
from mcf.data.identity import NEW
from mcf.data.partition import deal_partition
from mcf.data.schema import Schema, read_weights
from mcf.designs import Scores
from mcf.estimator.fitting import Recipe, prepare
from mcf.estimator.guards import check_study
from mcf.estimator.nuisances import absorb_groups, with_remainder
from mcf.estimator.study import Study, absorbed_names
from mcf.learners import Context, Moments, learners_for
from mcf.parallel import open_pool
from mcf.problems import NotApplicable

TRAINED_SHARES = np.linspace(0, 1, 11)  # the weights that a trained nuisance may get
LOG_LOSS_FLOOR = 1e-12  # keeps the log loss finite
TELLING_EDGES = 8  # fewer rounded edges might agree by chance
HOLD_OUT = "Evaluate on rows that were held out. For training rows, use predict() and validator."


@dataclass(frozen=True, kw_only=True)
class HeldOutStudy(Study):
    """The `fit` is the trained model's, and the rows and their scores are the test set's."""

    source: Study
    held_scores: Scores
    held_partition: Partition
    held_absorbed: list[str]
    held_groups: list[Cells]

    @classmethod
    def of(cls, study: Study, frame: pd.DataFrame) -> Self:
        """Score the frame's rows, none of which may have trained the study."""
        config = _config_for(study.config, frame)
        require_columns(frame, config.columns, " evaluate needs outcomes, arms and all features.")
        frame = frame.copy()
        position = np.flatnonzero(read_weights(frame, config.var_w_name) > 0)
        present = frame.iloc[position]
        design = study.design
        sample, order = study.schema.sample(present, design.read(present), design.arms, config)
        present = present.iloc[order]

        # The rows get bins of their own, as they may lie where the model's bins are coarse.
        own_schema = Schema.learn(present, config)
        _refuse_training_rows(study, frame.iloc[position], own_schema.features)
        own_rows = own_schema.rows(present, design.arms, config)
        own_sample = replace(
            sample,
            codes=own_rows.codes,
            values=own_rows.values,
            grid=own_schema.features.grid,
            modifiers=own_schema.modifiers,
            frames=own_rows.frames,
        )
        recipe = replace(study.recipe, config=config)
        refit = recipe.with_keywords(fs_yes=False, lc_cs_cv=True)
        if study.lacks_learners:
            refit = refit.with_keywords(lc_estimator=None, lc_propensity_estimator=None)
            refit = replace(refit, learners=learners_for(refit.config))
        check_study(present, own_sample, own_schema, design, refit.config)

        with open_pool(config) as pool:
            _, own_sample = prepare(own_sample, refit, pool)
            sample = replace(
                sample, arm=own_sample.arm, outcome=own_sample.outcome, columns=own_sample.columns
            )
            estimates = np.full(len(sample), Role.ESTIMATES, np.int8)
            partition = deal_partition(sample, estimates, config)
            context = Context(
                sample=own_sample, partition=partition, config=refit.config, pool=pool
            )
            own, predicted = _nuisances(study.centering, sample, refit, context)
            if sample.known_propensity is None:
                own = replace(own, absorbed=_confounding_groups(study, own_schema))
            own, predicted = absorb_groups(own, predicted, design, refit.learners, context)
            # The model's effects stay out of the scores, which are to judge them.
            scores = design.scores(sample, predicted, None, config)
            scores = with_remainder(design, scores, own, own_sample, pool)
        return cls(
            recipe=recipe,
            schema=study.schema,
            fit=study.fit,
            frame=frame,
            position=position[order],
            source=study,
            held_scores=scores,
            held_absorbed=absorbed_names(own, own_schema),
            held_groups=[grouping.cells(own_sample) for grouping in own.absorbed],
            held_partition=partition,
        )

    @property
    def trained(self) -> Study:
        return self.source

    def for_saving(self) -> Study:
        return self.source

    @property
    def has_rows(self) -> bool:
        return True

    @property
    def scores(self) -> Scores:
        return self.held_scores

    @cached_property
    def partition(self) -> Partition:
        return self.held_partition

    @property
    def absorbed(self) -> list[str]:
        return self.held_absorbed

    @property
    def absorbed_cells(self) -> list[Cells]:
        return self.held_groups

    @property
    def floors(self) -> Array:
        return self.held_scores.floors


def _confounding_groups(study: Study, own_schema: Schema) -> list[Grouping]:
    """Those that training absorbed. In a test set's smaller cells, it might not show."""
    trained_names = study.schema.features.names
    own_names = own_schema.features.names
    groupings = []
    for grouping in study.centering.absorbed:
        names = [trained_names[feature] for feature in grouping.features]
        features = tuple(own_names.index(name) for name in names if name in own_names)
        if features:
            groupings.append(Grouping(features))
    return groupings


def _config_for(config: Config, frame: pd.DataFrame) -> Config:
    """Rows without weights count alike, and those without known propensities get estimates."""
    require_columns(frame, [])
    if config.var_w_name not in frame.columns:
        config = replace(config, var_w_name=None)
    if not set(config.var_propensity_name) & set(frame.columns):
        config = replace(config, var_propensity_name=())
    return config


def _refuse_training_rows(study: Study, frame: pd.DataFrame, features: Features) -> None:
    """Refuse rows that trained the model. `features` has the bins that these rows give."""
    if not study.has_rows:
        if _have_equal_bins(study.schema.features, features, frame):
            raise NotApplicable(f"These are the rows that trained the model. {HOLD_OUT}")
        return
    recognised = study.known_rows.find(frame)
    weight = read_weights(study.frame, study.config.var_w_name)
    trained = (recognised.position != NEW) & (weight[recognised.position] > 0)
    if trained.any():
        raise NotApplicable(
            f"{trained.sum():,} of these {len(frame):,} rows trained the model, such as that "
            f"with the label {frame.index[trained].tolist()[0]!r}. {HOLD_OUT}"
        )
    if recognised.unsure.any():
        raise NotApplicable(
            "It cannot be told whether these rows trained the model: each equals some training "
            "row, as their columns have few values. If they were held out, pass a pandas frame "
            "with index labels that no training row has."
        )


def _have_equal_bins(trained: Features, own: Features, frame: pd.DataFrame) -> bool:
    """Two samples never give a continuous feature the same quantiles, even once they are pooled."""
    edges_of = dict(zip(trained.names, trained.edges, strict=True))
    is_pooled = trained.reach is not None
    comparable = own.shareable(frame)[0] if is_pooled else own
    return any(
        len(edges) >= EVEN_BINS
        and np.diff(edges).std() > np.diff(edges).mean() / 2  # Whole numbers are evenly spaced.
        and len(compared) >= TELLING_EDGES
        and np.array_equal(compared, edges_of.get(name, []))
        for name, edges, compared in zip(own.names, own.edges, comparable.edges, strict=True)
    )


def _nuisances(
    trained: Centering, sample: Sample, recipe: Recipe, context: Context
) -> tuple[Centering, Predicted]:
    """Predict each nuisance by the trained model and by cross-fitting, and blend the two.

    The trained model has seen more rows. But these may lie elsewhere, or have been assigned in
    another way, and a wrong propensity would let the model's own errors into the scores. The
    centering that is returned has the cross-fitted models.
    """
    models = {}
    predicted: Predicted = {}
    for nuisance in recipe.design.nuisances(context.sample, recipe.learners):
        name = nuisance.name
        equations = list(nuisance.equations(predicted))
        models[name], refitted = learn_nuisance(nuisance.learner, equations, context)
        predicted[name] = [
            _blend(trained.predict(name, sample.rows, j), refitted[j], moments)
            for j, moments in enumerate(equations)
        ]
    return Centering(models), predicted


def _blend(trained: Array | None, refitted: Array, moments: Moments) -> Array:
    """Return the mixture (rows, terms) of two predictions that has the least loss."""
    if trained is None:
        return refitted

    def mixture(share: float) -> Array:
        return refitted + share * (trained - refitted)

    return mixture(min(TRAINED_SHARES, key=lambda share: _loss(mixture(share), moments)))


def _loss(prediction: Array, moments: Moments) -> float:
    """The log loss where y holds classes, and else the squared error of the equation."""
    if moments.y.ndim == 2:
        by_row = -np.log((moments.y * prediction).sum(axis=1).clip(LOG_LOSS_FLOOR))
    else:
        by_row = (moments.y - (moments.w * prediction).sum(axis=1)) ** 2
    return float(moments.weight @ by_row)
