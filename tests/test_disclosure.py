"""Nothing in a report, or in a file without data, rests on fewer than ten rows."""

import re
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcf import ModifiedCausalForest, NotApplicable, UnseenLevelWarning
from mcf.diagnostics.features import feature_terms
from mcf.disclosure import Pooling, Recoding, nearby_means, shareable_cuts
from mcf.effects.groups import make_groups
from mcf.forest.kernels import COUNT, LEFT, READS
from mcf.learners.additive.basis import Basis
from mcf.learners.additive.levels import LevelEffects
from mcf.learners.additive.model import AdditiveModel
from mcf.learners.causal_forest.predictor import Filled
from mcf.learners.random_forest.trees import FEATURE, RandomForest
from mcf.plots.distributions import plot_effects
from mcf.report import sections
from tests.helpers import simple, text_in, trained

RICHEST = 7_654_321
FEATURES = {
    "var_x_name_ord": ["x1", "x2", "income", "children", "grade"],
    "var_x_name_unord": ["g", "firm"],
}


def with_features(frame, seed):
    rng = np.random.default_rng(seed)
    rows = len(frame)
    grades = pd.CategoricalDtype(["low", "odd-grade", "high"], ordered=True)
    return frame.assign(
        income=(30_000 + 5000 * rng.normal(size=rows)).round(),
        children=rng.integers(3, size=rows),
        grade=pd.Series(rng.choice(["low", "high"], rows), dtype=grades),
        firm=[f"firm-{k}" for k in rng.geometric(0.08, rows)],
    )


@pytest.fixture(scope="module")
def people():
    """Row 0 stands out in everything, and rows 1 to 3 share a grade and a gap."""
    frame = with_features(simple(1000), seed=0)
    frame.loc[0, ["income", "children", "g", "y"]] = RICHEST, 4321, "only-one", 9
    frame.loc[1:3, ["grade", "x1"]] = "odd-grade", np.nan
    return frame


@pytest.fixture(scope="module")
def full(people):
    return trained(people, **FEATURES, cs_type="min_max")


@pytest.fixture(scope="module")
def file(full, tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "model"
    full.save(path, include_data=False)
    return path


@pytest.fixture(scope="module")
def shared(file):
    return ModifiedCausalForest.load(file)


def parts_of(value, kind):
    """Yield all parts of a class within a model."""
    if isinstance(value, kind):
        yield value
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, dict):
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from parts_of(item, kind)


def rare_firms(people):
    rows = people.firm.value_counts()
    return set(rows.index[rows < 10])


# Files without data


def test_a_file_holds_no_rare_label_and_no_extreme(people, full, file):
    text = text_in(file)
    assert "only-one" not in text and "odd-grade" not in text
    assert set(re.findall(r"firm-\d+", text)) == set(people.firm) - rare_firms(people)
    private = [RICHEST, 4321, (4321 + 2) / 2, *full.study.floors]
    assert not any(np.isin(array, private).any() for array in np.load(file).values())


@pytest.mark.filterwarnings("ignore::mcf.UnseenLevelWarning")
def test_every_bin_in_a_file_has_ten_rows(people, shared):
    for codes in shared.study.schema.features.encode(people)[0]:
        assert np.bincount(codes)[1:].min() >= 10


def test_no_node_and_no_difference_of_nodes_has_few_rows(full, shared):
    def smallest(model):
        """The fewest rows in a node, or in what a node has beyond the leaves that it shows."""
        counts = []
        for filled in parts_of(model.study.fit, Filled):
            grove = filled.grove
            rows = filled.sums[:, COUNT]
            root = np.repeat(grove.starts[:-1, 0], np.diff(grove.starts[:, 0]))
            leaves_below = {}
            for node in reversed(range(len(rows))):
                left = root[node] + grove.nodes[node, LEFT]
                if grove.nodes[node, LEFT]:
                    leaves_below[node] = leaves_below[left] | leaves_below[left + 1]
                else:
                    leaves_below[node] = {tuple(filled.sums[node])}
                if grove.nodes[node, READS]:
                    counts += [rows[node] - leaf[COUNT] for leaf in leaves_below[node]]
                    counts.append(rows[node] - sum(leaf[COUNT] for leaf in leaves_below[node]))
            counts += [*rows, *filled.noise_sums[:, COUNT]]
        return min(count for count in counts if count > 0)

    assert smallest(full) < 10 <= smallest(shared)


def test_random_forests_keep_only_the_values_of_large_nodes(people, tmp_path):
    full = trained(people, **FEATURES, lc_estimator="random_forest")
    full.save(tmp_path / "model", include_data=False)
    shared = ModifiedCausalForest.load(tmp_path / "model")
    forests = [list(parts_of(model.study.fit, RandomForest)) for model in (full, shared)]
    assert forests[0]
    for before, after in zip(*forests, strict=True):
        is_leaf = after.nodes[:, FEATURE] < 0
        assert np.isin(after.values[is_leaf], before.values[before.rows >= 10]).all()
        assert not after.values[~is_leaf].any()


def pooling_of(recoding, codes, pooled_codes):
    values = np.zeros(codes.shape, np.float32)
    return Pooling(
        recodings=[recoding],
        codes=codes,
        pooled_codes=pooled_codes,
        values=values,
        pooled_values=values,
    )


def test_knots_move_to_means_of_ten_rows():
    moved = nearby_means(np.append(np.arange(24.0), 1000), np.array([-5, 12, 1000]))
    np.testing.assert_allclose(moved, [4.5, (sum(range(10, 24)) + 1000) / 15, moved[1]])


def test_a_rare_levels_coefficient_cannot_be_had_from_the_others():
    """Two models agree on the common levels 1 and 2, and their coefficients sum to zero."""
    codes = np.repeat([1, 2, 3], [30, 30, 2])[None].astype(np.uint16)
    pooled_codes = codes % 3
    recoding = Recoding.of(codes[0], pooled_codes[0], size=4, pooled_size=3)
    pooling = pooling_of(recoding, codes, pooled_codes)
    basis = Basis(
        tables=np.eye(256, dtype=np.float32)[1:4],
        feature=np.zeros(3, int),
        factors=np.array([[-1, -1, -1], [0, -1, -1], [1, -1, -1], [2, -1, -1]]),
        role=np.zeros(4, int),
    )

    def pooled(rare_value):
        values = np.array([1, 3, rare_value])
        coefficients = np.append(values.mean(), values - values.mean())
        bounds = np.array([[-100.0], [100 + rare_value]])
        return AdditiveModel(1, basis, coefficients, np.eye(4), bounds).pooled(pooling)

    low, high = pooled(-7), pooled(40)
    np.testing.assert_allclose(low.coefficients, high.coefficients, atol=1e-9)
    np.testing.assert_allclose(low.bounds, high.bounds)
    np.testing.assert_allclose(high.predict(np.array([[0, 1, 2]], np.uint16))[:, 0], [2, 1, 3])


def test_a_level_that_lost_its_effect_is_as_uncertain_as_a_new_one():
    codes = np.repeat([1, 2, 3], [30, 30, 2])[None].astype(np.uint16)
    recoding = Recoding.of(codes[0], codes[0] % 3, size=4, pooled_size=3)
    pooling = pooling_of(recoding, codes, codes % 3)
    effects = LevelEffects(role=0, feature=0, width=256)
    effects.mean[1:4] = 1, -1, 5
    effects.spread[:4] = 2, 0.1, 0.2, 1
    constant = Basis(np.zeros((0, 256)), np.zeros(0, int), np.full((1, 3), -1), np.zeros(1, int))
    model = AdditiveModel(1, constant, np.zeros(1), np.zeros((1, 1)), np.array([[-9.0], [9]]))
    variance = effects.added_to(model).pooled(pooling).uncertainty(np.array([[0, 1, 2]], np.uint16))
    np.testing.assert_allclose(variance.ravel(), [4, 0.01, 0.04], rtol=1e-5)


def test_pooling_moves_predictions_little_and_leaves_the_model_alone(full, shared, tmp_path):
    new = with_features(simple(300, seed=1), seed=1)
    with pytest.warns(UnseenLevelWarning):
        before = full.predict(new).iate()
        full.save(tmp_path / "again", include_data=False)
        assert full.predict(new).iate().equals(before)
    with pytest.warns(UnseenLevelWarning, match="under 10 rows"):
        after = shared.predict(new).iate()
    assert ((after.estimate - before.estimate).abs() / before.se).median() < 0.15
    assert (after.se / before.se).median() == pytest.approx(1, abs=0.1)


@pytest.mark.filterwarnings("ignore::mcf.UnseenLevelWarning")
def test_saving_a_loaded_model_gives_the_same_file(people, full, shared, tmp_path):
    full.save(tmp_path / "full")
    for source in (ModifiedCausalForest.load(tmp_path / "full"), shared):
        source.save(tmp_path / "again", include_data=False)
        again = ModifiedCausalForest.load(tmp_path / "again")
        assert again.predict(people[:50]).iate().equals(shared.predict(people[:50]).iate())


def test_an_arm_of_a_few_rows_cannot_leave(frame, tmp_path):
    model = trained(frame.assign(d=frame.d.mask(frame.index < 7, 2)), cf_boot=4)
    with pytest.raises(NotApplicable, match="'d' is 2 in 7"):
        model.save(tmp_path / "model", include_data=False)
    with pytest.raises(NotApplicable, match="'d' is 2 in 7"):
        model.predict().report(tmp_path / "page")


def test_a_class_of_a_few_rows_cannot_leave(frame, tmp_path):
    status = np.where(frame.index < 2, "deported", "stayed")
    model = trained(frame.assign(y=status), cf_boot=4, lc_cs_cv_k=2)
    with pytest.raises(NotApplicable, match="'deported' in 2"):
        model.save(tmp_path / "model", include_data=False)


@pytest.mark.filterwarnings("ignore::mcf.UnseenLevelWarning")
def test_a_file_knows_the_range_but_not_from_its_extremes(people, shared):
    ordinary = people[10:40].assign(x1=0.0)
    assert shared.predict(ordinary).iate().on_support.mean() > 0.8
    for far in ({"income": 100_000}, {"children": 40}):
        assert not shared.predict(ordinary.assign(**far)).iate().on_support.any()


@given(st.lists(st.integers(-30, 30) | st.floats(-1e9, 1e9), min_size=2, max_size=200))
def test_cuts_leave_ten_rows_on_each_side(values):
    ranked = np.sort(np.array(values, float))
    distinct = np.unique(ranked)
    cuts = shareable_cuts(ranked, distinct[:-1] / 2 + distinct[1:] / 2)
    assert not len(cuts) or np.bincount(cuts.searchsorted(ranked)).min() >= 10


def test_cuts_are_round_and_keep_common_values_apart():
    ranked = np.repeat([0.0, 1, 2, 17], [50, 50, 50, 3])
    assert shareable_cuts(ranked, np.array([0.5, 1.5, 9.5])).tolist() == [0.5, 1.5]
    assert shareable_cuts(np.arange(1000.0), np.array([302.5])).tolist() == [300]


# Reports


def test_a_report_shows_no_rare_label_and_no_extreme(people, full, tmp_path):
    full.predict().report(tmp_path / "page", groups=["income", "g", "children"])
    page = re.sub(r"base64,[^\"]*", "", (tmp_path / "page").read_text(encoding="utf-8"))
    private = [RICHEST, f"{RICHEST:,}", int(people.income.min()), "only-one", "odd-grade", 4321]
    assert not [value for value in private if re.search(rf"(?<![\d.]){value}\b", page)]
    assert re.search(r"up to \d+0<", page) and re.search(r"over \d+0<", page)
    assert "and (rare values)" in page


@pytest.mark.parametrize("by", ["income", "children", "grade", "firm", "x1"])
def test_every_row_is_in_a_group_of_ten_or_more(people, full, by):
    groups = make_groups(full.predict().population, by, bins=5, shareable=True)
    assert np.bincount(groups.member, minlength=len(groups)).min() >= 10
    assert not set(groups.labels.group) & rare_firms(people)


def test_dates_are_cut_at_whole_days(people, full):
    start = pd.Series(pd.date_range("2020-01-01", periods=len(people), freq="7h"))
    groups = make_groups(full.predict().population, start, bins=2, shareable=True)
    assert groups.labels.group.tolist() == ["up to 2020-05-26", "over 2020-05-26"]


def test_no_term_of_the_balance_table_sets_a_few_rows_apart(full):
    terms = feature_terms(full.study)
    dummies = [values for name, values in terms.items() if ": " in name]
    assert min(values.sum() for values in dummies) >= 10
    assert {"g: (other)", "firm: (other)", "income"} <= terms.keys()


def test_a_histogram_does_not_show_where_a_few_rows_are():
    values = np.random.default_rng(0).normal(size=300)

    def bars(largest):
        ax = plot_effects({"a": np.append(values, largest)}, np.ones(301), "", "y", None)
        return ax.patches[0].get_data()

    heights, edges, _ = bars(4)
    np.testing.assert_array_equal(edges, bars(400).edges)
    runs = np.split(heights, 1 + np.flatnonzero(np.diff(heights)))
    rows = np.array([run.sum() for run in runs]) * 3.01
    assert rows.sum() == pytest.approx(301) and rows[rows > 0].min() > 9.999


def test_a_report_on_a_few_rows_is_refused(model, tmp_path):
    with pytest.raises(NotApplicable, match="fewer than 10 rows"):
        model.predict(simple(6, seed=1)).report(tmp_path / "page")


def test_a_bug_is_not_shown_as_unavailable_and_costs_no_report(model, tmp_path, monkeypatch):
    def broken(*_):
        raise ValueError("a bug")

    (tmp_path / "page").write_text("earlier")
    monkeypatch.setattr(sections, "balance", broken)
    with pytest.raises(ValueError, match="a bug"):
        model.predict().report(tmp_path / "page")
    assert (tmp_path / "page").read_text() == "earlier"


def test_a_failed_write_keeps_the_earlier_report(model, tmp_path, monkeypatch):
    def fill_disk(_):
        raise OSError("disk full")

    (tmp_path / "page").write_text("earlier")
    monkeypatch.setattr(sections.Report, "html", lambda *_: "later")
    monkeypatch.setattr("os.fsync", fill_disk)
    with pytest.raises(OSError, match="disk full"):
        model.predict().report(tmp_path / "page")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
