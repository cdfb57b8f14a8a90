"""Panels: against plain differences, on planted truths, and as users bring them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.designs import panels
from mcf import (
    HeterogeneityValidator,
    McfWarning,
    ModifiedCausalForest,
    NotApplicable,
    OptimalPolicy,
)
from mcf.data.times import Times
from tests.helpers import QUICK, LightForest, assert_near, simple, trained

ROLES = {"var_y_name": "y", "var_d_name": "d", "var_unit_name": "unit", "var_time_name": "time"}
FEATURES = ["x0", "x1", "x2"]


def draw(units=300, seed=0, varies=True):
    return panels.staggered(np.random.default_rng(seed), units, varies, features=3)


def fitted(frame, kind=LightForest, **keywords):
    return kind(**(ROLES | QUICK | keywords)).train(frame)


def cells_of(frame, **keywords):
    return fitted(frame, **keywords).predict().cohort_effects().to_frame()


@pytest.fixture(scope="module")
def large():
    return draw(2000)


@pytest.fixture(scope="module")
def adjusted(large):
    return fitted(large, ModifiedCausalForest, var_x_name_ord=FEATURES)


# Plain references


@pytest.mark.parametrize("comparison", ["never", "not_yet"])
def test_without_features_each_cell_is_a_difference_of_mean_changes(comparison):
    frame = draw().sample(frac=0.9, random_state=0)
    frame["w"] = 1 + frame.unit % 3
    model = fitted(frame, gen_comparison=comparison, var_w_name="w")
    wide = frame.pivot(index="unit", columns="time", values="y")
    # A unit's start is the first treated row that is there; it must follow an untreated one.
    start = frame[frame.d == 1].groupby("unit").time.min().reindex(wide.index, fill_value=99)
    is_known = [g == 99 or pd.notna(wide.at[unit, g - 1]) for unit, g in start.items()]
    wide, start = wide[is_known], start[is_known]

    def mean_and_variance(change):
        weight = (1 + change.index % 3).to_numpy()
        share = weight / weight.sum()
        return share @ change, share**2 @ ((change - share @ change) ** 2 / (1 - share))

    cells = model.predict().cohort_effects().to_frame()
    assert len(cells) == 3 * 7
    for cell in cells.itertuples():
        change = (wide[cell.time] - wide[cell.cohort - 1]).dropna()
        latest = 98 if comparison == "never" else max(cell.time, cell.cohort)
        treated = mean_and_variance(change[start == cell.cohort])
        others = mean_and_variance(change[start > latest])
        assert cell.estimate == pytest.approx(treated[0] - others[0])
        assert cell.se == pytest.approx(np.sqrt(treated[1] + others[1]))


def test_aggregates_weigh_the_cells_by_their_treated_units():
    results = fitted(draw()).predict()
    cells = results.cohort_effects().to_frame().eval("period = time - cohort", engine="python")

    def mean(rows):
        return np.average(rows.estimate, weights=rows.n)

    after = cells[cells.period >= 0]
    assert results.atet().estimate[0] == pytest.approx(mean(after))
    by_period = [mean(rows) for _, rows in cells.groupby("period")]
    np.testing.assert_allclose(results.event_study().estimate, by_period)
    by_cohort = [mean(rows) for _, rows in after.groupby("cohort")]
    np.testing.assert_allclose(results.cohort_effects(by_time=False).estimate, by_cohort)
    assert results.projection([]).estimate[0] == pytest.approx(mean(after))


def test_the_error_includes_that_of_the_cohorts_shares():
    frame = draw()
    frame["y"] = frame.d * 10 * frame.start + np.random.default_rng(0).normal(0, 1e-3, len(frame))
    rows = frame[frame.d == 1].groupby("unit").y.agg(["sum", "size"])
    influence = (rows["sum"] - rows["size"] * frame.y[frame.d == 1].mean()) / rows["size"].sum()
    se = fitted(frame).predict().atet().se[0]
    assert se == pytest.approx(np.linalg.norm(influence), rel=0.01)


def test_the_minimum_wage_panel_gives_the_published_figures(public_data):
    frame = pd.read_csv(public_data / "mpdta.csv.gz")
    frame = frame.rename(columns={"countyreal": "unit", "year": "time", "lemp": "y"})
    frame["d"] = frame["first.treat"].between(1, frame.time)
    results = fitted(frame, gen_comparison="never").predict()
    published = [-0.0199, -0.0510, -0.1373, -0.1008]
    np.testing.assert_allclose(results.event_study().estimate[-4:], published, atol=1e-4)
    assert results.atet().estimate[0] == pytest.approx(-0.0400, abs=1e-4)
    given_size = fitted(frame, gen_comparison="never", var_x_name_ord="lpop").predict().atet()
    assert given_size.estimate[0] == pytest.approx(-0.0418, abs=0.005)


# Planted truths


def test_features_mend_trends_that_are_not_parallel(large, adjusted):
    treated = large[large.d == 1]
    assert fitted(large).predict().event_study().pre_trends().p_value < 0.01
    results = adjusted.predict()
    assert_near(results.atet(), treated.tau.mean(), largest_se=0.08)
    periods = results.event_study()
    truth = treated.tau.groupby(treated.time - treated.start).mean()
    assert_near(periods, truth.reindex(periods.labels.period, fill_value=0).to_numpy(), 0.25)
    assert periods.pre_trends().p_value > 0.01


@pytest.mark.parametrize("wrong", ["path", "hazard"])
def test_either_the_trends_or_the_odds_are_enough(large, adjusted, wrong, monkeypatch):
    study = adjusted.study
    plain = fitted(large).study.trends
    trends = {name: getattr(study.trends, name) for name in ("hazard", "path")}
    trends = type(plain)(remainder=plain.remainder, **(trends | {wrong: getattr(plain, wrong)}))
    monkeypatch.setitem(vars(study), "trends", trends)
    truth = large.tau[large.d == 1].mean()
    assert fitted(large).predict().atet().estimate[0] > truth + 0.2
    assert adjusted.predict().atet().estimate[0] == pytest.approx(truth, abs=0.12)


def test_individual_effects_vary_with_features_and_time(large, adjusted):
    results = adjusted.predict()
    effects = results.iate()
    treated = large[large.d == 1]
    assert effects.index.equals(treated.index)
    assert effects.period.equals(treated.time - treated.start)
    assert np.sqrt(np.mean((effects.estimate - treated.tau) ** 2)) < 0.25 * treated.tau.std()
    mean = effects.estimate[effects.on_support].mean()
    assert mean == pytest.approx(results.atet().estimate[0])
    assert results.importance().to_frame().feature[0] == "x2"

    new = draw(200, seed=1).query("d == 1").eval("period = time - start")
    predicted = adjusted.predict(new[[*FEATURES, "period"]]).iate()
    assert np.sqrt(np.mean((predicted.estimate - new.tau) ** 2)) < 0.3 * new.tau.std()


def test_groups_and_projections_allow_for_a_trend_that_the_features_lack():
    frame = draw(1500)
    rng = np.random.default_rng(1)
    is_urban = rng.random(1500) < frame.start[::8].map({3: 0.9, 4: 0.7, 6: 0.1}).fillna(0.4)
    frame["urban"] = 1 * is_urban.to_numpy()[frame.unit]
    frame["y"] = frame.urban * frame.time + frame.d * (1 + 2 * frame.urban)
    frame["y"] += rng.normal(size=len(frame))
    results = fitted(frame).predict(frame.sample(frac=1, random_state=0))
    assert_near(results.gate("urban"), [1, 3], largest_se=0.15)
    assert_near(results.projection("urban"), [1, 2], largest_se=0.2)


def test_the_validator_does_not_mistake_a_change_over_time(adjusted):
    frame = draw(1500, varies=False)
    frame["y"] += 3 * frame.d * (frame.time + (frame.start == 4))
    validator = HeterogeneityValidator(fitted(frame, var_x_name_ord=FEATURES))
    assert min(validator.pooled().p_value, validator.oob().p_value) > 0.02
    assert validator.sequential(3).p_value > 0.02
    assert adjusted.predict().validator.pooled().p_value < 1e-6


def test_features_come_from_before_any_start():
    frame = draw(600)
    altered = frame.assign(x0=frame.x0 + 5 * frame.d + (frame.time > 2) * frame.y)
    altered["x1"] = frame.x1.where(frame.time == 0)
    expected = cells_of(frame, var_x_name_ord=FEATURES)
    pd.testing.assert_frame_equal(cells_of(altered, var_x_name_ord=FEATURES), expected)


def test_shocks_to_clusters_widen_the_errors():
    frame = panels.states(np.random.default_rng(0), 2000)
    by_unit, by_state = (fitted(frame, var_cluster_name=name) for name in (None, "cluster"))
    assert by_state.predict().atet().se[0] > 1.25 * by_unit.predict().atet().se[0]
    assert by_state.predict().atet().df[0] < 50


def test_the_bounds_follow_the_largest_drift_before():
    frame = draw().query("start in (4, @panels.NEVER)")
    drift = np.array([0, 0.1, 0.4, 0.2, 0.2, 0.2, 0.2, 0.2])[frame.time] * (frame.start == 4)
    noise = np.random.default_rng(0).normal(0, 1e-3, len(frame))
    bounds = fitted(frame.assign(y=drift + 1.5 * frame.d + noise)).predict().trend_sensitivity([1])
    # The four treated periods are on average 2.5 from the base.
    assert bounds.largest_drift == pytest.approx(0.3, abs=0.01)
    assert bounds.table.lower_bound[0] == pytest.approx(1.5 - 2.5 * 0.3, abs=0.01)
    assert bounds.table.lower[0] < bounds.table.lower_bound[0]
    assert bounds.breakdown == pytest.approx(2, abs=0.02)


def test_a_gap_before_the_start_does_not_hide_a_drift():
    frame = draw().query("start in (4, @panels.NEVER) and time in (0, 1, 4, 5)")
    noise = np.random.default_rng(0).normal(0, 1e-3, len(frame))
    drifting = frame.assign(y=0.1 * frame.time * (frame.start == 4) + frame.d + noise)
    bounds = fitted(drifting).predict().trend_sensitivity([1])
    assert bounds.table.lower_bound[0] == pytest.approx(1, abs=0.01)


def test_a_group_that_loses_its_late_periods_gets_a_warning():
    frame = draw().assign(k=lambda f: (f.start < 99) & (f.unit % 2 == 0))
    with pytest.warns(McfWarning, match="In the groups True of k"):
        fitted(frame).predict(frame).gate("k")


def test_a_projection_on_a_dummy_has_the_errors_of_its_groups():
    frame = draw(1000).assign(even=lambda f: f.unit % 2)
    results = fitted(frame).predict(frame)
    projected = results.projection("even")
    groups = results.gate("even").combine([[1, 0], [-1, 1]])
    np.testing.assert_allclose(projected.estimate, groups.estimate)
    np.testing.assert_allclose(projected.se, groups.se, rtol=1e-6)


# Panels as users bring them


@pytest.mark.parametrize(
    ("times", "ticks"),
    [
        ([2000, 2002, 2006], [0, 1, 3]),
        (pd.to_datetime(["2020-01-31", "2020-02-29", "2020-05-31"]), [0, 1, 4]),
        (pd.to_datetime(["2020-03-02", "2020-03-09", "2020-03-30"]), [0, 1, 4]),
        (pd.PeriodIndex(["2019Q4", "2020Q1", "2020Q3"], freq="Q"), [0, 1, 3]),
        (pd.Categorical(["pre", "mid", "end"], ["pre", "mid", "end"], ordered=True), [0, 1, 2]),
        (pd.date_range("2020-01-01", periods=4, freq="42D").delete(2), [0, 1, 3]),
        (pd.to_datetime(["2020-03-05", "2020-03-06", "2020-03-09"]), [0, 1, 2]),
        ([202011, 202012, 202102], [0, 1, 3]),
        ([20203, 20204, 20211], [0, 1, 2]),
        ([0, 10, 25], [0, 1, 2]),
    ],
)
def test_periods_count_the_shortest_step(times, ticks):
    read = Times.read(pd.Series(times, name="t")[::-1])
    assert read.ticks.tolist() == ticks
    assert read.position.tolist() == [2, 1, 0]


def test_order_labels_and_workers_change_nothing():
    frame = draw()
    expected = fitted(frame, var_x_name_ord=FEATURES).predict()
    brought = frame.sample(frac=1, random_state=0).assign(
        time=lambda f: pd.to_datetime((2000 + f.time).astype(str)),
        unit=lambda f: f.unit.map("firm {:04}".format),
        d=lambda f: f.d.map({0: "no", 1: "yes"}),
    )
    results = fitted(brought, var_x_name_ord=FEATURES, gen_mp_parallel=2).predict()
    np.testing.assert_array_equal(results.event_study().estimate, expected.event_study().estimate)
    np.testing.assert_allclose(results.iate().estimate.sort_index(), expected.iate().estimate)


def test_units_without_a_base_are_left_out_and_counted():
    frame = draw()
    always = frame[frame.unit < 7].assign(unit=lambda f: f.unit + 1000, d=1, y=5)
    unseen = frame[frame.start == 4].unit.unique()[:3]
    with_gap = frame[frame.unit.isin(unseen) & (frame.time != 3)].assign(unit=lambda f: -1 - f.unit)
    results = fitted(pd.concat([frame, always, with_gap])).predict()
    assert results.atet().estimate == fitted(frame).predict().atet().estimate
    assert "7 units that are treated from their first period" in str(results)
    assert "3 units that are not seen in the period before" in str(results)


def test_a_unit_that_is_left_out_does_not_move_the_baseline():
    frame = draw().assign(w=lambda f: np.where(f.time < 1, 1, 1 + 9 * (f.x2 > 0)))
    stray = frame.iloc[[0, 2, 3]].assign(unit=-1, d=[0, 1, 1])
    one, other = (fitted(f, var_w_name="w") for f in (frame, pd.concat([frame, stray])))
    assert one.predict().atet().estimate == other.predict().atet().estimate


def test_rounded_outcomes_few_never_treated_and_a_time_called_period_are_accepted():
    frame = draw().assign(y=lambda f: f.y.round()).rename(columns={"time": "period"})
    frame = frame[(frame.start < 99) | frame.unit.isin(frame.unit[frame.start > 99].unique()[:2])]
    effects = fitted(frame, var_time_name="period").predict().iate()
    assert effects.period_since_start.equals(effects.period - frame.start[effects.index])


def test_without_never_treated_the_last_cohort_is_only_a_comparison():
    frame = draw(900).query("start < 99")
    results = fitted(frame, var_x_name_ord=FEATURES).predict()
    with pytest.warns(McfWarning, match="no comparison units like them"):
        assert_near(results.atet(), frame.query("d == 1 and time < 6").tau.mean(), 0.25)
    assert not results.iate().query("time >= 6").on_support.any()


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        (lambda f: pd.concat([f, f.tail(1)]), {}, "Unit 299 of 'unit' is there twice at 7"),
        (lambda f: f.assign(d=f.d * (f.time < 7)), {}, "switches off"),
        (lambda f: f[f.start == 4], {}, "no comparison units: all are first treated at 4"),
        (lambda f: f[f.start < 99], {"gen_comparison": "never"}, "no comparison units"),
        (lambda f: f.assign(unit=range(len(f))), {}, "Repeated cross-sections"),
        (lambda f: f.assign(d=f.start < 99), {}, "must be off before a unit's start"),
        (lambda f: f.assign(c=f.time), {"var_cluster_name": "c"}, "in several clusters"),
        (lambda f: f.assign(ever=f.start < 99), {"var_x_name_ord": "ever"}, "'ever'"),
        (lambda f: f.assign(y=f.y.mask(f.index == 9, 99999)), {}, "99999"),
        (lambda f: f, {"var_x_name_ord": "time"}, "named 2 times"),
        (lambda f: f, {"var_unit_name": None}, "needs both"),
        (lambda f: f, {"var_iv_name": "x0"}, "not built for a panel"),
    ],
)
def test_what_is_no_such_panel_is_refused_by_name(change, keywords, message):
    with pytest.raises(ValueError, match=message):
        fitted(change(draw()), **keywords)


def test_a_panel_that_is_passed_as_features_points_here():
    frame = draw()
    with pytest.raises(ValueError, match="var_unit_name='unit' and var_time_name='time'"):
        trained(frame, var_x_name_ord=["time", "x0"], var_x_name_unord="unit")
    with pytest.warns(McfWarning, match="This is a panel"):
        trained(frame, var_x_name_ord=["time", "x0"], var_cluster_name="unit")
    coming_and_going = np.random.default_rng(0).random(len(frame)) < expit(frame.time - 4)
    trained(frame.assign(d=coming_and_going), var_x_name_ord=["time", "unit"])


def test_other_questions_are_refused_with_a_pointer(large, adjusted, model, tmp_path):
    results = adjusted.predict()
    refused = {
        "Use atet": results.ate,
        "effect of starting": lambda: results.iate(control=1),
        "not built for a panel": lambda: OptimalPolicy(var_x_name_ord="x0").solve(results),
        "whose results offer": results.balance,
        "calibration is not built": adjusted.validator.calibration,
        "the whole panel": adjusted.predict(large[large.x0 > 0]).atet,
        "column 'period'": adjusted.predict(large.assign(y=2 * large.y)).iate,
        "with its data": lambda: adjusted.save(tmp_path / "model", include_data=False),
        "needs a panel": model.predict().event_study,
    }
    for message, question in refused.items():
        with pytest.raises(NotApplicable, match=message):
            question()


def test_a_panel_is_saved_and_reported(adjusted, tmp_path):
    adjusted.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model").predict()
    assert str(loaded) == str(adjusted.predict())
    assert loaded.iate().equals(adjusted.predict().iate())

    small = fitted(draw(), var_x_name_ord=FEATURES)
    small.predict().report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for words in ("among the treated", "trends before", "not parallel", "pooled", "reacted before"):
        assert words in page.lower()


def test_a_large_panel_learns_from_some_rows_and_averages_all(large, adjusted, monkeypatch):
    for module in ("trends", "stacking"):
        monkeypatch.setattr(f"mcf.panel.{module}.AMPLE_ROWS", 3000)
    model = fitted(large, var_x_name_ord=FEATURES)
    assert len(model.study.stacked.frame) == pytest.approx(3000, rel=0.1)
    assert model.predict().atet().se[0] < 1.2 * adjusted.predict().atet().se[0]
    effects = model.predict().iate().estimate
    assert np.sqrt(np.mean((effects - large.tau[effects.index]) ** 2)) < 0.5


def test_features_are_optional_in_any_study(tmp_path):
    frame = simple(500)
    model = trained(frame.assign(d=frame.index % 2), var_x_name_ord=[])
    means = frame.y.groupby(frame.index % 2).mean()
    assert model.predict().ate().estimate[0] == pytest.approx(means[1] - means[0], abs=0.01)
    assert model.predict(frame.head()).iate().estimate.std() < 0.05
    model.predict().report(tmp_path / "page.html")
    trained(frame, var_x_name_ord=[], lc_estimator="random_forest")


def test_describe_shows_the_imbalance_that_weighting_removes(large, adjusted):
    description = adjusted.predict().describe()
    x0 = description.means.set_index("variable").loc["x0"]
    assert x0.mean_treated == pytest.approx(large.x0[large.d == 1].mean())
    assert x0.difference > 0.25 > 0.08 > abs(x0.weighted_difference)
    plain = fitted(large).predict().atet()
    pd.testing.assert_frame_equal(description.unadjusted.to_frame(), plain.to_frame())


def test_shares_belong_to_their_rows_in_any_order_and_include_the_timing():
    frame = draw(400)
    model = fitted(frame, var_x_name_ord=FEATURES, cf_boot=8)
    results = model.predict(frame.sample(frac=1, random_state=0))
    effects = results.iate()
    shares = results.explain(walks=4)
    np.testing.assert_allclose(shares.sum(axis=1), effects.estimate)
    assert shares["the time since the start"].corr(effects.period) > 0.8
    assert abs(shares.x2.corr(frame.x2)) > 0.6
    assert results.plot_explanation(effects.index[0], walks=4).has_data()

    new = model.predict(frame[FEATURES].head(3).assign(period=0))
    assert np.ptp(new.explain(walks=4).base) < 1e-6
