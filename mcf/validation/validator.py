"""Tests of whether a trained model's effects really vary."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from mcf.config import check_count, check_share
from mcf.data.grid import Array
from mcf.data.sample import renumber
from mcf.effects import Estimates, Population
from mcf.effects.aggregates import effect_targets, target_labels
from mcf.effects.estimates import p_values, t_ratio
from mcf.estimator import Study
from mcf.estimator.scores import Target
from mcf.problems import check_choice
from mcf.validation.calibration import Calibration, calibrate, rank_group_effects
from mcf.validation.ranking import Weighting
from mcf.validation.rate import Rate
from mcf.validation.refits import Refits, Split, folded_refits, out_of_bag, refit, split_once
from mcf.validation.verdicts import HeterogeneitySummary, HeterogeneityTest, holm

if TYPE_CHECKING:
    from mcf.model import ModifiedCausalForest

Alternative = Literal["two-sided", "greater"]
Pooling = Callable[[pd.DataFrame], tuple[float, float]]  # folds to a statistic and a p-value
# Rows rank each other, which RATE's variance leaves out. The true one is between once and twice it.
OUT_OF_BAG_INFLATION = 1.5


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
        self._study.scores  # noqa: B018 - fails now if the model is untrained or has no rows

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
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> HeterogeneityTest:
        """The recommended test (Wager 2024). Each fold is ranked by a model of the earlier ones.

        The folds' z-scores are then uncorrelated under the null, so their scaled sum is standard
        normal. With `weighted`, a fold counts by the square root of its model's sample size.
        """

        def pooled(by_fold: pd.DataFrame) -> tuple[float, float]:
            weight = np.sqrt(by_fold.n_train) if weighted else np.ones(len(by_fold))
            statistic = weight @ by_fold.z / np.sqrt(weight @ weight)
            return statistic, float(p_values(statistic, np.inf, alternative))

        targets = self._targets(treatment, control, outcome, target, alternative)
        refits = folded_refits(self._study, folds, targets[0].outcome, sequential=True)
        return self._test(
            f"Sequential test, {folds} folds", refits, targets, target, alternative, pooled
        )

    def median(
        self,
        folds: int = 5,
        *,
        target: Weighting = "autoc",
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> HeterogeneityTest:
        """The median of ordinary K-fold tests' two-sided p-values. It is conservative."""
        targets = self._targets(treatment, control, outcome, target)
        refits = folded_refits(self._study, folds, targets[0].outcome, sequential=False)
        return self._test(
            f"Median test, {folds} folds", refits, targets, target, "two-sided", _medians
        )

    def oob(
        self,
        *,
        target: Weighting = "autoc",
        alternative: Literal["greater"] = "greater",
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> HeterogeneityTest:
        """A one-sided heuristic with no refit: ranks the training rows by out-of-bag effects."""
        targets = self._targets(treatment, control, outcome, target, alternative)
        if alternative != "greater":
            raise ValueError(
                "oob() is one-sided only. Leaving a row out pushes its prediction away from its "
                "own score, so the statistic is often far below zero when effects do not vary at "
                "all. For a two-sided test use sequential()."
            )
        ranked = out_of_bag(self._study, targets[0].outcome)
        return self._test(
            "Out-of-bag test (a heuristic)", ranked, targets, target, alternative, _deflated
        )

    def holdout(
        self,
        share: float = 0.5,
        *,
        target: Weighting = "autoc",
        alternative: Alternative = "two-sided",
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> HeterogeneityTest:
        """The baseline: tests on a random `share` of the rows, ranked by a model of the rest."""
        check_share("share", share)
        targets = self._targets(treatment, control, outcome, target, alternative)
        refits = refit(self._study, split_once(self._study, share), targets[0].outcome)
        return self._test("Holdout test", refits, targets, target, alternative, _medians)

    def calibration(
        self,
        folds: int = 5,
        *,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> Calibration:
        """Regresses scores on the sequential folds' mean and centred predictions: are both 1?"""
        targets = self._targets(treatment, control, outcome)
        return calibrate(
            self._study,
            folded_refits(self._study, folds, targets[0].outcome, sequential=True),
            targets,
        )

    def quantile_groups(
        self,
        n: int = 5,
        *,
        folds: int = 5,
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> Estimates:
        """Effects in `n` groups of rising predicted effect, ranked within the sequential folds."""
        check_count("n", n, 2)
        targets = self._targets(treatment, control, outcome)
        refits = folded_refits(self._study, folds, targets[0].outcome, sequential=True)
        return rank_group_effects(self._study, refits, targets, n)

    def summary(
        self,
        folds: int = 5,
        *,
        target: Weighting = "autoc",
        treatment: Any = None,
        control: Any = None,
        outcome: Hashable = None,
    ) -> HeterogeneitySummary:
        """The three tests in one table, and what may be concluded."""
        which: dict[str, Any] = {
            "target": target,
            "treatment": treatment,
            "control": control,
            "outcome": outcome,
        }
        tests = {
            "sequential": self.sequential(folds, **which),
            "median": self.median(folds, **which),
            "oob (heuristic)": self.oob(**which),
        }
        return HeterogeneitySummary(
            "Do the effects vary? (p-values are Holm-adjusted over arms)", tests
        )

    def _targets(
        self,
        treatment: Any,
        control: Any,
        outcome: Hashable,
        weighting: str = "autoc",
        alternative: str = "greater",
    ) -> list[Target]:
        check_choice("target", weighting, get_args(Weighting))
        check_choice("alternative", alternative, get_args(Alternative))
        self._study.outcome(outcome)
        return effect_targets(self._study, treatment, control, outcome)

    def _test(
        self,
        title: str,
        refits: Refits,
        targets: list[Target],
        weighting: Weighting,
        alternative: str,
        pooled: Pooling,
    ) -> HeterogeneityTest:
        tables, verdicts, rates = [], [], []
        for target in targets:
            by_fold = _fold_rates(self._study, refits, target, weighting)
            table = _fold_table(by_fold, refits.split, alternative)
            # A constant ranking says nothing, and must not dilute the folds that do.
            informative = table[table.se > 0]
            verdicts.append(pooled(informative) if len(informative) else (0.0, 1.0))
            tables.append(target_labels(self._study, [target], table))
            rates.append(list(by_fold.values()))
        statistic, p_value = np.transpose(verdicts)
        by_arm = target_labels(self._study, targets).assign(
            statistic=statistic, p_value=holm(p_value), p_unadjusted=p_value
        )
        sides = "one-sided" if alternative == "greater" else alternative
        title = f"{title}: {weighting}, {sides}"
        return HeterogeneityTest(title, by_arm, pd.concat(tables, ignore_index=True), rates)


def _medians(by_fold: pd.DataFrame) -> tuple[float, float]:
    return by_fold.z.median(), by_fold.p_value.median()


def _deflated(by_fold: pd.DataFrame) -> tuple[float, float]:
    statistic = by_fold.z.iloc[0] / np.sqrt(OUT_OF_BAG_INFLATION)
    return statistic, float(p_values(statistic, np.inf, "greater"))


def _fold_rates(
    study: Study, refits: Refits, target: Target, weighting: Weighting
) -> dict[int, Rate]:
    scores, sample = study.scores, study.scores.sample
    effect, priority = target.of(scores.by_arm(target.outcome)), target.of(refits.priorities)
    rates = {}
    for k in refits.split.tested:
        rows = np.flatnonzero((refits.split.fold == k) & scores.supported(target))
        cluster = renumber(sample.cluster[rows])
        if cluster.max(initial=0) > 0:
            rates[k] = Rate(
                effect[rows], (priority[rows],), weighting, sample.weight[rows], cluster
            )
    return rates


def _fold_table(rates: dict[int, Rate], split: Split, alternative: str) -> pd.DataFrame:
    rows = [
        (k + 1, split.trains(k).sum(), len(r.scores), r.estimate, r.se, r.df)
        for k, r in rates.items()
    ]
    table = pd.DataFrame(rows, columns=["fold", "n_train", "n", "estimate", "se", "df"])
    t: Array = t_ratio(table.estimate.to_numpy(float), table.se.to_numpy(float))
    # With few clusters t has heavy tails; z has the same tail probability.
    z = -np.sign(t) * ndtri(stdtr(table.df.to_numpy(float), -np.abs(t)).clip(1e-300))
    return table.assign(z=z, p_value=p_values(z, np.inf, alternative))
