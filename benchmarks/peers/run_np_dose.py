"""Usage: python run_np_dose.py TRAIN.csv DOSES.csv OUT.json UNUSED

npDoseResponse's doubly robust curve at the doses in the column `d`, with boosted trees for both
nuisances, five folds and its default bandwidth.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from npDoseResponse import DRCurve
from sklearn.ensemble import HistGradientBoostingRegressor


def booster() -> HistGradientBoostingRegressor:
    return HistGradientBoostingRegressor(max_leaf_nodes=12, early_stopping=True, random_state=0)


train = pd.read_csv(sys.argv[1])
curve, _ = DRCurve(
    train.y.to_numpy(),
    pd.concat([train.d, train.filter(regex="^x")], axis=1).to_numpy(),
    t_eval=pd.read_csv(sys.argv[2]).d.to_numpy(),
    est="DR",
    mu=booster(),
    condTS_type="kde",
    condTS_mod=booster(),
    L=5,
    print_bw=False,
)
Path(sys.argv[3]).write_text(json.dumps({"curve": curve.tolist()}))
