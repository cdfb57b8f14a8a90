import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from mcf import HeterogeneityValidator, rate
from mcf.validation import refits
from mcf.validation.verdicts import holm
from tests.helpers import assert_near, simple, trained

DATA = Path(__file__).parent / "data"
INPUT = pd.read_csv(DATA / "rate_input.csv")


@pytest.mark.parametrize("case", json.loads((DATA / "rate_expected.json").read_text()))
def test_rate_equals_grf(case):
    options = {"weighted": {"weights": INPUT.weight}, "clustered": {"clusters": INPUT.cluster}}.get(
        case["variant"], {}
    )
    found = rate(INPUT.score, INPUT[case["priority"]], case["target"], **options)
    assert found.estimate == pytest.approx(case["estimate"], abs=1e-9)
    np.testing.assert_allclose(found.toc(np.arange(1, 11) / 10).estimate, case["toc"], atol=1e-9)
    assert found.se == pytest.approx(case["se"], rel=0.1)


@given(st.integers(0, 10**6), st.sampled_from(["autoc", "qini"]))
def test_row_order_is_irrelevant_with_ties_and_weights(seed, target):
    first, second = (
        rate(f.score, f.tied, target, f.weight)
        for f in (INPUT, INPUT.sample(frac=1, random_state=seed))
    )
    assert (second.estimate, second.se) == pytest.approx((first.estimate, first.se))


def test_a_constant_ranking_gives_zero():
    found = rate(INPUT.score, np.ones(len(INPUT)))
    assert (found.estimate, found.se, found.p_value) == (0, 0, 1)
    assert (found.toc().estimate == 0).all()


def test_paired_and_toc_errors_agree_with_half_samples():
    def measures(f):
        first = rate(f.score, f.priority)
        return first - rate(f.score, f.tied), first.toc(0.3)

    halves = [measures(INPUT.sample(frac=0.5, random_state=seed)) for seed in range(250)]
    difference, toc = measures(INPUT)
    assert difference.se == pytest.approx(np.std([half[0].estimate for half in halves]), rel=0.2)
    assert toc.se[0] == pytest.approx(np.std([half[1].estimate[0] for half in halves]), rel=0.2)


def test_rate_aligns_series_and_refuses_gaps():
    assert (
        rate(INPUT.score, INPUT.priority[::-1]).estimate
        == rate(INPUT.score, INPUT.priority).estimate
    )
    with pytest.raises(ValueError, match="'priorities' is missing"):
        rate(INPUT.score, INPUT.priority.shift())
    with pytest.raises(ValueError, match="shapes"):
        rate([1, 2, 3], [1, 2])


@pytest.fixture(scope="module")
def validator():
    return HeterogeneityValidator(trained(simple(1500)))


def test_every_test_finds_strong_heterogeneity(validator):
    for test in (
        validator.sequential(),
        validator.median(),
        validator.oob(),
        validator.holdout(target="qini"),
    ):
        assert test.p_value < 0.001 and test.statistic > 0
        assert "varies" in test.conclusion


def test_statistics_follow_from_the_folds(validator):
    test = validator.sequential()
    assert test.by_fold.n_train.tolist() == [300, 600, 900, 1200]
    assert test.statistic == pytest.approx(test.by_fold.z.sum() / 2)
    assert validator.sequential(alternative="greater").p_value == pytest.approx(
        norm.sf(test.statistic)
    )
    weights = np.sqrt([1, 2, 3, 4]) / np.sqrt(10)
    assert validator.sequential(weighted=True).statistic == pytest.approx(weights @ test.by_fold.z)
    assert validator.median().p_value == validator.median().by_fold.p_value.median()


def test_calibration_and_rank_groups(validator):
    assert_near(validator.calibration(), [1, 1], 0.15)
    assert_near(validator.quantile_groups(2), [0.2, 1.8], 0.15)


def test_a_constant_effect_is_not_rejected_yet_every_fold_ranks():
    frame = simple(1500, seed=3).assign(y=lambda f: f.y - f.d * f.x2)
    summary = trained(frame).validator.summary()
    assert summary.tests["sequential"].p_value > 0.05
    assert (summary.tests["sequential"].by_fold.se > 0).all()
    assert "not evidence of equal effects" in str(summary)


def test_a_folds_ranking_never_sees_its_own_or_later_outcomes(frame, model):
    first = refits.folded_refits(model.study, 4, 0, sequential=True)
    fold = first.split.fold
    later = fold[model.study.score_row] >= 2
    second = refits.folded_refits(
        trained(frame.assign(y=frame.y - 3 * later * frame.x1)).study, 4, 0, sequential=True
    )
    np.testing.assert_array_equal(first.priorities[fold <= 2], second.priorities[fold <= 2])
    assert not np.allclose(first.priorities[fold == 3], second.priorities[fold == 3])


def test_a_constant_fold_does_not_dilute_the_others(frame):
    model = trained(frame)
    ranked = refits.folded_refits(model.study, 5, 0, sequential=True)
    ranked.priorities[ranked.split.fold == 1] = 0
    test = model.validator.sequential()
    assert test.statistic == pytest.approx(test.by_fold.z[1:].sum() / np.sqrt(3))


def test_several_arms_are_holm_adjusted(example_model):
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03])), [0.06, 0.03, 0.06])
    both, one = example_model.validator.oob(), example_model.validator.oob(treatment="course")
    assert both.p_value == 2 * both.by_arm.p_unadjusted.min()
    assert one.p_value == both.by_arm.p_unadjusted[0]


def test_errors_name_the_remedy(model):
    with pytest.raises(ValueError, match="one-sided only.*sequential"):
        model.validator.oob(alternative="two-sided")
    with pytest.raises(ValueError, match="too few rows.*fewer folds"):
        model.validator.sequential(folds=50)
    with pytest.raises(ValueError, match="Did you mean 'qini'"):
        model.validator.sequential(target="quini")


def test_series_with_a_repeated_index_are_not_aligned_by_guess():
    values = np.arange(100.0)
    with pytest.raises(ValueError, match="different index labels"):
        rate(pd.Series(values, np.arange(100) // 2), pd.Series(values))
