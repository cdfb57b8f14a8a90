"""Censored and missing outcomes, and outcomes that are risks."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from mcf import ModifiedCausalForest, NotApplicable
from tests.helpers import assert_near, effects, simple, trained

CENSORED = {"var_event_name": "event", "gen_horizon": 1.0}
AT_RANDOM = {"gen_missing_outcome": "at_random"}


def mean_time(frame, d):
    return np.exp(0.7 * frame.x1 + 0.6 * d)


def censored(rows=3000, seed=0, steps=None):
    """The treated with long times drop out most. With `steps`, times are whole steps."""
    rng = np.random.default_rng(seed + 11)
    frame = simple(rows, seed)
    time = rng.exponential(mean_time(frame, frame.d))
    end = rng.exponential(2 * np.exp(-0.8 * frame.d * (frame.x1 > 0) - 0.3 * frame.d))
    if steps:
        time, end = np.ceil(steps * time) / steps, np.ceil(steps * end) / steps
    return frame.assign(y=np.minimum(time, end), event=time <= end, time=time)


def survival(frame, d, time):
    return np.exp(-time / mean_time(frame, d))


@pytest.fixture(scope="module")
def frame():
    return censored()


@pytest.fixture(scope="module")
def model(frame):
    return trained(frame, **CENSORED)


def test_the_restricted_mean_and_the_curves_find_the_truth(frame, model):
    restricted = [(mean_time(frame, d) * (1 - survival(frame, d, 1))).mean() for d in (0, 1)]
    assert_near(model.predict().average_outcomes(), restricted, largest_se=0.012)
    curves = model.predict().survival_curves([0.5, 1])
    truth = np.array([[survival(frame, d, time).mean() for time in (0.5, 1)] for d in (0, 1)])
    assert_near(curves, truth.ravel(), largest_se=0.02)
    assert_near(curves.differences(), truth[1] - truth[0], largest_se=0.025)
    assert "Censored before then: 0 2" in str(model.predict())


@pytest.mark.parametrize("steps", [None, 3])
def test_without_features_the_curves_are_kaplan_and_meiers(steps):
    frame = censored(1500, steps=steps)
    model = trained(frame, var_x_name_ord=[], gen_y_type="survival", **CENSORED)

    def kaplan_meier(rows):
        times = np.unique(rows.y[rows.event & (rows.y <= 1)])
        return np.prod(
            [1 - (rows.event & (rows.y == t)).sum() / (rows.y >= t).sum() for t in times]
        )

    plain = [kaplan_meier(frame[frame.d == d]) for d in (0, 1)]
    np.testing.assert_allclose(model.predict().average_outcomes().estimate, plain, atol=0.005)


def test_without_censoring_or_gaps_the_results_are_the_plain_ones():
    frame = censored(400).assign(y=lambda f: f.time, event=1)
    assert (effects(frame, **CENSORED) == effects(frame.assign(y=frame.y.clip(upper=1)))).all()
    assert (effects(frame, **AT_RANDOM) == effects(frame)).all()


def test_a_horizon_beyond_follow_up_is_refused_with_the_latest(frame):
    ended = frame.assign(y=frame.y.clip(upper=0.75), event=frame.event & (frame.y <= 0.75))
    with pytest.raises(NotApplicable, match="latest horizon that the data support is 0.75"):
        trained(ended, **CENSORED)
    end = np.where(frame.x2 > 0, 0.5, 2)
    staggered = frame.assign(y=np.minimum(frame.time, end), event=frame.time <= end)
    with pytest.raises(NotApplicable, match="rows with some features"):
        trained(staggered, **CENSORED)


def test_a_censored_model_is_saved_and_evaluated(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    same = [each.predict().survival_curves([0.5, 1]).estimate for each in (model, loaded)]
    np.testing.assert_array_equal(*same)
    assert_near(loaded.evaluate(censored(1200, 1)).ate(), model.predict().ate().estimate, 0.035)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"event": 2}, "must be 1 where"), ({"y": -1.0}, "negative"), ({"event": np.nan}, "missing")],
)
def test_bad_times_and_events_are_named(frame, changes, message):
    with pytest.raises(ValueError, match=message):
        trained(frame.assign(**changes), **CENSORED)


def with_gaps(rows=2500):
    """The treated who gain most are lost most, so the rows that are left show too little."""
    frame = simple(rows)
    seen = np.random.default_rng(2).random(rows) < expit(1 - 1.2 * frame.d * frame.x2)
    return frame.assign(y=frame.y.where(seen), whole=frame.y)


def test_gaps_at_random_are_made_up_for_each_outcome():
    frame = with_gaps()
    with pytest.raises(ValueError, match="gen_missing_outcome='at_random'"):
        trained(frame)
    results = trained(frame, var_y_name=["y", "whole"], **AT_RANDOM).predict(frame)
    assert_near(results.ate(), frame.tau.mean(), largest_se=0.08)
    assert frame.dropna().query("d == 1").tau.mean() < 0.75
    assert "y is missing" in str(results)
    assert "whole is missing" not in str(results)


def test_gaps_combine_with_a_dose_and_with_classes():
    frame = with_gaps().assign(d=lambda f: f.d + f.index % 3)
    frame["y"] = frame.y.where(frame.y.isna(), frame.d + frame.x1 + np.sin(frame.index))
    assert_near(trained(frame, gen_d_type="continuous", **AT_RANDOM).predict().ate(), 1, 0.03)
    labelled = with_gaps(500).assign(y=lambda f: np.select([f.y > 1, f.y <= 1], ["hi", "lo"], ""))
    shares = trained(labelled, **AT_RANDOM).predict().average_outcomes()
    assert shares.estimate.sum() == pytest.approx(2, abs=0.01)


def test_a_group_that_is_never_seen_is_refused():
    frame = simple(1500)
    with pytest.raises(NotApplicable, match="all but never seen"):
        trained(frame.assign(y=frame.y.where(frame.x2 < 0.5)), **AT_RANDOM)


@pytest.mark.parametrize("control", [0, 1])
def test_lees_bounds_equal_plain_trimming_and_features_tighten_them(control):
    rng = np.random.default_rng(4)
    frame = simple(2000).assign(d=np.arange(2000) % 2)
    seen = rng.random(2000) < 0.6 + 0.2 * frame.d
    frame["y"] = (2 * frame.x1 + frame.d + rng.normal(size=2000)).where(seen)
    untreated, treated = (np.sort(frame.y[seen & (frame.d == d)]) for d in (0, 1))
    plain = np.array([treated[: len(untreated)].mean(), treated[-len(untreated) :].mean()])
    expected = np.sort((1 - 2 * control) * (plain - untreated.mean()))

    keywords = AT_RANDOM | {"gen_control": control}
    wide = trained(frame, var_x_name_ord=[], **keywords).predict().attrition_bounds()
    np.testing.assert_allclose(wide.estimate, expected, atol=0.01)
    lower, upper = trained(frame, **keywords).predict().attrition_bounds().estimate
    assert lower < 1 - 2 * control < upper
    assert upper - lower < 0.55 * np.ptp(expected)


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(8)
    frame = simple(3000).assign(d=np.arange(3000) % 2)
    return frame.assign(y=1 * (rng.random(3000) < 0.3 - 0.12 * frame.d))


def test_ratios_and_e_values_equal_the_textbooks(trial):
    results = trained(trial, var_x_name_ord=[]).predict(trial)
    c, a = trial.groupby("d").y.sum()
    risk = results.ratio().to_frame().iloc[0]
    log_se = np.sqrt(1 / a + 1 / c - 2 / 1500)
    assert [risk.events_treatment, risk.n_treatment, risk.events_control] == [a, 1500, c]
    expected = a / c * np.exp([0, -1.96 * log_se, 1.96 * log_se])
    np.testing.assert_allclose([risk.estimate, risk.lower, risk.upper], expected, rtol=0.005)
    odds = results.ratio("odds")
    assert odds.estimate[0] == pytest.approx(a * (1500 - c) / c / (1500 - a), rel=0.003)
    e_value = results.sensitivity().to_frame().e_value[0]
    assert e_value == pytest.approx(c / a + np.sqrt(c / a * (c / a - 1)), rel=0.003)

    by_group = results.ratio("risk", trial.x1 > 0)
    first, second = by_group.estimate
    assert by_group.differences().estimate[0] == pytest.approx(second / first)
    assert results.gate(trial.x1 > 0).to_frame().events_control.sum() == c
    with pytest.raises(NotApplicable, match="no event"):
        trained(simple()).predict().ratio()


def test_overlap_and_control_populations():
    frame = simple(3000)
    frame["y"] += frame.d * (frame.x1**2 + frame.x1)
    frame["tau"] += frame.x1**2 + frame.x1
    model = trained(frame)
    centred = model.centering
    w = frame.d - centred.propensity_1
    overlap = model.predict().ate(population="overlap")
    assert overlap.estimate[0] == pytest.approx(w @ centred.y_centred / (w @ w), abs=0.03)
    e = expit(0.7 * frame.x1)
    assert_near(overlap, np.average(frame.tau, weights=e * (1 - e)), largest_se=0.07)
    controls = model.predict().ate(population="controls")
    assert_near(controls, frame.tau[frame.d == 0].mean(), largest_se=0.08)
    assert controls.estimate == pytest.approx(-model.predict().atet(0, control=1).estimate)
    new = pd.DataFrame({"x1": [0.0, 2.0], "x2": 0.0}).sample(200, replace=True, random_state=0)
    assert model.predict(new).ate(population="overlap").estimate < model.predict(new).ate().estimate


def test_a_mean_is_not_carried_far_beyond_the_follow_up():
    rng = np.random.default_rng(0)
    time = np.where(rng.random(1000) < 0.03, np.inf, rng.exponential(3, 1000))
    frame = simple(1000).assign(y=time.clip(max=36), event=time < 36)
    with pytest.raises(NotApplicable, match="latest horizon"):
        trained(frame, var_event_name="event", gen_horizon=365)


def test_the_fuller_arm_may_differ_between_kinds_of_rows():
    rng = np.random.default_rng(0)
    frame = simple(3000).assign(y=rng.normal(size=3000))
    drops_out = (frame.d == (frame.x2 > 0.3)) & (frame.y < -0.5)
    model = trained(frame.assign(y=frame.y.mask(drops_out)), gen_missing_outcome="at_random")
    lower, upper = model.predict().attrition_bounds().estimate
    assert lower < -0.2
    assert upper > 0.2


def test_events_are_counted_among_the_rows_that_are_seen():
    frame = simple(600)
    frame["y"] = (1.0 * (frame.y > 0)).mask(frame.index % 3 == 0)
    model = trained(frame, gen_missing_outcome="at_random", cs_type="off")
    table = model.predict().ratio().to_frame()
    assert table.filter(like="n_").to_numpy().sum() == 400


def test_rare_censoring_among_many_features_gives_no_wild_weights():
    rng = np.random.default_rng(0)
    idle = pd.DataFrame(rng.random((2000, 15))).add_prefix("u")
    time, end = rng.poisson(7, 2000), rng.poisson(13, 2000)
    frame = simple(2000).join(idle).assign(y=np.minimum(time, end), event=time <= end)
    roles = {"var_x_name_ord": list(idle), "var_event_name": "event", "gen_y_type": "survival"}
    results = trained(frame, gen_horizon=10, **roles).predict()
    assert np.abs(results.population.study.scores.sample.outcome).max() < 3
    assert results.survival_curves(times=[0]).se.min() > 0.0005  # also if no event is seen
