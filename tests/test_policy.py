"""Rules are as good as plain references find, keep to their limits, and are valued honestly."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

from mcf import OptimalPolicy, Rule, SearchWarning, UnseenLevelWarning, example_data
from mcf.policy.search import TreeSearch
from tests.helpers import assert_near, simple, trained_lightly

ARMS = ["s0", "s1", "s2"]
both_methods = pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])


def policy(**keywords):
    """Return a learner for frames whose scores are in the columns ARMS."""
    defaults = {"var_polscore_name": ARMS, "gen_mp_parallel": 1}
    return OptimalPolicy(**(defaults | keywords))


def scored(rows, seed=0, **features):
    """Return a frame whose scores are pure noise."""
    scores = np.random.default_rng(seed).normal(size=(rows, len(ARMS)))
    return pd.DataFrame(scores, columns=ARMS).assign(**features)


def noise_features(rows, count, seed):
    values = np.random.default_rng(seed).normal(size=(rows, count))
    return pd.DataFrame(values).add_prefix("x")


def planted(rows=3000):
    """Return scores by which s2 is best for the few `rare` rows, else s1 if x > 0.55, else s0."""
    rng = np.random.default_rng(1)
    frame = scored(
        rows,
        x=rng.normal(size=rows).round(1),
        rare=rng.random(rows) < 0.004,
        job=rng.integers(30, size=rows),
    )
    frame["s1"] += 4 * np.sign(frame.x - 0.55)
    frame["s2"] += np.where(frame.rare, 300, -3)
    return frame


def arm_numbers(rule, frame):
    return rule.allocate(frame).map(ARMS.index).to_numpy()


def total_score(rule, frame):
    scores = frame[ARMS].to_numpy()
    return scores[np.arange(len(frame)), arm_numbers(rule, frame)].sum()


# Trees


def every_split(frame):
    """Return whether each row goes left, (splits, rows), for all splits of b, x and u."""
    splits = [frame.b == 1]
    for cut in frame.x.dropna().unique():
        splits.append(frame.x <= cut)
        splits.append((frame.x <= cut) | frame.x.isna())
    # With at most five levels, the smaller side has one or two.
    level = frame.u.fillna("missing")
    for size in (1, 2):
        splits += [level.isin(group) for group in combinations(level.unique(), size)]
    # Mirror images are the same split, so the first row is always put on the right.
    return np.unique([split ^ split.iloc[0] for split in splits], axis=0)


def brute_force(scores, splits, in_node, depth, min_leaf):
    """Return the total score of the best tree, by trying every one."""
    best = scores[in_node].sum(axis=0).max()
    if depth == 0:
        return best
    for goes_left in splits:
        left = in_node & goes_left
        right = in_node & ~goes_left
        if min(left.sum(), right.sum()) >= min_leaf:
            left_total = brute_force(scores, splits, left, depth - 1, min_leaf)
            right_total = brute_force(scores, splits, right, depth - 1, min_leaf)
            best = max(best, left_total + right_total)
    return best


@pytest.mark.parametrize("seed", range(240))
def test_the_tree_is_as_good_as_brute_force(seed):
    rng = np.random.default_rng(seed)
    depth = 1 + seed % 3
    min_leaf = int(rng.integers(1, 5))
    rows = int(rng.integers(8, 40))
    # Brute force can afford fewer splits at depth 3.
    x_values = 3 if depth == 3 else 6
    levels = list("abc" if depth == 3 else "abcd")
    frame = scored(
        rows,
        seed,
        x=rng.integers(x_values, size=rows) / 3,
        u=rng.choice(levels, rows),
        b=rng.integers(2, size=rows),
    )
    with_ties = seed % 2 == 0
    frame[ARMS] = frame[ARMS].round(0 if with_ties else 6)
    for name in ("x", "u"):
        draws = rng.random(rows)
        missing_share = rng.choice([0, 0.2])
        frame[name] = frame[name].mask(draws < missing_share)

    learner = policy(
        var_x_name_ord=["x", "b"], var_x_name_unord="u", pt_depth=depth, pt_min_leaf_size=min_leaf
    )
    everyone = np.ones(rows, bool)
    best = brute_force(frame[ARMS].to_numpy(), every_split(frame), everyone, depth, min_leaf)
    assert total_score(learner.solve(frame), frame) == pytest.approx(best)


def test_a_rare_dummy_is_not_thinned_away_and_the_print_agrees():
    rule = policy(var_x_name_ord=["x", "rare"], pt_min_leaf_size=1).solve(planted())
    new = pd.DataFrame(
        {"x": [0.5, 0.6, 0.0, np.nan], "rare": [False, False, True, False]}, index=list("abcd")
    )
    assert rule.allocate(new).to_dict() == {"a": "s0", "b": "s1", "c": "s2", "d": "s0"}
    assert "if x <= 0.55 (or missing):" in str(rule)
    assert "Optimal" in str(rule)


def test_many_levels_are_grouped_and_the_rule_says_it_is_not_proven():
    frame = planted()
    gains = frame.job % 3 == 0
    frame = frame.assign(s1=frame.s0 + np.where(gains, 5, -5), s2=-9)
    rule = policy(var_x_name_unord="job", pt_depth=1).solve(frame)
    assert rule.allocate(frame).eq("s1").equals(gains)
    assert "over 10 levels ('job')" in str(rule)
    with pytest.warns(UnseenLevelWarning):
        assert rule.allocate(pd.DataFrame({"job": [99]}))[0] == "s0"


def test_depth_zero_gives_everyone_the_same_arm():
    rule = policy(pt_depth=0).solve(planted(600).assign(s2=9))
    assert str(rule).startswith("everyone: s2")


def test_depth_four_beats_depth_three_but_is_not_proven():
    frame = planted(600)
    three_levels = policy(var_x_name_ord=["x", "job"], pt_depth=3).solve(frame)
    four_levels = policy(var_x_name_ord=["x", "job"], pt_depth=4).solve(frame)
    assert total_score(four_levels, frame) > total_score(three_levels, frame)
    assert "Not proven optimal" in str(four_levels)


def test_dates_and_ordered_categories_print_and_round_trip():
    day = np.arange(400) % 20
    grade = np.arange(400) // 100
    frame = scored(
        400,
        start=pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
        grade=pd.Categorical.from_codes(grade, ["low", "mid", "high", "top"], ordered=True),
    )
    frame = frame.assign(s0=0, s1=np.where((day > 9) & (grade > 1), 1, -1), s2=-1)
    rule = policy(var_x_name_ord=["start", "grade"]).solve(frame)
    assert "start > 2024-01-10" in str(rule)
    assert "grade is high or top" in str(rule)

    restored = Rule.from_json(rule.to_json())
    assert str(restored) == str(rule)
    assert restored.allocate(frame).eq("s1").equals(frame.s1 > 0)


def test_a_long_search_is_announced_beforehand(monkeypatch):
    # Warnings are errors in tests, so the search must never be reached.
    monkeypatch.setattr(TreeSearch, "best_tree", None)
    features = noise_features(2000, 4, seed=0)
    learner = policy(var_x_name_ord=list(features), pt_depth=8, pt_no_of_evalupoints=300)
    with pytest.raises(SearchWarning, match="minutes. Lower pt_depth or pt_no_of_evalupoints"):
        learner.solve(scored(2000).join(features))


# Costs and limits


@pytest.mark.parametrize("seed", range(40))
def test_limited_best_scores_are_within_a_row_of_the_linear_programme(seed):
    rng = np.random.default_rng(seed)
    rows = 300
    with_weights = seed % 4 == 3
    with_ties = seed % 2 == 1
    frame = scored(
        rows,
        seed,
        cost=rng.uniform(0.1, 1, rows),
        w=rng.uniform(0.5, 2, rows) if with_weights else 1.0,
    )
    frame[ARMS] = (frame[ARMS] + [0, 1, 1]).round(0 if with_ties else 6)
    shares = rng.uniform(0.05, 0.4, 2)
    budget = rng.uniform(15, 60)
    rule = policy(
        gen_method="best_policy_score",
        var_w_name="w",
        other_costs_of_treat={"s1": 0.3, "s2": "cost"},
        other_max_shares=[1, *shares],
        other_budget=budget,
    ).solve(frame)

    # The programme has a variable for each row and arm, and may divide a row between arms.
    weight = (frame.w / frame.w.mean()).to_numpy()[:, None]
    costs = weight * np.column_stack([np.zeros(rows), np.full(rows, 0.3), frame.cost])
    reward = weight * frame[ARMS].to_numpy() - costs
    place_in = np.eye(3)
    use = np.reshape([weight * place_in[1], weight * place_in[2], costs], (3, -1))
    room = np.append(shares * rows, budget)
    sum_by_row = sparse.kron(sparse.eye(rows), np.ones((1, 3)))
    best = -linprog(-reward.ravel(), A_ub=use, b_ub=room, A_eq=sum_by_row, b_eq=np.ones(rows)).fun

    chosen = place_in[arm_numbers(rule, frame)].ravel()
    a_row_for_each_limit = len(room) * np.ptp(reward, axis=1).max()
    assert (use @ chosen <= room + 1e-6).all()
    assert best - a_row_for_each_limit <= reward.ravel() @ chosen <= best + 1e-6


@both_methods
def test_minimising_harm_is_maximising_its_negative(method):
    benefit = planted()
    harm = benefit.copy()
    harm[ARMS] = -benefit[ARMS]
    keywords = {"gen_method": method, "var_x_name_ord": "x", "other_costs_of_treat": [0, 0.5, 1]}
    minimising = policy(maximize=False, **keywords).solve(harm)
    maximising = policy(**keywords).solve(benefit)
    assert minimising.allocate(harm).equals(maximising.allocate(benefit))


@both_methods
def test_limits_hold_and_are_used_even_when_all_gain_alike(method):
    frame = planted().assign(s0=0.0, s1=1.0, s2=-1.0)
    rule = policy(gen_method=method, var_x_name_ord="x", other_max_shares={"s1": 0.3}).solve(frame)
    assert 0.26 < rule.shares["s1"] <= 0.3
    assert rule.allocate(frame).eq("s1").mean() == pytest.approx(rule.shares["s1"])


@both_methods
def test_the_budget_covers_rows_that_training_set_aside(method):
    frame = simple(1200)
    results = trained_lightly(frame, lc_cs_cv=False).predict()
    learner = OptimalPolicy(
        gen_method=method, var_x_name_ord="x2", other_costs_of_treat=[0, 0.1], other_budget=20
    )
    rule = learner.solve(results)
    treated_rows = rule.allocate(frame).sum()
    assert 180 < treated_rows <= 200
    assert rule.spending == pytest.approx(0.1 * treated_rows)
    assert learner.evaluate(results, folds=3).estimate[0] > 0.2


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"other_max_shares": [0.3, 0.3, 0.3]}, "add up to 0.9"),
        ({"other_costs_of_treat": [1, 2, 3], "other_budget": 5}, "cheapest allocation costs 3,000"),
        (
            {"other_costs_of_treat": [0, 2, 3], "other_budget": 5, "other_max_shares": {"s0": 0.5}},
            "cannot be met together",
        ),
        ({"other_costs_of_treat": {"s3": 1}}, "'s3' is not an arm"),
        ({"other_costs_of_treat": [1, 2]}, "a value for each"),
        ({"pt_dept": 2}, "Did you mean 'pt_depth'"),
    ],
)
@both_methods
def test_impossible_requests_are_refused(keywords, message, method):
    with pytest.raises(ValueError, match=message):
        policy(gen_method=method, var_x_name_ord="x", **keywords).solve(planted())


# What a rule is worth


@pytest.fixture(scope="module")
def mixed_frame():
    """The effect `tau` is x2, which is standard normal, so treatment helps half of the rows."""
    frame = simple(3000)
    return frame.assign(y=frame.y - frame.d, tau=frame.x2)


@pytest.fixture(scope="module")
def mixed_results(mixed_frame):
    return trained_lightly(mixed_frame).predict(mixed_frame)


@both_methods
def test_the_value_of_learning_is_the_true_gain(mixed_results, method):
    learner = OptimalPolicy(gen_method=method, var_x_name_ord="x2", pt_depth=1)
    gains = learner.evaluate(mixed_results)
    assert gains.labels.against.tolist() == [
        "nobody treated (0)",
        "observed allocation",
        "everyone in 1",
        "random, same shares",
    ]
    # The best rule gains E[max(x2, 0)] = 0.40 over each of these, and a learnt one a little less.
    assert_near(gains, 0.39, largest_se=0.05)


def test_a_callers_rule_is_valued_as_a_function_or_a_series(mixed_frame, mixed_results):
    def above_one(frame):
        return (frame.x2 > 1).astype(int)

    learner = OptimalPolicy(var_x_name_ord="x2", other_costs_of_treat={1: 0.5})
    by_function = learner.evaluate(mixed_results, above_one)
    by_reversed_series = learner.evaluate(mixed_results, above_one(mixed_frame)[::-1])
    truth = (above_one(mixed_frame) * (mixed_frame.tau - 0.5)).mean()
    assert by_function.estimate[0] == pytest.approx(truth, abs=3 * by_function.se[0])
    np.testing.assert_array_equal(by_function.estimate, by_reversed_series.estimate)


def test_a_rule_is_not_valued_on_the_rows_that_chose_it(mixed_results):
    learner = OptimalPolicy(var_x_name_ord="x2")
    rule = learner.solve(mixed_results)
    with pytest.raises(ValueError, match="chosen on these very rows"):
        learner.evaluate(mixed_results, rule)


def test_dropping_rows_does_not_make_an_evaluation_out_of_sample(frame, model):
    learner = OptimalPolicy(var_x_name_ord="x2")
    rule = Rule.from_json(learner.solve(model.predict()).to_json())
    with pytest.raises(ValueError, match="these very rows"):
        learner.evaluate(model.predict(frame.iloc[200:]), rule)
    other_results = trained_lightly(simple(seed=1)).predict()
    assert learner.evaluate(other_results, rule).estimate[0] > 0.5


def test_a_rule_may_not_ask_for_the_outcome(mixed_results):
    with pytest.raises(ValueError, match="outcome of the same rows"):
        OptimalPolicy(var_x_name_ord="y").solve(mixed_results)


def test_noise_has_no_value_out_of_sample():
    features = noise_features(3000, 5, seed=1)
    frame = scored(3000).join(features)
    learner = policy(var_x_name_ord=list(features), pt_depth=3)
    in_sample = total_score(learner.solve(frame), frame) / len(frame)
    assert in_sample > 0.09
    assert_near(learner.evaluate(frame), 0, largest_se=0.03)


def test_best_scores_are_not_valued_by_the_scores_that_chose_them():
    with pytest.raises(ValueError, match="same numbers would choose"):
        policy(gen_method="best_policy_score").evaluate(scored(100))


def test_many_levels_are_no_id_in_a_small_fold():
    frame = scored(1000, job=np.arange(1000) % 300)
    gains = policy(var_x_name_unord="job", pt_depth=1).evaluate(frame)
    assert_near(gains, 0, largest_se=0.06)


def test_rows_without_weight_are_not_shown_to_a_rule():
    frame = scored(200, w=np.tile([1, 0], 100))
    frame.loc[frame.w == 0, ARMS] = np.nan
    rule = pd.Series("s1", index=frame.index[frame.w > 0])
    gains = policy(gen_method="best_policy_score", var_w_name="w").evaluate(frame, rule)
    assert gains.estimate[0] == pytest.approx((frame.s1 - frame.s0).mean())


def test_the_qini_curve_follows_the_true_gains(mixed_frame, mixed_results):
    curve = OptimalPolicy(gen_method="best_policy_score").qini(mixed_results)
    rows = len(mixed_frame)
    largest_first = np.sort(mixed_frame.tau.clip(lower=0))[::-1]
    true_gain = np.append(0, largest_first.cumsum()) / rows
    share_treated = np.arange(rows + 1) / rows
    assert_near(curve, np.interp(curve.labels.group, share_treated, true_gain), largest_se=0.05)


# Rules by a model's predictions, and saved rules


def test_a_rule_by_predictions_can_demand_significance_and_round_trips(example_model):
    results = example_model.predict()
    new = example_data(200, seed=1)
    eager = OptimalPolicy(gen_method="best_policy_score").solve(results)
    careful = OptimalPolicy(gen_method="best_policy_score", bps_alpha=0.01).solve(results)
    best_predicted = example_model.predict(new).potential_outcomes().idxmax(axis=1)
    assert eager.allocate(new).equals(best_predicted)
    assert careful.shares["none"] > eager.shares["none"] + 0.1

    text = careful.to_json()
    assert Rule.from_json(text, example_model).allocate(new).equals(careful.allocate(new))
    with pytest.raises(ValueError, match=r"from_json\(text, model\)"):
        Rule.from_json(text).allocate(new)


# Format 1, entry by entry. Users keep such files, so these must never change.
SAVED_RECORD = {
    "version": 1,
    "arms": ["s0", "s1"],
    "reached": [0.75, 0.25],
    "spending": 12.5,
    "remarks": ["A remark."],
    "learnt_on": [3, 2**63],
}
SAVED_TREE = {
    "rule": "TreeRule",
    **SAVED_RECORD,
    "tree": {
        "feature": 0,
        "goes_left": 0.5,
        "missing_left": True,
        "left": {"arm": 0, "share": 0.75},
        "right": {"arm": 1, "share": 0.25},
    },
    "features": [{"name": "x", "ordered": True, "levels": None, "time_kind": ""}],
}
SAVED_BEST_SCORE = {
    "rule": "ScoreRule",
    **SAVED_RECORD,
    "objective": {"costs": [0.0, "cost"], "deduct_costs": True, "maximize": True},
    "alpha": None,
    "scale": 1.5,
    "place_prices": [0.0, 0.5],
    "cost_price": 0.25,
    "lottery": True,
    "outcome": None,
}


@pytest.mark.parametrize("saved", [SAVED_TREE, SAVED_BEST_SCORE], ids=["tree", "best_score"])
def test_format_1_is_read_and_becomes_format_2(saved):
    rule = Rule.from_json(json.dumps(saved))
    # By best score, s1 must gain its cost of 1, and 0.5 + 0.25 in prices.
    frame = pd.DataFrame({"x": [0.5, 0.6, np.nan], "s0": 0, "s1": [1.7, 1.8, 0], "cost": 1})
    assert rule.allocate(frame).tolist() == ["s0", "s1", "s0"]
    written = json.loads(rule.to_json())
    assert written["version"] == 2
    assert written["row_hashes"] == saved["learnt_on"]
    assert Rule.from_json(rule.to_json()) == rule


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("no JSON", "not the JSON"),
        ("[]", "not the JSON"),
        (json.dumps(SAVED_TREE | {"tree": {}}), "not the JSON"),
        (json.dumps(SAVED_BEST_SCORE | {"rule": "Other"}), "not the JSON"),
        (json.dumps(SAVED_TREE | {"version": 3}), "version 3. Upgrade"),
    ],
    ids=["text", "list", "damaged", "unknown_kind", "newer"],
)
def test_other_text_is_not_read_as_a_rule(text, message):
    with pytest.raises(ValueError, match=message):
        Rule.from_json(text)
