"""Bounds under omitted confounding (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis).

|bias| ≤ ρ √(outcome_share × treatment_share / (1 - treatment_share)) × σ ν, where σ² is the
residual variance of the outcome and ν² the mean square of the inverse-propensity weights.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtrit

from mcf.config import check_share
from mcf.data.grid import Array
from mcf.diagnostics.shared import centering_scores, feature_sets
from mcf.effects import Estimates, Population
from mcf.effects.aggregates import target_labels
from mcf.effects.inference import dense_influence, gather
from mcf.effects.means import obstacle
from mcf.estimator import Scores
from mcf.estimator.scores import Target
from mcf.plots.diagnostics import plot_bounds
from mcf.plots.estimates import describe
from mcf.tables import Table, as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BENCHMARK_FOLDS = 2
STRONGEST = 0.999


@dataclass(frozen=True)
class Strength:
    outcome_share: float
    treatment_share: float
    rho: float

    def __post_init__(self) -> None:
        if not (
            0 <= self.outcome_share <= 1
            and 0 <= self.treatment_share < 1
            and 0 < abs(self.rho) <= 1
        ):
            raise ValueError(f"The two shares must lie in [0, 1), and rho in (0, 1], not {self}.")

    @property
    def factor(self) -> float:
        return abs(self.rho) * np.sqrt(
            self.outcome_share * self.treatment_share / (1 - self.treatment_share)
        )


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Table):
    """What an omitted confounder could do to each average effect.

    Attributes:
        benchmarks: How strong each benchmark feature is, on the same two scales, and the largest
            `bias` that an omitted confounder as strong could cause.
    """

    labels: pd.DataFrame
    pairs: list[Estimates]  # for each effect: its estimate, and σ ν
    strength: Strength
    level: float
    benchmarks: pd.DataFrame

    @property
    def title(self) -> str:  # type: ignore[override]
        return (
            f"Bounds if a confounder explained {self.strength.outcome_share:.1%} of the outcome's "
            f"residual variance and {self.strength.treatment_share:.1%} of the weights' (rho = "
            f"{self.strength.rho:g})"
        )

    def _limits(self, pair: Estimates, factor: float) -> Array:
        """The lower confidence limit, both bounds, and the upper limit."""
        weights = np.array([[1, -factor], [1, factor]])
        bounds = weights @ pair.estimate
        margin = stdtrit(pair.df[0], self.level) * np.sqrt(
            (weights @ pair.covariance * weights).sum(axis=1).clip(0)
        )
        return np.array([bounds[0] - margin[0], *bounds, bounds[1] + margin[1]])

    def _along_equal_shares(self, pair: Estimates, share: float) -> Array:
        return self._limits(pair, Strength(share, share, self.strength.rho).factor)

    def _robustness(self, pair: Estimates, of_limit: bool) -> float:
        """The equal shares at which the nearer bound, or its confidence limit, reaches zero."""
        side = 1 - of_limit if pair.estimate[0] > 0 else 2 + of_limit

        def distance(share: float) -> float:
            return np.sign(pair.estimate[0]) * self._along_equal_shares(pair, share)[side]

        if not distance(0) > 0:
            return 0.0 if np.isfinite(pair.estimate[0]) else np.nan
        return 1.0 if distance(STRONGEST) > 0 else brentq(distance, 0, STRONGEST)

    def to_frame(self) -> pd.DataFrame:
        """Each `estimate`, its bounds, their limits `lower` and `upper`, and robustness values.

        `robustness` is the strength, equal on both scales, that would bring a bound to zero;
        `robustness_limit` the one that would bring its confidence limit there.
        """
        rows = [
            (
                pair.estimate[0],
                *self._limits(pair, self.strength.factor),
                *(self._robustness(pair, limit) for limit in (False, True)),
            )
            for pair in self.pairs
        ]
        names = [
            "estimate",
            "lower",
            "lower_bound",
            "upper_bound",
            "upper",
            "robustness",
            "robustness_limit",
        ]
        return self.labels.join(pd.DataFrame(rows, columns=names))

    @property
    def conclusion(self) -> str:
        """How to read the robustness values."""
        return (
            "A confounder would have to explain the share `robustness`, of both outcome and "
            "treatment, to account for the whole effect; and `robustness_limit` to make it "
            "insignificant."
        )

    def __repr__(self) -> str:
        return super().__repr__() + f"\n\nBenchmarks\n{as_text(self.benchmarks)}" * bool(
            len(self.benchmarks)
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """The bounds and their confidence limits, as the confounder grows stronger."""
        shares = np.linspace(
            0, np.clip(1.3 * np.nan_to_num(self.to_frame().robustness.max()), 0.05, 0.9), 40
        )
        columns = [
            name for name in self.labels if name != "outcome" or self.labels.outcome.nunique() > 1
        ]
        curves = {
            name: np.array([self._along_equal_shares(pair, share) for share in shares])
            for name, pair in zip(describe(self.labels, columns), self.pairs, strict=True)
        }
        return plot_bounds(
            shares,
            curves,
            "Effect" + f" on {self.labels.outcome[0]}" * ("outcome" not in columns),
            ax,
        )


def sensitivity(
    population: Population, targets: list[Target], strength: Strength, benchmark: Any, level: float
) -> Sensitivity:
    population.require_training("sensitivity")
    study = population.study
    study.refuse_instrument("sensitivity")
    check_share("level", level)
    sets = feature_sets(study, benchmark, study.config.confounders)
    for target in targets:
        if reason := obstacle(study, target, population.in_scores):
            raise ValueError(f"There is no effect to bound: it {reason}.")
    pairs = [effect_and_scale(study.scores, target, population.in_scores) for target in targets]

    sample, rows = study.scores.sample, []
    long = centering_scores(study, sample, BENCHMARK_FOLDS) if sets else None
    for name, features in sets.items():
        short = centering_scores(
            study,
            sample.with_features(np.setdiff1d(np.arange(len(sample.grid)), features)),
            BENCHMARK_FOLDS,
        )
        for target, pair in zip(targets, pairs, strict=True):
            assert long is not None
            weight = sample.weight * population.in_scores * long.supported(target)
            (sigma, nu), (short_sigma, short_nu) = (
                weight @ _spreads(scores, target, weight) for scores in (long, short)
            )
            found = Strength(
                max(1 - sigma / (short_sigma or 1), 0),
                float(np.clip(1 - short_nu / nu, 0, STRONGEST)),
                strength.rho,
            )
            row = {
                "feature": [name],
                "outcome_share": found.outcome_share,
                "treatment_share": found.treatment_share,
            }
            rows.append(
                target_labels(
                    study, [target], pd.DataFrame(row | {"bias": found.factor * pair.estimate[1]})
                )
            )
    benchmarks = pd.concat(rows, ignore_index=True) if rows else pd.DataFrame()
    return Sensitivity(target_labels(study, targets), pairs, strength, level, benchmarks)


def _spreads(scores: Scores, target: Target, weight: Array) -> Array:
    """(rows, 2): values whose means are σ² and ν². The latter is debiased if still positive."""
    plain = scores.representer(target) ** 2
    debiased = 2 * (1 / scores.propensity[:, target.arms]).sum(axis=1) - plain
    return np.column_stack(
        [scores.residual(target.outcome) ** 2, debiased if weight @ debiased > 0 else plain]
    )


def effect_and_scale(scores: Scores, target: Target, rows: Array) -> Estimates:
    weight = scores.sample.weight * rows * scores.supported(target)
    weight = weight / weight.sum()
    values = np.column_stack(
        [target.of(scores.by_arm(target.outcome)), _spreads(scores, target, weight)]
    )
    effect, sigma, nu = means = weight @ values
    scale = np.sqrt(sigma * nu)
    gradient = np.array([[1, 0, 0], np.array([0, nu, sigma]) / (2 * scale or 1)])
    influence = weight[:, None] * (values - means) @ gradient.T
    part = dense_influence(
        np.array([effect, scale]),
        influence,
        weight * scores.representer(target),
        scores.sample.cluster,
    )
    return gather([part], "", pd.DataFrame({"term": ["effect", "scale"]}))
