"""Which rows a frame holds: training rows, new ones, copies, and rows that were held out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mcf import ModifiedCausalForest, NotApplicable, OptimalPolicy, rate
from mcf.data.copies import find_copies
from tests.helpers import assert_near, simple, trained


@pytest.fixture(scope="module")
def rows():
    """The effect is 1 + x2, less 1 or plus 1 by a column `side` that is not a feature."""
    frame = simple(1500)
    rng = np.random.default_rng(5)
    seconds = pd.to_timedelta(rng.random(1500) * 3e7, unit="s")
    frame = frame.assign(side=rng.integers(2, size=1500), day=pd.Timestamp("2020-01-01") + seconds)
    return frame.assign(y=frame.y + frame.d * (2 * frame.side - 1))


@pytest.fixture(scope="module")
def fitted(rows):
    return trained(rows, var_x_name_ord=["x1", "x2", "day"], var_x_name_unord="g")


def new_rows(count=1000, seed=1):
    return simple(count, seed).assign(day=pd.Timestamp("2020-06-01"))


@pytest.fixture(scope="module")
def held_out(fitted):
    return fitted.evaluate(new_rows())


def coarse(count, seed):
    frame = simple(count, seed)
    return frame.assign(x1=frame.x1 > 0, x2=frame.x2 > 0, y=frame.y > 1)


@pytest.fixture(scope="module")
def coarse_model():
    return trained(coarse(600, 0))


# Recognising training rows

NUMBERS = ["x1", "x2", "y"]
CHANGES = {
    "nothing": lambda f: f,
    "six decimals": lambda f: f.round(dict.fromkeys(NUMBERS, 6)),
    "two decimals": lambda f: f.round(dict.fromkeys(NUMBERS, 2)),
    "five digits": lambda f: f.assign(
        **{n: f[n].map(lambda v: float(f"{v:.5g}")) for n in NUMBERS}
    ),
    "single precision": lambda f: f.astype(dict.fromkeys(NUMBERS, "float32")),
    "seconds": lambda f: f.astype({"day": "datetime64[s]"}),
    "days": lambda f: f.assign(day=f.day.dt.floor("D")),
    "no outcomes": lambda f: f.drop(columns=["y", "d"]),
    "merged": lambda f: f.merge(pd.DataFrame({"g": list("cab"), "other": range(3)})),
}


@pytest.mark.parametrize("change", CHANGES)
def test_training_rows_are_known_by_their_content(fitted, rows, change):
    changed = CHANGES[change](rows.sort_values("x1").reset_index(drop=True))
    expected = fitted.predict(rows).gate("side").estimate
    assert_allclose(fitted.predict(changed).gate("side").estimate, expected)


def test_a_subset_under_a_new_index_keeps_its_scores(fitted, rows):
    subset = fitted.predict(rows[rows.side == 1].reset_index(drop=True)).ate()
    assert subset.estimate == pytest.approx(fitted.predict(rows).gate("side").estimate[1])


def test_known_rows_keep_their_scores_among_new_and_repeated_ones(fitted, rows):
    alone = fitted.predict(rows).gate("side")
    one_more = fitted.predict(pd.concat([rows, rows.head(1).assign(x1=0.0)], ignore_index=True))
    assert "1,500 training rows, predicted out of bag; 1 new" in str(one_more)
    assert_allclose(one_more.gate("side").estimate, alone.estimate, atol=0.01)
    assert_allclose(one_more.gate("side").se, alone.se, rtol=0.02)
    twice = fitted.predict(pd.concat([rows, rows])).gate("side")
    assert_allclose([twice.estimate, twice.se], [alone.estimate, alone.se])

    new = new_rows().query("x2 > 0")
    expected = (1500 * alone.estimate.mean() + new.tau.sum()) / (1500 + len(new))
    assert_near(fitted.predict(pd.concat([rows, new])).ate(), expected, 0.12)


def test_coincidence_is_not_identity(coarse_model):
    fresh = coarse(600, 1)
    for frame in (fresh, fresh[["x1", "x2"]], fresh.sort_values(NUMBERS, ignore_index=True)):
        assert not coarse_model.predict(frame).population.scored.any()

    reordered = coarse(600, 0).sort_values("tau", ignore_index=True)
    assert coarse_model.predict(reordered).population.scored.all()


def test_what_depends_on_rows_that_cannot_be_told_is_refused(coarse_model):
    frame = coarse(600, 0)
    part = frame.sample(150, random_state=0)
    assert coarse_model.predict(part).population.scored.all()
    unlabelled = part.reset_index(drop=True)
    swapped = frame.drop(columns=["y", "d"]).sort_values("tau", ignore_index=True)
    for unclear in (unlabelled, swapped):
        results = coarse_model.predict(unclear)
        assert "cannot be told" in " ".join(str(results).split())
        with pytest.raises(NotApplicable, match="cannot be told"):
            results.gate("g")
    assert len(coarse_model.predict(swapped).gate("x1")) == 2
    with pytest.raises(NotApplicable, match="cannot be told"):
        coarse_model.predict(unlabelled).ate()
    with pytest.raises(NotApplicable, match="cannot be told"):
        coarse_model.evaluate(unlabelled)
    assert coarse_model.evaluate(coarse(150, 1).set_axis(range(600, 750))).ate().n == 150


# Rows and groups that were picked by their results


def test_subsets_picked_by_their_results_have_no_averages(fitted, rows):
    effect = fitted.predict(rows).iate().estimate
    for picked in (
        rows.y.between(*rows.y.quantile([0.05, 0.95])),
        rows.groupby("d").y.rank(pct=True) < 0.9,
        (rows.y > 0) & (rows.side == 1),
        rows.y.rank() <= 1495,
        effect > effect.median(),
    ):
        results = fitted.predict(rows[picked])
        assert len(results.iate()) == picked.sum()
        assert "have no averages" in " ".join(str(results).split())
        with pytest.raises(NotApplicable, match="picked by their own (outcome|individual)"):
            results.ate()
    for picked in (rows.x1 > 1, rows.x2 > 0, rows.x1 + rows.x2 > 0, rows.index % 3 == 0):
        assert fitted.predict(rows[picked]).ate().se > 0


def test_a_rule_in_the_features_is_a_group_however_well_it_parts_the_effects():
    frame = simple(900)
    special = (frame.g == "b") & (frame.x2 > 0)
    frame = frame.assign(x2=frame.x2 > 0, y=frame.y + frame.d * (1 - frame.tau + 12 * special))
    results = trained(frame, var_x_name_unord="g").predict(frame)
    effect = results.iate().estimate
    assert effect[special].min() > effect[~special].max()
    assert_near(results.gate(special), [1, 13])
    for cut in (effect > effect.median(), frame.y.between(-1, 1)):
        with pytest.raises(ValueError, match="individual effects|outcome"):
            results.gate(cut)


def test_a_level_that_has_the_largest_effects_is_a_group():
    frame = simple(600)
    frame["y"] += 10 * frame.d * (frame.g == "b")
    assert_near(trained(frame, var_x_name_unord="g").predict().gate(frame.g == "b"), [1, 11])


# Copies


def test_repeated_people_stay_together():
    people = simple(200)
    frame = pd.concat([people] * 4, ignore_index=True)
    frame["y"] += np.random.default_rng(0).normal(size=800)
    results = trained(frame).predict()
    assert "200 clusters: some rows are copies" in str(results)
    shuffled = trained(frame.sample(frac=1, random_state=0)).predict()
    assert shuffled.ate().estimate == pytest.approx(results.ate().estimate, abs=0.02)
    paired = trained(frame.assign(c=frame.index // 2), var_cluster_name="c")
    assert "100 clusters of 'c', in which" in str(paired.predict())
    with pytest.raises(ValueError, match="var_cluster_name"):
        trained(frame.assign(c=frame.index // 80), var_cluster_name="c")


def test_copies_are_told_from_twins_by_chance():
    rng = np.random.default_rng(0)
    few_values = list(rng.integers(6, size=(4, 2000)).astype(float))
    school = rng.integers(80, size=2000)
    of_schools = list(rng.normal(size=(5, 80))[:, school])
    dummies = [1.0 * (column == level) for column in few_values for level in range(6)]
    y = rng.normal(size=2000)
    for features in (few_values, [*of_schools, *few_values[:2]], dummies, [school, *of_schools]):
        assert find_copies([1.0 * column for column in features], [y]) is None

    oversampled = np.append(np.arange(2000), np.arange(300))
    copies = find_copies([column[oversampled] for column in few_values], [y[oversampled]])
    assert len(np.unique(copies)) == 2000
    assert_array_equal(copies[:300], copies[2000:])


# Support and lifts


def test_rows_far_beyond_the_training_range_are_off_support(fitted):
    new = new_rows(300)
    assert fitted.predict(new).iate().on_support.mean() > 0.99
    late = pd.Timestamp("2023-01-01")
    for far in (new.assign(x2=new.x2 + 8), new.assign(x2=-999), new.assign(day=late)):
        results = fitted.predict(far)
        assert not results.iate().on_support.any()
        assert results.support().on_support[0] == 0
    assert "300 rows lie far beyond" in str(results)


def test_the_tail_of_a_skewed_feature_is_on_support():
    old, new = (f.assign(x2=np.exp(1.5 * f.x2)) for f in (simple(), simple(5000, 1)))
    assert trained(old).predict(new).population.far_outside.mean() < 0.002


def test_a_lift_has_the_sign_of_the_effect(frame):
    for shift in (-10, 10):
        lift = trained(frame.assign(y=frame.y + shift)).predict().lift()
        assert_near(lift, 10, 3)
        assert lift.to_frame().lower[0] > 0


# Held-out rows


def test_a_test_set_does_not_echo_the_model(fitted):
    test = new_rows()
    test["y"] -= test.d * test.tau
    predicted = fitted.predict(test)
    quartile = pd.qcut(predicted.iate().estimate, 4, labels=False)
    for groups in (quartile, quartile == 3, pd.Series(test.index % 2)):
        with pytest.raises(NotApplicable, match="evaluate"):
            predicted.gate(groups)
    for table in (predicted.ate(), predicted.gate(test.x1 + test.x2 > 0), predicted.gate("g")):
        assert "a prediction" in table.title
    assert len(fitted.predict(test.drop(columns="y")).gate(quartile)) == 4

    evaluated = fitted.evaluate(test)
    assert_near(evaluated.gate(quartile), 0, 0.25)
    assert_near(evaluated.validator.calibration(), 0, 0.15)
    assert evaluated.validator.sequential().p_value > 0.01
    assert_allclose(evaluated.iate().estimate, predicted.iate().estimate)


def test_evaluate_refuses_training_rows(fitted, rows):
    one_leaked = pd.concat([new_rows(), rows.head(1)], ignore_index=True)
    for frame in (rows.sample(50, random_state=0, ignore_index=True), one_leaked, rows.assign(y=0)):
        with pytest.raises(NotApplicable, match="trained the model"):
            fitted.evaluate(frame)
    with pytest.raises(ValueError, match="no column 'y'"):
        fitted.evaluate(new_rows().drop(columns="y"))


def test_held_out_rows_may_be_assigned_in_another_way(fitted):
    test = new_rows(1500)
    rng = np.random.default_rng(3)
    test["d"] = 1 * (rng.random(1500) < np.where(test.x2 > 0, 0.75, 0.25))
    test["y"] = 5 + 3 * test.x2 - test.d + rng.normal(size=1500)
    assert_near(fitted.evaluate(test).ate(), -1, 0.1)


def test_all_that_reads_scores_works_on_held_out_rows(fitted, held_out):
    ranked = rate(held_out.scores().dropna(), held_out.iate().estimate)
    assert held_out.validator.holdout().by_fold.estimate[0] == pytest.approx(ranked.estimate)
    assert "varies" in held_out.validator.summary().conclusion
    assert_near(held_out.validator.calibration(), 1, 0.2)
    assert_near(held_out.projection(["x2"]), 1, 0.15)
    assert (np.diff(held_out.analyse().effects.estimate) > 0).all()

    policy = OptimalPolicy(var_x_name_ord="x2", pt_depth=1, gen_progress=False)
    assert_near(policy.evaluate(held_out, policy.solve(fitted.predict())).select(0), 1.08, 0.1)
    assert policy.qini(held_out).estimate[-1] > 0.8


def test_other_predictions_are_compared_in_pairs(fitted, held_out):
    own = held_out.iate().estimate
    truth = new_rows().tau
    table = held_out.compare({"same": own[::-1], "reversed": 2 - truth, "constant": 1.0})
    assert_allclose([table.estimate[:2], table.se[:2]], 0)
    assert_near(table.select([2, 4]), [4, 1], 0.5)
    scores = held_out.scores().dropna()
    paired = rate(scores, 2 - truth) - rate(scores, own)
    assert_allclose(table.estimate[3], paired.estimate)
    assert_allclose(table.se[3], paired.se, rtol=0.01)  # The table also allows for heavy tails.
    with pytest.raises(NotApplicable, match="evaluate"):
        fitted.predict().compare(own)


def test_a_model_without_data_evaluates(fitted, rows, held_out, tmp_path):
    fitted.save(tmp_path / "model", include_data=False)
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    whole = held_out.ate()  # The file's nuisances are pooled, and so a little different.
    assert abs(loaded.evaluate(new_rows()).ate().estimate - whole.estimate) < whole.se / 3
    with pytest.raises(NotApplicable, match="trained the model"):
        loaded.evaluate(rows)


def test_scores_average_to_the_effect_also_with_an_instrument(frame):
    rng = np.random.default_rng(1)
    offered = frame.assign(z=frame.d, d=frame.d * (rng.random(400) < 0.7), w=1 + rng.random(400))
    offered = offered.set_axis(offered.index[::-1].astype(str))
    for keywords in ({}, {"var_iv_name": "z"}):
        results = trained(offered, var_w_name="w", **keywords).predict()
        scores = results.scores().dropna()
        share = offered.w[scores.index] / offered.w[scores.index].sum()
        assert share @ scores == pytest.approx(results.ate().estimate[0])
        se = np.linalg.norm(share * (scores - share @ scores))
        assert se == pytest.approx(results.ate().se[0], rel=0.05)


# Other libraries' frames


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_frames_give_the_same_results(model, frame, library):
    module = pytest.importorskip(library)
    convert = module.from_pandas if library == "polars" else module.table
    other = convert(frame)
    results = trained(other).predict(other)
    expected = model.predict(frame)
    assert_allclose(results.gate([other["g"], "x1"]).estimate, expected.gate(["g", "x1"]).estimate)
    assert rate(other["y"], other["x1"]).estimate == rate(frame.y, frame.x1).estimate
    test = convert(simple(seed=1))
    assert len(model.evaluate(test).compare(test.select(["tau", "x1"]))) == 4
    with pytest.raises(ValueError, match="400 rows"):
        results.gate(other["g"][:10])


def test_parts_are_read_one_by_one_and_give_the_same_numbers(fitted):
    new = new_rows(300)
    parts = iter([new[:1], new[1:170], new[170:]])
    results = fitted.predict_in_parts(parts)
    first = next(results).iate()
    assert len(next(parts)) == 169  # It was not read ahead.
    expected = fitted.predict(new).iate().drop(new.index[1:170])
    pd.testing.assert_frame_equal(pd.concat([first, next(results).iate()]), expected)
    with pytest.raises(TypeError, match="several frames"):
        fitted.predict_in_parts(new)
