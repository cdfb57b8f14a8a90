"""Tests and bands where clusters or events are few."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mcf.data import Sample
from mcf.designs import Scores, Target
from mcf.effects import column_means, gather, score_means
from mcf.effects.events import event_sizes
from mcf.effects.population import EFFECTS, Population
from mcf.effects.regression import regress_scores
from mcf.plots.estimates import Layout
from tests.helpers import simple, trained_lightly

EFFECT = Target(outcome=0, arm=1)


def trial_scores(outcome, treated, share, cluster=None):
    """The scores of a trial with a known share of treated rows, which need no fit."""
    rows = len(outcome)
    response = outcome[:, None].astype(float)
    sample = Sample(
        codes=np.zeros((0, rows)),
        values=np.zeros((0, rows)),
        grid=None,
        modifiers=0,
        arms=2,
        arm=treated.astype(int),
        outcome=response,
        weight=np.ones(rows),
        cluster=np.arange(rows) if cluster is None else cluster,
    )
    return Scores(
        sample=sample,
        labels=[0, 1],
        response=response,
        mean=np.full((rows, 1), response.mean()),
        effects=np.zeros((rows, 1, 2)),
        propensity=np.tile([1 - share, share], (rows, 1)),
        floors=np.zeros(2),
        remainder=np.zeros((rows, 1)),
    )


def gathered(*parts):
    labels = pd.DataFrame({"group": range(sum(len(part.n) for part in parts))})
    return gather(list(parts), "", labels, Layout())


def equal_clusters(count, seed=0):
    """Clusters of ten rows, of which five are treated."""
    cluster = np.repeat(np.arange(count), 10)
    outcome = np.random.default_rng(seed).normal(size=len(cluster))
    return trial_scores(outcome, np.arange(len(cluster)) % 2, 0.5, cluster), cluster


def band_excludes_zero(estimates):
    band = estimates.to_frame(simultaneous=True)
    return ((band.lower > 0) | (band.upper < 0)).any()


# Degrees of freedom of combinations


def test_separate_clusters_add_their_degrees_of_freedom_and_shared_ones_do_not():
    scores, cluster = equal_clusters(12)
    between = gathered(score_means(scores, EFFECT, cluster // 6, 2))
    assert_allclose([*between.df, *between.differences().df], [5, 5, 10])
    within = gathered(score_means(scores, EFFECT, np.arange(120) // 2 % 5, 5))
    assert_allclose(within.differences().df, 11)
    assert within.joint_test().df == pytest.approx(11 - 5 + 1)  # Hotelling's


def test_a_large_group_minus_the_average_rests_on_the_small_groups_clusters():
    scores, cluster = equal_clusters(40)
    groups = score_means(scores, EFFECT, 1 * (cluster < 3), 2)
    average = score_means(scores, EFFECT, 0 * cluster, 1)
    less_average = gathered(groups, average).combine([[1, 0, -1], [0, 1, -1]])
    assert_allclose(less_average.df, gathered(groups).differences().df[0])
    assert less_average.joint_test().restrictions == 1


def test_a_joint_test_depends_neither_on_the_reference_nor_on_groups_left_out():
    scores, cluster = equal_clusters(40)
    member = np.digitize(cluster, [3, 12, 25])
    groups = gathered(score_means(scores, EFFECT, member, 4))
    assert_allclose(groups.differences(0).joint_test(), groups.differences(3).joint_test())
    without_first = gathered(score_means(scores, EFFECT, member - 1, 3))
    assert_allclose(groups.select([1, 2, 3]).joint_test(), without_first.joint_test())


def test_more_groups_than_clusters_get_a_test_with_power():
    cluster = np.repeat(np.arange(10), 400)
    member = np.arange(4000) // 2 % 20
    treated = np.arange(4000) % 2
    noise = np.random.default_rng(0).normal(size=4000)
    p_values = []
    for gap in (0, 2):
        scores = trial_scores(noise + gap * treated * (member == 5), treated, 0.5, cluster)
        p_values.append(gathered(score_means(scores, EFFECT, member, 20)).joint_test().p_value)
    assert p_values[0] > 0.05
    assert p_values[1] < 0.01


# Whole studies with clusters


@pytest.fixture(scope="module")
def villages():
    """Forty unequal villages. Region 0 has three, and the effect is 2 higher in region 3."""
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 0.8, 40)
    village = rng.choice(40, 3000, p=size / size.sum())
    frame = simple(3000).assign(village=village, region=np.digitize(village, [3, 15, 28]))
    frame["altitude"] = rng.standard_t(3, 40)[village]
    frame["y"] += 2 * frame.d * (frame.region == 3) + rng.normal(size=40)[village] / 2
    return trained_lightly(frame, var_cluster_name="village").predict(frame)


def test_a_region_of_three_villages_does_not_hide_a_gap_between_others(villages):
    assert villages.gate("region").df[0] <= 2
    assert villages.gate("region").differences().joint_test().p_value < 1e-3
    assert villages.gate("region", minus_ate=True).joint_test().p_value < 1e-3
    assert villages.projection(["altitude", "x2"]).joint_test().p_value < 1e-3


def test_a_curve_along_a_villages_altitude_is_smoother_than_along_a_persons_feature(villages):
    along_villages = villages.gate("altitude", smooth=True)
    along_people = villages.gate("x2", smooth=True)
    assert along_villages.df.min() > 2
    assert along_villages.joint_test().restrictions < along_people.joint_test().restrictions


def schools(folder, raised):
    frame = pd.read_csv(folder / "nslm.csv.gz")
    frame["Y"] += raised * frame.Z * (frame.XC == 4)
    roles = {"var_y_name": "Y", "var_d_name": "Z", "var_x_name_ord": ["S3", "X1", "X2"]}
    return trained_lightly(frame, var_cluster_name="schoolid", **roles).predict(frame)


def test_schools_of_one_kind_are_found_to_gain_more(public_data):
    assert schools(public_data, raised=1).gate("XC").differences().joint_test().p_value < 1e-4


def test_curves_along_the_schools_features_have_useful_bands(public_data):
    results = schools(public_data, raised=0)
    for column in ("X1", "X2", "X3", "X4", "X5"):
        band = results.gate(column, smooth=True).to_frame(simultaneous=True)
        assert (band.upper - band.lower).max() < 2


# Rare events


def test_balanced_groups_and_curves_without_treated_events_find_no_effect():
    rng = np.random.default_rng(0)
    frame = simple(3000).assign(d=rng.random(3000) < 0.1)
    frame["y"] = (rng.random(3000) < 0.01) & ~(frame.d & (frame.x1 < 1))
    results = trained_lightly(frame).predict(frame)
    assert not band_excludes_zero(results.bgate("g", ["x1"]))
    assert not band_excludes_zero(results.gate("x1", smooth=True))
    assert results.lift("g").joint_test().p_value > 0.05


@pytest.mark.parametrize("amount", [lambda rng: 1, lambda rng: rng.exponential(50, 3000)])
def test_rare_events_or_purchases_keep_the_size_of_a_regressions_test(amount):
    rejections = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        outcome = (rng.random(3000) < 0.01) * amount(rng)
        scores = trial_scores(outcome, rng.random(3000) < 0.1, 0.1)
        terms = np.vander(rng.random(3000), 3)
        fit = gathered(regress_scores(scores, EFFECT, np.ones(3000, bool), terms))
        rejections += fit.joint_test().p_value < 0.05
    assert rejections <= 3


def test_a_real_rise_in_rare_events_is_found():
    rng = np.random.default_rng(0)
    treated = rng.random(4000) < 0.5
    scores = trial_scores(rng.random(4000) < np.where(treated, 0.03, 0.01), treated, 0.5)
    assert gathered(score_means(scores, EFFECT, np.zeros(4000, int), 1)).joint_test().p_value < 0.01


def test_a_mean_of_scores_allows_for_an_arm_without_events():
    treated = np.arange(3000) % 10 == 0
    scores = trial_scores(np.arange(3000) % 100 == 1, treated, 0.1)
    values = scores.of(EFFECT)[:, None]
    mean = column_means(values, np.ones(3000), np.arange(3000), event_sizes(scores, 0))
    assert gathered(mean).joint_test().p_value > 0.05


def test_an_ordinary_outcome_keeps_the_plain_standard_error():
    rng = np.random.default_rng(0)
    scores = trial_scores(rng.lognormal(size=500), rng.random(500) < 0.3, 0.3)
    effect = gathered(score_means(scores, EFFECT, np.zeros(500, int), 1))
    assert effect.se[0] == pytest.approx(scores.of(EFFECT).std(ddof=1) / np.sqrt(500))


@pytest.mark.parametrize(("schools", "source"), [(10, None), (100, EFFECTS)])
def test_a_few_whole_clusters_may_line_up_with_their_effects_by_chance(
    schools, source, monkeypatch
):
    frame = simple(600).assign(school=lambda frame: frame.index % schools)
    model = trained_lightly(frame, var_cluster_name="school")
    effects = frame.school.to_numpy()[model.study.position]
    monkeypatch.setattr(Population, "_suspects", lambda _: [(EFFECTS, effects)])
    population = model.predict().population
    assert population.source_of(1 * (frame.school >= schools / 2).to_numpy()) == source
