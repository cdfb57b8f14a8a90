"""Many related outcomes share their models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from mcf import ModifiedCausalForest
from mcf.centering import OUTCOME
from mcf.learners import Moments
from mcf.learners.sharing.leaders import find_leaders
from tests.helpers import assert_near, trained

SIZES = np.array([1, 0.9, 0.8, 0.7, 0.6, -0.6, 0.5, 0.8])
OUTCOMES = [f"y{j}" for j in range(len(SIZES))]


def related(rows=1000, seed=0):
    """One pattern of effects, in a size of its own for each outcome."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x1", "x2"])
    frame["tau"] = 1 + 1.5 * np.sin(2 * frame.x2)
    frame["d"] = 1 * (rng.random(rows) < expit(0.7 * frame.x1))
    for name, size in zip(OUTCOMES, SIZES, strict=True):
        frame[name] = 2 * frame.x1 + frame.d * size * frame.tau + rng.normal(size=rows)
    return frame


@pytest.fixture(scope="module")
def together():
    return trained(related().assign(never=0.0), var_y_name=[*OUTCOMES, "never"])


def errors(model, outcomes):
    """The IATEs' errors and standard errors, each (outcomes, new rows)."""
    new = related(300, seed=1)
    tables = [model.predict(new).iate(outcome=OUTCOMES[j]) for j in outcomes]
    truth = np.outer(SIZES[outcomes], new.tau)
    return np.array([each.estimate for each in tables]) - truth, np.array([t.se for t in tables])


def test_related_outcomes_gain_from_each_other(together):
    judged = [0, 4, 5]
    alone = trained(related(), var_y_name=[OUTCOMES[j] for j in judged])
    error, se = errors(together, judged)
    assert np.mean(error**2) < 0.7 * np.mean(errors(alone, judged)[0] ** 2)
    assert np.mean(np.abs(error) < 1.96 * se) > 0.93

    shared, own = together.predict().ate().select(judged), alone.predict().ate()
    assert (np.abs(shared.estimate - own.estimate) < own.se).all()
    np.testing.assert_allclose(shared.se, own.se, rtol=0.1)


def test_the_order_of_the_outcomes_does_not_matter(together):
    reverse = trained(related().assign(never=0.0), var_y_name=["never", *OUTCOMES[::-1]])
    for ours, theirs in zip(errors(together, [1]), errors(reverse, [1]), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_an_outcome_that_never_varies_takes_nothing_from_the_others(together):
    table = together.predict(related(20, seed=2)).iate(outcome="never")
    assert not table.estimate.any()


def test_large_average_effects_take_no_precision_from_any_outcome(together):
    frame = related()
    frame["flat"] = 8 * frame.d + np.random.default_rng(3).normal(size=len(frame))
    frame["fee"] = 3.7 * frame.d
    frame["cost"] = frame.d * (1000 + frame.x2)
    model = trained(frame, var_y_name=[*OUTCOMES, "flat", "fee", "cost"], gen_keep_outliers=True)
    fit = model.study.fit
    assert fit.centering.leaders and fit.models[0].stack.leaders
    assert not fit.centering.models[OUTCOME][-2].weight_in_sums.any()

    results, usual = model.predict(), together.predict()
    assert results.ate(outcome="flat").se < 0.08
    assert results.ate(outcome="y0").se < 1.1 * usual.ate(outcome="y0").se
    assert results.iate(outcome="y0").se.median() < 1.3 * usual.iate(outcome="y0").se.median()


def test_a_rough_confounder_of_one_outcome_is_adjusted_for():
    frame = related(2000, seed=1)
    rng = np.random.default_rng(100)
    frame[["x3", "x4"]] = rng.normal(size=(2, len(frame))).T
    wave = np.sin(2.5 * (frame.x3 + frame.x4))
    frame["d"] = 1 * (rng.random(len(frame)) < expit(1.2 * wave))
    for name in OUTCOMES:
        frame[name] = 2 * frame.x1 + frame.d + rng.normal(size=len(frame))
    frame["y0"] += 2 * wave
    model = trained(frame, var_y_name=OUTCOMES[:6], var_x_name_ord=["x1", "x2", "x3", "x4"])
    assert model.study.fit.centering.leaders
    assert_near(model.predict().ate(outcome="y0"), 1, largest_se=0.08)


def test_training_rows_and_new_rows_get_effects_on_one_scale(together):
    frame = related()
    out_of_bag = together.predict().iate(outcome="y5").estimate
    as_new = together.predict(frame.assign(x1=frame.x1 + 0.01).set_axis(frame.index + 5000))
    gap = as_new.iate(outcome="y5").estimate.to_numpy() - out_of_bag
    assert abs(gap.mean()) < 0.03 and gap.std() < 0.25 * out_of_bag.std()


def test_a_file_holds_the_shared_models_once(together, tmp_path):
    new = related(50, seed=2)
    expected = together.predict(new).iate(outcome="y3")
    together.save(tmp_path / "full")
    loaded = ModifiedCausalForest.load(tmp_path / "full")
    pd.testing.assert_frame_equal(loaded.predict(new).iate(outcome="y3"), expected)
    first, *_, last = loaded.study.fit.models.values()
    assert first.stack.leaders[0] is last.stack.leaders[0]

    together.save(tmp_path / "bare", include_data=False)
    pooled = ModifiedCausalForest.load(tmp_path / "bare").predict(new).iate(outcome="y3")
    assert (abs(pooled.estimate - expected.estimate) < expected.se).all()


def test_without_sharing_an_outcome_gets_what_it_would_alone():
    frame = related(400)
    apart = trained(frame, var_y_name=OUTCOMES[:6], gen_share_outcomes=False, lc_cs_cv_k=2)
    alone = trained(frame, var_y_name="y2", lc_cs_cv_k=2)
    assert apart.predict().ate(outcome="y2").estimate == pytest.approx(
        alone.predict().ate().estimate
    )


def leaders_of(patterns, sample):
    rng = np.random.default_rng(0)
    y = patterns + rng.normal(size=patterns.shape)
    return find_leaders(Moments.of_mean(y, sample.weight), slice(None), sample, rng)


def test_there_is_a_leader_for_each_pattern_unless_they_are_too_many(together):
    sample = together.study.scores.sample
    a, b = sample.values
    loadings = np.random.default_rng(1).normal(size=(4, 9))
    patterns = np.column_stack([a, np.abs(b), a * b, b])

    two = patterns[:, :2] @ loadings[:2]
    leaders = leaders_of(two, sample)
    assert leaders.weights.shape == (9, 2)
    rest = two - two @ leaders.weights @ leaders.loadings
    assert rest.var(axis=0).sum() < 0.02 * two.var(axis=0).sum()
    assert leaders_of(patterns @ loadings, sample) is None
