"""Doses, censoring and gaps beside published figures. These need MCF_DATA."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import trained

ACTG_FEATURES = ["age", "wtkg", "hemo", "homo", "drugs", "karnof", "z30", "preanti", "race"]
ACTG_FEATURES += ["gender", "symptom", "cd40", "cd80"]


def test_hours_of_job_corps_follow_the_published_curve(public_data):
    frame = pd.read_csv(public_data / "jobcorps_hours.csv.gz")
    published = pd.read_csv(public_data / "jobcorps_hours_published.csv").query(
        "learner == 'lasso'"
    )
    features = list(frame.columns.drop(["y", "d"]))
    model = trained(frame, var_x_name_ord=features, gen_d_type="continuous")
    curve = model.predict().dose_response(published.t.tolist())
    inside = np.abs(curve.estimate - published.beta) <= 1.96 * published.se
    assert inside.mean() >= 0.9


@pytest.mark.parametrize(
    ("scale", "reference", "se", "decimals"),
    [
        ("restricted_mean", [93.1, 18.3], [14.7, 12.4], 1),
        ("survival", [0.163, 0.035], [0.029, 0.027], 3),
    ],
)
def test_actg_175_agrees_with_kaplan_and_meier(public_data, scale, reference, se, decimals):
    results = trained(
        pd.read_csv(public_data / "actg175.csv.gz"),
        var_y_name="days",
        var_event_name="cens",
        var_d_name="arms",
        var_x_name_ord=ACTG_FEATURES,
        gen_horizon=1000,
        gen_y_type=scale,
        lc_cs_cv_k=5,
    ).predict()
    table = pd.concat([results.ate(1, control).to_frame() for control in (0, 3)])
    assert (np.abs(table.estimate - reference) < se).all()
    assert (table.se.round(decimals) <= se).all()


def test_lees_bounds_on_wages_equal_the_reference(public_data):
    frame = pd.read_csv(public_data / "jobcorps_wages.csv.gz")
    frame["y"] = frame.log_wage_208.where(frame.employed_208 == 1)
    keywords = {"var_d_name": "treatment", "gen_missing_outcome": "at_random"}
    bounds = trained(frame, var_x_name_ord=[], **keywords).predict().attrition_bounds()
    np.testing.assert_allclose(bounds.estimate, [-0.017, 0.103], atol=0.002)
