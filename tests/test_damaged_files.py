"""A damaged or edited model is refused as it loads. benchmarks/damaged_files.py tries many more."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from mcf import ModifiedCausalForest
from mcf.forest.kernels import FEATURE, LEFT
from mcf.learners.random_forest import trees
from tests.helpers import trained

RELEASED = Path(__file__).parent / "data" / "release_0_1_0" / "plain.mcf"


@pytest.fixture(scope="module")
def model(frame):
    """The plain method, whose file has a random forest whatever the data."""
    return trained(frame, lc_estimator="random_forest")


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def arrays(request, model, tmp_path):
    model.save(tmp_path / "sound")
    with np.load(RELEASED if request.param == 1 else tmp_path / "sound") as archive:
        return dict(archive)


def content_of(arrays):
    return json.loads(arrays["content"].tobytes())


def with_content(arrays, content):
    return arrays | {"content": np.frombuffer(json.dumps(content).encode(), np.uint8)}


def entries_with(value, name):
    """Yield the entries of each part that has one of this name."""
    if isinstance(value, dict):
        if name in value:
            yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from entries_with(item, name)


def assert_refused(arrays, folder, reason):
    np.savez_compressed(folder / "edited.npz", **arrays)
    with pytest.raises(ValueError, match="is damaged") as refusal:
        ModifiedCausalForest.load(folder / "edited.npz")
    assert reason in str(refusal.value.__cause__)


@pytest.mark.parametrize(
    ("beside", "field", "value", "reason"),
    [
        ("masks", LEFT, 10**6, "children in order"),
        ("masks", FEATURE, 50, "within their range"),
        ("roots", trees.LEFT, 0, "children after their parents"),  # it would walk for ever
    ],
)
def test_a_tree_that_leads_astray(arrays, beside, field, value, reason, tmp_path):
    nodes = next(entries_with(content_of(arrays), beside))["nodes"]["array"]
    arrays[nodes][0, field] = value
    assert_refused(arrays, tmp_path, reason)


@pytest.mark.parametrize("name", ["noise_sums", "coefficients", "propensity"])
def test_a_shortened_array(arrays, name, tmp_path):
    entries = (each[name] for each in entries_with(content_of(arrays), name))
    key = next(entry["array"] for entry in entries if isinstance(entry, dict))
    assert_refused(arrays | {key: arrays[key][:-1]}, tmp_path, "an array of")


def test_a_partition_without_halves(model, tmp_path):
    model.save(tmp_path / "sound")
    arrays = dict(np.load(tmp_path / "sound"))
    key = next(entries_with(content_of(arrays), "sides"))["sides"]["array"]
    assert_refused(arrays | {key: arrays[key][:0]}, tmp_path, "halves")


def test_a_small_file_cannot_unpack_to_a_huge_model(arrays, tmp_path):
    content = content_of(arrays)
    frame = next(each for each in entries_with(content, "columns") if "levels" in each)
    frame["columns"] = [{"array": "large"}] * 1000
    arrays = with_content(arrays, content) | {"large": np.zeros(10**6, np.uint8)}
    assert_refused(arrays, tmp_path, "in proportion")


def test_a_file_that_was_only_zipped_again_loads(arrays, tmp_path):
    np.savez(tmp_path / "zipped.npz", **arrays)
    assert ModifiedCausalForest.load(tmp_path / "zipped.npz").predict().ate().se[0] > 0


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_a_seeded_sample_of_damage():
    from benchmarks.damaged_files import SOUND, run

    table = run(range(40))
    assert set(table.outcome) <= set(SOUND), table[~table.outcome.isin(SOUND)].to_dict()
    assert {"refused", "worked"} <= set(table.outcome)
