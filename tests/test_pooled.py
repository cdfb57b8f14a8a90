"""The pooled test: its law against plain references, and its verdicts on planted patterns."""

import numpy as np
import pandas as pd
import pytest

from mcf.learners.patterns import product_tests
from mcf.validation.patterns import sign_flip_p_value
from tests.helpers import simple, trained_lightly

FEATURES = ["x1", "x2", "x3"]


def planted(effect_of, rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=FEATURES)
    frame = frame.assign(g=rng.choice(list("abcdefghijkl"), rows), d=rng.integers(2, size=rows))
    return frame.assign(y=frame.x1 + frame.d * effect_of(frame) + rng.normal(size=rows))


def model_of(frame, **keywords):
    return trained_lightly(frame, var_x_name_ord=FEATURES, var_x_name_unord="g", **keywords)


@pytest.mark.parametrize("columns", [1, 3, 12])
def test_the_p_value_is_that_of_flipping_signs(columns):
    rng = np.random.default_rng(0)
    sums = rng.normal(size=(columns, 300)) / np.arange(1, columns + 1)[:, None] ** 0.5
    sums += (1.8 * np.linalg.norm(sums, axis=1) - sums.sum(axis=1))[:, None] / 300 / columns**0.1
    flipped = ((sums @ rng.choice([-1, 1], (300, 40_000))) ** 2).sum(axis=0)
    share = np.mean(flipped >= (sums.sum(axis=1) ** 2).sum())
    assert 0.003 < share < 0.3
    assert sign_flip_p_value(sums) == pytest.approx(share, rel=0.15)


@pytest.mark.parametrize("size", [1, 4])
def test_the_tests_of_products_are_squared_z_scores_by_cluster(size):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(3, 80))
    score = rng.normal(size=80)
    cluster = np.arange(80) // size
    sums = np.bincount(cluster, score * columns[0] * columns[2])
    tests = product_tests(columns, score, cluster)
    assert tests[0, 2] == pytest.approx(sums.sum() ** 2 / (sums @ sums))
    assert not np.tril(tests).any()


@pytest.mark.parametrize(
    ("effect_of", "pattern"),
    [
        (lambda f: 0.3 * (f.x1 + f.x2 - f.x3), "a trend across the features"),
        (lambda f: 1.0 * (f.x2.abs() < 0.4), "a change with x2"),
        (lambda f: 0.8 * f.g.isin(list("adk")), "a change with g"),
        (
            lambda f: 0.5 * np.sign(np.sin(2 * np.pi * f.x2) * np.sin(2 * np.pi * f.x3)),
            "a joint pattern in x2 and x3",
        ),
    ],
)
def test_it_finds_and_names_each_kind_of_pattern(effect_of, pattern):
    test = model_of(planted(effect_of)).validator.pooled()
    assert test.p_value < 0.001
    assert test.conclusion.endswith(f"The clearest sign is {pattern}.")
    assert pattern in [tick.get_text() for tick in test.plot().get_yticklabels()]


def test_a_constant_effect_is_not_rejected():
    test = model_of(planted(lambda _: 5)).validator.pooled()
    assert test.p_value > 0.05
    assert "does not find" in test.conclusion


def test_the_seed_hardly_moves_it():
    frame = planted(lambda frame: 0.2 * frame.x2)
    p_values = [model_of(frame, gen_seed=seed).validator.pooled().p_value for seed in range(4)]
    assert 0.001 < min(p_values) < max(p_values) < 2 * min(p_values)


def test_copies_within_a_cluster_are_no_further_evidence():
    frame = planted(lambda frame: 0.3 * frame.x2, rows=600).assign(c=np.arange(600))
    once = model_of(frame).validator.pooled()
    copies = model_of(pd.concat([frame] * 5, ignore_index=True), var_cluster_name="c")
    assert copies.validator.pooled().statistic == pytest.approx(once.statistic, abs=0.6)


def test_rows_without_weight_are_no_evidence():
    frame = planted(lambda frame: 3 * frame.x2 * (frame.index < 1000))
    assert model_of(frame).validator.pooled().p_value < 1e-6
    weighted = frame.assign(w=np.where(frame.index < 1000, 1e-3, 1))
    assert model_of(weighted, var_w_name="w").validator.pooled().p_value > 0.05


def test_it_leads_the_summary_and_adjusts_for_arms(example_model):
    validator = example_model.validator
    test = validator.pooled()
    assert test.p_value == pytest.approx(2 * test.by_arm.p_unadjusted.min())
    summary = validator.summary(folds=2)
    assert summary.to_frame().test[0] == "pooled"
    assert summary.conclusion.startswith(test.conclusion)


def test_it_reads_a_test_sets_own_scores(model):
    assert model.evaluate(simple(1000, seed=1)).validator.pooled().p_value < 1e-6
    flat = simple(1000, seed=1).assign(y=lambda f: f.y - f.d * f.x2)
    assert model.evaluate(flat).validator.pooled().p_value > 0.05
