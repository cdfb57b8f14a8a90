"""Usage: python run_ours.py TRAIN.csv TEST.csv OUT.json TREES. Times the job that the peers get."""

import json
import sys
import time
from pathlib import Path

import pandas as pd

from mcf import ModifiedCausalForest


def main() -> None:
    train_file, test_file, out_file, trees = sys.argv[1:]
    train = pd.read_csv(train_file)
    test = pd.read_csv(test_file)
    features = [name for name in train if name.startswith("x")]

    start = time.perf_counter()
    model = ModifiedCausalForest(
        var_y_name="y",
        var_d_name="d",
        var_x_name_ord=features,
        cf_boot=int(trees),
        gen_progress=False,
    )
    model.train(train)
    trained = time.perf_counter()

    model.predict().ate()
    results = model.predict(test)
    for arm in range(1, train.d.max() + 1):
        results.iate(arm)
    predicted = time.perf_counter()

    seconds = {"train_s": trained - start, "predict_s": predicted - trained}
    Path(out_file).write_text(json.dumps(seconds))


if __name__ == "__main__":
    main()
