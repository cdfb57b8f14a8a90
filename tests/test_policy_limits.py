"""Trees under limits are as good as brute force, or say truly how far from it they may be."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.policy_truths import KINDS, best_by_brute_force, gain_of, random_problem
from mcf import OptimalPolicy, Rule
from mcf.policy.trees import DEFAULTS, TreeLearner
from tests.test_policy import ARMS, policy, scored


def solved(frame, keywords):
    rule = OptimalPolicy(**keywords).solve(frame)
    return rule, gain_of(rule, frame, keywords)


@pytest.mark.parametrize("kind", KINDS)
def test_depth_two_equals_brute_force(kind):
    for seed in range(12):
        frame, keywords = random_problem(kind, depth=1 + (seed > 2), seed=seed)
        rule, gain = solved(frame, keywords)
        assert gain == pytest.approx(best_by_brute_force(frame, keywords), abs=1e-8), seed
        assert rule.gap == 0


@pytest.mark.parametrize("kind", KINDS)
def test_the_gap_is_never_too_small_however_early_the_search_stops(kind, monkeypatch):
    learn = TreeLearner.learn
    gaps = []
    for seed in range(3):
        frame, keywords = random_problem(kind, depth=3, seed=seed)
        best = best_by_brute_force(frame, keywords)
        for effort in (0, 3e6, DEFAULTS.effort):
            monkeypatch.setattr(TreeLearner, "learn", lambda s, size, e=effort: learn(s, size, e))
            rule, gain = solved(frame, keywords)
            assert best * (1 - rule.gap) - 1e-8 <= gain <= best + 1e-8
            gaps.append(rule.gap)
        assert rule.gap == 0
    assert max(gaps) > 0


def test_a_deep_tree_is_no_worse_and_its_gap_covers_any_tree():
    frame, keywords = random_problem("share", depth=3, seed=1)
    _, three_levels = solved(frame, keywords)
    rule, four_levels = solved(frame, keywords | {"pt_depth": 4})
    best = best_by_brute_force(frame, keywords | {"pt_depth": 4})
    assert three_levels - 1e-8 <= four_levels <= best + 1e-8
    assert four_levels >= best * (1 - rule.gap) - 1e-8


def test_a_rule_that_is_called_optimal_says_where_its_value_is():
    frame, keywords = random_problem("share", depth=2, seed=0)
    rule, _ = solved(frame, keywords)
    assert "Optimal on these rows" in str(rule)
    assert "policy.evaluate(results)" in str(rule)
    assert "policy.evaluate" not in str(replace(rule, remarks=[]))


def two_groups(rows, seed):
    """Return scores by which s1 gains 3 in a fifth of the rows, and 1 in two further fifths."""
    kind = np.random.default_rng(seed).permutation(rows) % 5
    frame = scored(rows, seed, kind=kind)
    return frame.assign(s0=0.0, s1=np.array([3, 1, 1, -1, -1])[kind], s2=-1.0, kind=(kind + 1) // 2)


def test_a_lottery_uses_up_the_places_that_whole_leaves_leave():
    frame = two_groups(1000, seed=0)
    keywords = {"var_x_name_ord": "kind", "other_max_shares": {"s1": 0.3}}
    assert policy(**keywords).solve(frame).shares["s1"] == pytest.approx(0.2)

    rule = policy(pt_lottery=True, **keywords).solve(frame)
    treated = rule.allocate(frame).eq("s1")
    assert treated.groupby(frame.kind).mean().tolist() == [1, 0.25, 0]
    assert rule.gap == 0
    assert "s1 by lottery with chance" in str(rule)

    # A row draws the same lot whichever rows come with it, and new rows win at the same rate.
    restored = Rule.from_json(rule.to_json())
    assert restored.allocate(frame[::-3]).equals(rule.allocate(frame)[::-3])
    new = two_groups(20_000, seed=1)
    assert restored.allocate(new).eq("s1").mean() == pytest.approx(0.3, abs=0.025)


def test_a_lottery_spends_a_budget_to_within_one_row():
    rng = np.random.default_rng(0)
    frame = two_groups(1000, seed=0).assign(cost=rng.uniform(1, 2, 1000))
    rule = policy(
        var_x_name_ord="kind",
        other_costs_of_treat={"s1": "cost"},
        other_deduct_costs=False,
        other_budget=500,
        pt_lottery=True,
    ).solve(frame)
    assert 498 < frame.cost[rule.allocate(frame) == "s1"].sum() <= 500


@pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])
@pytest.mark.parametrize("sign", [1, -1])
def test_estimation_risk_prefers_what_is_known_to_work(method, sign):
    frame = scored(200, x=np.arange(200) % 2, e0=0.0, e1=0.1)
    frame = frame.assign(s0=0.0, s1=sign * 1.0, s2=sign * 1.5, e2=np.where(frame.x, 0.7, 0.5))
    learner = policy(
        gen_method=method,
        maximize=sign > 0,
        var_x_name_ord="x",
        var_polscore_se_name=["e0", "e1", "e2"],
    )
    assert learner.solve(frame).shares["s2"] == 1
    rule = Rule.from_json(learner.set_params(estrisk_value=1).solve(frame).to_json())
    assert rule.allocate(frame).tolist() == [ARMS[2], ARMS[1]] * 100


def test_estimation_risk_counts_the_standard_errors_of_a_models_effects(model):
    results = model.predict()
    effects = results.iate()
    risk = float((effects.estimate / effects.se).median())
    rule = OptimalPolicy(gen_method="best_policy_score", estrisk_value=risk).solve(results)
    assert rule.shares[1] == pytest.approx(0.5, abs=0.002)
    assert OptimalPolicy(pt_depth=0).solve(results).shares[1] == 1
    assert OptimalPolicy(pt_depth=0, estrisk_value=3 * risk).solve(results).shares[1] == 0


@pytest.mark.parametrize("keywords", [{"pt_lottery": True}, {"gen_method": "best_policy_score"}])
def test_a_lottery_keeps_its_limit_when_index_labels_repeat(keywords):
    rng = np.random.default_rng(0)
    frame = two_groups(1000, seed=0).set_axis(np.arange(1000) % 7)
    # Solving sorts the rows by cluster, and drops those without weight.
    frame = frame.assign(school=rng.integers(50, size=1000), w=1.0 * (np.arange(1000) >= 100))
    roles = {"var_x_name_ord": "kind", "var_cluster_name": "school", "var_w_name": "w"}
    rule = policy(other_max_shares={"s1": 0.3}, **roles, **keywords).solve(frame)
    assert frame.w[rule.allocate(frame) == "s1"].sum() == 270
