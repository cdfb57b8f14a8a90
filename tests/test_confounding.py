"""Confounding by groups is absorbed, and the bias that learners leave is removed."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

from mcf.centering import remainder
from mcf.centering.neighbours import neighbours_error
from mcf.data.grouping import Cells
from mcf.parallel import Pool
from tests.helpers import assert_near, simple, trained

pytestmark = pytest.mark.filterwarnings("ignore::mcf.SupportWarning")


def in_groups(groups, rows=2400, seed=0, link=1.0):
    """Each group's quality raises both the outcome and the odds of treatment. The effect is 1."""
    rng = np.random.default_rng(seed + 1)
    frame = simple(rows, seed).assign(firm=rng.permutation(rows) % groups)
    quality = rng.normal(size=groups)[frame.firm]
    frame["d"] = 1 * (rng.random(rows) < expit(link * quality + frame.x1 / 2))
    return frame.assign(y=quality + frame.x1 + frame.d + rng.normal(size=rows), quality=quality)


def fixed_effects(frame):
    columns = frame[["y", "d", "x1"]]
    within = columns - columns.groupby(frame.firm).transform("mean")
    return np.linalg.lstsq(within[["d", "x1"]], within.y)[0][0]


ROLES = {
    "levels": {"var_x_name_unord": "firm"},
    "levels that are clusters": {"var_x_name_unord": "firm", "var_cluster_name": "firm"},
    "levels within clusters": {"var_x_name_unord": "firm", "var_cluster_name": "city"},
    "codes named as ordered": {"var_x_name_ord": ["x1", "x2", "firm"]},
    "ordered clusters": {"var_x_name_ord": ["x1", "firm"], "var_cluster_name": "firm"},
    "adjusters": {"var_x_name_adjust": "name", "var_cluster_name": "firm"},
    "weights": {"var_x_name_unord": "firm", "var_w_name": "w"},
}


@pytest.mark.parametrize("roles", ROLES)
@pytest.mark.parametrize("groups", [60, 1200])
def test_groups_are_adjusted_for_as_by_fixed_effects(groups, roles):
    frame = in_groups(groups)
    frame = frame.assign(city=frame.firm // 3, name=frame.firm.astype(str), w=1 + frame.index % 2)
    results = trained(frame, **ROLES[roles]).predict()
    average = results.ate()
    assert_near(average, 1, largest_se=0.1)
    assert abs(average.estimate[0] - fixed_effects(frame)) < 2 * average.se[0]
    assert "rows are compared within them" in " ".join(str(results).split())


def test_groups_that_lack_an_arm_are_off_support_and_the_others_are_balanced():
    frame = in_groups(600)
    model = trained(frame, var_x_name_unord="firm")
    has_both = frame.groupby("firm").d.transform("nunique") == 2
    on_support = model.predict().iate().on_support
    assert not on_support[~has_both].any()
    assert on_support[has_both].mean() > 0.99
    centred_arm = frame.d - model.centering.propensity_1
    assert centred_arm.groupby(frame.firm).sum().abs().max() < 0.01


def test_rows_of_a_group_stay_uncorrelated_and_fake_no_heterogeneity():
    frame = in_groups(1200)
    model = trained(frame, var_x_name_unord="firm")
    results = model.predict()
    scores = results.scores()[results.iate().on_support].groupby(frame.firm)
    assert abs(np.corrcoef(scores.first(), scores.last())[0, 1]) < 0.15
    assert results.iate().estimate.std() < 0.2


def test_three_arms_in_small_groups():
    frame = in_groups(400)
    rng = np.random.default_rng(5)
    chances = softmax(np.outer(frame.quality, [0, 1, -1]), axis=1)
    frame["d"] = (rng.random((2400, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    frame["y"] = frame.quality + frame.d + rng.normal(size=2400)
    assert_near(trained(frame, var_x_name_unord="firm").predict().ate(), [1, 2], largest_se=0.1)


def test_two_crossed_kinds_of_groups_and_small_cells():
    frame = in_groups(120)
    rng = np.random.default_rng(5)
    frame = frame.assign(region=rng.integers(25, size=2400), year=rng.integers(12, size=2400))
    both = frame.quality + rng.normal(size=(25, 12))[frame.region, frame.year]
    frame["d"] = 1 * (rng.random(2400) < expit(both))
    frame["y"] = both + frame.d + rng.normal(size=2400)
    model = trained(frame, var_x_name_ord=["x1", "year"], var_x_name_unord=["firm", "region"])
    assert sorted(model.study.absorbed) == ["firm", "year × region"]
    assert_near(model.predict().ate(), 1, largest_se=0.1)


def test_a_faint_link_to_the_arm_counts_where_groups_predict_the_outcome():
    frame = in_groups(1200, link=0.3)
    assert_near(trained(frame, var_x_name_unord="firm").predict().ate(), 1, largest_se=0.08)


def test_held_out_rows_and_own_learners_are_adjusted_too():
    roles = ROLES["levels that are clusters"]
    own = {"lc_estimator": LinearRegression(), "lc_propensity_estimator": LogisticRegression()}
    assert_near(trained(in_groups(40), **roles, **own).predict().ate(), 1, largest_se=0.08)
    test = in_groups(40, seed=3).assign(firm=lambda frame: frame.firm + 100)
    with pytest.warns(UserWarning, match="not seen in training"):
        assert_near(trained(in_groups(40), **roles).evaluate(test).ate(), 1, largest_se=0.08)


def test_a_test_set_absorbs_the_groups_that_training_did():
    frame = in_groups(600, link=0.5)
    model = trained(frame, var_x_name_unord="firm")
    with pytest.warns(UserWarning, match="not seen in training"):
        test = in_groups(150, rows=300, seed=3, link=0.2).assign(firm=lambda f: f.firm + 1000)
        results = model.evaluate(test)
    assert results.population.study.absorbed == ["firm"]


def test_a_few_gaps_do_not_hide_levels_within_clusters():
    frame = in_groups(300)
    frame = frame.assign(city=frame.firm // 3, firm=frame.firm.where(frame.index > 5))
    model = trained(frame, **ROLES["levels within clusters"])
    assert_near(model.predict().ate(), 1, largest_se=0.1)


def test_groups_with_one_arm_do_not_flatten_effects_where_they_only_adjust():
    frame = in_groups(1200)
    frame = frame.assign(name=frame.firm.astype(str), y=frame.y + 2 * frame.d * frame.x2)
    effects = trained(frame, var_x_name_adjust="name").predict().iate().estimate
    assert np.polyfit(frame.x2, effects, 1)[0] == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("outcome_varies", [False, True])
def test_a_postcode_in_a_trial_costs_no_rows(outcome_varies):
    frame = in_groups(480, link=0)
    if not outcome_varies:
        frame["y"] -= frame.quality
    assert trained(frame, var_x_name_unord="firm").predict().ate().n[0] == 2400


def test_a_feature_of_clusters_that_are_assigned_whole_costs_no_rows():
    frame = in_groups(80)
    frame["d"] = frame.firm % 2
    model = trained(frame, var_x_name_ord=["x1", "quality"], var_cluster_name="firm")
    assert model.predict().ate().n[0] == 2400


@pytest.mark.parametrize("cluster_size", [1, 4])
def test_the_test_of_cells_holds_its_size(cluster_size):
    rng = np.random.default_rng(0)
    cluster = np.arange(1200) // cluster_size
    sample = type("Sample", (SimpleNamespace,), {"__len__": lambda _: 1200})
    sample = sample(cluster=cluster, clusters=cluster[-1] + 1, arm=cluster % 2)
    cells = Cells.of(np.arange(1200) // 24, sample)
    draws = [rng.normal(size=1200) + rng.normal(size=1200)[cluster] for _ in range(300)]
    z = [cells.spread(draw - draw.mean()) for draw in draws]
    assert abs(np.mean(z)) < 0.3
    assert 0.8 < np.std(z) < 1.25
    effects = 2 * rng.normal(size=50)
    between, within = cells.variances(effects[cells.cell] + rng.normal(size=1200), np.ones(1200))
    assert between == pytest.approx(np.mean(effects**2), rel=0.1)
    assert within == pytest.approx(1, rel=0.15)


# What is left


@pytest.mark.parametrize("cluster_name", [None, "school"])
def test_the_remainder_is_a_fit_that_leaves_out_each_rows_cluster(cluster_name, monkeypatch):
    monkeypatch.setattr(remainder, "BLOCK", 64)
    frame = simple(400).assign(school=lambda f: f.index // 5, w=lambda f: 1 + f.index % 3)
    scores = trained(frame, var_cluster_name=cluster_name, var_w_name="w").study.scores
    sample = scores.sample
    predictor = SimpleNamespace(basis=lambda rows: [rows.values.T / 10, rows.values.T**2 / 10])
    residual = scores.residual(0)
    arm = sample.centred_arms(scores.propensity)
    fast = remainder.estimate_remainder(predictor, sample, residual, arm, Pool())

    weight = sample.weight / sample.weight.mean()
    columns = np.hstack([np.ones((400, 1)), *predictor.basis(sample.rows)])
    ridge = np.linalg.inv((columns.T * weight) @ columns + np.eye(5))
    hat = columns @ (ridge + remainder.EXTRA * ridge @ ridge) @ columns.T * weight
    own = sample.cluster[:, None] == sample.cluster
    hat = hat * ~own / (1 - (hat * own).sum(axis=1, keepdims=True).clip(0, 0.5))
    arm = arm[:, 0]
    change = (weight * arm) @ (residual - hat @ residual) / ((weight * arm) @ (arm - hat @ arm))
    np.testing.assert_allclose(fast, hat @ (residual - change * arm), atol=1e-4)


def test_projected_leverages_hardly_change_the_remainder(monkeypatch):
    sample = trained(simple(4000), cf_boot=4).study.scores.sample
    rng = np.random.default_rng(0)
    frequencies = 3 * rng.normal(size=(2, 150))
    predictor = SimpleNamespace(basis=lambda rows: [np.cos(rows.values.T @ frequencies + 1)])
    inputs = predictor, sample, rng.normal(size=4000), rng.normal(size=(4000, 1)), Pool()
    projected = remainder.estimate_remainder(*inputs)
    monkeypatch.setattr(remainder, "ROWS_A_DIRECTION", np.inf)
    exact = remainder.estimate_remainder(*inputs)
    assert 0 < (projected - exact).var() < 0.05 * exact.var()
    own_noise = inputs[2]
    assert abs(np.mean((projected - exact) * own_noise)) < 0.1 * exact.var()


@pytest.fixture(scope="module")
def rough():
    """A confounder with more detail than 3,000 rows can learn, and a model of it."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 4)), columns=["x1", "x2", "x3", "x4"])
    confounder = 1.4 * np.cos(2.2 * np.linalg.norm(frame - 0.3, axis=1))
    frame["d"] = 1 * (rng.random(3000) < expit(confounder))
    frame["y"] = confounder + frame.d + rng.normal(size=3000)
    return trained(frame, var_x_name_ord=["x1", "x2", "x3", "x4"])


def without_remainder(model):
    study = model.study
    scores = replace(study.scores, remainder=0 * study.scores.remainder)
    training = replace(study.fit.training, scores=scores)
    other = type(model)(**model.get_params())
    other._study = replace(study, fit=replace(study.fit, kept_training=training))
    return other.predict()


@pytest.mark.parametrize(
    "mean_effect",
    [
        lambda results: results.ate().estimate[0],
        lambda results: results.atet().estimate[0],
        lambda results: results.gate("x1").estimate.mean(),
        lambda results: results.scores().mean(),
    ],
)
def test_the_correction_removes_most_of_the_bias_from_every_mean(rough, mean_effect):
    before = mean_effect(without_remainder(rough)) - 1
    after = mean_effect(rough.predict()) - 1
    assert before > 0.12
    assert abs(after) < before - 0.07


def test_the_interval_allows_for_what_the_correction_may_have_missed(rough):
    results = rough.predict()
    scores = results.scores()[results.iate().on_support]
    correction = results.ate().estimate[0] - without_remainder(rough).ate().estimate[0]
    expected = np.sqrt(scores.var() / len(scores) + (0.4 * correction) ** 2)
    assert results.ate().se[0] == pytest.approx(expected, rel=0.02)
    assert results.projection([]).se[0] == pytest.approx(expected, rel=0.02)


def near_a_pole(noise_only):
    """Residuals that are large where x1 is near zero: a ratio's, or noise of the same size."""
    frame = simple(4000).assign(pair=lambda f: f.index // 2)
    sample = trained(frame, var_cluster_name="pair").study.scores.sample
    rng = np.random.default_rng(1)
    error = (sample.values[1] / sample.values[0]).clip(-20, 20).astype(float)
    if noise_only:  # A cluster's rows share it, which is no error of the model.
        error = np.abs(error) * rng.normal(size=sample.clusters)[sample.cluster]
    return sample, error, error + rng.normal(size=len(sample))


def test_neighbours_find_an_error_that_is_too_fine_for_any_columns():
    sample, error, residual = near_a_pole(noise_only=False)
    no_columns = SimpleNamespace(basis=lambda rows: [np.zeros((len(rows), 1), np.float32)])
    arm = sample.centred_arms(np.full((len(sample), 2), 0.5))
    found = remainder.estimate_remainder(no_columns, sample, residual, arm, Pool())
    assert np.corrcoef(found, error)[0, 1] > 0.8


def test_neighbours_leave_mere_noise_alone():
    sample, _, residual = near_a_pole(noise_only=True)
    assert not neighbours_error(sample, residual).any()
