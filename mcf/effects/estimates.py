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

CANNOT = "cannot be estimated: "  # how the note of a missing estimate begins
DRAWS = 20_000  # normal vectors, from which a simultaneous critical value is read
RANK_TOLERANCE = 1e-9  # an eigenvalue below this share of the largest counts as zero
LARGEST_DF = 1e9  # stands for infinite degrees of freedom, which the F distribution does not take


class JointTest(NamedTuple):
    """A Wald test, as an F statistic with `restrictions` and `df` degrees of freedom."""

    statistic: float
    restrictions: int
    df: float
    p_value: float


def p_values(statistic: Array, df: Array | float, alternative: str = "two-sided") -> Array:
    """Return the p-values of t statistics, against "two-sided" or "greater"."""
    if alternative == "greater":
        return special.stdtr(df, -statistic)
    return 2 * special.stdtr(df, -np.abs(statistic))


def t_ratio(estimate: Any, se: Any) -> Array:
    """Return estimate / se. An estimate of exactly zero gives zero, even without any spread."""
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
        """The standard errors, with NaN where there is no estimate."""
        se = np.sqrt(self.covariance.diagonal().clip(0))
        return np.where(np.isnan(self.estimate), np.nan, se)

    def to_frame(self, level: float = 0.95, simultaneous: bool = False) -> pd.DataFrame:
        """Return the labels, then `estimate`, `se`, `lower`, `upper`, `p_value` and `n`.

        With `simultaneous`, all intervals cover at once with probability `level`.
        A `note` column appears if some row cannot be estimated.
        """
        check_share("level", level)
        tail = (1 - level) / 2
        if simultaneous:
            _, correlation = self._correlation()
            tail = _simultaneous_tail(correlation, level)
        critical = special.stdtrit(self.df, 1 - tail)
        lower, upper = self._interval(critical)
        frame = self.labels.assign(
            estimate=self.estimate,
            se=self.se,
            lower=lower,
            upper=upper,
            p_value=self._p_value(),
            n=self.n,
        )
        if any(self.note):
            return frame.assign(note=self.note)
        return frame

    def select(self, rows: Any) -> Self:
        """Return some of the estimates, by position or by a mask, to test or plot on their own."""
        positions = np.arange(len(self))[np.atleast_1d(np.asarray(rows))]
        return self._take(positions)

    def combine(self, weights: Any, labels: pd.DataFrame | None = None) -> Estimates:
        """Return linear combinations of the estimates.

        `weights` has a row for each combination and a column for each estimate. A combination
        gets the fewest degrees of freedom among the estimates that it uses.
        """
        weights = np.atleast_2d(np.asarray(weights, float))
        if weights.shape[1] != len(self):
            raise ValueError(f"Each combination needs {len(self)} weights, not {weights.shape[1]}.")
        if labels is None:
            labels = pd.DataFrame({"combination": range(len(weights))})

        uses = weights != 0
        missing = np.isnan(self.estimate)
        undefined = (uses & missing).any(axis=1)
        estimate = weights @ np.where(missing, 0, self.estimate)

        # Groups have separate rows, which add up. Other estimates are of the same rows.
        counts = uses * self.n
        n = counts.sum(axis=1) if "group" in self.labels else counts.max(axis=1)
        return Estimates(
            title=f"{self.title}: combinations",
            labels=labels,
            estimate=np.where(undefined, np.nan, estimate),
            covariance=weights @ np.nan_to_num(self.covariance) @ weights.T,
            df=np.where(uses, self.df, np.inf).min(axis=1),
            n=n,
            note=np.where(undefined, "involves a row that cannot be estimated", ""),
            layout=self.layout._replace(curve=False),
        )

    def differences(self, reference: Any = None, by: str | None = None) -> Estimates:
        """Return each row minus the one that is alike, except that its `by` label is `reference`.

        `by` defaults to the last label that varies, such as `group`. `reference` defaults to the
        first of its values that has an estimate.
        """
        varying = [name for name in self.labels if self.labels[name].nunique(dropna=False) > 1]
        if not varying:
            raise ValueError("There is only one estimate, so there are no differences.")
        by = by or str(varying[-1])
        check_choice("by", by, varying)

        values = self.labels[by].tolist()
        if reference is None:
            eligible = ~np.isnan(self.estimate)
        else:
            require_among(reference, values, f"a value of {by!r}")
            eligible = np.array([value == reference for value in values])
        other_labels = self.labels[[name for name in varying if name != by]]
        rows, references = _pair_with_references(other_labels, eligible)

        identity = np.eye(len(self))
        labels = self.labels.iloc[rows].reset_index(drop=True)
        labels = labels.assign(minus=[values[row] for row in references])
        differences = self.combine(identity[rows] - identity[references], labels)
        return replace(differences, title=f"{self.title}: differences by {by}")

    def joint_test(self) -> JointTest:
        """Test that all estimates are zero. For "all equal", use `differences().joint_test()`."""
        varies, correlation = self._correlation()
        if varies.any():
            ratios = self.estimate[varies] / self.se[varies]
            return _wald_test(ratios, correlation, self.df[varies].min())

        # Without any noise, the hypothesis is plainly true or plainly false.
        exact = self.estimate[~np.isnan(self.estimate)]
        if len(exact) == 0:
            p_value = np.nan
        elif exact.any():
            p_value = 0.0
        else:
            p_value = 1.0
        return JointTest(statistic=np.nan, restrictions=0, df=np.nan, p_value=p_value)

    def plot(self, ax: Axes | None = None, level: float = 0.95) -> Axes:
        """Draw points with intervals; along a curve or across outcomes, a line with two bands."""
        joint = self.to_frame(level, simultaneous=True)
        table = self.to_frame(level).assign(joint_lower=joint.lower, joint_upper=joint.upper)
        return plot_estimates(table, self.title, self.layout, level, ax)

    def _interval(self, critical: Array) -> tuple[Array, Array]:
        """Return the lower and upper ends, given each estimate's critical value."""
        half_width = critical * self.se
        return self.estimate - half_width, self.estimate + half_width

    def _p_value(self) -> Array:
        return p_values(t_ratio(self.estimate, self.se), self.df)

    def _correlation(self) -> tuple[Array, Array]:
        """Return which estimates have a positive variance, and the correlations among those."""
        varies = self.se > 0
        se = self.se[varies]
        return varies, self.covariance[np.ix_(varies, varies)] / np.outer(se, se)

    def _take(self, positions: Array) -> Self:
        """Return the estimates at these positions."""
        return replace(
            self,
            labels=self.labels.iloc[positions].reset_index(drop=True),
            estimate=self.estimate[positions],
            covariance=self.covariance[np.ix_(positions, positions)],
            df=self.df[positions],
            n=self.n[positions],
            note=self.note[positions],
        )


def _simultaneous_tail(correlation: Array, level: float) -> float:
    """Return the probability to leave beyond each end of each interval of a sup-t band.

    The band's critical value is the `level` quantile of max |z|, for normal z with this
    correlation. As a tail probability, it carries over to each estimate's own t distribution.
    """
    pointwise = (1 - level) / 2
    if len(correlation) < 2:
        return pointwise
    variances, directions = np.linalg.eigh(correlation)
    root = directions * np.sqrt(variances.clip(0))
    independent = np.random.default_rng(0).normal(size=(DRAWS, len(variances)))
    largest = np.abs(independent @ root.T).max(axis=1)
    tail = float(special.ndtr(-np.quantile(largest, level)))
    # The noise of the draws must not make the band narrower than a single interval.
    return min(tail, pointwise)


def _wald_test(ratios: Array, correlation: Array, fewest_df: float) -> JointTest:
    """Test that t ratios with this correlation all have mean zero.

    Wald's statistic is W = t' R⁺ t, where R⁺ is the pseudo-inverse of the correlation, of rank q.
    Hotelling's correction allows for a covariance that is estimated with ν degrees of freedom:

        W / q × (ν − k + 1) / ν  follows  F(q, ν − k + 1).

    Hotelling has k = q, for estimates that all share their data. Separate groups bring their own
    degrees of freedom and need k = 1. The largest row sum of |R| moves between the two.
    """
    variances, directions = np.linalg.eigh(correlation)
    kept = variances > RANK_TOLERANCE * variances[-1]
    rank = int(kept.sum())
    rotated = directions[:, kept].T @ ratios
    wald = (rotated**2 / variances[kept]).sum()

    covariance_df = float(min(fewest_df, LARGEST_DF))
    sharing = np.abs(correlation).sum(axis=1).max()
    df = float(max(covariance_df - sharing + 1, 1))
    statistic = float(wald / rank * df / covariance_df)
    p_value = float(special.fdtrc(rank, df, statistic))
    return JointTest(statistic=statistic, restrictions=rank, df=df, p_value=p_value)


def _pair_with_references(labels: pd.DataFrame, eligible: Array) -> tuple[list[int], list[int]]:
    """Return the rows that have a reference other than themselves, and those references.

    A row's reference is the first eligible row with the same `labels`. With the labels
    a, a, a, b, b and all rows eligible, the rows are 1, 2, 4 and their references 0, 0, 3.
    """
    if labels.columns.empty:
        blocks = [0] * len(labels)
    else:
        alike = labels.groupby(list(labels.columns), dropna=False, observed=True, sort=False)
        blocks = alike.ngroup().tolist()

    first: dict[int, int] = {}
    for row in np.flatnonzero(eligible).tolist():
        first.setdefault(blocks[row], row)
    rows = [row for row, block in enumerate(blocks) if block in first and first[block] != row]
    return rows, [first[blocks[row]] for row in rows]
