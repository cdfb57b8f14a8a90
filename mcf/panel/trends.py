"""The nuisances of a panel: who starts when, and how outcomes move without treatment.

Both are learnt from steps, which are a unit's changes from one time to the next, up to its start.
Steps are a study with two arms: the treated are those who start in that step. Its propensity is the
hazard of starting, and its control's outcome is the untreated trend. All times share one model of
each, with the time as a feature, so a small cohort borrows from the others.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from mcf.centering.cross_fitting import learn_nuisance
from mcf.centering.exposure import ArmExposure
from mcf.centering.remainder import MOST_NOISE, estimate_remainder
from mcf.checking import expect, expect_floats
from mcf.data import Array, Partition, Sample, Stream, generator
from mcf.data.clusters import deal
from mcf.data.features import Features
from mcf.data.outliers import tamed
from mcf.estimator import Recipe
from mcf.learners import Blend, Context, Moments, Prognosis, Stack
from mcf.learners.stack import ESTIMATE
from mcf.panel.layout import ABSENT, Panel
from mcf.parallel import Pool, block_size
from mcf.state import Saved, State

AMPLE_ROWS = 40_000  # a model learns from so many rows, or one a unit if that is more


@dataclass(frozen=True, kw_only=True)
class Trends(Saved, kind="panel_trends"):
    """Predictions from models that never saw the unit's cluster. Paths start at zero."""

    hazard: Array  # (units, times) the chance of starting then, for a unit that has not yet
    path: Array  # (outcomes, units, times) how the features move the untreated outcome
    remainder: Array  # (outcomes, units, times) a noisy but unbiased estimate of the path's error

    @classmethod
    def learn(cls, panel: Panel, units: Sample, recipe: Recipe, pool: Pool) -> Self:
        """`units` has a row for each unit, with its features at the baseline."""
        plain = cls.without_features(panel)
        if not len(units.grid):
            return plain

        steps = Steps.of(panel, units, recipe, pool)
        hazard = steps.hazard(share_starting=plain.hazard[:, 1:].ravel())
        paths = np.zeros((2, *panel.outcome.shape))
        for j, outcome in enumerate(panel.outcome):
            path, remainder = (
                steps.by_unit(each).cumsum(axis=1) for each in steps.trend(j, hazard)
            )
            paths[:, j] = path, remainder * _affordable(remainder, outcome - path, panel)
        return cls(hazard=steps.by_unit(hazard), path=paths[0], remainder=paths[1])

    @classmethod
    def without_features(cls, panel: Panel) -> Self:
        """At each time, all units have the same hazard, and none has a path of its own."""
        weight = panel.weight[:, None] * _at_risk(panel)
        starts = panel.start[:, None] == np.arange(1, len(panel.times))
        total = weight.sum(axis=0)
        hazard = np.append(0, (weight * starts).sum(axis=0) / np.where(total > 0, total, 1))
        nothing = np.zeros(panel.outcome.shape)
        return cls(hazard=np.tile(hazard, (len(panel), 1)), path=nothing, remainder=nothing)

    def check_for(self, panel: Panel) -> None:
        expect_floats(self.hazard, *panel.row.shape)
        expect((self.hazard >= 0) & (self.hazard <= 1), "probabilities")
        expect_floats(self.path, *panel.outcome.shape)
        expect_floats(self.remainder, *panel.outcome.shape)

    def state(self) -> State:
        return {"hazard": self.hazard, "path": self.path, "remainder": self.remainder}


def _at_risk(panel: Panel) -> Array:
    """(units, times - 1): whether both ends of a step are observed, and the first is untreated."""
    is_observed = ~np.isnan(np.diff(panel.outcome[0]))
    return is_observed & (np.arange(1, len(panel.times)) <= panel.start[:, None])


def _affordable(remainder: Array, residual: Array, panel: Panel) -> float:
    """The share of the correction to use. Its noise adds up over the steps, as theirs may not."""
    base = panel.cohorts[0] - 1
    untreated = (np.arange(len(panel.times)) < panel.start[:, None]) & (panel.row != ABSENT)
    counts = untreated & untreated[:, [base]]
    spreads = []
    for values in (residual, remainder):
        since = pd.DataFrame(values - values[:, [base]]).where(counts)
        spreads.append(since.iloc[:, base:].var().sum())
    return min(1, math.sqrt(MOST_NOISE * spreads[0] / (spreads[1] or np.inf)))


@dataclass(frozen=True, kw_only=True)
class Steps:
    """Every unit's step to every time but the first, unit by unit. Many are not observed."""

    sample: Sample  # its arm is whether the unit starts, and its outcomes are the changes
    time: Array  # (steps,) to which each one leads
    at_risk: Array  # (steps,) whether both ends are observed, and the first is untreated
    fold: Array  # (steps,)
    lot: Array  # (steps,) uniform draws; the least ones train if there are too many
    recipe: Recipe
    pool: Pool

    @classmethod
    def of(cls, panel: Panel, units: Sample, recipe: Recipe, pool: Pool) -> Self:
        config = recipe.config
        unit, before = np.indices((len(panel), len(panel.times) - 1)).reshape(2, -1)
        time = before + 1
        change = np.diff(panel.outcome).reshape(len(panel.outcome), -1).T
        at_risk = _at_risk(panel).ravel()

        clock = pd.DataFrame({"time": np.arange(1, len(panel.times))})
        of_time = Features.learn(clock, {"time": True})
        codes, values = of_time.encode(clock, None)
        rows = units.rows.take(unit)
        grid = units.grid.joined(of_time.grid)
        sample = Sample(
            codes=np.vstack([rows.codes, codes[:, before]]),
            values=np.vstack([rows.values, values[:, before]]),
            grid=grid,
            modifiers=len(grid),
            arms=2,
            arm=(time == panel.start[unit]).astype(int),
            outcome=np.where(at_risk[:, None], change, 0),
            weight=units.weight[unit],
            cluster=units.cluster[unit],
            frames=rows.frames,
        )
        rng = generator(config.gen_seed, Stream.PANEL)
        return cls(
            sample=tamed(sample) if config.gen_keep_outliers else sample,
            time=time,
            at_risk=at_risk,
            fold=deal(panel.start, panel.cluster, config.lc_cs_cv_k, rng)[unit],
            lot=rng.random(len(unit)),
            recipe=recipe,
            pool=pool,
        )

    def by_unit(self, values: Array) -> Array:
        """(units, times), with zero at the first time."""
        return np.pad(values.reshape(-1, self.time.max()), [(0, 0), (1, 0)])

    def _mean_by_time(self, values: Array, rows: Array) -> Array:
        """(steps,): the mean of the values among these rows at each step's time, or else zero."""
        weight = self.sample.weight * rows
        total = np.bincount(self.time, weight)
        return (np.bincount(self.time, weight * values) / np.where(total > 0, total, 1))[self.time]

    def hazard(self, share_starting: Array) -> Array:
        """(steps,). Where nobody starts, or all who are left do, there is nothing to learn."""
        hazard = share_starting.copy()
        is_open = (hazard > 0) & (hazard < 1)
        classes = Moments.of_mean(self.sample.indicators, self.sample.weight)
        model = self._learn(self.recipe.learners.probabilities, classes, is_open & self.at_risk)
        hazard[is_open] = self._predict(model, is_open)[:, 1]
        return hazard

    def trend(self, outcome: int, hazard: Array) -> tuple[Array, Array]:
        """(steps,) each: the untreated change beyond its mean at that time, and its remainder."""
        sample = self.sample
        trains = self.at_risk & (hazard < 1)
        change = sample.outcome[:, outcome]
        y = change - self._mean_by_time(change, trains & (sample.arm == 0))
        propensity = np.column_stack([1 - hazard, hazard])
        moments = Moments(
            y=y, w=ArmExposure(sample).prognosis_terms(propensity), weight=sample.weight
        )
        model = self._learn(self.recipe.learners.outcomes, moments, trains)
        predicted = self._predict(model, np.ones(len(y), bool))
        prognosis = Prognosis.of(predicted)

        # The other steps have no weight in the remainder, but they get theirs.
        residual = (y - moments.fitted(predicted)) * trains
        weighted = replace(sample, weight=sample.weight * trains)
        centred = sample.centred_arms(propensity)
        remainder = estimate_remainder(model, weighted, residual, centred, self.pool)
        return prognosis.level - hazard * prognosis.variation[:, 0], remainder

    def _learn(self, learner: Stack, moments: Moments, rows: Array) -> Blend:
        units = len(self.time) // self.time.max()
        rows = rows & (self.lot < max(AMPLE_ROWS, units) / rows.sum())
        context = Context(
            sample=self.sample.take(rows),
            partition=Partition.of_folds(self.fold[rows]),
            config=self.recipe.config,
            pool=self.pool,
        )
        (model,), _ = learn_nuisance(learner, [moments.take(rows)], context)
        return model

    def _predict(self, model: Blend, rows: Array) -> Array:
        """(these rows, terms), out of fold."""
        blocks = []
        for k in np.unique(self.fold):
            own = np.flatnonzero(rows & (self.fold == k))
            blocks += np.array_split(own, math.ceil(len(own) / block_size(len(own))))
        shared = model, self.sample, self.fold
        predicted = self.pool.map(_predict_block, blocks, *shared, label="Trends")
        return np.concatenate(predicted)[np.concatenate(blocks).argsort()]


def _predict_block(block: Array, model: Blend, sample: Sample, fold: Array) -> Array:
    return model.read(sample.rows.take(block), fold[block[0]]).prediction[:, ESTIMATE]
