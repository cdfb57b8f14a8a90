"""Tests of whether a trained model's effects really vary."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from mcf.effects import Estimates, Population, p_values
from mcf.estimator import Study, Which
from mcf.keywords import spells_out
from mcf.problems import check_count, check_share
from mcf.validation.calibration import Calibration, calibrate, rank_group_effects
from mcf.validation.ranking import Weighting
from mcf.validation.refits import folded_refits, out_of_bag, refit, split_once
from mcf.validation.testing import Alternative, RankTest
from mcf.validation.verdicts import HeterogeneitySummary, HeterogeneityTest

if TYPE_CHECKING:
    from mcf.model import ModifiedCausalForest

# Rows rank each other, which RATE's variance leaves out. The true one is between once and twice it.
OUT_OF_BAG_INFLATION = 1.5


@spells_out(Which)
class HeterogeneityValidator:
    """Ranks rows by predicted effect, and checks with their scores whether the top ranks gain more.

    Scores come once, from the trained model. Rankings come from refits that never saw the rows
    that they rank; refits are kept, so further tests on the same folds are free.

    Every test takes `target` (`"autoc"` stresses the very top ranks, `"qini"` all ranks more
    evenly), `treatment` and `control` (by default each arm against the model's control), and
    `outcome` if the model has several.
    """

    def __init__(self, model: ModifiedCausalForest | Population) -> None:
        self._model = model
        self._study.require_rows()

    @property
    def _study(self) -> Study:
        self._model.study.refuse_instrument("The heterogeneity validator")
        return self._model.study

    def sequential(
        self,
        folds: int = 5,
        *,
        target: Weighting = "autoc",
        alternative: Alternative = "two-sided",
        weighted: bool = False,
        **which: Unpack[Which],
    ) -> HeterogeneityTest:
        """The recommended test (Wager 2024). Each fold is ranked by a model of the earlier ones.

        The folds' z-scores are then uncorrelated under the null, so their scaled sum is standard
        normal. With `weighted`, a fold counts by the square root of its model's sample size.
        """

        def pooled(by_fold: pd.DataFrame) -> tuple[float, float]:
            weight = np.sqrt(by_fold.n_train) if weighted else np.ones(len(by_fold))
            statistic = weight @ by_fold.z / np.sqrt(weight @ weight)
            return statistic, float(p_values(statistic, np.inf, alternative))

        test = RankTest(self._study, self._study.outcome_targets(**which), target, alternative)
        refits = folded_refits(self._study, folds, test.outcome, sequential=True)
        return test.run(f"Sequential test, {folds} folds", refits, pooled)

    def median(
        self, folds: int = 5, *, target: Weighting = "autoc", **which: Unpack[Which]
    ) -> HeterogeneityTest:
        """The median of ordinary K-fold tests' two-sided p-values. It is conservative."""
        test = RankTest(self._study, self._study.outcome_targets(**which), target, "two-sided")
        refits = folded_refits(self._study, folds, test.outcome, sequential=False)
        return test.run(f"Median test, {folds} folds", refits, _medians)

    def oob(
        self, *, target: Weighting = "autoc", alternative: str = "greater", **which: Unpack[Which]
    ) -> HeterogeneityTest:
        """A one-sided heuristic with no refit: ranks the training rows by out-of-bag effects."""
        test = RankTest(self._study, self._study.outcome_targets(**which), target, alternative)
        if alternative != "greater":
            raise ValueError(
                "oob() is one-sided only. Leaving a row out pushes its prediction away from its "
                "own score, so the statistic is often far below zero when effects do not vary at "
                "all. For a two-sided test use sequential()."
            )
        ranked = out_of_bag(self._study, test.outcome)
        return test.run("Out-of-bag test (a heuristic)", ranked, _deflated)

    def holdout(
        self,
        share: float = 0.5,
        *,
        target: Weighting = "autoc",
        alternative: Alternative = "two-sided",
        **which: Unpack[Which],
    ) -> HeterogeneityTest:
        """The baseline: tests on a random `share` of the rows, ranked by a model of the rest."""
        check_share("share", share)
        test = RankTest(self._study, self._study.outcome_targets(**which), target, alternative)
        refits = refit(self._study, split_once(self._study, share), test.outcome)
        return test.run("Holdout test", refits, _medians)

    def calibration(self, folds: int = 5, **which: Unpack[Which]) -> Calibration:
        """Regresses scores on the sequential folds' mean and centred predictions: are both 1?"""
        targets = self._study.outcome_targets(**which)
        refits = folded_refits(self._study, folds, targets[0].outcome, sequential=True)
        return calibrate(self._study, refits, targets)

    def quantile_groups(self, n: int = 5, *, folds: int = 5, **which: Unpack[Which]) -> Estimates:
        """Effects in `n` groups of rising predicted effect, ranked within the sequential folds."""
        check_count("n", n, 2)
        targets = self._study.outcome_targets(**which)
        refits = folded_refits(self._study, folds, targets[0].outcome, sequential=True)
        return rank_group_effects(self._study, refits, targets, n)

    def summary(
        self, folds: int = 5, *, target: Weighting = "autoc", **which: Unpack[Which]
    ) -> HeterogeneitySummary:
        """The three tests in one table, and what may be concluded."""
        tests = {
            "sequential": self.sequential(folds, target=target, **which),
            "median": self.median(folds, target=target, **which),
            "oob (heuristic)": self.oob(target=target, **which),
        }
        return HeterogeneitySummary(tests)


def _medians(by_fold: pd.DataFrame) -> tuple[float, float]:
    return by_fold.z.median(), by_fold.p_value.median()


def _deflated(by_fold: pd.DataFrame) -> tuple[float, float]:
    statistic = by_fold.z.iloc[0] / np.sqrt(OUT_OF_BAG_INFLATION)
    return statistic, float(p_values(statistic, np.inf, "greater"))
