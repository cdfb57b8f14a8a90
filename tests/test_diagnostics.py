"""Each diagnostic recovers a planted truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.toolbox import observational, strength_of_x1, truths
from tests.helpers import assert_near, simple, trained

FEATURES = {"var_x_name_ord": ["x0", "x1", "x2", "x3"], "var_x_name_unord": "z"}


@pytest.fixture(scope="module")
def study():
    return observational(np.random.default_rng(99_999), 6000)


@pytest.fixture(scope="module")
def results(study):
    return trained(study, **FEATURES).predict(study)


def test_smooth_curve(results):
    curve = results.gate("x0", smooth=True)
    assert_near(
        curve, 1 + curve.labels.group.to_numpy() + expit(curve.labels.group.to_numpy()) / 2, 0.2
    )
    with pytest.raises(ValueError, match="too few for a curve"):
        results.gate("z", smooth=True)


def test_two_columns_and_differences_from_the_average(results):
    assert_near(results.gate(["z", "side"]), truths()["two columns"], 0.1)
    found = results.gate("z", minus_ate=True)
    assert_near(found, truths()["minus ATE"], 0.04)
    assert np.average(found.estimate, weights=found.n) == pytest.approx(0, abs=1e-10)


def test_a_gap_that_a_correlated_feature_causes_vanishes_when_balanced(study):
    results = trained(study.assign(y=study.y - study.d * study.z / 2), **FEATURES).predict()
    assert results.gate("z").differences().estimate[0] > 0.6
    assert_near(results.bgate("z", ["x0"]).differences(), 0, 0.09)


def test_all_else_equal_leaves_the_groups_own_part(results):
    assert_near(results.cbgate("z"), [1, 1.5], 0.07)


def test_projection(results):
    found = results.projection(["x0", "z", "x1"])
    assert found.labels.term.tolist() == ["intercept", "x0", "z: 1", "x1"]
    assert_near(found, [1, 1, 0.5, 0], 0.08)


def test_a_redundant_term_is_named_and_harms_no_other(study, results):
    found = results.projection(["x0", (2 * study.x0 + 1).rename("twin")])
    assert "combination of other terms" in found.note[2]
    np.testing.assert_allclose(found.estimate[:2], results.projection("x0").estimate)


def test_mean_outcomes_lift_and_quantiles(results):
    assert_near(results.average_outcomes(), truths()["means"], 0.04)
    assert_near(results.lift(), truths()["lift"], 1)
    assert_near(results.qiate([0.1, 0.5, 0.9]), truths()["quantiles"], 0.2)
    assert "predicted" in results.qiate().title


def test_importance_ignores_many_values_and_confounders():
    rng = np.random.default_rng(0)
    frame = simple(5000).assign(flag=rng.integers(2, size=5000), job=rng.integers(60, size=5000))
    frame["y"] = 4 * frame.x1 + frame.d * 1.5 * frame.flag + rng.normal(size=5000)
    results = trained(frame, var_x_name_ord=["x1", "x2", "flag"], var_x_name_unord="job").predict()
    found = results.importance()
    assert found.labels.feature[0] == "flag"
    np.testing.assert_allclose(found.estimate, [1, 0, 0, 0], atol=0.1)
    assert results.importance(
        {"idle": ["x1", "x2"], "rest": ["flag", "job"]}
    ).labels.feature.tolist() == ["rest", "idle"]


def test_importance_declines_when_nothing_varies():
    frame = simple(1500).assign(y=lambda f: f.y - f.d * f.x2)
    assert "no variation" in trained(frame).predict().importance().note[0]


def test_profiles_show_who_gains(results):
    profile = results.analyse(3)
    assert_near(
        profile.effects,
        (1 + profile.means.loc["x0"] + profile.means.loc["z: 1"] / 2).to_numpy(),
        0.1,
    )
    assert profile.to_frame().x0.diff().min() > 0.8


def test_weighting_balances_the_confounder(study, results):
    balance = results.balance()
    row, by_arm = balance.to_frame().set_index("feature").loc["x1"], study.groupby("d").x1
    assert row.before == pytest.approx(by_arm.mean().diff()[1] / np.sqrt(by_arm.var(ddof=0).mean()))
    assert row.before > 0.5 > 0.04 > abs(row.after)
    assert (balance.sizes.effective_n / balance.sizes.n).between(0.8, 0.98).all()


def test_sensitivity_bounds_reach_the_truth_and_benchmarks_find_the_strength(study, results):
    short = trained(study, var_x_name_ord=["x0", "x2"], var_x_name_unord="z").predict()
    row = short.sensitivity(*strength_of_x1()).to_frame().iloc[0]
    assert row.estimate > truths()["ate"] + 0.4
    assert row.lower_bound == pytest.approx(truths()["ate"], abs=0.15)
    assert short.sensitivity(row.robustness, row.robustness).to_frame().lower_bound[
        0
    ] == pytest.approx(0, abs=1e-8)
    found = results.sensitivity(benchmark=["x1", "x3"]).benchmarks[
        ["outcome_share", "treatment_share"]
    ]
    np.testing.assert_allclose(found, [strength_of_x1(), (0, 0)], atol=0.035)


def test_placebos_pass_when_they_should_and_fail_when_not(study, results):
    assert_near(results.placebo("before"), 0, 0.04)
    assert_near(results.placebo(), 0, 0.06)
    confounded = trained(study, var_x_name_ord="x0").predict(study)
    assert confounded.placebo("before").to_frame().p_value[0] < 0.001


def test_errors_name_the_cause(study, results):
    with pytest.raises(ValueError, match="do not overlap in 'x3'"):
        results.bgate("side", ["x3"])
    for method in (
        results.projection,
        results.importance,
        results.placebo,
        lambda c: results.bgate("z", [c]),
    ):
        with pytest.raises(ValueError, match="Did you mean 'x0'"):
            method("xx0")


def test_methods_on_scores_refuse_new_rows(model):
    with pytest.raises(ValueError, match="30 of these rows are new"):
        model.predict(simple(30, seed=1)).balance()


def encouraged(compliance, rows=8000):
    rng = np.random.default_rng(0)
    frame, kind = simple(rows), rng.random(rows)
    frame["offer"], always = frame.d, kind > 0.8
    frame["d"] = np.where(
        always | ((kind < compliance * (1 + 0.4 * np.sign(frame.x1))) & frame.offer),
        "took",
        "declined",
    )
    return frame.assign(
        y=frame.x1 + 2 * always + (frame.d == "took") * frame.tau + rng.normal(size=rows)
    )


def test_an_instrument_gives_effects_among_compliers():
    frame = encouraged(0.5)
    results = trained(frame, var_iv_name="offer").predict()
    assert_near(results.ate(), 1, 0.1)
    assert_near(results.first_stage(), 0.5, 0.02)
    assert results.ate().estimate == pytest.approx(
        results.reduced_form().estimate / results.first_stage().estimate
    )
    assert_near(results.gate(frame.x2 > 0), [0.2, 1.8], 0.15)
    assert np.sqrt(np.mean((results.iate().estimate - frame.tau) ** 2)) < 0.5 * frame.tau.std()
    assert results.ate().labels.treatment[0] == "took"
    assert "among compliers" in str(results) and "First stage" in str(results)
    for method in (
        results.atet,
        results.potential_outcomes,
        results.sensitivity,
        results.importance,
        results.lift,
    ):
        with pytest.raises(ValueError, match="no meaning with an instrument"):
            method()


def test_a_useless_instrument_gets_an_unbounded_interval_and_a_constant_one_an_error():
    frame = encouraged(0, rows=1000)
    assert trained(frame, var_iv_name="offer").predict().ate().to_frame().upper[0] == np.inf
    with pytest.raises(ValueError, match="instrument 'offer' is constant"):
        trained(frame.assign(offer=1), var_iv_name="offer")
    with pytest.raises(ValueError, match="limit is 2 arms with an instrument"):
        trained(frame.assign(offer=pd.qcut(frame.x2, 3, labels=False)), var_iv_name="offer")


def test_regressions_refuse_what_averages_refuse(frame, model):
    results, only_controls = model.predict(frame), (frame.d == 0) & (frame.index < 20)
    found = results.projection(["x2", frame.g.mask(only_controls, "z")])
    assert found.note.astype(bool).tolist() == [False] * 4 + [True]
    with pytest.raises(ValueError, match="Two terms are named 'x2'"):
        results.projection(["x2", frame.x2**2])
    treated = model.predict(frame[frame.d == 1])
    assert np.isnan(treated.projection("x2").estimate).all()
    with pytest.raises(ValueError, match="no effect to bound"):
        treated.sensitivity()


def test_local_effects_on_a_binary_outcome_stay_in_range():
    frame = encouraged(0.15, rows=1500)
    found = trained(frame.assign(y=frame.y > 1), var_iv_name="offer").predict().iate()
    assert found[["estimate", "lower", "upper"]].abs().max(axis=None) <= 1
