"""Every frame that trains comes back from its file, and no file is written that would not load."""

import datetime
import enum
import uuid
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from dateutil import tz

from mcf import ModifiedCausalForest
from mcf.data.columns import as_labels
from mcf.data.frames import StoredColumn, StoredFrame
from tests.helpers import simple, trained

ROWS = 120
NUMBERS = np.arange(ROWS)
DAYS = pd.date_range("2020-03-01", periods=ROWS)  # summer time begins among them
MONTHS = pd.period_range("2020-01", periods=ROWS, freq="M")
Colour = enum.Enum("Colour", ["RED", "GREEN"])


def objects(make):
    return pd.Index([make(k) for k in range(ROWS)], dtype=object, tupleize_cols=False)


# These keep their dtype and their values.
EXACT = {
    "dateutil zone": DAYS.tz_localize("dateutil/Europe/Zurich"),
    "named zone": DAYS.tz_localize("America/New_York").as_unit("s"),
    "fixed offset": DAYS.tz_localize(datetime.timezone(-datetime.timedelta(hours=3, minutes=30))),
    "intervals": pd.interval_range(0, ROWS, closed="left"),
    "intervals of zoned days": pd.interval_range(
        pd.Timestamp("2020-03-01", tz="CET"), periods=ROWS
    ),
    "fiscal quarters": pd.period_range("2020Q1", periods=ROWS, freq="Q-MAR"),
    "categories of periods": pd.CategoricalIndex(MONTHS, ordered=True),
    "categories of intervals": pd.CategoricalIndex(pd.cut(NUMBERS, 3)),
    "categories of zoned days": pd.CategoricalIndex(DAYS.tz_localize("Europe/Paris")),
    "sparse": pd.Index(pd.arrays.SparseArray(NUMBERS % 3.0, fill_value=0)),
    "sparse booleans": pd.Index(pd.arrays.SparseArray(NUMBERS % 3 == 0)),
    "nullable": pd.Index([None, *range(1, ROWS)], dtype="UInt8"),
    "durations": pd.to_timedelta(NUMBERS, "h"),
    "periods as objects": objects(lambda k: MONTHS[k]),
    "tuples": objects(lambda k: (k, datetime.date(2020, 1, 1), None)),
    "bytes": objects(lambda k: bytes([k])),
    "times of day": objects(lambda k: datetime.time(k // 60, k % 60)),
    "Python's durations": objects(lambda k: datetime.timedelta(hours=k)),
    "NumPy's dates": objects(lambda k: np.datetime64(k, "D")),
    "uuids": objects(lambda k: uuid.UUID(int=k)),
    "fractions": objects(lambda k: Fraction(k, 7)),
    "mixed": objects(lambda k: [k, str(k), Decimal(k) / 8][k % 3]),
}
# These keep what training reads from them.
EQUIVALENT = {
    "enums": objects(lambda k: Colour(1 + k % 2)),
    "Arrow's zoned times": DAYS.tz_localize("Europe/Paris").astype(
        "timestamp[us, tz=CET][pyarrow]"
    ),
    "Arrow's dates": pd.Index(DAYS.date, dtype="date32[pyarrow]"),
    "dateutil's UTC": DAYS.tz_localize(tz.tzutc()),
    "a zone without a name": DAYS.tz_localize(tz.tzlocal()),
}


def saved_and_loaded(model, folder):
    model.save(folder / "model")
    return ModifiedCausalForest.load(folder / "model")


@pytest.fixture(scope="module")
def small():
    return simple(ROWS)


@pytest.fixture(scope="module")
def small_model(small):
    return trained(small, cf_boot=4, lc_cs_cv_k=2)


@pytest.mark.parametrize("kind", EXACT | EQUIVALENT)
def test_a_column_and_an_index_come_back(kind, small, small_model, tmp_path):
    values = (EXACT | EQUIVALENT)[kind]
    frame = small.set_axis(values).assign(odd=pd.Series(values, values, values.dtype))
    model = ModifiedCausalForest(**small_model.get_params())
    model._study = replace(small_model.study, frame=frame)
    restored = saved_and_loaded(model, tmp_path).study.frame
    if kind in EXACT:
        pd.testing.assert_frame_equal(restored, frame, check_freq=False)
    codes, labels = as_labels(restored.odd)
    assert labels == as_labels(frame.odd)[1]
    assert (codes == as_labels(frame.odd)[0]).all()


@pytest.mark.parametrize(
    "kind", ["dateutil zone", "intervals", "categories of periods", "Arrow's zoned times", "enums"]
)
def test_a_loaded_model_knows_its_odd_rows(kind, small, tmp_path):
    month = pd.Timestamp("2021-05-01")
    frame = small.rename(columns={"y": month}).assign(
        x1=small.x1.astype(pd.SparseDtype(float, 0)),
        x2=MONTHS.astype("category"),
        g=[Fraction(k % 3, 2) for k in range(ROWS)],
    )
    frame = frame.set_axis((EXACT | EQUIVALENT)[kind])
    model = trained(frame, var_y_name=month, var_x_name_unord="g", cf_boot=4, lc_cs_cv_k=2)
    results = saved_and_loaded(model, tmp_path).predict(frame)
    assert results.iate().equals(model.predict().iate())
    assert str(results.sensitivity()) == str(model.predict().sensitivity())


def test_a_file_that_would_not_load_replaces_none(small_model, tmp_path, monkeypatch):
    small_model.save(tmp_path / "model")
    before = (tmp_path / "model").read_bytes()
    monkeypatch.setattr(StoredFrame, "state", lambda self: {"columns": self.columns})
    with pytest.raises(ValueError, match="would not load again"):
        small_model.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_time_zone_cannot_name_a_file(tmp_path):
    stored = StoredColumn.of(pd.Series(EXACT["dateutil zone"]))
    with pytest.raises(ValueError, match="name of a time zone"):
        replace(stored, detail=f"dateutil/{tmp_path}").restored()
