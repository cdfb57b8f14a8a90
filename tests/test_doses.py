"""Doses: their distribution, the smoother, slopes, curves, and what is built on them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.dummy import DummyRegressor

from mcf import ModifiedCausalForest, NotApplicable, OptimalPolicy, Rule
from mcf.data.doses import Dose
from mcf.learners.doses import Bins, smooth
from mcf.learners.doses.tilting import fit_tilt, tilted
from tests.helpers import assert_near, simple, trained

DOSES = np.array([0.0, 1.0, 2.0, 4.0])


def gain(frame, dose):
    return (2 + frame.x2) * np.sqrt(dose)


def dosed(rows=2500, seed=0):
    """x1 confounds; a sixth of the rows have no dose; the curve saturates, and grows with x2."""
    rng = np.random.default_rng(seed + 7)
    frame = simple(rows, seed)
    frame["d"] = (2 + frame.x1 + 1.8 * rng.normal(size=rows)).clip(0)
    return frame.assign(y=2 * frame.x1 + gain(frame, frame.d) + rng.normal(size=rows))


def with_doses(frame, **keywords):
    return trained(frame, gen_d_type="continuous", **keywords)


@pytest.fixture(scope="module")
def frame():
    return dosed()


@pytest.fixture(scope="module")
def model(frame):
    return with_doses(frame)


@pytest.mark.parametrize("kind", ["normal", "lognormal", "counts", "mass", "three"])
def test_memberships_have_the_dose_as_their_mean_and_knots_are_no_ones_own(kind):
    rng = np.random.default_rng(0)
    doses = {
        "normal": rng.normal(size=900),
        "lognormal": rng.lognormal(0, 1.5, 900),
        "counts": rng.poisson(3, 900).astype(float),
        "mass": rng.normal(size=900).clip(0),
        "three": rng.choice([0, 0.5, 7.0], 900),
    }[kind]
    dose = Dose.learn(doses, "d")
    np.testing.assert_allclose(dose.mean(dose.memberships(doses)), doses, atol=1e-12)
    rows_at_knots = (doses[:, None] == dose.knots).sum(axis=0)
    assert ((rows_at_knots == 0) | (rows_at_knots >= 10)).all()


def test_the_tilt_recovers_planted_logits():
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(8000), rng.normal(size=8000)])
    shapes = np.linspace(-1, 1, 6)[None]
    truth = softmax(features @ np.vstack([rng.normal(size=6) / 2, 1.5 * shapes]), axis=1)
    got = rng.multinomial(1, truth).astype(float)
    table = fit_tilt(got, np.ones(8000), features, shapes, np.full((1, 1), 1e-3))
    assert np.abs(tilted(features, table) - truth).mean() < 0.005


@pytest.mark.parametrize(
    ("curve", "largest_error"),
    [(lambda d: 2 * d, 0.04), (lambda d: np.sin(7 * d), 0.07), (lambda d: 1.0 * (d > 0.52), 0.06)],
)
def test_the_smoother_adapts_to_lines_waves_and_jumps(curve, largest_error):
    rng = np.random.default_rng(1)
    doses = rng.random(3000)
    bins = Bins.of(doses, np.ones(3000))
    means = bins.means(curve(doses) + rng.normal(size=3000))
    points = np.linspace(0.05, 0.95, 19)
    smoothed = smooth(bins, means, 1 / np.bincount(bins.bin), points, noise=1)
    assert np.sqrt(np.mean((smoothed.estimate - curve(points)) ** 2)) < largest_error
    np.testing.assert_allclose(smoothed.smoother.sum(axis=1), 1, atol=1e-3)


def test_the_curve_and_its_differences_find_the_truth(frame, model):
    results = model.predict()
    truth = np.array([(2 * frame.x1 + gain(frame, dose)).mean() for dose in DOSES])
    assert_near(results.dose_response(DOSES), truth, largest_se=0.12)
    assert_near(results.ate(4, 1), truth[3] - truth[1], largest_se=0.12)
    assert results.ate(4).estimate == results.ate(4, 0).estimate  # the mass is the default control
    high = frame.x2 > 0
    by_group = gain(frame, 4).groupby(high).mean()
    assert_near(model.predict(frame).gate(high, treatment=4, control=0), by_group, largest_se=0.25)


def test_the_weights_alone_remove_the_confounding(frame):
    effect = with_doses(frame, lc_estimator=DummyRegressor()).predict().ate(4, 0)
    plain = frame.y[frame.d.between(3.5, 4.5)].mean() - frame.y[frame.d == 0].mean()
    assert plain > 6
    assert_near(effect, 4, largest_se=0.45)


def test_individual_effects_and_slopes_follow_the_truth(frame, model):
    new = dosed(400, seed=1)
    results = model.predict(new[["x1", "x2"]])
    table = results.iate(4, 1)
    truth = gain(new, 4) - gain(new, 1)
    assert np.sqrt(np.mean((table.estimate - truth) ** 2)) < 0.3
    assert ((table.lower <= truth) & (truth <= table.upper)).mean() > 0.88
    curves = results.potential_outcomes(doses=[1, 4])
    np.testing.assert_allclose(curves[4] - curves[1], table.estimate)

    draws = (2 + new.x1.to_numpy() + 1.8 * np.random.default_rng(0).normal(size=(3000, 1))).clip(0)
    slopes = (2 + new.x2) * ((draws - draws.mean(0)) * np.sqrt(draws)).mean(0) / draws.var(0)
    assert np.sqrt(np.mean((results.iate().estimate - slopes) ** 2)) < 0.25 * slopes.std()
    own = model.predict()
    assert own.iate(4, 1).estimate.mean() == pytest.approx(own.ate(4, 1).estimate[0], abs=0.02)


def test_units_of_the_dose_only_scale_the_slope():
    frame = dosed(500)
    plain = with_doses(frame).predict().ate()
    scaled = with_doses(frame.assign(d=1000 * frame.d + 50)).predict().ate()
    assert 1000 * scaled.estimate == pytest.approx(plain.estimate, abs=0.3 * plain.se[0])
    assert 1000 * scaled.se == pytest.approx(plain.se, rel=0.1)


def test_small_groups_that_confound_are_absorbed():
    rng = np.random.default_rng(0)
    frame = simple(2000).assign(firm=np.arange(2000) // 5)
    quality = rng.normal(size=400)[frame.firm]
    frame["d"] = quality + rng.normal(size=2000)
    frame["y"] = 2 * quality + frame.d + rng.normal(size=2000)
    results = with_doses(frame, var_x_name_unord="firm").predict()
    assert_near(results.ate(), 1, largest_se=0.04)
    assert_near(results.ate(1, -1), 2, largest_se=0.2)


def test_the_curve_says_where_it_has_no_support():
    frame = simple(900)
    frame["d"] = np.random.default_rng(1).random(900) * np.where(frame.x1 > 0.7, 3, 1)
    results = with_doses(frame).predict()
    table = results.dose_response([0.5, 2.5]).to_frame()
    assert table.estimate.isna().tolist() == [False, True]
    assert "hardly ever" in table.note[1]
    assert results.iate(2.5, 0.5).on_support[frame.x1 < 0].mean() < 0.1


def test_the_toolbox_works_on_slopes(model):
    results = model.predict()
    assert results.importance().labels.feature[0] == "x2"
    assert results.projection(["x2"]).estimate[1] > 0.2
    assert model.validator.oob().p_value < 0.001
    x1 = results.balance().differences.set_index("feature").loc["x1"]
    assert x1.before > 0.6
    assert abs(x1.after) < 0.1


@pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])
def test_a_rule_gives_the_dose_where_it_repays_its_cost(model, method):
    policy = OptimalPolicy(
        gen_method=method,
        var_x_name_ord="x2",
        pt_depth=1,
        other_doses=[0, 4],
        other_cost_per_dose=1,
        gen_progress=False,
    )
    rule = Rule.from_json(policy.solve(model.predict()).to_json(), model)
    assert rule.allocate(pd.DataFrame({"x1": 0, "x2": [-1, 1]})).tolist() == [0, 4]
    gains = policy.evaluate(model.predict(), folds=2)
    assert_near(gains.select(0), 2 / np.sqrt(2 * np.pi), largest_se=0.3)


@pytest.mark.parametrize("include_data", [True, False])
def test_a_saved_model_gives_the_same_curves(model, tmp_path, include_data):
    new = dosed(50, seed=2)[["x1", "x2"]]
    model.save(tmp_path / "model", include_data=include_data)
    loaded = ModifiedCausalForest.load(tmp_path / "model").predict(new).iate(4, 1)
    tolerance = 0 if include_data else 0.3
    np.testing.assert_allclose(
        loaded.estimate, model.predict(new).iate(4, 1).estimate, atol=tolerance
    )


def test_held_out_rows_have_their_own_curve(model):
    assert_near(model.evaluate(dosed(1200, seed=3)).ate(4, 1), 2, largest_se=0.2)


def test_mistakes_are_named(frame, model):
    with pytest.raises(ValueError, match="gen_d_type='continuous'"):
        trained(frame)
    with pytest.raises(ValueError, match="3 values or more"):
        with_doses(simple())
    with pytest.raises(NotApplicable, match="The dose 'd' is 99999"):
        with_doses(frame.assign(d=frame.d.mask(frame.index == 3, 99999)))
    with pytest.raises(ValueError, match="outside the range"):
        model.predict().ate(400, 1)
    with pytest.raises(ValueError, match="other_doses"):
        OptimalPolicy(var_x_name_ord="x1").solve(model.predict())
    with pytest.raises(NotApplicable, match="no meaning"):
        model.predict().atet()
