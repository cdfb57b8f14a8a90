"""Each learner of effects, on a truth that it alone finds, and the intervals around them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.designs import draw as draw_design
from benchmarks.simulation import train
from mcf import ModifiedCausalForest
from mcf.centering.weighting import beyond_tails
from mcf.forest import growing
from mcf.learners import Learners, Moments, Stack, error_left
from mcf.learners.additive.learners import Guide
from mcf.learners.boosting import BoostedRules, BoostedTrees
from mcf.learners.causal_forest import CausalForest
from mcf.learners.error_left import ErrorLeft, TermScores
from mcf.learners.kernel import Kernel
from mcf.learners.kernel.matern import matern
from mcf.learners.pursuit import Pursuit
from mcf.learners.pursuit.curves import SHAPES, shapes, slopes
from mcf.learners.pursuit.search import Data, pursue
from mcf.learners.terms import ByTerm
from tests.helpers import QUICK, simple, trained

FEATURES = list("abcde")


def study(effect_of, rows=3000, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=FEATURES)
    frame["t"] = 1 * (rng.random(rows) < expit(frame.e / 2))
    frame["tau"] = effect_of(frame)
    return frame.assign(y=frame.e + (frame.t - 0.5) * frame.tau + noise * rng.normal(size=rows))


def fitted(frame, members=None, **keywords):
    """With the default learners, or with the guide and these `members` for the effects."""

    class Chosen(ModifiedCausalForest):
        _learners_for = staticmethod(lambda _: Learners(effects=Stack((Guide(), *members))))

    kind = ModifiedCausalForest if members is None else Chosen
    roles = {"var_y_name": "y", "var_d_name": "t", "var_x_name_ord": FEATURES}
    return kind(**(roles | QUICK | keywords)).train(frame)


def error_of(model, new):
    return np.sqrt(np.mean((model.predict(new[FEATURES]).iate().estimate - new.tau) ** 2))


def weights_of(model):
    return model.learners.query("target == 'effect on y'").set_index("learner").weight


def ridge(frame):
    return 2 * np.sin(frame.a - frame.b + frame.c - frame.d)


def ring(frame):
    return 3 * np.cos(2.5 * np.hypot(frame.a, frame.b))


def nested(frame):
    return 3.0 * ((frame.a > -0.8) & (frame.b < 0.7) & (frame.c > -0.6) & (frame.d < 0.7))


def patches(frame):
    column, row = (np.floor(2 * frame[x].clip(-1.7, 1.7)).astype(int) for x in "ab")
    return 4 * np.random.default_rng(0).normal(size=(8, 8))[column, row]


def events(rows=3000, seed=0):
    """The treatment adds to the log odds."""
    frame = study(ridge, rows, seed)
    log_odds = 1.5 * frame.a + frame.b - 1
    frame["tau"] = expit(log_odds + 2) - expit(log_odds)
    chance = expit(log_odds + 2 * frame.t)
    return frame.assign(y=1 * (np.random.default_rng([seed, 1]).random(rows) < chance))


def counts(rows=3000, seed=0):
    """The treatment doubles the rate."""
    frame = study(ridge, rows, seed)
    frame["tau"] = np.exp(0.5 * (frame.a + frame.b - frame.c))
    return frame.assign(y=np.random.default_rng([seed, 1]).poisson(frame.tau * (1 + frame.t)))


def amounts(rows=3000, seed=0):
    """Half of all earn nothing, and the treatment doubles the others' earnings."""
    frame = study(ridge, rows, seed)
    rng = np.random.default_rng([seed, 1])
    works = expit(frame.a)
    pay = np.exp(0.5 * (frame.b - frame.c))
    earned = (rng.random(rows) < works) * pay * (1 + frame.t) * rng.gamma(8, 1 / 8, rows)
    return frame.assign(tau=works * pay, y=earned)


def apart(rows=1500, seed=0):
    """Few with a high `a` are treated. The treated all fare alike, and the controls do not."""
    frame = study(ridge, rows, seed)
    rng = np.random.default_rng([seed, 1])
    frame["t"] = 1 * (rng.random(rows) < expit(-3 - 2.5 * frame.a))
    return frame.assign(tau=-2 * frame.a, y=2 * frame.a * (1 - frame.t) + rng.normal(size=rows))


def along_two_ridges(rows=3000, seed=0):
    return study(lambda f: ridge(f) + np.abs(f.a + f.b + f.e), rows, seed)


def level_and_effect_on_a_ridge(rows=3000, seed=0):
    frame = study(ridge, rows, seed)
    return frame.assign(y=frame.y + 2 * np.abs(frame.a - frame.b + frame.c - frame.d))


CASES = [
    (along_two_ridges, ["projection pursuit", "outcomes by projection pursuit"], 0.85),
    (level_and_effect_on_a_ridge, ["outcomes by projection pursuit"], 0.75),
    (events, ["outcomes on their own scale"], 0.75),
    (counts, ["outcomes on their own scale"], 0.75),
    (amounts, ["outcomes on their own scale"], 0.85),
    (apart, ["each arm's outcome alone"], 0.9),
]


@pytest.fixture(scope="module")
def models():
    return {draw: fitted(draw()) for draw, *_ in CASES}


@pytest.mark.parametrize(("draw", "learners", "share"), CASES)
def test_the_default_stack_gains_from_each_model_of_effects(models, draw, learners, share):
    new = draw(1000, seed=1)
    assert weights_of(models[draw])[learners].sum() > 0.4
    assert error_of(models[draw], new) < share * error_of(fitted(draw(), [CausalForest()]), new)


@pytest.mark.parametrize(
    ("effect_of", "learner"),
    [(ring, Kernel()), (nested, BoostedRules()), (patches, BoostedTrees())],
)
def test_the_centerings_learners_mend_what_the_guide_leaves(effect_of, learner):
    frame = study(effect_of, noise=0.5)
    new = study(effect_of, 1000, seed=1).query("abs(a) < 2 and abs(b) < 2")
    mended = fitted(frame, [ByTerm(learner)])
    assert weights_of(mended)[learner.name] > 0.5
    assert error_of(mended, new) < 0.9 * error_of(fitted(frame, []), new)


def test_rules_get_their_weight_after_an_inconclusive_trial():
    frame = draw_design("tree_effect", 3000, seed=2106, p=10)  # here their trial is weak
    assert weights_of(train(frame))["boosted rules"] > 0.2


def first_fold_of_effects(frame, **keywords):
    folds = []

    class Watching(BoostedTrees):
        def trial(self, fold):
            folds.append(fold)

    fitted(frame, [Watching()], **keywords)
    return folds[0]


@pytest.fixture(scope="module")
def folds_of_noise():
    """No effect. Each school's pupils share its features, its arm and most of their noise."""
    schools = study(lambda _: 0, 300)
    pupils = schools.loc[schools.index.repeat(10)].rename_axis("school").reset_index()
    pupils["y"] += np.random.default_rng(1).normal(size=3000) / 2
    weighted = study(lambda _: 0).assign(w=np.random.default_rng(1).lognormal(0, 1.2, 3000))
    return {
        "clusters": first_fold_of_effects(pupils, var_cluster_name="school"),
        "weights": first_fold_of_effects(weighted, var_w_name="w"),
    }


@pytest.mark.parametrize(
    ("kind", "learner", "most"),
    [
        ("clusters", Pursuit(), 0.25),
        ("clusters", ByTerm(Kernel(insists=True)), 0.25),
        ("clusters", ByTerm(BoostedRules()), 1),
        ("weights", ByTerm(Kernel(insists=True)), 0.25),
    ],
)
def test_clusters_and_weights_make_no_pattern_of_noise(folds_of_noise, kind, learner, most):
    fold = folds_of_noise[kind]
    trial = learner.trial(fold)
    change = 0 if trial is None else trial.model.predict(fold.sample.rows, fold.own_guess)
    assert np.std(change) < most


def test_the_design_effect_ignores_the_weights_unit_even_at_a_tie(folds_of_noise):
    fold = folds_of_noise["weights"].thinned(800)
    weight = np.ones(len(fold.everyone))
    weight[np.flatnonzero(fold.trains)[::2]] = 3  # Kish's factor is 1.25
    samples = [replace(fold.everyone, weight=unit * weight) for unit in (1, 0.7, 0.1, 1.3)]
    assert {replace(fold, everyone=each).design_effect for each in samples} == {1.2}


def test_a_change_to_one_arms_effect_leaves_the_others():
    frame = study(nested, 4500, noise=0.5)
    frame["t"] = np.random.default_rng(1).integers(3, size=len(frame))
    frame["y"] = frame.e + (frame.t == 2) * frame.tau + np.random.default_rng(2).normal(size=4500)
    new = study(nested, 1000, seed=1)
    results = fitted(frame, [ByTerm(BoostedRules())]).predict(new[FEATURES])
    assert results.iate(1).estimate.std() < 0.2
    assert np.sqrt(np.mean((results.iate(2).estimate - new.tau) ** 2)) < 0.45


def test_without_the_guide_the_forest_is_alone(frame):
    assert weights_of(trained(frame, cf_guide=False)).index.tolist() == ["causal forest", "stack"]


def test_arms_that_move_together_are_not_modelled_apart():
    frame = apart().assign(y=lambda f: f.y + 2 * f.a * f.t)
    assert weights_of(fitted(frame))["each arm's outcome alone"] == 0


@pytest.mark.parametrize("draw", [draw for draw, *_ in CASES])
def test_a_saved_model_holds_every_learner_of_effects(models, draw, tmp_path):
    model = models[draw]
    new = draw(200, seed=1)[FEATURES]
    effects = model.predict(new).iate()
    assert model.predict(new[7:8]).iate().equals(effects[7:8])

    model.save(tmp_path / "model")
    assert ModifiedCausalForest.load(tmp_path / "model").predict(new).iate().equals(effects)
    model.save(tmp_path / "model", include_data=False)
    without_data = ModifiedCausalForest.load(tmp_path / "model").predict(new).iate()
    assert np.mean(np.abs(without_data.estimate - effects.estimate) / effects.se) < 0.1


@pytest.mark.parametrize("draw", [level_and_effect_on_a_ridge, amounts])
def test_workers_and_the_outcomes_unit_change_nothing(models, draw):
    effects = models[draw].predict().iate()
    assert fitted(draw(), gen_mp_parallel=2).predict().iate().equals(effects)
    in_cents = fitted(draw().assign(y=lambda frame: 100 * frame.y)).predict().iate()
    assert np.mean(np.abs(in_cents.estimate / 100 - effects.estimate) / effects.se) < 0.1


def test_a_large_sample_also_grows_large_trees(monkeypatch, tmp_path):
    tuning = replace(growing.TUNING, rows_per_root=4, large_rows_per_root=40)
    monkeypatch.setattr(growing, "TUNING", tuning)
    model = fitted(study(patches, 4000, noise=0.3), cf_guide=False, cf_boot=200)
    (weights,) = model.study.fit.models[0].stack.weights
    usual, large = np.hsplit(weights[0], 2)
    assert large.sum() > usual.sum()

    new = study(patches, 50, seed=1)[FEATURES]
    model.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    assert loaded.predict(new).iate().equals(model.predict(new).iate())


def test_a_steep_curve_is_not_continued_beyond_the_rows():
    far = pd.DataFrame(np.outer([-2.2, 2.2], [1, -1, 1, -1, 0]), columns=FEATURES)
    for seed in (2, 3):
        assert fitted(study(ridge, seed=seed)).predict(far).iate().estimate.abs().max() < 4.5


# Heavy tails


def test_only_heavy_tails_are_cut():
    rng = np.random.default_rng(0)
    ones = np.ones(10_000)
    assert np.count_nonzero(beyond_tails(rng.normal(size=10_000), ones)) < 25
    heavy = rng.standard_t(2, 10_000)
    assert np.count_nonzero(beyond_tails(heavy, ones)) == 100
    assert np.var(heavy - beyond_tails(heavy, ones)) < np.var(heavy) / 2


def test_individual_effects_withstand_heavy_tails(monkeypatch):
    frame = study(lambda frame: frame.a, noise=0)
    frame["y"] += np.random.default_rng(1).standard_t(1.7, len(frame))

    def error_of_variation():
        effects = fitted(frame, gen_keep_outliers=True).predict().iate()
        return np.std(effects.estimate - frame.tau)

    robust = error_of_variation()
    monkeypatch.setattr("mcf.centering.weighting.beyond_tails", lambda residual, _: 0)
    assert robust < 0.8 * error_of_variation()


# Projection pursuit


def test_the_slopes_are_the_derivatives_of_the_shapes():
    rng = np.random.default_rng(0)
    index = rng.normal(size=(2, 50)).astype(np.float32)
    curves = rng.normal(size=(2, 3, SHAPES))
    w = rng.normal(size=(3, 50)).astype(np.float32)
    rise = shapes(index + 0.01) - shapes(index - 0.01)
    plain = np.einsum("rks,rsi,ki->ri", curves, rise / 0.02, w)
    np.testing.assert_allclose(slopes(index, curves, w), plain, atol=5e-3)


def test_the_search_finds_a_planted_direction_and_none_in_noise():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(6, 2000))
    planted = np.array([1, -1, 1, 0, 0, 0]) / np.sqrt(3)
    noise = rng.normal(size=2000)

    def directions(y):
        data = Data.of(inputs, Moments.of_mean(y, np.ones(2000)))
        return pursue(data, np.zeros((0, 6)), most_directions=3, rival=np.inf, rng=rng).directions

    (found,) = directions(2 * np.abs(planted @ inputs) + noise)
    assert abs(found @ planted) > 0.97
    assert not len(directions(noise))


# The error that is left


def test_neighbours_products_are_those_of_all_pairs_from_two_clusters(monkeypatch):
    monkeypatch.setattr(error_left, "TUNING", replace(error_left.TUNING, neighbours_caution=0))
    rng = np.random.default_rng(0)
    score, information = rng.normal(size=60), rng.uniform(0.5, 1.5, 60)
    cell = rng.integers(4, size=60)
    cluster = np.arange(60) // 3
    pairs = (cell[:, None] == cell) & (cluster[:, None] != cluster)
    plain = (score @ pairs @ score) / (information @ pairs @ information)
    scores = TermScores(score=score, information=information, cluster=cluster)
    assert scores._in_cells(cell) == pytest.approx(plain)


def test_error_is_found_where_it_was_left_and_only_there(models):
    sample = models[along_two_ridges].study.scores.sample
    a, b = sample.rows.values[:2]
    rng = np.random.default_rng(0)
    w = rng.choice([-0.5, 0.5], (len(sample), 1))
    noise = rng.normal(size=len(sample)) / 2
    found = (a + b)[:, None]

    def left(missed):
        moments = Moments(y=w[:, 0] * (a + b + missed) + noise, w=w, weight=sample.weight)
        return ErrorLeft.estimate(
            sample, moments, found, gap=found, roughness=0.2
        ).everywhere.item()

    assert left(missed=0) < 0.04
    assert left(missed=0.7 * np.sin(3 * a)) > 0.2


def test_intervals_cover_what_no_learner_finds():
    def rough(frame):
        return frame.a + frame.b + np.sin(6 * frame.a) * np.sin(6 * frame.b)

    new = study(rough, 1000, seed=1)
    model = fitted(study(rough, 4000, noise=0.5))
    effects = model.predict(new[FEATURES]).iate()
    assert error_of(model, new) > 0.3
    assert new.tau.between(effects.lower, effects.upper).mean() > 0.85


def test_intervals_widen_in_the_tails_of_a_feature_that_matters():
    whole = trained(simple(2000)).study
    left = whole.fit.models[0].stack.error_left
    new = pd.DataFrame({"x1": [0, 3, 0], "x2": [0, 0, 3]})
    middle, idle_tail, tail = left.widening(whole.read_rows(new))
    assert middle == 1
    assert idle_tail < 1.3
    assert tail > 2.5


def test_the_compiled_kernel_is_materns_at_any_distance():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 3)) * np.geomspace(1e-3, 1e3, 200)[:, None]
    centres = rng.normal(size=(37, 3))
    distance = np.linalg.norm(points[:, None] - centres, axis=2)
    values, decay = matern(points, centres)
    np.testing.assert_allclose(decay, np.exp(-distance), rtol=2e-5, atol=1e-15)
    np.testing.assert_allclose(values, (1 + distance) * np.exp(-distance), rtol=2e-5, atol=1e-15)
