"""Usage: python run_double_ml_missing.py TRAIN.csv UNUSED OUT.json UNUSED

DoubleML's average effect with outcomes that are missing at random, with LightGBM for all nuisances.
"""

import json
import sys
from pathlib import Path

import doubleml
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor

SETTINGS = {"n_estimators": 100, "learning_rate": 0.05, "num_leaves": 8, "verbose": -1, "n_jobs": 1}

train = pd.read_csv(sys.argv[1])
train = train.assign(s=1 * train.y.notna(), y=train.y.fillna(0))
features = list(train.filter(regex="^x"))
data = doubleml.DoubleMLSSMData(train, y_col="y", d_cols="d", x_cols=features, s_col="s")
np.random.seed(0)  # noqa: NPY002 - DoubleML draws its folds from the global state.
learners = LGBMRegressor(**SETTINGS), LGBMClassifier(**SETTINGS), LGBMClassifier(**SETTINGS)
model = doubleml.DoubleMLSSM(data, *learners, score="missing-at-random").fit()
Path(sys.argv[3]).write_text(json.dumps({"ate": float(model.coef[0])}))
