import json
import pickle
import re
from decimal import Decimal
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from mcf import ModifiedCausalForest, OptimalPolicy
from mcf.learners.boosting import BoostedTrees
from mcf.learners.corrections import Constant
from mcf.state import KINDS
from tests import test_effect_learners as of_effects
from tests import test_panels, test_sharing
from tests.helpers import DESIGNS, every_design, simple, text_in, trained
from tests.test_learners import by_cell, confounded, fitted, nested, ring, rotated, with_outcomes

DATA = Path(__file__).parent / "data"


def everything(model):
    own, new = model.predict(), model.predict(simple(60, seed=1))
    rule = OptimalPolicy(var_x_name_ord="x2").solve(own)
    tables = [
        own.iate(),
        own.potential_outcomes(),
        new.iate(),
        new.potential_outcomes(se=True),
        model.centering,
    ]
    found = [
        own.ate(),
        own.gate("g"),
        new.ate(),
        own.balance(),
        own.sensitivity(),
        own.placebo(),
        model.validator.sequential(3),
    ]
    return (
        "".join(table.to_csv() for table in [*tables, *(result.to_frame() for result in found)])
        + f"{own}{rule}"
    )


def test_a_new_process_gives_identical_results(frame, python, tmp_path):
    model = trained(
        frame.assign(w=1 + frame.index % 2, c=frame.index // 4),
        var_x_name_unord="g",
        var_w_name="w",
        var_cluster_name="c",
    )
    model.save(tmp_path / "model")
    code = "from tests.test_storage import *\n"
    code += "print(everything(ModifiedCausalForest.load('model')), end='')"
    assert python("-c", code) == everything(model)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"p{k}" for k in range(400)], name="id"),
        pd.date_range("2020-01-01", periods=400, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=400, freq="M"),
        pd.Index(range(400), dtype="Int64"),
        pd.Index(range(400), dtype="int64[pyarrow]"),
        pd.MultiIndex.from_product([range(200), ["a", "b"]], names=["id", "wave"]),
    ],
)
def test_indices_and_dtypes_survive(frame, index, tmp_path):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.index % 9, "D")
    odd = frame.assign(
        x1=frame.x1.astype("Float64").mask(frame.x1 > 1),
        day=days.date,
        g=frame.g.astype("category"),
    ).set_axis(index)
    model = trained(odd, var_x_name_ord=["x1", "x2", "day"], var_x_name_unord="g")
    model.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    assert loaded.predict().iate().to_csv() == model.predict().iate().to_csv()
    assert loaded.predict(odd).iate().equals(model.predict().iate())
    assert str(loaded.predict().gate("day")) == str(model.predict().gate("day"))


def test_without_data_no_row_is_stored_and_effects_still_come(frame, tmp_path):
    private = frame.set_axis([f"secret{k}" for k in range(400)])
    model, new = trained(private), simple(30, seed=1)
    model.save(tmp_path / "model", include_data=False)
    assert "secret" not in text_in(tmp_path / "model")
    for array in np.load(tmp_path / "model").values():
        assert 400 not in array.shape
        assert not np.isin(array, frame[["y", "x1", "x2"]]).any()
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    pooled, whole = loaded.predict(new).iate(), model.predict(new).iate()
    assert (abs(pooled.estimate - whole.estimate) < whole.se).all()
    assert "individual effects only" in str(loaded.predict(new))
    for use in (
        loaded.predict,
        loaded.predict(new).ate,
        loaded.predict(new).balance,
        lambda: loaded.validator,
    ):
        with pytest.raises(ValueError, match="include_data=False"):
            use()


def test_own_learners_are_not_saved_and_not_silently_replaced(frame, tmp_path):
    model, new = trained(frame, lc_estimator=LinearRegression()), simple(30, seed=1)
    model.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model")
    assert loaded.predict(new).iate().equals(model.predict(new).iate())
    for use in (
        loaded.predict(new).potential_outcomes,
        loaded.validator.sequential,
        lambda: loaded.train(frame),
    ):
        with pytest.raises(ValueError, match="does not hold"):
            use()


def test_a_failed_save_leaves_the_earlier_file(model, tmp_path, monkeypatch):
    def fill_disk(file, _):
        file.write(b"half")
        raise OSError("disk full")

    model.save(tmp_path / "model")
    before = (tmp_path / "model").read_bytes()
    monkeypatch.setattr("mcf.storage.files.write_archive", fill_disk)
    with pytest.raises(OSError, match="disk full"):
        model.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_truncated_foreign_and_newer_files_are_refused(model, tmp_path):
    path = tmp_path / "model.npz"
    model.save(path)
    whole = path.read_bytes()
    flipped = whole[:50_000] + bytes(200) + whole[50_200:]
    for content in (whole[:-100], flipped, b"", b"a,b\n1,2", pickle.dumps(model)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a model saved by mcf"):
            ModifiedCausalForest.load(path)
    newer = json.dumps({"format": "modified-causal-forest", "version": 999}).encode()
    np.savez(path, content=np.frombuffer(newer, np.uint8))
    with pytest.raises(ValueError, match="version 999.*Upgrade"):
        ModifiedCausalForest.load(path)


def test_a_file_of_format_1_still_opens():
    model = ModifiedCausalForest.load(DATA / "format_1.mcf")
    expected = pd.read_csv(DATA / "format_1_expected.csv", index_col=0)
    found = model.predict(expected).iate()
    np.testing.assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], rtol=1e-5)
    assert model.predict().ate().estimate[0] == pytest.approx(expected.ate.iloc[0])


def saved_parts(value):
    """Each part in a file's JSON, as its kind and the names of its entries."""
    if isinstance(value, dict):
        if "kind" in value:
            yield value["kind"], tuple(value["state"])
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from saved_parts(item)


def test_files_hold_exactly_what_the_manual_says(frame, tmp_path):
    page = (DATA.parents[1] / "docs" / "format.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)` \|(.*?)\|", page, re.M)
    documented = {(kind, tuple(re.findall(r"`(\w+)`", entries))) for kind, entries in rows}
    frame = frame.assign(z=frame.d, p=expit(0.7 * frame.x1))
    rough = confounded(lambda frame: rotated(frame) + nested(frame) + by_cell(frame))
    models = [
        trained(frame, var_iv_name="z"),
        trained(frame, var_propensity_name="p", lc_estimator=LinearRegression()),
        trained(frame, lc_estimator="random_forest"),
        fitted(rough),
        fitted(rough, with_outcomes(Constant(), BoostedTrees())),
        of_effects.fitted(of_effects.amounts()),
        of_effects.fitted(of_effects.apart()),
        of_effects.fitted(of_effects.study(of_effects.nested)),
        fitted(confounded(ring)),
        *(trained(every_design(), **keywords) for keywords in DESIGNS.values()),
        test_panels.fitted(test_panels.draw()),
        trained(test_sharing.related(400), var_y_name=test_sharing.OUTCOMES[:6], cf_boot=8),
        ModifiedCausalForest.load(DATA / "format_1.mcf"),
    ]
    written = set()
    for model in models:
        model.save(tmp_path / "model")
        written |= set(saved_parts(json.loads(np.load(tmp_path / "model")["content"].tobytes())))
    assert written == documented
    assert {kind for kind in KINDS if "test" not in kind} == {kind for kind, _ in documented}


def test_a_file_names_no_class(model, tmp_path):
    model.save(tmp_path / "model")
    content = np.load(tmp_path / "model")["content"].tobytes().decode()
    assert not [part for part in KINDS.values() if part.__name__ in content]


def test_pickle_and_clone(model, frame):
    assert pickle.loads(pickle.dumps(model)).predict().iate().equals(model.predict().iate())
    assert clone(model).train(frame).predict().iate().equals(model.predict().iate())
    assert clone(model).set_params(cf_boot=8).get_params()["cf_boot"] == 8
    assert clone(OptimalPolicy(var_x_name_ord=["a"])).get_params()["var_x_name_ord"] == ["a"]


def test_amounts_that_few_rows_have_cannot_be_read_from_the_bins(frame):
    amount = (frame.x1.abs() * 1000).round(2).where(frame.index % 10 == 0, 0)
    edges = trained(frame.assign(x1=amount)).study.schema.features.edges[0]
    centres = list(accumulate(edges, lambda centre, edge: 2 * edge - centre, initial=0))
    assert not np.isin(np.round(centres, 2), amount[amount > 0]).any()


def test_decimal_codes_survive(frame, tmp_path):
    coded = frame.assign(g=[Decimal(k % 3) for k in range(400)]).set_axis(
        [*map(Decimal, range(400))]
    )
    model = trained(coded, var_x_name_unord="g")
    model.save(tmp_path / "model")
    assert str(ModifiedCausalForest.load(tmp_path / "model").predict(coded).gate("g")) == str(
        model.predict().gate("g")
    )
