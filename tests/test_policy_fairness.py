"""Fair rules keep their gaps, say what that costs, and are no larger than the data support."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.policy_truths import (
    best_blind_gain,
    best_fair_gain,
    proxied_groups,
    scores_with_effect,
    unequal_groups,
)
from mcf import OptimalPolicy, Rule, UnseenLevelWarning
from mcf.policy import prices, sizing

FAIR_KINDS = {
    "blind": {},
    "by_group": {"fair_type": "by_group"},
    "best_score": {"gen_method": "best_policy_score"},
}


def policy(**keywords):
    defaults = {
        "var_polscore_name": ["none", "course"],
        "var_x_name_ord": ["x0", "x1"],
        "var_protected_name": "sex",
        "pt_no_of_evalupoints": 20,
        "gen_mp_parallel": 1,
    }
    return OptimalPolicy(**(defaults | keywords))


def gap_in(rule, frame, by="sex"):
    shares = pd.crosstab([frame[name] for name in np.atleast_1d(by)], rule.allocate(frame))
    shares = shares.div(shares.sum(axis=1), axis=0)
    return (shares.max() - shares.min()).max()


def gain_in(rule, frame):
    return (rule.allocate(frame).eq("course") * frame.effect).mean()


@pytest.fixture(scope="module")
def old():
    return unequal_groups(6000, seed=0, noise=0.5)


@pytest.fixture(scope="module")
def new():
    return unequal_groups(40_000, seed=1, noise=0.5)


@pytest.mark.parametrize("kind", FAIR_KINDS)
def test_the_gap_holds_on_old_rows_and_to_sampling_error_on_new_ones(kind, old, new):
    assert gap_in(policy(**FAIR_KINDS[kind]).solve(old), old) > 0.25
    rule = policy(fair_max_gap=0.02, **FAIR_KINDS[kind]).solve(old)
    assert gap_in(rule, old) <= 0.02 + 1e-9
    assert np.ptp(rule.group_shares.course) == pytest.approx(gap_in(rule, old))
    assert gap_in(rule, new) < 0.02 + 3 * np.sqrt(1 / len(old) + 1 / len(new))

    restored = Rule.from_json(rule.to_json())
    assert restored == rule
    assert str(restored) == str(rule)


def test_own_cuts_reach_the_best_fair_rule(old, new):
    rule = policy(fair_max_gap=0.02, fair_type="by_group", pt_depth=1).solve(old)
    assert gain_in(rule, new) > 0.95 * best_fair_gain(0.02)
    # The groups' means, and so their best cuts, are 1 apart.
    assert rule.tree.cell_cuts == pytest.approx([-0.5, 0.5], abs=0.25)
    assert f"{rule.tree.cell_cuts[1]} for sex m]" in str(rule)
    with pytest.warns(UnseenLevelWarning, match="sex F"):
        rule.allocate(new.head().assign(sex="F"))


def test_own_cuts_use_a_wide_gap(old, new):
    rule = policy(fair_max_gap=0.2, fair_type="by_group", pt_depth=1).solve(old)
    assert 0.17 < gap_in(rule, old) <= 0.2
    assert gain_in(rule, new) > 0.98 * best_fair_gain(0.2)


def test_a_blind_rule_reaches_the_best_blind_one():
    rule = policy(fair_max_gap=0.02).solve(proxied_groups(4000, seed=0))
    assert gain_in(rule, proxied_groups(40_000, seed=1)) > 0.9 * best_blind_gain(0.02)


def test_a_blind_rule_never_reads_the_protected_column(old, new):
    rule = policy(fair_max_gap=0.1).solve(old)
    assert rule.allocate(new[["x0", "x1"]]).equals(rule.allocate(new))
    assert 0 < rule.shares["course"] < 1


@pytest.mark.parametrize("kind", FAIR_KINDS)
def test_gaps_hold_among_three_groups_and_arms_under_a_cap(kind):
    frame = unequal_groups(1200, seed=2)
    frame = frame.assign(sex=frame.sex.mask(frame.x1 > 1), job=frame.x1 + frame.x0 / 2)
    rule = policy(
        var_polscore_name=["none", "course", "job"],
        fair_max_gap=0.1,
        other_max_shares={"course": 0.3},
        pt_no_of_evalupoints=8,
        **FAIR_KINDS[kind],
    ).solve(frame)
    shares = pd.crosstab(frame.sex.fillna("missing"), rule.allocate(frame), normalize="index")
    assert 0 < (shares.max() - shares.min()).max() <= 0.1 + 1e-9
    assert rule.shares["course"] <= 0.3
    assert rule.gap < 0.01


@pytest.mark.parametrize("kind", FAIR_KINDS)
def test_a_legitimate_feature_may_justify_a_gap(kind):
    frame = unequal_groups(2000, seed=3)
    frame["degree"] = frame.x0 > 0
    frame["course"] = np.where(frame.degree, 1, -1) + (frame.sex == "m") * frame.x1
    rule = policy(
        var_x_name_unord="degree", var_material_name="degree", fair_max_gap=0.02, **FAIR_KINDS[kind]
    ).solve(frame)
    assert gap_in(rule, frame) > 0.25
    assert max(gap_in(rule, alike) for _, alike in frame.groupby("degree")) <= 0.02 + 1e-9


def test_best_scores_close_a_gap_to_within_a_row(old):
    exact = old.assign(course=old.effect)
    rule = policy(gen_method="best_policy_score", fair_max_gap=0).solve(exact)
    assert gap_in(rule, exact) <= 1 / exact.sex.value_counts().min() + 1e-9
    assert gain_in(rule, exact) == pytest.approx(best_fair_gain(0), rel=0.05)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"var_x_name_unord": "sex"}, "blind tree may not ask about 'sex'"),
        ({"var_protected_name": (), "fair_max_gap": 0.1}, "Name the groups"),
        ({"fair_max_gap": 2}, "percentage points are 0.02"),
        ({"var_material_name": "x1"}, "Cut it into bands"),
        ({"var_material_name": "is_male"}, "nothing to compare"),
        ({"estrisk_value": 1}, "needs the scores' standard errors"),
        ({"pt_depth": "deep"}, "auto"),
    ],
)
def test_requests_without_a_meaning_are_refused(keywords, message, old):
    with pytest.raises(ValueError, match=message):
        policy(**keywords).solve(old.assign(is_male=old.sex == "m"))


def test_damaged_cuts_of_groups_are_refused(old):
    rule = policy(fair_max_gap=0.02, fair_type="by_group", pt_depth=1).solve(old)
    state = json.loads(rule.to_json())
    state["tree"]["cell_cuts"].pop()
    with pytest.raises(ValueError, match="cell_cuts must be a list of 2"):
        Rule.from_json(json.dumps(state))


# What a rule is worth


def test_values_and_shares_by_group_are_the_plain_means(old):
    def above_zero(frame):
        return np.where(frame.x0 > 0, "course", "none")

    value = policy().evaluate(old, above_zero, by="sex")
    table = value.to_frame().query("against == 'nobody treated (none)'")
    gains = (old.course * (old.x0 > 0)).groupby(old.sex)
    shares = (old.x0 > 0).groupby(old.sex).mean()
    assert table.group.tolist() == ["f", "m"]
    np.testing.assert_allclose(table.estimate, gains.mean())
    np.testing.assert_allclose(table.se, gains.sem(), rtol=0.02)
    np.testing.assert_allclose(table.share_course, shares)
    assert value.shares.differences(by="group").estimate[1] == pytest.approx(shares.m - shares.f)


def test_a_group_of_one_row_has_no_estimate(old):
    alone = pd.Series(old.index == 7, index=old.index, name="alone")
    table = policy(pt_depth=1).evaluate(old, by=alone).to_frame()
    assert table.estimate.isna().equals(table.group.astype(bool))


@pytest.mark.parametrize("maximize", [True, False])
def test_a_harmful_rule_is_called_harmful(maximize, old):
    learner = policy(maximize=maximize)
    below_zero = learner.evaluate(old, lambda f: np.where(f.x0 < 0, "course", "none"))
    above_zero = learner.evaluate(old, lambda f: np.where(f.x0 > 0, "course", "none"))
    harmful, helpful = (below_zero, above_zero) if maximize else (above_zero, below_zero)
    assert "The rule is harmful" in str(harmful)
    assert "Gain" not in str(harmful)
    assert "harm" not in str(helpful).lower()


def test_the_frontier_over_gaps_follows_the_true_cost_of_fairness(old):
    learner = policy(fair_type="by_group", pt_depth=1)
    frontier = learner.frontier(old, at=[1, 0.03])
    truth = np.array([best_fair_gain(0.03), best_fair_gain(1)])
    assert (np.abs(frontier.estimate - truth) < 3 * frontier.se).all()
    cost = frontier.differences()
    assert cost.se[0] < frontier.se.min() / 2  # as both limits are valued on the same rows
    assert cost.estimate[0] > 3 * cost.se[0]
    assert frontier.estimate[1] == pytest.approx(learner.evaluate(old).estimate[0])
    assert "A limit of 0.03 in place of 1 costs 0.0" in str(frontier)
    assert frontier.plot().get_xlabel().startswith("Largest gap")


def test_the_frontier_over_budgets_is_that_of_the_same_limits(old):
    learner = policy(pt_depth=1)
    by_share = learner.frontier(old, over="budget", at=[0.2]).to_frame()
    learner.set_params(other_costs_of_treat=[0, 5], other_deduct_costs=False)
    by_budget = learner.frontier(old, over="budget", at=[6000]).to_frame()
    limited = learner.set_params(other_budget=6000).evaluate(old)
    assert by_share.estimate[0] == by_budget.estimate[0] == pytest.approx(limited.estimate[0])
    assert 0.8 < by_budget.cost_per_row[0] < 1.1


# How large a tree is


def auto_rule(shape, seed, **keywords):
    learner = policy(var_protected_name=(), pt_depth="auto", pt_no_of_evalupoints=9, **keywords)
    return learner.solve(scores_with_effect(shape, 2000, seed, noise=1))


def test_noise_gets_a_single_leaf():
    rules = [auto_rule("none", seed) for seed in range(8)]
    assert sum(len(rule.tree.nodes()) == 1 for rule in rules) >= 6


@pytest.mark.parametrize(("shape", "features"), [("step", {"x0"}), ("crossed", {"x0", "x1"})])
def test_a_planted_tree_is_found_and_no_larger_one(shape, features):
    rule = auto_rule(shape, seed=0)
    assert rule.columns == features
    assert len(rule.tree.nodes()) == 2 ** (len(features) + 1) - 1


def test_scarce_places_need_a_split_or_a_lottery_but_only_if_they_do_good(monkeypatch):
    monkeypatch.setattr(sizing, "TUNING", sizing.SizeTuning(repeats=1, most_seconds=0))
    frame = scores_with_effect("constant", 2000, seed=0, noise=0.5)
    learner = policy(pt_depth="auto", var_protected_name=(), other_max_shares=[1, 0.3])
    learner.set_params(pt_no_of_evalupoints=4, pt_min_leaf_size=200)
    assert learner.solve(frame).shares["course"] > 0.15
    assert learner.solve(frame.assign(course=frame.course - 0.1)).shares["course"] == 0
    by_lottery = learner.set_params(pt_lottery=True).solve(frame)
    assert str(by_lottery).startswith("everyone: course by lottery")


def test_a_size_that_cannot_keep_to_the_limits_is_passed_over():
    rule = auto_rule("step", seed=0, other_max_shares=[0.6, 0.6])
    assert rule.shares.max() <= 0.6
    assert rule.columns == {"x0"}


def test_best_scores_keep_the_gap_to_an_oversampled_group(old):
    frame = old.assign(w=np.where(old.sex == old.sex.iloc[0], 1, 500))
    rule = policy(gen_method="best_policy_score", var_w_name="w", fair_max_gap=0.02).solve(frame)
    assert gap_in(rule, frame) <= 0.02 + 1e-9


def test_one_heavy_row_does_not_widen_the_gap_by_best_score(old):
    is_heavy = np.arange(len(old)) == 0
    frame = old.assign(w=np.where(is_heavy, 500, 1), course=old.course.mask(is_heavy, -50))
    rule = policy(gen_method="best_policy_score", var_w_name="w", fair_max_gap=0.02).solve(frame)
    assert np.ptp(rule.group_shares.course) <= 0.02 + 1e-9


@pytest.mark.parametrize("arms", [["none", "course"], ["none", "course", "job"]])
def test_best_scores_keep_the_gap_under_very_skewed_weights(arms):
    frame = unequal_groups(600, seed=0, noise=0.5)
    frame = frame.assign(job=frame.x1, w=np.random.default_rng(3).lognormal(0, 2.5, 600))
    learner = policy(gen_method="best_policy_score", var_polscore_name=arms, var_w_name="w")
    rule = learner.set_params(fair_max_gap=0.02).solve(frame)
    shares = pd.crosstab(frame.sex, rule.allocate(frame), frame.w, aggfunc="sum", normalize="index")
    assert (shares.max() - shares.min()).max() <= 0.02 + 1e-9
    assert rule.gap < 0.2


def test_a_row_too_heavy_for_the_limits_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(prices, "MOST_NUDGES", 5)
    frame = unequal_groups(60, seed=0).assign(sex=["f", "m"] * 30, w=[261] + [1] * 59)
    learner = policy(gen_method="best_policy_score", var_w_name="w", fair_max_gap=0.02)
    with pytest.raises(ValueError, match=r"One row has 90\.0% of its group's weight"):
        learner.set_params(other_max_shares=[0.6, 0.6]).solve(frame)
