"""Why a row's predicted effect is high or low: each feature's share of it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.data import Array, Rows, Stream, generator
from mcf.data.columns import as_numbers, holds_text
from mcf.data.foreign import as_pandas
from mcf.data.identity import NEW
from mcf.designs import Target
from mcf.diagnostics.shapley import Game
from mcf.effects import Population
from mcf.effects.labels import glossary_of
from mcf.effects.predictions import Predictions
from mcf.estimator import Study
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


def explain(
    population: Population, effects: pd.DataFrame, walks: int | None, positions: Array
) -> pd.DataFrame:
    """Split the individual `effects` of the rows at these positions into a base and shares."""
    function = EffectFunction.of(population.study, effects)
    study = function.study
    study.require_rows()
    names = study.schema.features.names[: study.schema.modifiers]
    if not names:
        raise NotApplicable("explain has no meaning here: the model has no features.")
    if walks is None:
        walks = int(np.clip(PREDICTIONS_A_ROW // (2 * len(names)), FEWEST_WALKS, MOST_WALKS))
    check_count("walks", walks, 1)

    sample = study.scores.sample
    game = Game(function=function.of_rows, features=np.arange(len(names)))
    rng = generator(study.config.gen_seed, Stream.DIAGNOSTICS)
    shares = game.shares(population.rows.take(positions), sample.rows, sample.weight, walks, rng)

    table = pd.DataFrame(shares, effects.index[positions], names)
    table = table.reindex(columns=list(study.config.features), fill_value=0.0)  # constant ones
    table = table.rename(columns={BASE: f"{BASE} (feature)"})
    # A training row's effect comes from models that did not see it, and so differs a little from
    # that of a new row with its features. No feature is the cause of that.
    table.insert(0, BASE, effects.estimate.to_numpy()[positions] - shares.sum(axis=1))
    table.attrs = dict(effects.attrs)
    return table


def plot_explanation(
    population: Population, table: pd.DataFrame, row: Any, ax: Axes | None
) -> Axes:
    """Draw the shares in a `table` from `explain`: of the row with this label, or of all."""
    glossary = glossary_of(population.study)
    unit = glossary.unit(table.attrs["outcome"])
    contrast = " vs ".join(
        str(glossary.arm(table.attrs[role])) for role in ("treatment", "control")
    )
    caption = f"{unit.after(glossary.name(table.attrs['outcome']))}, {contrast}"
    features = list(population.study.config.features)
    frame = population.frame[features]
    shares = unit.factor * table.drop(columns=BASE)
    if row is None:
        shares.columns = pd.Index(map(glossary.name, features))
        unordered = population.study.config.var_x_name_unord
        ranks = [_ranks(frame[name], name in unordered) for name in features]
        return plot_all_shares(shares, np.column_stack(ranks), caption, ax)

    values = [glossary.value(name, frame.loc[[row], name].iloc[0]) for name in features]
    texts = [_as_text(value) for value in values]
    names = [f"{glossary.name(name)}: {text}" for name, text in zip(features, texts, strict=True)]
    base = unit.factor * table[BASE].iloc[0]
    return plot_row_shares(base, shares.iloc[0].set_axis(names), f"Row {row}", caption, ax)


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
    return str(value)
