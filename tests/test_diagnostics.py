"""Each diagnostic recovers a planted truth, and follows its formula."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from benchmarks.toolbox import observational, strength_of_x1, truths
from mcf import NotApplicable
from mcf.diagnostics.omitted_bias import confounded_effect
from mcf.diagnostics.placebos import draw_arms
from tests.helpers import assert_near, simple, trained

FEATURES = {"var_x_name_ord": ["x0", "x1", "x2", "x3"], "var_x_name_unord": "z"}


@pytest.fixture(scope="module")
def observed():
    """The effect is 1 + x0 + z / 2, z is more often 1 where x0 is high, and x1 confounds."""
    return observational(np.random.default_rng(99_999), 6000)


@pytest.fixture(scope="module")
def results(observed):
    return trained(observed, **FEATURES).predict(observed)


# What drives the effects?


def test_smooth_curve(results):
    curve = results.gate("x0", smooth=True)
    x0 = curve.labels.group.to_numpy()
    assert_near(curve, 1 + x0 + expit(x0) / 2, 0.2)
    with pytest.raises(ValueError, match="too few for a curve"):
        results.gate("z", smooth=True)


def test_two_columns_and_differences_from_the_average(results):
    assert_near(results.gate(["z", "side"]), truths()["two columns"], 0.1)
    gaps = results.gate("z", minus_ate=True)
    assert_near(gaps, truths()["minus ATE"], 0.04)
    assert np.average(gaps.estimate, weights=gaps.n) == pytest.approx(0, abs=1e-10)


def test_a_gap_that_a_correlated_feature_causes_vanishes_when_balanced(observed):
    without_own_part = observed.assign(y=observed.y - observed.d * observed.z / 2)
    results = trained(without_own_part, **FEATURES).predict()
    assert results.gate("z").differences().estimate[0] > 0.6
    assert_near(results.bgate("z", ["x0"]).differences(), 0, 0.09)


def test_all_else_equal_leaves_the_groups_own_part(results):
    assert_near(results.cbgate("z"), [1, 1.5], 0.07)


def test_a_group_too_small_to_balance_gets_a_note_and_shifts_no_other(frame, model):
    group = frame.g.mask(frame.index == 0, "aa")
    balanced = model.predict(frame).bgate(group, ["x2"]).to_frame().set_index("group")
    assert "fewer than 2 rows" in balanced.note["aa"]
    without_it = model.predict(frame[1:]).bgate("g", ["x2"])
    np.testing.assert_allclose(balanced.estimate.drop("aa"), without_it.estimate, atol=0.01)


def test_projection(results):
    projection = results.projection(["x0", "z", "x1"])
    assert projection.labels.term.tolist() == ["intercept", "x0", "z: 1", "x1"]
    assert_near(projection, [1, 1, 0.5, 0], 0.08)


def test_a_redundant_term_is_named_and_harms_no_other(observed, results):
    twin = (2 * observed.x0 + 1).rename("twin")
    projection = results.projection(["x0", twin])
    assert "combination of other terms" in projection.note[2]
    np.testing.assert_allclose(projection.estimate[:2], results.projection("x0").estimate)


def test_regressions_refuse_what_averages_refuse(frame, model):
    results = model.predict(frame)
    few_controls = (frame.d == 0) & (frame.index < 20)
    projection = results.projection(["x2", frame.g.mask(few_controls, "z")])
    assert projection.note.astype(bool).tolist() == [False, False, False, False, True]
    with pytest.raises(ValueError, match="Two terms are named 'x2'"):
        results.projection(["x2", frame.x2**2])

    treated = model.predict(frame[frame.d == 1])
    assert np.isnan(treated.projection("x2").estimate).all()
    with pytest.raises(ValueError, match="no effect to bound"):
        treated.sensitivity()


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

    by_feature = results.importance()
    assert by_feature.labels.feature[0] == "flag"
    np.testing.assert_allclose(by_feature.estimate, [1, 0, 0, 0], atol=0.1)
    by_set = results.importance({"idle": ["x1", "x2"], "rest": ["flag", "job"]})
    assert by_set.labels.feature.tolist() == ["rest", "idle"]


def test_each_outcomes_importance_is_a_share_of_its_own_total(frame):
    two_outcomes = frame.assign(clearer=frame.y + 5 * frame.d * frame.x2)
    results = trained(two_outcomes, var_y_name=["y", "clearer"]).predict()
    alone = [results.importance(outcome=name).estimate for name in ("y", "clearer")]
    assert np.isfinite(alone).all()
    np.testing.assert_allclose(results.importance().estimate, np.concatenate(alone))


def test_importance_declines_when_nothing_varies():
    frame = simple(1500)
    constant_effect = frame.assign(y=frame.y - frame.d * frame.x2)
    assert "no variation" in trained(constant_effect).predict().importance().note[0]


def test_profiles_show_who_gains(results):
    profile = results.analyse(3)
    true_effects = 1 + profile.means.loc["x0"] + profile.means.loc["z: 1"] / 2
    assert_near(profile.effects, true_effects.to_numpy(), 0.1)
    assert profile.to_frame().x0.diff().min() > 0.8
    # The mean and the standard deviation of z are both 1/2.
    standardised = (profile.means.loc["z: 1"] - 0.5) / 0.5
    np.testing.assert_allclose(profile.standardised.loc["z: 1"], standardised, atol=0.05)


# Can they be trusted?


def test_weighting_balances_the_confounder(observed, results):
    row = results.balance().to_frame().set_index("feature").loc["x1"]
    by_arm = observed.groupby("d").x1
    pooled_deviation = np.sqrt(by_arm.var(ddof=0).mean())
    assert row.before == pytest.approx(by_arm.mean().diff()[1] / pooled_deviation)
    assert row.before > 0.5
    assert abs(row.after) < 0.04


def test_balance_weights_the_supported_rows_by_their_inverse_propensities(frame):
    model = trained(frame, cs_min_p=0.3)
    propensity = model.centering.propensity_1
    rows = frame.assign(weight=1 / propensity.where(frame.d == 1, 1 - propensity))
    rows = rows[propensity.between(0.3, 0.7)]
    arms = [rows[rows.d == 1], rows[rows.d == 0]]
    balance = model.predict().balance()

    kish = [arm.weight.sum() ** 2 / (arm.weight**2).sum() for arm in arms]
    np.testing.assert_allclose(balance.sizes.effective_n, kish)
    treated_mean, control_mean = [np.average(arm.x1, weights=arm.weight) for arm in arms]
    deviation_before = np.sqrt(frame.groupby("d").x1.var(ddof=0).mean())
    after = balance.to_frame().set_index("feature").after["x1"]
    assert after == pytest.approx((treated_mean - control_mean) / deviation_before)


def test_sensitivity_bounds_reach_the_truth(observed):
    without_x1 = trained(observed, var_x_name_ord=["x0", "x2"], var_x_name_unord="z").predict()
    row = without_x1.sensitivity(*strength_of_x1()).to_frame().iloc[0]
    assert row.estimate > truths()["ate"] + 0.4
    assert row.lower_bound == pytest.approx(truths()["ate"], abs=0.15)


def test_benchmarks_find_a_features_strength_and_the_bias_that_it_implies(results):
    benchmarks = results.sensitivity(benchmark=["x1", "x3"]).benchmarks
    shares = benchmarks[["outcome_share", "treatment_share"]]
    np.testing.assert_allclose(shares, [strength_of_x1(), (0, 0)], atol=0.035)
    as_strong = results.sensitivity(*shares.iloc[0]).to_frame().iloc[0]
    assert benchmarks.bias[0] == pytest.approx(as_strong.upper_bound - as_strong.estimate)


def scale_with_propensity(model, propensity):
    """Return the library's σ ν if all rows had this propensity, and the plain σ."""
    scores = model.study.scores
    rows = len(scores.sample)
    scores = replace(
        scores,
        propensity=np.tile([1 - propensity, propensity], (rows, 1)),
        floors=np.zeros(2),
        remainder=0 * scores.remainder,
    )
    effect = confounded_effect(scores, model.study.target(), np.ones(rows, bool))
    return effect.joint.estimate[1], np.sqrt(np.mean(scores.residual(0) ** 2))


def test_nu_squared_is_debiased_unless_that_makes_it_negative(frame, model):
    def plain(e):
        return np.mean(np.where(frame.d == 1, 1 / e, 1 / (1 - e)) ** 2)

    def debiased(e):
        return 2 * (1 / e + 1 / (1 - e)) - plain(e)

    # About half of the rows are treated, so 0.4 is somewhat wrong, and 0.1 is far off.
    scale, sigma = scale_with_propensity(model, 0.4)
    assert scale == pytest.approx(sigma * np.sqrt(debiased(0.4)))
    assert debiased(0.1) < 0
    scale, sigma = scale_with_propensity(model, 0.1)
    assert scale == pytest.approx(sigma * np.sqrt(plain(0.1)))


def test_the_bias_grows_with_rho_and_the_odds_of_the_treatment_share(model):
    def bias(outcome_share, treatment_share, rho):
        row = model.predict().sensitivity(outcome_share, treatment_share, rho=rho).to_frame()
        return row.upper_bound[0] - row.estimate[0]

    # The second confounder's factor is 1, and the first one's is 0.5 × √(0.16 × 0.2 / 0.8).
    assert bias(0.16, 0.2, rho=0.5) == pytest.approx(0.1 * bias(1, 0.5, rho=1))


def test_without_a_confounder_the_limits_are_the_averages_one_sided_ones(model):
    results = model.predict()
    row = results.sensitivity(0, 0, level=0.9).to_frame().iloc[0]
    ate = results.ate()
    margin = stats.t.ppf(0.9, ate.df[0]) * ate.se[0]
    assert row.lower == pytest.approx(ate.estimate[0] - margin)
    assert row.upper == pytest.approx(ate.estimate[0] + margin)


def test_the_limits_allow_for_the_error_of_the_scale(model):
    scores = model.study.scores
    target = model.study.target()
    supported = np.flatnonzero(scores.supported(target))
    rng = np.random.default_rng(0)

    def joint(rows):
        return confounded_effect(scores, target, np.isin(range(len(scores.sample)), rows)).joint

    halves = [rng.permutation(supported)[::2] for _ in range(200)]
    spread = np.std([joint(half).estimate[1] for half in halves])
    assert joint(supported).se[1] == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize(
    ("contrast", "bound", "limit"),
    [({}, "lower_bound", "lower"), ({"treatment": 0, "control": 1}, "upper_bound", "upper")],
)
def test_robustness_values_bring_the_nearer_bound_and_limit_to_zero(model, contrast, bound, limit):
    def at_equal_shares(share):
        return model.predict().sensitivity(share, share, **contrast).to_frame().iloc[0]

    row = at_equal_shares(0.03)
    assert at_equal_shares(row.robustness)[bound] == pytest.approx(0, abs=1e-8)
    assert at_equal_shares(row.robustness_limit)[limit] == pytest.approx(0, abs=1e-8)


def test_placebos_pass_when_they_should_and_fail_when_not(observed, results):
    assert_near(results.placebo("before"), 0, 0.04)
    assert_near(results.placebo(), 0, 0.06)
    confounded = trained(observed, var_x_name_ord="x0").predict(observed)
    assert confounded.placebo("before").to_frame().p_value[0] < 0.001


def test_placebo_arms_follow_the_propensities_and_the_unit_of_assignment(results):
    scores = results.population.study.scores
    propensity = scores.propensity[:, 1]
    likely = propensity > 0.6
    arm = draw_arms(scores, np.random.default_rng(0))
    assert arm[likely].mean() == pytest.approx(propensity[likely].mean(), abs=0.04)

    def keeps_pairs_together(real_arm):
        sample = replace(scores.sample, arm=real_arm, cluster=np.arange(len(real_arm)) // 2)
        arm = draw_arms(replace(scores, sample=sample), np.random.default_rng(0))
        return (arm[::2] == arm[1::2]).all()

    assert keeps_pairs_together(scores.sample.arm[::2].repeat(2))
    assert not keeps_pairs_together(scores.sample.arm)


def test_errors_name_the_cause(results):
    with pytest.raises(ValueError, match="do not overlap in 'x3'"):
        results.bgate("side", ["x3"])
    for method in (results.projection, results.importance, results.placebo):
        with pytest.raises(ValueError, match="Did you mean 'x0'"):
            method("xx0")
    with pytest.raises(ValueError, match="Did you mean 'x0'"):
        results.bgate("z", ["xx0"])


def test_methods_on_scores_refuse_new_rows(model):
    with pytest.raises(ValueError, match="30 of these rows are new"):
        model.predict(simple(30, seed=1)).balance()


# Instruments


def encouraged(compliance, rows=8000):
    """An offer moves the share `compliance` of the rows; a fifth take part with or without it."""
    rng = np.random.default_rng(0)
    frame = simple(rows).rename(columns={"d": "offer"})
    kind = rng.random(rows)
    always_takes = kind > 0.8
    complies = kind < compliance * (1 + 0.4 * np.sign(frame.x1))
    took = always_takes | (complies & (frame.offer == 1))
    return frame.assign(
        d=np.where(took, "took", "declined"),
        y=frame.x1 + 2 * always_takes + took * frame.tau + rng.normal(size=rows),
    )


def test_an_instrument_gives_effects_among_compliers():
    frame = encouraged(0.5)
    results = trained(frame, var_iv_name="offer").predict()
    assert_near(results.ate(), 1, 0.1)
    assert_near(results.first_stage(), 0.5, 0.02)
    wald_ratio = results.reduced_form().estimate / results.first_stage().estimate
    assert results.ate().estimate == pytest.approx(wald_ratio)
    assert_near(results.gate(frame.x2 > 0), [0.2, 1.8], 0.15)
    error = results.iate().estimate - frame.tau
    assert np.sqrt(np.mean(error**2)) < 0.5 * frame.tau.std()

    assert results.ate().labels.treatment[0] == "took"
    assert "among compliers" in str(results)
    assert "First stage" in str(results)
    meaningless = [
        results.atet,
        results.potential_outcomes,
        results.lift,
    ]
    for method in meaningless:
        with pytest.raises(NotApplicable, match="no meaning with an instrument"):
            method()
    for method in (results.sensitivity, results.validator.calibration):
        with pytest.raises(NotApplicable, match="not built for a study with an instrument"):
            method()


def test_a_useless_instrument_gets_an_unbounded_interval_and_a_constant_one_an_error():
    frame = encouraged(0, rows=1000)
    assert trained(frame, var_iv_name="offer").predict().ate().to_frame().upper[0] == np.inf
    with pytest.raises(ValueError, match="instrument 'offer' is constant"):
        trained(frame.assign(offer=1), var_iv_name="offer")
    with pytest.raises(ValueError, match="limit is 2 arms with an instrument"):
        trained(frame.assign(d=frame.index % 3), var_iv_name="offer")


def test_local_effects_on_a_binary_outcome_stay_in_range():
    frame = encouraged(0.15, rows=1500)
    effects = trained(frame.assign(y=frame.y > 1), var_iv_name="offer").predict().iate()
    assert effects[["estimate", "lower", "upper"]].abs().max(axis=None) <= 1
