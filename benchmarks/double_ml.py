"""Our formulas beside DoubleML's, given the same predictions: python -m benchmarks.double_ml

Needs `pip install DoubleML`, which is no dependency.
"""

from collections.abc import Iterator

import doubleml
import numpy as np
import pandas as pd
from doubleml.utils import DMLDummyClassifier, DMLDummyRegressor

from benchmarks.designs.parts import feature_names
from benchmarks.simulation import model_for
from benchmarks.toolbox import observational
from mcf import ModifiedCausalForest, Results

ROWS = 5000

# An omitted confounder explains these shares of what is left of the outcome and of the treatment.
OUTCOME_STRENGTH = 0.05
TREATMENT_STRENGTH = 0.04

Line = tuple[str, float, float]  # A figure's name, our value and DoubleML's.


def predictions(model: ModifiedCausalForest) -> dict[str, np.ndarray]:
    """Return our predictions, each (rows, 1) in the frame's order, under DoubleML's names.

    They are the outcome in each arm (g), the propensity (m) and, with an instrument, the take-up
    of the treatment in each of the instrument's arms (r).
    """
    scores = model.study.scores
    rows = model.study.score_row
    outcome = scores.fitted(0)[rows]
    named = {"ml_g0": outcome[:, :1], "ml_g1": outcome[:, 1:], "ml_m": scores.propensity[rows, 1:]}
    if model.get_params()["var_iv_name"] is not None:
        take_up = scores.fitted(1)[rows]
        named |= {"ml_r0": take_up[:, :1], "ml_r1": take_up[:, 1:]}
    return named


def compare_unconfounded(frame: pd.DataFrame) -> Iterator[Line]:
    """Compare the ATE, a projection and the sensitivity analysis."""
    model = model_for(frame, cs_type="off").train(frame)
    data = doubleml.DoubleMLData(frame, "y", "d", feature_names(frame))
    peer = doubleml.DoubleMLIRM(data, DMLDummyRegressor(), DMLDummyClassifier())
    peer.fit(external_predictions={"d": predictions(model)})

    results = model.predict()
    ate = results.ate()
    yield "ATE", ate.estimate[0], peer.coef[0]
    yield "ATE, se", ate.se[0], peer.se[0]
    yield from _compare_projection(frame, results, peer)
    yield from _compare_sensitivity(results, peer)


def _compare_projection(
    frame: pd.DataFrame, results: Results, peer: doubleml.DoubleMLIRM
) -> Iterator[Line]:
    ours = results.projection(["x0", "x1"])
    basis = frame.assign(intercept=1)[["intercept", "x0", "x1"]]
    theirs = peer.cate(basis).summary
    for position, term in enumerate(["intercept", "x0"]):
        their_estimate, their_se = theirs.iloc[position, :2]
        yield f"projection, {term}", ours.estimate[position], their_estimate
        yield f"projection, {term}, se", ours.se[position], their_se


def _compare_sensitivity(results: Results, peer: doubleml.DoubleMLIRM) -> Iterator[Line]:
    ours = results.sensitivity(OUTCOME_STRENGTH, TREATMENT_STRENGTH).to_frame().iloc[0]
    peer.sensitivity_analysis(cf_y=OUTCOME_STRENGTH, cf_d=TREATMENT_STRENGTH)
    theirs = peer.sensitivity_params
    for side in ("lower", "upper"):
        yield f"{side} bound", ours[f"{side}_bound"], theirs["theta"][side][0]
        yield f"{side} limit", ours[side], theirs["ci"][side][0]
    yield "robustness", ours.robustness, theirs["rv"][0]
    yield "robustness of the limit", ours.robustness_limit, theirs["rva"][0]


def as_offer(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn the treatment into an offer: 60% follow it, 20% always take part, and 20% never do."""
    kind = np.random.default_rng(1).random(len(frame))
    complies = kind < 0.6
    always_takes_part = kind > 0.8
    offer = frame.d
    takes_part = (always_takes_part | (complies & (offer == 1))).astype(int)
    outcome = frame.y + (takes_part - offer) * frame.effect
    return frame.assign(offer=offer, d=takes_part, y=outcome)


def compare_instrumented(frame: pd.DataFrame) -> Iterator[Line]:
    """Compare the LATE, with `offer` as the instrument."""
    model = model_for(frame, var_iv_name="offer", cs_type="off").train(frame)
    data = doubleml.DoubleMLData(frame, "y", "d", feature_names(frame), z_cols="offer")
    peer = doubleml.DoubleMLIIVM(
        data, DMLDummyRegressor(), DMLDummyClassifier(), DMLDummyClassifier()
    )
    peer.fit(external_predictions={"d": predictions(model)})

    late = model.predict().ate()
    yield "LATE", late.estimate[0], peer.coef[0]
    yield "LATE, se", late.se[0], peer.se[0]


def main() -> None:
    frame = observational(np.random.default_rng(0), ROWS)
    lines = [*compare_unconfounded(frame), *compare_instrumented(as_offer(frame))]
    table = pd.DataFrame(lines, columns=["", "ours", "DoubleML"])
    table["percent_apart"] = 100 * (table.ours / table.DoubleML - 1)
    print(table.round(4).to_string(index=False))


if __name__ == "__main__":
    main()
