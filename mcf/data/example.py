"""Simulated studies, with known effects. All their numbers are invented."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from mcf.data.grid import Array

ARMS = ["none", "course", "subsidy"]
EDUCATION = ["basic", "vocational", "university"]
REGIONS = ["north", "east", "south", "west"]
SECTORS = ["manufacturing", "services", "trade"]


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


def example_panel(firms: int = 1500, seed: int = 0) -> pd.DataFrame:
    """Firms over eight years, some of which join an export programme in 2018, 2020 or 2021.

    Young firms and manufacturers join more often, and young firms also grow faster, so plain
    differences in differences mislead. The effect builds up over the years, and is larger for small
    firms.

    Returns:
        A row for each `firm` and `year`, with the outcome `log_sales`; the treatment
        `in_programme`; the features `age`, `employees` and `sector`; and each row's `true_effect`.
    """
    rng = np.random.default_rng(seed)
    years = np.arange(2015, 2023)

    age = rng.integers(1, 41, firms)
    employees = np.ceil(rng.lognormal(3, 0.9, firms)).astype(int)
    sector = rng.choice(SECTORS, firms)
    youth = (20 - age) / 12
    joins = rng.random(firms) < expit(0.7 * youth + 0.6 * (sector == "manufacturing"))
    start = np.where(joins, rng.choice([2018, 2020, 2021], firms), np.inf)

    years_in = (years - start[:, None] + 1).clip(0)
    full_effect = 0.04 + 0.16 * expit(2.5 * (3 - np.log(employees)))
    effect = full_effect[:, None] * (1 - 0.5**years_in)
    level = np.log(employees) + 0.3 * joins + rng.normal(5, 0.5, firms)
    growth = 0.02 + 0.025 * youth
    untreated = level[:, None] + growth[:, None] * (years - years[0]) - 0.08 * (years == 2020)
    log_sales = untreated + effect + rng.normal(0, 0.08, effect.shape)

    firm = np.arange(firms).repeat(len(years))
    return pd.DataFrame(
        {
            "firm": firm,
            "year": np.tile(years, firms),
            "log_sales": log_sales.ravel(),
            "in_programme": (years_in > 0).ravel().astype(int),
            "age": age[firm],
            "employees": employees[firm],
            "sector": sector[firm],
            "true_effect": effect.ravel(),
        }
    )
