"""Every file that a release has saved opens, whole, and gives what it gave then."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mcf import ModifiedCausalForest, Rule

FOLDER = Path(__file__).parent / "data" / "release_0_1_0"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
NEW_ROWS = pd.read_csv(FOLDER / "new_rows.csv", index_col=0)
pytestmark = pytest.mark.filterwarnings("ignore::mcf.McfWarning")


def opened(name, saved_again, folder):
    model = ModifiedCausalForest.load(FOLDER / f"{name}.mcf")
    if not saved_again:
        return model
    model.save(folder / "again.mcf")
    return ModifiedCausalForest.load(folder / "again.mcf")


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", EXPECTED)
def test_models_give_what_they_gave(name, saved_again, tmp_path):
    model = opened(name, saved_again, tmp_path)
    expected = EXPECTED[name]
    new = model.predict(NEW_ROWS)
    np.testing.assert_allclose(new.iate(**expected["which"]).estimate, expected["new_iate"], 1e-6)
    if "ate" in expected:
        own = model.predict()
        own_effects = own.iate(**expected["which"]).estimate[: len(expected["own_iate"])]
        np.testing.assert_allclose(own_effects, expected["own_iate"], 1e-6)
        np.testing.assert_allclose(own.ate().estimate, expected["ate"], 1e-6)
        np.testing.assert_allclose(new.ate().estimate, expected["new_ate"], 1e-6)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ["policy_tree", "best_policy_score"])
def test_rules_allocate_as_they_did(name, saved_again, tmp_path):
    model = opened("plain", saved_again, tmp_path)
    rule = Rule.from_json((FOLDER / f"{name}.json").read_text(), model)
    if saved_again:
        rule = Rule.from_json(rule.to_json(), model)
    assert rule.allocate(NEW_ROWS).tolist() == EXPECTED["plain"][name]
