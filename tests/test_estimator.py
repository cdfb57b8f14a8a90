"""Honesty, accuracy and the identities between estimates."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from mcf import ModifiedCausalForest, example_data
from mcf.learners.causal_forest import learner as causal_forest
from mcf.learners.random_forest.trees import RandomForest
from tests.helpers import assert_near, effects, simple, trained


@pytest.mark.parametrize(
    "keywords", [{"lc_yes": True, "lc_cs_cv": True}, {"lc_cs_cv": False}, {"lc_yes": False}]
)
def test_the_first_call_recovers_the_average_effect(keywords):
    frame = simple(1500)
    model = ModifiedCausalForest(
        var_y_name="y", var_d_name="d", var_x_name_ord=["x1", "x2"], lc_cs_cv_k=5, **keywords
    )
    assert_near(model.train(frame).predict().ate(), frame.tau.mean(), 0.1)


def test_own_outcome_does_not_reach_own_centering_and_barely_own_effect(frame, model):
    changed = trained(frame.assign(y=frame.y + 6 * (frame.index == 7)))
    # It reaches only the stack's few weights and choices.
    assert abs(changed.centering.y_predicted[7] - model.centering.y_predicted[7]) < 0.02
    assert (changed.centering.y_predicted != model.centering.y_predicted).any()
    before, after = (m.predict().iate().iloc[7] for m in (model, changed))
    assert abs(after.estimate - before.estimate) < before.se


def test_rows_that_fill_a_tree_do_not_shape_it(frame, monkeypatch):
    grow_half = causal_forest._grow_half
    calls = []
    monkeypatch.setattr(
        causal_forest, "_grow_half", lambda *given: calls.append(given) or grow_half(*given)
    )
    trained(frame)
    task, sample, partition, (soil,), config = calls[0]

    def grown_after_changing(changed):
        rows = np.flatnonzero(changed)
        order = np.arange(len(sample))
        order[rows] = rows[::-1]
        kinds = [k._replace(outcome=k.outcome[order], by_fold=k.by_fold[order]) for k in soil.kinds]
        other = replace(soil, kinds=kinds, arm_means=soil.arm_means[order])
        return grow_half(task, sample, partition, [other], config)

    grows = partition.in_half(task[1])
    original = grow_half(*calls[0])
    for before, after in zip(original, grown_after_changing(~grows), strict=True):
        assert np.array_equal(before.grove.nodes, after.grove.nodes)
        assert not np.array_equal(before.sums, after.sums)
    assert not np.array_equal(original[0].grove.nodes, grown_after_changing(grows)[0].grove.nodes)


def test_the_exported_random_forest_predicts_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 12, (3, 500)).astype(np.uint16)
    features = np.where(codes == 0, np.nan, codes).T
    regressor = RandomForestRegressor(5, random_state=0).fit(
        features, rng.normal(size=500) + (codes[0] == 0)
    )
    np.testing.assert_allclose(
        RandomForest.of(regressor).predict(codes), regressor.predict(features), atol=1e-12
    )


def test_a_centering_share_is_used_for_nothing_else(frame):
    model = trained(frame, lc_cs_cv=False, lc_cs_share=0.3)
    results = model.predict()
    assert model.centering.y_predicted.isna().sum() == 120
    assert results.ate().n[0] == 280
    assert results.iate().estimate.notna().all()
    assert "120 set aside" in str(results)


@pytest.mark.parametrize("arm", ["course", "subsidy"])
def test_individual_effects_are_accurate_and_covered(example_model, arm):
    new = example_data(1000, seed=1)
    found, truth = example_model.predict(new).iate(arm), new[f"true_effect_{arm}"]
    assert np.sqrt(np.mean((found.estimate - truth) ** 2)) < 0.55 * truth.std()
    assert np.mean((found.lower <= truth) & (truth <= found.upper)) > 0.8


@pytest.mark.parametrize("rule", ["mse", "mse_mce", 2, "switching"])
def test_the_forest_alone_learns_effects_under_every_rule(rule):
    frame = simple(1500)
    found = effects(frame, cf_guide=False, cf_mce_vart=rule, cf_boot=120)
    assert np.sqrt(np.mean((found[:, 0] - frame.tau) ** 2)) < 0.45


def test_the_penalty_changes_the_trees(frame):
    assert not np.array_equal(
        effects(frame, cf_p_diff_penalty=0), effects(frame, cf_p_diff_penalty=5)
    )


def test_group_and_individual_effects_average_to_the_ate(example_model):
    results = example_model.predict()
    for arm in ("course", "subsidy"):
        ate = results.ate(arm).estimate[0]
        groups = results.gate("age", treatment=arm)
        rows = results.iate(arm)
        assert np.average(groups.estimate, weights=groups.n) == pytest.approx(ate, rel=1e-10)
        assert rows.estimate[rows.on_support].mean() == pytest.approx(ate, rel=1e-10)


def test_potential_outcomes_differ_by_the_individual_effects(example_model):
    for results in (example_model.predict(), example_model.predict(example_data(50, seed=1))):
        outcomes = results.potential_outcomes()
        assert list(outcomes) == ["none", "course", "subsidy"]
        np.testing.assert_allclose(
            outcomes.subsidy - outcomes.course,
            results.iate("subsidy", "course").estimate,
            atol=1e-8,
        )
        assert (results.potential_outcomes(se=True) > 0).all(axis=None)


def test_ate_and_atet_equal_their_plain_formulas(frame, model):
    results, centering = model.predict(), model.centering
    e, scores = centering.propensity_1.to_numpy(), model.study.scores
    mu = scores.fitted(0)[model.study.score_row]
    d, y, kept = frame.d.to_numpy(), frame.y.to_numpy(), results.iate().on_support.to_numpy()
    score = (mu[:, 1] - mu[:, 0] + d * (y - mu[:, 1]) / e - (1 - d) * (y - mu[:, 0]) / (1 - e))[
        kept
    ]
    assert results.ate().estimate[0] == pytest.approx(score.mean())
    assert results.ate().se[0] == pytest.approx(score.std(ddof=1) / np.sqrt(len(score)), rel=0.01)
    assert results.atet().estimate[0] == pytest.approx(
        ((d - (1 - d) * e / (1 - e)) * (y - mu[:, 0])).sum() / d.sum()
    )


def test_training_rows_are_recognised_in_any_subset_or_order(frame, model):
    whole, subset = model.predict().iate(), frame.sample(frac=0.4, random_state=0)
    assert model.predict(subset).iate().equals(whole.loc[subset.index])
    assert "160 training rows" in str(model.predict(subset))
    assert model.predict(frame[::-1]).ate().estimate == pytest.approx(
        model.predict().ate().estimate
    )
    renamed = model.predict(frame.set_axis(frame.index + 1000))
    assert "400 training rows" in str(renamed)
    assert np.allclose(renamed.iate().estimate, whole.estimate)


def test_an_effect_does_not_depend_on_the_other_rows_predicted(model):
    new = simple(5000, seed=1)
    together = model.predict(new).iate().iloc[[4500]]
    alone = model.predict(new.iloc[[4500]]).iate()
    assert alone.estimate.equals(together.estimate)
    assert alone.se.iloc[0] == pytest.approx(together.se.iloc[0], rel=1e-6)


def test_a_shifted_population_gets_its_own_average():
    model, new = trained(simple(2000), var_x_name_unord="g"), simple(3000, seed=1).query("x2 > 0.3")
    results = model.predict(new)
    assert_near(results.ate(), new.tau.mean(), 0.15)
    assert_near(results.atet(), new.tau[new.d == 1].mean(), 0.15)
    assert_near(results.gate("g"), new.groupby("g").tau.mean().to_numpy(), 0.3)
    assert_near(results.gate(new.x2 > 1), new.groupby(new.x2 > 1).tau.mean().to_numpy(), 0.3)


def test_training_rows_that_are_reweighted_repeated_or_reassigned_are_a_new_population():
    frame = simple(2000).assign(w=1.0)
    model, high = trained(frame, var_w_name="w"), frame.x2 > 0.5
    truth = np.average(frame.tau, weights=1 + 9 * high)
    assert_near(model.predict(frame.assign(w=1 + 9 * high)).ate(), truth, 0.15)
    assert_near(model.predict(frame.loc[frame.index.repeat(1 + 9 * high)]).ate(), truth, 0.15)
    assert_near(model.predict(frame.assign(d=1 * high)).atet(), frame.tau[high].mean(), 0.15)
    for same in (frame.assign(w=5), frame.drop(columns=["w", "d", "y"])):
        assert str(model.predict(same)) == str(model.predict())


def test_a_changed_adjuster_makes_a_row_new(frame):
    model = trained(frame, var_x_name_ord="x2", var_x_name_adjust="x1")
    moved = (
        model.predict(frame.assign(x1=frame.x1 + 1)).potential_outcomes()
        - model.predict().potential_outcomes()
    )
    assert moved[0].median() == pytest.approx(2, abs=0.4)


def test_keywords_that_a_method_does_not_have_are_refused(model):
    for keywords in ({"treatmnt": 1}, {"treated": True}):
        with pytest.raises(TypeError, match=f"{[*keywords][0]}' is not a keyword"):
            model.predict().lift(**keywords)
    assert "control=None" in str(inspect.signature(model.predict().gate))


def test_a_group_without_events_is_not_falsely_precise():
    frame = simple(4000).assign(few=lambda f: f.index < 60, d=lambda f: f.index % 2)
    frame["y"] = 1 * (frame.index % 100 > 97)
    model = trained(frame, var_x_name_unord="few")
    for rows in (frame, frame.assign(x1=frame.x1 + 0.01)):
        many, few = model.predict(rows).gate("few").se
        # As if each arm of 30 had one event; the rest get the binomial error.
        assert 0.8 < few / np.sqrt(2 / 30**2) < 1.5
        assert 0.9 < many / np.sqrt(0.02 * 0.98 * 4 / 3940) < 1.2
