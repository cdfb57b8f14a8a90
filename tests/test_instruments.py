"""Instruments with many values, instrumented doses, and what is known of compliers."""

import numpy as np
import pytest

from mcf import ModifiedCausalForest
from tests.helpers import assert_near, simple, trained


def judged(rows=3000, seed=0, pull=1.0, varies=1.0):
    """Judges differ in leniency, which moves rows with a positive x1 twice as much."""
    rng = np.random.default_rng(seed + 9)
    frame = simple(rows, seed).assign(number=rng.integers(30, size=rows))
    leniency = rng.normal(size=30)[frame.number]
    trait = rng.normal(size=rows)
    frame["urge"] = pull * leniency * (1 + (frame.x1 > 0)) / 2 + trait
    frame["d"] = 1 * (frame.urge > 0)
    tau = 1 + varies * frame.x2
    y = frame.x1 + trait + rng.normal(size=rows) / 2
    return frame.assign(
        judge="j" + frame.number.astype(str),
        leniency=leniency,
        y=y + tau * frame.d,
        y_of_dose=y + tau * frame.urge,
    )


@pytest.fixture(scope="module")
def model():
    return trained(judged(), var_iv_name="judge")


@pytest.mark.parametrize("instrument", ["number", "leniency"])
def test_numbers_serve_whether_they_are_amounts_or_codes(instrument):
    assert_near(trained(judged(), var_iv_name=instrument).predict().ate(), 1, largest_se=0.13)


def test_labels_give_effects_projections_and_compliers(model):
    results = model.predict()
    assert_near(results.ate(), 1, largest_se=0.13)
    assert_near(results.projection(["x2"]), [1, 1], largest_se=0.13)
    means = results.compliers().to_frame().set_index(["feature", "among"])
    assert means.lower["x1", "compliers"] > means.upper["x1", "all rows"]
    assert means.lower["x2", "compliers"] < 0 < means.upper["x2", "compliers"]
    assert results.importance().labels.feature[0] == "x2"


def test_judges_may_be_numbered_court_by_court():
    frame = judged(1500).assign(court=lambda f: f.number // 15)
    model = trained(frame, var_iv_name="number", var_x_name_unord="court")
    assert_near(model.predict().ate(), 1, largest_se=0.2)


def test_new_rows_effects_do_not_follow_compliance():
    rng = np.random.default_rng(3)
    frame = simple(3000).assign(offer=rng.integers(2, size=3000))
    frame["d"] = frame.offer * (rng.random(3000) < np.where(frame.x1 > 0, 0.9, 0.25))
    frame["y"] = frame.d * (1 + frame.x2) + rng.normal(size=3000)
    new = simple(300, seed=1).query("x1 < 0")
    table = trained(frame, var_iv_name="offer").predict(new[["x1", "x2"]]).iate()
    assert np.polyfit(new.x2, table.estimate, 1)[0] == pytest.approx(1, abs=0.2)
    assert np.sqrt(np.mean((table.estimate - new.tau) ** 2)) < 0.3


def test_a_row_does_not_vouch_for_its_own_judge():
    frame = judged(pull=0).assign(judge=lambda f: (f.index % 300).astype(str))
    stage = trained(frame, var_iv_name="judge").predict().first_stage()
    assert_near(stage, 0, largest_se=0.012)  # Each judge's own mean would give 0.16.


@pytest.mark.parametrize("instrument", ["judge", "strict"])
def test_a_dose_may_be_instrumented(instrument):
    frame = judged().assign(strict=lambda f: f.leniency < 0)
    roles = {"var_y_name": "y_of_dose", "var_d_name": "urge", "var_iv_name": instrument}
    model = trained(frame, gen_d_type="continuous", **roles)
    assert_near(model.predict().ate(), 1, largest_se=0.07)
    assert np.corrcoef(model.predict().iate().estimate, frame.x2)[0, 1] > 0.9
    assert model.validator.oob().p_value < 1e-4  # also where the instrument discourages


def test_the_validator_tells_varying_effects_from_varying_compliance(model):
    assert model.validator.pooled().p_value < 1e-4
    assert model.validator.sequential(2).statistic > 3
    flat = trained(judged(varies=0).assign(y=lambda f: f.y + 5 * f.d), var_iv_name="judge")
    assert flat.validator.pooled().p_value > 0.01
    assert_near(flat.validator.quantile_groups(2, folds=2), 6, largest_se=0.4)


def test_saving_and_held_out_rows(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    assert loaded.predict().ate().estimate == model.predict().ate().estimate
    assert_near(loaded.evaluate(judged(1500, seed=1)).ate(), 1, largest_se=0.25)
