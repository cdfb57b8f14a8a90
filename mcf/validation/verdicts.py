"""What a test for heterogeneity returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcf.data.grid import Array
from mcf.plots.curves import plot_toc
from mcf.plots.estimates import describe
from mcf.tables import Table
from mcf.validation.rate import SHARES, Rate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVEL = 0.05
NOT_EQUAL = "Not rejecting is not evidence of equal effects: the sample may be too small."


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
        table = self.by_arm.assign(name=describe(self.by_arm, ["treatment", "control"]))
        rejects, outcome, sentences = table.p_value < LEVEL, table.outcome.iloc[0], []
        if names := _and(table.name[rejects & (table.statistic > 0)]):
            sentences.append(
                f"The effect on {outcome} varies for {names}: rows that the model ranks higher do "
                "gain more."
            )
        if names := _and(table.name[rejects & (table.statistic <= 0)]):
            sentences.append(
                f"For {names}, rows that the model ranks higher gain less: do not target by this "
                "ranking."
            )
        if names := _and(table.name[~rejects]):
            sentences.append(
                f"For {names}, the test does not find that the effect on {outcome} varies. "
                f"{NOT_EQUAL}"
            )
        return " ".join(sentences)

    def to_frame(self) -> pd.DataFrame:
        """A copy of `by_arm`."""
        return self.by_arm.copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each contrast's TOC curve, averaged over the folds, with a pointwise 95% band."""
        names = describe(self.by_arm, ["treatment", "control"])
        curves = {
            name: _mean_toc(rates) for name, rates in zip(names, self.rates, strict=True) if rates
        }
        return plot_toc(curves, self.title, f"Effect on {self.by_arm.outcome.iloc[0]}", ax)


def _and(names: Any) -> str:
    *first, last = list(names) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def _mean_toc(rates: list[Rate]) -> pd.DataFrame:
    curves = [rate.toc() for rate in rates]
    estimate = np.mean([curve.estimate for curve in curves], axis=0)
    half_width = np.sqrt(sum((curve.upper - curve.estimate) ** 2 for curve in curves)) / len(curves)
    return pd.DataFrame(
        {
            "q": SHARES,
            "estimate": estimate,
            "lower": estimate - half_width,
            "upper": estimate + half_width,
        }
    )


@dataclass(frozen=True, repr=False, eq=False)
class HeterogeneitySummary(Table):
    """The sequential, median and out-of-bag tests side by side. The first gives the conclusion."""

    title: str
    tests: dict[str, HeterogeneityTest]

    @property
    def conclusion(self) -> str:
        """What the sequential test allows one to conclude."""
        return self.tests["sequential"].conclusion

    def to_frame(self) -> pd.DataFrame:
        """A row for each test and contrast."""
        tables = {
            name: test.by_arm.drop(columns="p_unadjusted") for name, test in self.tests.items()
        }
        return pd.concat(tables, names=["test"]).reset_index("test").reset_index(drop=True)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The sequential test's TOC curves."""
        return self.tests["sequential"].plot(ax)
