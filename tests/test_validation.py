"""The RATE agrees with references, and the validator's statistics follow from their formulas."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mcf import HeterogeneityValidator, rate
from mcf.validation.calibration import calibrate, rank_groups
from mcf.validation.pooling import holm
from mcf.validation.refits import folded_refits
from tests.helpers import assert_near, simple, trained

DATA = Path(__file__).parent / "data"
INPUT = pd.read_csv(DATA / "rate_input.csv")
GRF_CASES = json.loads((DATA / "rate_expected.json").read_text())


# The RATE of any ranking


@pytest.mark.parametrize("case", GRF_CASES)
def test_rate_equals_grf(case):
    weights = INPUT.weight if case["variant"] == "weighted" else None
    clusters = INPUT.cluster if case["variant"] == "clustered" else None
    ours = rate(INPUT.score, INPUT[case["priority"]], case["target"], weights, clusters)
    assert ours.estimate == pytest.approx(case["estimate"], abs=1e-9)
    np.testing.assert_allclose(ours.toc(np.arange(1, 11) / 10).estimate, case["toc"], atol=1e-9)
    assert ours.se == pytest.approx(case["se"], rel=0.1)


@given(st.integers(0, 10**6), st.sampled_from(["autoc", "qini"]))
def test_row_order_is_irrelevant_with_ties_and_weights(seed, target):
    rows = INPUT.sample(frac=1, random_state=seed)
    shuffled = rate(rows.score, rows.tied, target, rows.weight)
    original = rate(INPUT.score, INPUT.tied, target, INPUT.weight)
    assert shuffled.estimate == pytest.approx(original.estimate)
    assert shuffled.se == pytest.approx(original.se)


def test_a_constant_ranking_gives_zero():
    constant = rate(INPUT.score, np.ones(len(INPUT)))
    assert (constant.estimate, constant.se, constant.p_value) == (0, 0, 1)
    assert (constant.toc().estimate == 0).all()


def test_paired_and_toc_errors_agree_with_half_samples():
    def difference(rows):
        return rate(rows.score, rows.priority) - rate(rows.score, rows.tied)

    def toc(rows):
        return rate(rows.score, rows.priority).toc(0.3).iloc[0]

    halves = [INPUT.sample(frac=0.5, random_state=seed) for seed in range(250)]
    for measure in (difference, toc):
        spread = np.std([measure(half).estimate for half in halves])
        assert measure(INPUT).se == pytest.approx(spread, rel=0.2)


def test_up_to_thirty_clusters_get_the_jackknife():
    cluster = np.arange(len(INPUT)) % 30
    subsamples = [INPUT[cluster != left_out] for left_out in range(30)]
    replicates = np.array([rate(rows.score, rows.priority).estimate for rows in subsamples])
    variance = 29 / 30 * np.sum((replicates - replicates.mean()) ** 2)
    assert rate(INPUT.score, INPUT.priority, clusters=cluster).se == pytest.approx(variance**0.5)


@pytest.mark.parametrize("target", ["autoc", "qini"])
def test_more_clusters_get_the_sandwich_of_the_derivatives_by_their_weights(target):
    cluster = np.arange(len(INPUT)) % 31
    step = 1e-6

    def with_weights(weights):
        return rate(INPUT.score, INPUT.priority, target, weights, cluster)

    whole = with_weights(INPUT.weight)
    nudged = [with_weights(INPUT.weight * np.where(cluster == g, 1 + step, 1)) for g in range(31)]
    derivatives = np.array([(each.estimate - whole.estimate) / step for each in nudged])
    assert whole.se == pytest.approx(np.sqrt(31 / 30 * derivatives @ derivatives), rel=1e-4)


def test_intervals_and_p_values_use_the_t_distribution_of_the_clusters():
    cluster = np.arange(len(INPUT)) % 5
    row = rate(INPUT.score, INPUT.priority, clusters=cluster).to_frame(level=0.9).iloc[0]
    assert row.upper == pytest.approx(row.estimate + stats.t.ppf(0.95, df=4) * row.se)
    assert row.p_value == pytest.approx(2 * stats.t.sf(abs(row.estimate) / row.se, df=4))


def test_rate_aligns_series_and_refuses_gaps():
    in_order = rate(INPUT.score, INPUT.priority)
    assert rate(INPUT.score, INPUT.priority[::-1]).estimate == in_order.estimate
    with pytest.raises(ValueError, match="'priorities' is missing"):
        rate(INPUT.score, INPUT.priority.shift())
    with pytest.raises(ValueError, match="shapes"):
        rate([1, 2, 3], [1, 2])


def test_series_with_a_repeated_index_are_not_aligned_by_guess():
    values = np.arange(100.0)
    with pytest.raises(ValueError, match="different index labels"):
        rate(pd.Series(values, index=np.arange(100) // 2), pd.Series(values))


# The validator


@pytest.fixture(scope="module")
def validator():
    return HeterogeneityValidator(trained(simple(1500)))


def test_every_test_finds_strong_heterogeneity(validator):
    tests = [
        validator.sequential(),
        validator.median(),
        validator.oob(),
        validator.holdout(target="qini"),
    ]
    for test in tests:
        assert test.p_value < 0.001
        assert test.statistic > 0
        assert "rows that the model ranks higher do gain more" in test.conclusion


def test_the_sequential_statistic_is_the_scaled_sum_of_the_folds(validator):
    test = validator.sequential()
    assert test.by_fold.n_train.tolist() == [300, 600, 900, 1200]
    assert test.statistic == pytest.approx(test.by_fold.z.sum() / 2)

    # These p-values are tiny, so the default absolute tolerance would let anything pass.
    tail = stats.norm.sf(test.statistic)
    assert test.p_value == pytest.approx(2 * tail, rel=1e-6, abs=0)
    one_sided = validator.sequential(alternative="greater")
    assert one_sided.p_value == pytest.approx(tail, rel=1e-6, abs=0)

    weights = np.sqrt([1, 2, 3, 4]) / np.sqrt(10)
    assert validator.sequential(weighted=True).statistic == pytest.approx(weights @ test.by_fold.z)


def test_the_median_test_takes_the_median_p_value(validator):
    test = validator.median()
    assert test.p_value == test.by_fold.p_value.median()


def test_the_out_of_bag_variance_is_inflated_by_half(model):
    test = model.validator.oob()
    assert test.statistic == pytest.approx(test.by_fold.z[0] / np.sqrt(1.5))
    assert test.p_value == pytest.approx(stats.norm.sf(test.statistic), rel=1e-6, abs=0)


def test_a_folds_z_score_has_the_tail_probability_of_its_t_ratio(frame):
    model = trained(frame.assign(school=frame.index // 20), var_cluster_name="school")
    fold = model.validator.oob().by_fold.iloc[0]
    assert fold.df == 19
    tail = stats.t.sf(fold.estimate / fold.se, df=19)
    assert fold.z == pytest.approx(stats.norm.isf(tail))


def test_rows_without_common_support_are_not_tested(frame):
    model = trained(frame, cs_min_p=0.3)
    supported = model.predict().support().on_support[0]
    assert supported < len(frame)
    assert model.validator.oob().by_fold.n[0] == supported


def test_a_constant_effect_is_not_rejected_yet_every_fold_ranks():
    frame = simple(1500, seed=3)
    summary = trained(frame.assign(y=frame.y - frame.d * frame.x2)).validator.summary()
    assert summary.tests["sequential"].p_value > 0.05
    assert (summary.tests["sequential"].by_fold.se > 0).all()
    assert "not evidence of equal effects" in str(summary)


def test_a_folds_ranking_never_sees_its_own_or_later_outcomes(frame, model):
    original = folded_refits(model.study, 4, 0, sequential=True)
    fold = original.split.fold
    is_later = fold[model.study.score_row] >= 2
    changed_model = trained(frame.assign(y=frame.y.mask(is_later, frame.y - 3 * frame.x1)))
    changed = folded_refits(changed_model.study, 4, 0, sequential=True)
    np.testing.assert_array_equal(original.priorities[fold <= 2], changed.priorities[fold <= 2])
    assert not np.allclose(original.priorities[fold == 3], changed.priorities[fold == 3])


def test_constant_folds_do_not_dilute_the_others_and_alone_reject_nothing(frame):
    # The test changes the refits that the model keeps, so it needs a model of its own.
    model = trained(frame)
    refits = folded_refits(model.study, 5, 0, sequential=True)
    refits.priorities[refits.split.fold == 1] = 0
    test = model.validator.sequential()
    assert test.statistic == pytest.approx(test.by_fold.z[1:].sum() / np.sqrt(3))

    refits.priorities[:] = 0
    assert model.validator.sequential().p_value == 1


def test_a_significant_negative_statistic_warns_against_the_ranking(validator):
    test = validator.sequential()
    mirrored = replace(test, by_arm=test.by_arm.assign(statistic=-test.statistic))
    assert "do not target by this ranking" in mirrored.conclusion
    assert "do gain more" not in mirrored.conclusion


def test_the_plotted_band_is_that_of_a_mean_of_independent_folds(validator):
    test = validator.sequential()
    at_half = pd.concat([fold.toc(0.5) for fold in test.rates[0]])
    half_width = np.linalg.norm(at_half.upper - at_half.estimate) / len(at_half)
    x, y = test.plot().collections[0].get_paths()[0].vertices.T
    assert y[x == 0.5].max() == pytest.approx(at_half.estimate.mean() + half_width)


def test_errors_name_the_remedy(model):
    with pytest.raises(ValueError, match="one-sided only.*sequential"):
        model.validator.oob(alternative="two-sided")
    with pytest.raises(ValueError, match="too few rows.*fewer folds"):
        model.validator.sequential(folds=50)
    with pytest.raises(ValueError, match="Did you mean 'qini'"):
        model.validator.sequential(target="quini")


# Several arms


def test_holm_steps_down_keeps_the_order_and_stops_at_one():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03])), [0.06, 0.03, 0.06])
    np.testing.assert_allclose(holm(np.array([0.6, 0.7])), [1, 1])


def test_several_arms_are_holm_adjusted(example_model):
    both = example_model.validator.oob()
    stronger, weaker = both.by_arm.sort_values("p_unadjusted").itertuples()
    assert 0 < 2 * stronger.p_unadjusted < weaker.p_unadjusted
    assert both.p_value == 2 * stronger.p_unadjusted
    assert weaker.p_value == weaker.p_unadjusted

    alone = example_model.validator.oob(treatment=stronger.treatment)
    assert alone.p_value == stronger.p_unadjusted


def test_the_statistic_is_that_of_the_strongest_contrast(validator):
    by_arm = pd.DataFrame({"statistic": [1.0, -3.0, 2.0], "p_unadjusted": [0.32, 0.003, 0.046]})
    assert replace(validator.sequential(), by_arm=by_arm).statistic == -3


# The size of the heterogeneity


def test_calibration_and_rank_groups(validator):
    assert_near(validator.calibration(), [1, 1], 0.15)
    assert_near(validator.quantile_groups(2), [0.2, 1.8], 0.15)


def test_calibration_also_tests_against_one(validator):
    calibration = validator.calibration()
    t_ratio = (calibration.estimate - 1) / calibration.se
    expected = 2 * stats.t.sf(np.abs(t_ratio), calibration.df)
    np.testing.assert_allclose(calibration.to_frame().p_value_one, expected)


def test_constant_predictions_get_no_slope_from_rounding(model):
    refits = folded_refits(model.study, 4, 0, sequential=True)
    constant = np.tile([0, 0.1], (len(refits.effects), 1))
    constant[::2, 1] = np.nextafter(0.1, 1)
    calibration = calibrate(model.study, replace(refits, effects=constant), model.study.targets())
    assert "constant" in calibration.note[1]


def test_rank_groups_have_equal_weight_and_keep_ties_together(model):
    scores = model.study.scores
    target = model.study.target()
    refits = folded_refits(model.study, 4, 0, sequential=True)
    rows = np.flatnonzero((refits.split.fold == 1) & scores.supported(target))[:5]
    among = np.isin(np.arange(len(scores.sample)), rows)

    def groups_of(priorities, weights):
        by_arm = np.zeros_like(refits.priorities)
        by_arm[rows, 1] = priorities
        weight = np.ones(len(scores.sample))
        weight[rows] = weights
        weighted = replace(scores, sample=replace(scores.sample, weight=weight))
        member = rank_groups(weighted, replace(refits, priorities=by_arm), target, 3, among)
        return member[rows].tolist()

    assert groups_of([3, 2, 2, 2, 1], weights=1) == [2, 1, 1, 1, 0]
    assert groups_of([1, 2, 3, 4, 5], weights=[3, 3, 1, 1, 1]) == [0, 1, 2, 2, 2]
