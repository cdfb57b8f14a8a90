"""Shapley shares of individual effects."""

import numpy as np
import pytest

from benchmarks.explaining import ACTIVE, draw, exact_shares
from mcf.data import Rows
from mcf.diagnostics.shapley import Game
from tests.helpers import simple, trained
from tests.test_presentation import shown

NAMES = [f"x{feature}" for feature in range(6)]


@pytest.fixture(scope="module")
def frame():
    return draw(features=6, rows=500).rename(index="person {}".format)


@pytest.fixture(scope="module")
def model(frame):
    return trained(frame, var_x_name_ord=NAMES, cf_boot=8, gen_labels={"x0": "_age in $"})


def test_shares_are_shapleys_and_add_up_to_the_effect(frame, model):
    rows = frame.head(4)
    results = model.predict(rows)
    shares = results.explain()
    assert list(shares) == ["base", *NAMES]
    assert shares.index.equals(rows.index)
    np.testing.assert_allclose(shares.sum(axis=1), results.iate().estimate)

    function = results.effect_function()
    exact = [exact_shares(function, row, frame[NAMES]) for _, row in rows[NAMES].iterrows()]
    spread = function(frame).std()
    np.testing.assert_allclose(shares[NAMES], exact, atol=0.02 * spread)
    assert shares[NAMES[ACTIVE:]].abs().mean().max() < 0.05 * spread


def test_minor_features_get_their_shares_from_fewer_walks():
    slopes = np.array([1, -1, *[0.05] * 8])
    values = np.random.default_rng(0).normal(size=(10, 300))
    population = Rows(codes=np.zeros(values.shape, int), values=values)
    asked = []

    def function(rows, sketch):
        asked.append(len(rows))
        return slopes @ rows.values

    game = Game(function=function, features=np.arange(10))
    shares = game.shares(population, population, np.ones(300), 40, np.random.default_rng(1))
    exact = slopes * (values.T - values.mean(axis=1))
    np.testing.assert_allclose(shares, exact, atol=0.04)
    assert sum(asked) < 0.6 * 300 * 40 * 20


def test_sketches_read_few_trees_and_average_to_the_model(frame):
    study = trained(frame, var_x_name_ord=NAMES, cf_boot=1000).study
    rows = study.read_rows(frame.head(50))
    whole = study.fit.predict(rows, 0).estimate[:, 1]
    sketches = np.array([study.fit.sketched(k).predict(rows, 0).estimate[:, 1] for k in range(40)])
    error = np.abs(sketches - whole).mean()
    assert 0 < 4 * np.abs(sketches.mean(axis=0) - whole).mean() < error < 0.1 * whole.std()


def test_new_rows_share_one_base_which_is_the_mean_prediction(frame, model):
    new = frame[NAMES].head(5).reset_index(drop=True) + 0.5
    results = model.predict(new)
    function = results.effect_function()
    np.testing.assert_allclose(function(new.to_numpy()), results.iate().estimate)
    base = results.explain(walks=30).base
    assert np.ptp(base) < 1e-6
    assert base[0] == pytest.approx(function(frame).mean(), abs=0.02)


def test_a_constant_feature_is_not_needed_and_has_no_share():
    model = trained(simple().assign(year=2020), var_x_name_ord=["x1", "x2", "year"], cf_boot=8)
    results = model.predict(simple(5, seed=1))
    assert not results.explain(walks=2).year.any()
    assert results.plot_explanation(walks=2).has_data()


def test_the_shares_of_two_doses_are_in_proportion_to_their_distance():
    frame = simple(400)
    dose = np.random.default_rng(1).uniform(0, 4, 400)
    frame = frame.assign(d=dose, y=frame.y - frame.d * frame.tau + dose * frame.tau)
    results = trained(frame, gen_d_type="continuous", cf_boot=8).predict(frame.head(20))
    for contrast, distance in [({}, 1), ({"treatment": 3, "control": 1}, 2)]:
        shares = results.explain(**contrast, walks=8)
        assert np.polyfit(frame.x2.head(20), shares.x2, 1)[0] == pytest.approx(distance, rel=0.2)


def test_the_plots_show_one_row_or_all(frame, model):
    results = model.predict(frame.head(12))
    text = shown(results.plot_explanation("person 3"))
    assert f"_age in $: {frame.x0['person 3']:.4}" in text
    effect = float(text.partition("predicted effect: ")[2].split()[0])
    assert effect == pytest.approx(results.iate().estimate["person 3"], abs=0.01)

    ax = results.plot_explanation()
    assert [len(points.get_offsets()) for points in ax.collections] == [12] * len(NAMES)
    with pytest.raises(ValueError, match="0 rows of iate.. have the label 'nobody'"):
        results.plot_explanation("nobody")
