"""Data as people bring it gives the result of clean data, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcf import ModifiedCausalForest, UnseenLevelWarning
from mcf.learners.causal_forest.predictor import Forests
from tests.helpers import assert_near, effects, quick, simple, trained

FEW = settings(max_examples=6)


@pytest.fixture(scope="module")
def clean(frame):
    return effects(frame)


@pytest.mark.parametrize(
    ("recode", "labels"),
    [
        (lambda d: d.map({0: "no", 1: "b"}), ["b", "no"]),
        (lambda d: d.astype(bool), [True, False]),
        (lambda d: d * 5.0 + 2, [7, 2]),
        (lambda d: d.astype("Int64"), [1, 0]),
        (lambda d: pd.Categorical.from_codes(d + 1, ["unused", "z", "a"]), ["a", "z"]),
    ],
)
def test_arms_keep_any_labels(frame, clean, recode, labels):
    results = trained(frame.assign(d=recode(frame.d))).predict()
    assert results.ate().to_frame()[["treatment", "control"]].iloc[0].tolist() == labels
    np.testing.assert_array_equal(results.iate(labels[0])[["estimate", "se"]], clean)


def test_ten_gapped_arms_and_a_named_control():
    frame = simple(2000)
    frame["d"] = 3 * np.random.default_rng(0).integers(10, size=2000)
    frame["y"] = frame.x1 + frame.d / 3 + np.random.default_rng(1).normal(size=2000)
    results = trained(frame, gen_control=6).predict()
    assert_near(results.ate(), [-2, -1, *range(1, 8)], 0.2)
    assert list(results.potential_outcomes()) == list(range(0, 30, 3))
    with pytest.raises(ValueError, match="Say which arm"):
        results.iate()


def with_value(column, value):
    return lambda f: f.assign(**{column: f[column].where(f.index > 2, value)})


@pytest.mark.parametrize(
    ("spoil", "keywords", "message"),
    [
        (
            lambda f: f.assign(d=f.g.map({"a": "Course", "b": "course ", "c": "none"})),
            {},
            "'Course' and 'course '",
        ),
        (lambda f: f.assign(d="a"), {}, "all 400 rows are in arm 'a'"),
        (with_value("d", 2), {"lc_cs_cv_k": 5}, "Arm 2 of 'd' has 3 rows, too few for 5 folds"),
        (lambda f: f.assign(d=f.y), {}, "400 values.*gen_d_type='continuous'"),
        (with_value("y", np.nan), {}, "outcome 'y' is missing or infinite in 3 of 400"),
        (with_value("y", np.inf), {}, "outcome 'y' is missing or infinite in 3"),
        (with_value("d", np.nan), {}, "treatment 'd' is missing or infinite in 3"),
        (
            with_value("g", None),
            {"var_cluster_name": "g"},
            "cluster 'g' is missing or infinite in 3",
        ),
        (
            with_value("tau", np.nan),
            {"var_w_name": "tau"},
            "weight 'tau' is missing or infinite in 3",
        ),
        (lambda f: f, {"var_w_name": "tau"}, "negative"),
        (lambda f: f.assign(x1="1,5"), {}, "'x1' must hold numbers.*'1,5'"),
        (lambda f: f.assign(x1=f.g.astype("category")), {}, "categories without an order"),
        (
            lambda f: f.assign(id=f.index.map("p{}".format)),
            {"var_x_name_unord": "id"},
            "'id' has 400 levels.*'p0'",
        ),
        (lambda f: f.rename(columns={"x1": "X1"}), {}, "no column 'x1'. Did you mean 'X1'"),
        (lambda f: f.drop(columns="y"), {}, "no column 'y'"),
        (lambda f: pd.concat([f, f.x1], axis=1), {}, "several columns named 'x1'"),
        (lambda f: f.iloc[:0], {}, "no rows"),
        (lambda f: f.to_numpy(), {}, "must be a pandas DataFrame"),
        (lambda f: f, {"gen_control": "none"}, "gen_control='none' is not an arm"),
        (lambda f: f, {"cf_boot": 10**10}, r"needs about .* GB.*cf_boot"),
    ],
)
def test_bad_data_is_refused_by_name(frame, spoil, keywords, message):
    with pytest.raises(ValueError, match=message):
        trained(spoil(frame), **keywords)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cf_boots": 5}, "Did you mean 'cf_boot'"),
        ({"cf_mce_vart": "mse_mc"}, "Did you mean 'mse_mce'"),
        ({"cs_type": 7}, "Choose from 'off'"),
        ({"lc_cs_cv_k": 1}, "at least 2"),
        ({"lc_cs_share": 25}, "between 0 and 1"),
        ({"lc_yes": "no"}, "True or False"),
        ({"lc_estimator": "RandomForest"}, "Did you mean .random_forest."),
        ({"lc_propensity_estimator": "forest"}, "scikit-learn estimator"),
        ({"var_x_name_ord": ["x1", "y"]}, "'y' is named 2 times"),
        ({"var_x_name_unord": "d"}, "'d' is named 2 times"),
        ({"gen_comparison": "never"}, "for a panel"),
        ({"var_y_name": None}, "Name the outcome"),
    ],
)
def test_bad_keywords_are_refused_at_construction(keywords, message):
    with pytest.raises(ValueError, match=message):
        quick(**keywords)


def test_the_callers_frame_is_neither_changed_nor_watched(frame):
    own = frame.copy()
    model = trained(own)
    results = model.predict(own)
    assert own.equals(frame)
    own[["y", "x2"]] = 0.0
    assert results.gate("x2").to_frame().equals(model.predict().gate("x2").to_frame())


@pytest.mark.parametrize("dtype", ["category", "string", "string[pyarrow]", object])
def test_dtypes_do_not_matter(frame, dtype):
    gappy = frame.assign(g=frame.g.where(frame.x1 < 1), x2=frame.x2.where(frame.x1 > -1))
    numbers = (
        "double[pyarrow]" if "pyarrow" in str(dtype) else object if dtype is object else "Float64"
    )
    converted = gappy.astype({"g": dtype, "x2": numbers, "y": numbers})
    np.testing.assert_array_equal(
        effects(converted, var_x_name_unord="g"), effects(gappy, var_x_name_unord="g")
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        lambda days: (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).dt.date,
        lambda days: pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(days, "D"),
        lambda days: pd.to_timedelta(days, "D"),
        lambda days: pd.Categorical.from_codes(
            days, [f"step {9 - k}" for k in range(10)], ordered=True
        ),
    ],
)
def test_dates_durations_and_ordered_categories_are_ordered(frame, convert):
    days = pd.qcut(frame.x2, 10, labels=False)
    np.testing.assert_allclose(
        effects(frame.assign(x2=convert(days))), effects(frame.assign(x2=days)), atol=1e-3
    )


def test_empty_and_constant_features_are_ignored(frame, clean):
    found = effects(
        frame.assign(empty=np.nan, one=1, same="a"),
        var_x_name_ord=["x1", "empty", "x2", "one"],
        var_x_name_unord="same",
    )
    np.testing.assert_array_equal(found, clean)


def test_one_feature_duplicates_or_none_that_varies(frame):
    assert_near(trained(frame, var_x_name_ord="x1").predict().ate(), 1, 0.2)
    assert_near(
        trained(frame.assign(x3=frame.x1), var_x_name_ord=["x1", "x3"]).predict().ate(), 1, 0.2
    )
    raw = frame.groupby("d").y.mean().diff().iloc[1]
    results = trained(frame.assign(x1=0), var_x_name_ord="x1").predict()
    assert results.ate().estimate[0] == pytest.approx(raw, abs=0.02)
    assert results.iate().se.notna().all()


def test_missing_values_are_used_and_can_first_appear_at_prediction(model):
    frame = simple(2000)
    gaps = np.random.default_rng(1).random(2000) < 0.3
    results = trained(
        frame.assign(x2=frame.x2.mask(gaps), y=frame.y + 2 * gaps * frame.d)
    ).predict()
    assert results.iate().estimate[gaps].mean() == pytest.approx(3, abs=0.3)
    assert results.gate("x2").labels.group.iloc[-1] == "(missing)"
    assert np.isfinite(model.predict(frame.assign(x2=np.nan).head(3)).iate().estimate).all()


def test_hundreds_of_levels_adjust_for_confounding():
    rng = np.random.default_rng(0)
    frame = simple(9000).assign(job=rng.integers(300, size=9000))
    appeal = rng.normal(size=300)[frame.job]
    frame["d"] = 1 * (appeal + rng.logistic(size=9000) > 0)
    frame["y"] = 1.5 * appeal + frame.d + rng.normal(size=9000)
    assert_near(trained(frame, var_x_name_unord="job", lc_cs_cv_k=5).predict().ate(), 1, 0.04)


def test_unseen_levels_are_missing_with_one_warning(frame):
    model, new = trained(frame, var_x_name_unord="g"), simple(20, seed=1)
    with pytest.warns(UnseenLevelWarning, match="'g': 'z'") as caught:
        unseen = model.predict(new.assign(g="z")).iate()
    assert len(caught) == 1 and caught[0].filename == __file__
    assert unseen.equals(model.predict(new.assign(g=None)).iate())


def test_columns_are_matched_by_name(model):
    new = simple(20, seed=1)
    assert (
        model.predict(new[["x2", "g", "x1"]].assign(z=1)).iate().equals(model.predict(new).iate())
    )
    with pytest.raises(ValueError, match="Did you mean 'x_2'"):
        model.predict(new.rename(columns={"x2": "x_2"}))
    with pytest.raises(ValueError, match="held numbers in training"):
        model.predict(new.assign(x2=pd.Timestamp("2020-01-01")))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"p{k}" for k in range(400)]),
        pd.Index(np.arange(400) % 7),
        pd.MultiIndex.from_product([range(20), list("abcdefghijklmnopqrst")]),
    ],
)
def test_any_index_is_kept(frame, clean, index):
    model = trained(frame.set_axis(index))
    found = model.predict(frame.set_axis(index)[::-1]).iate()
    assert found.index.equals(index[::-1]) and model.centering.index.equals(index)
    np.testing.assert_array_equal(found.estimate, clean[::-1, 0])


def test_twins_in_label_and_features_keep_their_own_scores(frame):
    twins = frame.assign(x1=frame.x1 > 0, x2=frame.x2 > 0).set_axis([0] * 400)
    model = trained(twins)
    by_group = model.predict(twins).gate("g").estimate
    assert model.predict(twins[twins.g == "b"]).ate().estimate[0] == pytest.approx(by_group[1])


@FEW
@given(st.integers(0, 1000))
def test_the_order_of_rows_does_not_matter(frame, clean, seed):
    order = np.random.default_rng(seed).permutation(400)
    np.testing.assert_allclose(effects(frame.iloc[order]), clean[order], atol=1e-9)


@FEW
@given(st.sampled_from([1e-9, 1e9, 3.7]), st.sampled_from([0, 1e9]))
def test_estimates_scale_and_shift_with_the_outcome(frame, clean, scale, shift):
    np.testing.assert_allclose(
        effects(frame.assign(y=(frame.y + shift) * scale)) / scale, clean, atol=2e-3
    )


@FEW
@given(st.floats(-50, 50), st.floats(1e-6, 1e6))
def test_a_constant_effect_adds_itself_and_features_have_no_units(frame, clean, effect, unit):
    found = effects(frame.assign(y=frame.y + effect * frame.d, x1=frame.x1 * unit))
    np.testing.assert_allclose(found[:, 0] - effect, clean[:, 0], atol=0.1)


def test_a_constant_outcome_has_no_effects(frame):
    model = trained(frame.assign(y=0.1))
    for results in (model.predict(), model.predict(simple(50, seed=1))):
        for table in (
            results.ate().to_frame(),
            results.gate("x1", bins=2).to_frame(),
            results.iate(),
        ):
            assert table.notna().all(axis=None) and (table.estimate == 0).all()
    assert model.validator.sequential().p_value == 1


@pytest.mark.parametrize("threshold", [0.5, 0.995])
def test_a_binary_outcome_stays_in_range(threshold):
    frame = simple(3000)
    model = trained(frame.assign(y=frame.y > frame.y.quantile(threshold)))
    for results in (
        model.predict(),
        model.predict(simple(500, seed=1).assign(x2=lambda f: 3 * f.x2)),
    ):
        outcomes, individual = results.potential_outcomes(), results.iate()
        assert outcomes.min(axis=None) >= 0 and outcomes.max(axis=None) <= 1
        assert individual[["estimate", "lower", "upper"]].abs().max(axis=None) <= 1
        np.testing.assert_allclose(outcomes[1] - outcomes[0], individual.estimate, atol=1e-12)


def test_groups_that_cannot_be_estimated_say_so(frame, model):
    odd = frame.g.mask(frame.index == 0, "one row").mask(
        (frame.g == "a") & (frame.d == 0) & (frame.index < 40), "controls"
    )
    table, plain = (
        model.predict(frame).gate(z).to_frame().set_index("group")
        for z in (odd, odd.where(odd.isin(["b", "c"]), "a"))
    )
    assert table.note[["one row", "controls"]].str.startswith("cannot be estimated").all()
    assert table.estimate[["one row", "controls"]].isna().all()
    assert table.loc["b", "estimate":"n"].tolist() == plain.loc["b", "estimate":"n"].tolist()


def test_rows_picked_by_their_arm_get_no_average():
    frame = simple(2000)
    picked = frame[(frame.d == 1) | (frame.index % 10 == 0)]
    assert "far from what the features predict" in trained(frame).predict(picked).ate().note[0]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (lambda f, r: "d", "atet"),
        (lambda f, r: f.d.map({0: "no", 1: "yes"}), "atet"),
        (lambda f, r: "y", "outcome"),
        (lambda f, r: f.y > 1, "outcome"),
        (lambda f, r: r.iate().estimate, "validator"),
        (lambda f, r: "g", "keeps only columns with a role"),
        (lambda f, r: f.g.iloc[5:], "lacks 5"),
    ],
)
def test_groups_that_would_mislead_are_refused(frame, model, groups, message):
    results = model.predict()
    with pytest.raises(ValueError, match=message):
        results.gate(groups(frame, results))


def test_a_cut_of_a_feature_is_allowed_however_well_it_sorts_effects():
    frame = simple(1500).assign(y=lambda f: f.y + 30 * f.d * (f.x2 > 0))
    assert len(trained(frame).predict().gate(frame.x2 > 0)) == 2


def test_few_trees_on_many_workers_and_training_twice(frame, monkeypatch):
    monkeypatch.setattr(Forests, "trimmed", lambda self, weights: self)
    model = quick(cf_boot=7, gen_mp_parallel=16)
    first = model.train(frame).predict().iate()
    assert model.train(frame).predict().iate().equals(first)
    np.testing.assert_array_equal(effects(frame, cf_boot=7), first[["estimate", "se"]])
    members = model.study.fit.models[0].stack.members
    (forests,) = [member for member in members if isinstance(member, Forests)]
    assert sum(len(filled.grove) for half in forests.halves for filled in half) == 7


def test_an_untrained_model_says_to_train():
    model = ModifiedCausalForest(var_y_name="y", var_d_name="d", var_x_name_ord="x")
    for use in (model.predict, lambda: model.validator, lambda: model.centering):
        with pytest.raises(ValueError, match=r"Call model.train"):
            use()


def test_csv_stata_and_parquet_give_the_same_results(frame, tmp_path):
    study = frame.round(3).assign(
        d=pd.Categorical.from_codes(frame.d, ["none", "course"]),
        g=frame.g.where(frame.x1 < 1),
        x2=frame.x2.round(3).where(frame.x1 > -1),
        start=pd.Timestamp("2021-03-01") + pd.to_timedelta(frame.index % 50, "D"),
        school=frame.index // 5,
    )
    study.to_csv(tmp_path / "s.csv", index=False)
    study.to_stata(tmp_path / "s.dta", write_index=False)
    study.to_parquet(tmp_path / "s.parquet")
    keywords = {
        "var_x_name_ord": ["x1", "x2", "start"],
        "var_x_name_unord": "g",
        "var_cluster_name": "school",
        "gen_control": "none",
    }
    for read in (
        pd.read_csv(tmp_path / "s.csv", parse_dates=["start"]),
        pd.read_stata(tmp_path / "s.dta"),
        pd.read_parquet(tmp_path / "s.parquet"),
        pd.read_parquet(tmp_path / "s.parquet", dtype_backend="pyarrow"),
    ):
        np.testing.assert_array_equal(effects(read, **keywords), effects(study, **keywords))


def test_a_sparse_dummy_does_not_excuse_groups_cut_from_effects(frame):
    frame = frame.assign(top=frame.x2 > 1.5, y=frame.y + frame.d * frame.x1)
    results = trained(frame, var_x_name_ord=["x1", "x2", "top"]).predict()
    with pytest.raises(ValueError, match="validator"):
        results.gate(results.iate().estimate > 1)


def test_bands_from_cut_are_ordered_and_cluster_ids_may_differ_in_case(frame):
    bands = pd.qcut(frame.x2, 6)
    ids = (frame.index // 8).astype(str) + np.where(frame.index % 2, "a", "A")
    model = trained(frame.assign(x2=bands, c=ids), var_cluster_name="c")
    assert "100 clusters" in str(model.predict())
    assert model.predict().gate("x2").labels.group.tolist() == [
        str(band) for band in bands.cat.categories
    ]
