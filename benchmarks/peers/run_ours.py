"""Usage: python run_ours.py [--again] TRAIN.csv TEST.csv OUT.json TREES

Times the job that the peers get. With --again, it is the process's second fit.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd

from mcf import ModifiedCausalForest


def timed(train: pd.DataFrame, test: pd.DataFrame, trees: int) -> dict:
    start = time.perf_counter()
    model = ModifiedCausalForest(
        var_y_name="y",
        var_d_name="d",
        var_x_name_ord=[name for name in train if name.startswith("x")],
        cf_boot=trees,
        gen_progress=False,
    )
    model.train(train)
    trained = time.perf_counter()

    model.predict().ate()
    results = model.predict(test)
    effects = [results.iate(arm).estimate for arm in range(1, train.d.max() + 1)]
    return {
        "train_s": trained - start,
        "predict_s": time.perf_counter() - trained,
        "iate": pd.concat(effects, axis=1).to_numpy().tolist(),
    }


def main() -> None:
    *options, train_file, test_file, out_file, trees = sys.argv[1:]
    job = pd.read_csv(train_file), pd.read_csv(test_file), int(trees)
    if "--again" in options:
        timed(*job)
    Path(out_file).write_text(json.dumps(timed(*job)))


if __name__ == "__main__":
    main()
