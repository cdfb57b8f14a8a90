"""A simulated labour-market study, with known effects."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

ARMS = ["none", "course", "subsidy"]
EDUCATION = ["basic", "vocational", "university"]
REGIONS = ["north", "east", "south", "west"]


def example_data(rows: int = 5000, seed: int = 0) -> pd.DataFrame:
    """Jobseekers who got no programme, a training course or a wage subsidy.

    Caseworkers favoured the course for the young and the subsidy for people with poor prospects,
    so raw differences in earnings mislead. The course helps the young and the less educated; the
    subsidy helps the long-term unemployed, above all in the east.

    Returns:
        A frame with the outcomes `earnings` and `employed`; the treatment `programme`; the
        ordered features `age`, `past_earnings`, `months_unemployed`, `education` and `female`;
        the unordered feature `region`; and each person's true effects on earnings,
        `true_effect_course` and `true_effect_subsidy`.
    """
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 61, rows)
    education = rng.choice(3, rows, p=[0.35, 0.45, 0.2])
    region = rng.choice(4, rows, p=[0.3, 0.2, 0.3, 0.2])
    female = rng.integers(2, size=rows)
    months = np.ceil(rng.gamma(2, 5, rows)).astype(int)
    past = np.exp(rng.normal(9.7 + 0.15 * education + 0.006 * age, 0.3)).round(-1)

    east, young = region == 1, (40 - age) / 12
    prospects = (past - 24_000) / 9000 - (months - 10) / 10 - 0.4 * east
    odds = np.column_stack([0 * young, -0.3 + 0.4 * young, -0.5 - 0.45 * prospects.clip(-3, 3)])
    arm = (rng.random((rows, 1)) > softmax(odds, axis=1).cumsum(axis=1)[:, :-1]).sum(axis=1)

    course = 3000 * expit(2.5 * young) + 900 * (education == 0) - 500
    subsidy = 200 + 2200 * expit((months - 12) / 2) + 1000 * east
    gain = np.choose(arm, [0, course, subsidy])
    earnings = 21_000 + 3200 * prospects - 700 * female + gain + rng.normal(0, 3500, rows)
    return pd.DataFrame({
        "earnings": earnings.round(),
        "employed": (rng.random(rows) < expit(0.2 + 0.5 * prospects + gain / 3000)).astype(int),
        "programme": pd.Categorical.from_codes(arm, pd.Index(ARMS)),
        "age": age,
        "past_earnings": past,
        "months_unemployed": months,
        "education": pd.Categorical.from_codes(education, pd.Index(EDUCATION), ordered=True),
        "female": female,
        "region": np.array(REGIONS)[region],
        "true_effect_course": course,
        "true_effect_subsidy": subsidy,
    })  # fmt: skip
