"""A simulated labour-market study, with known effects. All its numbers are invented."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from mcf.data.grid import Array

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
    education = rng.choice(len(EDUCATION), rows, p=[0.35, 0.45, 0.2])
    region = rng.choice(REGIONS, rows, p=[0.3, 0.2, 0.3, 0.2])
    female = rng.integers(2, size=rows)
    months_unemployed = np.ceil(rng.gamma(2, 5, rows)).astype(int)
    log_past_earnings = rng.normal(9.7 + 0.15 * education + 0.006 * age, 0.3)
    past_earnings = np.exp(log_past_earnings).round(-1)

    # Prospects confound: they drive both the caseworkers' choice and the outcomes.
    in_east = region == "east"
    youth = (40 - age) / 12
    prospects = (past_earnings - 24_000) / 9000 - (months_unemployed - 10) / 10 - 0.4 * in_east
    arm = _assign_programmes(youth, prospects, rng)

    has_basic_education = education == EDUCATION.index("basic")
    course_effect = 3000 * expit(2.5 * youth) + 900 * has_basic_education - 500
    subsidy_effect = 200 + 2200 * expit((months_unemployed - 12) / 2) + 1000 * in_east
    gain = np.choose(arm, [0, course_effect, subsidy_effect])

    earnings = 21_000 + 3200 * prospects - 700 * female + gain + rng.normal(0, 3500, rows)
    employed = rng.random(rows) < expit(0.2 + 0.5 * prospects + gain / 3000)

    return pd.DataFrame(
        {
            "earnings": earnings.round(),
            "employed": employed.astype(int),
            "programme": pd.Categorical.from_codes(arm, pd.Index(ARMS)),
            "age": age,
            "past_earnings": past_earnings,
            "months_unemployed": months_unemployed,
            "education": pd.Categorical.from_codes(education, pd.Index(EDUCATION), ordered=True),
            "female": female,
            "region": region,
            "true_effect_course": course_effect,
            "true_effect_subsidy": subsidy_effect,
        }
    )


def _assign_programmes(youth: Array, prospects: Array, rng: np.random.Generator) -> Array:
    """Draw each person's position in `ARMS` from a multinomial logit."""
    rows = len(youth)
    course_log_odds = -0.3 + 0.4 * youth
    subsidy_log_odds = -0.5 - 0.45 * prospects.clip(-3, 3)
    log_odds = np.column_stack([np.zeros(rows), course_log_odds, subsidy_log_odds])

    # The arm is the number of cumulative probabilities that a uniform draw exceeds.
    thresholds = softmax(log_odds, axis=1).cumsum(axis=1)[:, :-1]
    return (rng.random((rows, 1)) > thresholds).sum(axis=1)
