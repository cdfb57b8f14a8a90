"""The additive model finds planted shapes, and nothing in noise.

Each test is named for a part of the model. Its limit lies between the error with that part and
the error with the part switched off.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from threadpoolctl import threadpool_limits

from mcf.data.features import Features
from mcf.data.sample import Sample
from mcf.learners.additive import LOGISTIC, STRICT, Problem, fit_additive, newton
from mcf.learners.additive.search import TermSearch

ROWS = 3000
UNORDERED = ("job", "region")


@pytest.fixture(scope="module", autouse=True)
def one_blas_thread():
    """As in the estimator's pool. On a busy machine, more threads are several times slower."""
    with threadpool_limits(1):
        yield


def draw_features(rng, normals=6):
    """Normal features x0, x1, ..., two unordered ones, and one with missing values."""
    x = pd.DataFrame(rng.normal(size=(ROWS, normals))).add_prefix("x")
    return x.assign(
        job=rng.integers(150, size=ROWS),
        region=rng.integers(20, size=ROWS),
        gappy=np.where(rng.random(ROWS) < 0.2, np.nan, rng.normal(size=ROWS)),
    )


def learn_features(x):
    return Features.learn(x, {name: name not in UNORDERED for name in x})


def fit(x, target, cluster=None, **options):
    """Return a function from a frame to the fitted model's predictions."""
    features = learn_features(x)
    target = np.asarray(target, float)
    codes, values = features.encode(x)
    sample = Sample(
        codes=codes,
        values=values,
        grid=features.grid,
        modifiers=len(features.grid),
        arms=2,
        outcome=target[:, None],
        arm=np.zeros(ROWS, int),
        weight=np.ones(ROWS),
        cluster=np.arange(ROWS) if cluster is None else cluster,
    )
    model = fit_additive(Problem(sample, target, **options))
    return lambda frame: model.predict(features.encode(frame)[0])[:, 0]


def error(function, noise=0.5, normals=6, draws=3):
    """The error in recovering a function, as a share of its spread, averaged over data sets."""
    errors = []
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        x = draw_features(rng, normals)
        truth = np.asarray(function(x), float)
        predict = fit(x, truth + noise * rng.normal(size=ROWS))
        errors.append(np.std(predict(x) - truth) / np.std(truth))
    return np.mean(errors)


def box(x):
    return 3.0 * ((x.x0 > 0) & (x.x1 < 0.5) & (x.x2 > -0.5))


def test_lines_find_slopes_too_weak_for_a_curve():
    assert error(lambda x: (x.x0 - x.x1) / 20) < 0.55


def test_bends_follow_a_wave():
    assert error(lambda x: np.sin(5 * x.x0)) < 0.27


def test_steps_find_thresholds():
    assert error(lambda x: 1.0 * (x.x0 > 0.4) - (x.x1 > -1)) < 0.14


def test_levels_each_get_their_mean():
    assert error(lambda x: np.sin(x.region)) < 0.15


def test_a_single_level_stands_out_alone():
    assert error(lambda x: 0.4 * (x.region == 3), normals=0, draws=8) < 0.43


def test_being_missing_can_matter():
    assert error(lambda x: x.gappy.isna()) < 0.2


def test_random_effects_serve_many_levels():
    assert error(lambda x: np.sin(x.job)) < 0.2


def test_faint_lines_count_together():
    assert error(lambda x: x.iloc[:, :100].sum(axis=1) / 30, noise=1, normals=100) < 0.78


def test_products_find_a_slope_that_differs_in_one_level():
    assert error(lambda x: x.x0 * (1 + 2 * (x.region == 3))) < 0.1


def test_products_of_three_find_a_box():
    assert error(box) < 0.14


def test_tensors_follow_a_smooth_surface():
    assert error(lambda x: 2 * np.sin(2 * x.x0) * np.sin(2 * x.x1) + x.x0 + x.x1) < 0.138


def test_hidden_products_need_no_main_effects():
    assert error(lambda x: (x.x0 * x.x1 + x.x2 * x.x3 + x.x4 * x.x5) / 4, normals=30) < 0.2


def test_retuning_sharpens_the_edges_of_a_box_in_much_noise():
    assert error(box, noise=2, draws=12) < 0.197


def test_the_learnt_link_follows_a_curve_in_a_sum_of_features():
    assert error(lambda x: np.logaddexp(0, 2 * (x.x0 + x.x1 + x.x2 + x.x3)) / 2) < 0.09


@pytest.mark.parametrize(("options", "limit"), [({}, 0.075), ({"level": STRICT}, 0.04)])
def test_caution_leaves_next_to_nothing_of_noise(options, limit):
    spreads = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = draw_features(rng, normals=30)
        predict = fit(x, rng.normal(size=ROWS), **options)
        spreads.append(predict(x).std())
    assert np.mean(spreads) < limit


def test_moultons_factor_keeps_terms_from_fitting_the_clusters_shocks():
    rng = np.random.default_rng(0)
    cluster = np.arange(ROWS) // 30
    x = pd.DataFrame(rng.normal(size=(100, 6))[cluster]).add_prefix("x")
    noise = rng.normal(size=100)[cluster] + rng.normal(size=ROWS)
    predict = fit(x, noise, cluster, level=STRICT)
    assert predict(x).std() < 0.4


def test_moultons_factor_keeps_random_effects_from_fitting_the_clusters_shocks():
    rng = np.random.default_rng(0)
    cluster = np.arange(ROWS) // 15
    x = pd.DataFrame({"job": rng.integers(60, size=200)[cluster]})
    noise = rng.normal(size=200)[cluster] + rng.normal(size=ROWS)
    predict = fit(x, noise, cluster, level=STRICT)
    assert predict(x).std() < 0.2


def test_logistic_probabilities_are_calibrated_for_a_rare_event():
    rng = np.random.default_rng(0)
    x = draw_features(rng)
    truth = expit(-4 + 1.2 * x.x0)
    predict = fit(x, rng.random(ROWS) < truth, family=LOGISTIC)
    assert np.abs(np.log(expit(predict(x)) / truth)).mean() < 0.35


def test_step_halving_copes_with_a_rare_event_that_is_common_in_one_level():
    rng = np.random.default_rng(0)
    x = draw_features(rng)
    truth = np.where(x.region == 3, 0.5, 0.02)
    predict = fit(x, rng.random(ROWS) < truth, family=LOGISTIC)
    assert np.abs(expit(predict(x)) - truth).mean() < 0.015


def test_the_informed_range_holds_a_row_unlike_any_other():
    rng = np.random.default_rng(0)
    x = draw_features(rng)
    truth = x.x0 * x.x1 * x.x2 + x.x0 * x.x1 + x.x0
    predict = fit(x, truth + rng.normal(size=ROWS) / 2)
    extreme = x.iloc[:1].assign(x0=50, x1=50, x2=50)
    assert predict(extreme)[0] < 1.5 * predict(x).max()


def test_score_tests_equal_a_plain_reference():
    rng = np.random.default_rng(0)
    x = draw_features(rng)[["x0", "region"]]
    features = learn_features(x)
    codes = features.encode(x)[0]
    variance = rng.uniform(0.5, 2, ROWS)
    score = rng.normal(size=ROWS) + (x.x0 > 0.4).to_numpy()
    tests = TermSearch(codes, features.grid, np.arange(ROWS)).test_features(score, variance)

    def score_test(shape, *given):
        others = np.column_stack([np.ones(ROWS), *given])
        weighted = others.T * variance
        residual = shape - others @ np.linalg.solve(weighted @ others, weighted @ shape)
        return (residual @ score) ** 2 / (residual**2 @ variance)

    value = features.grid.value[0]
    line = value[codes[0]]
    assert tests.line[0] == pytest.approx(score_test(line))

    best = tests.best_ramp(0)
    ramp = np.interp(line, [value[best.low], value[best.high]], [0, 1])
    assert tests.bend[0] == pytest.approx(score_test(ramp, line))
    best_step = max(score_test(line > cut, line) for cut in np.linspace(-2, 2, 41))
    assert tests.bend[0] >= best_step * (1 - 1e-5)

    best_level = max(score_test(codes[1] == code) for code in np.unique(codes[1]))
    assert tests.single_level[1] == pytest.approx(best_level)


def test_known_products_are_those_that_a_fresh_sum_gives(monkeypatch):
    summed = newton.NewtonFit._normal_equations
    reused = []

    def checked(self, basis):
        gram, gradient = summed(self, basis)
        design = basis.design(self.search.codes, slice(0, ROWS), self.multipliers).astype(float)
        np.testing.assert_allclose(gram, (design * self.information) @ design.T, 1e-4, 1e-2)
        np.testing.assert_allclose(gradient, design @ self.score, 1e-4, 1e-2)
        reused.append(len(self.known_gram))
        return gram, gradient

    monkeypatch.setattr(newton.NewtonFit, "_normal_equations", checked)
    rng = np.random.default_rng(0)
    x = draw_features(rng)
    signal = np.sin(2 * x.x0) + x.x1 * (x.x2 > 0)
    fit(x, signal + rng.normal(size=ROWS))
    assert max(reused) > 10
    fit(x, rng.random(ROWS) < expit(signal), family=LOGISTIC)
