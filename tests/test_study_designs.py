"""Clusters, weights, overlap, several outcomes, trials, and the caller's own choices."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks import real_data, study_data
from mcf import SupportWarning
from tests.helpers import assert_near, effects, simple, trained


@pytest.fixture(scope="module")
def schools():
    return study_data.clustered(np.random.default_rng(0), 40)[0]


@pytest.fixture(scope="module")
def school_model(schools):
    return trained(schools, var_cluster_name="cluster", lc_cs_cv_k=5)


def test_clusters_widen_errors_and_lower_degrees_of_freedom(schools, school_model):
    ate = school_model.predict().ate()
    assert_near(ate, 1.5, 0.3)
    assert ate.se[0] > 2 * trained(schools, var_x_name_ord="x2").predict().ate().se[0]
    assert 15 < ate.df[0] <= 39
    assert "fewer than 2 clusters" in school_model.predict().gate(schools.cluster == 3).note[1]


def test_a_clusters_outcomes_do_not_reach_its_own_predictions(schools, school_model):
    mine = schools.cluster == schools.cluster[schools.d == 1].iloc[0]
    changed = trained(
        schools.assign(y=schools.y + 2 * mine), var_cluster_name="cluster", lc_cs_cv_k=5
    )
    assert changed.centering.y_predicted[mine].equals(school_model.centering.y_predicted[mine])
    moved = changed.predict().iate().estimate - school_model.predict().iate().estimate
    assert abs(moved[mine].mean() - moved[~mine].mean()) < 0.2


def test_the_validator_keeps_clusters_whole_and_uses_their_number(school_model):
    by_fold = school_model.validator.sequential().by_fold
    assert by_fold.df.tolist() == [7] * 4
    assert (by_fold.z.abs() < (by_fold.estimate / by_fold.se).abs()).all()


def test_zero_weight_is_absence_and_scale_is_nothing(frame):
    weight = np.where(frame.index % 4 == 0, 0, 1 + frame.index % 3)
    kept = effects(frame.assign(w=weight)[weight > 0], var_w_name="w")
    np.testing.assert_array_equal(effects(frame.assign(w=weight), var_w_name="w")[weight > 0], kept)
    np.testing.assert_allclose(
        effects(frame.assign(w=weight * 1e7 / 3), var_w_name="w")[weight > 0], kept, atol=1e-4
    )


def test_heavy_weights_move_the_estimand_and_the_errors():
    frame = simple(3000).assign(w=lambda f: np.where(f.x2 > 1.5, 20, 1))
    weighted = trained(frame, var_w_name="w").predict().ate()
    assert_near(weighted, np.average(frame.tau, weights=frame.w), 0.15)
    assert weighted.se[0] > 1.5 * trained(frame).predict().ate().se[0]


def test_several_outcomes_match_single_ones_and_covary(frame):
    both = trained(frame.assign(twice=2 * frame.y + 5), var_y_name=["y", "twice"]).predict()
    np.testing.assert_allclose(
        both.iate(outcome="y")[["estimate", "se"]], effects(frame), atol=1e-9
    )
    assert both.ate().combine([2, -1]).se[0] < 1e-3 * both.ate().se[0]
    with pytest.raises(ValueError, match="Say which outcome"):
        both.iate()


def test_an_arm_absent_from_a_stratum_costs_only_its_own_contrast():
    frame = simple(3000)
    frame["d"] = np.random.default_rng(1).integers(np.where(frame.g == "c", 2, 3))
    results = trained(
        frame.assign(y=frame.x1 + frame.d + frame.x2.to_numpy()[::-1]), var_x_name_unord="g"
    ).predict()
    with pytest.warns(SupportWarning, match="3[0-9]% of the rows"):
        ate = results.ate()
    assert_near(ate, [1, 2], 0.1)
    assert ate.n.tolist() == [3000, (frame.g != "c").sum()]
    assert results.iate(2).on_support.equals(frame.g != "c")
    assert results.atet().n.tolist() == [(frame.d == k).sum() for k in (1, 2)]
    assert "Arm 2 has no rows where g is c" in str(results)
    assert f"{(frame.g == 'c').sum():,} lack support in 2" in str(results)


@pytest.mark.filterwarnings("ignore::mcf.SupportWarning")
@pytest.mark.parametrize(
    "keywords", [{}, {"cs_type": "min_max"}, {"cs_min_p": 0.1}, {"cs_type": 0}]
)
def test_propensities_near_zero_and_one_leave_estimates_sane(keywords):
    frame, rng = simple(3000), np.random.default_rng(1)
    frame["d"] = 1 * (rng.random(3000) < expit(6 * frame.x1))
    results = trained(
        frame.assign(y=frame.x1 + frame.d + rng.normal(size=3000)), **keywords
    ).predict()
    assert results.ate().estimate[0] == pytest.approx(1, abs=0.35)
    assert (results.ate().n[0] == 3000) == (keywords == {"cs_type": 0})


def test_few_treated_among_many_unlike_them():
    assert abs(next(study_data.overlap(seed=12345))["z"]) < 3


def test_known_propensities_are_used_and_checked(frame):
    known = frame.assign(p=expit(0.7 * frame.x1))
    model = trained(known, var_propensity_name="p")
    np.testing.assert_allclose(model.centering.propensity_1, known.p)
    new = model.predict(simple(20, seed=1))
    assert new.iate().on_support.isna().all()
    with pytest.raises(ValueError, match=r"need the columns \['p'\]"):
        new.potential_outcomes()
    with pytest.raises(ValueError, match="do not fit who is in arm"):
        trained(known.assign(p=1 - known.p), var_propensity_name="p")
    with pytest.raises(ValueError, match="between 0 and 1"):
        trained(known.assign(p=50), var_propensity_name="p")


@pytest.mark.parametrize(
    "learner",
    [
        LinearRegression(),
        make_pipeline(StandardScaler(), KNeighborsRegressor(15)),
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough"),
            LinearRegression(),
        ),
    ],
)
def test_own_learners_are_cloned_and_cross_fitted(frame, learner):
    keywords = {
        "lc_estimator": learner,
        "lc_propensity_estimator": LogisticRegression(),
        "var_x_name_unord": "g",
        "var_w_name": "w",
    }
    weighted = frame.assign(w=1 + frame.index % 2)
    model = trained(weighted, **keywords)
    changed = trained(weighted.assign(y=frame.y + 9 * (frame.index == 7)), **keywords)
    assert_near(model.predict().ate(), 1, 0.25)
    assert changed.centering.y_predicted[7] == model.centering.y_predicted[7]
    assert model.predict(simple(5, seed=1)).potential_outcomes().notna().all(axis=None)
    assert not hasattr(learner, "n_features_in_")


def test_effects_average_over_adjusters_not_over_their_overlap():
    """Where x2 is high, effects vary with z, and z = 1 is seldom treated."""
    rng = np.random.default_rng(0)
    frame = simple(12_000).assign(z=rng.integers(2, size=12_000))
    frame["d"] = 1 * (rng.random(12_000) < np.where(frame.z == 1, 0.07, 0.5))
    frame["y"] = 2 * frame.z + frame.d * (frame.x2 > 0) * 4 * frame.z + rng.normal(size=12_000)
    new = pd.DataFrame({"x1": 0.0, "x2": [-1.0, 1.0]}, index=["low", "high"])
    found = trained(frame, var_x_name_adjust="z").predict(new).iate()
    np.testing.assert_allclose(found.estimate, [0, 2], atol=0.3)
    assert found.on_support.isna().all()


def test_selection_drops_idle_features_from_effects_but_not_from_centering():
    idle = pd.DataFrame(np.random.default_rng(2).normal(size=(3000, 15))).add_prefix("idle")
    frame = simple(3000, seed=1).join(idle)
    model = trained(frame, var_x_name_ord=["x1", "x2", *idle], fs_yes=True)
    assert 1 in model.study.effect_features and len(model.study.effect_features) < 12
    assert_near(model.predict().ate(), 1, 0.07)
    assert model.centering.y_predicted.isna().sum() == 750


def test_published_figures(public_data):
    assert 6500 < real_data.pension(public_data).predict().ate().estimate[0] < 9700
    local = real_data.pension(public_data, var_d_name="p401", var_iv_name="e401", cf_boot=100)
    assert 9900 < local.predict().ate().estimate[0] < 13_600
    assert real_data.bonus(public_data, [0, 4]).predict().ate().estimate[0] == pytest.approx(
        -0.074, abs=0.036
    )
    trial = real_data.schools(public_data).predict().ate()
    assert trial.estimate[0] == pytest.approx(4.35, abs=0.5) and 0.42 < trial.se[0] < 0.65


def test_an_idle_adjuster_is_not_needed_beside_an_own_propensity_learner(frame):
    model = trained(
        frame.assign(year=2020),
        var_x_name_adjust="year",
        lc_propensity_estimator=LogisticRegression(),
    )
    new = simple(20, seed=1)
    assert (
        model.predict(new)
        .iate()
        .estimate.equals(model.predict(new.assign(year=2020)).iate().estimate)
    )


def test_rows_without_weight_shape_no_groups_and_need_no_propensity(frame):
    weighted = frame.assign(w=1 * (frame.x2 < 0.3), p=expit(0.7 * frame.x1).where(frame.x2 < 0.3))
    whole, kept = (
        trained(rows, var_w_name="w", var_propensity_name="p").predict().gate("x2")
        for rows in (weighted, weighted[weighted.w > 0])
    )
    assert whole.to_frame().equals(kept.to_frame())
