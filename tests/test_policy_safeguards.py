"""Rules have the right units, keep to limits on new rows, reveal no one, and are not flattered."""

import json
import pickle
import re
from collections import ChainMap
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from benchmarks.damaged_rules import damaged, fate, originals
from mcf import OptimalPolicy, Rule
from tests.helpers import assert_near, simple, trained_lightly

FEATURES = ["x1", "x2"]
SCORES = ["s0", "s1"]
CHOSEN_HERE = "chosen on these very rows"
both_methods = pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])


def policy(**keywords):
    return OptimalPolicy(**({"var_x_name_ord": FEATURES, "gen_mp_parallel": 1} | keywords))


def on_scores(**keywords):
    return policy(**({"var_polscore_name": SCORES, "var_x_name_ord": ()} | keywords))


def without_effect(rows=1000, seed=0):
    frame = simple(rows, seed)
    return frame.assign(y=frame.y - frame.d * frame.tau)


def coarse(seed, rows=1000):
    """Treatment helps where x2 is true, and harms elsewhere. All columns have two values."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 3)) < 0.5, columns=[*FEATURES, "d"]).astype(int)
    return frame.assign(y=1 * (rng.random(rows) < 0.5 + frame.d * (0.6 * frame.x2 - 0.3)))


@pytest.fixture(scope="module")
def idle_frame():
    return without_effect()


@pytest.fixture(scope="module")
def idle_model(idle_frame):
    return trained_lightly(idle_frame)


@pytest.fixture(scope="module")
def coarse_model():
    return trained_lightly(coarse(0))


# Costs


@both_methods
@pytest.mark.parametrize("cost", [800, 1])
def test_money_is_not_deducted_from_a_probability(coarse_model, method, cost):
    learner = policy(gen_method=method, other_costs_of_treat={1: cost}, other_budget=600 * cost)
    for ask in (learner.solve, learner.evaluate):
        with pytest.raises(ValueError, match="other_deduct_costs=False"):
            ask(coarse_model.predict())
    rule = learner.set_params(other_deduct_costs=False).solve(coarse_model.predict())
    assert rule.shares[1] == pytest.approx(0.5, abs=0.05)


def test_costs_by_row_that_dwarf_the_effects_are_deducted_only_on_request(idle_frame, idle_model):
    results = idle_model.predict(idle_frame.assign(fee=4 + idle_frame.x1.abs()))
    learner = policy(other_costs_of_treat={1: "fee"})
    with pytest.raises(ValueError, match="other_deduct_costs=True"):
        learner.solve(results)
    assert learner.set_params(other_deduct_costs=True).solve(results).shares[1] == 0


def test_costs_that_dwarf_a_frames_scores_are_refused():
    scores = pd.DataFrame(np.random.default_rng(0).random((100, 2)), columns=SCORES)
    with pytest.raises(ValueError, match="other_deduct_costs"):
        on_scores(pt_depth=0, other_costs_of_treat=[0, 50]).solve(scores)


def test_an_arm_that_merely_does_not_pay_is_given_to_nobody(idle_model):
    assert policy(other_costs_of_treat={1: 2}).solve(idle_model.predict()).shares[1] == 0


@pytest.mark.parametrize(
    "kind", [pd.Series, MappingProxyType, ChainMap, lambda given: np.array([*given.values()])]
)
def test_costs_and_shares_may_come_in_any_container(model, kind):
    given = {"other_costs_of_treat": {0: 0.0, 1: 0.5}, "other_max_shares": {0: 1.0, 1: 0.25}}
    learner = policy(**{keyword: kind(values) for keyword, values in given.items()})
    assert re.search(r"other_max_shares=(\{0: 1.0, 1: 0.25\}|\[1.0, 0.25\])", repr(learner))
    assert clone(learner).solve(model.predict()) == policy(**given).solve(model.predict())


def test_the_report_shows_a_policys_costs_and_protected_groups(frame, model, tmp_path):
    learner = policy(other_costs_of_treat=pd.Series({1: 0.5}), var_protected_name="g")
    model.predict(frame).report(tmp_path / "page.html", policy=learner)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "other_costs_of_treat={1: 0.5}" in page
    assert "Share of the rows in each arm, by g" in page
    assert "costs included, by g" in page


def test_the_report_withholds_a_groups_gain_that_rests_on_a_few_rows(tmp_path):
    frame = simple(400)
    frame["g"] = np.where(frame.x2.rank() <= 25, "rare", "common")
    frame.loc[frame.x2.nlargest(4).index, "g"] = "rare"
    learner = OptimalPolicy(var_x_name_ord="x2", pt_depth=1, var_protected_name="g")
    results = trained_lightly(frame).predict(frame)
    assert 0 < learner.evaluate(results, by="g").fewest_treated <= 4
    results.report(tmp_path / "page.html", policy=learner, sections="policy")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Gains by g are not shown" in page
    assert "out of sample, by g" not in page


# Limits on new rows


@pytest.mark.parametrize("seed", range(3))
def test_limits_by_best_score_hold_on_training_rows_and_carry_over(seed):
    frame, new = (without_effect(1500, each) for each in (seed, 99))
    frame["y"] += 3 * frame.d
    frame["fee"], new["fee"] = (1 + rows.x1.abs() / 10 for rows in (frame, new))
    model = trained_lightly(frame)
    results = model.predict(frame)

    for alpha in (None, 0.05):
        capped = policy(gen_method="best_policy_score", bps_alpha=alpha, other_max_shares={1: 0.2})
        rule = Rule.from_json(capped.solve(results).to_json(), model)
        assert 0.198 < rule.allocate(frame).mean() <= 0.2
        assert rule.allocate(new).mean() == pytest.approx(0.2, abs=0.045)

    budgeted = policy(
        gen_method="best_policy_score", other_costs_of_treat={1: "fee"}, other_budget=300
    )
    rule = budgeted.solve(results)
    assert 297 < rule.allocate(frame) @ frame.fee <= 300
    assert rule.allocate(new) @ new.fee == pytest.approx(300, abs=70)


# Disclosure


def forks(node):
    if "arm" in node:
        return []
    return [node, *forks(node["left"]), *forks(node["right"])]


@pytest.mark.parametrize("ordered", [False, True])
def test_rare_levels_are_pooled_and_never_named(ordered):
    jobs = ["clerk"] * 150 + ["cook"] * 150 + [f"only-{k}" for k in range(12)]
    job = pd.Categorical(jobs, sorted(set(jobs)), ordered=ordered)
    frame = pd.DataFrame({"job": job, "s0": 0, "s1": np.where(np.arange(312) < 300, -1, 5)})
    keyword = "var_x_name_ord" if ordered else "var_x_name_unord"
    rule = on_scores(**{keyword: "job"}).solve(frame)
    drawn = " ".join(text.get_text() for text in rule.plot().texts)
    assert "only" not in f"{rule}{rule.to_json()}{drawn}"
    assert "job is rare or missing: s1" in str(rule)
    assert Rule.from_json(rule.to_json()).allocate(frame).eq("s1").equals(frame.s1 > 0)


@pytest.mark.parametrize("kind", ["whole", "fraction", "age", "time"])
def test_no_leaf_or_cut_rests_on_a_few_rows(kind):
    rng = np.random.default_rng(0)
    rows = 200
    values = {
        "whole": rng.normal(30_000, 5000, rows).round(),
        "fraction": rng.normal(size=rows),
        "age": rng.integers(18, 80, rows),
        "time": rng.integers(1.6e9, 1.7e9, rows),
    }[kind]
    x = pd.to_datetime(values, unit="s") if kind == "time" else values
    frame = pd.DataFrame({"x": x, "s0": 0, "s1": rng.normal(size=rows)})
    frame.loc[values.argmax(), "s1"] = 100
    rule = on_scores(var_x_name_ord="x", pt_depth=3).solve(frame)

    assert min(len(leaf) for leaf in rule.leaves(frame)) >= 10
    cuts = [fork["goes_left"] for fork in forks(json.loads(rule.to_json())["tree"])]
    assert len(cuts) >= 3
    for cut in cuts:
        assert not 0 < np.count_nonzero(values == cut) < 10
        assert cut % 86_400 == 0 if kind == "time" else cut == float(f"{cut:.3g}")


def test_one_rows_outcome_does_not_say_where_missing_values_go():
    x = np.append(np.arange(99.0), np.nan)
    frame = pd.DataFrame({"x": x, "s0": 0, "s1": np.where(x > 70, 1.0, -1.0)})
    for outcome in (-5, 5):
        frame.loc[99, "s1"] = outcome
        assert on_scores(var_x_name_ord="x").solve(frame).allocate(frame)[99] == "s0"


def test_what_a_rule_remembers_does_not_show_a_single_row(idle_frame, idle_model):
    rule = policy().solve(idle_model.predict())
    for kept in (Rule.from_json(rule.to_json()), pickle.loads(pickle.dumps(rule))):
        assert all(trace.keys is None for trace in kept.learnt_on)
        assert 0 < sum(8 * len(trace.sketch) for trace in kept.learnt_on) < len(idle_frame)
        assert kept.row_hashes == []


# Damaged text


def test_damaged_rules_work_or_give_a_clear_error():
    texts, rows, model = originals()
    rng = np.random.default_rng(0)
    fates = {fate(damaged(text, rng), rows, model) for text in texts * 40}
    assert fates == {"works", "refused on loading", "does not fit the rows"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"arm": 1', '"arm": 2', r"rule\.tree.*\.arm must be a whole number from 0 to 1, not 2"),
        ('"feature": 1', '"feature": -1', r"\.feature must be a whole number"),
        ('"tree": ', '"tree": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=["arm", "feature", "nesting"],
)
def test_the_error_names_the_edited_entry(model, old, new, message):
    text = policy().solve(model.predict()).to_json()
    with pytest.raises(ValueError, match=message):
        Rule.from_json(text.replace(old, new))


# A rule is not valued on the rows that chose it


@both_methods
def test_no_route_leads_a_rule_back_to_its_rows(idle_frame, idle_model, method):
    learner = policy(gen_method=method, other_max_shares=[0.6, 0.6])
    results = idle_model.predict(idle_frame)
    rule = learner.solve(results)
    allocation = rule.allocate(idle_frame)
    routes = [
        rule,
        Rule.from_json(rule.to_json(), idle_model),
        allocation,
        allocation[::-1].astype(float),
        rule.allocate,
        lambda frame: np.where(frame.x1 > 1, 0, rule.allocate(frame)),
    ]
    for route in routes:
        with pytest.raises(ValueError, match=CHOSEN_HERE):
            policy().evaluate(results, route)
    with pytest.raises(ValueError, match="Leave the rule out"):
        learner.evaluate(results, pd.Series(allocation.to_numpy()))


@pytest.mark.parametrize(
    ("change", "keywords"),
    [
        (lambda frame: frame.sort_values("x1").reset_index(drop=True).round(6), {"gen_seed": 1}),
        (lambda frame: frame.assign(y=frame.y > 0), {"var_x_name_unord": "g"}),
        (lambda frame: pd.concat([frame[:600], simple(300, 5)], ignore_index=True), {}),
    ],
    ids=["reordered", "other_outcome", "partly_new"],
)
def test_a_retrained_model_has_the_same_rows(idle_frame, idle_model, change, keywords):
    again = trained_lightly(change(idle_frame), **keywords).predict()
    for method in ("policy_tree", "best_policy_score"):
        text = policy(gen_method=method).solve(idle_model.predict()).to_json()
        with pytest.raises(ValueError, match=CHOSEN_HERE):
            policy().evaluate(again, Rule.from_json(text, idle_model))


def test_a_small_overlap_is_noticed_and_other_rows_of_the_model_are_accepted(
    idle_frame, idle_model
):
    learner = policy()
    rule = learner.solve(idle_model.predict(idle_frame[:500]))
    for route in (rule, rule.allocate(idle_frame)):
        with pytest.raises(ValueError, match=CHOSEN_HERE):
            learner.evaluate(idle_model.predict(idle_frame[450:]), route)
    assert_near(policy().evaluate(idle_model.predict(idle_frame[500:]), rule), 0)


def test_coarse_rows_are_known_again_but_another_sample_is_not_mistaken(coarse_model):
    learner = policy()
    rule = Rule.from_json(learner.solve(coarse_model.predict()).to_json())
    shuffled = coarse(0).sample(frac=1, random_state=0).reset_index(drop=True)
    for same in (trained_lightly(shuffled).predict(), coarse_model.predict(coarse(0)[:800])):
        with pytest.raises(ValueError, match=CHOSEN_HERE):
            learner.evaluate(same, rule)
    gains = learner.evaluate(trained_lightly(coarse(1)).predict(), rule)
    assert gains.estimate[0] == pytest.approx(0.15, abs=3.5 * gains.se[0])


def test_a_replication_of_the_same_design_has_other_rows():
    design = pd.DataFrame({"day": np.arange(600), "plot": np.arange(600) % 7, "s0": 0.0})
    first, second = (design.assign(s1=simple(600, seed).y) for seed in (0, 1))
    learner = on_scores(var_x_name_ord=["day", "plot"])
    rule = learner.solve(first)
    gain = (second.s1 * rule.allocate(second).eq("s1")).mean()
    assert learner.evaluate(second, rule).estimate[0] == pytest.approx(gain)


def test_an_honest_rule_may_equal_the_learnt_one(coarse_model):
    learner = policy()
    frame = coarse(0)
    results = coarse_model.predict()
    elsewhere = policy().solve(trained_lightly(coarse(1)).predict())
    assert learner.solve(results).allocate(frame).equals(elsewhere.allocate(frame))
    honest = [frame.x2, lambda rows: rows.x2, elsewhere, elsewhere.allocate(frame)]
    assert len({learner.evaluate(results, rule).estimate[0] for rule in honest}) == 1


@pytest.mark.parametrize(
    "cut",
    [
        lambda iate, rows: iate.estimate > iate.estimate.median(),
        lambda iate, rows: iate.lower > 0,
        lambda iate, rows: (iate.estimate > iate.estimate.median()) & (rows.g != "a"),
        lambda iate, rows: (rows.y > 0) & (rows.x1 < 1),
    ],
    ids=["median", "significant", "with_a_condition", "outcome"],
)
def test_allocations_cut_from_the_rows_own_results_are_refused(cut):
    frame = without_effect()
    frame["y"] += frame.d * (1 + frame.x1 + frame.x2) / 4
    results = trained_lightly(frame).predict(frame)
    with pytest.raises(ValueError, match="of the same rows"):
        policy().evaluate(results, cut(results.iate(), frame).astype(int))


def test_honest_rules_that_follow_the_effects_closely_are_accepted():
    frame = simple(2000)
    frame["y"] += frame.d * frame.x1
    results = trained_lightly(frame).predict()
    for cut in np.linspace(-2, 2, 9):
        treated = (frame.x1 + frame.x2 > cut).astype(int)
        truth = treated @ (frame.tau + frame.x1) / len(frame)
        gains = policy().evaluate(results, treated)
        assert gains.estimate[0] == pytest.approx(truth, abs=3.5 * gains.se[0])


def test_predictions_passed_as_scores_are_not_called_out_of_sample(frame, model):
    predicted = model.predict().potential_outcomes().set_axis(SCORES, axis=1).join(frame[FEATURES])
    learner = on_scores(var_x_name_ord=FEATURES)
    assert "out of sample" not in str(learner.evaluate(predicted))
    by_best_score = on_scores(gen_method="best_policy_score").solve(predicted)
    with pytest.raises(ValueError, match="same numbers would choose"):
        learner.evaluate(predicted, by_best_score)


# Held-out rows, and other libraries' frames


@both_methods
def test_held_out_rows_value_a_rule_from_the_training_rows(model, held_out, method):
    test, results = held_out
    learner = policy(gen_method=method, other_costs_of_treat={1: 1})
    rule = learner.solve(model.predict())
    gains = learner.evaluate(results, rule)
    truth = rule.allocate(test) @ (test.tau - 1) / len(test)
    assert gains.estimate[0] == pytest.approx(truth, abs=3 * gains.se[0])
    assert learner.evaluate(results, rule.allocate(test)).estimate[0] == gains.estimate[0]


@pytest.fixture(scope="module")
def held_out(model):
    test = simple(1500, seed=7)
    return test, model.evaluate(test)


def test_held_out_rows_choose_a_tree_but_not_the_models_ranking(held_out):
    _, results = held_out
    with pytest.raises(ValueError, match=CHOSEN_HERE):
        policy().evaluate(results, policy().solve(results))
    learner = policy(gen_method="best_policy_score")
    by_sign = (results.iate().estimate > 0).astype(int)
    values = [learner.evaluate(results, rule) for rule in (None, learner.solve(results), by_sign)]
    assert len({gains.estimate[0] for gains in values}) == 1


def test_the_qini_curve_of_held_out_rows_is_that_of_the_models_ranking(held_out):
    test, results = held_out
    curve = policy().qini(results)
    predicted = results.iate().estimate.sort_values(ascending=False)
    gain = np.append(0, (test.tau[predicted.index] * (predicted > 0)).cumsum()) / len(test)
    truth = np.interp(curve.labels.group, np.linspace(0, 1, len(gain)), gain)
    assert_near(curve, truth, largest_se=0.1)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_frames_of_other_libraries(library):
    module = pytest.importorskip(library)
    convert = module.from_pandas if library == "polars" else module.table
    frame = simple(300).assign(s0=0.0, s1=lambda rows: rows.y)
    learner = on_scores(var_x_name_ord="x1", var_x_name_unord="g", var_cluster_name="school")
    frame["school"] = np.arange(300) % 30
    rule = learner.solve(convert(frame))
    assert rule == learner.solve(frame)
    assert rule.allocate(convert(frame)).equals(rule.allocate(frame))

    frame["fixed"] = np.where(frame.x2 > 0, "s1", "s0")
    gains = learner.evaluate(convert(frame), convert(frame)["fixed"])
    np.testing.assert_array_equal(gains.estimate, learner.evaluate(frame, frame.fixed).estimate)
