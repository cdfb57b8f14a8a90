"""Tests of whether a trained model's effects really vary."""

from functools import partial
from typing import Protocol, Unpack

from mcf.designs import Question
from mcf.effects import Estimates
from mcf.effects.labels import glossary_of
from mcf.estimator import Study, Which
from mcf.glossary import Glossary
from mcf.keywords import spells_out
from mcf.problems import check_count, check_share
from mcf.tables import Labelling
from mcf.validation.calibration import Calibration, calibrate, rank_group_effects
from mcf.validation.pooled import PooledTest, pooled_test
from mcf.validation.pooling import Alternative, deflated, medians, scaled_sum
from mcf.validation.ranking import Weighting
from mcf.validation.refits import folded_refits, out_of_bag, refit, split_once
from mcf.validation.testing import RankTest
from mcf.validation.verdicts import HeterogeneitySummary, HeterogeneityTest, Verdict


class Testable(Protocol):
    """A trained study, of a panel or of any other design."""

    @property
    def for_tests(self) -> Study: ...


class HasStudy(Protocol):
    """Anything that holds a trained study, such as a `ModifiedCausalForest`."""

    @property
    def study(self) -> Testable: ...


@spells_out(Which)
class HeterogeneityValidator(Labelling):
    """Tests whether effects vary, and whether the rows that the model ranks highest gain more.

    `pooled` reads the scores alone. The other tests compare them with a ranking by predicted
    effect. Scores come once, from the trained model. Rankings come from refits that never saw the
    rows that they rank; refits are kept, so further tests on the same folds are free. The validator
    of `model.evaluate(test)` needs none: the trained model ranks all rows, and the tests of a
    ranking are all the same.

    Each of those takes `target` (`"autoc"` stresses the very top ranks, `"qini"` all ranks more
    evenly), `treatment` and `control` (by default each arm against the model's control), and
    `outcome` if the model has several.
    """

    def __init__(self, model: HasStudy) -> None:
        self._model = model
        self._study.require_rows()

    def pooled(self, **which: Unpack[Which]) -> PooledTest:
        """Run the recommended test, which uses all rows at once and hardly depends on the seed.

        It looks in the scores for a trend across the features, for a change with any one feature,
        and for a joint pattern in any two. Its p-value allows for all that it looks at.
        """
        return pooled_test(self._study, self._study.outcome_targets(**which))

    def sequential(
        self,
        folds: int = 5,
        *,
        target: Weighting = "autoc",
        alternative: Alternative = "two-sided",
        weighted: bool = False,
        **which: Unpack[Which],
    ) -> HeterogeneityTest:
        """Test the model's ranking (Wager 2024): a model of the earlier folds ranks each fold.

        The folds' z-scores are then uncorrelated under the null, so their scaled sum is standard
        normal. With `weighted`, a fold counts by the square root of its model's sample size.
        """
        test = self._rank_test(target, alternative, which)
        if self._study.is_held_out:
            return self._on_held_out_rows(test)
        refits = folded_refits(self._study, folds, test.outcome, sequential=True)
        pooling = partial(scaled_sum, alternative=alternative, weighted=weighted)
        return test.run(f"Sequential test, {folds} folds", refits, pooling)

    def median(
        self, folds: int = 5, *, target: Weighting = "autoc", **which: Unpack[Which]
    ) -> HeterogeneityTest:
        """Take the median of ordinary K-fold tests' two-sided p-values. This is conservative."""
        test = self._rank_test(target, "two-sided", which)
        if self._study.is_held_out:
            return self._on_held_out_rows(test)
        refits = folded_refits(self._study, folds, test.outcome, sequential=False)
        return test.run(f"Median test, {folds} folds", refits, medians)

    def oob(
        self,
        *,
        target: Weighting = "autoc",
        alternative: Alternative = "greater",
        **which: Unpack[Which],
    ) -> HeterogeneityTest:
        """Rank the training rows by out-of-bag effects: a one-sided heuristic with no refit."""
        test = self._rank_test(target, alternative, which)
        if self._study.is_held_out:
            return self._on_held_out_rows(test)
        if alternative != "greater":
            raise ValueError(
                "oob() is one-sided only. Leaving a row out pushes its prediction away from its "
                "own score, so the statistic is often far below zero when effects do not vary at "
                "all. For a two-sided test use sequential()."
            )
        predictions = out_of_bag(self._study, test.outcome)
        return test.run("Out-of-bag test (a heuristic)", predictions, deflated)

    def holdout(
        self,
        share: float = 0.5,
        *,
        target: Weighting = "autoc",
        alternative: Alternative = "two-sided",
        **which: Unpack[Which],
    ) -> HeterogeneityTest:
        """Test on a random `share` of the rows, ranked by a model of the rest, as a baseline."""
        check_share("share", share)
        test = self._rank_test(target, alternative, which)
        if self._study.is_held_out:
            return self._on_held_out_rows(test)
        refits = refit(self._study, split_once(self._study, share), test.outcome)
        return test.run("Holdout test", refits, medians)

    def calibration(self, folds: int = 5, **which: Unpack[Which]) -> Calibration:
        """Regress the scores on the sequential folds' mean and centred predictions.

        Both coefficients are 1 if the predictions have the right size.
        """
        for question in (Question.SIZES, Question.ROW_SCORES):
            self._study.design.require(question, "calibration")
        targets = self._study.outcome_targets(**which)
        refits = folded_refits(self._study, folds, targets[0].outcome, sequential=True)
        return calibrate(self._study, refits, targets)

    def quantile_groups(self, n: int = 5, *, folds: int = 5, **which: Unpack[Which]) -> Estimates:
        """Estimate effects in `n` groups of rising predicted effect, within sequential folds."""
        check_count("n", n, 2)
        self._study.design.require(Question.SIZES, "quantile_groups")
        targets = self._study.outcome_targets(**which)
        refits = folded_refits(self._study, folds, targets[0].outcome, sequential=True)
        return rank_group_effects(self._study, refits, targets, n)

    def summary(
        self, folds: int = 5, *, target: Weighting = "autoc", **which: Unpack[Which]
    ) -> HeterogeneitySummary:
        """Put the four tests in one table, and say what may be concluded."""
        tests: dict[str, Verdict] = {"pooled": self.pooled(**which)}
        if self._study.is_held_out:
            return HeterogeneitySummary(tests | {"held out": self.holdout(target=target, **which)})
        tests |= {
            "sequential": self.sequential(folds, target=target, **which),
            "median": self.median(folds, target=target, **which),
            "oob (heuristic)": self.oob(target=target, **which),
        }
        return HeterogeneitySummary(tests=tests)

    @property
    def _study(self) -> Study:
        """The model's present study, which changes if the model is trained again."""
        return self._model.study.for_tests

    @property
    def _glossary(self) -> Glossary:
        return glossary_of(self._study)

    def _on_held_out_rows(self, test: RankTest) -> HeterogeneityTest:
        ranking = folded_refits(self._study, 1, test.outcome, sequential=True)
        return test.run("Test of the model's ranking on held-out rows", ranking, medians)

    def _rank_test(self, weighting: Weighting, alternative: Alternative, which: Which) -> RankTest:
        return RankTest(
            study=self._study,
            targets=self._study.outcome_targets(**which),
            weighting=weighting,
            alternative=alternative,
        )
