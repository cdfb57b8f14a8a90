"""Usage: python run_double_ml_panel.py FOLDER. Prints each panel's average effect as JSON.

DoubleML's difference-in-differences with LightGBM, against the not yet treated, in five folds.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from doubleml.data import DoubleMLPanelData
from doubleml.did import DoubleMLDIDMulti
from lightgbm import LGBMClassifier, LGBMRegressor


def estimate(frame: pd.DataFrame) -> dict[str, float]:
    features = [name for name in frame if name.startswith("x")]
    frame["start"] = frame.start.where(frame.start <= frame.time.max(), np.inf)
    np.random.seed(0)  # It draws its folds from the global state.
    began = time.perf_counter()
    data = DoubleMLPanelData(
        frame, y_col="y", d_cols="start", t_col="time", id_col="unit", x_cols=features
    )
    learners = LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)
    model = DoubleMLDIDMulti(data, *learners, control_group="not_yet_treated").fit()
    model.aggregate("eventstudy")
    overall = model.aggregate("group").overall_aggregated_framework.thetas[0]
    return {"estimate": float(overall), "seconds": time.perf_counter() - began}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps([estimate(pd.read_csv(path)) for path in sorted(Path(sys.argv[1]).iterdir())]))
