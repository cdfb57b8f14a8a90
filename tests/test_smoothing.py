"""The additive model finds planted shapes, and nothing in noise."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from mcf.data.features import Features
from mcf.data.sample import Sample
from mcf.learners.additive import LOGISTIC, STRICT, Problem, fit_additive
from mcf.learners.additive.kernels import BEND, HIGH, LINEAR, LOW, scan

RNG = np.random.default_rng(0)
X = (
    pd.DataFrame(RNG.normal(size=(3000, 6)))
    .add_prefix("x")
    .assign(job=RNG.integers(150, size=3000))
)
FEATURES = Features.learn(X, {name: name != "job" for name in X})
CODES, NOISE = FEATURES.encode(X), RNG.normal(size=3000)


def fitted(target, cluster=None, **options):
    cluster = np.arange(3000) if cluster is None else cluster
    target, ones = np.asarray(target, float), np.ones(3000)
    sample = Sample(
        CODES, FEATURES.grid, len(CODES), 2, target[:, None], 0 * cluster, ones, cluster
    )
    return fit_additive(Problem(sample, target, **options))


@pytest.mark.parametrize(
    "truth",
    [
        X.x0 - np.sin(2 * X.x1),
        X.x0 * X.x1,
        3.0 * ((X.x0 > 0) & (X.x1 < 0.5) & (X.x2 > -0.5)),
        np.logaddexp(0, 2 * X.iloc[:, :4].sum(axis=1)) / 2,
        np.sin(X.job) + X.x0,
    ],
    ids=["additive", "pure product", "three-way box", "single index", "many levels"],
)
def test_planted_functions_are_recovered(truth):
    predicted = fitted(truth + NOISE / 2).predict(CODES)[:, 0]
    assert np.std(predicted - truth) < 0.17 * np.std(truth)


def test_noise_gives_next_to_nothing():
    assert fitted(NOISE, level=STRICT).predict(CODES).std() < 0.06


def test_logistic_probabilities_are_calibrated_for_a_rare_event():
    truth = expit(-4 + 1.2 * X.x0)
    predicted = expit(
        fitted(np.random.default_rng(1).random(3000) < truth, family=LOGISTIC).predict(CODES)[:, 0]
    )
    assert np.abs(np.log(predicted / truth)).mean() < 0.35


def test_a_row_unlike_any_other_stays_in_range():
    model = fitted(X.x0 * X.x1 * X.x2 + X.x0 * X.x1 + X.x0 + NOISE / 2)
    extreme = FEATURES.encode(X.iloc[:1].assign(x0=50, x1=50, x2=50))
    assert model.predict(extreme)[0, 0] < 1.5 * model.predict(CODES).max()


def test_ramp_tests_equal_a_plain_reference():
    grid, variance = FEATURES.grid, RNG.uniform(0.5, 2, 3000)
    score = NOISE + (X.x0.to_numpy() > 0.4)
    found = scan(CODES, grid.ordered, grid.size, grid.value, score, variance, True)[0]
    value = grid.value[0]
    line = value[CODES[0]]
    ramp = np.clip(
        (line - value[int(found[LOW])]) / (value[int(found[HIGH])] - value[int(found[LOW])]), 0, 1
    )

    def statistic(shape, *given):
        others = np.column_stack([np.ones(3000), *given])
        shape = shape - others @ np.linalg.solve(
            (others.T * variance) @ others, (others.T * variance) @ shape
        )
        return (shape @ score) ** 2 / (shape**2 @ variance)

    assert found[LINEAR] == pytest.approx(statistic(line))
    assert found[BEND] == pytest.approx(statistic(ramp, line))
    assert found[BEND] >= max(
        statistic(1.0 * (line > cut), line) for cut in np.linspace(-2, 2, 41)
    ) * (1 - 1e-5)
