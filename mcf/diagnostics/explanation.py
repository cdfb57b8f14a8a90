"""Why a row's predicted effect is high or low: each feature's share of it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.config import Names
from mcf.data import Array, Rows, Stream, generator
from mcf.data.columns import as_numbers, holds_text
from mcf.data.foreign import as_pandas
from mcf.data.identity import NEW
from mcf.designs import Target
from mcf.diagnostics.shapley import Game
from mcf.effects import Population
from mcf.effects.predictions import Predictions
from mcf.estimator import Study
from mcf.glossary import Glossary
from mcf.plots import Axes
from mcf.plots.shares import plot_all_shares, plot_row_shares
from mcf.problems import NotApplicable, check_count
from mcf.tables import number

BASE = "base"
# By default, a row gets as many walks as cost about so many predictions, within these limits.
PREDICTIONS_A_ROW = 1200
FEWEST_WALKS = 16
MOST_WALKS = 100


@dataclass(frozen=True, kw_only=True)
class EffectFunction:
    """One contrast's predicted effect, as a function of the features of new rows."""

    study: Study
    outcome: int
    treatment: Any
    control: Any

    @classmethod
    def of(cls, study: Study, effects: pd.DataFrame) -> Self:
        """That which gave a table of individual `effects`."""
        return cls(
            study=study.trained,
            outcome=study.outcome(effects.attrs["outcome"]),
            treatment=effects.attrs["treatment"],
            control=effects.attrs["control"],
        )

    def __call__(self, data: Any) -> Array:
        """Predict a frame; or an array, with the ordered features and then the unordered ones."""
        frame = as_pandas(data)
        if not isinstance(frame, pd.DataFrame):
            features = list(self.study.config.features)
            frame = pd.DataFrame(np.atleast_2d(data), columns=features).infer_objects()
        return self.of_rows(self.study.read_rows(frame))

    def of_rows(self, rows: Rows, sketch: int | None = None) -> Array:
        """The effects themselves, or those in one of the fit's quicker sketches."""
        study = self.study
        fit = study.fit if sketch is None else study.fit.sketched(sketch)
        design = study.design
        recipe = study.recipe.with_keywords(gen_progress=False)
        predictions = Predictions(fit, recipe, np.full(len(rows), NEW), lambda: rows)
        arms = design.treatment.labels
        if self.treatment not in arms or self.control not in arms:  # two doses, or versions
            options = [self.control, self.treatment]
            return design.option_effects(options, self.outcome, predictions)[:, 1]
        target = Target(self.outcome, arms.index(self.treatment), arms.index(self.control))
        widest = np.ptp(study.limits(self.outcome))
        return design.individual_estimate(target, predictions).clip(-widest, widest)


def feature_shares(function: EffectFunction, rows: Rows, among: Array, walks: int | None) -> Array:
    """(rows, features), against the scored rows that are marked in `among`."""
    study = function.study
    names = study.schema.features.names[: study.schema.modifiers]
    if not names:
        raise NotApplicable("explain has no meaning here: the model has no features.")
    if walks is None:
        walks = int(np.clip(PREDICTIONS_A_ROW // (2 * len(names)), FEWEST_WALKS, MOST_WALKS))
    check_count("walks", walks, 1)

    sample = study.scores.sample.take(among)
    game = Game(function=function.of_rows, features=np.arange(len(names)))
    rng = generator(study.config.gen_seed, Stream.DIAGNOSTICS)
    varying = pd.DataFrame(game.shares(rows, sample.rows, sample.weight, walks, rng), columns=names)
    return varying.reindex(columns=list(study.config.features), fill_value=0.0).to_numpy()


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Some rows' individual effects, beside their features and those features' shares."""

    effects: pd.DataFrame
    features: pd.DataFrame
    unordered: Names
    shares: Array  # (rows, features)

    @classmethod
    def of(
        cls, population: Population, effects: pd.DataFrame, positions: Array, walks: int | None
    ) -> Self:
        """For the rows at these positions, given all rows' `effects`."""
        function = EffectFunction.of(population.study, effects)
        function.study.require_rows()
        config = function.study.config
        everyone = np.ones(len(function.study.position), bool)
        return cls(
            effects=effects.iloc[positions],
            features=population.frame.iloc[positions].reindex(columns=list(config.features)),
            unordered=config.var_x_name_unord,
            shares=feature_shares(function, population.rows.take(positions), everyone, walks),
        )

    @property
    def base(self) -> Array:
        """(rows,): what no feature is the cause of.

        A training row's effect comes from models that did not see it, and so differs a little from
        that of a new row with its features.
        """
        return self.effects.estimate.to_numpy() - self.shares.sum(axis=1)

    def to_frame(self) -> pd.DataFrame:
        table = pd.DataFrame(self.shares, self.effects.index, list(self.features))
        table = table.rename(columns={BASE: f"{BASE} (feature)"})
        table.insert(0, BASE, self.base)
        table.attrs = dict(self.effects.attrs)
        return table

    def plot(self, row: Any, glossary: Glossary, ax: Axes | None) -> Axes:
        """Draw the shares of its only row, which has the label `row`; or, without one, of all."""
        contrast = self.effects.attrs
        unit = glossary.unit(contrast["outcome"])
        arms = f"{glossary.arm(contrast['treatment'])} vs {glossary.arm(contrast['control'])}"
        caption = f"{unit.after(glossary.name(contrast['outcome']))}, {arms}"
        names = list(map(glossary.name, self.features))
        shares = unit.factor * self.shares
        columns = self.features.items()
        if row is None:
            ranks = np.column_stack(
                [_ranks(each, name in self.unordered) for name, each in columns]
            )
            return plot_all_shares(pd.DataFrame(shares, columns=names), ranks, caption, ax)

        values = [_as_text(glossary.value(name, each.iloc[0])) for name, each in columns]
        labels = [f"{name}: {value}" for name, value in zip(names, values, strict=True)]
        base = unit.factor * self.base[0]
        return plot_row_shares(base, pd.Series(shares[0], labels), f"Row {row}", caption, ax)


def _ranks(column: pd.Series, is_unordered: bool) -> Array:
    """Each value's rank between 0 and 1, or NaN if it has none."""
    if is_unordered or holds_text(column):
        return np.full(len(column), np.nan)
    rank = pd.Series(as_numbers(column)).rank()
    return ((rank - rank.min()) / (rank.max() - rank.min())).to_numpy()


def _as_text(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else number(value)
    return str(value).removesuffix(" 00:00:00")  # A date needs no time.
