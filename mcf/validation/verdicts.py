"""What a test for heterogeneity returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcf.plots import Axes
from mcf.plots.curves import plot_toc
from mcf.plots.estimates import describe
from mcf.tables import Table
from mcf.validation.rate import Rate

# Conclusions are worded at this conventional level.
SIGNIFICANCE_LEVEL = 0.05

VARIES = (
    "The effect on {outcome} varies for {contrasts}: rows that the model ranks higher do gain more."
)
REVERSED = (
    "For {contrasts}, rows that the model ranks higher gain less: do not target by this ranking."
)
RANKS = "For {contrasts}, rows that the model ranks higher do gain more."
CANNOT_RANK = "For {contrasts}, the model is not shown to rank the rows by their gain."
RANKS_ONLY = (
    "For {contrasts}, rows that the model ranks higher did gain more in the split that was drawn. "
    "That is a hint, which another seed may not repeat."
)
NOT_REJECTED = (
    "For {contrasts}, the test does not find that the effect on {outcome} varies. Not rejecting is "
    "not evidence of equal effects: the sample may be too small."
)


@dataclass(frozen=True, repr=False, eq=False)
class Verdict(Table):
    """A test of each contrast of one outcome."""

    title: str
    by_arm: pd.DataFrame

    @property
    def p_value(self) -> float:
        """The smallest Holm-adjusted p-value, which tests that none of the effects varies."""
        return float(self.by_arm.p_value.min())

    @property
    def statistic(self) -> float:
        """The z-score of the contrast with the smallest p-value."""
        strongest = int(self.by_arm.p_unadjusted.argmin())
        return float(self.by_arm.statistic.iloc[strongest])

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `by_arm`."""
        return self.by_arm.copy()

    def sentences(self, cases: dict[str, pd.Series]) -> list[str]:
        """Fill each template with the contrasts that it applies to, if there are any."""
        return [
            template.format(
                contrasts=_join_with_and(self._contrasts[applies]), outcome=self._outcome
            )
            for template, applies in cases.items()
            if applies.any()
        ]

    @property
    def _contrasts(self) -> pd.Series:
        return describe(self._named(self.by_arm), ["treatment", "control"])

    @property
    def _outcome(self) -> str:
        return self.glossary.measure(self.by_arm.outcome[0])


@dataclass(frozen=True, repr=False, eq=False)
class HeterogeneityTest(Verdict):
    """A test of whether the rows that a model ranks highest gain more than the rest.

    Attributes:
        by_arm: Each contrast's `statistic` and `p_value`, Holm-adjusted over the contrasts,
            and its `p_unadjusted`.
        by_fold: Each fold's RATE, with its standard error, z-score and p-value.
    """

    by_fold: pd.DataFrame
    rates: list[list[Rate]]  # by contrast, then by fold

    @property
    def conclusion(self) -> str:
        """What may be concluded at the 5% level, in plain words."""
        rejected = self.by_arm.p_value < SIGNIFICANCE_LEVEL
        positive = self.by_arm.statistic > 0
        cases = {
            VARIES: rejected & positive,
            REVERSED: rejected & ~positive,
            NOT_REJECTED: ~rejected,
        }
        return " ".join(self.sentences(cases))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each contrast's TOC curve, averaged over the folds, with a pointwise 95% band."""
        outcome = self.by_arm.outcome[0]
        unit = self.glossary.unit(outcome)
        curves = {
            contrast: _mean_toc(rates, unit.factor)
            for contrast, rates in zip(self._contrasts, self.rates, strict=True)
            if rates
        }
        value = f"Effect on {unit.after(self.glossary.name(outcome))}"
        return plot_toc(curves, self.title, value, ax)


def _join_with_and(names: pd.Series) -> str:
    """Join names as in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _mean_toc(rates: list[Rate], factor: int) -> pd.DataFrame:
    """Average the folds' TOC curves. The band takes the folds as independent."""
    curves = [rate.toc() for rate in rates]
    mean = factor * np.mean([curve.estimate for curve in curves], axis=0)
    squared_half_widths = [(curve.upper - curve.estimate) ** 2 for curve in curves]
    half_width = factor * np.sqrt(sum(squared_half_widths)) / len(curves)
    shares = curves[0][["q"]]
    return shares.assign(estimate=mean, lower=mean - half_width, upper=mean + half_width)


@dataclass(frozen=True, repr=False, eq=False)
class HeterogeneitySummary(Table):
    """Tests side by side. The first says whether effects vary, and the second ranks the rows."""

    tests: dict[str, Verdict]
    title: str = "Do the effects vary? (p-values are Holm-adjusted over arms)"

    @property
    def conclusion(self) -> str:
        """What the first test allows one to conclude, and whether the ranking bears it out."""
        first, ranking = self._first, self._ranking
        varies = first.by_arm.p_value < SIGNIFICANCE_LEVEL
        ranks = ranking.by_arm.p_value < SIGNIFICANCE_LEVEL
        right = ranking.by_arm.statistic > 0
        cases = {
            RANKS: varies & ranks & right,
            CANNOT_RANK: varies & ~ranks,
            RANKS_ONLY: ~varies & ranks & right,
            REVERSED: ranks & ~right,
        }
        return " ".join([first.conclusion, *first.sentences(cases)])

    @property
    def can_rank(self) -> bool:
        """Whether some effect varies, and the rows that the model ranks higher in it gain more."""
        ranking = self._ranking.by_arm
        varies = self._first.by_arm.p_value < SIGNIFICANCE_LEVEL
        ranks = (ranking.p_value < SIGNIFICANCE_LEVEL) & (ranking.statistic > 0)
        return bool((varies & ranks).any())

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each test and contrast."""
        tables = {name: test.by_arm for name, test in self.tests.items()}
        stacked = pd.concat(tables, names=["test"]).drop(columns="p_unadjusted")
        return stacked.reset_index("test").reset_index(drop=True)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the TOC curves of the first test of a ranking."""
        return self._ranking.plot(ax)

    @property
    def _first(self) -> Verdict:
        return next(iter(self.tests.values()))

    @property
    def _ranking(self) -> HeterogeneityTest:
        return next(test for test in self.tests.values() if isinstance(test, HeterogeneityTest))
