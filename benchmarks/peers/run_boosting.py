"""Usage: python run_boosting.py TRAIN.csv TEST.csv OUT.json

What a practitioner builds by hand: cross-fitted LightGBM nuisances with early stopping, a
doubly robust average effect, and a boosted R-learner (Nie and Wager 2021), which has no intervals.
Each arm is compared with the control on the rows of those two.
"""

import json
import sys
import time

import lightgbm
import numpy as np
import pandas as pd

FOLDS = 5
NUISANCE_RATE = 0.08
EFFECT_RATE = 0.04
SETTINGS = {
    "objective": "l2",
    "num_leaves": 16,
    "min_data_in_leaf": 30,
    "feature_fraction": 0.7,
    "num_threads": 1,
    "verbose": -1,
    "seed": 1,
}


def boosted(x: np.ndarray, y: np.ndarray, weight: np.ndarray, rate: float) -> lightgbm.Booster:
    judges = np.arange(len(y)) % 7 == 0
    return lightgbm.train(
        SETTINGS | {"learning_rate": rate},
        lightgbm.Dataset(x[~judges], y[~judges], weight=weight[~judges]),
        num_boost_round=3000,
        valid_sets=[lightgbm.Dataset(x[judges], y[judges], weight=weight[judges])],
        callbacks=[lightgbm.early_stopping(40, verbose=False)],
    )


def out_of_fold(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    fold = np.arange(len(y)) % FOLDS
    predicted = np.zeros(len(y))
    for k in range(FOLDS):
        trains = fold != k
        model = boosted(x[trains], y[trains], np.ones(trains.sum()), NUISANCE_RATE)
        predicted[~trains] = model.predict(x[~trains])
    return predicted


def effects(pair: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the pair's doubly robust scores, and the test rows' individual effects."""
    x = pair.filter(regex="^x").to_numpy()
    treated = (pair.d > 0).to_numpy(float)
    propensity = out_of_fold(x, treated).clip(0.02, 0.98)
    arm = treated - propensity
    outcome = pair.y.to_numpy() - out_of_fold(x, pair.y.to_numpy())
    constant = arm @ outcome / (arm @ arm)
    scores = constant + arm / (propensity * (1 - propensity)) * (outcome - constant * arm)
    model = boosted(x, outcome / arm, arm**2, EFFECT_RATE)
    return scores, model.predict(test.filter(regex="^x").to_numpy())


def main() -> None:
    train = pd.read_csv(sys.argv[1])
    test = pd.read_csv(sys.argv[2])
    start = time.perf_counter()
    pairs = (train[train.d.isin([0, arm])] for arm in range(1, train.d.max() + 1))
    scores, individual = zip(*(effects(pair, test) for pair in pairs), strict=True)
    output = {
        "train_s": time.perf_counter() - start,
        "predict_s": 0,
        "ate": [each.mean() for each in scores],
        "ate_se": [each.std() / len(each) ** 0.5 for each in scores],
        "iate": np.column_stack(individual).tolist(),
    }
    with open(sys.argv[3], "w") as out:
        json.dump(output, out)


if __name__ == "__main__":
    main()
