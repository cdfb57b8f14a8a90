"""Treatments in two columns: versions of programmes, and crossed treatments."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from mcf import ModifiedCausalForest, NotApplicable, OptimalPolicy, Rule
from mcf.designs import borrowing
from tests.helpers import assert_near, simple, trained

NESTED = {"var_d_name": ["programme", "provider"], "gen_d_type": "nested"}
CROSSED = {"var_d_name": ["a", "b"], "gen_d_type": "crossed"}
NONE = ("none", None)


@pytest.fixture(scope="module")
def frame():
    """Provider "good" adds 1 and takes rows with a high x2. There are 25 others, one of one row."""
    rng = np.random.default_rng(3)
    frame = simple(3000)
    provider = np.where(rng.random(3000) < expit(frame.x2 - 1), "good", rng.integers(24, size=3000))
    frame["provider"] = pd.Series(provider).where(frame.d == 1)
    frame.loc[frame.d.idxmax(), "provider"] = "lone"
    frame["programme"] = np.where(frame.d == 1, "course", "none")
    return frame.assign(y=frame.y + (frame.provider == "good"))


@pytest.fixture(scope="module")
def model(frame):
    return trained(frame, **NESTED)


def test_versions_are_told_apart_and_thin_ones_borrow(model):
    results = model.predict()
    effects = results.ate()
    assert len(effects) == 26
    assert set(effects.labels.control) == {NONE}
    is_good = np.array([version == "good" for _, version in effects.labels.treatment])
    assert_near(effects, 1 + is_good, largest_se=0.4)
    assert effects.estimate[is_good][0] > 1.7
    assert effects.estimate[~is_good].std() < 0.13  # Each alone would have about 0.19.
    assert_near(results.ate(("course", "good"), ("course", "3")), 1, largest_se=0.25)
    assert results.main_effects().estimate == results.ate("course").estimate


def test_a_rows_effect_of_a_version_does_not_inherit_the_mix(frame, model):
    new = pd.DataFrame({"x1": 0, "x2": [-1.0, 1.0]})
    table = model.predict(new).iate(("course", "good"))
    np.testing.assert_allclose(table.estimate, [1, 3], atol=0.35)
    outcomes = model.predict(new).potential_outcomes()
    np.testing.assert_allclose(outcomes[[("course", "good"), NONE]] @ [1, -1], table.estimate)


def test_borrowing_equals_the_plain_posterior(monkeypatch):
    monkeypatch.setattr(borrowing, "SPREADS", np.array([0.5]))
    means = np.array([1.0, 2.0, 0.0, 5.0])
    variances = np.array([0.1, 0.4, np.inf, 2.0])
    fast = borrowing.borrow(means, variances, np.zeros(4, int), noise=1)
    covariance = np.linalg.inv(np.linalg.inv(1e7 + 0.25 * np.eye(4)) + np.diag(1 / variances))
    np.testing.assert_allclose(fast.covariance, covariance, atol=1e-5)
    np.testing.assert_allclose(fast.mean, covariance @ (means / variances), atol=1e-5)


@pytest.mark.parametrize("method", ["policy_tree", "best_policy_score"])
def test_a_rule_chooses_the_pair_and_survives_saving(model, method, tmp_path):
    policy = OptimalPolicy(gen_method=method, var_x_name_ord="x2", pt_depth=1, gen_progress=False)
    model.save(tmp_path / "model", include_data=False)
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    rule = Rule.from_json(policy.solve(model.predict()).to_json(), loaded)
    assert rule.allocate(pd.DataFrame({"x1": [0], "x2": 1}))[0] == ("course", "good")


def test_a_version_that_is_missing_in_some_rows_is_refused(frame):
    gappy = frame.assign(provider=frame.provider.mask(frame.index < 30))
    with pytest.raises(ValueError, match="'provider' is missing in .* but not in all"):
        trained(gappy, **NESTED)
    with pytest.raises(ValueError, match="gen_d_type='nested'"):
        trained(frame, var_d_name=["programme", "provider"])


def test_main_effects_and_interactions(tmp_path):
    rng = np.random.default_rng(5)
    frame = simple(1500).assign(b=rng.choice(["none", "text"], 1500)).rename(columns={"d": "a"})
    frame["y"] += (frame.b == "text") * (0.5 + frame.a)
    model = trained(frame, **CROSSED)
    results = model.predict()
    assert_near(results.main_effects(), [1.5, 1], largest_se=0.1)
    assert_near(results.interactions(), 1, largest_se=0.2)
    assert_near(results.ate((1, "text")), 2.5, largest_se=0.12)
    by_group = results.interactions("x1", bins=2)
    assert by_group.estimate.mean() == pytest.approx(results.interactions().estimate[0], abs=0.01)
    model.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model").predict()
    assert (loaded.interactions().estimate == results.interactions().estimate).all()
    with pytest.raises(NotApplicable, match="no meaning"):
        trained(simple()).predict().interactions()


def test_crossed_treatments_may_have_over_20_pairs():
    rng = np.random.default_rng(6)
    frame = simple(900).assign(a=rng.integers(3, size=900), b=rng.integers(7, size=900))
    frame["y"] = frame.x1 + frame.a + rng.normal(size=900)
    effects = trained(frame, cf_guide=False, lc_cs_cv_k=2, **CROSSED).predict().main_effects()
    assert_near(effects, [1, 2, 0, 0, 0, 0, 0, 0], largest_se=0.25)
