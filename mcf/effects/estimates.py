"""Labelled estimates with their covariance: what every aggregate returns."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from mcf.data import Array
from mcf.effects.sources import Sources, principal_axes, reciprocal
from mcf.glossary import PERCENT, PERCENTAGE_POINTS, Unit
from mcf.plots import Axes, style
from mcf.plots.estimates import Layout, plot_estimates
from mcf.problems import check_choice, check_share, require_among
from mcf.tables import Table, Translations, translated

CANNOT = "cannot be estimated: "  # how the note of a missing estimate begins
DRAWS = 20_000  # normal vectors, from which a simultaneous critical value is read
ROUNDING = 1e-14  # of a variance, in double precision
FEWEST_WALD_DF = 3  # with fewer left over, an F statistic has no mean
# The `Layout.value` of estimates that are in their outcome's unit, and of those that are chances
IN_OUTCOME_UNITS = ("Effect", "Mean", "Coefficient")
CHANCES = {"Survival": PERCENT, "Difference in survival": PERCENTAGE_POINTS}


class JointTest(NamedTuple):
    """A Wald test, as an F statistic with `restrictions` and `df` degrees of freedom.

    Where the clusters are too few for so many restrictions, `statistic` is the largest squared t
    ratio instead, `df` is that estimate's, and `p_value` is that of the simultaneous band.
    """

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
    sources: Sources | None = None  # of the errors, which give combinations their `df`
    counts: pd.DataFrame | None = None  # of events and rows by arm, with a row for each estimate
    differenced_by: str = ""  # the label whose values a `minus` column holds

    @classmethod
    def of(cls, other: Estimates) -> Self:
        """Return the same estimates as this class, which may show or bound them differently."""
        return cls(**{field.name: getattr(other, field.name) for field in fields(Estimates)})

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
        if self.counts is not None:
            frame = frame.join(self.counts)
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
        gets degrees of freedom of its own, from the clusters or rows that it rests on.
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
        covariance, df, sources = self._errors_of(weights)
        return Estimates(
            title=f"{self.title}: combinations",
            labels=labels,
            estimate=np.where(undefined, np.nan, estimate),
            covariance=covariance,
            df=df,
            n=self._rows_used(uses),
            note=np.where(undefined, "involves a row that cannot be estimated", ""),
            layout=self.layout._replace(curve=False),
            sources=sources,
            glossary=self.glossary,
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
        return replace(differences, title=f"{self.title}: differences by {by}", differenced_by=by)

    def joint_test(self) -> JointTest:
        """Test that all estimates are zero. For "all equal", use `differences().joint_test()`."""
        varies, correlation = self._correlation()
        if varies.any():
            ratios = self.estimate[varies] / self.se[varies]
            sources = self._sources().take(np.flatnonzero(varies))
            return _joint_test(ratios, correlation, self.df[varies], sources)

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
        """Draw points with intervals; along a curve or a path of outcomes, a line with two bands.

        Outcomes in different units get axes of their own, of which the first is returned.
        """
        parts = [self]
        if self._is_in_outcome_units and not self.glossary.is_path:
            parts = [self.select(rows) for rows in _rows_by_block(self.labels[["outcome"]])]
        return style.in_panels([partial(part._draw, level=level) for part in parts], ax)

    def _draw(self, ax: Axes | None, level: float) -> Axes:
        glossary = self.glossary
        columns = self._grouped_by
        caption = glossary.caption if self.layout.curve else glossary.name
        layout = self.layout._replace(
            group=" and ".join(map(caption, columns)), is_path=glossary.is_path
        )
        table = self.in_units(self._with_band(level))
        return plot_estimates(table, self._title, layout, level, ax)

    @property
    def _is_in_outcome_units(self) -> bool:
        return "outcome" in self.labels and self.layout.value in IN_OUTCOME_UNITS

    def unit(self, outcome: Any) -> Unit:
        if not self._is_in_outcome_units:
            return CHANCES.get(self.layout.value, Unit())
        is_level = self.layout.value == "Mean" and "minus" not in self.labels
        return self.glossary.unit(outcome, of_change=not is_level)

    def _outcome_name(self, outcome: Any) -> str:
        # A survival curve is of all times, and not of the horizon alone.
        is_curve = self.layout.value in CHANCES
        return self.glossary.name(outcome) if is_curve else super()._outcome_name(outcome)

    @property
    def _grouped_by(self) -> list[str]:
        """The columns whose values are in `group` and `subgroup`."""
        name = self.layout.group
        if "subgroup" in self.labels:
            for column in self.glossary.names | self.glossary.values:
                if name.startswith(f"{column} and "):
                    return [column, name.removeprefix(f"{column} and ")]
            return name.rsplit(" and ", 1)
        return [name]

    def _named(self, frame: pd.DataFrame) -> pd.DataFrame:
        glossary = self.glossary
        columns = [] if self.layout.curve else self._grouped_by
        of_groups: Translations = {
            label: partial(glossary.value, column)
            for label, column in zip(("group", "subgroup"), columns, strict=False)
        }
        named = translated(super()._named(frame), of_groups)
        if "minus" in frame and self.differenced_by:
            references = self._named(pd.DataFrame({self.differenced_by: frame.minus}))
            return named.assign(minus=references[self.differenced_by])
        return named

    @property
    def _note(self) -> str:
        return f"`lower` and `upper` are 95% limits. {self.conclusion}".strip()

    def _with_band(self, level: float) -> pd.DataFrame:
        joint = self.to_frame(level, simultaneous=True)
        return self.to_frame(level).assign(joint_lower=joint.lower, joint_upper=joint.upper)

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

    def _sources(self) -> Sources:
        return self.sources or Sources.of_shared_data(self.covariance, self.df)

    def _errors_of(self, weights: Array) -> tuple[Array, Array, Sources]:
        """Return the covariance, degrees of freedom and sources of linear combinations."""
        covariance = weights @ np.nan_to_num(self.covariance) @ weights.T
        # Where errors cancel, as in an estimate over itself, only rounding is left.
        uncancelled = (np.abs(weights) @ np.nan_to_num(self.se)) ** 2
        varies = covariance.diagonal() > ROUNDING * uncancelled
        covariance *= np.outer(varies, varies)
        se = np.sqrt(covariance.diagonal().clip(0))
        in_errors = weights * np.nan_to_num(self.se) * reciprocal(se)[:, None]
        sources = self._sources().combine(in_errors)

        # A multiple of one estimate keeps that one's degrees of freedom exactly.
        uses = weights != 0
        fewest = np.where(uses, self.df, np.inf).min(axis=1)
        mixes = np.count_nonzero(in_errors, axis=1) > 1
        return covariance, np.where(mixes, sources.degrees_of_freedom(), fewest), sources

    def _rows_used(self, uses: Array) -> Array:
        """Count the rows behind each combination, given the estimates that it `uses`.

        Groups have separate rows, which add up. Estimates within a group are of the same rows, and
        so are the points of a curve.
        """
        counts = uses * self.n
        names = [name for name in ("group", "subgroup") if name in self.labels]
        if not names or self.layout.curve:
            return counts.max(axis=1)
        by_group = pd.DataFrame(counts.T).groupby(_blocks(self.labels[names]))
        return by_group.max().sum().to_numpy()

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
            sources=self.sources.take(positions) if self.sources else None,
            counts=None
            if self.counts is None
            else self.counts.iloc[positions].reset_index(drop=True),
        )


def _simultaneous_tail(correlation: Array, level: float) -> float:
    """Return the probability to leave beyond each end of each interval of a sup-t band.

    The band's critical value is the `level` quantile of max |z|, for normal z with this
    correlation. As a tail probability, it carries over to each estimate's own t distribution.
    """
    pointwise = (1 - level) / 2
    if len(correlation) < 2:
        return pointwise
    tail = float(special.ndtr(-np.quantile(_largest_normals(correlation), level)))
    # The noise of the draws must not make the band narrower than a single interval.
    return min(tail, pointwise)


def _largest_normals(correlation: Array) -> Array:
    """Return draws of max |z|, for normal z with this correlation."""
    variances, directions = principal_axes(correlation)
    root = directions * np.sqrt(variances)
    independent = np.random.default_rng(0).normal(size=(DRAWS, len(variances)))
    return np.abs(independent @ root.T).max(axis=1)


def _joint_test(ratios: Array, correlation: Array, df: Array, sources: Sources) -> JointTest:
    """Test that t ratios with this correlation all have mean zero.

    Wald's statistic is W = t' R⁺ t, where R⁺ is the pseudo-inverse of the correlation, of rank q.
    Hotelling's correction allows for a covariance that is estimated with η degrees of freedom:

        W / q × (η − q + 1) / η  follows  F(q, η − q + 1).

    As q nears η, inverting R uses up the degrees of freedom, and the test loses all power. The
    largest ratio needs no inverse, and is tested instead once they are less than q.
    """
    span = sources.span()
    variances, axes = principal_axes(span.T @ correlation @ span)
    directions = span @ axes
    rank = len(variances)
    covariance_df = sources.hotelling_df(directions)
    left_df = covariance_df - rank + 1
    if rank == 1 or left_df < max(rank, FEWEST_WALD_DF):
        return _largest_ratio_test(ratios, correlation, df, rank)

    wald = ((directions.T @ ratios) ** 2 / variances).sum()
    statistic = float(wald / rank * left_df / covariance_df)
    p_value = float(special.fdtrc(rank, left_df, statistic))
    return JointTest(statistic=statistic, restrictions=rank, df=left_df, p_value=p_value)


def _largest_ratio_test(ratios: Array, correlation: Array, df: Array, rank: int) -> JointTest:
    """Find the level at which the simultaneous band first leaves out zero: for one, a t test."""
    each = p_values(ratios, df)
    best = each.argmin()
    p_value = each[best]
    if rank > 1:
        exceeding = np.count_nonzero(_largest_normals(correlation) > -special.ndtri(p_value / 2))
        # Beyond the reach of the draws, Bonferroni's bound takes over.
        p_value = np.clip((exceeding + 1) / (DRAWS + 1), p_value, len(each) * p_value)
    return JointTest(
        statistic=float(ratios[best] ** 2),
        restrictions=rank,
        df=float(df[best]),
        p_value=float(p_value),
    )


def _blocks(labels: pd.DataFrame) -> Array:
    """Number the rows, so that those with the same labels have the same number."""
    if labels.columns.empty:
        return np.zeros(len(labels), int)
    alike = labels.groupby(list(labels.columns), dropna=False, observed=True, sort=False)
    return alike.ngroup().to_numpy()


def _rows_by_block(labels: pd.DataFrame) -> list[Array]:
    """Return a mask for each set of rows with the same labels."""
    blocks = _blocks(labels)
    return [blocks == block for block in range(blocks.max(initial=0) + 1)]


def _pair_with_references(labels: pd.DataFrame, eligible: Array) -> tuple[list[int], list[int]]:
    """Return the rows that have a reference other than themselves, and those references.

    A row's reference is the first eligible row with the same `labels`. With the labels
    a, a, a, b, b and all rows eligible, the rows are 1, 2, 4 and their references 0, 0, 3.
    """
    blocks = _blocks(labels).tolist()
    first: dict[int, int] = {}
    for row in np.flatnonzero(eligible).tolist():
        first.setdefault(blocks[row], row)
    rows = [row for row, block in enumerate(blocks) if block in first and first[block] != row]
    return rows, [first[blocks[row]] for row in rows]
