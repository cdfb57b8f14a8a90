"""Our formulas beside DoubleML's, given the same predictions: python -m benchmarks.double_ml

Needs `pip install DoubleML`, which is no dependency.
"""

import doubleml
import numpy as np
import pandas as pd
from doubleml.utils import DMLDummyClassifier, DMLDummyRegressor

from benchmarks.simulation import model_for
from benchmarks.toolbox import observational


def predictions(model, outcome):
    """Our fitted outcome in each arm, and the propensity, in the frame's order of rows."""
    scores, rows = model.study.scores, model.study.score_row
    fitted = scores.fitted(outcome)[rows]
    return fitted[:, :1], fitted[:, 1:], scores.propensity[rows, 1:]


def compare(frame):
    features = list(frame.filter(regex="^x"))
    model = model_for(frame, cs_type="off").train(frame)
    results = model.predict()
    peer = doubleml.DoubleMLIRM(
        doubleml.DoubleMLData(frame, "y", "d", features), DMLDummyRegressor(), DMLDummyClassifier()
    )
    peer.fit(
        external_predictions={
            "d": dict(zip(["ml_g0", "ml_g1", "ml_m"], predictions(model, 0), strict=True))
        }
    )
    yield "ATE", results.ate().estimate[0], peer.coef[0]
    yield "ATE, se", results.ate().se[0], peer.se[0]

    ours, theirs = (
        results.projection(["x0", "x1"]),
        peer.cate(frame[["x0", "x1"]].assign(one=1)[["one", "x0", "x1"]]),
    )
    for k, term in enumerate(["intercept", "x0"]):
        yield f"projection, {term}", ours.estimate[k], theirs.summary.iloc[k, 0]
        yield f"projection, {term}, se", ours.se[k], theirs.summary.iloc[k, 1]

    bounds = results.sensitivity(0.05, 0.04).to_frame().iloc[0]
    found = peer.sensitivity_analysis(cf_y=0.05, cf_d=0.04).sensitivity_params
    for side in ("lower", "upper"):
        yield f"{side} bound", bounds[f"{side}_bound"], found["theta"][side][0]
        yield f"{side} limit", bounds[side], found["ci"][side][0]
    yield "robustness", bounds.robustness, found["rv"][0]
    yield "robustness of the limit", bounds.robustness_limit, found["rva"][0]

    kind = np.random.default_rng(1).random(len(frame))
    offered = frame.assign(offer=frame.d, d=1 * ((kind > 0.8) | (kind < 0.6) & (frame.d == 1)))
    offered["y"] += (offered.d - offered.offer) * offered.effect
    model = model_for(offered, var_iv_name="offer", cs_type="off").train(offered)
    data = doubleml.DoubleMLData(offered, "y", "d", features, z_cols="offer")
    peer = doubleml.DoubleMLIIVM(
        data, DMLDummyRegressor(), DMLDummyClassifier(), DMLDummyClassifier()
    )
    given = [*predictions(model, 0), *predictions(model, 1)[:2]]
    peer.fit(
        external_predictions={
            "d": dict(zip(["ml_g0", "ml_g1", "ml_m", "ml_r0", "ml_r1"], given, strict=True))
        }
    )
    yield "LATE", model.predict().ate().estimate[0], peer.coef[0]
    yield "LATE, se", model.predict().ate().se[0], peer.se[0]


if __name__ == "__main__":
    table = pd.DataFrame(
        compare(observational(np.random.default_rng(0), 5000)), columns=["", "ours", "DoubleML"]
    )
    print(
        table.assign(percent_apart=100 * (table.ours / table.DoubleML - 1))
        .round(4)
        .to_string(index=False)
    )
