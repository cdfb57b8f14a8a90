"""Usage: python run_boosting.py TRAIN.csv TEST.csv OUT.json

What a practitioner builds by hand: cross-fitted LightGBM nuisances with early stopping, and a
doubly robust average effect. Each arm is compared with the control on the rows of those two.
"""

import json
import sys

import lightgbm
import numpy as np
import pandas as pd

FOLDS = 5
SETTINGS = {
    "objective": "l2",
    "learning_rate": 0.08,
    "num_leaves": 16,
    "min_data_in_leaf": 30,
    "feature_fraction": 0.7,
    "num_threads": 1,
    "verbose": -1,
    "seed": 1,
}


def boosted(x: np.ndarray, y: np.ndarray) -> lightgbm.Booster:
    judges = np.arange(len(y)) % 7 == 0
    return lightgbm.train(
        SETTINGS,
        lightgbm.Dataset(x[~judges], y[~judges]),
        num_boost_round=3000,
        valid_sets=[lightgbm.Dataset(x[judges], y[judges])],
        callbacks=[lightgbm.early_stopping(40, verbose=False)],
    )


def out_of_fold(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    fold = np.arange(len(y)) % FOLDS
    predicted = np.zeros(len(y))
    for k in range(FOLDS):
        predicted[fold == k] = boosted(x[fold != k], y[fold != k]).predict(x[fold == k])
    return predicted


def scores(pair: pd.DataFrame) -> np.ndarray:
    x = pair.filter(regex="^x").to_numpy()
    treated = (pair.d > 0).to_numpy(float)
    propensity = out_of_fold(x, treated).clip(0.02, 0.98)
    arm = treated - propensity
    outcome = pair.y.to_numpy() - out_of_fold(x, pair.y.to_numpy())
    constant = arm @ outcome / (arm @ arm)
    return constant + arm / (propensity * (1 - propensity)) * (outcome - constant * arm)


if __name__ == "__main__":
    train = pd.read_csv(sys.argv[1])
    by_arm = [scores(train[train.d.isin([0, arm])]) for arm in range(1, train.d.max() + 1)]
    averages = [each.mean() for each in by_arm]
    errors = [each.std() / len(each) ** 0.5 for each in by_arm]
    with open(sys.argv[3], "w") as out:
        json.dump({"ate": averages, "ate_se": errors}, out)
