"""Labelled estimates with their covariance: what every aggregate returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from mcf.data import Array
from mcf.plots import Axes
from mcf.plots.estimates import Layout, plot_estimates
from mcf.problems import check_choice, check_share, require_among
from mcf.tables import Table

DRAWS = 20_000
CANNOT = "cannot be estimated: "


class JointTest(NamedTuple):
    """A Wald test, as an F statistic with `restrictions` and `df` degrees of freedom."""

    statistic: float
    restrictions: int
    df: float
    p_value: float


def p_values(statistic: Array, df: Array | float, alternative: str = "two-sided") -> Array:
    if alternative == "greater":
        return special.stdtr(df, -statistic)
    return 2 * special.stdtr(df, -np.abs(statistic))


def t_ratio(estimate: Any, se: Any) -> Array:
    """An estimate of exactly zero has a ratio of zero, even without any spread."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(estimate == 0, 0, np.divide(estimate, se))


@dataclass(frozen=True, repr=False, eq=False)
class Estimates(Table):
    """Estimates with their covariance, one for each row of `labels`.

    Attributes:
        title: What is estimated, and for whom.
        labels: What each estimate is of: outcome, treatment, control, group and so on.
        estimate: The values; NaN where `note` says why there is none.
        covariance: Their covariance matrix.
        df: Each one's degrees of freedom, for t quantiles.
        n: The number of rows that each is for.
        note: Why an estimate is missing; otherwise empty.
    """

    title: str
    labels: pd.DataFrame
    estimate: Array
    covariance: Array
    df: Array
    n: Array
    note: Array
    layout: Layout = Layout()

    def __len__(self) -> int:
        return len(self.estimate)

    @property
    def se(self) -> Array:
        """Standard errors."""
        se = np.sqrt(self.covariance.diagonal().clip(0))
        return np.where(np.isnan(self.estimate), np.nan, se)

    def to_frame(self, level: float = 0.95, simultaneous: bool = False) -> pd.DataFrame:
        """The labels, then `estimate`, `se`, `lower`, `upper`, `p_value` and `n`.

        With `simultaneous`, all intervals cover at once with probability `level`.
        A `note` column appears if some row cannot be estimated.
        """
        check_share("level", level)
        tail = self._simultaneous_tail(level) if simultaneous else (1 - level) / 2
        lower, upper = self._interval(special.stdtrit(self.df, 1 - tail))
        frame = self.labels.assign(estimate=self.estimate, se=self.se, lower=lower, upper=upper)
        frame = frame.assign(p_value=self._p_value(), n=self.n)
        return frame.assign(note=self.note) if any(self.note) else frame

    def _interval(self, critical: Array) -> tuple[Array, Array]:
        return self.estimate - critical * self.se, self.estimate + critical * self.se

    def _p_value(self) -> Array:
        return p_values(t_ratio(self.estimate, self.se), self.df)

    def _simultaneous_tail(self, level: float) -> float:
        """The tail probability at the `level` quantile of the largest |z|."""
        varies, correlation = self._correlation()
        if varies.sum() < 2:
            return (1 - level) / 2
        variances, directions = np.linalg.eigh(correlation)
        draws = np.random.default_rng(0).normal(size=(DRAWS, len(variances)))
        largest = np.abs(draws @ (directions * np.sqrt(variances.clip(0))).T).max(axis=1)
        return min(float(special.ndtr(-np.quantile(largest, level))), (1 - level) / 2)

    def _correlation(self) -> tuple[Array, Array]:
        varies = self.se > 0
        se = self.se[varies]
        return varies, self.covariance[np.ix_(varies, varies)] / np.outer(se, se)

    def select(self, rows: Any) -> Self:
        """Some of the estimates, by position or by a mask, to test or plot on their own."""
        rows = np.arange(len(self))[np.atleast_1d(np.asarray(rows))]
        taken: dict = {k: v[..., rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        taken["covariance"] = taken["covariance"][rows]
        return replace(self, labels=self.labels.iloc[rows].reset_index(drop=True), **taken)

    def combine(self, weights: Any, labels: pd.DataFrame | None = None) -> Estimates:
        """Linear combinations: a row of `weights` for each, with a column for each estimate."""
        weights = np.atleast_2d(np.asarray(weights, float))
        if weights.shape[1] != len(self):
            raise ValueError(f"Each combination needs {len(self)} weights, not {weights.shape[1]}.")
        uses, missing = weights != 0, np.isnan(self.estimate)
        undefined = (uses & missing).any(axis=1)
        labels = pd.DataFrame({"combination": range(len(weights))}) if labels is None else labels
        estimate = np.where(undefined, np.nan, weights @ np.where(missing, 0, self.estimate))
        covariance = weights @ np.nan_to_num(self.covariance) @ weights.T
        df = np.where(uses, self.df, np.inf).min(axis=1)
        n = uses @ self.n if "group" in self.labels else (uses * self.n).max(axis=1)
        note = np.where(undefined, "involves a row that cannot be estimated", "")
        title, layout = f"{self.title}: combinations", self.layout._replace(curve=False)
        return Estimates(title, labels, estimate, covariance, df, n, note, layout)

    def differences(self, reference: Any = None, by: str | None = None) -> Estimates:
        """Each row minus the one that is alike, except that its `by` label is `reference`.

        `by` defaults to the last label that varies, such as `group`; `reference` to its first.
        """
        varying = [name for name in self.labels if self.labels[name].nunique(dropna=False) > 1]
        if not varying:
            raise ValueError("There is only one estimate, so there are no differences.")
        by = by or str(varying[-1])
        check_choice("by", by, varying)
        rest = [self.labels[name] for name in varying if name != by] or [np.zeros(len(self))]
        block = self.labels.groupby(rest, dropna=False, observed=True, sort=False).ngroup().tolist()
        values, eligible = self.labels[by].tolist(), ~np.isnan(self.estimate)
        if reference is not None:
            require_among(reference, values, f"a value of {by!r}")
            eligible = np.array([value == reference for value in values])
        base = {block[row]: row for row in np.flatnonzero(eligible)[::-1]}
        rows = [row for row in range(len(self)) if base.get(block[row], row) != row]
        bases, identity = [base[block[row]] for row in rows], np.eye(len(self))
        labels = self.labels.iloc[rows].assign(minus=[values[row] for row in bases])
        found = self.combine(identity[rows] - identity[bases], labels.reset_index(drop=True))
        return replace(found, title=f"{self.title}: differences by {by}")

    def joint_test(self) -> JointTest:
        """Test that all estimates are zero. For "all equal", use `differences().joint_test()`."""
        varies, correlation = self._correlation()
        if not varies.any():
            exact = self.estimate[~np.isnan(self.estimate)]
            return JointTest(np.nan, 0, np.nan, float(not exact.any()) if len(exact) else np.nan)
        variances, directions = np.linalg.eigh(correlation)
        kept = variances > 1e-9 * variances[-1]
        rotated = directions[:, kept].T @ (self.estimate / self.se.clip(1e-300))[varies]
        rank, fewest = int(kept.sum()), float(min(self.df[varies].min(), 1e9))
        # Hotelling's correction where rows share their data; separate groups bring their own.
        df = float(max(fewest - np.abs(correlation).sum(axis=1).max() + 1, 1))
        statistic = float((rotated**2 / variances[kept]).sum() / rank * df / fewest)
        return JointTest(statistic, rank, df, float(special.fdtrc(rank, df, statistic)))

    def plot(self, ax: Axes | None = None, level: float = 0.95) -> Axes:
        """Points with intervals; or, along a curve or across outcomes, a line with two bands."""
        table, joint = self.to_frame(level), self.to_frame(level, simultaneous=True)
        table = table.assign(joint_lower=joint.lower, joint_upper=joint.upper)
        return plot_estimates(table, self.title, self.layout, level, ax)
