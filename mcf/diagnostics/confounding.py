"""What an omitted confounder could do to the average effects. The formulas are in omitted_bias."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.designs import Question, Target
from mcf.diagnostics.features import FeatureSets, feature_sets
from mcf.diagnostics.omitted_bias import (
    ConfoundedEffect,
    Strength,
    benchmark_strength,
    confounded_effect,
)
from mcf.diagnostics.rescoring import rescore
from mcf.effects import Population, obstacle, target_labels
from mcf.effects.groups import everyone
from mcf.effects.risks import e_value, is_risk, risk_ratios
from mcf.glossary import Unit
from mcf.plots import Axes, style
from mcf.plots.curves import plot_bounds
from mcf.plots.estimates import describe
from mcf.problems import NotApplicable, check_share
from mcf.tables import Table, as_text

# Each benchmark refits the centering, so it gets the fewest folds that cross-fitting allows.
BENCHMARK_FOLDS = 2

# The plot's axis runs somewhat past the largest robustness value, but ends within these shares.
AXIS_OVERSHOOT = 1.3
SHORTEST_AXIS = 0.05
LONGEST_AXIS = 0.9
PLOTTED_POINTS = 40

E_VALUES = (
    " It would have to go with both the treatment and the event by a risk ratio of `e_value`, or "
    "of `e_value_limit`, to do the same."
)


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Table):
    """What an omitted confounder could do to each average effect.

    Attributes:
        benchmarks: How strong each benchmark feature is, on the same two scales, and the largest
            `bias` that an omitted confounder as strong could cause.
    """

    labels: pd.DataFrame
    effects: list[ConfoundedEffect]  # one for each row of the labels
    strength: Strength
    level: float  # of the one-sided confidence limits
    benchmarks: pd.DataFrame
    e_values: pd.DataFrame  # with a row for each of the labels, if any outcome is a risk

    @property
    def title(self) -> str:  # type: ignore[override]
        return (
            f"Bounds if a confounder explained {self.strength.outcome_share:.1%} of the outcome's "
            f"residual variance and {self.strength.treatment_share:.1%} of the weights' "
            f"(rho = {self.strength.rho:g})"
        )

    def to_frame(self) -> pd.DataFrame:
        """Return each `estimate`, its bounds, their limits `lower` and `upper`, and robustness.

        `robustness` is the strength, equal on both scales, that would bring a bound to zero;
        `robustness_limit` the one that would bring its confidence limit there. For an outcome that
        is an event, `e_value` and `e_value_limit` are the same on the scale of risk ratios.
        """
        rho = self.strength.rho
        rows = [
            {
                "estimate": effect.estimate,
                **effect.bounds(self.strength, self.level)._asdict(),
                "robustness": effect.robustness(rho, self.level, of_limit=False),
                "robustness_limit": effect.robustness(rho, self.level, of_limit=True),
            }
            for effect in self.effects
        ]
        return self.labels.join(pd.DataFrame(rows)).join(self.e_values)

    @property
    def conclusion(self) -> str:
        """How to read the robustness values."""
        return (
            "`lower` and `upper` are the bounds' confidence limits. A confounder would have to "
            "explain the share `robustness`, of both outcome and treatment, to account for the "
            "whole effect; and `robustness_limit` to make it insignificant."
            f"{'' if self.e_values.empty else E_VALUES}"
        )

    def __repr__(self) -> str:
        if self.benchmarks.empty:
            return super().__repr__()
        return f"{super().__repr__()}\n\nBenchmarks\n{as_text(self._named(self.benchmarks))}"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the bounds and their confidence limits, as the confounder grows stronger."""
        by_outcome = self.labels.groupby("outcome", sort=False).indices.values()
        return style.in_panels([partial(self._draw, rows) for rows in by_outcome], ax)

    def unit(self, outcome: Any) -> Unit:
        return self.glossary.unit(outcome)

    def _draw(self, rows: Array, ax: Axes | None) -> Axes:
        """Draw these rows, which are of one outcome."""
        most_robust = np.nan_to_num(self.to_frame().robustness.max())
        axis_end = np.clip(AXIS_OVERSHOOT * most_robust, SHORTEST_AXIS, LONGEST_AXIS)
        shares = np.linspace(0, axis_end, PLOTTED_POINTS)

        labels = self.in_units(self.labels.iloc[rows])
        factor = self.unit(self.labels.outcome[rows[0]]).factor
        rho = self.strength.rho
        curves = {}
        for row, name in zip(rows, describe(labels, ["treatment", "control"]), strict=True):
            effect = self.effects[row]
            bounds = [effect.bounds_at_equal_shares(share, rho, self.level) for share in shares]
            curves[name] = factor * np.array(bounds)
        return plot_bounds(shares, curves, f"Effect on {labels.outcome.iloc[0]}", ax)


def sensitivity(
    population: Population,
    targets: list[Target],
    strength: Strength,
    benchmark: FeatureSets,
    level: float,
) -> Sensitivity:
    """Bound each target's average effect, and measure the `benchmark` features' strength."""
    population.require_training("sensitivity", Question.ROW_SCORES)
    check_share("level", level)
    study = population.study
    rows = population.in_scores
    sets = feature_sets(study, benchmark, study.config.confounders)
    for target in targets:
        reason = obstacle(study.scores, target, rows)
        if reason:
            raise NotApplicable(f"There is no effect to bound: it {reason}.")

    effects = {target: confounded_effect(study.scores, target, rows) for target in targets}
    return Sensitivity(
        labels=target_labels(study.design, targets),
        effects=list(effects.values()),
        strength=strength,
        level=level,
        benchmarks=_benchmarks(population, effects, sets, strength.rho),
        e_values=_e_values(population, targets, level),
    )


def _e_values(population: Population, targets: list[Target], level: float) -> pd.DataFrame:
    """Tabulate those of the targets that are risks, by their positions."""
    risks = [j for j, target in enumerate(targets) if is_risk(population, target.outcome)]
    if not risks or not population.study.design.answers(Question.LEVELS):
        return pd.DataFrame()
    ratios = risk_ratios(population, everyone(population), [targets[j] for j in risks], "risk")
    table = ratios.to_frame(level)
    nearest_to_one = np.clip(1, table.lower.to_numpy(), table.upper.to_numpy())
    columns = {"e_value": e_value(ratios.estimate), "e_value_limit": e_value(nearest_to_one)}
    return pd.DataFrame(columns, index=risks)


def _benchmarks(
    population: Population,
    effects: dict[Target, ConfoundedEffect],
    sets: dict[Hashable, Array],
    rho: float,
) -> pd.DataFrame:
    """Tabulate how strong a confounder each set of features would be, had it been omitted."""
    if not sets:
        return pd.DataFrame()
    study = population.study
    study.require_learners("A benchmark")
    sample = study.scores.sample
    labels = target_labels(study.design, list(effects))
    # The long model is refitted too, so that the two differ in nothing but their features.
    long = rescore(sample, study.recipe, BENCHMARK_FOLDS)

    tables = []
    for name, omitted in sets.items():
        kept = np.setdiff1d(np.arange(len(sample.grid)), omitted)
        short = rescore(sample.with_features(kept), study.recipe, BENCHMARK_FOLDS)
        rows = []
        for target, effect in effects.items():
            strength = benchmark_strength(long, short, target, population.in_scores, rho)
            rows.append(
                {
                    "feature": name,
                    "outcome_share": strength.outcome_share,
                    "treatment_share": strength.treatment_share,
                    "bias": effect.largest_bias(strength),
                }
            )
        tables.append(labels.join(pd.DataFrame(rows)))
    return pd.concat(tables, ignore_index=True)
