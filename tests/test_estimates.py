"""Estimates, their covariance and the weights for new populations, against plain formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

from mcf import Estimates
from mcf.data import Grid
from mcf.effects.inference import column_means, gather
from mcf.effects.ratios import ratios
from mcf.effects.regression import least_squares
from mcf.effects.transport import Reweighting
from mcf.plots.estimates import Layout

COVARIANCE = np.array([[1.0, 0.3, 0], [0.3, 2, 0], [0, 0, 0.5]])


def estimates(values=(1, 4, 2), covariance=COVARIANCE, df=1e9):
    count = len(values)
    return Estimates(
        title="Test",
        labels=pd.DataFrame({"group": list("abcdefghij")[:count]}),
        estimate=np.array(values, float),
        covariance=covariance,
        df=np.full(count, df),
        n=np.full(count, 10),
        note=np.full(count, ""),
    )


# Intervals, differences and joint tests


def test_intervals_use_t_quantiles():
    row = estimates(df=5).to_frame(0.9).iloc[0]
    assert row.upper == pytest.approx(1 + stats.t.ppf(0.95, 5))
    assert row.p_value == pytest.approx(2 * stats.t.sf(1, 5))


def test_simultaneous_intervals_match_sidak_for_independent_rows():
    upper = estimates(np.zeros(10), np.eye(10)).to_frame(simultaneous=True).upper
    assert_allclose(upper, stats.norm.ppf((1 + 0.95**0.1) / 2), rtol=0.01)


def test_differences_use_the_covariance():
    table = estimates().differences("b").to_frame()
    assert table.group.tolist() == ["a", "c"]
    assert table.minus.tolist() == ["b", "b"]
    assert table.estimate.tolist() == [-3, -2]
    assert_allclose(table.se**2, [2.4, 2.5])
    with pytest.raises(ValueError, match="'z' is not a value of 'group'"):
        estimates().differences("z")


def test_differences_stay_within_each_contrast(example_model):
    results = example_model.predict()
    groups = results.gate("female")
    assert_allclose(groups.differences().estimate, groups.estimate[1::2] - groups.estimate[::2])
    between = results.ate("subsidy", "course")
    assert results.ate().differences().estimate == pytest.approx(between.estimate)


def test_the_joint_test_is_walds():
    values = np.array([1, 4, 2])
    expected = stats.chi2.sf(values @ np.linalg.solve(COVARIANCE, values), 3)
    assert estimates().joint_test().p_value == pytest.approx(expected, rel=1e-4)
    assert estimates().combine([[1, 0, 0], [2, 0, 0]]).joint_test().restrictions == 1


def test_the_joint_test_is_hotellings_for_estimates_that_share_their_data():
    rng = np.random.default_rng(0)
    rows, columns = 8, 3
    values = rng.normal(size=(rows, 1)) + 0.001 * rng.normal(size=(rows, columns))
    mean = values.mean(axis=0)
    covariance = np.cov(values.T) / rows
    t_squared = mean @ np.linalg.solve(covariance, mean)
    statistic = t_squared * (rows - columns) / (columns * (rows - 1))

    test = estimates(mean, covariance, df=rows - 1).joint_test()
    assert test.statistic == pytest.approx(statistic, rel=1e-4)
    assert test.p_value == pytest.approx(stats.f.sf(statistic, columns, rows - columns), rel=1e-4)


def test_the_joint_test_takes_the_largest_ratio_if_the_covariance_is_too_rough_to_invert():
    test = estimates((1, 9, 2, 0, 0, 0), np.eye(6), df=6).joint_test()
    assert (test.statistic, test.restrictions, test.df) == (81, 6, 6)
    assert test.p_value == pytest.approx(6 * 2 * stats.t.sf(9, 6), rel=0.3)


def test_differences_count_each_row_once(example_model):
    results = example_model.predict()
    groups = results.gate("female")
    by_arm = groups.n.reshape(2, 2)
    assert groups.differences(by="treatment").n.tolist() == by_arm.max(axis=0).tolist()
    assert groups.differences(by="group").n.tolist() == by_arm.sum(axis=1).tolist()
    curve = results.gate("age", smooth=True, treatment="course")
    assert (curve.differences().n == curve.n[0]).all()


# From influence to covariance


def mean_with_error(values, weight, cluster):
    part = column_means(values[:, None], weight, cluster)
    return gather([part], "Mean", pd.DataFrame(index=[0]), Layout())


@pytest.mark.parametrize("cluster_size", [1, 4])
def test_a_mean_of_equal_clusters_gets_students_t_test(cluster_size):
    """This needs the small-sample factor 1 + 1/df, which is G / (G − 1) here."""
    values = np.random.default_rng(0).normal(size=(6, cluster_size))
    cluster = np.repeat(np.arange(6), cluster_size)
    row = mean_with_error(values.ravel(), np.ones(values.size), cluster).to_frame().iloc[0]
    cluster_means = values.mean(axis=1)
    assert row.se == pytest.approx(stats.sem(cluster_means))
    assert row.p_value == pytest.approx(stats.ttest_1samp(cluster_means, 0).pvalue)


def test_unequal_clusters_get_satterthwaites_degrees_of_freedom():
    cluster = np.array([0, 0, 0, 1, 1, 2, 3, 4, 5])
    weight = np.array([1.0, 1, 1, 1, 1, 2, 2, 1, 1])
    variance = np.bincount(cluster, weight) * np.sqrt(np.bincount(cluster, weight**2))
    mean = mean_with_error(np.arange(9.0), weight, cluster)
    assert mean.df[0] == pytest.approx(variance.sum() ** 2 / (variance**2).sum() - 1)


# Regression


def test_a_dummys_coefficient_gets_welchs_variance():
    """The leverage correction makes the sandwich exactly s₀² / n₀ + s₁² / n₁."""
    response = np.random.default_rng(0).normal(size=12)
    dummy = np.arange(12) < 3
    fit = least_squares(response, np.column_stack([np.ones(12), dummy]), np.ones(12))
    few, many = response[dummy], response[~dummy]
    assert fit.coefficients[1] == pytest.approx(few.mean() - many.mean())
    welch = stats.sem(few) ** 2 + stats.sem(many) ** 2
    assert (fit.influence[:, 1] ** 2).sum() == pytest.approx(welch)


def test_weighted_least_squares_has_hc2_errors_and_skips_a_redundant_term():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(15), 1000 * rng.exponential(size=15)])
    response = rng.normal(size=15)
    weight = rng.uniform(0.5, 2, 15)
    solver = np.linalg.inv(design.T @ np.diag(weight) @ design) @ design.T @ np.diag(weight)
    hat = design @ solver
    residual = response - hat @ response
    hc2 = solver @ np.diag(residual**2 / (1 - hat.diagonal())) @ solver.T

    fit = least_squares(response, np.column_stack([design, design @ [1, 2]]), weight)
    assert fit.identified.tolist() == [True, True, False]
    assert_allclose(fit.coefficients, [*solver @ response, 0])
    assert_allclose((fit.influence.T @ fit.influence)[:2, :2], hc2)


def test_clusters_get_bell_and_mccaffreys_errors():
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(5), [2, 3, 4, 5, 10])
    design = np.column_stack([np.ones(24), rng.normal(size=24), rng.normal(size=5)[cluster]])
    response = rng.normal(size=24)
    solver = np.linalg.pinv(design)
    remainder = np.eye(24) - design @ solver
    fit = least_squares(response, design, np.ones(24), cluster)
    for rows in cluster == np.arange(5)[:, None]:
        root = linalg.sqrtm(remainder[np.ix_(rows, rows)])
        cr2 = solver[:, rows] @ np.linalg.solve(root, (remainder @ response)[rows])
        assert_allclose(fit.influence[rows].sum(axis=0), cr2)


# Ratios


def two_ratios():
    """3 / 9, whose denominator is clearly not zero, and 3 / 0.5, whose denominator may be."""
    return ratios(estimates((3, 9, 0.5), df=12), np.array([0, 0]), np.array([1, 2]), "Ratio")


def test_a_ratios_interval_is_fiellers():
    """At either end r, the t test of 3 − 9r = 0 is just significant."""
    row = two_ratios().to_frame().iloc[0]
    ends = np.array([row.lower, row.upper])
    se = np.sqrt(COVARIANCE[0, 0] - 2 * ends * COVARIANCE[0, 1] + ends**2 * COVARIANCE[1, 1])
    assert_allclose((3 - 9 * ends) / se, stats.t.ppf([0.975, 0.025], 12))
    assert row.p_value == pytest.approx(2 * stats.t.sf(3, 12))


def test_a_ratios_interval_is_unbounded_if_its_denominator_may_be_zero():
    row = two_ratios().select(1).to_frame().iloc[0]
    assert row.estimate == 6
    assert [row.lower, row.upper] == [-np.inf, np.inf]


@pytest.mark.parametrize("level", [0.1, 0.5, 0.95, 0.999])
def test_a_ratios_p_value_agrees_with_its_interval(level):
    table = two_ratios().to_frame(level)
    leaves_out_zero = (table.lower > 0) | (table.upper < 0)
    assert leaves_out_zero.equals(table.p_value < 1 - level)


# Weights for new populations. Of two trees, even training rows grew the first, odd rows the second.

TRAINING_ROWS = 40
SIDE = np.arange(TRAINING_ROWS) % 2
KIND = (np.arange(TRAINING_ROWS) >= 20).astype(int)  # half of each side is of either kind


def new_kinds(zeros, ones):
    return np.repeat([0, 1], [zeros, ones])


def transported(new_leaves, training_leaves, new_feature, training_feature, weight=1.0):
    """The training rows' weights. Leaves and the binary feature may be given as constants."""
    new_rows = np.broadcast(new_leaves, new_feature).shape[-1]
    reweighting = Reweighting(
        new_leaves=np.full((2, new_rows), new_leaves),
        training_leaves=np.full((2, TRAINING_ROWS), training_leaves),
        sides=SIDE[None],
        new_codes=np.full((1, new_rows), 1 + new_feature),
        training_codes=np.full((1, TRAINING_ROWS), 1 + training_feature),
        grid=Grid(ordered=np.array([False]), size=np.array([3]), value=np.zeros((1, 3))),
        weight=np.full(TRAINING_ROWS, weight),
    )
    return reweighting.weights(np.arange(new_rows), np.ones(new_rows), np.arange(TRAINING_ROWS))


def test_transport_post_stratifies_by_leaf():
    sampling = np.random.default_rng(0).uniform(0.5, 2, TRAINING_ROWS)
    weights = transported(new_kinds(2, 8), KIND, new_feature=0, training_feature=0, weight=sampling)
    # Each side carries half of a leaf's share of the new rows, split by the sampling weights.
    cell_total = pd.Series(sampling).groupby([SIDE, KIND]).transform("sum")
    assert_allclose(weights, np.where(KIND == 1, 0.8, 0.2) / 2 * sampling / cell_total)


def test_transport_ignores_a_rows_leaf_in_the_trees_that_it_grew():
    # Each row shares the new rows' leaf in the tree that it grew; only kind 1 does in the other.
    grew = np.array([SIDE == 0, SIDE == 1])
    leaves = np.where(grew, 1, KIND)
    weights = transported(new_kinds(0, 10), leaves, new_feature=0, training_feature=0)
    assert_allclose(weights, KIND / KIND.sum())


def test_transport_rakes_to_a_feature_on_which_no_tree_splits():
    weights = transported(0, 0, new_feature=new_kinds(10, 40), training_feature=KIND)
    distance = 0.3**2 / 0.35 + 0.3**2 / 0.65  # from the shares 0.5 and 0.5 to 0.2 and 0.8
    chance = 2 * 2 / 50  # twice the bins over the new rows
    # Each of two passes leaves the share chance / distance of the gap.
    assert weights @ KIND == pytest.approx(0.8 - 0.3 * (chance / distance) ** 2)


def test_transport_leaves_a_feature_alone_that_differs_by_chance():
    weights = transported(0, 0, new_feature=new_kinds(22, 28), training_feature=KIND)
    assert_allclose(weights, 1 / TRAINING_ROWS)
