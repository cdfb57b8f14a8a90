"""Each learner of the centering, against a plain reference and on a truth that only it can find."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit

from mcf import ModifiedCausalForest
from mcf.learners import Learners, Stack
from mcf.learners.additive.learners import AdditiveOutcome
from mcf.learners.boosting import BoostedTrees
from mcf.learners.boosting.kernels import best_splits, grow_tree, indicators
from mcf.learners.boosting.rules import _eliminate, _table
from mcf.learners.kernel.matern import matern
from mcf.learners.kernel.metric import MetricSearch
from mcf.learners.kernel.ridge import Ridge, among_centres
from mcf.learners.random_forest import ResidualForest
from mcf.learners.random_forest.trees import RandomForest
from tests.helpers import QUICK, assert_near, simple, trained

FEATURES = list("abcde")


def confounded(confounder_of, rows=3000, seed=0):
    """The effect is 1, and `truth` is E[y | features]."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=FEATURES)
    frame = frame.assign(region=rng.integers(8, size=rows), year=rng.integers(9, size=rows))
    confounder = confounder_of(frame)
    frame["e_true"] = expit(np.clip(confounder, -2, 2))
    frame["t"] = 1 * (rng.random(rows) < frame.e_true)
    noise = rng.normal(size=rows)
    return frame.assign(y=confounder + frame.t + noise, truth=confounder + frame.e_true)


def fitted(frame, kind=ModifiedCausalForest, **keywords):
    roles = {"var_y_name": "y", "var_d_name": "t", "var_x_name_ord": [*FEATURES, "region", "year"]}
    return kind(**(roles | QUICK | keywords)).train(frame)


def with_outcomes(*members):
    learners = Learners(outcomes=Stack(members))
    return type(
        "Chosen", (ModifiedCausalForest,), {"_learners_for": staticmethod(lambda _: learners)}
    )


def error_of(model, frame):
    return np.mean((model.centering.y_predicted - frame.truth) ** 2)


def weights_of(model, target):
    return model.learners.query("target == @target").set_index("learner").weight


def rotated(frame):
    return 1.5 * np.sin(1.3 * (frame.a - frame.b + frame.c))


def ring(frame):
    return 1.5 * np.cos(1.6 * np.hypot(frame.a - frame.b, frame.b + frame.c))


def nested(frame):
    first = (frame.a > -0.5) & (frame.b < 0.5) & (frame.c > -0.6) & (frame.d < 0.7) & (frame.e > -1)
    return 2.5 * first - 2.5 * (
        (frame.a <= -0.5) & (frame.b > -0.7) & (frame.c < 1) & (frame.e < 1)
    )


def by_cell(frame):
    return np.random.default_rng(1).normal(size=(8, 9))[frame.region, frame.year]


@pytest.fixture(scope="module")
def studies():
    frames = {shape: confounded(shape) for shape in (rotated, ring, nested, by_cell)}
    return {shape: (frame, fitted(frame)) for shape, frame in frames.items()}


@pytest.mark.parametrize(
    ("shape", "learner"),
    [
        (rotated, "projection pursuit"),
        (ring, "kernel"),
        (nested, "boosted rules"),
        (by_cell, "cell effects"),
    ],
)
def test_each_learner_carries_its_own_kind_of_confounder(studies, shape, learner):
    frame, model = studies[shape]
    table = model.learners.query("target == 'y'").set_index("learner")
    assert table.weight[learner] > 0.5
    assert table.loss["stack"] < table.loss["additive model"] - 0.03
    assert error_of(model, frame) < 0.12
    assert_near(model.predict().ate(), 1, largest_se=0.07)


@pytest.mark.parametrize("learner", [BoostedTrees(), ResidualForest()])
def test_trees_and_the_random_forest_mend_what_the_additive_model_leaves(learner):
    def patches(frame):
        column, row = (np.floor(2 * frame[x].clip(-1.7, 1.7)).astype(int) for x in "ab")
        return 3 * np.random.default_rng(0).normal(size=(8, 8))[column, row]

    frame = confounded(patches, rows=4000)
    alone = fitted(frame, with_outcomes(AdditiveOutcome()))
    mended = fitted(frame, with_outcomes(AdditiveOutcome(), learner))
    assert weights_of(mended, "y")[learner.name] > 0.5
    assert error_of(mended, frame) < 0.85 * error_of(alone, frame)


def test_the_default_stack_tries_all_learners_and_drops_those_that_gain_nothing():
    table = trained(simple(2000).assign(y=lambda f: f.y - f.d * f.x2)).learners
    tried = ["cell effects", "kernel", "boosted rules", "boosted trees", "random forest"]
    for target, learners in {"d": tried, "y": [*tried, "projection pursuit"]}.items():
        rows = table[table.target == target].set_index("learner")
        assert list(rows.index) == ["additive model", *learners, "stack"]
        assert rows.loss[learners].isna().sum() >= len(learners) - 1
    of_effects = table.query("target == 'effect on y'").set_index("learner")
    assert list(of_effects.index[:2]) == ["additive model", "causal forest"]
    assert of_effects.loss.isna().sum() >= 5


def test_the_tables_losses_are_those_of_the_centering(studies):
    frame, model = studies[rotated]
    brier = model.learners.query("target == 't' and learner == 'stack'").loss.item()
    assert brier == pytest.approx(np.mean((frame.t - model.centering.propensity_1) ** 2), rel=1e-4)


def test_propensities_are_learnt_and_stay_calibrated(studies):
    frame, model = studies[rotated]
    propensity = model.centering.propensity_1
    assert np.mean((propensity - frame.e_true) ** 2) < 0.25 * frame.e_true.var()
    assert np.polyfit(propensity, frame.e_true, 1)[0] == pytest.approx(1, abs=0.15)


def test_values_are_read_more_finely_than_their_bins():
    frame = confounded(lambda frame: frame.a / 2)
    exact = 100 * (frame.a + frame.b + frame.c)
    frame = frame.assign(y=frame.y + exact, truth=frame.truth + exact)
    assert error_of(fitted(frame), frame) < 0.15
    assert error_of(fitted(frame, with_outcomes(AdditiveOutcome())), frame) > 1


def test_a_feature_that_names_the_cluster_does_not_move_its_new_rows():
    frame = confounded(lambda frame: 0 * frame.a).assign(c=lambda f: f.index // 3)
    size, own_level = np.random.default_rng(1).normal(size=(2, 1000))
    frame = frame.assign(a=size[frame.c], y=frame.y + 2 * own_level[frame.c])
    study = fitted(frame, var_cluster_name="c").study
    assert study.centering.groupings()
    assert study.centering.prognosis(study.scores.sample.rows, 0).level.std() < 0.5


def test_a_ratio_of_skewed_amounts_is_found():
    frame = confounded(lambda frame: 1.5 * np.cos(1.6 * (frame.a - frame.b)))
    frame[["a", "b"]] = np.exp(1.5 * frame[["a", "b"]])
    assert error_of(fitted(frame), frame) < 0.12


@pytest.mark.parametrize("shape", [rotated, ring, nested, by_cell])
def test_a_saved_model_holds_every_learner(studies, shape, tmp_path):
    frame, model = studies[shape]
    new = confounded(shape, rows=200, seed=1)
    outcomes = model.predict(new).potential_outcomes()
    assert np.mean((outcomes[0] - (new.truth - new.e_true)) ** 2) < 0.15
    assert model.predict(new[7:8]).potential_outcomes().equals(outcomes[7:8])

    model.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    assert loaded.predict(new).potential_outcomes().equals(outcomes)
    assert loaded.learners.equals(model.learners)
    assert str(loaded.predict()) == str(model.predict())

    model.save(tmp_path / "model", include_data=False)
    without_data = ModifiedCausalForest.load(tmp_path / "model").predict(new).potential_outcomes()
    assert np.mean((without_data - outcomes) ** 2) < 0.01


def test_workers_and_units_change_nothing(studies):
    frame, model = studies[rotated]
    assert fitted(frame, gen_mp_parallel=2).predict().iate().equals(model.predict().iate())
    in_cents = fitted(frame.assign(y=100 * frame.y + 1e6, a=frame.a / 1000))
    np.testing.assert_allclose(
        in_cents.predict().ate().estimate, 100 * model.predict().ate().estimate, rtol=2e-3
    )


def test_by_learner_shows_which_learners_get_it_right(studies):
    _, model = studies[rotated]
    results = model.predict()
    by_learner = results.by_learner()
    estimate = by_learner.to_frame().set_index("learner").estimate
    assert estimate["stack"] == results.ate().estimate[0]
    assert estimate["random forest"] > estimate["kernel"] + 0.2
    assert abs(estimate["kernel"] - 1) < 0.2
    ticks = [tick.get_text() for tick in by_learner.plot().get_yticklabels()]
    assert ticks == estimate.index.tolist()


def test_by_learner_passes_no_unadjusted_difference_off_as_a_learners():
    def estimates(rows):
        frame = simple(rows)
        table = trained(frame).predict().by_learner().to_frame().set_index("learner")
        return table.estimate, frame.groupby("d").y.mean().diff()[1]

    assert estimates(90)[0].index.tolist() == ["additive model", "stack"]
    adjusted, unadjusted = estimates(120)
    assert len(adjusted) == 8
    assert (adjusted < unadjusted - 0.2).all()


@pytest.mark.parametrize(("shape", "term"), [(rotated, "a × b × c"), (by_cell, "region × year")])
def test_balance_checks_what_the_learners_found(studies, shape, term):
    table = studies[shape][1].predict().balance().to_frame().set_index("feature")
    learnt = table.loc[f"{term} (as learnt)"]
    assert abs(learnt.before) > 0.3
    assert abs(learnt.after) < 0.1


@pytest.mark.parametrize("cross_fitted", [True, False])
def test_the_plain_method_is_a_random_forest_alone(frame, cross_fitted, tmp_path):
    model = trained(frame, lc_estimator="random_forest", lc_cs_cv=cross_fitted)
    centering = model.learners.query("target in ('d', 'y') and learner != 'stack'")
    assert centering.learner.tolist() == ["random forest", "random forest"]
    (forests,) = model.study.centering.models["outcome"][0].members
    assert len(forests.models[0].forest.roots) == 100
    assert not model.study.scores.remainder.any()
    assert abs(model.predict().ate().estimate[0] - 1) < 0.6

    model.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    new = simple(20, seed=1)
    assert loaded.predict(new).potential_outcomes().equals(model.predict(new).potential_outcomes())
    assert loaded.get_params()["lc_estimator"] == "random_forest"


# Plain references


@pytest.fixture(scope="module")
def search():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(700, 3)).astype(np.float32)
    y = np.sin(inputs[:, 0] - inputs[:, 1]) + rng.normal(size=700) / 2
    weight = rng.uniform(0.5, 1.5, 700)
    return MetricSearch(inputs=inputs, centres=inputs[:25], y=y, weight=weight / weight.mean())


def test_the_ridge_is_the_posterior_of_its_model(search):
    fit = Ridge.fit(search.inputs, search.centres, search.y, search.weight)
    distance = cdist(search.inputs, search.centres)
    kernel = (1 + distance) * np.exp(-distance)
    np.testing.assert_allclose(matern(search.inputs, search.centres)[0], kernel, atol=1e-6)

    root = np.sqrt(search.weight)
    columns = (kernel - np.average(kernel, axis=0, weights=search.weight)) * root[:, None]
    y = (search.y - np.average(search.y, weights=search.weight)) * root
    prior = np.linalg.inv(fit.ridge * among_centres(search.centres))
    covariance = np.eye(700) + columns @ prior @ columns.T
    dual = np.linalg.solve(covariance, y)
    np.testing.assert_allclose(fit.coefficients, prior @ columns.T @ dual, atol=1e-3)
    evidence = -(700 * np.log(y @ dual / (y @ y)) + np.linalg.slogdet(covariance)[1]) / 2
    assert fit.evidence == pytest.approx(evidence, abs=1e-2)


def test_the_gradients_match_finite_differences(search, monkeypatch):
    matrix = np.array([[1, 0.3, 0], [-0.5, 0.8, 0.1], [0, 0.2, 0.6]])
    fit = search.fit(matrix)
    change = 2e-3 * np.random.default_rng(1).normal(size=(3, 3))

    def evidence_at_the_same_ridge(matrix):
        largest = search.fit(matrix).eigenvalues.max()
        with monkeypatch.context() as patch:
            patch.setattr("mcf.learners.kernel.ridge.RIDGES", np.array([fit.ridge / largest]))
            return search.fit(matrix).evidence

    rise = evidence_at_the_same_ridge(matrix + change) - evidence_at_the_same_ridge(matrix - change)
    slope = search.evidence_gradient(matrix, fit)
    assert rise / 2 == pytest.approx((slope * change).sum(), rel=0.03)


@pytest.fixture(scope="module")
def coded():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 9, (3, 300)).astype(np.uint16)
    return codes, np.full(3, 9), rng.normal(size=300) + (codes[1] > 4), rng.uniform(0.5, 2, 300)


def test_the_best_split_is_that_of_brute_force(coded):
    codes, size, y, weight = coded
    parents = _table([(), ((0, 5, 1), (2, 1, 0))])
    inside = [np.ones(300, bool), (codes[0] <= 5) & (codes[2] > 1)]
    np.testing.assert_array_equal(indicators(codes, parents), inside)

    def loss(rows):
        return weight[rows] @ (y[rows] - np.average(y[rows], weights=weight[rows])) ** 2

    splits = best_splits(codes, size, np.arange(3), parents, y, weight, 40)
    for rows, split in zip(inside, splits, strict=True):
        sides = {
            (f, c): (rows & (codes[f] <= c), rows & (codes[f] > c)) for f, c in np.ndindex(3, 9)
        }
        allowed = {key: pair for key, pair in sides.items() if min(map(np.sum, pair)) >= 40}
        gains = {key: loss(rows) - sum(map(loss, pair)) for key, pair in allowed.items()}
        best = max(gains, key=gains.get)
        np.testing.assert_allclose(split, [gains[best], *best])


@pytest.mark.parametrize(("sure", "share"), [(0.0, 1), (1e9, 0.1)])
def test_a_tree_takes_a_sure_split_whole_and_a_doubtful_one_by_the_rate(coded, sure, share):
    codes, size, y, weight = coded
    nodes, values = grow_tree(codes, size, np.arange(3), y, weight, 10, 3, 0.1, sure)
    predicted = RandomForest(nodes=nodes, values=values, roots=np.zeros(1, int)).predict(codes)
    _, leaf = np.unique(predicted, return_inverse=True)
    means = np.bincount(leaf, weight * y) / np.bincount(leaf, weight)
    np.testing.assert_allclose(predicted, share * (means[leaf] - np.average(y, weights=weight)))
    assert np.bincount(leaf).min() >= 10


def test_elimination_leaves_least_squares_on_the_significant_columns():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(500, 6))
    columns[:, 1] += columns[:, 0]
    y = columns[:, 0] - columns[:, 3] + rng.normal(size=500)
    coefficients, _ = _eliminate(columns.T @ columns, columns.T @ y, np.full(6, 15.0))
    assert np.flatnonzero(coefficients).tolist() == [0, 3]
    plain = np.linalg.lstsq(columns[:, [0, 3]], y)[0]
    np.testing.assert_allclose(coefficients[[0, 3]], plain, rtol=1e-2)
