"""Labels are read by meaning, misleading columns are refused, and weights reach every learner."""

import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from scipy.special import expit
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mcf import ModifiedCausalForest
from mcf.data.arms import Arms
from mcf.data.outliers import wild_rows
from mcf.estimator import study
from mcf.estimator.fitted import limits_of
from mcf.learners.own.nesting import fit_with_weights, takes_weights
from mcf.plots.policies import plot_shares
from tests.helpers import assert_near, simple, trained


class PassedGuards(Exception):
    pass


@pytest.fixture
def guards_only(monkeypatch):
    """Training stops with `PassedGuards` where the heavy work would start."""

    def stop(*_):
        raise PassedGuards

    monkeypatch.setattr(study, "fit", stop)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    "labels",
    [
        ["untreated", "treated"],
        ["control", "Treatment"],
        ["no", "Yes"],
        ["placebo", "drug", "active control"],
        ["No E-Mail", "Mens E-Mail", "Womens E-Mail"],
        ["nonmember", "member"],
        ["Usual_care group", "Coaching group"],
    ],
)
def test_the_control_is_the_label_that_means_no_treatment(labels, dtype):
    column = pd.Series(labels[::-1], dtype=dtype)
    assert Arms.learn(column, None, "treatment").labels[0] == labels[0]


@pytest.mark.parametrize(
    "labels",
    [["A", "B"], ["placebo", "none", "drug"], ["no-interest loan", "grant"], ["N", "S"]],
)
def test_unclear_labels_ask_for_the_control(labels):
    with pytest.raises(ValueError, match="gen_control"):
        Arms.learn(pd.Series(labels), None, "treatment")


def test_a_chosen_order_of_categories_names_the_control():
    for dtype in (pd.CategoricalDtype(["b", "a"]), pd.CategoricalDtype(["a", "b"], ordered=True)):
        arms = Arms.learn(pd.Series(["a", "b"], dtype=dtype), None, "treatment")
        assert arms.labels[0] == dtype.categories[0]


def test_categories_as_they_appear_cannot_overrule_a_plain_label():
    labels = ["treated", "control"]
    with pytest.raises(ValueError, match="gen_control"):
        Arms.learn(pd.Series(pd.Categorical(labels, categories=labels)), None, "treatment")


def test_iate_names_its_contrast_and_placebo_arms_keep_the_control(frame, model):
    results = trained(frame.assign(d=frame.d.map({0: "untreated", 1: "treated"}))).predict()
    table = results.iate()
    np.testing.assert_array_equal(table.estimate, model.predict().iate().estimate)
    assert table.attrs["control"] == "untreated"
    assert "y: treated vs untreated" in repr(table)
    assert results.placebo().to_frame().control.tolist() == ["untreated"]


def test_an_instrument_needs_no_plain_labels(frame):
    taken = frame.d * (frame.g != "a")
    labelled = frame.assign(
        z=frame.d.map({0: "tails", 1: "heads"}),
        d=taken.map({0: "untreated", 1: "treated"}),
        y=frame.y + 3 * taken - frame.d * frame.tau,
    )
    results = trained(labelled, var_iv_name="z").predict()
    assert_near(results.ate(), 3, 0.4)
    assert results.first_stage().estimate[0] > 0
    assert results.iate().attrs["treatment"] == "treated"


def test_each_class_is_an_outcome_and_yes_is_one(frame, tmp_path):
    high = frame.y > 1
    classes = frame.assign(
        y=pd.Categorical(np.where(high, 99, 10)), answer=np.where(high, "Yes", "No")
    )
    trained(classes, var_y_name=["y", "answer"]).save(tmp_path / "model")
    results = ModifiedCausalForest.load(tmp_path / "model").predict()
    table = results.ate().to_frame()
    assert table.outcome.tolist() == ["y=10", "y=99", "answer"]
    assert table.estimate[1] > 0
    np.testing.assert_allclose(table.estimate * [-1, 1, 1], table.estimate[1], atol=0.03)


@pytest.mark.parametrize(
    "leak",
    [
        lambda f: f.d,
        lambda f: f.d * np.exp(f.x2),
        lambda f: f.x2.where(f.d == 1),
        lambda f: f.d.where(f.index > 2, 1 - f.d),
        lambda f: f.d.map({0: "out", 1: "in"}),
        lambda f: 100 * f.y,
        lambda f: np.exp(-f.y).where(f.index > 20),
        lambda f: f.y.round(1),
    ],
)
def test_a_feature_that_is_the_arm_or_the_outcome_is_named(frame, leak, guards_only):
    with pytest.raises(ValueError, match="Feature 'leak'"):
        trained(frame.assign(leak=leak(frame)), var_x_name_adjust="leak")


@pytest.mark.parametrize(
    ("change", "keywords"),
    [
        (lambda f: f.assign(y=1000 * f.x1 + f.y), {}),
        (lambda f: f.assign(d=f.d * (f.g == "a")), {"var_x_name_unord": "g"}),
        (lambda f: f.assign(x2=f.x2 > 0, y=(f.x2 > 0) | (f.y > 5)), {}),
        (
            lambda f: f.assign(x2=f.index % 20, d=f.index % 2, school=f.index % 20),
            {"var_cluster_name": "school"},
        ),
    ],
)
def test_strong_predictors_and_strata_without_an_arm_pass(frame, change, keywords, guards_only):
    with pytest.raises(PassedGuards):
        trained(change(frame), **keywords)


@pytest.mark.parametrize("values", [[99999], [-999] * 30, [88888] * 30, [1234.5, -4321]])
def test_wild_outcomes_are_refused_by_value(frame, values, guards_only):
    wild = frame.assign(y=[*values, *frame.y[len(values) :]])
    with pytest.raises(ValueError, match=f"{values[0]}.*gen_keep_outliers"):
        trained(wild)


def test_heavy_tails_are_not_wild():
    rng = np.random.default_rng(0)
    revenues = (rng.random((100, 2000)) < 0.1) * rng.lognormal(3, 2, (100, 2000))
    assert not any(wild_rows(revenue).any() for revenue in revenues)


def test_a_kept_outlier_counts_in_the_average_and_leaves_other_rows_alone(frame, model):
    wild = frame.assign(y=frame.y.mask(frame.index == 0, 99999))
    results = trained(wild, gen_keep_outliers=True).predict()
    moved = results.iate().estimate - model.predict().iate().estimate
    assert moved.abs().median() < 0.2
    assert abs(results.ate().estimate[0]) > 100


def test_potential_outcomes_keep_to_the_bounds_that_data_pile_up_against(frame):
    rng = np.random.default_rng(0)
    buys = rng.random(len(frame)) < expit(2 * frame.x1 - 2)
    bounded = frame.assign(revenue=buys * np.exp(frame.x2), days=(90 + 60 * frame.y).clip(0, 180))
    model = trained(bounded, var_y_name=["revenue", "days"])
    for results in (model.predict(), model.predict(simple(seed=1)[["x1", "x2"]])):
        assert results.potential_outcomes(outcome="revenue").min(axis=None) == 0
        days = results.potential_outcomes(outcome="days").to_numpy()
        assert [days.min(), days.max()] == pytest.approx([0, 180])


def test_a_limit_is_a_value_that_ten_rows_share():
    assert limits_of(np.repeat([0.0, 7654321], [10, 9])).tolist() == [0, np.inf]


class WeightedOnly(Ridge):
    """Fails unless it gets unequal weights, and each row once."""

    def fit(self, X, y, sample_weight=None):
        assert np.ptp(sample_weight) > 0
        assert len(np.unique(y)) == len(y)
        return super().fit(X, y, sample_weight)


def scaled():
    return make_pipeline(StandardScaler(), WeightedOnly())


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        scaled,
        lambda: GridSearchCV(WeightedOnly(), {"alpha": [1]}, cv=2),
        lambda: GridSearchCV(scaled(), {"weightedonly__alpha": [1]}, cv=2, scoring="r2"),
        lambda: make_pipeline(StandardScaler(), GridSearchCV(WeightedOnly(), {}, cv=2)),
        lambda: VotingRegressor([("a", WeightedOnly()), ("b", scaled())]),
        lambda: StackingRegressor([("a", WeightedOnly())], WeightedOnly(), cv=2),
        lambda: StackingRegressor([("a", GridSearchCV(scaled(), {}, cv=2))], cv=2),
        lambda: TransformedTargetRegressor(scaled()),
        lambda: AdaBoostRegressor(n_estimators=10, random_state=0),
    ],
)
def test_weights_reach_nested_learners(frame, build, routing):
    learner = build()
    inputs = frame[["x1", "x2"]]
    assert takes_weights(learner)
    with config_context(enable_metadata_routing=routing):
        fit_with_weights(learner, inputs, frame.y.to_numpy(), 1.0 + np.arange(len(frame)) % 2)
        assert np.corrcoef(learner.predict(inputs), frame.y)[0, 1] > 0.7


def test_a_tuned_learner_is_seeded_and_unmoved_by_all_but_equal_weights(frame):
    folds = KFold(2, shuffle=True)
    search = GridSearchCV(LogisticRegression(), {"alpha": [30, 10, 3, 1]}, cv=folds)
    plain, weighted = (
        trained(frame.assign(w=w), var_w_name="w", lc_propensity_estimator=search).centering
        for w in (1.0, 1 + 1e-9 * frame.x1)
    )
    np.testing.assert_allclose(plain.propensity_1, weighted.propensity_1, atol=1e-3)
    assert folds.random_state is None


def test_a_learner_without_weights_is_refused_if_they_are_very_unequal(frame):
    unequal = frame.assign(w=np.where(frame.index < 20, 50, 1))
    with pytest.raises(ValueError, match="takes no sample_weight"):
        trained(unequal, var_w_name="w", lc_estimator=KNeighborsRegressor())


def test_installed_fonts_draw_other_scripts():
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("No font for Chinese and Japanese is installed")
    families = list(matplotlib.rcParams["font.family"])
    ax = plot_shares(pd.Series({"対照群": 0.4, "培训 course": 0.6}), None)
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing glyph.
        ax.figure.savefig(io.BytesIO())
    assert matplotlib.rcParams["font.family"] == families
