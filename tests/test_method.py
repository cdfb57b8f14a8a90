"""Each part of the estimator does what the manual says, and these tests fail without it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from mcf.data import Partition
from mcf.forest import DEPTHS
from mcf.learners import Moments, Prior
from mcf.learners.blend import Loss
from mcf.learners.causal_forest import learner as causal_forest
from mcf.learners.causal_forest.loads import loads, solve
from mcf.learners.causal_forest.predictor import Forests
from mcf.learners.moments import proper
from mcf.learners.stack import ESTIMATE, RIVAL
from tests.helpers import assert_near, simple, trained


def lessons_of_the_trees(monkeypatch, frame, **keywords):
    """The first lesson that the causal forest gets, and the frame in the order of its rows."""
    seen = []
    learn = causal_forest.CausalForest.learn

    def spy(self, lessons, context):
        seen.extend(lessons)
        return learn(self, lessons, context)

    monkeypatch.setattr(causal_forest.CausalForest, "learn", spy)
    model = trained(frame, **keywords)
    return seen[0], frame.iloc[model.study.position]


# Centering


def test_a_constant_effect_leaves_the_individual_effects_as_they_were(frame, model):
    raised = trained(frame.assign(y=frame.y + 100 * frame.d))
    change = raised.centering.y_predicted - model.centering.y_predicted
    np.testing.assert_allclose(change, 100 * model.centering.propensity_1, atol=1e-6)


def test_no_propensity_is_so_small_that_scores_explode():
    bounded = proper(np.array([[0.0, 3.0], [1.0, 1.0]]), shares=np.array([0.5, 0.5]))
    np.testing.assert_allclose(bounded, [[0.0005, 0.9995], [0.5, 0.5]], atol=1e-6)


# What the learners of effects get


def test_noisy_rows_count_less(monkeypatch):
    frame = simple(3000)
    noisy = frame.x1 > 0
    frame["y"] += 4 * noisy * np.random.default_rng(1).normal(size=3000)
    lesson, rows = lessons_of_the_trees(monkeypatch, frame)
    weight = lesson.moments.weight
    assert weight[rows.x1 < 0].mean() > 3 * weight[rows.x1 > 0].mean()


def test_rows_are_matched_on_their_expected_outcomes(monkeypatch):
    frame = simple(2000)
    matched = []
    split_statistics = causal_forest.split_statistics

    def spy(outcome, arm, weight, neighbours):
        matched.append((outcome, neighbours[np.arange(len(arm)), 1 - arm]))
        return split_statistics(outcome, arm, weight, neighbours)

    monkeypatch.setattr(causal_forest, "split_statistics", spy)
    trained(frame, lc_yes=False, cf_guide=False)
    outcome, neighbour = matched[0]
    assert np.corrcoef(outcome, outcome[neighbour])[0, 1] > 0.6


def test_effects_may_follow_the_outcomes_level(monkeypatch):
    lesson, rows = lessons_of_the_trees(monkeypatch, simple(1000))
    (level,) = lesson.indices
    assert np.corrcoef(level, 2 * rows.x1 + rows.x2 / 2)[0, 1] > 0.95


def test_effects_average_over_an_adjuster_as_the_rows_do_and_not_where_overlap_is_best():
    frame = simple(8000)
    rng = np.random.default_rng(1)
    lopsided = (frame.x1 > 0) & (frame.x2 > 0)
    frame["d"] = 1 * (rng.random(8000) < np.where(lopsided, 0.08, 0.5))
    frame["y"] = 4 * frame.d * (frame.x1 > 0) + 0.5 * rng.normal(size=8000)
    effects = trained(frame, var_x_name_ord="x2", var_x_name_adjust="x1").predict().iate().estimate
    assert abs(effects[frame.x2 > 0].mean() - effects[frame.x2 < 0].mean()) < 0.5


def test_varying_compliance_does_not_make_a_constant_effect_vary():
    frame = simple(4000).rename(columns={"d": "offer"})
    rng = np.random.default_rng(1)
    frame["d"] = frame.offer * (rng.random(4000) < expit(0.5 + 2 * frame.x2))
    frame["y"] = 10 * frame.d + rng.normal(size=4000)
    effects = trained(frame, var_iv_name="offer").predict(simple(500, seed=2)).iate()
    assert np.sqrt(np.mean((effects.estimate - 10) ** 2)) < 0.45


def test_no_fold_of_the_guide_has_a_mean_of_its_own(monkeypatch):
    lesson, _ = lessons_of_the_trees(monkeypatch, simple(1000))
    guide = lesson.first
    assert abs(np.average(guide.out_of_sample[:, 0, 0], weights=lesson.moments.weight)) < 0.03


def test_guided_trees_learn_what_the_guide_leaves(monkeypatch):
    frame = simple(2000)
    lesson, rows = lessons_of_the_trees(monkeypatch, frame)
    sample = trained(frame).study.scores.sample
    plain, guided = causal_forest.Soil.of(lesson, sample).kinds
    signal = lesson.moments.w[:, 0] * rows.x2
    assert np.corrcoef(plain.outcome, signal)[0, 1] > 0.3
    assert abs(np.corrcoef(guided.outcome, signal)[0, 1]) < 0.05
    assert guided.features == plain.features + 1


def test_trees_with_little_weight_are_not_kept_and_are_not_missed(monkeypatch):
    frame = simple(1000)
    new = simple(500, seed=1)

    def trees_and_effects():
        model = trained(frame, cf_boot=1000)
        halves = model.study.fit.models[0].stack.members[1].halves
        return sum(len(kind.grove) for half in halves for kind in half), model.predict(new).iate()

    kept, trimmed = trees_and_effects()
    monkeypatch.setattr(Forests, "trimmed", lambda self, weights: self)
    grown, whole = trees_and_effects()
    assert 100 <= kept < 500 < grown == 1000
    assert np.mean(((trimmed.estimate - whole.estimate) / whole.se) ** 2) < 0.01
    np.testing.assert_allclose(trimmed.se, whole.se, rtol=0.1)


def test_a_rows_own_noise_does_not_reach_it_through_the_guides_of_its_neighbours(monkeypatch):
    learnt = []
    learn = causal_forest.CausalForest.learn

    def spy(self, lessons, context):
        learnt.extend(zip(lessons, learn(self, lessons, context), strict=True))
        return [learnt[-1][1]]

    monkeypatch.setattr(causal_forest.CausalForest, "learn", spy)
    z_scores = []
    for seed in range(6):
        frame = simple(1500, seed)
        trained(frame.assign(y=frame.y + 2 * frame.d * np.sin(2 * frame.x1)), cf_boot=100)
        lesson, trees = learnt[-1]
        residual = lesson.moments.residual(lesson.first.out_of_sample[:, 0])
        scores = residual * lesson.moments.fitted(trees.out_of_sample[:, DEPTHS])
        z_scores.append(scores.sum() / np.linalg.norm(scores))
    assert np.mean(z_scores) > -1


def test_a_node_in_which_an_arm_is_all_but_absent_stays_calm():
    moments = Moments(y=np.ones(5), w=np.full((5, 1), 1e-3), weight=np.ones(5))
    means = loads(moments, moments.y[:, None]).mean(axis=0)
    assert solve(means, np.array([[0.25]]), columns=1) < 1


# The blend


def test_the_blend_rescales_a_shrunken_part_and_drops_a_useless_one():
    rng = np.random.default_rng(0)
    effect, idle, w, noise = rng.normal(size=(4, 5000))
    moments = Moments(y=w * (3 + effect) + noise, w=w[:, None], weight=np.ones(5000))
    loss = Loss.of(np.stack([effect / 2, idle, -effect], axis=1)[..., None], moments)
    free = Prior(mean=0, precision=1)
    np.testing.assert_allclose(loss.best_weights([free, free, free]), [2, 0, 0], atol=0.1)
    np.testing.assert_allclose(loss.best_weights([free, free, Prior(1)]), [4, 0, 1], atol=0.1)
    assert loss.best_weights([Prior(mean=0.5, precision=1e6), free, free])[0] < 0.51


def test_effects_that_do_not_vary_are_pooled():
    frame = simple(2000).assign(y=lambda f: f.y - f.d * f.x2)
    model = trained(frame, cf_guide=False)
    effects = model.study.out_of_bag(0)
    assert effects.estimate[:, 1].std() < 0.5 * effects.unpooled[:, 1].std()


# The variance of an individual effect


def test_the_variance_is_the_sum_of_its_parts():
    frame = simple(3000)
    model = trained(frame.assign(y=frame.y + 3 * frame.d * np.sin(4 * frame.x1 * frame.x2)))
    new = simple(200, seed=1)
    study = model.study
    effect_model = study.fit.models[0]
    stack = effect_model.stack
    left = stack.error_left
    reading = stack.read(study.fit._effect_rows(study.read_rows(new), 0))
    guide, trees, *corrections = reading.queries

    posterior = np.mean([m.covariance(guide.rows) for m in guide.predictor.models], axis=0)
    of_trees = trees.predictor.covariance(trees, stack.weights[1][ESTIMATE])
    noise = (posterior + of_trees)[:, 0, 0]
    by_fold = guide.prediction.copy()
    for query, weights in zip(corrections, stack.weights[2:], strict=True):
        by_fold += weights[ESTIMATE] * query.prediction
    gap = reading.prediction[:, ESTIMATE, 0] - reading.prediction[:, RIVAL, 0]
    parts = [
        np.interp(noise, *left.noise_line) * noise,
        left.disagreement_factor * by_fold[:, :, 0, 0].var(axis=0),
        left.everywhere.item(),
        left.per_gap * gap**2,
    ]
    assert corrections and all(np.mean(part) > 0 for part in parts)

    of_mean = effect_model.anchor.covariance[1, 1]
    variation = effect_model.scale**2 * sum(parts) * left.widening(guide.rows)
    np.testing.assert_allclose(model.predict(new).iate().se ** 2, of_mean + variation, rtol=1e-6)
    # The anchor's is the ATE's variance, less what comes from the effects' own spread.
    assert 0.3 < of_mean / model.predict().ate().se[0] ** 2 < 1


def test_a_training_row_rests_on_one_fold_and_gets_more_variance(frame, model):
    study = model.study
    effect_model = study.fit.models[0]
    rows = study.fit._effect_rows(study.scores.sample.rows, 0)
    reading = effect_model.stack.read(rows)
    own = model.predict().iate().se.iloc[study.position] ** 2
    gap = study.fit.training.gap[:, 0]
    as_new = effect_model.covariance(reading, gap, np.ones(len(gap)), single_fold=False)
    between_folds = reading.disagreement()[:, 0, 0] * effect_model.stack.error_left.widening(rows)
    assert between_folds.min() > 0
    np.testing.assert_allclose(own - as_new[:, 1, 1], effect_model.scale**2 * between_folds, 1e-6)


def test_the_trees_variance_is_that_of_their_estimates_over_fresh_noise():
    frame = simple(1500)
    new = simple(100, seed=1)
    estimates = []
    variances = []
    for seed in range(8):
        noise = np.random.default_rng(seed).normal(size=1500)
        study = trained(frame.assign(y=noise), cf_guide=False, cf_boot=200).study
        model = study.fit.models[0]
        (trees,) = model.stack.read(study.fit._effect_rows(study.read_rows(new), 0)).queries
        middle = np.array([0.0, 1, 0])
        estimates.append(model.scale * trees.prediction[0, :, 1, 0])
        # Without a guide the middle depth's variance is added once more.
        variances.append(model.scale**2 * trees.predictor.covariance(trees, middle)[:, 0, 0] / 2)
    assert 0.7 < np.mean(variances) / np.var(estimates, axis=0, ddof=1).mean() < 2


def test_individual_effects_on_a_binary_outcome_stay_possible(model):
    narrow = replace(model.study.fit.models[0], widest=1.0)
    assert np.ptp(narrow.anchored(np.array([[0.0, 5.0]]))) == pytest.approx(1)
    frame = simple(400).assign(y=lambda f: f.y > 0)
    assert trained(frame).study.fit.models[0].widest == 1


# The partition


def test_folds_are_stratified_and_keep_clusters_whole():
    frame = simple(600).assign(c=lambda f: f.index // 3, d=lambda f: 1 * (f.index < 45))
    study = trained(frame, var_cluster_name="c", cs_type="off").study
    rows = frame.iloc[study.position].assign(fold=study.partition.fold)
    assert rows.groupby("c").fold.nunique().max() == 1
    assert rows.groupby("fold").d.sum().tolist() == [15, 15, 15]


def test_the_halves_of_a_halving_part_the_rows():
    partition = replace(Partition.of_folds(np.zeros(3, int)), sides=np.array([[0, 1, 1]]))
    assert partition.in_half(0).tolist() == [True, False, False]
    assert partition.in_half(1).tolist() == [False, True, True]


def test_a_new_populations_average_corrects_what_the_model_pools():
    frame = simple(6000)
    frame["y"] += frame.d * (np.sin(9 * frame.x1) - frame.x2)
    new = simple(3000, seed=1).query("x1 > 0 and x1 < 0.35")
    model = trained(frame, cf_guide=False, cf_boot=80)
    assert_near(model.predict(new).ate(), 1 + np.sin(9 * new.x1).mean(), 0.15)
