"""What a test for heterogeneity returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.plots import Axes
from mcf.plots.curves import plot_toc
from mcf.plots.estimates import describe
from mcf.tables import Table
from mcf.validation.rate import Rate

LEVEL = 0.05
VARIES = "The effect on {y} varies for {arms}: rows that the model ranks higher do gain more."
REVERSED = "For {arms}, rows that the model ranks higher gain less: do not target by this ranking."
NOT_FOUND = (
    "For {arms}, the test does not find that the effect on {y} varies. Not rejecting is not "
    "evidence of equal effects: the sample may be too small."
)


def holm(p_values: Array) -> Array:
    order = p_values.argsort()
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


@dataclass(frozen=True, repr=False, eq=False)
class HeterogeneityTest(Table):
    """A test of whether the rows that a model ranks highest gain more than the rest.

    Attributes:
        by_arm: Each contrast's `statistic` and `p_value`, Holm-adjusted over the contrasts,
            and its `p_unadjusted`.
        by_fold: Each fold's RATE, with its standard error, z-score and p-value.
    """

    title: str
    by_arm: pd.DataFrame
    by_fold: pd.DataFrame
    rates: list[list[Rate]]  # by contrast, then by fold

    @property
    def p_value(self) -> float:
        """For the hypothesis that no tested effect varies: the smallest Holm-adjusted p-value."""
        return float(self.by_arm.p_value.min())

    @property
    def statistic(self) -> float:
        """The z-score of the contrast with the smallest p-value."""
        return float(self.by_arm.statistic.iloc[int(self.by_arm.p_unadjusted.argmin())])

    @property
    def conclusion(self) -> str:
        """What may be concluded at the 5% level, in plain words."""
        names, outcome = describe(self.by_arm, ["treatment", "control"]), self.by_arm.outcome[0]
        rejects, rises = self.by_arm.p_value < LEVEL, self.by_arm.statistic > 0
        cases = {VARIES: rejects & rises, REVERSED: rejects & ~rises, NOT_FOUND: ~rejects}
        found = {sentence: _and(names[holds]) for sentence, holds in cases.items() if holds.any()}
        return " ".join(text.format(arms=arms, y=outcome) for text, arms in found.items())

    def to_frame(self) -> pd.DataFrame:
        """A copy of `by_arm`."""
        return self.by_arm.copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each contrast's TOC curve, averaged over the folds, with a pointwise 95% band."""
        names = describe(self.by_arm, ["treatment", "control"])
        curves = {name: _mean_toc(r) for name, r in zip(names, self.rates, strict=True) if r}
        return plot_toc(curves, self.title, f"Effect on {self.by_arm.outcome[0]}", ax)


def _and(names: pd.Series) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def _mean_toc(rates: list[Rate]) -> pd.DataFrame:
    curves = [rate.toc() for rate in rates]
    mean = np.mean([curve.estimate for curve in curves], axis=0)
    half_width = np.sqrt(sum((curve.upper - curve.estimate) ** 2 for curve in curves)) / len(curves)
    return curves[0][["q"]].assign(estimate=mean, lower=mean - half_width, upper=mean + half_width)


@dataclass(frozen=True, repr=False, eq=False)
class HeterogeneitySummary(Table):
    """The sequential, median and out-of-bag tests side by side. The first gives the conclusion."""

    tests: dict[str, HeterogeneityTest]
    title: str = "Do the effects vary? (p-values are Holm-adjusted over arms)"

    @property
    def conclusion(self) -> str:
        """What the sequential test allows one to conclude."""
        return self.tests["sequential"].conclusion

    def to_frame(self) -> pd.DataFrame:
        """A row for each test and contrast."""
        table = pd.concat({name: test.by_arm for name, test in self.tests.items()}, names=["test"])
        return table.drop(columns="p_unadjusted").reset_index("test").reset_index(drop=True)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The sequential test's TOC curves."""
        return self.tests["sequential"].plot(ax)
