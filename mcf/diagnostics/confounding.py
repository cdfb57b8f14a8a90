"""Bounds under omitted confounding (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis).

|bias| ≤ ρ √(outcome_share × treatment_share / (1 - treatment_share)) × σ ν, where σ² is the
residual variance of the outcome and ν² the mean square of the inverse-propensity weights.
"""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtrit

from mcf.data import Array
from mcf.diagnostics.shared import centering_scores, feature_sets
from mcf.effects import Estimates, Population, dense_influence, gather, obstacle, target_labels
from mcf.estimator import Scores, Target
from mcf.plots import Axes
from mcf.plots.curves import plot_bounds
from mcf.plots.estimates import Layout, describe
from mcf.problems import check_share
from mcf.tables import Table, as_text

BENCHMARK_FOLDS = 2
STRONGEST = 0.999


@dataclass(frozen=True)
class Strength:
    outcome_share: float
    treatment_share: float
    rho: float

    def __post_init__(self) -> None:
        shares_fit = 0 <= self.outcome_share <= 1 and 0 <= self.treatment_share < 1
        if not (shares_fit and 0 < abs(self.rho) <= 1):
            raise ValueError(f"The two shares must lie in [0, 1), and rho in (0, 1], not {self}.")

    @property
    def factor(self) -> float:
        odds = self.treatment_share / (1 - self.treatment_share)
        return abs(self.rho) * np.sqrt(self.outcome_share * odds)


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
        of_y, of_d, rho = astuple(self.strength)
        shares = f"{of_y:.1%} of the outcome's residual variance and {of_d:.1%} of the weights'"
        return f"Bounds if a confounder explained {shares} (rho = {rho:g})"

    def _limits(self, pair: Estimates, factor: float) -> Array:
        """The lower confidence limit, both bounds, and the upper limit."""
        weights = np.array([[1, -factor], [1, factor]])
        bounds, variance = weights @ pair.estimate, (weights @ pair.covariance * weights).sum(1)
        margin = stdtrit(pair.df[0], self.level) * np.sqrt(variance.clip(0))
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
        rows = [(p.estimate[0], *self._limits(p, self.strength.factor)) for p in self.pairs]
        names = ["estimate", "lower", "lower_bound", "upper_bound", "upper"]
        return self.labels.join(pd.DataFrame(rows, columns=names)).assign(
            robustness=[self._robustness(pair, of_limit=False) for pair in self.pairs],
            robustness_limit=[self._robustness(pair, of_limit=True) for pair in self.pairs],
        )

    @property
    def conclusion(self) -> str:
        """How to read the robustness values."""
        return (
            "`lower` and `upper` are the bounds' confidence limits. A confounder would have to "
            "explain the share `robustness`, of both outcome and treatment, to account for the "
            "whole effect; and `robustness_limit` to make it insignificant."
        )

    def __repr__(self) -> str:
        benchmarks = f"\n\nBenchmarks\n{as_text(self.benchmarks)}" if len(self.benchmarks) else ""
        return super().__repr__() + benchmarks

    def plot(self, ax: Axes | None = None) -> Axes:
        """The bounds and their confidence limits, as the confounder grows stronger."""
        strongest = np.clip(1.3 * np.nan_to_num(self.to_frame().robustness.max()), 0.05, 0.9)
        shares, single = np.linspace(0, strongest, 40), self.labels.outcome.nunique() == 1
        names = describe(self.labels, list(self.labels)[int(single) :])
        limits = (np.array([self._along_equal_shares(p, s) for s in shares]) for p in self.pairs)
        curves = dict(zip(names, limits, strict=True))
        return plot_bounds(shares, curves, "Effect" + f" on {self.labels.outcome[0]}" * single, ax)


def sensitivity(
    population: Population, targets: list[Target], strength: Strength, benchmark: Any, level: float
) -> Sensitivity:
    population.require_training("sensitivity")
    study, rows, sample = population.study, population.in_scores, population.study.scores.sample
    check_share("level", level)
    sets = feature_sets(study, benchmark, study.config.confounders)
    for target in targets:
        if reason := obstacle(study, target, rows):
            raise ValueError(f"There is no effect to bound: it {reason}.")
    pairs = [effect_and_scale(study.scores, target, rows) for target in targets]
    labels, tables = target_labels(study, targets), []
    long = centering_scores(study, sample, BENCHMARK_FOLDS) if sets else study.scores
    for name, features in sets.items():
        others = sample.with_features(np.setdiff1d(np.arange(len(sample.grid)), features))
        short = centering_scores(study, others, BENCHMARK_FOLDS)
        found = [Strength(*_gains(long, short, target, rows), strength.rho) for target in targets]
        bias = [each.factor * pair.estimate[1] for each, pair in zip(found, pairs, strict=True)]
        shares = pd.DataFrame(found).drop(columns="rho")
        tables.append(labels.assign(feature=[name] * len(labels), **shares, bias=bias))
    benchmarks = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return Sensitivity(labels, pairs, strength, level, benchmarks)


def _gains(long: Scores, short: Scores, target: Target, rows: Array) -> tuple[float, float]:
    """The two shares of what the long model knows and the short one does not."""
    weight = long.sample.weight * rows * long.supported(target)
    sigma, nu = weight @ _spreads(long, target, weight)
    short_sigma, short_nu = weight @ _spreads(short, target, weight)
    return max(1 - sigma / (short_sigma or 1), 0), float(np.clip(1 - short_nu / nu, 0, STRONGEST))


def _spreads(scores: Scores, target: Target, weight: Array) -> Array:
    """(rows, 2): values whose means are σ² and ν². The latter is debiased if still positive."""
    plain = scores.representer(target) ** 2
    debiased = 2 * (1 / scores.propensity[:, target.arms]).sum(axis=1) - plain
    squares = debiased if weight @ debiased > 0 else plain
    return np.column_stack([scores.residual(target.outcome) ** 2, squares])


def effect_and_scale(scores: Scores, target: Target, rows: Array) -> Estimates:
    weight = scores.sample.weight * rows * scores.supported(target)
    weight = weight / weight.sum()
    values = np.column_stack([scores.of(target), _spreads(scores, target, weight)])
    effect, sigma, nu = means = weight @ values
    scale = np.sqrt(sigma * nu)
    gradient = np.array([[1, 0, 0], np.array([0, nu, sigma]) / (2 * scale or 1)])
    influence = weight[:, None] * (values - means) @ gradient.T
    leverage = weight * scores.representer(target)
    part = dense_influence(np.array([effect, scale]), influence, leverage, scores.sample.cluster)
    return gather([part], "", pd.DataFrame({"term": ["effect", "scale"]}), Layout())
