from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

from mcf import OptimalPolicy, Rule, SearchWarning, UnseenLevelWarning, example_data
from mcf.policy import trees
from tests.helpers import assert_near, simple, trained

ARMS = ["s0", "s1", "s2"]


def policy(**keywords):
    return OptimalPolicy(**({"var_polscore_name": ARMS, "gen_mp_parallel": 1} | keywords))


def scored(rows, seed=0, **features):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 3)), columns=ARMS).assign(
        **features
    )


def value(rule, frame):
    return frame[ARMS].to_numpy()[np.arange(len(frame)), rule.allocate(frame).map(ARMS.index)].sum()


def brute_force(scores, splits, rows, depth, min_leaf):
    best = scores[rows].sum(axis=0).max()
    for left in splits if depth else ():
        sides = rows & left, rows & ~left
        if min(side.sum() for side in sides) >= min_leaf:
            best = max(
                best, sum(brute_force(scores, splits, side, depth - 1, min_leaf) for side in sides)
            )
    return best


@pytest.mark.parametrize("seed", range(240))
def test_the_tree_is_as_good_as_brute_force(seed):
    rng = np.random.default_rng(seed)
    depth, min_leaf, rows = 1 + seed % 3, int(rng.integers(1, 5)), int(rng.integers(8, 40))
    values, levels = (3, list("abc")) if depth == 3 else (6, list("abcd"))
    frame = scored(
        rows,
        seed,
        x=rng.integers(values, size=rows) / 3,
        u=rng.choice(levels, rows),
        b=rng.integers(2, size=rows),
    )
    frame[ARMS] = frame[ARMS].round(seed % 2 * 6)
    for name in ("x", "u"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.2 * rng.integers(2))
    gaps, level = frame.x.isna(), frame.u.fillna("missing")
    splits = [frame.b == 1] + [
        (frame.x <= cut) | (gaps & side)
        for cut in frame.x.dropna().unique()
        for side in (False, True)
    ]
    splits += [level.isin(group) for size in (1, 2) for group in combinations(level.unique(), size)]
    splits = np.unique([split ^ split.iloc[0] for split in splits], axis=0)

    rule = policy(
        var_x_name_ord=["x", "b"], var_x_name_unord="u", pt_depth=depth, pt_min_leaf_size=min_leaf
    ).solve(frame)
    assert value(rule, frame) == pytest.approx(
        brute_force(frame[ARMS].to_numpy(), splits, np.ones(rows, bool), depth, min_leaf)
    )


@pytest.mark.parametrize("seed", range(40))
def test_limited_best_scores_are_within_a_row_of_the_linear_programme(seed):
    rng, rows = np.random.default_rng(seed), 300
    frame = scored(
        rows,
        seed,
        cost=rng.uniform(0.1, 1, rows),
        w=rng.uniform(0.5, 2, rows) if seed % 4 == 3 else 1.0,
    )
    frame[ARMS] = (frame[ARMS] + [0, 1, 1]).round(0 if seed % 2 else 6)
    shares, budget = rng.uniform(0.05, 0.4, 2), rng.uniform(15, 60)
    rule = policy(
        gen_method="best_policy_score",
        var_w_name="w",
        other_costs_of_treat={"s1": 0.3, "s2": "cost"},
        other_max_shares=[1, *shares],
        other_budget=budget,
    ).solve(frame)

    weight = (frame.w / frame.w.mean()).to_numpy()[:, None]
    costs = weight * np.column_stack([np.zeros(rows), np.full(rows, 0.3), frame.cost])
    reward = weight * frame[ARMS].to_numpy() - costs
    use = [(weight * np.eye(3)[k]).ravel() for k in (1, 2)] + [costs.ravel()]
    room = [*(shares * rows), budget]
    best = -linprog(
        -reward.ravel(), use, room, sparse.kron(sparse.eye(rows), np.ones((1, 3))), np.ones(rows)
    ).fun
    chosen = np.eye(3)[rule.allocate(frame).map(ARMS.index)].ravel()
    assert (use @ chosen <= np.array(room) + 1e-6).all()
    assert best - 3 * np.ptp(reward, axis=1).max() <= reward.ravel() @ chosen <= best + 1e-6


def planted(rows=3000):
    rng = np.random.default_rng(1)
    frame = scored(
        rows,
        x=rng.normal(size=rows).round(1),
        rare=rng.random(rows) < 0.004,
        job=rng.integers(30, size=rows),
    )
    return frame.assign(
        s1=frame.s1 + 4 * np.sign(frame.x - 0.55), s2=frame.s2 + np.where(frame.rare, 300, -3)
    )


def test_a_rare_dummy_is_not_thinned_away_and_the_print_agrees():
    rule = policy(var_x_name_ord=["x", "rare"], pt_min_leaf_size=1).solve(planted())
    new = pd.DataFrame(
        {"x": [0.5, 0.6, 0.0, np.nan], "rare": [False, False, True, False]}, index=list("abcd")
    )
    assert rule.allocate(new).to_dict() == {"a": "s0", "b": "s1", "c": "s2", "d": "s0"}
    assert "if x <= 0.55 (or missing):" in str(rule) and "Optimal" in str(rule)


def test_many_levels_are_grouped_and_the_rule_says_it_is_not_proven():
    frame = planted().assign(s1=lambda f: np.where(f.job % 3 == 0, 5, -5) + f.s0)
    rule = policy(var_x_name_unord="job", pt_depth=1).solve(frame.assign(s2=-9))
    assert rule.allocate(frame).eq("s1").equals(frame.job % 3 == 0)
    assert "over 10 levels ('job')" in str(rule)
    with pytest.warns(UnseenLevelWarning):
        assert rule.allocate(pd.DataFrame({"job": [99]}))[0] == "s0"


def test_depths_zero_and_four():
    frame = planted(600)
    assert str(policy(pt_depth=0).solve(frame.assign(s2=9))).startswith("everyone: s2")
    third, fourth = (
        policy(var_x_name_ord=["x", "job"], pt_depth=depth).solve(frame) for depth in (3, 4)
    )
    assert value(fourth, frame) > value(third, frame)
    assert "Not proven optimal" in str(fourth)


def test_dates_and_ordered_categories_print_and_round_trip():
    day, grade = np.arange(400) % 20, np.arange(400) // 100
    frame = scored(
        400,
        start=pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
        grade=pd.Categorical.from_codes(grade, ["low", "mid", "high", "top"], ordered=True),
    )
    frame = frame.assign(s0=0, s1=np.where((day > 9) & (grade > 1), 1, -1), s2=-1)
    rule = policy(var_x_name_ord=["start", "grade"]).solve(frame)
    assert "start > 2024-01-10" in str(rule) and "grade is high or top" in str(rule)
    again = Rule.from_json(rule.to_json())
    assert str(again) == str(rule) and again.allocate(frame).eq("s1").equals(frame.s1 > 0)


@pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])
def test_harm_is_minimised(method):
    frame = planted()
    keywords = {"gen_method": method, "var_x_name_ord": "x", "other_costs_of_treat": [0, 0.5, 1]}
    flipped = policy(maximize=False, **keywords).solve(
        frame.assign(**{arm: -frame[arm] for arm in ARMS})
    )
    assert flipped.allocate(frame.assign(**{arm: -frame[arm] for arm in ARMS})).equals(
        policy(**keywords).solve(frame).allocate(frame)
    )


@pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])
def test_limits_hold_and_are_used_even_when_all_gain_alike(method):
    frame = planted().assign(s0=0.0, s1=1.0, s2=-1.0)
    rule = policy(gen_method=method, var_x_name_ord="x", other_max_shares={"s1": 0.3}).solve(frame)
    assert 0.26 < rule.shares["s1"] <= 0.3
    assert rule.allocate(frame).eq("s1").mean() == pytest.approx(rule.shares["s1"])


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
@pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])
def test_impossible_requests_are_refused(keywords, message, method):
    with pytest.raises(ValueError, match=message):
        policy(gen_method=method, var_x_name_ord="x", **keywords).solve(planted())


def test_a_long_search_is_announced_beforehand(monkeypatch):
    monkeypatch.setattr(
        trees.Search, "tree", None
    )  # the warning, an error in tests, must come first
    wide = scored(2000).join(
        pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 4))).add_prefix("x")
    )
    with pytest.raises(SearchWarning, match="minutes. Lower pt_depth or pt_no_of_evalupoints"):
        policy(var_x_name_ord=["x0", "x1", "x2", "x3"], pt_depth=8, pt_no_of_evalupoints=300).solve(
            wide
        )


@pytest.fixture(scope="module")
def learnt():
    frame = simple(3000).assign(y=lambda f: f.y - f.d, tau=lambda f: f.x2)
    return frame, trained(frame).predict(frame)


@pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])
def test_the_value_of_learning_is_the_true_gain(learnt, method):
    frame, results = learnt
    found = OptimalPolicy(gen_method=method, var_x_name_ord="x2", pt_depth=1).evaluate(results)
    assert found.labels.against.tolist() == [
        "nobody treated (0)",
        "observed allocation",
        "everyone in 1",
        "random, same shares",
    ]
    assert_near(found, 0.39, 0.05)


def test_a_callers_rule_is_valued_but_not_one_chosen_on_the_same_rows(learnt):
    frame, results = learnt
    learner = OptimalPolicy(var_x_name_ord="x2", other_costs_of_treat={1: 0.5})
    by_function, by_series = (
        learner.evaluate(results, rule)
        for rule in (lambda f: 1 * (f.x2 > 1), 1 * (frame.x2 > 1)[::-1])
    )
    assert by_function.estimate[0] == pytest.approx(
        ((frame.x2 > 1) * (frame.tau - 0.5)).mean(), abs=3 * by_function.se[0]
    )
    np.testing.assert_array_equal(by_function.estimate, by_series.estimate)
    with pytest.raises(ValueError, match="chosen on these very rows"):
        learner.evaluate(results, learner.solve(results))
    with pytest.raises(ValueError, match="outcome of the same rows"):
        OptimalPolicy(var_x_name_ord="y").solve(results)


def test_noise_has_no_value_out_of_sample():
    frame = scored(3000).join(
        pd.DataFrame(np.random.default_rng(1).normal(size=(3000, 5))).add_prefix("x")
    )
    learner = policy(var_x_name_ord=[f"x{j}" for j in range(5)], pt_depth=3)
    assert value(learner.solve(frame), frame) / 3000 > 0.09
    assert_near(learner.evaluate(frame), 0, 0.03)
    with pytest.raises(ValueError, match="same numbers would choose"):
        policy(gen_method="best_policy_score").evaluate(frame)


def test_the_qini_curve_follows_the_true_gains(learnt):
    frame, results = learnt
    curve = OptimalPolicy(gen_method="best_policy_score").qini(results)
    gains = np.sort(frame.tau.clip(lower=0))[::-1].cumsum() / 3000
    assert_near(
        curve, np.interp(curve.labels.group, np.arange(3001) / 3000, np.append(0, gains)), 0.05
    )


def test_a_rule_by_predictions_can_demand_significance_and_round_trips(example_model):
    results, new = example_model.predict(), example_data(200, seed=1)
    eager, careful = (
        OptimalPolicy(gen_method="best_policy_score", bps_alpha=alpha).solve(results)
        for alpha in (None, 0.01)
    )
    assert eager.allocate(new).equals(
        example_model.predict(new).potential_outcomes().idxmax(axis=1)
    )
    assert careful.shares["none"] > eager.shares["none"] + 0.1
    assert (
        Rule.from_json(careful.to_json(), example_model).allocate(new).equals(careful.allocate(new))
    )
    with pytest.raises(ValueError, match=r"from_json\(text, model\)"):
        Rule.from_json(careful.to_json()).allocate(new)


@pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])
def test_the_budget_covers_rows_that_training_set_aside(method):
    frame = simple(1200)
    results = trained(frame, lc_cs_cv=False).predict()
    learner = OptimalPolicy(
        gen_method=method, var_x_name_ord="x2", other_costs_of_treat=[0, 0.1], other_budget=20
    )
    rule = learner.solve(results)
    assert 180 < rule.allocate(frame).sum() == round(10 * rule.spending) <= 200
    assert learner.evaluate(results, folds=3).estimate[0] > 0.2


def test_dropping_rows_does_not_make_an_evaluation_out_of_sample(frame, model):
    learner = OptimalPolicy(var_x_name_ord="x2")
    rule = Rule.from_json(learner.solve(model.predict()).to_json())
    with pytest.raises(ValueError, match="these very rows"):
        learner.evaluate(model.predict(frame.iloc[200:]), rule)
    assert learner.evaluate(trained(simple(seed=1)).predict(), rule).estimate[0] > 0.5


def test_many_levels_are_no_id_in_a_small_fold():
    frame = scored(1000, job=np.arange(1000) % 300)
    assert_near(policy(var_x_name_unord="job", pt_depth=1).evaluate(frame), 0, 0.06)


def test_rows_without_weight_are_not_shown_to_a_rule():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    frame = frame[::2].reindex(frame.index).assign(w=1 - frame.index % 2)
    policy = OptimalPolicy(
        gen_method="best_policy_score", var_polscore_name=["a", "b"], var_w_name="w"
    )
    rule = pd.Series("b", frame.index[frame.w > 0])
    gain = policy.evaluate(frame, rule).estimate[0]
    assert gain == pytest.approx((frame.b - frame.a).mean())
